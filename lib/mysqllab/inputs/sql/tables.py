"""A table's definition as SHOW CREATE TABLE prints it: one column, key or constraint on each line."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import takewhile

from mysqllab.sql.tokens import NAME, Token, key_at, outermost, tokens

_KINDS = ("PRIMARY", "UNIQUE", "FULLTEXT", "SPATIAL", "FOREIGN", "CHECK", "KEY")


def _names(found: list[Token]) -> tuple[str, ...]:
    return tuple(token.text for token in found if token.key == NAME)


def _in_brackets(found: list[Token], start: int = 0) -> list[Token]:
    """What stands in the first pair of brackets from `start` on."""
    brackets = [index for index in outermost(found, start) if found[index].key in ("(", ")")]
    return found[brackets[0] + 1 : brackets[1]]


def _prefix_length(parts: list[Token], column: int) -> int:
    """The 10 of `name`(10), given the index of the name. It is 0 where the whole column counts."""
    return int(parts[column + 2].text) if key_at(parts, column + 1) == "(" else 0


@dataclass(frozen=True)
class Key:
    """An index or a constraint."""

    text: str
    kind: str  # PRIMARY, UNIQUE, FULLTEXT, SPATIAL, FOREIGN, CHECK, or KEY for an ordinary index.
    columns: tuple[str, ...]
    prefixes: tuple[int, ...] = ()  # For each column, the length of its prefix, or 0 where all of it counts.
    is_plain: bool = True  # Whether it has no expression among its parts.
    parent: tuple[str, ...] = ()  # The table that a foreign key refers to, after its schema if that is named.
    parent_columns: tuple[str, ...] = ()
    parent_span: tuple[int, int] = (0, 0)  # Where the parent's name is in the text.

    @classmethod
    def read(cls, text: str) -> "Key":
        found = tokens(text)
        kind = next(token.key for token in found if token.key in _KINDS)
        parts = _in_brackets(found)
        # A bracket after a name holds the length of a prefix. Any other belongs to an expression.
        is_plain = all(key_at(parts, index - 1) == NAME for index, token in enumerate(parts) if token.key == "(")
        columns = [index for index, token in enumerate(parts) if token.key == NAME]
        prefixes = tuple(_prefix_length(parts, index) if is_plain else 0 for index in columns)
        key = cls(text, kind, _names(parts), prefixes, is_plain)
        if kind != "FOREIGN":
            return key
        start = [token.key for token in found].index("REFERENCES") + 1
        parent = list(takewhile(lambda token: token.key != "(", found[start:]))
        return replace(
            key,
            parent=_names(parent),
            parent_columns=_names(_in_brackets(found, start)),
            parent_span=(parent[0].start, parent[-1].end),
        )

    @property
    def is_unique(self) -> bool:
        return self.kind in ("PRIMARY", "UNIQUE")

    @property
    def is_index(self) -> bool:
        return self.kind not in ("FOREIGN", "CHECK")

    def referring_to(self, table: str) -> str:
        """The text of this foreign key, with another table as its parent."""
        start, end = self.parent_span
        return self.text[:start] + table + self.text[end:]


@dataclass(frozen=True)
class Definition:
    """A CREATE TABLE, taken apart so that it can be put together in other ways."""

    head: str  # Up to the opening bracket.
    columns: dict[str, str]  # Each column's line, by its name.
    keys: tuple[Key, ...]
    options: str  # From the closing bracket on.

    @classmethod
    def read(cls, shown: str) -> "Definition":
        head, *lines = shown.split("\n")
        indented = takewhile(lambda line: line.startswith(" "), lines)
        body = [line.strip().removesuffix(",") for line in indented]
        columns = {tokens(line)[0].text: line for line in body if line.startswith("`")}
        keys = tuple(Key.read(line) for line in body if not line.startswith("`"))
        return cls(head, columns, keys, "\n".join(lines[len(body) :]))

    def create(self, without: Collection[Key] = (), parents: Mapping[Key, str] | None = None) -> str:
        """The CREATE TABLE, less some keys. `parents` gives other tables for some foreign keys to refer to."""
        lines = list(self.columns.values())
        for key in self.keys:
            if key not in without:
                lines.append(key.referring_to(parents[key]) if parents and key in parents else key.text)
        body = ",\n".join(f"  {line}" for line in lines)
        return f"{self.head}\n{body}\n{self.options}"

    def of_kind(self, *kinds: str) -> list[Key]:
        return [key for key in self.keys if key.kind in kinds]

    def sources(self, columns: Collection[str]) -> tuple[str, ...]:
        """These columns, with each generated one replaced by those that it is computed from."""
        sources: list[str] = []
        for name in columns:
            if name in self.columns:
                # The only other names on a column's line are those in its expression.
                computed_from = _names(tokens(self.columns[name]))[1:]
                sources += self.sources(computed_from) if computed_from else [name]
        return tuple(dict.fromkeys(sources))

    def option(self, name: str) -> str:
        """The value of a table option such as ENGINE, or the empty string."""
        found = tokens(self.options)
        return next((found[index + 2].text for index, token in enumerate(found[:-2]) if token.key == name), "")

    @property
    def is_partitioned(self) -> bool:
        return any(token.key == "PARTITION" for token in tokens(self.options))

    @property
    def constrained(self) -> set[str]:
        """The columns whose values a CHECK or the partitioning restricts."""
        mentioned = [name for key in self.of_kind("CHECK") for name in key.columns]
        if self.is_partitioned:
            mentioned += [token.text for token in tokens(self.options)]
        return set(self.sources(mentioned))

    def keyless(self, name: str) -> str:
        """A CREATE for a table that takes the same values, but checks no row against another.

        The table is temporary, unless it is partitioned, which a temporary table cannot be.
        """
        lines = [_without_auto_increment(line) for line in self.columns.values()]
        lines += [key.text for key in self.of_kind("CHECK")]
        if self.is_partitioned:
            return f"CREATE TABLE {name} ({', '.join(lines)}{self.options}"
        lines.append("_mysqllab BIGINT AUTO_INCREMENT PRIMARY KEY")  # Some servers insist on a primary key.
        options = [f"{option}={self.option(option)}" for option in ("CHARSET", "COLLATE") if self.option(option)]
        return f"CREATE TEMPORARY TABLE {name} ({', '.join(lines)}) {' '.join(options)}"


def _without_auto_increment(line: str) -> str:
    """A column's line with a default in the place of AUTO_INCREMENT, which needs a key."""
    for token in tokens(line):
        if token.key == "AUTO_INCREMENT":
            return f"{line[: token.start]}DEFAULT 1{line[token.end :]}"
    return line
