"""A statement without its values. This works on bytes and makes no tokens, since a log has millions of statements.

Reports show fingerprints, so no part of a value may survive. A log often does not say its sql_mode, which decides
where a string ends. So the statement itself is asked, and whatever stays in doubt is cut off.
"""

import re
from functools import cache
from typing import NamedTuple

from mysqllab.inputs.sql.keywords import HINT_NAME, KEYWORDS
from mysqllab.sql import lexical
from mysqllab.sql.lexical import DEFAULT, Mode, for_bytes

_WORD = lexical.WORD_CHARACTER
_NAME = lexical.quoted_name(DEFAULT)
_KEYWORD = rf"(?i:{'|'.join(sorted(KEYWORDS))}|(?:micro)?second|minute|hour|day|week|month|quarter|year)(?!{_WORD})"
# A comment or a quote that is never closed runs to the end.
_UNCLOSED_COMMENT = r"/\*(?!!).*"
_UNCLOSED_QUOTE = r"""['"`].*"""
_QUESTION_MARK = ord("?")  # Python finds a number in bytes several times more quickly than it finds bytes.


class _Patterns(NamedTuple):
    code_then_value: re.Pattern[bytes]  # A run of code, as its one group, and then a literal or a comment.
    quoted_or_comment: re.Pattern[bytes]  # Its groups are `name`, `string` and `comment`.
    plausible: re.Pattern[bytes]  # It matches a whole statement whose strings all end where SQL could go on.


@cache
def _patterns(mode: Mode) -> _Patterns:
    string = lexical.string(mode)
    name = lexical.quoted_name(mode)
    code = rf"""(?:[^'"`0-9/\#-]++|{name}|(?<={_WORD})[0-9]++|/\*\+.*?\*/|/(?!\*[^!])|-(?!-)"""
    code += rf"|(?!{lexical.NUMBER}|{lexical.LINE_COMMENT})[0-9-])*+"
    value = rf"{lexical.NUMBER}|{string}|{lexical.COMMENT}|{_UNCLOSED_COMMENT}|{_UNCLOSED_QUOTE}"
    quoted_or_comment = (
        rf"""(?=['"`/\#-])(?:(?P<name>{name})|(?P<string>{string}|{_UNCLOSED_QUOTE})"""
        rf"|(?P<comment>{lexical.COMMENT}|{_UNCLOSED_COMMENT}))"
    )
    sql_goes_on = rf"""(?=\s*+(?:[-+*/,;()=<>!|&%\#'"]|{_KEYWORD}|\Z))"""
    plausible = rf"""(?:[^'"`\\/\#-]++|{string}{sql_goes_on}|{name}|{lexical.COMMENT}|/(?!\*[^!])|-|\\N)*+"""
    return _Patterns(for_bytes(rf"({code})(?:{value}|\Z)"), for_bytes(quoted_or_comment), for_bytes(plausible))


def _without_values(statement: bytes, mode: Mode) -> bytes:
    """The statement with a ? for each literal and each comment, but with its optimiser hints."""
    # With the line break, the last run of code is never followed by a value, and the ? after it can be removed.
    runs = _patterns(mode).code_then_value.findall(statement + b"\n")
    return b"?".join(runs).removesuffix(b"\n?")


# Only a name can stand in these places. FROM is also part of a few functions, which take a string after it.
_QUOTED_TABLE = for_bytes(r'"\."|\b(?:from|join|into|update)\s++"', re.IGNORECASE)
_FROM_A_STRING = for_bytes(r"\b(?:trim|extract|substr|substring|mid|prepare|binlog|revoke)\b", re.IGNORECASE)


def _shows_ansi_quotes(statement: bytes, mode: Mode) -> bool:
    """Whether the statement has double quotes in a place where they could not be a string's."""
    if not _QUOTED_TABLE.search(statement):
        return False

    def emptied(match: re.Match[bytes]) -> bytes:
        return b'""' if match[0].startswith(b'"') else b" ? "

    patterns = _patterns(mode)
    code = patterns.quoted_or_comment.sub(emptied, statement)
    if _FROM_A_STRING.search(code) or re.search(rb'\w"|"\w', code):  # The second is a quote that was not escaped.
        return False
    return bool(_QUOTED_TABLE.search(code))


