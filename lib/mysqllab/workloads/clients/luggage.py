"""A server's address with the files that logging in takes, for a worker that shares no disk with us."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from mysqllab.connection.address import PATHS, Address


@dataclass(frozen=True)
class Luggage:
    address: Address
    files: dict[str, bytes] = field(default_factory=dict, repr=False)  # by the address's field, and a name within it

    @classmethod
    def of(cls, address: Address) -> Self:
        files: dict[str, bytes] = {}
        for name in PATHS.values():
            if given := getattr(address, name):
                paths = {name: Path(given)} | {f"{name}/{path.name}": path for path in Path(given).glob("*")}
                files |= {key: path.read_bytes() for key, path in paths.items() if path.is_file()}
        return cls(address, files)

    @contextmanager
    def unpacked(self) -> Iterator[Address]:
        """OpenSSL reads a key only from a file, so they lie in a private folder while the clients log in."""
        if not self.files:
            yield self.address
            return
        with tempfile.TemporaryDirectory() as folder:
            for name, contents in self.files.items():
                (path := Path(folder, name)).parent.mkdir(exist_ok=True)
                path.write_bytes(contents)
            paths: dict[str, Any] = {path.name: str(path) for path in Path(folder).iterdir()}
            yield replace(self.address, **paths)
