"""A throw-away mysqld on this machine."""

import hashlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Self

from mysqllab.connection.address import Address
from mysqllab.connection.faults import DISK_FULL
from mysqllab.connection.session import Session, quoted
from mysqllab.errors import BadInput, ServerError, Unavailable
from mysqllab.results.store import sync
from mysqllab.servers import pristine
from mysqllab.servers.machine import file_system, process_cpu
from mysqllab.servers.options import IN_MEMORY, Hardware, Settings
from mysqllab.servers.throwaway import ThrowAwayServer, scratch_of
from mysqllab.servers.workspace import Workspace, child_environment, home
from mysqllab.servers.zones import zone_sql

# A template is a new data directory, which is quicker to copy than to make. This variable names a folder in which the
# servers of a whole batch run share their templates.
TEMPLATES_VARIABLE = "MYSQLLAB_TEMPLATES"
# The options that decide what a new data directory holds. Servers that agree on these can share a template.
_SHAPES_THE_FILES = re.compile(
    r"(loose_)?(lower_case_table_names|default_authentication_plugin|authentication_policy"
    r"|innodb_(data_|undo_|redo_|log_file|log_group|page_size|checksum|dedicated|directories|rollback_seg).*)"
)
# A server that was stopped cleanly makes these anew, or must not share them with its clones.
_NOT_COPIED = shutil.ignore_patterns("binlog.*", "auto.cnf", "mysqld.*", "ibtmp1", "*.ibt", "#ib_redo*_tmp", "*.dblwr")
_SHARED_MEMORY = Path("/dev/shm")
_LIBRARY_FOLDERS = [Path(folder) for folder in ("/usr/lib", "/usr/lib64", "/usr/local/lib", f"{sys.prefix}/lib")]
_PORT_ATTEMPTS = 3
_LOG_TAIL_BYTES = 50_000


@contextmanager
def sharing_templates() -> Iterator[None]:
    """Let the local servers that this process and its children start within the block share their templates."""
    if TEMPLATES_VARIABLE in os.environ:
        yield
        return
    with Workspace() as workspace:
        os.environ[TEMPLATES_VARIABLE] = str(workspace.path)
        try:
            yield
        finally:
            del os.environ[TEMPLATES_VARIABLE]


