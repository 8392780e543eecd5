"""Which indexes a statement suggests, which of them a table can take, and which ones a table must keep."""

import re
import zlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from mysqllab.connection import catalog
from mysqllab.connection.catalog import Column, Index, IndexPart
from mysqllab.connection.session import Session
from mysqllab.inputs.sql.fingerprint import as_text
from mysqllab.studies.indexes.columns import Key, Name, Use, uses_in
from mysqllab.studies.replay.tally import Sample

_STRING_TYPES = ("char", "text", "binary", "blob")  # how their names end
_UNINDEXABLE_TYPES = ("json", "vector", "geom", "point", "linestring", "polygon")  # how their names start
_MOST_PARTS = 16
_LONGEST_NAME = 64
_PREFIX_CHARACTERS = 100
_BYTES_PER_CHARACTER = 4
_WIDEST_NUMBER = 30  # bytes, of the longest DECIMAL
_INNODB_KEY_BYTES = 3072
_OLD_FORMAT_PART_BYTES = 767
_MYISAM_KEY_BYTES = 1000


# Notebook 15 shows this function, so that its reader can change it.
def proposals(use: Use) -> Iterator[list[Key]]:
    """Lists of columns, the likeliest first."""
    # Each equality gets a turn in front, since another query may need just that one.
    rotations = [use.equal[n:] + use.equal[:n] for n in range(len(use.equal))] or [[]]
    from_joins = [[column, *use.equal] for column in use.joined]
    tails = [[column] for column in use.ranges] + [use.order, []]
    for lead in rotations + from_joins:
        for tail in tails:
            yield lead + tail
            if lead + tail and len(use.read) <= 5:
                yield [*lead, *tail, *use.read]  # a covering index
    for column in use.equal + use.joined + use.ranges:
        yield [column]


def table_of(index: Index) -> Name:
    return index.schema.lower(), index.table.lower()


def serves(index: Index, other: Index) -> bool:
    """Whether `index` can do all that `other` can, because it starts with the same parts."""
    is_usable = index.type == "BTREE" and index.visible
    return is_usable and table_of(index) == table_of(other) and index.parts[: len(other.parts)] == other.parts


@dataclass
class _Definition:
    """One table, with all that bears on its indexes."""

    table: catalog.Table
    columns: dict[str, Column]  # by name, in lower case
    indexes: list[Index]
    # For each foreign key and AUTO_INCREMENT column, the columns with which some index has to start.
    required: list[tuple[str, ...]] = field(default_factory=list)


