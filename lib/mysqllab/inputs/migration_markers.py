"""The forward half of a migration, as told by the comments that migration tools put in their files."""

import re

from mysqllab.inputs.sql.splitter import pieces

_TOOL = r"(?:migrate|migration|goose|micrate|rambler|sql-migrate)"


def _comment_line(words: str) -> re.Pattern[str]:
    """A pattern for a line that is a comment with these words, and with any of the signs that tools put around them."""
    return re.compile(rf"\s*+(?:--|#)[-+@!/\s]*+(?:{words})[-\s]*+", re.IGNORECASE)


def _direction(word: str) -> str:
    """A pattern for `migrate:up` or `+goose Up` with any options, and for a bare `Up`, `!Ups` or `Up Migration`."""
    return rf"{_TOOL}[:\s]\s*+{word}(?:\s.*)?|{word}s?(?: migration)?:?"


_UP = _comment_line(rf"{_direction('up')}|migration\.sql")
# MyBatis writes //@UNDO, Atlas down.sql, and tern "create above / drop below".
_DOWN = _comment_line(rf"{_direction('down')}|(?<=@)undo\b.*|down\.sql|create above / drop below")
_BARE_DIRECTION = re.compile(r"[-#\s]*+(?:up|down)s?[-:\s]*+", re.IGNORECASE)
_STATEMENT_EDGE = _comment_line(rf"{_TOOL}\s++Statement(?:Begin|End)")
_MYBATIS_DELIMITER = _comment_line(r"(?<=@)DELIMITER\s++(\S++)")
_CHANGESET = _comment_line(r'changeset\s++(?:"[^"]*"|[^\s:]++):\S.*')
# Liquibase needs no space after the dashes, so to MySQL these lines are not comments.
_LIQUIBASE_REMARK = _comment_line(r"(?:rollback|liquibase|comment|precondition|validCheckSum)s?\b.*")
_MARKERS = (_UP, _DOWN, _STATEMENT_EDGE, _MYBATIS_DELIMITER, _CHANGESET, _LIQUIBASE_REMARK)


def _is_marker(line: str, kept: list[str], since: int) -> bool:
    """Whether the line is a marker, given the lines that were kept before it and the index of the last marker."""
    if not any(marker.fullmatch(line) for marker in _MARKERS):
        return False
    *_, last = pieces(["\n".join(kept[since:]).encode(errors="surrogatepass")], "The SQL")
    if _BARE_DIRECTION.fullmatch(line):  # Inside a statement, that is an ordinary comment.
        return not last.code
    return last.ending != "quote"


def _attribute(changeset: str, name: str) -> str:
    """The value of an attribute such as endDelimiter:// on a Liquibase changeset's line."""
    match = re.search(rf'\s{name}:\s*+("[^"]*"|\S+)', changeset, re.IGNORECASE)
    return match[1].strip('"') if match else ""


def _is_for_mysql(changeset: str) -> bool:
    databases = re.findall(r"!?\w+", _attribute(changeset, "dbms").lower())
    wanted = {name for name in databases if not name.startswith("!")}
    return "!mysql" not in databases and (not wanted or bool(wanted & {"mysql", "all"}))


def forward_half(sql: str) -> str:
    """The SQL with all that undoes the migration blanked out. Every statement keeps its line number.

    A marker becomes a semicolon, since the tools need none after the last statement before it. The splitter keeps a
    stored program whole by itself, so a tool's own way of doing that can be dropped.
    """
    kept: list[str] = []
    last_marker = 0
    is_forward = True
    end_delimiter = ""
    for line in sql.split("\n"):
        if not _is_marker(line, kept, last_marker):
            if end_delimiter and line.rstrip().endswith(end_delimiter) and not line.rstrip().endswith("*/"):
                line = line.rstrip().removesuffix(end_delimiter) + ";"
            kept.append(line if is_forward else "")
            continue
        last_marker = len(kept)
        if _LIQUIBASE_REMARK.fullmatch(line):
            kept.append("")
            continue
        if delimiter := _MYBATIS_DELIMITER.fullmatch(line):
            end_delimiter = delimiter[1]
        elif _CHANGESET.fullmatch(line):
            is_forward = _is_for_mysql(line)
            end_delimiter = _attribute(line, "endDelimiter").replace("\\n", "").replace("\\", "")
        elif not _STATEMENT_EDGE.fullmatch(line):
            is_forward = bool(_UP.fullmatch(line))
        kept.append(";")
    return "\n".join(kept)
