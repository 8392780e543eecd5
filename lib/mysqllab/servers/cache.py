"""Data directories that are kept from one run to the next, within a cap on disk.

Each entry is a folder that is named after its key. It is put together in a work folder and then renamed, so a run that
is killed leaves all of it or nothing. Runs that read hold a shared lock on the cache, and one that changes it holds an
exclusive lock.
"""

import fcntl
import json
import math
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from mysqllab.errors import BadInput
from mysqllab.results.store import sync
from mysqllab.servers.workspace import Workspace, home

CAP_VARIABLE = "MYSQLLAB_CACHE_GB"
_DEFAULT_CAP_GB = 10
_RECORD = "entry.json"  # Its time of change is when the entry was last used.
_KEY = re.compile("[0-9a-f]{64}")


class Entry(NamedTuple):
    image: Path  # As `Server.save_image` made it.
    notes: dict[str, Any]


def cap_bytes() -> float:
    """Return the most that all entries may take. With 0, nothing is kept or reused."""
    given = os.environ.get(CAP_VARIABLE) or _DEFAULT_CAP_GB
    with suppress(ValueError):
        if 0 <= float(given) < math.inf:
            return float(given) * 2**30
    raise BadInput(f"{CAP_VARIABLE} is {given!r}. Set it to a number of gigabytes, or to 0 to keep no restored dump.")


def _folder() -> Path:
    return home() / "restored"


@contextmanager
def _locked(kind: int) -> Iterator[None]:
    descriptor = os.open(_folder(), os.O_RDONLY | os.O_DIRECTORY)
    try:
        if os.fstat(descriptor).st_uid != os.geteuid():
            raise PermissionError(f"{_folder()} is another user's")
        os.fchmod(descriptor, 0o700)
        fcntl.flock(descriptor, kind)
        yield
    finally:
        os.close(descriptor)


def _file_sizes(image: Path) -> dict[str, int]:
    files = (path for path in image.rglob("*") if path.is_file() and path != image / _RECORD)
    return {str(path.relative_to(image)): path.stat().st_size for path in files}


def _bytes_in(image: Path) -> int:
    return sum(_file_sizes(image).values())


def _entries() -> list[Path]:
    """Return the entries, starting with the one that has gone unused the longest."""

    def last_used(image: Path) -> float:
        return (image / _RECORD).stat().st_mtime if (image / _RECORD).exists() else 0

    return sorted((path for path in _folder().iterdir() if _KEY.fullmatch(path.name)), key=last_used)


@contextmanager
def reading(key: str) -> Iterator[Entry | None]:
    """Yield the key's entry, if it is there and whole. No other run removes it during the block."""
    image = _folder() / key
    entry = None
    with ExitStack() as lock:
        with suppress(OSError, ValueError):
            lock.enter_context(_locked(fcntl.LOCK_SH))
            record = json.loads((image / _RECORD).read_text())
            if record["sizes"] == _file_sizes(image):
                (image / _RECORD).touch()
                entry = Entry(image, record["notes"])
        yield entry


def keep(key: str, entry: Entry) -> bool:
    """Move the image into the cache, in place of the entries that were used least lately. Return whether it fits."""
    sizes = _file_sizes(entry.image)
    room = cap_bytes() - sum(sizes.values())
    if room < 0:
        return False
    with Workspace() as workspace:
        staged = Path(shutil.move(entry.image, workspace.path / key))
        (staged / _RECORD).write_text(json.dumps({"sizes": sizes, "notes": entry.notes}))
        staged.chmod(0o700)
        for path in [*staged.rglob("*"), staged]:
            sync(path)
        _folder().mkdir(mode=0o700, exist_ok=True)
        with _locked(fcntl.LOCK_EX):
            shutil.rmtree(_folder() / key, ignore_errors=True)  # It is damaged, or another run has just saved it too.
            others = {image: _bytes_in(image) for image in _entries()}
            while sum(others.values()) > room:
                oldest = next(iter(others))
                shutil.rmtree(oldest)
                del others[oldest]
            staged.rename(_folder() / key)
    return True


def clear() -> list[str]:
    """Remove every entry, and return a sentence about it if there were any."""
    if not _folder().is_dir():
        return []
    try:
        with _locked(fcntl.LOCK_EX):
            entries = _entries()
            megabytes = sum(map(_bytes_in, entries)) / 2**20
            for image in entries:
                shutil.rmtree(image)
    except OSError as error:
        return [f"Could not remove the restored dumps ({error}). Remove {_folder()} by hand."]
    if not entries:
        return []
    return [f"Removed the restored dumps that were kept for reuse: {len(entries)}, with {megabytes:,.0f} MB."]
