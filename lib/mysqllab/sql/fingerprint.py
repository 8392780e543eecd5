"""A statement without its values. These work on bytes with regular expressions, as a log has millions of them."""

import re
from functools import partial

# A string that is never closed runs to the end, so that no part of a value is left in a fingerprint.
_STRING = rb"""(?<=')(?:[^'\\]++|\\.|'')*+'?|(?<=")(?:[^"\\]++|\\.|"")*+"?"""
_NUMBER = (
    rb"(?<=\d)(?<![\w`$\x80-\xff].)(?:(?<=0)[xX][0-9a-fA-F]++|(?<=0)b[01]++|\d*+\.?+\d*+(?:[eE][+-]?\d+)?+)(?![\w`])"
)
_COMMENT = rb"(?<=/)\*(?!!).*?(?:\*/|\Z)|(?<=#)[^\n]*+|(?<=-)-(?=\s)[^\n]*+"
# Each starts with a set of characters, which the engine finds several times faster than a choice of patterns.
_LITERAL = re.compile(rb"""['"0-9](?:%b|%b)""" % (_STRING, _NUMBER), re.S)
_VARYING = re.compile(rb"""['"0-9/#-](?:%b|%b|%b)""" % (_STRING, _NUMBER, _COMMENT), re.S)
_QUOTED = re.compile(rb"""['"`/#-](?:%b|(?<=`)[^`]*+`|%b)""" % (_STRING, _COMMENT), re.S)
_VALUE = rb"(?:\?|null|true|false|default)"
_FOLDS = [
    (re.compile(pattern), folded)
    for pattern, folded in (
        (rb"\b(?:[xbn]|_[a-z0-9]+ ?)\?", b"?"),
        (rb"([(,=<>] ?)[-+.]{1,2}\?", rb"\1?"),
        (rb"(\bin ?|\bvalues? ?|\), ?)\( ?%b(?: ?, ?%b)*+ ?\)" % (_VALUE, _VALUE), rb"\1(?+)"),
        (rb"(\bvalues? ?\((?:[^()]|\([^()]*+\))*+\))(?: ?, ?\((?:[^()]|\([^()]*+\))*+\))++", rb"\1"),
    )
]
_SPACING = re.compile(r"`| (?!\w)|(?<![\w`]) ")

# Quick, and equal only for statements that have the same fingerprint.
shape = partial(_VARYING.sub, b"?")


def _blanked(found: re.Match[bytes]) -> bytes:
    first = found[0][:1]
    return found[0] if first == b"`" else b"?" if first in b"'\"" else b" "


def fingerprint(statement: bytes) -> str:
    """In lower case, with no comments, a ? for each value, and one (?+) for a list of them."""
    if any(mark in statement for mark in (b"/*", b"#", b"--")):
        statement = _QUOTED.sub(_blanked, statement)
    text = b" ".join(_LITERAL.sub(b"?", statement).lower().split())
    for pattern, folded in _FOLDS:
        text = pattern.sub(folded, text)
    return text.decode(errors="replace")


def without_spacing(printed: str) -> str:
    """A fingerprint less what people vary at will: spaces around symbols, and backticks."""
    return _SPACING.sub("", printed.replace("`", ""))


def lacks_values(statement: bytes) -> bool:
    """Whether it has a ? that is no part of a string, as a prepared statement has."""
    return b"?" in statement and b"?" in _QUOTED.sub(b" ", statement)


_ESCAPES = {b"0": b"\0", b"b": b"\b", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"Z": b"\x1a", b"%": b"\\%", b"_": b"\\_"}


def _in_hex(found: re.Match[bytes]) -> bytes:
    text, quote = found[0], found[0][:1]
    if quote not in b"'\"" or text.decode(errors="ignore").encode() == text:
        return text
    raw = re.sub(rb"\\(.)|%b(%b)" % (quote, quote), lambda m: m[2] or _ESCAPES.get(m[1], m[1]), text[1:-1], flags=re.S)
    return b" X'%b'" % raw.hex().encode()


def as_text(statement: bytes) -> str:
    """A string that is not UTF-8 becomes a hexadecimal literal of the same bytes."""
    try:
        return statement.decode()
    except UnicodeDecodeError:
        return _QUOTED.sub(_in_hex, statement).decode(errors="replace")
