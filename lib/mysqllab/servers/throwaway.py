"""A throw-away server: one that the workbook started, and so may reconfigure, clone, restart and kill."""

import json
import secrets
import shutil
import socket
import threading
import time
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from mysqllab.connection.faults import DISK_FULL, LoginRefused
from mysqllab.connection.logins import Logins
from mysqllab.connection.variables import processes, same_value, set_global, variables
from mysqllab.errors import BadInput, LabError, Rejected, ServerError, Unavailable
from mysqllab.servers import error_log, memory_tables, pristine
from mysqllab.servers import settings as setting
from mysqllab.servers.base import Server
from mysqllab.servers.options import Hardware, Settings, as_flags
from mysqllab.servers.scratch import Scratch, new_name
from mysqllab.servers.settings import REDO_ENABLED, SWITCHES
from mysqllab.servers.upkeep import tables_of_engine
from mysqllab.servers.workspace import Workspace, home, sweep

_OUR_OPTIONS: Settings = {
    "local_infile": "ON",
    # Otherwise a restart would read the last trial's pages back in while the next trial runs.
    "innodb_buffer_pool_load_at_startup": "OFF",
    "innodb_buffer_pool_dump_at_shutdown": "OFF",
}
# "loose" lets a version that lacks an option start all the same.
_OUR_FLAGS = ["--loose-mysqlx=OFF", "--loose-performance-schema-consumer-events-statements-cpu=ON"]
_START_SECONDS = 900  # Recovering a large redo log can take this long. A server that exits is noticed at once.
_EXIT_SECONDS = 30
_IMAGE_STATE = "state.json"  # It holds what an image's data files do not.


def scratch_of(image: Path) -> str:
    """Return the name of the scratch schema in an image."""
    return str(json.loads((image / _IMAGE_STATE).read_text())["scratch"])


