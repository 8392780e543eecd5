"""A table's definition as SHOW CREATE TABLE prints it: one column, key or constraint on each line."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import takewhile

from mysqllab.sql.tokens import NAME, Token, key_at, outermost, tokens

_KINDS = ("PRIMARY", "UNIQUE", "FULLTEXT", "SPATIAL", "FOREIGN", "CHECK", "KEY")


def _names(found: list[Token]) -> tuple[str, ...]:
    return tuple(token.text for token in found if token.key == NAME)


def _bracket(found: list[Token], start: int = 0) -> list[Token]:
    """What stands in the first pair of brackets from `start` on."""
    edges = [index for index in outermost(found, start) if found[index].key in ("(", ")")]
    return found[edges[0] + 1 : edges[1]]


@dataclass(frozen=True)
class Key:
    """An index or a constraint."""

    text: str
    kind: str
    columns: tuple[str, ...]
    prefixes: tuple[int, ...] = ()  # for each column, or 0 where all of it counts
    is_plain: bool = True  # with no expression among its parts
    parent: tuple[str, ...] = ()  # the table that it refers to, after any schema
    parent_columns: tuple[str, ...] = ()
    parent_span: tuple[int, int] = (0, 0)  # in the text

    @classmethod
    def read(cls, text: str) -> "Key":
        found = tokens(text)
        kind = next(token.key for token in found if token.key in _KINDS)
        parts = _bracket(found)
        places = [index for index, token in enumerate(parts) if token.key == NAME]
        is_plain = not any(t.key == "(" and key_at(parts, index - 1) != NAME for index, t in enumerate(parts))
        prefixes = (int(parts[at + 2].text) if is_plain and key_at(parts, at + 1) == "(" else 0 for at in places)
        if kind != "FOREIGN":
            return cls(text, kind, _names(parts), tuple(prefixes), is_plain)
        start = [token.key for token in found].index("REFERENCES") + 1
        parent = list(takewhile(lambda token: token.key != "(", found[start:]))
        span = parent[0].start, parent[-1].end
        return cls(
            text, kind, _names(parts), tuple(prefixes), True, _names(parent), _names(_bracket(found, start)), span
        )

    @property
    def is_unique(self) -> bool:
        return self.kind in ("PRIMARY", "UNIQUE")

    @property
    def is_index(self) -> bool:
        return self.kind not in ("FOREIGN", "CHECK")

    def referring_to(self, table: str) -> str:
        return self.text[: self.parent_span[0]] + table + self.text[self.parent_span[1] :]


@dataclass(frozen=True)
class Definition:
    head: str  # up to the opening bracket
    columns: dict[str, str]  # each one's line, by name
    keys: tuple[Key, ...]
    options: str  # from the closing bracket on

    @classmethod
    def read(cls, shown: str) -> "Definition":
        head, *lines = shown.split("\n")
        body = [line.strip().removesuffix(",") for line in takewhile(lambda line: line.startswith(" "), lines)]
        columns = {tokens(line)[0].text: line for line in body if line.startswith("`")}
        keys = tuple(Key.read(line) for line in body if not line.startswith("`"))
        return cls(head, columns, keys, "\n".join(lines[len(body) :]))

    def create(self, without: Collection[Key] = (), parents: Mapping[Key, str] | None = None) -> str:
        """`parents` gives other tables for some foreign keys to refer to."""
        kept = [key for key in self.keys if key not in without]
        keys = [key.referring_to(parents[key]) if parents and key in parents else key.text for key in kept]
        return "\n".join([self.head, ",\n".join(f"  {line}" for line in [*self.columns.values(), *keys]), self.options])

    def of_kind(self, *kinds: str) -> list[Key]:
        return [key for key in self.keys if key.kind in kinds]

    def sources(self, columns: Collection[str]) -> tuple[str, ...]:
        """These columns, with each generated one replaced by those that it is computed from."""
        found = ((name, _names(tokens(self.columns[name]))[1:]) for name in columns if name in self.columns)
        return tuple(dict.fromkeys(own for name, used in found for own in (self.sources(used) if used else [name])))

    def option(self, name: str) -> str:
        found = tokens(self.options)
        return next((found[at + 2].text for at, token in enumerate(found[:-2]) if token.key == name), "")

    @property
    def is_partitioned(self) -> bool:
        return any(token.key == "PARTITION" for token in tokens(self.options))

    @property
    def constrained(self) -> set[str]:
        """The columns whose values a CHECK or the partitioning restricts."""
        words = {token.text for token in tokens(self.options)} if self.is_partitioned else set()
        return set(self.sources([*words, *(name for key in self.of_kind("CHECK") for name in key.columns)]))

    def keyless(self, name: str) -> str:
        """A table that takes the same values, and checks no row against another. Temporary, where it can be."""
        lines = [_without_counter(line) for line in self.columns.values()]
        lines += [key.text for key in self.of_kind("CHECK")]
        if self.is_partitioned:
            return f"CREATE TABLE {name} ({', '.join(lines)}{self.options}"
        text = [f"{name}={value}" for name in ("CHARSET", "COLLATE") if (value := self.option(name))]
        own_key = "_mysqllab BIGINT AUTO_INCREMENT PRIMARY KEY"  # some servers insist on one
        return f"CREATE TEMPORARY TABLE {name} ({', '.join([*lines, own_key])}) {' '.join(text)}"


def _without_counter(line: str) -> str:
    token = next((token for token in tokens(line) if token.key == "AUTO_INCREMENT"), None)
    return f"{line[: token.start]}DEFAULT 1{line[token.end :]}" if token else line
