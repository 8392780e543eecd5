"""From a target, as the user writes it, to a server; and cleaning up after killed runs on targets."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

from mysqllab.connection.address import is_url, split_password
from mysqllab.errors import BadInput, LabError, Unavailable, unknown
from mysqllab.servers import cache
from mysqllab.servers.base import Server
from mysqllab.servers.local import LocalServer
from mysqllab.servers.options import Footprint, Hardware, Settings, normalise
from mysqllab.servers.remote import RemoteServer
from mysqllab.servers.replica import ReadOnlyServer
from mysqllab.servers.workspace import abandoned, sweep

_FORMS = "local, local:PATH_TO_MYSQLD, container, container:IMAGE or mysql://user@host[:port][/schema]"
_THROW_AWAY = ("local", "container")


def server_for(
    target: str,
    options: Mapping[str, Any] | None = None,
    hardware: Mapping[str, Any] | None = None,
    footprint: Footprint | None = None,
) -> Server:
    """Return a server that is checked, but not started."""
    if not isinstance(target, str):
        raise BadInput(f"The target must be text: {_FORMS}.")
    _, password = split_password(target)
    if password is not None:
        raise BadInput(
            "The target holds a password, which a notebook would store. Take it out of the URL, and put it in the "
            "MYSQL_PWD environment variable or an option file."
        )
    footprint = footprint or Footprint()
    try:
        server = _new_server(target, normalise(options), Hardware.check(hardware, "hardware"), footprint)
    except Unavailable as error:
        raise BadInput(f"`hardware` cannot be applied: {error}.") from None
    server.planned_bytes = footprint.bytes
    if server.free_bytes is not None and server.free_bytes < footprint.bytes:
        raise BadInput(
            f"This run needs about {footprint.bytes / 2**30:,.1f} GB of disk, and {server.free_bytes / 2**30:,.1f} GB "
            "are free. Use smaller sizes, or set hardware.datadir to a larger disk."
        )
    return server


def _new_server(target: str, options: Settings, hardware: Hardware, footprint: Footprint) -> Server:
    if is_url(target):
        if footprint.read_only:
            return ReadOnlyServer(target, options, hardware, footprint)
        return RemoteServer(target, options, hardware, footprint)
    prefix, _, program = target.partition(":")
    if prefix == "local":
        return LocalServer(program, options, hardware)
    if prefix == "container":
        from mysqllab.servers.container import ContainerServer  # Docker's client is slow to import.

        return ContainerServer(program, options, hardware)
    if target.isalpha():
        raise BadInput(f"{unknown('target', target, _THROW_AWAY)} A URL starts with mysql://.")
    # The message does not repeat the target, which may be a mistyped URL with a password in it.
    raise BadInput(f"The target is not one of {_FORMS}.")


def clean(targets: list[str]) -> list[str]:
    """Remove what killed runs left on these targets, and return a sentence about each thing done.

    With no targets, clean this machine and every remote server that a killed run on it has used.
    """
    urls = [target for target in targets if is_url(target)]
    throw_away = [target for target in targets if not is_url(target)]
    if any(target.partition(":")[0] not in _THROW_AWAY for target in throw_away):
        raise BadInput(f"The target is not one of {_FORMS}.")
    report = []
    if throw_away or not targets:
        report += sweep() + cache.clear()
    if not targets:
        urls = [record["remote"] for _, record in abandoned() if "remote" in record]
    for url in dict.fromkeys(urls):
        report += _clean_remote(url)
    return report


def _clean_remote(url: str) -> list[str]:
    try:
        with closing(RemoteServer(url, {}, Hardware(), Footprint())) as server:
            return server.clean()
    except LabError as error:
        return [f"Could not clean {url}: {error}"]
