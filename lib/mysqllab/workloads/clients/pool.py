"""The worker processes. They are spawned, never forked, and kept from one trial to the next."""

import os
import signal
import threading
import time
from concurrent.futures import Executor

from loky import ProcessPoolExecutor

_pool: ProcessPoolExecutor | None = None
_size = 0


def _follow(parent: int) -> None:
    """An interrupt is the parent's to handle, and when the parent is gone, so is the worker."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def executor(workers: int) -> Executor:
    # loky, because the standard library's pool would run a user's script again in each worker, and cannot kill them.
    global _pool, _size
    if _pool is None or _size < workers:
        close()
        _pool, _size = ProcessPoolExecutor(workers, initializer=_follow, initargs=(os.getpid(),)), workers
    return _pool


def close() -> None:
    global _pool
    if _pool is not None:
        pool, _pool = _pool, None
        pool.shutdown(kill_workers=True)
