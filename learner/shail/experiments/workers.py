"""Where jobs run: in processes on this machine, or on an existing Dask cluster."""

import os
import signal
import time
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from threading import Thread
from types import ModuleType
from typing import Any, Protocol

import cloudpickle  # type: ignore[import-untyped, unused-ignore]
from joblib.externals import loky  # type: ignore[import-untyped, unused-ignore]

from shail.experiments.jobs import Job, Row
from shail_protocol.errors import ShailError
from shail_protocol.extras import needing

CONNECT_SECONDS = 10


class Workers(Protocol):
    def capacity(self) -> int:
        """How many jobs to have out at once."""
        ...

    def submit(self, job: Job) -> Future[list[Row]]: ...

    def close(self) -> None: ...


def run_jobs(workers: Workers, jobs: Iterable[tuple[Job, Callable[[Row], None]]]) -> None:
    """Run each job, and hand its rows to its callback. A lost job gives failed rows."""
    running: dict[Future[list[Row]], tuple[Job, Callable[[Row], None]]] = {}

    def collect() -> None:
        for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
            job, keep = running.pop(future)
            try:
                rows = future.result()
            except Exception as error:
                rows = [Row.failed(cell, error) for cell in job.cells]
            for row in rows:
                keep(row)

    for job, keep in jobs:
        while len(running) >= workers.capacity():
            collect()
        running[workers.submit(job)] = job, keep
    while running:
        workers.capacity()  # It raises if the cluster has gone, where waiting would never end.
        collect()


class Processes:
    """A pool of one for each worker, so that a process that dies loses only its own job."""

    def __init__(self, count: int | None) -> None:
        self._count = count or int(loky.cpu_count())
        self._pools: dict[Any, Future[list[Row]]] = {}  # Each with its last job.

    def capacity(self) -> int:
        return self._count

    def submit(self, job: Job) -> Future[list[Row]]:
        pool = next((p for p, last in self._pools.items() if last.done()), None)
        if pool and self._pools[pool].exception():  # Its process died.
            del self._pools[pool]
            pool.shutdown(kill_workers=True)
            pool = None
        pool = pool or loky.ProcessPoolExecutor(
            1, initializer=_set_up_worker, initargs=(os.getpid(),)
        )
        self._pools[pool] = pool.submit(job)
        return self._pools[pool]

    def close(self) -> None:
        for pool in self._pools:
            pool.shutdown(kill_workers=True)


def _set_up_worker(parent: int) -> None:
    """A worker leaves Ctrl-C and standard output to its parent, and never outlives it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)
    Thread(target=watch, daemon=True).start()


class Cluster:
    """Dask gives the jobs of a worker that dies to another. `modules` travel with each job."""

    def __init__(self, address: str, modules: Iterable[ModuleType]) -> None:
        with needing("cluster", "--scheduler"):
            from distributed import Client
        self._address, self._exits = address, ExitStack()
        try:
            self._client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except OSError, ValueError:
            raise ShailError(
                f"No Dask scheduler answers at {address}. Check the address, or leave "
                "--scheduler out to use this machine."
            ) from None
        self._exits.callback(self._client.close)
        self._executor = self._client.get_executor(pure=False)
        for module in {module.__name__: module for module in modules}.values():
            cloudpickle.register_pickle_by_value(module)
            self._exits.callback(cloudpickle.unregister_pickle_by_value, module)

    def capacity(self) -> int:
        try:
            return 2 * sum(self._client.nthreads().values()) + 2
        except OSError, AttributeError:  # A client that has given up has no scheduler.
            raise ShailError(
                f"The Dask scheduler at {self._address} went away. Start it, and run this again."
            ) from None

    def submit(self, job: Job) -> Future[list[Row]]:
        future: Future[list[Row]] = self._executor.submit(_unpack_and_run, cloudpickle.dumps(job))
        return future

    def close(self) -> None:
        self._exits.close()


def _unpack_and_run(job: bytes) -> list[Row]:
    """Jobs go as bytes, since Dask would pickle the user's functions by name."""
    return list(cloudpickle.loads(job)())
