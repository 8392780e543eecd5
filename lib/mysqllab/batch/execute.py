"""One notebook through papermill, with its progress on the terminal."""

import logging
import os
import re
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import nbformat
import papermill
import psutil
from nbconvert.preprocessors import ClearOutputPreprocessor

from mysqllab.batch.profiles import Job
from mysqllab.lab.parameters import RESULTS_VARIABLE
from mysqllab.results.store import write_text
from mysqllab.shipped import KERNELS
from mysqllab.views.numbers import duration
from mysqllab.views.progress import PROGRESS_VARIABLE, StatusLine

_GRACE_SECONDS = 10


def _signal_kernel(number: int) -> None:
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if "ipykernel_launcher" in child.cmdline():
                child.send_signal(number)


@contextmanager
def _watched(label: str, progress: Path, executed: Path, timeout: float) -> Iterator[threading.Event]:
    """Relay the kernel's progress, and stop it if there is none. The event says whether that happened."""
    status, done, hung = StatusLine(), threading.Event(), threading.Event()

    def watch() -> None:
        last, since = None, time.monotonic()
        while not done.wait(0.5):
            line = progress.read_text(encoding="utf-8", errors="ignore")
            status.show(f"{label}  {line}" if line or sys.stderr.isatty() else "")
            # The first changes with every trial, and the second with every cell.
            if (changed := (progress.stat().st_mtime_ns, executed.stat().st_mtime_ns)) != last:
                last, since = changed, time.monotonic()
            elif time.monotonic() - since > timeout:
                hung.set()
                _signal_kernel(signal.SIGINT)  # which also ends its statement on the server
                if not done.wait(_GRACE_SECONDS):
                    _signal_kernel(signal.SIGKILL)
                return

    progress.touch()
    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield hung
    finally:
        done.set()
        thread.join()
        status.show("")


def execute(job: Job, folder: Path, label: str, timeout: float) -> str:
    """Run the notebook into the folder. Returns its error, or nothing if it ran to its end."""
    name, error = job.notebook.name, ""
    for talker in ("papermill", "asyncio"):  # the second would print the traceback of an interrupted cell
        logging.getLogger(talker).setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory(prefix="mysqllab-") as scratch:
        progress, executed = Path(scratch, "progress"), Path(scratch, "executed.ipynb")
        # Without stored outputs, which after a failure would pass for this run's.
        nbformat.write(ClearOutputPreprocessor().preprocess(nbformat.read(job.notebook.path, 4), {})[0], executed)
        variables = {RESULTS_VARIABLE: str(folder / name), PROGRESS_VARIABLE: str(progress), "JUPYTER_PATH": KERNELS}
        with patch.dict(os.environ, variables), _watched(label, progress, executed, timeout) as hung:
            try:
                papermill.execute_notebook(
                    executed,
                    executed,
                    job.values,
                    kernel_name="python3",
                    language="python",
                    progress_bar=False,
                    autosave_cell_every=0,
                    extra_arguments=["--IPKernelApp.log_level=CRITICAL"],
                )
            except papermill.PapermillExecutionError as failure:
                error = f"{failure.ename}: {failure.evalue}"
            except Exception as failure:  # the kernel died or never started
                error = f"{type(failure).__name__}: {failure}"
        notebook = nbformat.read(executed, as_version=4)
    notebook.metadata.get("papermill", {}).update(input_path=f"{name}.ipynb", output_path=f"{name}.ipynb")
    write_text(folder / f"{name}.ipynb", nbformat.writes(notebook) + "\n")
    if hung.is_set():
        return f"It timed out, after {duration(timeout)} without progress. If it needs longer, raise --timeout."
    statuses = {cell.metadata.get("papermill", {}).get("status", "completed") for cell in notebook.cells}
    if error.startswith("KeyboardInterrupt") or (not error and statuses - {"completed"}):
        raise KeyboardInterrupt
    return re.sub(r"\x1b\[[\d;]*m", "", error)
