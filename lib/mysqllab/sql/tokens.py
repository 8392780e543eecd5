"""SQL text as the server would cut it up, in time that grows with its length and no faster.

sqlglot finds the words, quotes and symbols. It is given a window at a time, since a comment, a DELIMITER or a new
sql_mode changes how the text after it reads.
"""

import re
import string
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

NAME, STRING, VARIABLE, UNCLOSED, DELIMITER = "<name>", "<string>", "<variable>", "<unclosed>", "<delimiter>"
_QUOTES = "'\"`"
_SMALLEST_WINDOW, _LARGEST_WINDOW = 32, 8192
# To MySQL these are parts of a word. sqlglot would see spaces, numbers, a national string and a Jinja comment.
_AS_LETTERS = [*"nN\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000", *map(chr, range(0x2000, 0x200B))]
_MASK = str.maketrans(dict.fromkeys([*_AS_LETTERS, *string.digits], "_") | {"{": "~"})
# Tokens that run on past a symbol. A number with a point or an exponent also ends where a keyword is glued to it.
_JOINED = re.compile(r":=|@@|\\N|@[\w$.]*|(\d+\.\d*|(?<![\w$`\"])\.\d+|\d+(?=e[+-]?\d))(e[+-]?\d+)?", re.I)
_VERSIONED = re.compile(r"/\*!([0-9]{6}(?=\s)|[0-9]{5})?")


class Mode(NamedTuple):
    """What decides how a server reads a text."""

    ansi_quotes: bool = False
    no_backslash_escapes: bool = False
    version: int = 999_999  # a versioned comment above it is only a comment


DEFAULT = Mode()


class Token(NamedTuple):
    key: str  # a word or symbol in capitals, or one of the kinds above; a NAME is quoted or follows a dot
    text: str  # without its quotes, or a user variable's @
    start: int
    end: int


@cache
def _tokenizer(ansi_quotes: bool, no_backslash_escapes: bool) -> Any:
    from sqlglot.tokens import Tokenizer, TokenType  # takes 0.1 s, which a process that reads no SQL is spared

    quotes = ["'"] if ansi_quotes else ["'", '"']
    rules = {
        "SINGLE_TOKENS": dict.fromkeys(set(string.punctuation) - {"_", "$"}, TokenType.UNKNOWN),
        "KEYWORDS": {},
        "COMMENTS": [],
        "QUOTES": quotes,
        "IDENTIFIERS": [quote for quote in _QUOTES if quote not in quotes],
        "STRING_ESCAPES": quotes if no_backslash_escapes else [*quotes, "\\"],
    }
    return type("Plain", (Tokenizer,), rules)


def _spans(window: str, mode: Mode) -> Iterator[tuple[int, int, bool]]:
    """Where each piece starts and ends, and whether it is a quote that the window does not close."""
    from sqlglot.errors import TokenError

    tokenizer, window, end = _tokenizer(mode.ansi_quotes, mode.no_backslash_escapes)(), window.translate(_MASK), 0
    try:
        tokenizer.tokenize(window)
        closed = True
    except TokenError:
        closed = False
    for piece in tokenizer.tokens:
        end = piece.end + 1
        yield piece.start, end, False
    if not closed:
        yield len(window) - len(window[end:].lstrip()), len(window), True