class ThrowAwayServer(Server):
    """The life cycle that local and container servers share. A subclass knows how to run the process."""

    runs_any_sql = True
    can_reconfigure = True
    can_clone = True
    is_shared = False

    def __init__(self, program: str, options: Settings, hardware: Hardware) -> None:
        super().__init__(Logins(new_name(), self))
        self.program = program  # the path of a mysqld, or the name of an image
        self.options = options
        self.hardware = hardware
        self.cores = hardware.cpus or psutil.cpu_count()
        self.memory = hardware.memory or psutil.virtual_memory().total
        self._password = secrets.token_urlsafe(24).encode()
        self._workspace: Workspace | None = None
        # The settings that differ from the start. None while a change is under way, or after one was cut short.
        self._applied: Settings | None = {}
        self._origin_defaults: dict[str, str] = {}  # Only a clone has these.
        self._memory_tables_on_disk: list[str] = []
        self._pristine: pristine.State | None = None  # Only a server that started empty has this.
        self._is_starting = False
        self._closed = threading.Event()
        self._full_disk_message = ""

    # What a subclass provides.

    @abstractmethod
    def sibling(self, hardware: Hardware, settings: Settings) -> Self: ...

    @abstractmethod
    def put_file(self, data: bytes) -> str:
        """Write a file that the server may read, and return its path there."""

    @abstractmethod
    def _create(self, workspace: Workspace, options: Settings, image: Path | None) -> None:
        """Make the data directory, empty or from an image, and start the server for the first time."""

    @abstractmethod
    def _launch(self, options: Settings) -> None:
        """Start the server on its existing data, and wait until it answers."""

    @abstractmethod
    def _stop(self, kill: bool) -> None:
        """Shut the server down or kill it, and wait until it is gone."""

    @abstractmethod
    def _save_data(self, image: Path) -> None:
        """Copy the stopped server's data directory into this folder."""

    @abstractmethod
    def _ending(self) -> str | None:
        """Return how the server ended, such as "exited with status 1", or None while it runs."""

    @abstractmethod
    def _log(self) -> str:
        """Return the end of the error log since the last start."""

    def _has_its_port(self) -> bool:
        """Return whether it is known that no other server answers at this one's address."""
        return True

    # Starting and closing.

    def start(self) -> None:
        sweep()
        self._first_start({}, image=None)
        self._begin_run()
        self._pristine = pristine.state(self)

    def start_as_copy(self, origin: Server) -> bool:
        if not isinstance(origin, ThrowAwayServer) or origin.program != self.program:
            return False
        if any(self.options.get(name) != origin.options.get(name) for name in setting.FIXED_AT_INITIALIZE):
            return False
        self._password = origin._password  # noqa: SLF001
        image = origin.save_image()
        self._first_start({}, image)
        shutil.rmtree(image, ignore_errors=True)
        self.admin.execute(f"DROP DATABASE {origin.scratch.name}")
        self._begin_run()
        return True

    def _first_start(self, settings: Settings, image: Path | None) -> None:
        self._workspace = Workspace()
        self._create(self._workspace, self._start_options(settings), image)
        threading.Thread(target=self._watch_disk, daemon=True).start()
        self.logins.under_test = {*self.options, *settings}
        if image:
            self._refill_memory_tables(image)

    def _refill_memory_tables(self, image: Path) -> None:
        state = json.loads((image / _IMAGE_STATE).read_text())
        memory_tables.set_engine(self, state["memory_tables"], "MEMORY")

    def _begin_run(self) -> None:
        """Make the scratch schema, remember the settings, and note each option that the server did not take."""
        self.scratch.create()
        self.logins.defaults = variables(self.admin) | setting.switch_states(self.admin, SWITCHES)
        for name, value in self.options.items():
            actual = self.defaults.get(name, value)
            note = f"{name} was given as {value}; the server uses {actual}."
            if not same_value(value, actual) and note not in self.logins.notes:
                self.logins.notes.append(note)

    def _start_options(self, settings: Settings) -> Settings:
        return _OUR_OPTIONS | self.options | {name: settings[name] for name in settings if name not in SWITCHES}

    @staticmethod
    def _flags(options: Settings) -> list[str]:
        return [*as_flags(options), *_OUR_FLAGS]

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        self._is_starting = True
        try:
            while not (self._has_its_port() and self._accepts_our_login()):
                if self._ending() or time.monotonic() > deadline or DISK_FULL.search(self._log()):
                    raise self._start_failure()
                time.sleep(0.03)
        finally:
            self._is_starting = False

    def _accepts_our_login(self) -> bool:
        try:
            self.admin.execute("DO 1")
        except LoginRefused as error:
            raise BadInput(f"The new server refuses our login, so check `server` for the cause. {error}") from None
        except ServerError:
            return False
        return True

    def _start_failure(self) -> LabError:
        return error_log.start_failure(self._log(), self._ending() or "did not answer")

    def close(self) -> None:
        self._closed.set()
        self.logins.hang_up()
        if self._workspace:
            self._workspace.close()

    # Cloning.

    def save_image(self) -> Path:
        if not self._workspace:
            raise ServerError("The server has not been started. Open the lab again.")
        self.apply({})
        # A notebook may have run SET GLOBAL itself. Neither the restart nor a clone should lose that.
        now = variables(self.admin)
        set_by_hand = {name: value for name, value in now.items() if value != self.defaults.get(name, value)}
        image = self._workspace.folder_in(self.hardware.disk or home()) / secrets.token_hex(4)
        self._applied = None  # After an interrupt, the next `apply` then starts the server again.
        self._shut_down(keep_memory_tables=True)
        try:
            image.mkdir()
            state = {
                "set_by_hand": set_by_hand,
                "memory_tables": self._memory_tables_on_disk,
                "scratch": self.scratch.name,
            }
            (image / _IMAGE_STATE).write_text(json.dumps(state))
            self._save_data(image)
        except OSError as error:
            raise ServerError(f"Cannot copy the server's data ({error}). If the disk is full, make room.") from None
        finally:
            self._start_again({})
            self._applied = {}
            self._set_where_possible(set_by_hand)
        return image

    def clone(self) -> Self:
        clone = self.sibling(Hardware(), {})
        clone.logins = Logins(self.scratch.name, clone)
        clone.scratch = Scratch(clone.logins, self.scratch.name, borrowed=False)
        clone._password = self._password  # noqa: SLF001
        clone._origin_defaults = self.defaults  # noqa: SLF001
        return clone

    def start_from(self, image: Path, settings: Settings) -> None:
        # The settings count as applied, so a later `apply` of the same ones takes no restart.
        wanted = setting.wanted(settings, self._origin_defaults)
        self._applied = wanted
        self._first_start(wanted, image)
        self.logins.defaults = self._origin_defaults
        set_by_hand = json.loads((image / _IMAGE_STATE).read_text())["set_by_hand"]
        self._set_where_possible({name: value for name, value in set_by_hand.items() if name not in wanted})
        setting.set_all(self.admin, {name: value for name, value in wanted.items() if name in SWITCHES})
        setting.verify(self.admin, wanted)

    def _set_where_possible(self, values: dict[str, str]) -> None:
        for name, value in values.items():
            with suppress(Rejected):  # Some variables change by themselves, and cannot be set.
                set_global(self.admin, name, value)

    # Changing settings.

    def apply(self, settings: Settings) -> bool:
        wanted = setting.wanted(settings, self.defaults)
        current = self._applied
        self.logins.under_test = {*self.options, *settings}
        if wanted == current:
            return False
        if current is not None and self._ending():  # A restart would hide that it died.
            raise ServerError(self.diagnosis())
        self._applied = None
        steps = setting.steps_between(current or {}, wanted, self.defaults)
        takes_restart = current is None or not setting.try_to_set(self.admin, steps)
        if takes_restart:
            self._restart_with(wanted)
        self._applied = wanted
        setting.verify(self.admin, steps | wanted)
        return takes_restart

    def _restart_with(self, settings: Settings) -> None:
        """If the server does not start with these, start it as it was at first and raise `Unavailable`."""
        self._shut_down(keep_memory_tables=True)
        try:
            self._start_again(settings)
        except LabError as error:
            self.logins.hang_up()
            self._stop(kill=True)
            self._start_again({})
            self._applied = {}
            raise Unavailable(f"the server does not start with these settings ({error})") from None
        # A switch is no start option, and the redo log's even outlasts a restart, so each one is set anew.
        switches = SWITCHES.keys() & self.defaults.keys()
        setting.set_all(self.admin, {name: settings.get(name, self.defaults[name]) for name in switches})

    def make_room(self, connections: int, statements: int = 0) -> None:
        """Raise the server's limits where they are too low, unless they are what the case is testing."""
        needs = {"max_connections": connections + 50, "max_prepared_stmt_count": statements * 2}
        for name, needed in needs.items():
            if name not in self.logins.under_test and self.admin.value(f"SELECT @@{name}") < needed:
                set_global(self.admin, name, needed)
                self._applied = (self._applied or {}) | {name: needed}  # The next `apply` then undoes it.
        super().make_room(connections, statements)

    # Stopping and restarting.

    def killer(self) -> Callable[[], None]:
        """Return a function that kills the server, as a crash would."""
        if REDO_ENABLED in (self._applied or {}):
            raise Unavailable("a server killed with its redo log disabled cannot recover; enabling it would allow this")
        return lambda: self._stop(kill=True)

    def restart(self) -> None:
        """Restart because a case asks for it. As on any server, that empties MEMORY tables."""
        self._shut_down(keep_memory_tables=False)
        self._start_again(self._applied or {})

    def _shut_down(self, keep_memory_tables: bool) -> None:
        if not self._ending():
            self._end_idle_sessions()
            if keep_memory_tables:
                tables = tables_of_engine(self, "MEMORY")
                self._memory_tables_on_disk += tables
                memory_tables.set_engine(self, tables, "InnoDB")
        self.logins.hang_up()
        time.sleep(0.02)  # The server needs a moment to notice that the last session has left.
        self._stop(kill=False)

    def _end_idle_sessions(self) -> None:
        """mysqld sleeps for 2 s in its shutdown if it finds any session, even its event scheduler's."""
        with suppress(LabError):  # The server is being killed.
            self.admin.execute("SET GLOBAL event_scheduler = OFF")
            idle = [process.id for process in processes(self.admin) if process.command == "Sleep"]
            for thread in idle:
                with suppress(Rejected):  # The session has left by itself.
                    self.admin.execute(f"KILL {thread:d}")

    def _start_again(self, settings: Settings) -> None:
        self._launch(self._start_options(settings))
        memory_tables.set_engine(self, self._memory_tables_on_disk, "MEMORY")
        self._memory_tables_on_disk = []

    # Explaining a lost connection.

    def diagnosis(self) -> str:
        """Say why the server no longer answers. Return nothing if it is alive, or is still starting."""
        if self._is_starting:
            return ""
        if self._closed.is_set():
            return "This lab is closed, and its server is gone. Run the cell that calls Lab.open again."
        # A dying server closes its connections and its port before it is gone.
        deadline = time.monotonic() + _EXIT_SECONDS
        while not self._ending() and not self._greets() and time.monotonic() < deadline:
            time.sleep(0.05)
        if self._full_disk_message:
            return self._full_disk_message
        log = self._log()
        if DISK_FULL.search(log):
            return error_log.full_disk_message(log)
        ending = self._ending()
        return error_log.death_message(log, ending) if ending else ""

    def _greets(self) -> bool:
        """Return whether the server sends a new connection anything, even a refusal."""
        address = self.logins.address
        try:
            with socket.create_connection((address.host, address.port), timeout=2) as connection:
                return bool(connection.recv(1))
        except TimeoutError:
            return True  # It is busy or paused, and not dying.
        except OSError:
            return False

    def _watch_disk(self) -> None:
        """Kill the server if its disk fills. It might wait for space for ever, and our statement with it."""
        while not self._closed.wait(1):
            with suppress(Exception):  # The server is being replaced or removed.
                log = self._log()
                if DISK_FULL.search(log):
                    self._full_disk_message = error_log.full_disk_message(log)
                    self._stop(kill=True)
                    return
