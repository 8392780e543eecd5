"""A statement that changes one table, read far enough to follow its columns and to write it in other ways."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from mysqllab.inputs.sql.script import Statement
from mysqllab.sql.grammar import subject
from mysqllab.sql.tokens import NAME, STRING, Token, key_at, outermost
from mysqllab.studies.migrations.names import (
    TableName,
    assigned_columns,
    assignment_targets,
    name_length,
    parts_between,
    position_of,
    table_name,
    words_in,
)

_OPTION_VALUES = {
    "ALGORITHM": ("DEFAULT", "INSTANT", "INPLACE", "COPY"),
    "LOCK": ("DEFAULT", "NONE", "SHARED", "EXCLUSIVE"),
}
_KEY_WORDS = ("INDEX", "KEY", "PRIMARY", "FOREIGN", "CHECK", "CONSTRAINT")
# Clauses that start with one of these words leave the values of the existing columns alone.
_HARMLESS_CLAUSES = ("ADD", "ALTER", "RENAME", "COMMENT", "AUTO_INCREMENT", "FORCE", "DISABLE", "ENABLE")
_MODIFIERS = ("LOW_PRIORITY", "QUICK", "IGNORE")
_NO_ALIAS = ("", "ON", "USING", "USE", "FORCE", "IGNORE", "PARTITION", "INNER", "CROSS", "LEFT", "RIGHT", "NATURAL")


@dataclass(frozen=True)
class SchemaChange:
    """An ALTER TABLE, CREATE INDEX or DROP INDEX."""

    table: TableName
    head: str  # what stands before the table's name
    written_table: str  # its name as it is written
    tail: str  # what follows, with no ALGORITHM, LOCK or comment
    words: frozenset[str]
    algorithm: str = ""  # if the statement asks for one
    lock: str = ""
    keeps_values: bool = True  # it only adds, renames, or drops keys
    renamed_columns: dict[str, str] = field(default_factory=dict)  # the new names, by the old ones in lower case
    dropped_columns: frozenset[str] = frozenset()  # in lower case
    renamed_to: TableName | None = None
    foreign_key_clauses: tuple[str, ...] = ()  # those that add a foreign key
    other_clauses: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        return f"{self.head} {self.written_table} {self.tail}".strip()

    def using(self, algorithm: str, lock: str = "") -> str:
        """The statement with this ALGORITHM and LOCK spelt out."""
        options = [f"ALGORITHM={algorithm}"]
        if lock:
            options.append(f"LOCK={lock}")
        if not self.head.upper().startswith("ALTER"):
            return " ".join([self.text, *options])
        # The options go first, since nothing may follow a clause on partitions. Two of those take no comma before them.
        separator = ", "
        if not self.tail or self.tail.upper().startswith(("PARTITION", "REMOVE")):
            separator = " "
        return f"{self.head} {self.written_table} {', '.join(options)}{separator}{self.tail}".strip()

    def only(self, clauses: tuple[str, ...]) -> "SchemaChange":
        """An ALTER of the same table with just these clauses."""
        return replace(self, tail=", ".join(clauses))

    def new_name(self, column: str) -> str | None:
        """What a column is called afterwards, or None if it is dropped. A later ADD of its name is another column."""
        if column.lower() in self.dropped_columns:
            return None
        return self.renamed_columns.get(column.lower(), column)


@dataclass(frozen=True)
class RowChange:
    """An UPDATE or DELETE that changes the rows of one table. It may join others to find them."""

    table: TableName
    verb: str
    head: str  # all that stands before WHERE
    written_table: str  # its name as it is written
    alias: str  # how the statement's expressions refer to the table
    source: str  # the table and any that it joins, as they would follow FROM
    condition: str
    joins: bool
    words: frozenset[str]
    assigned: frozenset[str]  # columns, in lower case
    pinned: frozenset[str]  # columns that the condition holds to values which it lists, in lower case

    @property
    def text(self) -> str:
        if not self.condition:
            return self.head
        return f"{self.head} WHERE {self.condition}"

    def within(self, further: str) -> str:
        """The statement for only those of its rows that meet a further condition."""
        if not self.condition:
            return f"{self.head} WHERE {further}"
        return f"{self.head} WHERE ({self.condition}) AND {further}"

    def select(self, columns: str) -> str:
        """A SELECT of the rows that the statement finds."""
        if not self.condition:
            return f"SELECT {columns} FROM {self.source}"
        return f"SELECT {columns} FROM {self.source} WHERE {self.condition}"


type Change = SchemaChange | RowChange


def parse_change(statement: Statement, default_schema: str) -> Change | None:
    """Return None for any other statement, and for one that changes several tables or has a LIMIT."""
    tokens = statement.tokens
    verb = key_at(tokens, 0)
    if verb in ("UPDATE", "DELETE"):
        return _row_change(statement.text, tokens, default_schema)
    object_type = key_at(tokens, subject(tokens))
    if verb == "ALTER" and object_type == "TABLE":
        name_start = subject(tokens) + 1
    elif verb in ("CREATE", "DROP") and object_type == "INDEX":
        name_start = position_of(tokens, "ON") + 1
    else:
        return None
    if name_start >= len(tokens):
        return None
    return _schema_change(statement.text, tokens, name_start, default_schema)


def _written(sql: str, tokens: list[Token]) -> str:
    """The tokens as they stand in the SQL, with one space in place of any comments and white space between two."""
    text = ""
    for index, token in enumerate(tokens):
        if index and tokens[index - 1].end < token.start:
            text += " "
        text += sql[token.start : token.end]
    return text


def _schema_change(sql: str, tokens: list[Token], name_start: int, default_schema: str) -> SchemaChange:
    name_end = name_start + name_length(tokens[name_start:])
    algorithm, tail = _take_option(tokens[name_end:], "ALGORITHM")
    lock, tail = _take_option(tail, "LOCK")
    change = SchemaChange(
        table=table_name(tokens[name_start:], default_schema),
        head=_written(sql, tokens[:name_start]),
        written_table=_written(sql, tokens[name_start:name_end]),
        tail=_written(sql, tail),
        words=words_in(tail),
        algorithm=algorithm,
        lock=lock,
    )
    if tokens[0].key != "ALTER":
        return change
    clauses = parts_between(tail, ",")
    return replace(
        change,
        keeps_values=all(map(_keeps_values, clauses)),
        renamed_columns=_renamed_columns(clauses),
        dropped_columns=frozenset(filter(None, map(_dropped_column, clauses))),
        renamed_to=_new_table_name(clauses, default_schema),
        foreign_key_clauses=tuple(_written(sql, clause) for clause in clauses if _adds_foreign_key(clause)),
        other_clauses=tuple(_written(sql, clause) for clause in clauses if not _adds_foreign_key(clause)),
    )


def _take_option(tokens: list[Token], option: str) -> tuple[str, list[Token]]:
    """The value of ALGORITHM or LOCK, which is empty for DEFAULT, and the tokens without that option."""
    for start in outermost(tokens):
        end = start + 2
        if key_at(tokens, start + 1) == "=":
            end += 1
        value = key_at(tokens, end - 1)
        if tokens[start].key != option or value not in _OPTION_VALUES[option]:
            continue
        if key_at(tokens, start - 1) == ",":
            start -= 1
        elif key_at(tokens, end) == ",":
            end += 1
        later_value, rest = _take_option(tokens[:start] + tokens[end:], option)
        return later_value or value.replace("DEFAULT", ""), rest
    return "", tokens


def _keeps_values(clause: list[Token]) -> bool:
    if clause[0].key == "DROP":
        return key_at(clause, 1) in _KEY_WORDS
    # A new primary key makes its columns NOT NULL, and outside strict mode that turns each NULL into a 0.
    # A new ENGINE can follow another table option with no comma between them.
    return clause[0].key in _HARMLESS_CLAUSES and position_of(clause, "PRIMARY", "ENGINE") == len(clause)


def _after_column_word(clause: list[Token]) -> list[Token]:
    """What follows a clause's first word, and the word COLUMN if it is there."""
    if key_at(clause, 1) == "COLUMN":
        return clause[2:]
    return clause[1:]