class Scanner:
    """Yields a text's tokens. Between two of them, its reader may move `at` on, or change `mode` or `delimiter`."""

    def __init__(self, text: str, mode: Mode = DEFAULT) -> None:
        self.text, self.mode, self.at = text, mode, 0
        self.delimiter = ""  # the client's, which ends a statement even within a word
        self.in_versioned_comment = False

    def __iter__(self) -> Iterator[Token]:
        size = _SMALLEST_WINDOW
        while self.at < len(self.text):
            offset, mode, edge = self.at, self.mode, self.at + size
            window, size = self.text[offset:edge], min(size * 2, _LARGEST_WINDOW)
            for start, end, unclosed in _spans(window, mode):
                start, end = start + offset, end + offset
                if end <= self.at:
                    continue
                if start < self.at or mode != self.mode:
                    size = _SMALLEST_WINDOW
                    break
                if end == edge < len(self.text) and self._delimiter_in(start, end) < 0:  # it may go on
                    self.at, size = start, max(size, 2 * (end - start))
                    break
                if token := self._read(start, end, unclosed):
                    yield token
                if self.at < end:  # only the start of a word was taken
                    size = _SMALLEST_WINDOW
                    break
            else:
                self.at = max(self.at, edge)

    def _delimiter_in(self, start: int, end: int) -> int:
        if not self.delimiter or self.text[start] in _QUOTES:
            return -1
        return self.text.find(self.delimiter, start, end + len(self.delimiter) - 1)

    def _take(self, key: str, start: int, end: int, text: str | None = None) -> Token:
        self.at = end
        return Token(key, self.text[start:end] if text is None else text, start, end)

    def _read(self, start: int, end: int, unclosed: bool) -> Token | None:
        text, first = self.text, self.text[start]
        if unclosed:
            return self._take(UNCLOSED, start, end)
        if first in _QUOTES:
            key = NAME if first == "`" or (first == '"' and self.mode.ansi_quotes) else STRING
            return self._take(key, start, end, text[start + 1 : end - 1].replace(first * 2, first))
        after_dot = text[start - 1 : start] == "." and (first.isalnum() or first in "_$")
        after_dot = after_dot and not _ends_number(text, start - 1)
        if not after_dot and (joined := _JOINED.match(text, start, start + 256)):
            end = joined.end()
        if (cut := self._delimiter_in(start, end)) == start:
            return self._take(DELIMITER, start, start + len(self.delimiter))
        if first in "#-/*" and (after := self._after_comment(start)) != start:
            self.at = after
            return self._take(UNCLOSED, start, len(text)) if after < 0 else None
        end = end if cut < 0 else cut
        if first == "@" and text[start:end] != "@@":
            return self._take(VARIABLE, start, end, text[start + 1 : end])
        return self._take(NAME if after_dot else text[start:end].upper(), start, end)

    def _after_comment(self, start: int) -> int:
        """Where the code goes on: `start` if there is no comment, and -1 if it never ends."""
        text, opener = self.text, self.text[start : start + 2]
        if opener[0] == "#" or (opener == "--" and (text[start + 2 : start + 3] <= " " or text[start + 2] == "\x7f")):
            return text.find("\n", start) + 1 or len(text)
        if opener == "*/" and self.in_versioned_comment:
            self.in_versioned_comment = False
            return start + 2
        if opener != "/*":
            return start
        versioned = _VERSIONED.match(text, start)
        if versioned and int(versioned[1] or 0) <= self.mode.version:
            self.in_versioned_comment = True
            return versioned.end()
        at = start + 2
        while (close := text.find("*/", at)) >= 0:
            inner = text.find("/*", at, close + 1) if versioned else -1  # one that is skipped may hold comments
            if inner < 0:
                return close + 2
            if (at := text.find("*/", inner + 2) + 2) == 1:
                break
        return -1


def _ends_number(text: str, dot: int) -> bool:
    """Whether the dot is that of `1.`, and not that of `t1.`."""
    before = text[max(dot - 80, 0) : dot]
    stem = before.rstrip(string.digits)
    return stem != before and not (stem[-1:].isalnum() or stem[-1:] in ("_", "$", "."))


def tokens(sql: str, mode: Mode = DEFAULT) -> list[Token]:
    return list(Scanner(sql, mode))


def readings(sql: str, version: int = DEFAULT.version) -> Iterator[list[Token]]:
    """Its tokens in each sql_mode that reads it differently, but for those in which no server would take it.

    Without a backslash the modes differ only in whether "x" is a STRING or a NAME.
    """
    modes = [Mode(version=version), Mode(True, False, version), Mode(False, True, version)]
    for mode in modes if "\\" in sql else modes[:1]:
        if mode.ansi_quotes and '"' not in sql:
            continue
        found = []
        for token in Scanner(sql, mode):
            if token.key in (UNCLOSED, "\\"):
                break
            found.append(token)
        else:
            yield found


def key_at(found: list[Token], index: int) -> str:
    return found[index].key if 0 <= index < len(found) else ""


def outermost(found: list[Token], start: int = 0) -> Iterator[int]:
    """The places, from `start` on, that are inside no brackets. The brackets themselves count as outside."""
    depth = 0
    for index in range(start, len(found)):
        depth -= found[index].key == ")"
        if depth <= 0:
            yield index
        depth += found[index].key == "("
