"""SQL as people paste it, and variants as they write them in a cell or a profile."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mysqllab.data import column
from mysqllab.errors import BadInput, unknown
from mysqllab.workloads.clients.work import COMMENT, QUOTED, Work

_NOT_CODE = re.compile(rf"{QUOTED}|/\*[!+]\d*|{COMMENT}", re.DOTALL)
_PROGRAM = re.compile(r"CREATE\s+(DEFINER\s*=\s*\S+\s+)?(PROCEDURE|FUNCTION|TRIGGER)\b.*\bBEGIN\b", re.I | re.DOTALL)
_DELIMITER = re.compile(r"^[ \t]*DELIMITER[ \t]+(\S+)[ \t\r]*$", re.I | re.MULTILINE)
_TEMPORARY = re.compile(r"CREATE\s+TEMPORARY\b", re.I)


def code(sql: str) -> str:
    """What the server would act on: no comments, and strings emptied. Hints and versioned comments count as code."""

    def blank(found: re.Match[str]) -> str:
        return found[0] if found[0][0] == "`" else "''" if found[0][0] in "'\"" else " "

    return _NOT_CODE.sub(blank, sql).replace("*/", " ").strip()


def sets(sqls: list[str]) -> list[str]:
    return [sql for sql in sqls if re.match(r"SET\b", code(sql), re.I)]


def _split_at(text: str, delimiter: str) -> list[str]:
    pieces, start = [], 0
    for mark in re.finditer(rf"{QUOTED}|{COMMENT}|({re.escape(delimiter)}|\\[gG])", text, re.DOTALL):
        if mark[1]:
            so_far = code(text[start : mark.start()])
            opened = len(re.findall(r"\b(?<!END )(BEGIN|CASE)\b", so_far, re.I))
            closed = len(re.findall(r"\bEND\b(?!\s+(IF|WHILE|LOOP|REPEAT)\b)", so_far, re.I))
            if delimiter != ";" or not _PROGRAM.match(so_far) or closed >= opened:
                pieces.append(text[start : mark.start()])
                start = mark.end()
    return [*pieces, text[start:]]


def statements(given: Any, what: str) -> list[str]:
    """From text with any number of statements, as the mysql client would read it, or from a list of such texts."""
    texts = [given] if isinstance(given, str) else given or []
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise BadInput(f"{what} must be SQL text, or a list of such texts. In YAML, quote it or write it after a |.")
    pieces = []
    for text in texts:
        parts = [";", *_DELIMITER.split(text.removeprefix("\ufeff"))]
        for delimiter, part in zip(parts[::2], parts[1::2], strict=True):
            pieces += _split_at(part, delimiter)
    return [piece.strip() for piece in pieces if code(piece)]


def _kind(name: str, written: Any) -> column.Column:
    if isinstance(written, column.Column):
        return written
    try:
        call = ast.parse(str(written).strip(), mode="eval").body
        if isinstance(call, ast.Call) and (kind := ast.unparse(call.func)) in column.__all__ and not call.keywords:
            made: column.Column = getattr(column, kind)(*map(ast.literal_eval, call.args))
            return made
    except (SyntaxError, TypeError, ValueError):
        pass
    kinds = ", ".join(column.__all__)
    raise BadInput(f"The value {name!r} is {written!r}. Write it like integers(1, 1000); the kinds are {kinds}.")


@dataclass(frozen=True)
class Variant:
    name: str
    work: Work
    setup: list[str]  # before each trial


def _variant(name: str, given: Any, values: dict[str, column.Column]) -> Variant:
    parts = given if isinstance(given, Mapping) else {"sql": given}
    for key in parts.keys() - {"sql", "setup"}:
        raise unknown("key", key, ("sql", "setup"))
    if not (sql := statements(parts.get("sql"), "Its SQL")):
        raise BadInput("It has no statement. Give it SQL, or a mapping with `sql` and `setup`.")
    setup = statements(parts.get("setup"), "Its set-up")
    if any(_TEMPORARY.match(code(statement)) for statement in setup):
        raise BadInput("Its set-up makes a temporary table, which its clients could not see. Make an ordinary one.")
    return Variant(name, Work(sql, values), setup)


def read_variants(given: Mapping[str, Any], values: Mapping[str, Any] | None) -> list[Variant]:
    if not isinstance(given, Mapping) or not given or not isinstance(values, Mapping | None):
        raise BadInput("`variants` must map at least one name to its SQL, and `values` names to kinds of value.")
    kinds = {str(name): _kind(name, written) for name, written in (values or {}).items()}
    variants = []
    for name, own in given.items():
        try:
            variants.append(_variant(str(name), own, kinds))
        except BadInput as error:
            raise BadInput(f"The variant “{name}”: {error}") from None
    return variants
