"""What clients send: plain SQL with generated values."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from mysqllab.data.column import Column
from mysqllab.errors import BadInput, unknown
from mysqllab.sql.names import marks


@dataclass(frozen=True)
class Statement:
    bound: tuple[str, ...]  # the names of its parameters, in order
    spliced: tuple[str, ...]  # the names that choose among its variants
    variants: tuple[tuple[str, ...], ...]  # for each choice, the text around the parameters
    slot: int = 0  # of its first variant, in the whole workload; 0 for all that have no parameters


@dataclass(frozen=True)
class Work:
    """One statement or transaction of a workload.

    `:name` in the SQL takes its value from `values`, drawn once for the whole transaction. A column kind gives a
    parameter. A list or range gives part of an identifier, as in `FROM sbtest:table`.
    """

    sql: str | Sequence[str]
    values: Mapping[str, Column | Sequence[int | str]] = field(default_factory=dict)
    weight: float = 1

    def __post_init__(self) -> None:
        for name, value in self.values.items():
            is_names = isinstance(value, list | tuple | range) and value
            if not isinstance(value, Column) and not (is_names and all(re.fullmatch(r"\w+", str(v)) for v in value)):
                raise BadInput(f"The value {name!r} must be a column kind, or a list of parts of an identifier.")
        if not self.weight > 0 or not self.statements:
            raise BadInput("Work needs at least one statement, and a weight above 0.")

    @cached_property  # travels with the work, so that a worker process reads no SQL
    def statements(self) -> list[Statement]:
        return [self._parse(sql) for sql in ([self.sql] if isinstance(self.sql, str) else self.sql)]

    def _parse(self, sql: str) -> Statement:
        found = marks(sql, self.values)
        for mark in found:
            if mark.text not in self.values:
                raise unknown("value in the SQL", mark.text, self.values)
        choices = {mark.text: value for mark in found if not isinstance(value := self.values[mark.text], Column)}
        variants = []
        for chosen in itertools.product(*choices.values()):
            names, parts, position = dict(zip(choices, chosen, strict=True)), [""], 0
            for mark in found:
                parts[-1] += sql[position : mark.start] + str(names.get(mark.text, ""))
                parts += [] if mark.text in names else [""]
                position = mark.end
            variants.append((*parts[:-1], parts[-1] + sql[position:]))
        return Statement(
            tuple(mark.text for mark in found if mark.text not in choices), tuple(choices), tuple(variants)
        )


def statements_of(workload: Sequence[Work]) -> list[list[Statement]]:
    slot, numbered = 1, []
    for work in workload:
        own = list(work.statements)
        for index, statement in enumerate(own):
            if statement.bound:
                own[index], slot = replace(statement, slot=slot), slot + len(statement.variants)
        numbered.append(own)
    return numbered


def to_prepare(workload: Sequence[Work]) -> list[str]:
    """The statements that each connection prepares, by slot from 1. One with no parameters is sent as text."""
    statements = (statement for own in statements_of(workload) for statement in own if statement.bound)
    return ["?".join(variant) for statement in statements for variant in statement.variants]
