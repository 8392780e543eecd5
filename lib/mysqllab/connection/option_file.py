"""The `mysql` client's option files. What bears on the login is honoured or refused, and never dropped."""

import os
import re
import stat
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from mysqllab.errors import BadInput

_ON, _OFF = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
_ESCAPES = {"b": "\b", "t": "\t", "n": "\n", "r": "\r", "s": " ", "\\": "\\", '"': '"', "'": "'"}
_OPTION = re.compile(r"""([\w-]+)\s*(?:=\s*(?:(["'])((?:\\.|[^\\])*?)\2\s*|([^#]*)))?(?:#.*)?""")
_ABOUT_THE_LOGIN = re.compile(
    r"(ssl|tls|oci|authentication|plugin-authentication)-.*|password[23]|default-auth|get-server-public-key"
    r"|login-path|dns-srv-name|network-namespace|register-factor|fido-register-factor"
)
# Values that ask for what is done anyway.
_AS_IT_IS = {
    "default-auth": ("caching_sha2_password", "mysql_native_password", "sha256_password", "mysql_clear_password"),
    "get-server-public-key": _ON,
    "ssl-fips-mode": _OFF,
}


def is_on(options: Mapping[str, str], name: str) -> bool:
    if (value := options.get(name, "false").lower()) not in _ON + _OFF:
        raise BadInput(f"The option {name} must be true or false.")
    return value in _ON


def _lines(path: Path) -> list[str]:
    if not os.access(path, os.R_OK) or not path.is_file():
        return []
    if path.stat().st_mode & stat.S_IWOTH:
        raise BadInput(f"Anyone may write to the option file {path}, so it is not trusted. Run chmod 600 on it.")
    text = path.read_text("utf-8-sig", "surrogateescape")
    if "\0" in text:
        raise BadInput(f"The option file {path} is in UTF-16, or is not text. Save it as UTF-8.")
    return [line.strip() for line in text.split("\n")]


def _entries(path: Path, depth: int = 0) -> Iterator[tuple[Path, str, str]]:
    """Those of the [client] and [mysql] groups, in order. PyMySQL's own reader fails on !includedir."""
    group = ""
    for line in _lines(path):
        if (include := re.fullmatch(r"!include(dir)?\s+(.+)", line)) and depth < 10:
            for other in sorted(Path(include[2]).glob("*.cnf")) if include[1] else [Path(include[2])]:
                yield from _entries(other, depth + 1)
        elif header := re.match(r"\[(.*?)\]", line):
            group = header[1].strip().lower()
        elif group in ("client", "mysql") and (option := _OPTION.fullmatch(line)):
            name = option[1].lower().replace("_", "-").removeprefix("loose-")
            written = option[3] if option[2] else option[4] and option[4].rstrip()
            if negated := re.fullmatch("(?:skip|disable)-(.+)", name):
                name, written = negated[1], "off"
            elif name != "enable-cleartext-plugin":
                name = name.removeprefix("enable-")
            name = "password" if name == "password1" else name
            if written is None or (negated and name == "password"):  # a switch, or a password that is to be typed
                written = "" if name == "password" else "on"
            yield path, name, re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[0]), written)


def read_options(path: Path, honoured: Collection[str]) -> dict[str, str]:
    """Empty if there is no such file."""
    options: dict[str, str] = {}
    for source, name, value in _entries(path):
        options[name] = value
        dropped = name not in (*honoured, "ssl-verify-server-cert") and _ABOUT_THE_LOGIN.fullmatch(name)
        if dropped and value.lower() not in ("", *_AS_IT_IS.get(name, ())):
            raise BadInput(
                f"The option file {source} sets {name}, which the workbook cannot honour. "
                "Remove it, or name a file without it by adding ?option-file=PATH to the URL."
            )
    # Older clients' names for ssl-mode.
    if is_on(options, "ssl-verify-server-cert"):
        options["ssl-mode"] = "VERIFY_IDENTITY"
    if "ssl" in options and not is_on(options, "ssl"):
        options.setdefault("ssl-mode", "DISABLED")
    elif "ssl" in options and not options.keys() & {"ssl-ca", "ssl-capath"}:
        options.setdefault("ssl-mode", "REQUIRED")
    return options
