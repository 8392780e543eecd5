"""Computed sentences, for a notebook, a report, a pull request and the terminal."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import takewhile
from numbers import Integral, Real
from string import Formatter
from typing import Any, Protocol

from mysqllab.errors import BadInput, unknown
from mysqllab.views import markup
from mysqllab.views.markup import LINE_BREAK, NO_MATH, Piece
from mysqllab.views.numbers import FORMATS, is_missing

_STYLED = re.compile(r"\*\*(?P<bold>.+?)\*\*|\*(?P<italic>\{\w+\})\*|`(?P<code>.+?)`")
_STYLES = {"bold": markup.bold, "italic": markup.italic, "code": markup.code}
_ANSWER_BOX = "border-left:4px solid #0072b2;background:rgba(0,114,178,.08);padding:.5em .9em;"
_LONGEST_SQL = 6000  # characters that are shown
_NO_FIGURES = "The figures for this sentence could not be taken on this server."


class Content(Protocol):
    """A Text or a Table."""

    @property
    def pieces(self) -> tuple[Piece, ...]: ...


@dataclass(frozen=True, repr=False)
class Text:
    pieces: tuple[Piece, ...]
    is_answer: bool = False

    @property
    def html(self) -> str:
        return markup.combine(self.pieces).html

    @property
    def markdown(self) -> str:
        return markup.combine(self.pieces).markdown

    @property
    def plain(self) -> str:
        return markup.combine(self.pieces).plain

    def first_line(self) -> "Text":
        """Return what stands before the first line break or block."""
        line = takewhile(lambda piece: piece != LINE_BREAK and not piece.is_block, self.pieces)
        return Text(tuple(line))

    def __repr__(self) -> str:
        return self.plain

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        """Give Jupyter all three forms. The reports are written from what it stores in the notebook."""
        style = "max-width:54em;margin:.6em 0"
        if self.is_answer:
            style = _ANSWER_BOX + style
        forms = {
            "text/html": f'<div class="{NO_MATH}" style="{style}">{self.html}</div>',
            "text/markdown": self.markdown,
            "text/plain": self.plain,
        }
        return forms, {"mysqllab": {"answer": self.is_answer}}


def say(template: str, **values: Any) -> Text:
    """Return a sentence with values from this run in it.

    `{name}` shows a value as typed or a number rounded. `{name:%}`, `{name:time}`, `{name:bytes}` and
    `{name:times}` add a unit, and `{name:sql}` is a block of SQL. The template may use **bold** and
    `code`. A list gives a line for each item. A line that needs a missing value is left out.
    """
    lines = [line for line in template.split("\n") if _has_its_values(line, values)]
    text = joined([Text(tuple(_styled(line, values))) for line in lines], "\n")
    if not text.html:
        return Text((markup.literal(_NO_FIGURES),))
    return text


def answer(template: str, **values: Any) -> Text:
    """Like `say`, for a conclusion: it is set off, and repeated at the top of the report."""
    return Text(say(template, **values).pieces, is_answer=True)


def joined(parts: Iterable[Content | None], between: str = " ") -> Text:
    """Put the texts that are not None one after another. With a newline between them, each starts a line."""
    separator = markup.literal(between)
    if between == "\n":
        separator = LINE_BREAK
    pieces: list[Piece] = []
    for part in filter(None, parts):
        if pieces:
            pieces.append(separator)
        pieces.extend(part.pieces)
    return Text(tuple(pieces))


def paragraphs(parts: Iterable[Content | None]) -> Text:
    """Make a paragraph of each part that is not None."""
    return Text(tuple(markup.paragraph(markup.combine(part.pieces)) for part in parts if part))


def folded(title: str, *parts: Content | None) -> Text:
    """Fold texts and tables away under a title, a paragraph for each. The terminal leaves them out."""
    return Text((markup.details(title, markup.combine(paragraphs(parts).pieces)),))


def _has_its_values(line: str, values: Mapping[str, Any]) -> bool:
    for _, name, _, _ in Formatter().parse(line):
        if name is None:
            continue
        if name not in values:
            raise BadInput(f"The sentence uses {{{name}}}. Give it as {name}=... after the sentence.")
        if is_missing(values[name]):
            return False
    return True


def _styled(template: str, values: Mapping[str, Any]) -> Iterator[Piece]:
    """Read the marks of a template. The values go in afterwards, so that a mark in one stays text."""
    position = 0
    for span in _STYLED.finditer(template):
        yield from _filled(template[position : span.start()], values)
        style = str(span.lastgroup)
        yield _STYLES[style](markup.combine(_styled(span[style], values)))
        position = span.end()
    yield from _filled(template[position:], values)


def _filled(template: str, values: Mapping[str, Any]) -> Iterator[Piece]:
    for words, name, spec, _ in Formatter().parse(template):
        if words:
            yield markup.literal(words)
        if name is not None:
            yield from _value_as_text(values[name], spec or "").pieces


def _value_as_text(value: Any, spec: str) -> Text:
    if isinstance(value, Text):
        return value
    if isinstance(value, list):
        return joined([_value_as_text(item, spec) for item in value], "\n")
    if spec in markup.LANGUAGES:
        return Text((markup.code_block(shortened(str(value).strip(), _LONGEST_SQL), spec),))
    return Text((markup.literal(format_value(value, spec)),))


def format_value(value: Any, spec: str = "") -> str:
    """Write a count in full, and a measurement rounded and with the unit that `spec` names."""
    if spec not in FORMATS:
        raise unknown("format", spec, filter(None, FORMATS))
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    if isinstance(value, Integral) and not spec:
        return f"{value:,}"
    return FORMATS[spec](float(value))


def shortened(text: str, most: int = 40) -> str:
    if len(text) <= most:
        return text
    return f"{text[: most - 1]}…"


def listed(names: list[str]) -> str:
    """Write names as in: “a”, “b” and “c”."""
    *others, last = [f"“{name}”" for name in names]
    if not others:
        return last
    return f"{', '.join(others)} and {last}"


def plural(count: int, noun: str) -> str:
    """Write "1 round" or "2 rounds", for a noun whose plural adds an s."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"
