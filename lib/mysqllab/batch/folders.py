"""Taking a folder for a run's output, so that nothing is overwritten and no two commands share it."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from mysqllab.errors import BadInput
from mysqllab.studies.runs.folder import runs_in

_RUNS = Path("runs")


def choose(out: Path | None, resume: bool = False) -> Path:
    """Return the folder to write, without making it yet."""
    if resume:
        return _earlier_run(out).absolute()
    folder = out or _RUNS / f"{datetime.now():%Y-%m-%d-%H%M%S}"
    if folder.is_dir() and any(folder.iterdir()):
        advice = "Give --out a new folder"
        if runs_in(folder):
            advice += ", or add --resume to finish that run"
        raise BadInput(f"{folder} is not empty, and nothing is ever overwritten. {advice}.")
    return folder.absolute()


def _earlier_run(out: Path | None) -> Path:
    candidates = [out] if out else sorted(_RUNS.glob("????-??-??-??????"), reverse=True)
    for folder in candidates:
        if runs_in(folder):
            return folder
    advice = "Name its folder with --out, or drop --resume."
    raise BadInput(f"There is no run to resume in {out or _RUNS}. {advice}")


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """Make the folder, and lock it against other commands."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise BadInput(f"Cannot make the folder {folder} ({error.strerror}). Give --out another.") from None
    try:
        _lock(descriptor, folder)
        yield
    finally:
        os.close(descriptor)


def _lock(descriptor: int, folder: Path) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise BadInput(f"Another command is still writing to {folder}. Wait for it, or stop it.") from None
    except OSError:
        pass  # Some network file systems have no such locks.
