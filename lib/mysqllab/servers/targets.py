"""From a target, as the user writes it, to a server."""

from collections.abc import Mapping
from typing import Any

from mysqllab.connection.address import is_url, split_password
from mysqllab.errors import BadInput, LabError, Unavailable, unknown
from mysqllab.servers.base import Server
from mysqllab.servers.local import LocalServer
from mysqllab.servers.options import Footprint, Hardware, normalise
from mysqllab.servers.remote import RemoteServer
from mysqllab.servers.replica import ReadOnlyServer
from mysqllab.servers.workspace import abandoned, sweep

_KINDS = "local, local:PATH_TO_MYSQLD, container, container:IMAGE or mysql://user@host[:port][/schema]"


def server_for(
    target: str,
    options: Mapping[str, Any] | None = None,
    hardware: Mapping[str, Any] | None = None,
    footprint: Footprint | None = None,
) -> Server:
    """A server that is checked, but not started."""
    if not isinstance(target, str):
        raise BadInput(f"The target must be text: {_KINDS}.")
    if split_password(target)[1] is not None:
        raise BadInput(
            "The target holds a password, which a notebook would store. Take it out of the URL, and put it in the "
            "MYSQL_PWD environment variable or an option file."
        )
    settings, limits, footprint = normalise(options), Hardware.check(hardware, "hardware"), footprint or Footprint()
    kind, _, detail = target.partition(":")
    try:
        if is_url(target):
            server: Server = (ReadOnlyServer if footprint.read_only else RemoteServer)(
                target, settings, limits, footprint
            )
        elif kind == "local":
            server = LocalServer(detail, settings, limits)
        elif kind == "container":
            from mysqllab.servers.container import ContainerServer  # Docker's client is slow to import

            server = ContainerServer(detail, settings, limits)
        elif target.isalpha():
            raise BadInput(f"{unknown('target', target, ['local', 'container'])} A URL starts with mysql://.")
        else:  # not repeated, as it may be a mistyped URL with a password in it
            raise BadInput(f"The target is not one of {_KINDS}.")
    except Unavailable as error:
        raise BadInput(f"`hardware` cannot be applied: {error}.") from None
    server.planned_bytes = footprint.bytes
    if (free := server.free_bytes) is not None and free < footprint.bytes:
        raise BadInput(
            f"This run needs about {footprint.bytes / 2**30:,.1f} GB of disk, and {free / 2**30:,.1f} GB are free. "
            "Use smaller sizes, or set hardware.datadir to a larger disk."
        )
    return server


def clean(targets: list[str]) -> list[str]:
    """Remove what killed runs left on these targets. With none: on this machine, and on the servers that it used."""
    if not all(is_url(target) or target.partition(":")[0] in ("local", "container") for target in targets):
        raise BadInput(f"The target is not one of {_KINDS}.")
    done = [] if targets and all(map(is_url, targets)) else sweep()
    used = [made["remote"] for _, made in abandoned() if not targets and "remote" in made]
    for url in dict.fromkeys([*filter(is_url, targets), *used]):
        server = None
        try:
            server = RemoteServer(url, {}, Hardware(), Footprint())
            done += [f"{line[:-1]} on {server.address.place}." if line[-1] == "." else line for line in server.clean()]
        except LabError as error:
            done.append(f"Could not clean {url}: {error}")
        finally:
            if server:
                server.close()
    return done