def _renamed_columns(clauses: list[list[Token]]) -> dict[str, str]:
    """All clauses refer to the old names, so one statement can swap two."""
    new_names = {}
    for clause in clauses:
        names = [token.text for token in _after_column_word(clause)]
        if clause[0].key == "CHANGE" and len(names) >= 2:
            new_names[names[0].lower()] = names[1]
        elif clause[0].key == "RENAME" and key_at(clause, 1) == "COLUMN" and len(names) >= 3:
            new_names[names[0].lower()] = names[2]
    return new_names


def _dropped_column(clause: list[Token]) -> str:
    names = _after_column_word(clause)
    if clause[0].key != "DROP" or not names or key_at(clause, 1) in (*_KEY_WORDS, "PARTITION"):
        return ""
    return names[0].text.lower()


def _new_table_name(clauses: list[list[Token]], default_schema: str) -> TableName | None:
    for clause in reversed(clauses):
        if clause[0].key == "RENAME" and key_at(clause, 1) not in ("COLUMN", "INDEX", "KEY"):
            name = [token for token in clause[1:] if token.key not in ("TO", "AS")]
            if name:
                return table_name(name, default_schema)
    return None


def _adds_foreign_key(clause: list[Token]) -> bool:
    return clause[0].key == "ADD" and position_of(clause, "FOREIGN") < len(clause)


