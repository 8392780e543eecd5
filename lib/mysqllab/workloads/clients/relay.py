"""What runs in a Dask worker. It hands each call to a process of its own, so that Dask never holds up the load."""

import hashlib
import multiprocessing
import platform
import threading
from concurrent.futures import BrokenExecutor, wait
from pathlib import Path
from typing import Any

from distributed import get_worker

from mysqllab.workloads.clients.pool import LocalWorkers

_LEASE_SECONDS, _LOOK_SECONDS = 120, 0.5
_SEATS: dict[str, tuple[LocalWorkers, threading.Timer | None]] = {}


class Lost(Exception):
    """The process that held the connections is gone."""


class Sealed:
    """Dask's logs and dashboard print a task's arguments, and never look into this."""

    def __init__(self, contents: tuple[Any, Any]) -> None:
        self.contents = contents


def code_digest() -> str:
    """Two checkouts of one version number may still differ."""
    sources = sorted(Path(__file__).parents[2].rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return f"{digest[:8]} on Python {'.'.join(platform.python_version_tuple()[:2])}"


def end(seats: list[str]) -> None:
    for seat in seats:
        if found := _SEATS.pop(seat, None):
            found[0].close()


def run(seat: str, key: str, call: Sealed) -> Sealed:
    """The call's result or its error. If the notebook goes away, the process ends: at once if it is making load."""
    multiprocessing.current_process().daemon = False  # Dask's flag forbids children; ours follow their parent
    workers, lease = _SEATS.get(seat) or (LocalWorkers(), None)
    if lease:
        lease.cancel()
    _SEATS[seat], (function, arguments), task = (workers, None), call.contents, get_worker().state.tasks[key]
    try:
        future = workers.executors(1)[0].submit(function, *arguments)
        while not wait([future], _LOOK_SECONDS).done:
            if task.state == "cancelled":
                raise Lost
        return Sealed((future.result(), None))
    except (Lost, BrokenExecutor, KeyError):  # the last is from a new process, which has no connections
        end([seat])
        return Sealed((None, Lost()))
    except Exception as error:
        return Sealed((None, error))
    finally:
        if seat in _SEATS:
            _SEATS[seat] = workers, (lease := threading.Timer(_LEASE_SECONDS, end, [[seat]]))
            lease.daemon = True
            lease.start()
