"""Taking a folder for a run's output, so that nothing is overwritten and no two commands share it."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from mysqllab.analysis.runs import runs_in
from mysqllab.errors import BadInput

_RUNS = Path("runs")


def choose(out: Path | None, resume: bool = False) -> Path:
    """Makes nothing yet."""
    if resume:
        earlier = [out] if out else sorted(_RUNS.glob("????-??-??-??????"), reverse=True)
        if folder := next(filter(runs_in, earlier), None):
            return folder.absolute()
        raise BadInput(f"There is no run to resume in {out or _RUNS}. Name its folder with --out, or drop --resume.")
    folder = out or _RUNS / f"{datetime.now():%Y-%m-%d-%H%M%S}"
    if folder.is_dir() and any(folder.iterdir()):
        resumable = ", or add --resume to finish that run" if runs_in(folder) else ""
        raise BadInput(f"{folder} is not empty, and nothing is ever overwritten. Give --out a new folder{resumable}.")
    return folder.absolute()


@contextmanager
def held(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise BadInput(f"Cannot make the folder {folder} ({error.strerror}). Give --out another.") from None
    try:
        with suppress(OSError):  # some network file systems have no such locks
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise BadInput(f"Another command is still writing to {folder}. Wait for it, or stop it.") from None
        yield
    finally:
        os.close(descriptor)
