"""Remote targets: URLs as people write them, and where their passwords come from.

No message here repeats the URL, because a mistyped one can have its password anywhere.
"""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote, unquote_to_bytes

from mysqllab.errors import BadInput, unknown

# How `run` hands passwords to its kernels: a JSON object from each URL, without its password, to that password.
PASSWORDS_VARIABLE = "MYSQLLAB_PASSWORDS"
TLS_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")
_FORM = "Write it as mysql://user[:password]@host[:port][/schema][?options]."
_OPTIONS = ("ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "socket", "option-file", "allow-global-changes", "charset")
_ALIASES = {
    "sslmode": "ssl-mode",
    "unix-socket": "socket",
    "read-default-file": "option-file",
    "defaults-file": "option-file",
}
_SCHEME = re.compile(r"(mysql|mariadb)(\+\w+)?://", re.IGNORECASE)
_PLACE = re.compile(
    r"(?:\[(?P<ipv6>[^\]]+)\]|\((?P<socket>/[^)]*)\)|(?P<host>[\w.%-]*))(?::(?P<port>\d+))?(?:/(?P<schema>[^/]*))?"
)


@dataclass(frozen=True)
class Address:
    user: str
    password: bytes = field(default=b"", repr=False)
    host: str = "127.0.0.1"
    port: int = 3306
    socket: str | None = None
    schema: str | None = None
    tls: str = "DISABLED"
    ca: str | None = None
    cert: str | None = None
    key: str | None = None
    allow_global_changes: bool = False

    @property
    def place(self) -> str:
        return self.socket or (f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}")


def is_url(target: str) -> bool:
    return bool(_SCHEME.match(target))


def split_password(url: str) -> tuple[str, str | None]:
    """The URL without its password, and the password as it was written there."""
    scheme = _SCHEME.match(url)
    if not scheme:
        return url, None
    rest, password = url[scheme.end() :], None
    if option := re.search(r"(?<=[?&])(?:password|passwd|pwd)=([^&]*)&?", rest, re.IGNORECASE):
        rest, password = (rest[: option.start()] + rest[option.end() :]).rstrip("?&"), option[1]
    account, place = _split_account(rest)
    user, colon, written = account.partition(":")
    return f"{scheme[0]}{user}{'@' * bool(account)}{place}", written if colon else password


def _split_account(rest: str) -> tuple[str, str]:
    """The last @ before the options ends the password, so that one pasted without escapes may hold @, /, ? or #."""
    names = "|".join(name.replace("-", "[-_]") for name in (*_OPTIONS, *_ALIASES))
    options = re.search(rf"\?(?:{names})=", rest, re.IGNORECASE)
    at = rest.rfind("@", 0, options.start() if options else len(rest))
    return rest[: max(at, 0)], rest[at + 1 :]


def _read_option_file(path: Path, depth: int = 0) -> dict[str, str]:
    """The [client] and [mysql] groups. PyMySQL's own reader fails on !includedir."""
    values: dict[str, str] = {}
    group = ""
    escapes = {"b": "\b", "t": "\t", "n": "\n", "r": "\r", "s": " ", "\\": "\\", '"': '"', "'": "'"}
    for line in map(str.strip, path.read_text("utf-8-sig", "surrogateescape").splitlines()):
        if (include := re.fullmatch(r"!include(dir)?\s+(.+)", line)) and depth < 10:
            for other in sorted(Path(include[2]).glob("*.cnf")) if include[1] else [Path(include[2])]:
                values |= _read_option_file(other, depth + 1) if os.access(other, os.R_OK) else {}
        elif header := re.match(r"\[(.*?)\]", line):
            group = header[1].strip().lower()
        elif group in ("client", "mysql") and (
            pair := re.fullmatch(r"""([\w-]+)\s*=\s*(?:(["'])((?:\\.|.)*?)\2|([^#]*?))\s*(?:#.*)?""", line)
        ):
            value = pair[3] if pair[2] else pair[4]
            values[pair[1].replace("_", "-")] = re.sub(
                r"\\(.)", lambda escape: escapes.get(escape[1], escape[0]), value
            )
    return values


def _options(query: str) -> dict[str, str]:
    options = {}
    for pair in filter(None, query.split("&")):
        written, _, value = pair.partition("=")
        name = written.lower().replace("_", "-")
        name = _ALIASES.get(name, name)
        if name not in _OPTIONS:
            raise unknown("URL option", written, _OPTIONS)
        options[name] = unquote(value)
    return options


def _readable(name: str, given: str | None) -> str | None:
    path = Path(given).expanduser() if given else None
    if path and not (path.is_file() and os.access(path, os.R_OK)):
        raise BadInput(f"The {name} of the target is {path}, which is not a readable file. Check the path.")
    return str(path) if path else None


def handed_on(more: dict[str, str] | None = None) -> dict[str, str]:
    """The passwords that parent processes took out of URLs, by URL, and any `more`."""
    return dict(json.loads(os.environ.get(PASSWORDS_VARIABLE, "{}"))) | (more or {})


def _password(url: str, written: str | None, stored: dict[str, str], file_was_named: bool) -> bytes:
    if written is None:
        written = handed_on().get(url)
    if written is not None:
        return unquote_to_bytes(quote(written, safe="%", errors="surrogateescape"))
    if "MYSQL_PWD" in os.environ and not (file_was_named and "password" in stored):
        return os.environb[b"MYSQL_PWD"]
    return stored.get("password", "").encode("utf-8", "surrogateescape")


def parse_url(target: str) -> Address:
    url, written = split_password(target)
    user, rest = _split_account(url.partition("://")[2])
    rest, _, query = rest.partition("?")
    place = _PLACE.fullmatch(rest)
    if not place or not 0 < int(place["port"] or 3306) < 65536:
        raise BadInput(f"The target URL's host or port cannot be read. {_FORM} An IPv6 address goes in brackets.")
    options = _options(query)
    option_file = Path(_readable("option-file", options.get("option-file")) or Path.home() / ".my.cnf")
    stored = _read_option_file(option_file) if os.access(option_file, os.R_OK) else {}
    # A file that gives the password also says how well it must be protected on the way.
    options = {name: value for name, value in stored.items() if name.startswith("ssl-")} | options
    if not (user := unquote(user) or stored.get("user", "")):
        raise BadInput(f"The target URL names no user. {_FORM}")
    host = unquote(place["ipv6"] or place["socket"] or place["host"])
    socket = host if host.startswith("/") else options.get("socket")
    if not host and not socket:
        raise BadInput(f"The target URL names no host. {_FORM} For a Unix socket, add ?socket=PATH.")
    default_tls = "VERIFY_CA" if "ssl-ca" in options else "DISABLED" if socket else "PREFERRED"
    tls = options.get("ssl-mode", default_tls).upper().replace("-", "_")
    if tls not in TLS_MODES:
        raise unknown("ssl-mode", tls, TLS_MODES)
    allow = options.get("allow-global-changes", "false").lower()
    if allow not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise BadInput("The URL option allow-global-changes must be true or false.")
    return Address(
        user=user,
        password=_password(url, written, stored, "option-file" in options),
        host="localhost" if socket else host,
        port=int(place["port"] or 3306),
        socket=socket,
        schema=unquote(place["schema"] or "") or None,
        tls=tls,
        ca=_readable("ssl-ca", options.get("ssl-ca")),
        cert=_readable("ssl-cert", options.get("ssl-cert")),
        key=_readable("ssl-key", options.get("ssl-key")),
        allow_global_changes=allow in ("true", "yes", "on", "1"),
    )
