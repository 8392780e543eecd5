"""The events in a JSON export, read one at a time so that the file may be larger than memory.

The file may be JSON lines, an array, or objects that wrap an array, as in {"events": [...]}.
"""

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mysqllab.errors import BadInput
from mysqllab.inputs.sql.splitter import LARGEST_STATEMENT

_WRAPPERS = ("events", "logEvents", "results", "entries", "records")
_WRAPS_EVENTS = re.compile(rf'\{{[^{{}}]*?"(?:{"|".join(_WRAPPERS)})"\s*:\s*\[')
_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_LOOKAHEAD = 2**16
_DECODER = json.JSONDecoder()


def json_events(chunks: Iterator[bytes], path: Path) -> Iterator[dict[str, Any]]:
    """Each event, together with the fields that its wrapper has before it, such as the name of the log stream."""
    text = _Text(chunks, path)
    while text.peek():
        yield from _events(text, {})


def _events(text: "_Text", shared: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if text.takes("["):
        while not text.takes("]"):
            yield from _events(text, shared) if text.peek() == "{" else [_as_event(text.value(), text)]
    elif text.is_at(_WRAPS_EVENTS) and text.takes("{"):
        shared = dict(shared)
        while not text.takes("}"):
            key = str(text.value())
            if key in _WRAPPERS and text.peek() == "[":
                yield from _events(text, shared)
            else:
                shared[key] = text.value()
    else:
        yield shared | _as_event(text.value(), text)


def _as_event(value: Any, text: "_Text") -> dict[str, Any]:
    match value:
        case dict():
            return value
        case [{"field": _}, *_]:  # CloudWatch Logs Insights gives an event as a list of its fields.
            return {str(item.get("field")): item.get("value") for item in value if isinstance(item, dict)}
    raise text.error("a log entry must be an object")


class _Text:
    """A position in the file's text, of which only a part is in memory."""

    def __init__(self, chunks: Iterator[bytes], path: Path) -> None:
        self._chunks = codecs.iterdecode(chunks, "utf-8")
        self._path = path
        self._text = ""
        self._at = 0
        self._lines_before = 0

    def peek(self) -> str:
        """The first character of the next value or bracket, or nothing at the end of the file."""
        while True:
            if between := _BETWEEN_VALUES.match(self._text, self._at):
                self._at = between.end()
            if len(self._text) - self._at > _LOOKAHEAD or not self._read_more():
                return self._text[self._at : self._at + 1]

    def is_at(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.match(self._text, self._at))

    def takes(self, bracket: str) -> bool:
        """Steps over the bracket, if that comes next."""
        if self.peek() != bracket:
            return False
        self._at += 1
        return True

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, self._at = _DECODER.raw_decode(self._text, self._at)
                return value
            except (ValueError, RecursionError):
                # The value may only go on in the next chunk.
                if len(self._text) - self._at > LARGEST_STATEMENT or not self._read_more():
                    raise self.error("it is cut off, or is not valid JSON") from None

    def error(self, cause: str) -> BadInput:
        line = self._lines_before + self._text.count("\n", 0, self._at) + 1
        return BadInput(f"{self._path} cannot be read from line {line:,} on: {cause}. Export the log again.")

    def _read_more(self) -> bool:
        try:
            chunk = next(self._chunks, "")
        except UnicodeDecodeError:
            raise self.error("it is not in UTF-8") from None
        if not chunk:
            return False
        self._lines_before += self._text.count("\n", 0, self._at)
        self._text = self._text[self._at :] + chunk
        self._at = 0
        return True