class Schema:
    """The tables and views of some schemas, as they were when this was made."""

    def __init__(self, db: Session, schemas: Collection[str]) -> None:
        self._tables: dict[Name, _Definition] = {}
        for table in catalog.tables(db, *schemas):
            columns = {column.name.lower(): column for column in catalog.columns(db, table.name, table.schema)}
            indexes = catalog.indexes(db, table.name, table.schema)
            counters: list[tuple[str, ...]] = [(name,) for name in columns if columns[name].is_auto_increment]
            self._tables[table.schema.lower(), table.name.lower()] = _Definition(table, columns, indexes, counters)
        for key in catalog.foreign_keys(db, *schemas):
            self._require(key.schema, key.table, key.columns)
            self._require(key.parent_schema, key.parent_table, key.parent_columns)

        self._views = {(view.schema.lower(), view.name.lower()): view.body for view in catalog.views(db, *schemas)}
        self._is_text = {
            name: {key: column.data_type.endswith(("char", "text")) for key, column in definition.columns.items()}
            for name, definition in self._tables.items()
        }
        # Descending and functional indexes came with 8.0.
        self._has_modern_indexes = not db.value("SELECT @@version").startswith("5.")
        self._innodb_key_bytes = min(_INNODB_KEY_BYTES, db.value("SELECT @@innodb_page_size") * 3 // 16)
        self._taken_names = {(index.schema, index.name.lower()) for index in self.existing()}
        self._candidates: dict[tuple[Name, tuple[IndexPart, ...]], Index] = {}

    def _require(self, schema: str, table: str, columns: tuple[str, ...]) -> None:
        definition = self._tables.get((schema.lower(), table.lower()))
        if definition:
            definition.required.append(columns)

    def existing(self, table: Name | None = None) -> list[Index]:
        """The indexes of one table, or of all."""
        if table:
            return self._tables[table].indexes
        return [index for definition in self._tables.values() for index in definition.indexes]

    def uses(self, sample: Sample) -> list[Use]:
        """How a statement uses each of its tables. This raises `Unreadable` if that cannot be told."""
        return uses_in(as_text(sample.statement.sql), sample.statement.schema, self._is_text, self._views)

    def candidate(self, table: Name, keys: Iterable[Key]) -> Index | None:
        """An index on as many of the keys as fit. It is None if none fits, or if the table has no need of it."""
        definition = self._tables[table]
        parts = _without_primary_key(self._fitting_parts(definition, keys), definition)
        unnamed = Index(definition.table.schema, definition.table.name, parts, name="")
        is_served = any(serves(index, unnamed) for index in definition.indexes)
        extends_unique_key = any(index.unique and serves(unnamed, index) for index in definition.indexes)
        if not parts or is_served or extends_unique_key:
            return None
        if (table, parts) not in self._candidates:
            self._candidates[table, parts] = Index(unnamed.schema, unnamed.table, parts, self._new_name(unnamed))
        return self._candidates[table, parts]

    def _byte_limits(self, table: catalog.Table) -> tuple[int, int]:
        """The most bytes of one part of a key, and of a whole key."""
        if table.engine != "InnoDB":
            return _MYISAM_KEY_BYTES, _MYISAM_KEY_BYTES
        if table.row_format in ("Compact", "Redundant"):
            return _OLD_FORMAT_PART_BYTES, self._innodb_key_bytes
        return self._innodb_key_bytes, self._innodb_key_bytes

    def _fitting_parts(self, definition: _Definition, keys: Iterable[Key]) -> tuple[IndexPart, ...]:
        """The keys up to the first that the server cannot index. Long text is cut to a prefix."""
        most_part_bytes, bytes_left = self._byte_limits(definition.table)
        parts = []
        for part in _distinct_parts(keys)[:_MOST_PARTS]:
            if part.expression:
                if not self._has_modern_indexes:
                    break
                parts.append(part)  # Only the server knows its width, and refuses the index if it is too wide.
                continue
            column = definition.columns[part.column]
            prefix, width = _prefix_and_width(column, min(most_part_bytes, bytes_left))
            is_indexable = not column.data_type.removeprefix("multi").startswith(_UNINDEXABLE_TYPES)
            if width > bytes_left or prefix == 0 or not is_indexable:
                break
            parts.append(IndexPart(column.name, prefix, part.descending and self._has_modern_indexes))
            bytes_left -= width
        return tuple(parts)

    def _new_name(self, index: Index) -> str:
        """A name that no other index in the schema has. MySQL asks that only of a table, but Django of a schema."""
        words = [index.table, "by"]
        for part in index.parts:
            words += re.findall(r"\w+", part.expression or part.column)
            if part.descending:
                words.append("desc")
        plain_name = "_".join(words).lower()
        name = plain_name
        checksum = zlib.crc32(repr((index.table, index.parts)).encode())
        while len(name) > _LONGEST_NAME or (index.schema, name) in self._taken_names:
            name = f"{plain_name[: _LONGEST_NAME - 9]}_{checksum:08x}"
            checksum = zlib.crc32(name.encode())
        self._taken_names.add((index.schema, name))
        return name

    def is_needed(self, index: Index, dropped: Collection[Index]) -> bool:
        """Whether a constraint would lose its index, if this one went as well as those already `dropped`."""
        if index.unique:
            return True
        definition = self._tables[table_of(index)]
        remaining = [other for other in definition.indexes if other.is_plain and other not in (index, *dropped)]
        for columns in definition.required:
            if _starts_with(index, columns) and not any(_starts_with(other, columns) for other in remaining):
                return True
        return False


def _distinct_parts(keys: Iterable[Key]) -> list[IndexPart]:
    """Each column or expression once, with the direction that it has at its first mention."""
    parts: dict[tuple[str, str], IndexPart] = {}
    for key in keys:
        part = IndexPart(key) if isinstance(key, str) else key
        part = part._replace(column=part.column.lower())
        parts.setdefault((part.column, part.expression), part)
    return list(parts.values())


def _prefix_and_width(column: Column, most_bytes: int) -> tuple[int | None, int]:
    """The characters to index, or None for all of them, and the bytes that the column then takes in a key."""
    if not column.data_type.endswith(_STRING_TYPES):
        return None, _WIDEST_NUMBER
    width = column.octets or 0
    if width <= most_bytes and not column.data_type.endswith(("text", "blob")):
        return None, width
    prefix = min(_PREFIX_CHARACTERS, (column.length or 0) // _BYTES_PER_CHARACTER)
    return prefix, prefix * _BYTES_PER_CHARACTER


def _without_primary_key(parts: tuple[IndexPart, ...], definition: _Definition) -> tuple[IndexPart, ...]:
    """InnoDB puts the primary key at the end of each index anyway."""
    for index in definition.indexes:
        is_clustered = index.name == "PRIMARY" and definition.table.engine == "InnoDB"
        if is_clustered and parts[-len(index.parts) :] == index.parts:
            return parts[: -len(index.parts)]
    return parts


def _starts_with(index: Index, columns: tuple[str, ...]) -> bool:
    """Whether these columns lead the index in full. A prefix cannot serve a constraint."""
    leading = [(part.column.lower(), part.length) for part in index.parts[: len(columns)]]
    return leading == [(column.lower(), None) for column in columns]