def _settle(statement: bytes, mode: Mode) -> tuple[bytes, Mode]:
    """Returns as much of the statement as can be read for certain, and the mode in which to read it."""
    if b"\\" in statement and (b"\\'" in statement or b'\\"' in statement):
        statement, mode = _settle_backslashes(statement, mode)
    if b'"' in statement and not mode.ansi_quotes and _shows_ansi_quotes(statement, mode):
        mode = mode._replace(ansi_quotes=True)
    return statement, mode


def _settle_backslashes(statement: bytes, mode: Mode) -> tuple[bytes, Mode]:
    """Decides whether a backslash escapes the quote after it. In the wrong reading, values would pass for code."""
    other = mode._replace(no_backslash_escapes=not mode.no_backslash_escapes)
    plausible = [each for each in (mode, other) if _patterns(each).plausible.fullmatch(statement)]
    if len(plausible) == 1:
        return statement, plausible[0]
    return _certain_part(statement, mode), mode


def _certain_part(statement: bytes, mode: Mode) -> bytes:
    """The statement up to the first string whose end depends on whether a backslash escapes a quote."""
    modes = [mode._replace(no_backslash_escapes=setting) for setting in (False, True)]
    readings = [_patterns(each).quoted_or_comment.finditer(statement) for each in modes]
    for one, another in zip(*readings, strict=False):
        if one.span() != another.span():
            return statement[: one.start()] + b"''"
    return statement


# The values that read the same in every mode. With a set of characters first, the search skips code far more quickly.
_PLAIN_VALUE = for_bytes(
    rf"""['0-9/](?:(?<=[0-9])(?<!{_WORD}.)[0-9]*+(?:\.[0-9]++)?(?!{_WORD})|(?<=')[^'\\]*+'|(?<=/)\*(?![!+]).*?\*/)"""
)
# What is left of a statement that had only such values, and none of them in a quoted name.
_PLAIN_CODE = for_bytes(rf"""(?:[^'"`0-9/\#-]++|`[^`?]*+`|(?<={_WORD})[0-9]++|/(?!\*)|-(?!-))*+""")


def shape(statement: bytes, mode: Mode = DEFAULT) -> bytes:
    """A quick key under which to remember a fingerprint. It may hold private values, so it is never shown."""
    blanked = _PLAIN_VALUE.sub(b"?", statement)
    if _PLAIN_CODE.fullmatch(blanked):
        return blanked
    return _without_values(*_settle(statement, mode))


_HINT = for_bytes(rf"""\b({HINT_NAME})\s*+\(((?:[^()'"]++|{lexical.string(DEFAULT)})*+)\)""", re.IGNORECASE)
_HINT_VALUE = for_bytes(rf"""(?<==).*|{lexical.string(DEFAULT)}|{_UNCLOSED_QUOTE}""")
_HINTED_VERB = for_bytes(r"(?:select|insert|replace|update|delete)\s*+\Z", re.IGNORECASE)


def _hints_in(comment: re.Match[bytes]) -> bytes:
    """What a fingerprint keeps of a comment: the optimiser's hints without their values, and no other text."""
    before = comment.string[max(comment.start() - 100, 0) : comment.start()]
    if not comment[0].startswith(b"/*+") or not _HINTED_VERB.search(before):
        return b" "
    hints = []
    for name, arguments in _HINT.findall(comment[0]):
        arguments = _HINT_VALUE.sub(b"?", arguments.replace(b"`", b""))
        hints.append(b"%b(%b)" % (name, _without_values(arguments, DEFAULT).strip()))
    return b" /*+ %b */ " % b" ".join(hints) if hints else b" "


def _normalised(match: re.Match[bytes]) -> bytes:
    """An empty string for a string, back-ticks for a name's quotes, and no comment but hints."""
    if match["string"]:
        return b"''"
    if match["comment"]:
        return _hints_in(match)
    if match[0].startswith(b'"'):
        return b"`%b`" % match[0][1:-1].replace(b'""', b'"').replace(b"`", b"``")
    return match[0]


