"""Where the parts of a statement are, so that it can be edited in place.

An edit works on tokens and leaves all other text as it is. So the same edit applies to a logged statement, which is
run, and to its fingerprint, which is shown.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from mysqllab.connection.session import quoted
from mysqllab.inputs.sql.keywords import RESERVED
from mysqllab.sql.tokens import NAME, key_at, tokens

_CLAUSES = {"FROM", "ON", "SET", "WHERE", "GROUP", "HAVING", "WINDOW", "ORDER", "LIMIT", "INTO", "LOCK"}
_SET_OPERATIONS = {"UNION", "EXCEPT", "INTERSECT"}
_JOINS = {"JOIN", "STRAIGHT_JOIN"}
_SELECT_OPTIONS = {"ALL", "DISTINCT", "DISTINCTROW", "HIGH_PRIORITY", "STRAIGHT_JOIN"}


class Splice(NamedTuple):
    """New text for the characters from `start` to `end`."""

    start: int
    end: int
    text: str


class Place(NamedTuple):
    block: int  # the index of the SELECT, UPDATE or DELETE that a token belongs to, or -1
    clause: str  # the keyword that opens its clause there
    is_nested: bool = False  # in brackets, within that clause


class TableReference(NamedTuple):
    block: int
    table: str  # in lower case
    alias: str  # as written; the table's name if it has none
    end: int  # the offset after the name and the alias
    end_of_hints: int  # the offset after its index hints; the same if it has none


class ColumnReference(NamedTuple):
    qualifier: str  # in lower case, as is the name; empty if it has none
    name: str
    first: int  # the indexes of its first and last token
    last: int


class Outline:
    """A statement's tokens, each with its place."""

    def __init__(self, sql: str) -> None:
        self.sql = sql
        self.tokens = tokens(sql)
        self.places: list[Place] = []
        open_brackets = [Place(-1, "")]
        for index, token in enumerate(self.tokens):
            if token.key == ")" and len(open_brackets) > 1:
                open_brackets.pop()
            place = open_brackets[-1] = self._place_of(index, open_brackets[-1])
            self.places.append(place)
            if token.key == "(":
                open_brackets.append(place._replace(is_nested=True))

    def _place_of(self, index: int, previous: Place) -> Place:
        key = self.key(index)
        if key == "SELECT":
            return Place(index, key)
        if key in ("UPDATE", "DELETE") and previous.block < 0 and self.key(index - 1) != "KEY":
            return Place(index, "FROM" if key == "UPDATE" else key)  # UPDATE is followed by its tables
        # Joins may stand in brackets. Any other bracket holds an expression, whose keywords open no clause.
        if previous.is_nested and previous.clause not in ("FROM", "ON"):
            return previous
        if key == "DUPLICATE" and self.key(index - 1) == "ON":  # It is followed by assignments, and no join.
            return previous._replace(clause="SET")
        if self.key(index - 1) == "FOR":  # as in USE INDEX FOR ORDER BY
            return previous
        if previous.clause == "ON" and (key in _JOINS or (key == "," and not previous.is_nested)):
            return previous._replace(clause="FROM")
        if key in _SET_OPERATIONS:
            return previous._replace(clause="UNION")
        if key in _CLAUSES or (key, self.key(index + 1)) in (("FOR", "UPDATE"), ("FOR", "SHARE"), ("WITH", "ROLLUP")):
            return previous._replace(clause=key)
        return previous

    def key(self, index: int) -> str:
        return key_at(self.tokens, index)

    def is_name(self, index: int) -> bool:
        """Whether the token is a quoted name or a word."""
        return self.key(index) == NAME or self.key(index).isidentifier()

    def text(self, first: int, last: int) -> str:
        return self.sql[self.tokens[first].start : self.tokens[last].end]

    def replacing(self, first: int, last: int, text: str) -> Splice:
        return Splice(self.tokens[first].start, self.tokens[last].end, text)

    def after(self, index: int, text: str) -> Splice:
        return Splice(self.tokens[index].end, self.tokens[index].end, text)

    @property
    def blocks(self) -> list[int]:
        return [index for index, place in enumerate(self.places) if place.block == index]

    @property
    def main_block(self) -> int | None:
        """The block that names the result's columns. A WITH puts others before it, in brackets."""
        unbracketed = [block for block in self.blocks if self.key(block - 1) != "("]
        return next(iter(unbracketed or self.blocks), None)

    def clause(self, block: int, *keywords: str) -> list[int]:
        """The indexes of a block's tokens in these clauses, without those of its subqueries."""
        return [index for index, place in enumerate(self.places) if place.block == block and place.clause in keywords]

    def items(self, block: int, keyword: str) -> list[tuple[int, int]]:
        """The first and last token of each item of a SELECT list or a GROUP BY."""
        indexes = self.clause(block, keyword)
        if not indexes:
            return []
        first = indexes[0] + 1
        while self.key(first) in (*_SELECT_OPTIONS, "BY") or self.key(first).startswith("SQL_"):
            first += 1
        commas = [index for index in indexes if self.key(index) == "," and not self.places[index].is_nested]
        starts = [first, *(comma + 1 for comma in commas)]
        ends = [*(comma - 1 for comma in commas), indexes[-1]]
        return [(start, end) for start, end in zip(starts, ends, strict=True) if start <= end]

    def table_references(self, tables: Collection[str]) -> Iterator[TableReference]:
        """Each place where one of these tables is read. Their names are in lower case."""
        for index, token in enumerate(self.tokens):
            is_table = self.is_name(index) and token.text.lower() in tables and self.key(index + 1) != "."
            before_name = index - 3 if self.key(index - 1) == "." else index - 1
            opens_a_table = self.key(before_name) in {"FROM", "UPDATE", ",", "(", *_JOINS}
            if not (is_table and opens_a_table and self.places[index].clause == "FROM"):
                continue
            last = index
            if self.key(index + 1) == "AS":
                last = index + 2
            elif self.is_name(index + 1) and self.key(index + 1) not in RESERVED:
                last = index + 1
            alias = self.tokens[last]
            end_of_hints = self.tokens[self._end_of_index_hints(last)].end
            yield TableReference(self.places[index].block, token.text.lower(), alias.text, alias.end, end_of_hints)

    def _end_of_index_hints(self, last: int) -> int:
        while self.key(last + 1) in ("USE", "FORCE", "IGNORE"):
            last += 1
            while self.key(last) != ")" and self.key(last + 1):
                last += 1
        return last

    def column_references(self, names: Collection[str]) -> Iterator[ColumnReference]:
        """Each mention of a column by one of these names, which are in lower case."""
        for index, token in enumerate(self.tokens):
            if not (self.is_name(index) and token.text.lower() in names):
                continue
            if self.key(index + 1) in (".", "(") or self.key(index - 1) == "AS":
                continue
            first = index
            while self.key(first - 1) == ".":
                first -= 2
            qualifier = self.tokens[index - 2].text.lower() if first < index else ""
            yield ColumnReference(qualifier, token.text.lower(), first, index)

    def columns_of(self, table: str, names: Collection[str]) -> list[ColumnReference]:
        """The mentions of a table's columns: those with no qualifier, and those with the table's name or alias."""
        aliases = {reference.alias.lower() for reference in self.table_references({table})}
        return [found for found in self.column_references(names) if found.qualifier in ("", table, *aliases)]


