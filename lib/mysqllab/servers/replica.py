"""Someone's real server, which is only read: a SELECT-only account on a read-only replica is enough."""

from mysqllab.servers.options import Footprint, Hardware, Settings
from mysqllab.servers.remote import OWN_CONNECTIONS, RemoteServer
from mysqllab.servers.scratch import Object, Scratch


class _NoScratch(Scratch):
    def everything(self) -> set[Object]:
        return set()

    def record(self, kind: str, name: str, old: object = "", new: object = "") -> None:
        pass


class ReadOnlyServer(RemoteServer):
    def __init__(self, url: str, options: Settings, hardware: Hardware, footprint: Footprint) -> None:
        super().__init__(url, options, hardware, footprint.model_copy(update={"settings": []}))
        self.logins.schema, self.logins.on_create, self.logins.read_only = "", None, True
        self.scratch = _NoScratch(self.logins, "", borrowed=False)
        self.announcement = (
            f"This run will query the server at {self.address.place} as {self.address.user}, on up to "
            f"{footprint.connections + OWN_CONNECTIONS} read-only connections. It will make and change nothing there."
        )

    def reach(self) -> None:
        self._require_connections()

    def start(self) -> None:
        self.reach()

    def _keep_alive(self) -> None:
        """There is nothing that another run might take for abandoned."""

    def clean(self) -> list[str]:
        return []
