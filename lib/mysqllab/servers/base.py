"""What all servers have in common. Callers ask what a server can do, and never which class it is."""

import math
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from mysqllab.connection.logins import Logins
from mysqllab.connection.session import Session
from mysqllab.connection.variables import count
from mysqllab.errors import Unavailable
from mysqllab.servers.options import Hardware, Settings
from mysqllab.servers.scratch import Scratch

_NO_CLONES = "this needs a copy of the server, or other start options; a local or container target would allow it"
_HELPER_CONNECTIONS = 2  # The sampler takes one, and stopping a statement takes another.


@dataclass
class Watermarks:
    """What the housekeeping between trials remembers about a server, from one trial to the next."""

    # When its dirty pages were last flushed, by its own clock.
    flushed_at: datetime = datetime(2000, 1, 1)
    # Its count of updated and deleted rows, when that was last read.
    rows_changed: float = 0
    # The number of a transaction that purge has to pass before the next trial, or 0.
    purge_target: float = 0
    # The fewest running threads that this account was ever unable to see.
    fewest_hidden_threads: float = math.inf


class Server(ABC):
    """A MySQL server with one scratch schema that is ours to write in."""

    # What it can do. The values here are the cautious ones, which hold for the reader's own server.
    runs_any_sql = False  # The reader's SQL may write in any schema, and a dump may be restored.
    can_reconfigure = False  # Any setting may be changed, and the server restarted or killed.
    can_clone = False  # `save_image`, `clone`, `start_from` and `sibling` work.
    can_pause = False  # `paused` works.
    is_shared = True  # Others use it too, and it may have replicas.

    # What is known of it.
    label: str
    storage = "not known"
    cores: float | None = None
    memory: int | None = None
    free_bytes: int | None = None  # on the disk that holds its data

    # What the notebook said that it would do there.
    announcement = ""  # It is printed before the start, for the sake of the server's other users.
    announced_connections = math.inf
    planned_bytes = 0.0

    def __init__(self, logins: Logins, borrowed: bool = False) -> None:
        """With `borrowed`, the scratch schema is an empty one that the reader has lent us."""
        self.logins = logins
        self.scratch = Scratch(logins, logins.schema, borrowed)
        self.watermarks = Watermarks()
        if borrowed:
            logins.on_create = self.scratch.note

    @abstractmethod
    def start(self) -> None:
        """Make the server ready, with an empty scratch schema."""

    @abstractmethod
    def close(self) -> None:
        """Undo everything. It is safe to call twice, and after a start that failed."""

    @abstractmethod
    def apply(self, settings: Settings) -> bool:
        """Make these the only settings that differ from the start. Return whether that took a restart."""

    def start_as_copy(self, origin: "Server") -> bool:
        """Start with all of the origin's data but its scratch schema, and return whether that was possible."""
        return False

    def save_image(self) -> Path:
        """Copy the server's data into a folder that `start_from` takes. This ends all of its sessions.

        The folder is removed when the server closes, and the caller may remove it sooner.
        """
        raise Unavailable(_NO_CLONES)

    def pristine_identity(self) -> str | None:
        """Describe all that shapes this server's data, if nothing has changed or used it since its start.

        Only then may `replace_data` be called. A server that cannot replace its data always returns None.
        """
        return None

    def replace_data(self, image: Path | None) -> None:
        """Start again on a copy of another run's image, or with no data. The password stays this server's."""
        raise Unavailable(_NO_CLONES)

    def clone(self) -> "Server":
        """Return a server with this one's options, password and scratch schema, to be started by `start_from`.

        The caller closes it. Different servers may be saved, started and closed on different threads at once.
        """
        raise Unavailable(_NO_CLONES)

    def start_from(self, image: Path, settings: Settings) -> None:
        """Start a clone on a copy of its origin's image, with these settings applied."""
        raise Unavailable(_NO_CLONES)

    def sibling(self, hardware: Hardware, settings: Settings) -> "Server":
        """Return a server of the same program with other hardware or options. It starts empty, by `start`."""
        raise Unavailable(_NO_CLONES)

    def paused(self) -> AbstractContextManager[None]:
        """Keep the server's process from running for the length of a `with` block."""
        raise Unavailable("only a server that the workbook started on this machine can be paused")

    def turn(self) -> AbstractContextManager[None]:
        """Keep other runs of the workbook off the server for the length of a `with` block."""
        return nullcontext()

    def thread_of(self, db: Session) -> int | None:
        """Return the operating system's id for the thread that serves the session, if it is visible from here."""
        return None

    def process_id(self) -> int | None:
        """Return the id of the server's process, if it is visible from here."""
        return None

    def cpu_seconds(self) -> float | None:
        """Return the CPU time that the server's process has used, if it is visible from here."""
        return None

    @property
    def admin(self) -> Session:
        """The library's own session, for everything but the work that is measured."""
        return self.logins.admin

    @property
    def defaults(self) -> dict[str, str]:
        """The global variables as they were at the start."""
        return self.logins.defaults

    def connect(self, connections: int = 1, for_trial: bool = False) -> Session:
        """Open a session in the scratch schema, with this many connections for `Session.parallel`."""
        if connections > 1:
            self.make_room(connections)
        return self.logins.connect(connections, for_trial)

    def spare_connections(self) -> int:
        """Return how many more connections the cases may open."""
        limit = int(self.admin.value("SELECT @@max_connections"))
        return limit - count(self.admin, "Threads_connected") - _HELPER_CONNECTIONS

    def spare_statements(self) -> float:
        """Return how many more prepared statements we may hold, leaving a fifth of the limit for others."""
        limit = self.admin.value("SELECT @@max_prepared_stmt_count")
        return limit * 0.8 - count(self.admin, "Prepared_stmt_count")

    def make_room(self, connections: int, statements: int = 0) -> None:
        """Raise `Unavailable` unless the server can take this many connections and prepared statements."""
        spare = self.spare_connections()
        if connections > spare:
            raise Unavailable(
                f"{connections:,} connections are more than the {max(spare, 0):,} that the server can spare; "
                "a larger max_connections or max_user_connections would allow them"
            )
        if statements and statements > self.spare_statements():
            raise Unavailable("this needs more prepared statements; a larger max_prepared_stmt_count would allow it")


# Servers by the target name that cases use. For one that could not be started, the value is the reason.
type Servers = dict[str, Server | str]
