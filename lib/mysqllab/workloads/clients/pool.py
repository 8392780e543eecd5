"""Worker processes on this machine. They are spawned, never forked, and kept from one trial to the next."""

import os
import signal
import threading
import time
from concurrent.futures import Executor
from importlib import import_module
from importlib.util import find_spec

from loky import ProcessPoolExecutor

from mysqllab.errors import BadInput
from mysqllab.workloads.clients.workers import Workers

# Or glibc would hand each block of packets back to the system, and fault it in again. Dask makes it keener still.
_KEEP_MEMORY = dict.fromkeys(["MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"], str(2**25))


def _follow(parent: int) -> None:
    """An interrupt is the parent's to handle, and when the parent is gone, so is the worker."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class LocalWorkers(Workers):
    def __init__(self) -> None:
        # loky, because the standard library's pool would run a user's script again in each, and cannot kill them.
        self._pools: list[ProcessPoolExecutor] = []

    def executors(self, count: int) -> list[Executor]:
        while len(self._pools) < count:
            self._pools.append(ProcessPoolExecutor(1, initializer=_follow, initargs=(os.getpid(),), env=_KEEP_MEMORY))
        return list(self._pools[:count])

    def close(self) -> None:
        while self._pools:
            self._pools.pop().shutdown(kill_workers=True)


def workers_for(scheduler: str) -> Workers:
    """Those of the Dask cluster with this scheduler, or with none, of this machine."""
    if not scheduler:
        return LocalWorkers()
    if not find_spec("distributed"):
        raise BadInput("`scheduler` needs Dask, which is not installed. Install it with: pip install 'mysqllab[dask]'")
    cluster: Workers = import_module("mysqllab.workloads.clients.cluster").ClusterWorkers(scheduler)
    return cluster
