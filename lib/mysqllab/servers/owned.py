"""A throw-away server that the workbook started, and so may reconfigure, restart and kill."""

import re
import secrets
import threading
import time
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress

import psutil

from mysqllab.connection.faults import DISK_FULL, LoginRefused
from mysqllab.connection.logins import Logins
from mysqllab.connection.session import quoted
from mysqllab.connection.variables import same_value, set_global, variables
from mysqllab.errors import BadInput, LabError, Rejected, ServerError, Unavailable
from mysqllab.servers.base import Server, changes, read_back
from mysqllab.servers.options import Hardware, Settings, as_flags
from mysqllab.servers.scratch import new_name
from mysqllab.servers.switches import REDO_ENABLED, SWITCHES
from mysqllab.servers.workspace import Workspace, sweep

REDO_CAPACITY = "innodb_redo_log_capacity"
# Fixed when the data directory is made, so a case that changes one gets a sibling server.
FIXED_AT_BIRTH = {"innodb_data_file_path", "innodb_page_size", "lower_case_table_names"}
# Changed by a restart: SET resizes the pool in the background, and only in chunks of 128 MB.
_POOL = "innodb_buffer_pool_size"
_OUR_OPTIONS: Settings = {
    "local_infile": "ON",
    # Or a restart would read the last trial's pages back in while the next one runs.
    "innodb_buffer_pool_load_at_startup": "OFF",
    "innodb_buffer_pool_dump_at_shutdown": "OFF",
}
_KEY_CACHE = re.compile(r"\w+\.key_buffer_size")
_BAD_OPTION = re.compile(r"\[ERROR\].*(unknown (variable|option|suffix)|while setting value|invalid value)", re.I)
_START_SECONDS = 900  # recovery of a large redo log can take this long; a server that exits is noticed at once


def _differing(one: Settings, other: Settings) -> set[str]:
    return {name for name in one | other if one.get(name) != other.get(name)} - SWITCHES.keys()


