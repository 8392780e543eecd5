"""Server options, hardware limits and footprints as people write them."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from mysqllab.connection.variables import same_value
from mysqllab.errors import BadInput, Mistakes, unknown

Settings = dict[str, int | str]
IN_MEMORY = "memory"

# These keep a throw-away server private and inside its own folder.
_RESERVED = re.compile(
    r"(loose_)?(skip_|disable_|enable_)?(datadir|basedir|port|socket|user|bind_address|pid_file|log_error|init_file"
    r"|networking|grant_tables|secure_file_priv|daemonize|mysqlx.*|admin_address|defaults_.*|initialize.*)"
)


def size(value: Any) -> Any:
    """Bytes from 8G, 8GB, 8 GiB or 1.5g, in MySQL's powers of 1,024. Anything else comes back as it is."""
    if isinstance(value, str) and (match := re.fullmatch(r"(\d[\d_]*\.?\d*) ?([KMGT])(i?B)?", value, re.IGNORECASE)):
        return int(float(match[1]) * 1024 ** ("KMGT".index(match[2].upper()) + 1))
    return value


def normalise(options: Mapping[str, Any] | None) -> Settings:
    if not isinstance(options, Mapping | None):
        raise BadInput("Server settings must map names to values, such as {'innodb_buffer_pool_size': '4G'}.")
    settings: Settings = {}
    for written, value in (options or {}).items():
        name = str(written).lstrip("-").replace("-", "_").lower()
        if not re.fullmatch(r"[a-z][\w.]*", name, re.ASCII) or isinstance(value, list | dict):
            raise BadInput(f"{written!r} is not a mysqld option with one value. Write it as name: value.")
        if _RESERVED.fullmatch(name) or (name != "tmpdir" and re.search(r"(^|[;.])/", str(value))):
            raise BadInput(
                f"The server option {written} would open the throw-away server to others or move its files. "
                "Remove it; hardware.datadir puts the data on another disk."
            )
        value = size(True if value is None else value)
        if name in ("skip_log_bin", "disable_log_bin"):
            name, value = "log_bin", same_value(value, "OFF")
        if isinstance(value, bool):
            value = "ON" if value else "OFF"
        elif re.fullmatch(r"\d[\d_]*(\.0|e\+?\d+)?", str(value)):
            value = int(value) if str(value).isdigit() else int(float(value))
        settings[name] = value if isinstance(value, int) else str(value)
    return settings


def as_flags(settings: Settings) -> list[str]:
    flags = []
    for name, value in settings.items():
        if name != "log_bin":
            flags.append(f"--{name.replace('_', '-')}={value}")
        elif same_value(value, "OFF"):
            flags.append("--skip-log-bin")  # --log-bin=OFF would start a binary log named OFF
        else:
            flags += ["--log-bin=binlog", f"--server-id={settings.get('server_id', 1)}"]
    return flags


class Strict(BaseModel):
    """A group of keys that a user writes, checked with messages in the user's terms."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @classmethod
    def check[T: "Strict"](cls: type[T], values: Any, what: str) -> T:
        mistakes = Mistakes()
        checked = cls.sound_part(values, what, mistakes)
        mistakes.tell()
        return checked

    @classmethod
    def sound_part[T: "Strict"](cls: type[T], values: Any, what: str, mistakes: Mistakes) -> T:
        """Less the keys that are wrong, which are noted."""
        try:
            return cls.model_validate(values if values is not None else {})
        except ValidationError as invalid:
            errors = invalid.errors()
        for error in errors:
            if error["type"] == "extra_forbidden":
                mistakes.add(unknown(f"{what} key", error["loc"][-1], cls.model_fields))
            elif error["loc"]:
                mistakes.add(BadInput(f"{what}: {'.'.join(map(str, error['loc']))}: {error['msg']}."))
            else:
                mistakes.add(BadInput(f"{what} must map keys to values. Its keys: {', '.join(cls.model_fields)}."))
                return cls()
        sound = cls.model_fields.keys() - {error["loc"][0] for error in errors}
        return cls.model_validate({key: value for key, value in values.items() if key in sound})


class Hardware(Strict):
    cpus: Annotated[float, Field(gt=0, strict=True)] | None = None
    memory: Annotated[int, Field(ge=2**27), BeforeValidator(size)] | None = None
    datadir: str | None = None
    preload: str | None = None

    def overlaid(self, other: "Hardware") -> "Hardware":
        return self.model_copy(update=other.model_dump(exclude_none=True))

    @property
    def disk(self) -> Path | None:
        """The user's folder for the data, if there is one."""
        if self.datadir in (None, IN_MEMORY):
            return None
        path = Path(str(self.datadir)).expanduser().absolute()
        if not (path.is_dir() and os.access(path, os.W_OK)):
            raise BadInput(f"hardware.datadir is {path}, which is not a writable folder. Name one, or 'memory'.")
        return path


class Footprint(Strict):
    """What a notebook will ask of a server, declared so that it can be announced and checked beforehand."""

    bytes: float = 0
    connections: int = 1
    settings: list[str] | None = None
    needs: list[str] = []
    read_only: bool = False  # a remote server then gets no scratch schema, and may be a replica
    models: bool = False  # `server` describes a real one, of which only scale models are started
    others: list[str] = []  # further targets, which get the same load
