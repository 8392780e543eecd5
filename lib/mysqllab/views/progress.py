"""Progress with the time left: in a notebook, in a terminal, or handed to the batch runner."""

import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from tqdm import tqdm

# Names a file in which a kernel leaves its latest line for the batch runner, so that none reaches the report.
PROGRESS_VARIABLE = "MYSQLLAB_PROGRESS"


class StatusLine:
    """One line that rewrites itself on a terminal, and appears now and then in a log."""

    def __init__(self) -> None:
        self._logged, self._last = time.monotonic(), ""

    def show(self, line: str) -> None:
        if sys.stderr.isatty():
            tell(f"\r\033[K\033[?7l{line}\033[?7h", end="")  # with wrapping off, a long line is cut
        elif line and line != self._last and time.monotonic() - self._logged >= 15:
            self._logged, self._last = time.monotonic(), line
            tell(line)


def tell(line: str, end: str = "\n") -> None:
    with suppress(OSError):  # with the terminal closed, there is still cleaning up to do
        print(line, end=end, file=sys.stderr, flush=True)


class Progress:
    def __init__(self, label: str, total: int) -> None:
        self.total, self._label, self._done = total, label, 0
        self._started, self._shown = time.monotonic(), 0.0
        self._lock, self._terminal = threading.Lock(), StatusLine()
        self._display: Any = None

    def __enter__(self) -> Self:
        in_kernel = "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")
        if in_kernel and PROGRESS_VARIABLE not in os.environ:
            from IPython.display import display

            self._display = display({"text/plain": ""}, raw=True, display_id=True)
        self.advance(0)
        return self

    def advance(self, amount: int = 1) -> None:
        with self._lock:
            self._done += amount
            if time.monotonic() - self._shown >= 0.5:
                self._shown = time.monotonic()
                form = "{desc}: {percentage:3.0f}% |{bar:20}| {remaining} left"
                elapsed, total = self._shown - self._started, max(self.total, self._done, 1)
                self._show(tqdm.format_meter(self._done, total, elapsed, prefix=self._label, bar_format=form))

    def __exit__(self, *_: object) -> None:
        self._show("")

    def _show(self, line: str) -> None:
        if PROGRESS_VARIABLE in os.environ:
            status(line)
        elif self._display:
            self._display.update({"text/plain": line} if line else {}, raw=True)
        else:
            self._terminal.show(line)


def status(line: str) -> None:
    """Say why nothing is happening."""
    if path := os.environ.get(PROGRESS_VARIABLE):
        with suppress(OSError):  # a full disk is for the results to report
            Path(path).write_text(line, encoding="utf-8")
    else:
        tell(line)
