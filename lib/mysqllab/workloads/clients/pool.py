"""Worker processes on this machine. They are spawned, never forked, and kept from one trial to the next."""

import os
import signal
import threading
import time
from concurrent.futures import Executor

from loky import ProcessPoolExecutor


def _follow(parent: int) -> None:
    """An interrupt is the parent's to handle, and when the parent is gone, so is the worker."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class LocalWorkers:
    def __init__(self) -> None:
        # loky, because the standard library's pool would run a user's script again in each, and cannot kill them.
        self._pools: list[ProcessPoolExecutor] = []

    def executors(self, count: int) -> list[Executor]:
        while len(self._pools) < count:
            self._pools.append(ProcessPoolExecutor(1, initializer=_follow, initargs=(os.getpid(),)))
        return list(self._pools[:count])

    def close(self) -> None:
        while self._pools:
            self._pools.pop().shutdown(kill_workers=True)
