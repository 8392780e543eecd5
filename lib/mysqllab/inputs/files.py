"""The reader's files: checking their paths, and reading them as streams of bytes.

A dump or a log is not decoded, since it may hold any bytes, and is read in memory that does not grow with the file.
"""

import codecs
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from xopen import xopen

from mysqllab.errors import BadInput
from mysqllab.inputs.sql.keywords import KEYWORDS

DIGESTS_AS_LOG = "performance_schema"  # As a log, this stands for the target's own record of its statements.
CHUNK = 2**22
# The bytes that a file may start with, and why such a file cannot be read.
_UNREADABLE = {
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "is in UTF-16, as PowerShell's > writes it. Save it as UTF-8",
    (b"PK\3\4",): "is a zip archive. Unpack it, or compress it with gzip, zstd, xz or bzip2",
    (b"\xfebin",): "is a binary log. Give a dump, a slow log or a general log",
}


def one_or_several(given: Any, otherwise: str, takes_paths: bool = True) -> Sequence[Any]:
    """The items of a parameter that takes a text or a list of texts. Anything else raises the message `otherwise`."""
    item_type = str | os.PathLike if takes_paths else str
    items = [given] if isinstance(given, item_type) else given or []
    if not isinstance(items, list | tuple) or not all(isinstance(item, item_type) for item in items):
        raise BadInput(otherwise)
    return items


def paths_in(given: Any, what: str, folders: bool = False) -> list[Path]:
    """The files that a parameter names, each checked to be readable. With `folders`, it may name folders too."""
    names = one_or_several(given, f"`{what}` must be a path, or a list of paths.")
    paths = [Path(os.path.expanduser(name)) for name in names if name]  # noqa: PTH111 (Path.expanduser may raise)
    for path in paths:
        is_there = os.access(path, os.R_OK) and (path.is_file() or (folders and path.is_dir()))
        if not is_there:
            expected = "file or folder" if folders else "file"
            raise BadInput(f"The {what} {path} is not a {expected} that can be read. Check the path.")
    return paths


def is_sql_path(given: object) -> bool:
    """For a parameter that takes SQL or the path of a file or folder of it: whether this value is a path.

    The path need not exist, so that a mistyped one is reported as a path, and not as a syntax error.
    """
    if not isinstance(given, str):
        return isinstance(given, os.PathLike)
    if not given or "\n" in given or "/*" in given:
        return False
    if given.endswith((".sql", "/")) or given.startswith(("/", "./", "../", "~/")) or os.path.isdir(given):  # noqa: PTH112
        return True
    is_one_word = not re.search(r"[\s;(#]", given)
    return is_one_word and given.upper() not in KEYWORDS


def decompressed(path: Path, advance: Callable[[int], None]) -> Iterator[bytes]:
    """Yields the file's contents, in chunks that never end between a CR and its LF."""
    lines = 0
    reported = 0
    # With no name to go by, xopen tells the format from the contents. A browser may unpack a .gz and keep its name.
    with os.fdopen(os.open(path, os.O_RDONLY), "rb") as on_disk, xopen(on_disk, "rb", threads=0) as file:
        while True:
            try:
                chunk = file.read(CHUNK)
                if chunk.endswith(b"\r"):
                    chunk += file.read(1)
            except Exception as error:  # Each decompressor has errors of its own, with no common base.
                raise BadInput(
                    f"{path} is cut off or damaged, on or after line {lines + 1:,} ({error}). Copy the file again."
                ) from None
            if not chunk:
                return
            yield chunk
            lines += chunk.count(b"\n")
            advance(on_disk.tell() - reported)
            reported = on_disk.tell()


def chunks(path: Path, advance: Callable[[int], None] = lambda _: None) -> Iterator[bytes]:
    """Yields the file's contents, decompressed. `advance` is told how many more bytes on disk have been read.

    What a Windows editor added is taken out again: a byte-order mark, and a CR before each LF.
    """
    is_from_windows = False
    for number, chunk in enumerate(decompressed(path, advance)):
        if number == 0:
            chunk = chunk.removeprefix(codecs.BOM_UTF8)
            for starts, why in _UNREADABLE.items():
                if chunk.startswith(starts):
                    raise BadInput(f"{path} {why}.")
            if chunk[257:265] in (b"ustar\x0000", b"ustar  \0"):
                raise BadInput(f"{path} is a tar archive. Unpack it, and give the folder or the files in it.")
            is_from_windows = chunk.partition(b"\n")[0].endswith(b"\r")
        yield chunk.replace(b"\r\n", b"\n") if is_from_windows else chunk
