"""A lab's servers, which all get the same fixtures and the same dump."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from mysqllab.connection import bulk
from mysqllab.connection.session import quoted
from mysqllab.data.rows import Rows
from mysqllab.errors import BadInput
from mysqllab.inputs.restore import Database, drop_schemas
from mysqllab.inputs.restore_cache import restore_or_reuse
from mysqllab.servers import upkeep
from mysqllab.servers.base import Server, Servers
from mysqllab.views.progress import Progress


def start(server: Server) -> None:
    if server.announcement:
        print(server.announcement, flush=True)
    server.start()


class ServerGroup:
    def __init__(self, own: Server) -> None:
        self.named: Servers = {"": own}
        self.dump: list[Path] = []
        self.database: Database | None = None
        self.refused: dict[str, dict[str, str]] = {}  # by server: the objects of the dump that it lacks, and why

    @property
    def running(self) -> dict[str, Server]:
        return {name: server for name, server in self.named.items() if isinstance(server, Server)}

    @property
    def own(self) -> Server:
        """The server that the lab was opened with."""
        if not self.named:
            raise BadInput("This lab is closed. Run the cell that calls Lab.open again.")
        return self.running[""]

    @property
    def _each(self) -> list[Server]:
        return list(dict.fromkeys([self.own, *self.running.values()]))

    def free_name(self, name: str) -> None:
        """Close any server that was added under this name, so that a cell can run again."""
        if not name or self.own is self.named.get(name):
            raise BadInput("A further target needs a name, such as 'other'.")
        old = self.named.pop(name, None)
        if isinstance(old, Server):
            old.close()

    def start_alike(self, name: str, server: Server) -> None:
        """With the dump that was restored: as a copy of the lab's own server, where it runs the same program."""
        self.refused.pop(name, None)
        if not (self.database and server.start_as_copy(self.own)):
            start(server)
            if self.database:
                restored = restore_or_reuse(server, self.dump, self.database.schema, skip_refused=True)
                self.refused[name] = restored.refused

    def fixture(self, name: str, create: str, rows: Rows | pd.DataFrame, then: Sequence[str]) -> None:
        for server in self._each:
            with server.turn(), server.connect() as db, Progress(f"filling {name}", len(rows)) as progress:
                server.scratch.drop_table(name)
                db.execute(create)
                spare = server.spare_connections()
                logged = server.is_shared  # its replicas need the rows too; ours stay out of the binary log
                bulk.load(server.logins, spare, name, rows, progress.advance, logged, anew=True)
                for statement in [*then, f"ANALYZE LOCAL TABLE {quoted(name)}"]:
                    db.execute(statement)
                upkeep.flush(server, [name])

    def restore(self, paths: list[Path], schema: str) -> Database:
        """Put the dump on every server, in place of any earlier one."""
        earlier = self.database
        self.database = None
        restored = []
        for server in self._each:
            if earlier:
                drop_schemas(server, earlier.schemas)
            restored.append(restore_or_reuse(server, paths, schema))
        self.dump = paths
        self.database = restored[0]
        return restored[0]

    def close(self) -> None:
        running = self.running
        self.named = {}
        with ExitStack() as each:
            for server in running.values():
                each.callback(server.close)