class LocalServer(ThrowAwayServer):
    """A child process that listens on loopback, with all of its files in a work folder."""

    label = "local"
    can_pause = sys.platform == "linux"  # That pausing is fair has been shown only there.

    def __init__(self, path: str, options: Settings, hardware: Hardware, templates: Path | None = None) -> None:
        super().__init__(_find_mysqld(path), options, hardware)
        self._process: subprocess.Popen[bytes] | None = None
        self._templates = templates
        if TEMPLATES_VARIABLE in os.environ:
            self._templates = Path(os.environ[TEMPLATES_VARIABLE])
        self._environment = child_environment()
        if hardware.preload:
            self._environment["LD_PRELOAD"] = _find_library(hardware.preload)
        self._pinned_cores = _choose_cores(hardware.cpus)
        if hardware.memory:
            self.logins.notes.append("hardware.memory is not applied: only a container target can limit memory.")
        self._disk = _choose_disk(hardware)
        self.storage = file_system(self._disk)
        existing = next(folder for folder in (self._disk, *self._disk.parents) if folder.exists())
        self.free_bytes = shutil.disk_usage(existing).free

    def sibling(self, hardware: Hardware, settings: Settings) -> Self:
        if hardware.memory:
            raise Unavailable("a local server's memory cannot be limited; a container target would allow this")
        return type(self)(self.program, self.options | settings, self.hardware.overlaid(hardware), self._templates)

    def _start_options(self, settings: Settings) -> Settings:
        """Add the character set of Oracle's build. Other builds, such as conda-forge's, compile in their own.

        Naming a character set also selects its usual collation, in place of the build's.
        """
        options = super()._start_options(settings)
        character_set = _oracles_character_set(self.program)
        if "collation_server" in options:
            character_set = str(options["collation_server"]).partition("_")[0]
        return {"character_set_server": character_set, **options}

    def _create(self, workspace: Workspace, options: Settings, image: Path | None) -> None:
        self._work_folder = workspace.path
        on_disk = workspace.folder_in(self._disk)
        self._datadir = on_disk / "data"
        self._tmpdir = on_disk / "tmp"
        self._tmpdir.mkdir()
        # Files for LOAD DATA INFILE are kept in memory, so that writing them does not load the disk under test.
        in_memory = workspace.folder_in(_SHARED_MEMORY) if _SHARED_MEMORY.is_dir() else workspace.path
        self._files = in_memory / "files"
        self._files.mkdir()
        self._launch_on_copy(image, options)

    def _launch_on_copy(self, image: Path | None, options: Settings) -> None:
        _copy_data(image / "data" if image else self._template(options), self._datadir)
        # The password goes through a pipe, so it is in no file, and the server takes no login before it is set.
        set_password = b"SET sql_log_bin = 0;\nALTER USER root@localhost IDENTIFIED BY '%b';\n" % self._password
        self._launch(options, first_sql=set_password)

    def pristine_identity(self) -> str | None:
        if not pristine.is_still(self, self._pristine):
            return None
        program = Path(self.program).stat()
        build = [self.program, program.st_size, program.st_mtime_ns, self.defaults["version"]]
        # A dump that sets no time zone has its times read in the machine's.
        zone = [self.defaults["system_time_zone"], self._environment.get("TZ"), os.path.realpath("/etc/localtime")]
        return repr([build, sorted(self._flags(self._start_options({}))), zone])

    def replace_data(self, image: Path | None) -> None:
        self.logins.hang_up()
        self._stop(kill=True)
        shutil.rmtree(self._datadir, ignore_errors=True)
        self._launch_on_copy(image, self._start_options({}))
        if image:
            self._refill_memory_tables(image)
            self.admin.execute(f"DROP DATABASE {quoted(scratch_of(image))}")
        self._begin_run()

    def _template(self, options: Settings) -> Path:
        """Return a new data directory that suits these options. It is made only if there is none yet."""
        self._templates = self._templates or self._work_folder
        shaping = {name: value for name, value in sorted(options.items()) if _SHAPES_THE_FILES.fullmatch(name)}
        key = hashlib.sha256(repr([self.program, shaping]).encode()).hexdigest()[:16]
        template = self._templates / f"template-{key}"
        if not template.exists():
            unfinished = Path(tempfile.mkdtemp(dir=self._templates))
            self._initialize(unfinished, shaping)
            with suppress(OSError):  # Another run has made the same template in the meantime.
                unfinished.rename(template)
        return template

    def _initialize(self, datadir: Path, options: Settings) -> None:
        """Have mysqld make a data directory, with its time zone tables filled."""
        options = {"character_set_server": _oracles_character_set(self.program), **options}
        process = self._spawn(datadir, [*self._flags(options), "--initialize-insecure", "--init-file=/dev/stdin"])
        _feed(process, zone_sql().encode())
        while process.poll() is None and not DISK_FULL.search(self._log()):
            time.sleep(0.02)
        if process.returncode != 0 or not (datadir / "mysql").is_dir():
            raise self._start_failure()

    def _save_data(self, image: Path) -> None:
        _copy_data(self._datadir, image / "data")

    def _launch(self, options: Settings, first_sql: bytes = b"") -> None:
        # Another program can take the free port before mysqld has bound it.
        for attempt in range(1, _PORT_ATTEMPTS + 1):
            try:
                self._launch_on(_free_port(), options, first_sql)
                return
            except ServerError:
                if attempt == _PORT_ATTEMPTS or "Address already in use" not in self._log():
                    raise

    def _launch_on(self, port: int, options: Settings, first_sql: bytes) -> None:
        self.logins.address = Address("root", self._password, port=port)
        flags = [
            *self._flags(options),
            "--bind-address=127.0.0.1",
            f"--port={port}",
            "--socket=mysqld.sock",  # It is in the data directory. A full path could pass the limit of 100 bytes.
            "--pid-file=mysqld.pid",
            f"--secure-file-priv={self._files}",
        ]
        if first_sql:
            flags.append("--init-file=/dev/stdin")
        (self._datadir / "mysqld.pid").unlink(missing_ok=True)
        _feed(self._spawn(self._datadir, flags), first_sql)
        self._wait_until_ready()

    def _has_its_port(self) -> bool:
        """mysqld writes its pid file after it has bound the port. Until then a clone, with our password, might."""
        return (self._datadir / "mysqld.pid").exists()

    def _spawn(self, datadir: Path, flags: list[str]) -> subprocess.Popen[bytes]:
        command = [self.program, "--no-defaults", f"--datadir={datadir}", f"--tmpdir={self._tmpdir}", *flags]
        # conda-forge's 5.7 looks for its messages in the wrong folder, and would call every error "Unknown error".
        messages = Path(self.program).resolve().parent.parent / "share" / "mysql"
        if (messages / "english" / "errmsg.sys").is_file():
            command.append(f"--lc-messages-dir={messages}")
        if os.geteuid() == 0:
            command.append("--user=root")
        # The child writes down its own id before it becomes mysqld, so a sweep can find it at any moment.
        recorded = ["/bin/sh", "-c", 'echo $$ > "$0" && exec "$@"', str(self._work_folder / "pid"), *command]
        with _pinned_to(self._pinned_cores), (self._work_folder / "error.log").open("wb") as log:
            self._process = subprocess.Popen(
                recorded, stdin=subprocess.PIPE, stdout=log, stderr=log, env=self._environment, start_new_session=True
            )
        return self._process

    def _stop(self, kill: bool) -> None:
        if self._process:
            self._process.send_signal(signal.SIGKILL if kill else signal.SIGTERM)
            self._process.wait()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """The block starts once every thread has stopped. A thread that is waiting for the disk first finishes that.

        If this process is killed meanwhile, its guard kills the server, for which it need not be running.
        """
        process = self._process
        if not process:
            raise ServerError("The server has not been started. Open the lab again.")
        try:
            process.send_signal(signal.SIGSTOP)
            with suppress(ChildProcessError):  # It has died, which its next statement will report.
                os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            yield
        finally:
            process.send_signal(signal.SIGCONT)

    def close(self) -> None:
        self._stop(kill=True)
        super().close()

    def _ending(self) -> str | None:
        status = self._process.poll() if self._process else None
        if status is None:
            return None
        if status < 0:
            return f"was killed by {signal.Signals(-status).name}"
        return f"exited with status {status}"

    def _log(self) -> str:
        try:
            with (self._work_folder / "error.log").open("rb") as log:
                size = log.seek(0, os.SEEK_END)
                log.seek(max(0, size - _LOG_TAIL_BYTES))
                return log.read().decode(errors="replace")
        except FileNotFoundError:
            return ""

    def put_file(self, data: bytes) -> str:
        path = self._files / "rows"
        try:
            path.write_bytes(data)
        except OSError as error:
            reason = f"/dev/shm cannot hold the file ({error.strerror}); a larger one would allow it"
            raise Unavailable(reason) from None
        return str(path)

    def thread_of(self, db: Session) -> int | None:
        query = "SELECT thread_os_id FROM performance_schema.threads WHERE processlist_id = CONNECTION_ID()"
        thread = db.value(query)
        return int(thread) if thread else None

    def process_id(self) -> int | None:
        return self._process.pid if self._process else None

    def cpu_seconds(self) -> float | None:
        return process_cpu(self._process.pid) if self._process else None


