"""The splitter: a stream of bytes cut into statements, in memory that does not grow with the stream.

It cuts where the mysql client does, except that a stored program stays whole even without DELIMITER. One pattern
finds the end of a statement, so a dump's rows are never cut into tokens.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Literal, NamedTuple

from mysqllab.errors import BadInput
from mysqllab.inputs.sql.session_mode import SessionMode
from mysqllab.sql import lexical
from mysqllab.sql.grammar import blocks_opened, body
from mysqllab.sql.tokens import DEFAULT, Mode, tokens

LARGEST_STATEMENT = 2**28
LONGEST_DELIMITER = 15

# The client takes these two commands to the end of their line, with no delimiter.
_DELIMITER_COMMAND = lexical.for_bytes(
    rf"""delimiter[ \t]++(?P<quote>['"`]?)(?P<delimiter>[^\s\\'"`]{{1,{LONGEST_DELIMITER}}})"""
    r"(?P=quote)(?!\S)[^\n]*+",
    re.IGNORECASE,
)
_USE_COMMAND = lexical.for_bytes(
    rf"""use(?:[ \t]++{lexical.WORD_CHARACTER}++|[ \t]*+(?:`[^`\n]++`|"[^"\n]++"))(?=[ \t]*+(?:\n|\#|-- ))""",
    re.IGNORECASE,
)
_MAY_DEFINE_A_PROGRAM = lexical.for_bytes(r"(?:/\*!|create|alter).*?(?:procedure|function|trigger|event)", re.I)

type Ending = Literal["delimiter", "nothing", "quote"]


class Piece(NamedTuple):
    """One statement, with the comments before it."""

    line: int  # The line on which its code starts.
    comments: bytes
    code: bytes  # Without its delimiter. It is empty where comments are followed by no statement.
    ending: Ending = "delimiter"  # The last piece may end in "nothing", or inside a "quote" or comment.
    mode: Mode = DEFAULT  # As the statements before it left it.


class _Patterns(NamedTuple):
    comments: re.Pattern[bytes]  # The spaces and comments before a statement.
    code: re.Pattern[bytes]  # Up to a terminator, or to a quote or comment that is not closed.
    terminator: re.Pattern[bytes]  # Its group `semicolon` is set for one that a stored program may hold.


@cache
def _patterns(delimiter: bytes, mode: Mode) -> _Patterns:
    """The three patterns that cut a text into statements, for one delimiter and one sql_mode.

    In `/* note */ SELECT ';' FROM t;` they match the comment, then `SELECT ';' FROM t`, and then the last semicolon.
    """
    # The client's delimiter ends a statement even in the middle of a word.
    client_end = r"\\[gG]"
    if delimiter != b";":
        client_end += "|" + re.escape(delimiter.decode("latin-1"))
    first_of_delimiter = re.escape(delimiter[:1].decode("latin-1"))
    ordinary = rf"""[^'"`\#/*\\;\-{first_of_delimiter}]++"""
    quoted = f"{lexical.string(mode)}|{lexical.quoted_name(mode)}"
    symbol = r"""(?!/\*)[^'"`]"""
    # A semicolon inside a versioned comment ends nothing.
    versioned = rf"/\*!(?:{ordinary}|{quoted}|(?!{client_end}|\*/)(?:{lexical.COMMENT}|/\*!|{symbol}))*+(?:\*/)?"
    code = rf"(?:{ordinary}|{quoted}|(?!{client_end}|;)(?:{lexical.COMMENT}|{versioned}|{symbol}))*+"
    # Before a statement, the client takes -- for a comment even with no space after it.
    # MariaDB's dumps open with a versioned comment that is meant for its own client.
    comment = rf"{lexical.COMMENT}|--[^\n]*+|/\*!999999\\-[^\n]*+"
    comments = rf"(?:{lexical.SPACE}++|(?!{client_end})(?:{comment}))*+"
    terminator = f"{client_end}|(?P<semicolon>;)"
    return _Patterns(*map(lexical.for_bytes, (comments, code, terminator)))


def _skip(pattern: re.Pattern[bytes], text: bytes, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start


def _end_of_statement(text: bytes, start: int, patterns: _Patterns, mode: Mode) -> int:
    """Where the statement's code ends. A stored program goes on past semicolons, until its blocks are closed."""
    end = _skip(patterns.code, text, start)
    if not _MAY_DEFINE_A_PROGRAM.match(text, start, end):
        return end
    found = tokens(text[start:end].decode("latin-1"), mode)
    body_start = body(found)
    if body_start is None:
        return end
    depth = sum(blocks_opened(found[body_start:]))
    while depth > 0:
        terminator = patterns.terminator.match(text, end)
        if not terminator or not terminator["semicolon"]:
            break
        start = terminator.end()
        end = _skip(patterns.code, text, start)
        depth += sum(blocks_opened(tokens(text[start:end].decode("latin-1"), mode)))
    return end


def _read_more(rest: bytes, source: Iterator[bytes]) -> tuple[bytes, bool]:
    """Returns the text with more behind it, and whether the source has ended.

    The text at least doubles. A long statement is scanned anew after each reading, and that keeps the time linear.
    """
    parts = [rest]
    size = len(rest)
    for chunk in source:
        parts.append(chunk)
        size += len(chunk)
        if size > 2 * len(rest):
            return b"".join(parts), False
    return b"".join(parts), True


def pieces(chunks: Iterable[bytes], name: object, session: SessionMode | None = None) -> Iterator[Piece]:
    """Yields the statements. `name` stands for the stream in an error, and `session` carries sql_mode over."""
    source = iter(chunks)
    session = session or SessionMode()
    text = b""
    is_all_read = False
    position = 0
    line = 1
    delimiter = b";"
    while True:
        patterns = _patterns(delimiter, session.mode)
        start = _skip(patterns.comments, text, position)
        new_delimiter = _DELIMITER_COMMAND.match(text, start)
        # The statement's code runs from `start` to `end`, and the next one begins at `after`, past the delimiter.
        # With no delimiter in sight `after` is None: either more has to be read, or this is the last statement.
        command = new_delimiter or _USE_COMMAND.match(text, start)
        if command and (new_delimiter or delimiter not in command[0]):
            end = command.end()
            after: int | None = end
        else:
            end = _end_of_statement(text, start, patterns, session.mode)
            terminator = patterns.terminator.match(text, end)
            after = terminator.end() if terminator else None

        # Near the end of what has been read, a semicolon may be only the start of a longer delimiter.
        if not is_all_read and (after is None or end + LONGEST_DELIMITER >= len(text)):
            if len(text) - start > LARGEST_STATEMENT:
                raise BadInput(
                    f"{name} has a statement of over {LARGEST_STATEMENT >> 20} MB after line {line:,}. "
                    "Look there for a quote that is never closed, or write the rows in smaller statements."
                )
            text, is_all_read = _read_more(text[position:], source)
            position = 0
            continue

        comments = text[position:start]
        line += comments.count(b"\n")
        if after is None:
            yield Piece(line, comments, text[start:], "nothing" if end == len(text) else "quote", session.mode)
            session.follow(text[start:])
            return
        code = text[start:end]
        if new_delimiter:
            delimiter = new_delimiter["delimiter"]
            code = b""
        yield Piece(line, comments, code, "delimiter", session.mode)
        session.follow(code)
        line += code.count(b"\n")
        position = after
