"""A throw-away MySQL in a container. It relies only on what the official image documents."""

import io
import logging
import os
import re
import secrets
import shutil
import tarfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from docker.errors import DockerException, ImageNotFound
from testcontainers.core.config import testcontainers_config
from testcontainers.core.container import DockerContainer
from testcontainers.core.docker_client import get_docker_host

from mysqllab.connection.address import Address
from mysqllab.errors import BadInput, ServerError, Unavailable
from mysqllab.servers.machine import file_system, process_cpu
from mysqllab.servers.options import IN_MEMORY, Hardware, Settings
from mysqllab.servers.throwaway import ThrowAwayServer
from mysqllab.servers.workspace import DOCKER_LABEL, Workspace, docker_client

DEFAULT_IMAGE = "mysql:8.4"
_DATA = "/var/lib/mysql"
_FILES = "/mysqllab-files"
_TMPFS = {"type": "tmpfs", "device": "tmpfs", "o": "mode=1777"}
_OR_LOCAL = "or use --target local, which needs no Docker"
_configuring = threading.Lock()  # testcontainers has one configuration for all threads.


class ContainerServer(ThrowAwayServer):
    """A container with its data on a volume. A restart replaces the container and keeps the volume."""

    def __init__(self, image: str, options: Settings, hardware: Hardware) -> None:
        super().__init__(image or DEFAULT_IMAGE, options, hardware)
        self.label = f"container:{self.program}"
        self._container: Any = None
        self._disk = hardware.disk
        if hardware.preload:
            raise Unavailable("a library cannot be preloaded into a container; a local target would allow it")
        # testcontainers starts the container, so the checks and the clean-up have to go to the engine that it picks.
        self._docker_host = get_docker_host()
        engine = _engine_info(self._docker_host)
        _check_hardware(hardware, engine)
        _pull_if_missing(self._docker_host, self.program)
        if hardware.datadir == IN_MEMORY:
            self.storage = "tmpfs, in memory"
            self.free_bytes = engine["MemTotal"] // 2  # the default size of a tmpfs
        else:
            self.storage = file_system(self._disk) if self._disk else "a Docker volume"
            with suppress(OSError):  # Docker Desktop keeps its volumes inside a virtual machine.
                self.free_bytes = shutil.disk_usage(self._disk or engine["DockerRootDir"]).free

    def sibling(self, hardware: Hardware, settings: Settings) -> Self:
        return type(self)(self.program, self.options | settings, self.hardware.overlaid(hardware))

    def _create(self, workspace: Workspace, options: Settings, image: Path | None) -> None:
        workspace.record(docker=True, docker_host=self._docker_host)
        self._labels = {DOCKER_LABEL: workspace.name}
        self._files_volume = self._new_volume(in_memory=True)
        if self._disk:
            self._data_volume = str(workspace.folder_in(self._disk))
        else:
            self._data_volume = self._new_volume(in_memory=self.hardware.datadir == IN_MEMORY)
        if image:
            with (image / "data.tar").open("rb") as archive:
                self._hold_volumes().put_archive(str(Path(_DATA).parent), archive)
            self._launch(options)
            return
        if self.hardware.datadir == IN_MEMORY:
            self._hold_volumes()
        self._initialize(options)

    def _new_volume(self, in_memory: bool) -> str:
        with closing(docker_client(self._docker_host)) as client:
            return str(client.volumes.create(labels=self._labels, driver_opts=_TMPFS if in_memory else None).name)

    def _hold_volumes(self) -> Any:
        """Start a container that only keeps the volumes mounted.

        A volume can be filled only through a container, and one in memory is emptied whenever none has it mounted.
        """
        return self._run(DockerContainer(self.program, command="infinity"), entrypoint="sleep")

    def _initialize(self, options: Settings) -> None:
        """Start on an empty volume. Docker writes a container's environment to disk, so its password is replaced."""
        lasting_password = self._password
        self._password = secrets.token_urlsafe(24).encode()
        self._launch(options, {"MYSQL_ROOT_PASSWORD": self._password.decode()})
        for (host,) in self.admin.rows("SELECT host FROM mysql.user WHERE user = 'root'"):
            self.admin.execute("ALTER USER 'root'@%s IDENTIFIED BY %s", [host, lasting_password.decode()])
        self._password = lasting_password
        self.logins.address = replace(self.logins.address, password=lasting_password)

    def _save_data(self, image: Path) -> None:
        chunks, _ = self._container.get_archive(_DATA)
        with (image / "data.tar").open("wb") as archive:
            archive.writelines(chunks)

    def _launch(self, options: Settings, environment: dict[str, str] | None = None) -> None:
        if self._container:
            self._container.remove(force=True, v=True)
        container = DockerContainer(self.program, env=environment)
        container.with_command([*self._flags(options), f"--secure-file-priv={_FILES}"])
        container.ports["3306/tcp"] = ("127.0.0.1", None)  # type: ignore[assignment]
        nano_cpus = int((self.hardware.cpus or 0) * 1e9)
        memory = self.hardware.memory or 0
        self._container = self._run(container, nano_cpus=nano_cpus, mem_limit=memory, memswap_limit=memory)
        if self._ending():
            raise self._start_failure()
        limits = self._container.attrs["HostConfig"]
        if limits["NanoCpus"] != nano_cpus or limits["Memory"] != memory:
            raise BadInput("This Docker engine ignores CPU or memory limits. Remove them from `hardware`.")
        port = int(self._container.ports["3306/tcp"][0]["HostPort"])
        self.logins.address = Address("root", self._password, port=port)
        self._wait_until_ready()

    def _run(self, container: DockerContainer, **docker_options: Any) -> Any:
        """Start a container on our volumes, and return Docker's own object for it."""
        container.with_volume_mapping(self._data_volume, _DATA, "rw")
        container.with_volume_mapping(self._files_volume, _FILES, "rw")
        if self._disk and os.getuid() != 0:
            # The files in the reader's folder must be our own, or we could not remove them.
            docker_options["user"] = f"{os.getuid()}:{os.getgid()}"
        container.with_kwargs(labels=self._labels, **docker_options)
        logging.getLogger("testcontainers.core.container").setLevel(logging.WARNING)
        try:
            with _without_ryuk():
                return container.start().get_wrapped_container()
        except DockerException as error:
            cause = getattr(error, "explanation", error)
            raise ServerError(f"Docker cannot start {self.program} ({cause}). Fix that, {_OR_LOCAL}.") from None

    def _stop(self, kill: bool) -> None:
        if not self._ending():
            self._container.kill("SIGKILL" if kill else "SIGTERM")
            self._container.wait(timeout=None)

    def _ending(self) -> str | None:
        try:
            self._container.reload()
        except DockerException:
            return "was removed with its container"
        state = self._container.attrs["State"]
        if state["Running"]:
            return None
        if state["OOMKilled"]:
            return "ran out of hardware.memory"
        return f"exited with status {state['ExitCode']}"

    def _log(self) -> str:
        try:
            return str(self._container.logs(tail=200).decode(errors="replace"))
        except DockerException:
            return ""

    def put_file(self, data: bytes) -> str:
        entry = tarfile.TarInfo("rows")
        entry.size = len(data)
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            tar.addfile(entry, io.BytesIO(data))
        self._container.put_archive(_FILES, archive.getvalue())
        return f"{_FILES}/rows"

    def cpu_seconds(self) -> float | None:
        # Docker's own statistics take up to a second to answer.
        pid = self.process_id()
        return process_cpu(pid) if pid else None

    def process_id(self) -> int | None:
        pid = int(self._container.attrs["State"]["Pid"])
        process = Path("/proc", str(pid))
        # Where the engine runs in a virtual machine, that id means nothing here, or belongs to another process.
        with suppress(OSError):
            if self._container.id in (process / "cgroup").read_text() and "mysqld" in (process / "comm").read_text():
                return pid
        return None


