"""A throw-away MySQL in a container. It relies only on what the official image documents."""

import io
import logging
import os
import re
import secrets
import shutil
import tarfile
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import docker
from docker.errors import DockerException, ImageNotFound
from testcontainers.core.config import testcontainers_config
from testcontainers.core.container import DockerContainer

from mysqllab.connection.address import Address
from mysqllab.errors import BadInput, ServerError, Unavailable
from mysqllab.servers.local import file_system, process_cpu
from mysqllab.servers.options import IN_MEMORY, Hardware, Settings
from mysqllab.servers.owned import OwnedServer
from mysqllab.servers.workspace import DOCKER_LABEL, Workspace

DEFAULT_IMAGE = "mysql:8.4"
_DATA, _FILES = "/var/lib/mysql", "/mysqllab-files"
_IN_MEMORY = {"type": "tmpfs", "device": "tmpfs", "o": "mode=1777"}
_OR_LOCAL = "or use --target local, which needs no Docker"


class ContainerServer(OwnedServer):
    def __init__(self, image: str, options: Settings, hardware: Hardware) -> None:
        super().__init__(options, hardware)
        self._image = self.program = image or DEFAULT_IMAGE
        self.label = f"container:{self._image}"
        self._disk = hardware.disk
        self._container: Any = None
        if hardware.preload:
            raise Unavailable("a library cannot be preloaded into a container; a local target would allow it")
        self._check_engine()
        if hardware.datadir == IN_MEMORY:
            self.storage, self.free_bytes = "tmpfs, in memory", self._engine["MemTotal"] // 2  # a tmpfs's default size
        else:
            self.storage = file_system(self._disk) if self._disk else "a Docker volume"
            with suppress(OSError):  # Docker Desktop keeps its volumes inside a virtual machine
                self.free_bytes = shutil.disk_usage(self._disk or self._engine["DockerRootDir"]).free

    def _check_engine(self) -> None:
        try:
            client = docker.from_env(timeout=10)
            self._engine = client.info()
        except (DockerException, OSError) as error:
            cause = re.findall(r"\w+Error\(\d+, '([^']*)'|$", str(error))[0] or error
            raise BadInput(f"No Docker engine answers ({cause}). Start Docker, {_OR_LOCAL}.") from None
        with closing(client):
            if not re.search(r"//(localhost|127\.0\.0\.1)\b", client.api.base_url):
                raise BadInput(f"The Docker engine is on another machine. Unset DOCKER_HOST, {_OR_LOCAL}.")
            if (self.hardware.cpus or 0) > (cores := self._engine["NCPU"]):
                raise BadInput(f"hardware.cpus must be at most {cores}, the cores that the Docker engine has.")
            try:
                try:
                    client.images.get(self._image)
                except ImageNotFound:
                    client.images.pull(self._image)
            except (DockerException, OSError) as error:
                cause = getattr(error, "explanation", error)
                raise BadInput(
                    f"The image {self._image} is not here and cannot be pulled ({cause}). Check its name, {_OR_LOCAL}."
                ) from None

    def sibling(self, hardware: Hardware, settings: Settings) -> Self:
        return type(self)(self._image, self.options | settings, self.hardware.overlaid(hardware))

    def _create(self, workspace: Workspace, flags: list[str], image: Path | None) -> None:
        workspace.record(docker=True)
        self._labels = {DOCKER_LABEL: workspace.name}
        self._user: dict[str, str] = {}
        with closing(docker.from_env()) as client:
            self._files = client.volumes.create(labels=self._labels, driver_opts=_IN_MEMORY).name
            if self._disk:
                self._data = str(workspace.folder_in(self._disk))
                # As ourselves, or the files would belong to a user whose files we cannot remove.
                self._user = {"user": f"{os.getuid()}:{os.getgid()}"} if os.getuid() else {}
            else:
                options = _IN_MEMORY if self.hardware.datadir == IN_MEMORY else None
                self._data = client.volumes.create(labels=self._labels, driver_opts=options).name
        # A volume in memory is emptied whenever no container has it mounted, and only a container can fill one.
        if image or self.hardware.datadir == IN_MEMORY:
            holder = self._run(DockerContainer(self._image, command="infinity"), entrypoint="sleep")
            if image:
                with (image / "data.tar").open("rb") as archive:
                    holder.put_archive(str(Path(_DATA).parent), archive)
                return self._launch(flags)
        # Docker writes a container's environment to disk, so the password in it serves for one login.
        final, self._password = self._password, secrets.token_urlsafe(24).encode()
        self._launch(flags, {"MYSQL_ROOT_PASSWORD": self._password.decode()})
        for (host,) in self.admin.rows("SELECT host FROM mysql.user WHERE user = 'root'"):
            self.admin.execute("ALTER USER 'root'@%s IDENTIFIED BY %s", [host, final.decode()])
        self._password, self.logins.address = final, replace(self.logins.address, password=final)

    def _save_data(self, image: Path) -> None:
        image.mkdir()
        with (image / "data.tar").open("wb") as archive:
            archive.writelines(self._container.get_archive(_DATA)[0])

    def _run(self, container: DockerContainer, **options: Any) -> Any:
        container.with_volume_mapping(self._data, _DATA, "rw").with_volume_mapping(self._files, _FILES, "rw")
        logging.getLogger("testcontainers.core.container").setLevel(logging.WARNING)
        # The workspace's guard does Ryuk's job, and needs no image of its own.
        was_disabled, testcontainers_config.ryuk_disabled = testcontainers_config.ryuk_disabled, True
        try:
            return container.with_kwargs(labels=self._labels, **self._user, **options).start().get_wrapped_container()
        except DockerException as error:
            cause = getattr(error, "explanation", error)
            raise ServerError(f"Docker cannot start {self._image} ({cause}). Mend that, {_OR_LOCAL}.") from None
        finally:
            testcontainers_config.ryuk_disabled = was_disabled

    def _launch(self, flags: list[str], environment: dict[str, str] | None = None) -> None:
        if self._container:
            self._container.remove(force=True, v=True)
        container = DockerContainer(self._image, env=environment).with_command([*flags, f"--secure-file-priv={_FILES}"])
        container.ports["3306/tcp"] = ("127.0.0.1", None)  # type: ignore[assignment]
        nano_cpus, memory = int((self.hardware.cpus or 0) * 1e9), self.hardware.memory or 0
        self._container = self._run(container, nano_cpus=nano_cpus, mem_limit=memory, memswap_limit=memory)
        if self._exit_status():
            raise self._would_not_start()
        limits = self._container.attrs["HostConfig"]
        if (limits["NanoCpus"], limits["Memory"]) != (nano_cpus, memory):
            raise BadInput("This Docker engine drops CPU or memory limits. Remove them from `hardware`.")
        self.logins.address = Address(
            "root", self._password, port=int(self._container.ports["3306/tcp"][0]["HostPort"])
        )
        self._wait_until_ready()

    def _stop(self, kill: bool) -> None:
        if not self._exit_status():
            self._container.kill("SIGKILL" if kill else "SIGTERM")
            self._container.wait(timeout=None)

    def _exit_status(self) -> str | None:
        try:
            self._container.reload()
        except DockerException:
            return "was removed with its container"
        state = self._container.attrs["State"]
        if state["Running"]:
            return None
        return "ran out of hardware.memory" if state["OOMKilled"] else f"exited with status {state['ExitCode']}"

    def _log(self) -> str:
        with suppress(DockerException):
            return str(self._container.logs(tail=200).decode(errors="replace"))
        return ""

    def put_file(self, data: bytes) -> str:
        archive, entry = io.BytesIO(), tarfile.TarInfo("rows")
        entry.size = len(data)
        with tarfile.open(fileobj=archive, mode="w") as tar:
            tar.addfile(entry, io.BytesIO(data))
        self._container.put_archive(_FILES, archive.getvalue())
        return f"{_FILES}/rows"

    def cpu_seconds(self) -> float | None:
        """Not from Docker's statistics, which take up to a second to answer."""
        return process_cpu(pid) if (pid := self.process_id()) else None

    def process_id(self) -> int | None:
        """An engine in a VM hides the process."""
        with suppress(OSError):
            process = Path("/proc", str(pid := self._container.attrs["State"]["Pid"]))
            if self._container.id in (process / "cgroup").read_text() and "mysqld" in (process / "comm").read_text():
                return int(pid)
        return None
