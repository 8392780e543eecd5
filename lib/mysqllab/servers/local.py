"""A throw-away mysqld on this machine."""

import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Self

import psutil

from mysqllab.connection.address import Address
from mysqllab.connection.faults import DISK_FULL
from mysqllab.connection.session import Session
from mysqllab.errors import BadInput, ServerError, Unavailable
from mysqllab.results.store import sync
from mysqllab.servers.options import IN_MEMORY, Hardware, Settings
from mysqllab.servers.owned import OwnedServer
from mysqllab.servers.workspace import Workspace, child_environment, home
from mysqllab.servers.zones import zone_sql

# Names a folder in which the servers of a whole batch run share their new data directories.
TEMPLATES_VARIABLE = "MYSQLLAB_TEMPLATES"
# What a server that was stopped cleanly makes anew, or must not share with its clones.
_NOT_COPIED = shutil.ignore_patterns("binlog.*", "auto.cnf", "mysqld.*", "ibtmp1", "*.ibt", "#ib_redo*_tmp", "*.dblwr")
_SHARED_MEMORY = Path("/dev/shm")
_LIBRARY_FOLDERS = ("/usr/lib", "/usr/lib64", "/usr/local/lib", f"{sys.prefix}/lib")


def _find_mysqld(path: str) -> str:
    if path:
        given = Path(path).expanduser().absolute()
        for candidate in (given, given / "mysqld", given / "bin" / "mysqld"):
            if candidate.is_file() and os.access(candidate, os.X_OK):
                return str(candidate)
        raise BadInput(f"There is no mysqld to run at {given}. Give the program's path, or use the target local.")
    folders = [f"{sys.prefix}/bin", os.environ.get("PATH", ""), "/usr/sbin"]
    if found := shutil.which("mysqld", path=os.pathsep.join(folders)):
        return found
    raise BadInput("There is no mysqld on the PATH. Start with ./lab, or use local:PATH, container or a URL as target.")


def _find_library(name: str) -> str:
    candidates = [Path(name).expanduser()] if "/" in name else []
    for folder in () if candidates else map(Path, _LIBRARY_FOLDERS):
        candidates += [folder / name, *folder.glob(f"*/{name}")]
    for candidate in candidates:
        if candidate.is_file() and sys.platform == "linux":
            return str(candidate.absolute())
    raise Unavailable(f"{name} is not installed; installing it, on Linux, would allow this")


def process_cpu(pid: int) -> float | None:
    with suppress(psutil.Error, OSError):
        if sys.platform == "linux":  # the process's own clock; psutil counts in steps of 10 ms
            return time.clock_gettime(~pid << 3 | 2)
        return float(sum(psutil.Process(pid).cpu_times()[:2]))
    return None


def file_system(path: Path) -> str:
    mounts = [m for m in psutil.disk_partitions(all=True) if path.resolve().is_relative_to(m.mountpoint)]
    kind = max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype if mounts else "not known"
    return f"{kind}, in memory" if kind in ("tmpfs", "ramfs") else kind


@contextmanager
def sharing_templates() -> Iterator[None]:
    """Local servers that this process or its children start meanwhile make each kind of data directory only once."""
    if TEMPLATES_VARIABLE in os.environ:
        yield
        return
    with closing(Workspace()) as workspace:
        os.environ[TEMPLATES_VARIABLE] = str(workspace.path)
        try:
            yield
        finally:
            del os.environ[TEMPLATES_VARIABLE]


def _copy_data(source: Path, to: Path) -> None:
    try:
        shutil.copytree(source, to, ignore=_NOT_COPIED)
    except OSError as error:
        raise ServerError(
            f"Cannot copy a data directory ({str(error)[-60:]}). If the disk is full, make room."
        ) from None
    for path in to.rglob("*"):  # now, or the system would write them during a trial
        if path.stat().st_size > 2**20:
            sync(path)


def _feed(process: subprocess.Popen[bytes], sql: bytes) -> None:
    with suppress(BrokenPipeError):
        if process.stdin:
            with process.stdin as pipe:
                pipe.write(sql)


