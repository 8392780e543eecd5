"""A run's decisions as Markdown, to paste into a pull request."""

import html
import re

_OURS = {"b": "**", "i": "*", "br": "  \n", "div": "\n\n"}  # the tags of a computed sentence, less those that hold code


def escaped(text: str) -> str:
    """Besides Markdown's own marks, @ and # would mention people and issues."""
    return re.sub(r"([\\`*_\[\]<>|~&$#@])", r"\\\1", text)


def _code(text: str, is_block: bool) -> str:
    ticks = "`" * max([3 if is_block else 1, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"\n\n{ticks}sql\n{text}\n{ticks}\n\n" if is_block else f"{ticks} {' '.join(text.split())} {ticks}"


def as_markdown(page: str) -> str:
    """Of one of our own answers, whose text is escaped, so that every < in it starts a tag."""
    parts = []
    for tag, inside, mark, text in re.findall(r"<(pre|code)\b[^>]*>(.*?)</\1>|</?(\w+)[^>]*>|([^<]+)", page, re.S):
        if tag:
            parts.append(_code(html.unescape(re.sub("<[^>]*>", "", inside.replace("<br>", "\n"))), tag == "pre"))
        else:
            parts.append(_OURS.get(mark, "") if mark else escaped(" ".join(html.unescape(text).split("\n"))))
    return re.sub(r"\n{3,}", "\n\n", "".join(parts)).strip()
