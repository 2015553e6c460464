"""Settings for glibc's allocator, which suit a server that makes large replies on many threads."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def reuse_freed_memory() -> None:
    """Keep the buffers of one reply for the next, in a pool that all threads share.

    By default they go back to the system, and faulting them in again costs as much as filling
    them. What is kept lies in many arenas, each of which grows as new threads come to use it.
    """
    if platform.libc_ver()[0] == "glibc":
        set_option = ctypes.CDLL(None).mallopt
        set_option(_MMAP_THRESHOLD, 16 * 2**20)
        set_option(_TRIM_THRESHOLD, 32 * 2**20)
        set_option(_ARENA_MAX, 1)