# An application that forgets to escape a quote sends 'O'Brien' or 'James' car'. The rest of that is inside out.
_BEFORE_A_STRAY_QUOTE = for_bytes(
    rf"(?:[^'`]++|{_NAME}|''(?!(?!{_KEYWORD})(?:{_WORD}|(?: (?!{_KEYWORD}|[xbnXBN]'|_){_WORD}++)++')))*+''"
)

_VALUE = r"(?:\?|null|true|false|default)"
_ROW = r"\((?:[^()]|\([^()]*+\))*+\)"
# Each pattern with its replacement, in the order in which they apply.
_FOLDS = [
    # A literal's prefix, as in x'00' and _utf8'a', is part of the value. So is a number's sign.
    (for_bytes(r"\b(?:[xbn]|_[a-z0-9]+ ?)\?"), b"?"),
    (for_bytes(r"([(,=<>] ?|\b(?:between|and|when|then|else|interval) )[-+.]{1,2}\?"), rb"\1?"),
    # A list of values is the same at any length, and so is a list of rows.
    (for_bytes(rf"(\bin ?|\bvalues? ?|\), ?)\( ?{_VALUE}(?: ?, ?{_VALUE})*+ ?\)"), rb"\1(?+)"),
    (for_bytes(rf"(\bvalues? ?{_ROW})(?: ?, ?{_ROW})++"), rb"\1"),
    # Frameworks make up a new name for each savepoint.
    (for_bytes(r"^((?:release )?savepoint|rollback (?:work )?to(?: savepoint)?)[ `].*"), rb"\1 ?"),
]


def fingerprint(statement: bytes, mode: Mode = DEFAULT, is_cut: bool = False) -> str:
    """The statement in lower case, with no comments but hints, a ? for each value, and (?+) for a list of values.

    `is_cut` says that its end is missing. It may then look whole in the wrong mode, so it cannot tell its own.
    """
    if is_cut:
        statement = _certain_part(statement, mode)
    statement, mode = _settle(statement, mode)
    text = _patterns(mode).quoted_or_comment.sub(_normalised, statement)
    if readable_part := _BEFORE_A_STRAY_QUOTE.match(text):
        text = readable_part[0]
    text = b" ".join(_without_values(text, DEFAULT).lower().split())
    for pattern, replacement in _FOLDS:
        text = pattern.sub(replacement, text)
    return text.decode(errors="replace")


def without_spacing(printed: str) -> str:
    """A fingerprint less what people vary at will: back-ticks, and spaces around symbols."""
    return re.sub(r" (?!\w)|(?<!\w) ", "", printed.replace("`", ""))


def lacks_values(statement: bytes, mode: Mode = DEFAULT) -> bool:
    """Whether it has a ? outside its strings, names and comments, as a prepared statement has."""
    if _QUESTION_MARK not in statement:
        return False
    statement, mode = _settle(statement, mode)
    return b"?" in _patterns(mode).quoted_or_comment.sub(b" ", statement)


_ESCAPES = {b"0": b"\0", b"b": b"\b", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"Z": b"\x1a", b"%": b"\\%", b"_": b"\\_"}


def _bytes_of(string: bytes, mode: Mode) -> bytes:
    """The value that a string in quotes stands for."""
    quote = string[:1]
    if mode.no_backslash_escapes:
        return string[1:-1].replace(quote * 2, quote)

    def unescaped(match: re.Match[bytes]) -> bytes:
        return _ESCAPES.get(match[1], match[1]) if match[1] else quote

    return re.sub(rb"\\(.)|" + quote * 2, unescaped, string[1:-1], flags=re.DOTALL)


def as_text(statement: bytes, mode: Mode = DEFAULT) -> str:
    """The statement, decoded. A string that is not UTF-8 becomes a hexadecimal literal of the same bytes."""
    try:
        return statement.decode()
    except UnicodeDecodeError:
        _, mode = _settle(statement, mode)

    def in_hex(match: re.Match[bytes]) -> bytes:
        is_utf8 = match[0].decode(errors="ignore").encode() == match[0]
        if is_utf8 or not match["string"]:
            return match[0]
        return b" X'%b'" % _bytes_of(match[0], mode).hex().encode()

    return _patterns(mode).quoted_or_comment.sub(in_hex, statement).decode(errors="replace")