class _TableReference(NamedTuple):
    name: list[Token]
    alias: list[Token]  # the name again, if it has no alias


def _table_references(source: list[Token]) -> list[_TableReference]:
    references = []
    for part in parts_between(source, ",", "JOIN", "STRAIGHT_JOIN"):
        name = part[: name_length(part)]
        rest = [token for token in part[len(name) :] if token.key != "AS"]
        alias = name if key_at(rest, 0) in _NO_ALIAS else rest[:1]
        references.append(_TableReference(name, alias))
    return references


def _source_and_targets(head: list[Token]) -> tuple[list[Token], set[str]]:
    """The tables that an UPDATE or DELETE reads, and the aliases of those that it says it changes."""
    start = 1
    while key_at(head, start) in _MODIFIERS:
        start += 1
    rest = head[start:]
    if head[0].key == "UPDATE":
        qualifiers = {target[-3].text for target in assignment_targets(head) if len(target) >= 3}
        return rest[: position_of(rest, "SET")], qualifiers
    if key_at(rest, 0) != "FROM":  # DELETE a FROM a JOIN b
        separator = position_of(rest, "FROM")
    else:  # DELETE FROM a, or DELETE FROM a USING a JOIN b
        rest = rest[1:]
        separator = position_of(rest, "USING")
        if separator == len(rest):
            return rest, set()
    names = [token for token in rest[:separator] if token.key not in (".", "*")]
    return rest[separator + 1 :], {name[-1].text for name in parts_between(names, ",")}


def _row_change(sql: str, tokens: list[Token], default_schema: str) -> RowChange | None:
    if position_of(tokens, "ORDER", "LIMIT") < len(tokens):
        return None
    where = position_of(tokens, "WHERE")
    source, targets = _source_and_targets(tokens[:where])
    references = _table_references(source)
    changed = [reference for reference in references if not targets or reference.alias[-1].text in targets]
    if len(targets) > 1 or not changed or changed[0].name[0].key == "(":
        return None
    condition = tokens[where + 1 :]
    return RowChange(
        table=table_name(changed[0].name, default_schema),
        verb=tokens[0].key,
        head=_written(sql, tokens[:where]),
        written_table=_written(sql, changed[0].name),
        alias=_written(sql, changed[0].alias),
        source=_written(sql, source),
        condition=_written(sql, condition),
        joins=len(references) > 1,
        words=words_in(tokens),
        assigned=assigned_columns(tokens),
        pinned=_pinned_columns(condition),
    )


def _pinned_columns(condition: list[Token]) -> frozenset[str]:
    """The columns that every matching row must have one of some listed values in, as in `id = 5` or `id IN (5, 6)`."""
    if position_of(condition, "OR", "XOR", "|") < len(condition):
        return frozenset()
    pinned = set()
    for test in parts_between(condition, "AND"):
        operator = position_of(test, "=", "IN")
        column = test[:operator]
        values = test[operator + 1 :]
        is_column = len(column) == 1 or (len(column) == 3 and column[1].key == ".")
        if is_column and values and all(map(_is_part_of_literal, values)):
            pinned.add(column[-1].text.lower())
    return frozenset(pinned)


def _is_part_of_literal(token: Token) -> bool:
    return token.key in (STRING, "(", ")", ",", "-") or (token.key != NAME and token.text.isdigit())
