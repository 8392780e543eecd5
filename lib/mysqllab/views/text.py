"""Computed sentences. Jupyter does not escape what it is given, so all text is escaped here."""

import html
import re
from dataclasses import dataclass
from numbers import Integral, Real
from string import Formatter
from typing import Any

from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers.sql import MySqlLexer

from mysqllab.errors import BadInput, unknown
from mysqllab.views.numbers import FORMATS, is_missing

NO_MATH = "mathjax_ignore tex2jax_ignore"
_MARKS = ((r"\*\*(.+?)\*\*", "b"), (r"\*(\{\w+\})\*", "i"), (r"`(.+?)`", "code"))
_BOX = "border-left:4px solid #0072b2;background:rgba(0,114,178,.08);padding:.5em .9em;max-width:54em"
_LONGEST_SQL = 6000  # characters that are shown


@dataclass(frozen=True, repr=False)
class Text:
    html: str
    is_answer: bool = False

    def __repr__(self) -> str:
        lines = re.sub(r"(?:<br>|</?(?:pre|div)\b[^>]*>)+", "\n", self.html)
        return html.unescape(re.sub("<[^>]+>", "", lines)).strip("\n")

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        style = _BOX if self.is_answer else "max-width:54em"
        inside = self.html.replace("<br><pre", "<pre").replace("</pre><br>", "</pre>")
        page = f'<div class="{NO_MATH}" style="{style};margin:.6em 0">{inside}</div>'
        return {"text/html": page, "text/plain": repr(self)}, {"mysqllab": {"answer": self.is_answer}}


def format_value(value: Any, spec: str = "") -> str:
    """Counts in full, measurements rounded."""
    if spec not in FORMATS:
        raise unknown("format", spec, filter(None, FORMATS))
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    return f"{value:,}" if isinstance(value, Integral) and not spec else FORMATS[spec](float(value))


def _as_html(value: Any, spec: str) -> str:
    if isinstance(value, Text):
        return value.html
    if spec != "sql":
        return html.escape(format_value(value, spec))
    formatter = HtmlFormatter(style="friendly", noclasses=True, nowrap=True)
    marked = highlight(shortened(str(value).strip(), _LONGEST_SQL), MySqlLexer(), formatter)
    return f'<pre style="white-space:pre-wrap">{marked.rstrip()}</pre>'


def say(template: str, **values: Any) -> Text:
    """A sentence with values from this run in it.

    `{name}` shows a value as typed or a number rounded; `{name:%}`, `{name:time}`, `{name:bytes}` and `{name:times}`
    add a unit, and `{name:sql}` is a block of SQL. The template may use **bold** and `code`. A list gives a line for
    each item. A line that needs a missing value is left out.
    """
    lines = []
    for line in template.split("\n"):
        marked = html.escape(line)
        for mark, tag in _MARKS:
            marked = re.sub(mark, rf"<{tag}>\1</{tag}>", marked)
        parts = []
        for literal, name, spec, _ in Formatter().parse(marked):
            parts.append(literal)
            if name is None:
                continue
            if name not in values:
                raise BadInput(f"The sentence uses {{{name}}}. Give it as {name}=... after the sentence.")
            if is_missing(value := values[name]):
                break
            items = value if isinstance(value, list) else [value]
            parts.append("<br>".join(_as_html(item, spec or "") for item in items))
        else:
            lines.append("".join(parts))
    return Text("<br>".join(filter(None, lines)) or "The figures for this sentence could not be taken on this server.")


def answer(template: str, **values: Any) -> Text:
    """Like `say`, for a conclusion: it is set off, and repeated at the top of the report."""
    return Text(say(template, **values).html, is_answer=True)


def joined(parts: list[Text], between: str = " ") -> Text:
    return Text(between.join(part.html for part in parts))


def shortened(text: str, most: int = 40) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def listed(names: list[str]) -> str:
    quoted = [f"“{name}”" for name in names]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), quoted[-1]]))
