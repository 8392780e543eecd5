"""A throw-away mysqld on this machine."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from mysqllab.connection.address import Address
from mysqllab.connection.faults import DISK_FULL
from mysqllab.errors import BadInput, ServerError, Unavailable
from mysqllab.servers.options import IN_MEMORY, Hardware, Settings
from mysqllab.servers.owned import OwnedServer
from mysqllab.servers.workspace import Workspace, child_environment, home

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


class LocalServer(OwnedServer):
    label = "local"

    def __init__(self, path: str, options: Settings, hardware: Hardware) -> None:
        super().__init__(options, hardware)
        self._mysqld = _find_mysqld(path)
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

    def sibling(self, hardware: Hardware, settings: Settings) -> "LocalServer":
        if hardware.memory:
            raise Unavailable("a local server's memory cannot be limited; a container target would allow this")
        return LocalServer(self._mysqld, self.options | settings, self.hardware.overlaid(hardware))

    def _create(self, workspace: Workspace, flags: list[str]) -> None:
        self._home = workspace.path
        self._folder = workspace.folder_in(self._disk) if self._disk else workspace.path
        self._files = (workspace.folder_in(_SHARED_MEMORY) if _SHARED_MEMORY.is_dir() else self._home) / "files"
        self._files.mkdir()
        (self._folder / "tmp").mkdir()
        # The password goes through a pipe, so it is in no file, and the server never listens without it.
        process = self._spawn([*flags, "--initialize-insecure", "--init-file=/dev/stdin"])
        assert process.stdin
        with suppress(BrokenPipeError), process.stdin as pipe:
            pipe.write(b"ALTER USER 'root'@'localhost' IDENTIFIED BY '%b';\n" % self._password)
        while process.poll() is None and not DISK_FULL.search(self._log()):
            time.sleep(0.02)
        if process.returncode != 0 or not (self._folder / "data").is_dir():
            raise self._would_not_start()
        self._launch(flags)

    def _launch(self, flags: list[str]) -> None:
        for attempts_left in (2, 1, 0):
            with socket.create_server(("127.0.0.1", 0)) as probe:
                port = probe.getsockname()[1]
            self.logins.address = Address("root", self._password, port=port)
            # The socket's path is relative to the data directory, since a full one may pass the limit of 100 bytes.
            private = ["--bind-address=127.0.0.1", f"--port={port}", "--socket=mysqld.sock", "--pid-file=mysqld.pid"]
            process = self._spawn([*flags, *private, f"--secure-file-priv={self._files}"])
            assert process.stdin
            process.stdin.close()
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

    def cpu_seconds(self) -> float | None:
        return process_cpu(self._process.pid) if self._process else None
