"""`shail serve`, with two more metrics that tell memory in use from memory kept (glibc only)."""

import ctypes
import gc
import sys

from prometheus_client import Gauge

from shail_cli.main import main


class HeapCounts(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = (("sizes", ctypes.c_size_t * 10),)


def bytes_in_use() -> int:
    count = ctypes.CDLL(None).mallinfo2
    count.restype = HeapCounts
    _, _, _, _, mapped, _, _, allocated, _, _ = count().sizes
    return int(mapped + allocated)


def objects_in_use() -> int:
    gc.collect()
    return sys.getallocatedblocks()


if __name__ == "__main__":
    Gauge("heap_bytes", "Allocated and not yet freed.").set_function(bytes_in_use)
    Gauge("python_blocks", "Python's small objects.").set_function(objects_in_use)
    sys.argv.insert(1, "serve")
    main()
