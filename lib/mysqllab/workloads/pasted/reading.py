"""SQL as people paste it, and variants as they write them in a cell or a profile."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mysqllab.data import column
from mysqllab.errors import BadInput, unknown
from mysqllab.sql.script import split
from mysqllab.sql.tokens import keys
from mysqllab.workloads.clients.work import Work


def statements(given: Any, what: str) -> list[str]:
    """From text with any number of statements, as the mysql client would read it, or from a list of such texts."""
    texts = [given] if isinstance(given, str) else given or []
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise BadInput(f"{what} must be SQL text, or a list of such texts. In YAML, quote it or write it after a |.")
    return [piece for text in texts for piece in split(text.removeprefix("\ufeff"))]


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
    kinds: dict[str, column.Column]


def _variant(name: str, given: Any, values: dict[str, column.Column]) -> Variant:
    parts = given if isinstance(given, Mapping) else {"sql": given}
    for key in parts.keys() - {"sql", "setup"}:
        raise unknown("key", key, ("sql", "setup"))
    if not (sql := statements(parts.get("sql"), "Its SQL")):
        raise BadInput("It has no statement. Give it SQL, or a mapping with `sql` and `setup`.")
    setup = statements(parts.get("setup"), "Its set-up")
    if any(keys(statement)[:2] == ["CREATE", "TEMPORARY"] for statement in setup):
        raise BadInput("Its set-up makes a temporary table, which its clients could not see. Make an ordinary one.")
    return Variant(name, Work(sql, values), setup, values)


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