def _find_mysqld(path: str) -> str:
    """`path` is the program, its folder or its installation. With none, the environment's own mysqld comes first."""
    if path:
        given = Path(path).expanduser().absolute()
        for candidate in (given, given / "mysqld", given / "bin" / "mysqld"):
            if candidate.is_file() and os.access(candidate, os.X_OK):
                return str(candidate)
        raise BadInput(f"There is no mysqld to run at {given}. Give the program's path, or use the target local.")
    folders = [f"{sys.prefix}/bin", os.environ.get("PATH", ""), "/usr/sbin"]
    found = shutil.which("mysqld", path=os.pathsep.join(folders))
    if not found:
        raise BadInput(
            "There is no mysqld on the PATH. Start with ./lab, or use local:PATH, container or a URL as target."
        )
    return found


@cache
def _oracles_character_set(mysqld: str) -> str:
    """Return the default character set of Oracle's build of this program's version."""
    try:
        version = subprocess.run([mysqld, "--no-defaults", "--version"], capture_output=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BadInput(f"{mysqld} cannot be run ({error}). Give another mysqld, or use the target local.") from None
    return "latin1" if b" Ver 5." in version else "utf8mb4"


def _find_library(name: str) -> str:
    """`name` is a path, or the name of a file in one of the usual library folders."""
    candidates = []
    if "/" in name:
        candidates.append(Path(name).expanduser())
    else:
        for folder in _LIBRARY_FOLDERS:
            candidates += [folder / name, *folder.glob(f"*/{name}")]
    for candidate in candidates:
        if candidate.is_file() and sys.platform == "linux":
            return str(candidate.absolute())
    raise Unavailable(f"{name} is not installed; installing it, on Linux, would allow this")


def _choose_disk(hardware: Hardware) -> Path:
    """Return the folder under which the data goes."""
    if hardware.datadir != IN_MEMORY:
        return hardware.disk or home()
    if not _SHARED_MEMORY.is_dir():
        raise Unavailable("this system has no /dev/shm; a container target would allow data in memory")
    return _SHARED_MEMORY


def _choose_cores(count: float | None) -> list[int]:
    """Return the cores to pin the server to, or none if it may use all."""
    if not count:
        return []
    if not hasattr(os, "sched_setaffinity"):
        raise BadInput("hardware.cpus cannot pin a local server on this system. Use a container target.")
    cores = sorted(os.sched_getaffinity(0))
    if count != int(count) or count > len(cores):
        raise BadInput(f"hardware.cpus must be a whole number from 1 to {len(cores)} for a local server here.")
    return cores[-int(count) :]


@contextmanager
def _pinned_to(cores: list[int]) -> Iterator[None]:
    """Pin the calling thread for the length of the block. A child that it starts meanwhile stays pinned."""
    if not cores:
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _copy_data(source: Path, destination: Path) -> None:
    try:
        shutil.copytree(source, destination, ignore=_NOT_COPIED)
    except OSError as error:
        last_cause = str(error)[-60:]  # The whole message lists every file that failed.
        raise ServerError(f"Cannot copy a data directory ({last_cause}). If the disk is full, make room.") from None
    # Write the large files out now, or the system would do it during a trial.
    for path in destination.rglob("*"):
        if path.stat().st_size > 2**20:
            sync(path)


def _feed(process: subprocess.Popen[bytes], sql: bytes) -> None:
    """Send SQL to a mysqld that reads its init file from standard input. One that has exited is noticed later."""
    if process.stdin:
        with suppress(BrokenPipeError), process.stdin as pipe:
            pipe.write(sql)
