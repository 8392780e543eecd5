"""Server options, hardware limits and footprints, as people write them."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from mysqllab.connection.variables import same_value
from mysqllab.errors import BadInput, Mistakes, unknown

Settings = dict[str, int | str]
IN_MEMORY = "memory"

# The workbook sets these itself, to keep a throw-away server private and inside its own folder.
_RESERVED = re.compile(
    r"(loose_)?(skip_|disable_|enable_)?(datadir|basedir|port|socket|user|bind_address|pid_file|log_error|init_file"
    r"|networking|grant_tables|secure_file_priv|daemonize|mysqlx.*|admin_address|defaults_.*|initialize.*)"
)
# An absolute path, or one that climbs out with "../". It may be one of several in a list.
_LEAVES_THE_FOLDER = re.compile(r"(^|[;.])/")
_OPTION_NAME = re.compile(r"[a-z][\w.]*", re.ASCII)
_SIZE = re.compile(r"(?P<number>\d[\d_]*\.?\d*) ?(?P<unit>[KMGT])(i?B)?", re.IGNORECASE)
_UNITS = {"K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}
_WHOLE_NUMBER = re.compile(r"\d[\d_]*(\.0|e\+?\d+)?")  # such as 1_000, 1000.0 or 1e3


def size(value: Any) -> Any:
    """Return the bytes in 8G, 8GB, 8 GiB or 1.5g, in MySQL's powers of 1,024. Anything else is returned as it is."""
    match = _SIZE.fullmatch(value) if isinstance(value, str) else None
    if not match:
        return value
    return int(float(match["number"]) * _UNITS[match["unit"].upper()])


def normalise(options: Mapping[str, Any] | None) -> Settings:
    """Check mysqld options, and spell their names and values as SHOW VARIABLES does."""
    if not isinstance(options, Mapping | None):
        raise BadInput("Server settings must map names to values, such as {'innodb_buffer_pool_size': '4G'}.")
    settings: Settings = {}
    for written, value in (options or {}).items():
        name = str(written).lstrip("-").replace("-", "_").lower()
        if not _OPTION_NAME.fullmatch(name) or isinstance(value, list | dict):
            raise BadInput(f"{written!r} is not a mysqld option with one value. Write it as name: value.")
        if _RESERVED.fullmatch(name) or (name != "tmpdir" and _LEAVES_THE_FOLDER.search(str(value))):
            raise BadInput(
                f"The server option {written} would let others reach the test server, or move its files. "
                "Remove it; hardware.datadir puts the data on another disk."
            )
        if value is None:  # As in an option file, a name alone turns the option on.
            value = True
        if name in ("skip_log_bin", "disable_log_bin"):
            name = "log_bin"
            value = same_value(value, "OFF")
        settings[name] = _as_setting(size(value))
    return settings


def _as_setting(value: object) -> int | str:
    if isinstance(value, bool):
        return "ON" if value else "OFF"
    if isinstance(value, int):
        return value
    text = str(value)
    if not _WHOLE_NUMBER.fullmatch(text):
        return text
    if text.isdigit():  # A float would round a number such as 2**64 - 1.
        return int(text)
    return int(float(text))


def as_flags(settings: Settings) -> list[str]:
    """Write settings as arguments for mysqld."""
    flags = []
    for name, value in settings.items():
        if name != "log_bin":
            flags.append(f"--{name.replace('_', '-')}={value}")
        elif same_value(value, "OFF"):
            flags.append("--skip-log-bin")  # --log-bin=OFF would start a binary log named OFF.
        else:
            flags += ["--log-bin=binlog", f"--server-id={settings.get('server_id', 1)}"]
    return flags


class Strict(BaseModel):
    """A group of keys that a user writes. It is checked with messages in the user's terms."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @classmethod
    def check(cls, values: Any, what: str) -> Self:
        """Return the checked values, or raise one error that lists every mistake. `what` names the group in it."""
        mistakes = Mistakes()
        checked = cls.valid_part(values, what, mistakes)
        mistakes.tell()
        return checked

    @classmethod
    def valid_part(cls, values: Any, what: str, mistakes: Mistakes) -> Self:
        """Return the keys that are right, and add each wrong one to `mistakes`."""
        if values is None:
            values = {}
        try:
            return cls.model_validate(values)
        except ValidationError as invalid:
            errors = invalid.errors()
        for error in errors:
            location = error["loc"]
            if not location:
                mistakes.add(BadInput(f"{what} must map keys to values. Its keys: {', '.join(cls.model_fields)}."))
                return cls()
            if error["type"] == "extra_forbidden":
                mistakes.add(unknown(f"{what} key", location[-1], cls.model_fields))
            else:
                mistakes.add(BadInput(f"{what}: {'.'.join(map(str, location))}: {error['msg']}."))
        right_keys = cls.model_fields.keys() - {error["loc"][0] for error in errors}
        return cls.model_validate({key: value for key, value in values.items() if key in right_keys})


class Hardware(Strict):
    """The cores, memory and disk that a throw-away server gets."""

    cpus: Annotated[float, Field(gt=0, strict=True)] | None = None
    memory: Annotated[int, Field(ge=2**27), BeforeValidator(size)] | None = None
    datadir: str | None = None
    preload: str | None = None

    def overlaid(self, other: "Hardware") -> "Hardware":
        """Return this hardware, with each value that `other` sets in place of its own."""
        return self.model_copy(update=other.model_dump(exclude_none=True))

    @property
    def disk(self) -> Path | None:
        """The user's folder for the data, if there is one."""
        if self.datadir is None or self.datadir == IN_MEMORY:
            return None
        path = Path(self.datadir).expanduser().absolute()
        if not (path.is_dir() and os.access(path, os.W_OK)):
            raise BadInput(f"hardware.datadir is {path}, which is not a writable folder. Name one, or 'memory'.")
        return path


class Footprint(Strict):
    """What a notebook will ask of a server. It is declared so that it can be announced and checked beforehand."""

    bytes: float = 0
    connections: int = 1
    settings: list[str] | None = None  # These are the global settings that it changes. None means any.
    needs: list[str] = []  # These are names from `describe.ABILITIES`.
    read_only: bool = False  # A remote server then gets no scratch schema, and may be a replica.
    models: bool = False  # `server` describes a real server, of which only scale models are started.
    others: list[str] = []  # These further targets get the same load.
