"""The two sides of a replay: the server before the change, and the server after it."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from mysqllab.connection.variables import set_global
from mysqllab.inputs.sql.fingerprint import as_text
from mysqllab.servers import upkeep
from mysqllab.servers.base import Server
from mysqllab.servers.options import Settings
from mysqllab.studies.replay.history import Statement
from mysqllab.workloads.time_limit import limits

BEFORE_AND_AFTER = ("before", "after")
MOST_CONNECTIONS = 400  # to each server; with both sides, this stays within a process's usual 1,024 files
_FOREVER = 2_000_000  # seconds, for a timeout that must never end a wait
# In lockstep, time plays no part in a wait: the replay finds deadlocks itself, so that both sides lose the same victim.
FOR_LOCKSTEP: Settings = {
    "innodb_deadlock_detect": "OFF",
    "innodb_lock_wait_timeout": _FOREVER,
    "performance_schema": "ON",
}


@dataclass(frozen=True)
class Side:
    server: Server
    time_limit: float
    session_settings: Sequence[str] = ()  # the change's SET statements, which each connection repeats
    now: int = field(default_factory=lambda: int(time.time()))  # what NOW() gives where the log has no time
    rewrites: Mapping[str, Callable[[str], str]] = field(default_factory=dict)  # a repair's edits, by the query's id

    def sql_of(self, statement: Statement) -> bytes:
        """What this side is sent for a logged statement."""
        rewrite = self.rewrites.get(statement.query.id)
        if rewrite is None:
            return statement.sql
        return rewrite(as_text(statement.sql)).encode()

    @cached_property
    def opening(self) -> list[str]:
        """What each session runs first. All else it takes from the server, as the application's sessions would."""
        statements = [f"SET NAMES utf8mb4, wait_timeout = {_FOREVER}", *self.session_settings]
        if not self.server.runs_any_sql:
            time_limit = limits(self.server, self.time_limit)
            statements += ["SET autocommit = 1", time_limit, "SET SESSION TRANSACTION READ ONLY"]
        return statements


class Pair:
    """Both sides as they were when the log began. The passes run on copies, so that each can start from there."""

    def __init__(self, before: Side, after: Side) -> None:
        self.before = before
        self.after = replace(after, now=before.now)
        self.can_copy = before.server.can_clone and after.server.can_clone
        self._images: dict[Server, Path] = {}

    @contextmanager
    def copies(self, settings: Settings | None = None, warm: bool = False) -> Iterator[list[Side]]:
        """New server processes with the data as it was. The reader's own servers are only read, and need no copy."""
        with self.copies_of([self.before, self.after], settings, warm) as sides:
            yield sides

    @contextmanager
    def copies_of(
        self, sides: Sequence[Side], settings: Settings | None = None, warm: bool = False
    ) -> Iterator[list[Side]]:
        with ExitStack() as cleanup:
            if not self.can_copy:
                for side in sides:
                    cleanup.enter_context(side.server.turn())
                yield list(sides)
                return
            lacking = list({side.server for side in sides} - self._images.keys())
            with ThreadPoolExecutor() as threads:
                self._images |= zip(lacking, threads.map(lambda server: server.save_image(), lacking), strict=True)
                copies = [replace(side, server=side.server.clone()) for side in sides]
                cleanup.callback(_close, [copy.server for copy in copies])
                starts = []
                for side, copy in zip(sides, copies, strict=True):
                    image = self._images[side.server]
                    starts.append(threads.submit(_start, copy.server, image, settings or {}, warm))
            for start in starts:
                start.result()
            yield copies


def _close(servers: Sequence[Server]) -> None:
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda server: server.close(), servers))


def _start(server: Server, image: Path, settings: Settings, warm: bool) -> None:
    server.start_from(image, settings)
    if server.spare_connections() < MOST_CONNECTIONS:
        set_global(server.admin, "max_connections", MOST_CONNECTIONS + 20)
    if warm:
        upkeep.warm(server)
