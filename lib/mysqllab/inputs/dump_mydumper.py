"""A folder that mydumper wrote. Any of its .sql and .dat files may be compressed.

    metadata                            when the dump started and finished; until then it is metadata.partial
    db-schema-create.sql                a schema
    db.t-schema.sql                     a table, or a stand-in for a view
    db.t.sql, db.t.00000.sql            its rows, whole or in chunks
    db.t.00000.dat                      with --load-data or --csv, the rows that the .sql of the same name loads
    db.t-metadata                       its number of rows, which the newest versions put in `metadata`
    db-schema-post.sql                  routines and events
    db.v-schema-view.sql                a view
    db.t-schema-triggers.sql            triggers

Newer versions write `mydumper_0` and the like in place of a name that does not suit a file.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from pymysql.charset import charset_by_name

from mysqllab.inputs.dump import OLD_COLLATION
from mysqllab.inputs.dump_parts import Folder, Part
from mysqllab.inputs.files import chunks
from mysqllab.inputs.sql.splitter import pieces
from mysqllab.sql.tokens import tokens

_SCHEMA = "-schema-create.sql"
_TABLE = "-schema.sql"
_BEFORE_ROWS = (_SCHEMA, "-schema-sequence.sql", _TABLE)
_AFTER_ROWS = ("-schema-post.sql", "-schema-view.sql", "-schema-triggers.sql")
_ROW_COUNT = "-metadata"
_TABLESPACES = "-schema-create-tablespace.sql"

# Older versions set no sql_mode, and a row whose AUTO_INCREMENT column is 0 would get a new id.
_FOR_ROWS = (b"SET foreign_key_checks = 0, sql_mode = 'NO_AUTO_VALUE_ON_ZERO'",)
# The files do not tell the server's version. But from 8.0 on, a definition always names its collation of utf8mb4.
_FOR_TABLES = (*_FOR_ROWS, OLD_COLLATION)

_CHUNK_NUMBER = re.compile(r"\.\d{5,}$")
_ALIAS = re.compile(r"mydumper_\d+")
_COUNTED_TABLE = re.compile(r"^\[`(.+)`\.`(.+)`\]\n(?:[^\[\n].*\n)*?rows *= *(\d+)", re.MULTILINE)


def wrote(folder: Folder) -> bool:
    has_metadata = "metadata" in folder.files or "metadata.partial" in folder.files
    return has_metadata or any(name.endswith(_SCHEMA) for name in folder.files)


def parts(folder: Folder) -> Iterator[Part]:
    metadata = _finished_metadata(folder)
    schemas = {
        name.removesuffix(_SCHEMA): _name_made_by(folder, file, "DATABASE")
        for name, file in folder.files.items()
        if name.endswith(_SCHEMA)
    }
    counts = dict(_row_counts(folder, metadata, schemas))

    def schema_of(stem: str) -> str:
        """A schema's own name may have a dot in it, so the longest one that fits is taken."""
        fitting = [each for each in schemas if f"{stem}.".startswith(f"{each}.")]
        return schemas[max(fitting, key=len)] if fitting else stem.partition(".")[0]

    def definitions(endings: tuple[str, ...], settings: tuple[bytes, ...]) -> Iterator[Part]:
        for ending in endings:
            for name, file in folder.files.items():
                if name.endswith(ending):
                    yield Part(file, schema_of(name.removesuffix(ending)), settings, mend=_mended)

    yield from definitions(_BEFORE_ROWS, _FOR_TABLES)
    filled: dict[str, str] = {}  # the table for each stem
    for name, file in folder.files.items():
        if name.endswith(".sql") and not name.endswith((*_BEFORE_ROWS, *_AFTER_ROWS, _TABLESPACES)):
            stem = _stem_of_chunk(folder, name)
            if stem not in filled:
                filled[stem] = _table_of(folder, stem)
            data = folder.get(name.removesuffix(".sql") + ".dat")
            yield Part(file, schema_of(stem), _FOR_ROWS, filled[stem], table_rows=counts.get(stem, 0), data=data)
    for stem, rows in counts.items():
        if rows and folder.get(stem + _TABLE) and stem not in filled:
            raise folder.incomplete(f"its metadata counts rows in {stem}, and no file has them")
    yield from definitions(_AFTER_ROWS, ())


def _stem_of_chunk(folder: Folder, name: str) -> str:
    """Returns the `db.t` of `db.t.00000.sql`. A table's own name may look like the number of a chunk."""
    stem = name.removesuffix(".sql")
    while not folder.get(stem + _TABLE) and _CHUNK_NUMBER.search(stem):
        stem = stem.rpartition(".")[0]
    return stem


def _table_of(folder: Folder, stem: str) -> str:
    name = stem.partition(".")[2] or stem
    if _ALIAS.fullmatch(name) and (definition := folder.get(stem + _TABLE)):
        return _name_made_by(folder, definition, "TABLE")
    return name


def _finished_metadata(folder: Folder) -> str:
    file = folder.get("metadata")
    if not file:
        raise folder.unfinished("it has no file named metadata, which mydumper writes last")
    metadata = b"".join(chunks(file)).decode(errors="replace")
    if "Finished dump at" not in metadata:
        raise folder.unfinished("its metadata has no line “Finished dump at”")
    return metadata


def _row_counts(folder: Folder, metadata: str, schemas: dict[str, str]) -> Iterator[tuple[str, int]]:
    """Yields the stem of a table's files, and the number of rows that were written to them."""
    in_file_names = {schema: stem for stem, schema in schemas.items()}  # Some versions count under the real name.
    for schema, table, rows in _COUNTED_TABLE.findall(metadata):
        yield f"{in_file_names.get(schema, schema)}.{table}", int(rows)
    for name, file in folder.files.items():
        if name.endswith(_ROW_COUNT) and (count := b"".join(chunks(file)).strip()).isdigit():
            yield name.removesuffix(_ROW_COUNT), int(count)


def _name_made_by(folder: Folder, file: Path, what: str) -> str:
    """Returns the name in the file's CREATE DATABASE or CREATE TABLE."""
    for piece in pieces(chunks(file), file):
        found = tokens(piece.code.decode(errors="replace"))
        words = [token for token in found if token.key not in ("IF", "NOT", "EXISTS")]
        if len(words) > 2 and (words[0].key, words[1].key) == ("CREATE", what):
            return words[2].text
    raise folder.incomplete(f"{file.name} is cut off")


def _mended(code: bytes) -> bytes:
    """Corrects what mydumper says about the character set of a definition."""
    # A definition is in UTF-8. Read as binary, the labels of a Latin-1 ENUM would be garbled.
    if re.fullmatch(rb"/\*!40101 SET NAMES binary ?\*/", code):
        return b"SET NAMES utf8mb4"
    # MySQL 8.4 lists routines with one more column than older versions of mydumper expect. They then write the
    # routine's comment for its character set, and its character set for its collation.
    setting = re.fullmatch(rb"SET (character_set_client|character_set_results|collation_connection) = ([^@]*)", code)
    if not setting:
        return code
    is_character_set = charset_by_name(setting[2].decode(errors="replace")) is not None
    if setting[1] == b"collation_connection":
        return b"SET NAMES " + setting[2] if is_character_set and setting[2] != b"binary" else code
    return code if is_character_set else b""