type Edit = Callable[[Outline], Iterable[Splice]]


def rewriting(*edits: Edit) -> Callable[[str], str]:
    """A function that makes these edits to a statement."""

    def rewrite(sql: str) -> str:
        outline = Outline(sql)
        splices = [splice for edit in edits for splice in edit(outline)]
        return _spliced(sql, [*splices, *_keeping_column_names(outline, splices)])

    return rewrite


def _spliced(sql: str, splices: Iterable[Splice]) -> str:
    parts = []
    position = 0
    for splice in sorted(splices, key=lambda splice: splice.start):
        parts += [sql[position : splice.start], splice.text]
        position = splice.end
    return "".join(parts) + sql[position:]


def _keeping_column_names(outline: Outline, splices: list[Splice]) -> Iterator[Splice]:
    """A result's column is named by its text, and applications read it by that name. So an edited one gets an alias."""
    if outline.main_block is None:
        return
    for first, last in outline.items(outline.main_block, "SELECT"):
        start = outline.tokens[first].start
        end = outline.tokens[last].end
        inside = [
            Splice(splice.start - start, splice.end - start, splice.text)
            for splice in splices
            if start <= splice.start and splice.end <= end
        ]
        if inside and outline.key(last) != "*":
            old_name = _column_name(outline.text(first, last))
            if _column_name(_spliced(outline.text(first, last), inside)) != old_name:
                yield outline.after(last, f" AS {quoted(old_name)}")


def _column_name(item: str) -> str:
    """The name that the server gives to an item of a SELECT list: its alias, its column's name, or else its text."""
    outline = Outline(item)
    last = len(outline.tokens) - 1
    follows_operator = last > 0 and not (outline.is_name(last - 1) or outline.key(last - 1) in (".", ")"))
    if outline.is_name(last) and not follows_operator and outline.key(last) not in ("END", "NULL"):
        return outline.tokens[last].text
    return item