class OwnedServer(Server):
    owned = True

    def __init__(self, options: Settings, hardware: Hardware) -> None:
        super().__init__(Logins(new_name(), self))
        self.options, self.hardware = options, hardware
        self.cores, self.memory = hardware.cpus or psutil.cpu_count(), hardware.memory or psutil.virtual_memory().total
        self._password = secrets.token_urlsafe(24).encode()
        self._applied: Settings | None = {}  # None while a change is under way, or after one was cut short
        self._workspace: Workspace | None = None
        self._closed = threading.Event()
        self._disk_full = ""
        self._key_caches: set[str] = set()  # SHOW VARIABLES leaves these out

    @abstractmethod
    def _create(self, workspace: Workspace, flags: list[str]) -> None:
        """Make the data directory and start the server for the first time."""

    @abstractmethod
    def _launch(self, flags: list[str]) -> None:
        """Start the server on the existing data, and wait until it answers."""

    @abstractmethod
    def _stop(self, kill: bool) -> None: ...

    @abstractmethod
    def _exit_status(self) -> str | None:
        """How the server ended, or None while it runs."""

    @abstractmethod
    def _log(self) -> str:
        """The end of the error log since the last start."""

    @abstractmethod
    def put_file(self, data: bytes) -> str:
        """Write a file that the server may read, and return its path there."""

    def start(self) -> None:
        sweep()
        self._workspace = Workspace()
        self._create(self._workspace, self._flags({}))
        self.scratch.create()
        self.logins.defaults = self._variables()
        for name, value in self.options.items():
            if not same_value(value, actual := self.defaults.get(name, value)):
                self.logins.notes.append(f"{name} was given as {value}; the server uses {actual}.")
        threading.Thread(target=self._watch_disk, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self.logins.hang_up()
        if self._workspace:
            self._workspace.close()

    def _flags(self, settings: Settings) -> list[str]:
        chosen = _OUR_OPTIONS | self.options | {name: settings[name] for name in settings if name not in SWITCHES}
        return [*as_flags(chosen), "--loose-mysqlx=OFF", "--loose-performance-schema-consumer-events-statements-cpu=ON"]

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while True:
            if self._exit_status():
                raise self._would_not_start()
            try:
                self.admin.execute("DO 1")
                return
            except LoginRefused as error:
                raise BadInput(f"The new server refuses our login, so check `server` for the cause. {error}") from None
            except ServerError:
                if time.monotonic() > deadline or DISK_FULL.search(self._log()):
                    raise self._would_not_start() from None
                time.sleep(0.03)

    def _log_line(self) -> str:
        lines = self._log().splitlines()
        errors = [line for line in lines if DISK_FULL.search(line) or _BAD_OPTION.search(line)]
        errors = errors or [line for line in lines if "[ERROR]" in line]
        return re.sub(r"^\S+Z \d+ ", "", (errors or lines[-1:] or ["(nothing)"])[0])

    def _would_not_start(self) -> LabError:
        line, status = self._log_line(), self._exit_status() or "did not answer"
        if DISK_FULL.search(line):
            return ServerError(f"The disk is full, so mysqld cannot start. Free some space. Its log says: {line}")
        if _BAD_OPTION.search(line):
            return BadInput(f"mysqld refused an option. Correct it under `server`. Its log says: {line}")
        return ServerError(f"mysqld {status} at its start. Check `server` and `hardware`. Its log says: {line}")

    def _watch_disk(self) -> None:
        """On a full disk mysqld may wait for space for ever, and the statement with it."""
        while not self._closed.wait(1):
            with suppress(Exception):  # the server is being replaced or removed
                if DISK_FULL.search(self._log()):
                    self._disk_full = self._log_line()
                    self._stop(kill=True)
                    return

    def make_room(self, connections: int, statements: int = 0) -> None:
        for name, needed in (("max_connections", connections + 50), ("max_prepared_stmt_count", statements * 2)):
            if self.admin.value(f"SELECT @@{name}") < needed:
                set_global(self.admin, name, needed)
        super().make_room(connections, statements)

    def diagnosis(self) -> str:
        time.sleep(0.2)  # a dying server closes its connections before it is gone
        again = "Open the lab again for a new server."
        if self._disk_full or DISK_FULL.search(self._log()):
            line = self._disk_full or self._log_line()
            return f"The disk is full: free some space or set hardware.datadir. {again} The server's log says: {line}"
        status = self._exit_status()
        return f"mysqld {status}. {again} Its log says: {self._log_line()}" if status else ""

    def _variables(self) -> dict[str, str]:
        values = variables(self.admin)
        for name, switch in SWITCHES.items():
            with suppress(Rejected):
                values |= {name: state} if (state := self.admin.value(switch.read)) else {}
        return values | {name: str(self.admin.value(f"SELECT @@GLOBAL.{name}")) for name in self._key_caches}

    def killer(self) -> Callable[[], None]:
        if REDO_ENABLED in (self._applied or {}):
            raise Unavailable("a server killed with its redo log disabled cannot recover; enabling it would allow this")
        return lambda: self._stop(kill=True)

    def restart(self) -> None:
        self._restart(self._applied or {})

    def _changes(self, settings: Settings) -> Settings:
        settings = dict(settings)
        if REDO_CAPACITY in settings and REDO_CAPACITY not in self.defaults:  # before 8.0.30: two files
            settings["innodb_log_file_size"] = int(settings.pop(REDO_CAPACITY)) // 2
        for name in filter(_KEY_CACHE.fullmatch, settings):
            self._key_caches.add(name)
            self.defaults.setdefault(name, "0")
        return changes(settings, self.defaults)

    def would_restart(self, settings: Settings) -> bool:
        names = _differing(self._applied or {}, self._changes(settings))
        try:
            for name in names - self._key_caches:
                self.admin.execute(f"SET GLOBAL {quoted(name)} = @@GLOBAL.{quoted(name)}")
        except Rejected:
            return True
        return bool(names & {_POOL, "innodb_doublewrite"})  # SET takes the latter, but not to or from OFF

    def apply(self, settings: Settings) -> bool:
        wanted, before = self._changes(settings), self._applied
        if wanted == before:
            return False
        if self._exit_status() and before is not None:  # a restart would hide that it died
            raise ServerError(self.diagnosis())
        self._applied = None
        restart = before is None or not self._set_globals(before, wanted)
        if restart:
            try:
                self._restart(wanted)
            except LabError as error:
                self._restart({}, kill=True)
                self._applied = {}
                raise Unavailable(f"the server does not start with these settings ({error})") from None
        for name in SWITCHES.keys() & self.defaults.keys():
            switch, state = SWITCHES[name], wanted.get(name, self.defaults[name])
            if not same_value(self.admin.value(switch.read), state):
                self.admin.execute(switch.on if same_value(state, "ON") else switch.off)
        self._await_redo_resize()
        self._applied = wanted
        read_back({name: self.defaults[name] for name in before or {}} | self._as_rounded(wanted), self._variables())
        return restart

    def _as_rounded(self, wanted: Settings) -> Settings:
        """The server rounds the buffer pool up to whole chunks, which still counts as what was asked for."""
        if not isinstance(size := wanted.get(_POOL), int):
            return wanted
        actual = int(self.admin.value(f"SELECT @@{_POOL}"))
        return wanted | {_POOL: actual} if size <= actual <= size * 1.25 else wanted

    def _set_globals(self, before: Settings, wanted: Settings) -> bool:
        """Whether SET was enough."""
        names = _differing(before, wanted)
        if _POOL in names:
            return False
        try:
            for name in names:
                set_global(self.admin, name, wanted.get(name, self.defaults[name]))
        except Rejected:
            return False
        return True

    def _await_redo_resize(self) -> None:
        deadline = time.monotonic() + 60
        resizing = "SHOW GLOBAL STATUS WHERE variable_name = 'Innodb_redo_log_resize_status' AND value <> 'OK'"
        while self.admin.rows(resizing) and time.monotonic() < deadline:
            time.sleep(0.05)

    def _see_everyone_out(self) -> None:
        """mysqld sleeps for 2 s in its shutdown if it finds any session, even its event scheduler's, still leaving."""
        others = "SELECT id FROM information_schema.processlist WHERE id <> CONNECTION_ID() AND command = 'Sleep'"
        with suppress(LabError):  # it is being killed, or a session left by itself
            self.admin.execute("SET GLOBAL event_scheduler = OFF")
            for (thread,) in self.admin.rows(others):
                self.admin.execute(f"KILL {thread:d}")
        self.logins.hang_up()
        time.sleep(0.02)

    def _restart(self, settings: Settings, kill: bool = False) -> None:
        if not kill and not self._exit_status():
            self._see_everyone_out()
        self.logins.hang_up()
        self._stop(kill)
        self._launch(self._flags(settings))
