"""The record that every reader of a dump yields: one part of the dump, and how to run it."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mysqllab.errors import BadInput

COMPRESSED = (".gz", ".zst", ".xz", ".bz2")


@dataclass(frozen=True)
class Part:
    """A file of SQL, or a file of rows with the statement that loads it.

    A part with a `schema` runs in a session of its own. Parts without one share a session, as in the mysql client.
    """

    path: Path
    schema: str = ""
    settings: tuple[bytes, ...] = ()  # What the tool's own loader would run first.
    table: str = ""  # Set if it only adds rows to this table. Neighbouring parts of that kind may run at the same time.
    table_rows: int = 0  # How many rows all of that table's parts add, if the dump says so.
    statement: bytes = b""  # If set, this runs in place of the file's contents.
    data: Path | None = None  # The file that its LOAD DATA LOCAL statement is sent. No other file is ever sent.
    mend: Callable[[bytes], bytes] | None = None  # Corrects a statement, or returns nothing to leave it out.

    @property
    def size(self) -> int:
        """The bytes on disk that are read when it runs."""
        script_bytes = 0 if self.statement else self.path.stat().st_size
        data_bytes = self.data.stat().st_size if self.data else 0
        return script_bytes + data_bytes


class Folder:
    """The files of a dump's folder. A file is found by its name, whether or not it has been compressed since."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.files: dict[str, Path] = {}  # By name, less any ending such as .gz.
        for file in sorted(path.iterdir()):
            if file.is_file() and not file.name.startswith("."):
                if not os.access(file, os.R_OK):
                    raise BadInput(f"{file} cannot be read. Check its permissions.")
                self.files.setdefault(_uncompressed(file.name), file)

    def get(self, name: str) -> Path | None:
        return self.files.get(_uncompressed(name))

    def require(self, name: str) -> Path:
        file = self.get(name)
        if not file:
            raise self.incomplete(f"it lacks {name}")
        return file

    def incomplete(self, why: str) -> BadInput:
        return BadInput(f"The dump in {self.path} is incomplete: {why}. Copy the whole folder again.")

    def unfinished(self, why: str) -> BadInput:
        return BadInput(
            f"The dump in {self.path} is unfinished: {why}. If it is still being written or copied, wait until that "
            "ends. Otherwise make the dump again."
        )


def _uncompressed(name: str) -> str:
    return name.rpartition(".")[0] if name.endswith(COMPRESSED) else name