class LocalServer(OwnedServer):
    label = "local"

    def __init__(self, path: str, options: Settings, hardware: Hardware, templates: Path | None = None) -> None:
        super().__init__(options, hardware)
        self._templates = Path(os.environ[TEMPLATES_VARIABLE]) if TEMPLATES_VARIABLE in os.environ else templates
        self._mysqld = self.program = _find_mysqld(path)
        self._environment = child_environment()
        if hardware.preload:
            self._environment["LD_PRELOAD"] = _find_library(hardware.preload)
        self._disk = hardware.disk
        if hardware.datadir == IN_MEMORY:
            if not _SHARED_MEMORY.is_dir():
                raise Unavailable("this system has no /dev/shm; a container target would allow data in memory")
            self._disk = _SHARED_MEMORY
        self._cores = self._choose_cores(hardware.cpus) if hardware.cpus else None
        if hardware.memory:
            self.logins.notes.append("hardware.memory is not applied: only a container target can limit memory.")
        folder = self._disk or home()
        self.storage = file_system(folder)
        self.free_bytes = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
        self._process: subprocess.Popen[bytes] | None = None

    @staticmethod
    def _choose_cores(count: float) -> list[int]:
        if not hasattr(os, "sched_setaffinity"):
            raise BadInput("hardware.cpus cannot pin a local server on this system. Use a container target.")
        cores = sorted(os.sched_getaffinity(0))
        if count != int(count) or count > len(cores):
            raise BadInput(f"hardware.cpus must be a whole number from 1 to {len(cores)} for a local server here.")
        return cores[-int(count) :]

    def sibling(self, hardware: Hardware, settings: Settings) -> Self:
        if hardware.memory:
            raise Unavailable("a local server's memory cannot be limited; a container target would allow this")
        return type(self)(self._mysqld, self.options | settings, self.hardware.overlaid(hardware), self._templates)

    def _create(self, workspace: Workspace, flags: list[str], image: Path | None) -> None:
        self._home = workspace.path
        self._folder = workspace.folder_in(self._disk) if self._disk else workspace.path
        self._files = (workspace.folder_in(_SHARED_MEMORY) if _SHARED_MEMORY.is_dir() else self._home) / "files"
        self._files.mkdir()
        (self._folder / "tmp").mkdir()
        self._templates = self._templates or self._home
        _copy_data(image or self._template(self._templates, flags), self._folder / "data")
        # The password goes through a pipe, so it is in no file, and the server takes no login without it.
        self._launch(flags, b"SET sql_log_bin = 0;\nALTER USER root@localhost IDENTIFIED BY '%b';\n" % self._password)

    def _template(self, folder: Path, flags: list[str]) -> Path:
        """A new data directory. Copying one takes a small part of the time that making it does."""
        template = folder / f"template-{hashlib.sha256(repr([self._mysqld, flags]).encode()).hexdigest()[:16]}"
        if not template.exists():
            made = Path(tempfile.mkdtemp(dir=folder))
            process = self._spawn([*flags, f"--datadir={made}", "--initialize-insecure", "--init-file=/dev/stdin"])
            _feed(process, zone_sql().encode())
            while process.poll() is None and not DISK_FULL.search(self._log()):
                time.sleep(0.02)
            if process.returncode != 0 or not (made / "mysql").is_dir():
                raise self._would_not_start()
            with suppress(OSError):  # another run made the same in the meantime
                made.rename(template)
        return template

    def _save_data(self, image: Path) -> None:
        _copy_data(self._folder / "data", image)

    def _launch(self, flags: list[str], first: bytes = b"") -> None:
        for attempts_left in (2, 1, 0):
            with socket.create_server(("127.0.0.1", 0)) as probe:
                port = probe.getsockname()[1]
            self.logins.address = Address("root", self._password, port=port)
            # The socket's path is relative to the data directory, since a full one may pass the limit of 100 bytes.
            private = ["--bind-address=127.0.0.1", f"--port={port}", "--socket=mysqld.sock", "--pid-file=mysqld.pid"]
            private += [f"--secure-file-priv={self._files}", *(["--init-file=/dev/stdin"] if first else [])]
            _feed(self._spawn([*flags, *private]), first)
            try:
                return self._wait_until_ready()
            except ServerError:
                if not attempts_left or "Address already in use" not in self._log():
                    raise

    def _spawn(self, flags: list[str]) -> subprocess.Popen[bytes]:
        command = [self._mysqld, "--no-defaults", f"--datadir={self._folder}/data", f"--tmpdir={self._folder}/tmp"]
        command += [*flags, *(["--user=root"] if os.geteuid() == 0 else [])]
        ours = os.sched_getaffinity(0) if self._cores else None
        try:
            if self._cores:
                os.sched_setaffinity(0, self._cores)  # for this thread alone, and the child inherits it
            with (self._home / "error.log").open("wb") as log:
                # The child writes its own id first, so there is no moment at which it runs unrecorded.
                self._process = subprocess.Popen(
                    ["/bin/sh", "-c", 'echo $$ > "$0" && exec "$@"', str(self._home / "pid"), *command],
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    env=self._environment,
                    start_new_session=True,
                )
        finally:
            if ours:
                os.sched_setaffinity(0, ours)
        return self._process

    def _stop(self, kill: bool) -> None:
        if self._process:
            self._process.send_signal(signal.SIGKILL if kill else signal.SIGTERM)
            self._process.wait()

    def close(self) -> None:
        self._stop(kill=True)
        super().close()

    def _exit_status(self) -> str | None:
        code = self._process.poll() if self._process else None
        if code is None:
            return None
        return f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"

    def _log(self) -> str:
        try:
            with (self._home / "error.log").open("rb") as log:
                log.seek(max(0, log.seek(0, os.SEEK_END) - 50_000))
                return log.read().decode(errors="replace")
        except FileNotFoundError:
            return ""

    def put_file(self, data: bytes) -> str:
        path = self._files / "rows"
        try:
            path.write_bytes(data)
        except OSError as error:
            raise Unavailable(
                f"/dev/shm cannot hold the file ({error.strerror}); a larger one would allow it"
            ) from None
        return str(path)

    def thread_of(self, db: Session) -> int | None:
        mine = "SELECT thread_os_id FROM performance_schema.threads WHERE processlist_id = CONNECTION_ID()"
        return int(db.value(mine) or 0) or None

    def process_id(self) -> int | None:
        return self._process.pid if self._process else None

    def cpu_seconds(self) -> float | None:
        return process_cpu(self._process.pid) if self._process else None