@contextmanager
def _without_ryuk() -> Iterator[None]:
    """Turn off testcontainers' own reaper. The work folder's guard does its job, and needs no image."""
    with _configuring:
        was_disabled = testcontainers_config.ryuk_disabled
        testcontainers_config.ryuk_disabled = True
        try:
            yield
        finally:
            testcontainers_config.ryuk_disabled = was_disabled


def _is_on_this_machine(docker_host: str) -> bool:
    url = urlsplit(docker_host if "://" in docker_host else f"tcp://{docker_host}")
    if url.scheme in ("unix", "http+unix"):
        return True
    return url.scheme != "ssh" and url.hostname in ("localhost", "127.0.0.1", "::1")


def _engine_info(docker_host: str | None) -> dict[str, Any]:
    """Return what `docker info` shows. An engine elsewhere is refused, as the port is published on its loopback."""
    if docker_host and not _is_on_this_machine(docker_host):
        raise BadInput(
            "The Docker engine is on another machine. Choose one on this machine, by tc.host in "
            f"~/.testcontainers.properties, DOCKER_HOST or `docker context use`, {_OR_LOCAL}."
        )
    try:
        with closing(docker_client(docker_host, timeout=10)) as client:
            return dict(client.info())
    except (DockerException, OSError) as error:
        # The system's own words, such as "Permission denied", are buried in a chain of wrapped errors.
        innermost = re.search(r"\w+Error\(\d+, '([^']*)'", str(error))
        cause = innermost[1] if innermost else error
        raise BadInput(f"No Docker engine answers ({cause}). Start Docker, {_OR_LOCAL}.") from None


def _check_hardware(hardware: Hardware, engine: dict[str, Any]) -> None:
    if hardware.cpus and hardware.cpus > engine["NCPU"]:
        raise BadInput(f"hardware.cpus must be at most {engine['NCPU']}, the cores that the Docker engine has.")
    security = engine.get("SecurityOptions") or []
    if hardware.disk and {"name=rootless", "name=userns"} & set(security):
        raise BadInput(
            "This Docker engine is rootless or remaps users, so mysqld would run as a user who cannot write in "
            f"hardware.datadir. Remove hardware.datadir, {_OR_LOCAL}."
        )


def _pull_if_missing(docker_host: str | None, image: str) -> None:
    try:
        with closing(docker_client(docker_host)) as client:
            try:
                client.images.get(image)
            except ImageNotFound:
                client.images.pull(image)
    except (DockerException, OSError) as error:
        cause = getattr(error, "explanation", error)
        raise BadInput(
            f"The image {image} is not here and cannot be pulled ({cause}). Check its name, {_OR_LOCAL}."
        ) from None
