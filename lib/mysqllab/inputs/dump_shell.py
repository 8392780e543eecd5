"""A folder that MySQL Shell wrote with util.dumpInstance, util.dumpSchemas or util.dumpTables.

@.json, @.done.json         the list of schemas, and what was written in the end
db.json, db.sql             a schema's list of tables and views, and its definition with its routines and events
db@t.json, db@t.sql         the format of a table's rows, and its definition
db@t@0.tsv.zst              a chunk of its rows; the last one is named like db@t@@7.tsv.zst
db@t.triggers.sql           its triggers
db@v.pre.sql, db@v.sql      a stand-in for a view, which other views can refer to, and the view itself
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from pymysql.converters import escape_string

from mysqllab.connection.session import quoted
from mysqllab.errors import BadInput
from mysqllab.inputs.dump_parts import COMPRESSED, Folder, Part
from mysqllab.inputs.files import chunks

_START = "@.json"
_END = "@.done.json"
_DECODERS = {"FROM_BASE64", "UNHEX"}
_STAGES = ("schemas", "tables", "stand-ins", "rows", "histograms", "views", "triggers")

type _Json = dict[str, Any]


def wrote(folder: Folder) -> bool:
    return any(name.startswith("@.") for name in folder.files)


def parts(folder: Folder) -> Iterator[Part]:
    if not folder.get(_END):
        raise folder.unfinished(f"it has no {_END}, which MySQL Shell writes last")
    try:
        staged = list(_Reader(folder).staged_parts())
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise BadInput(
            f"The .json files in {folder.path} are not as MySQL Shell writes them ({error!r}). Make the dump again."
        ) from None
    staged.sort(key=lambda each: _STAGES.index(each[0]))
    return (part for _, part in staged)


class _Reader:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._dump = self._json(_START)
        self._chunk_bytes: dict[str, int] = self._json(_END).get("chunkFileBytes", {})
        self._character_set: str = self._dump.get("defaultCharacterSet", "utf8mb4")
        settings = f"SET NAMES {quoted(self._character_set)}, foreign_key_checks = 0"
        settings += ", sql_mode = 'NO_AUTO_VALUE_ON_ZERO'"
        if self._dump.get("tzUtc"):
            settings += ", time_zone = '+00:00'"
        self._settings = (settings.encode(),)

    def _json(self, name: str) -> _Json:
        try:
            return dict(json.loads(b"".join(chunks(self._folder.require(name)))))
        except ValueError:
            raise self._folder.incomplete(f"{name} is cut off or damaged") from None

    def _script(self, name: str, schema: str) -> Part:
        return Part(self._folder.require(name), schema, self._settings)

    def staged_parts(self) -> Iterator[tuple[str, Part]]:
        """Yields each part with its stage."""
        for schema in self._dump["schemas"]:
            stem = self._dump["basenames"][schema]
            listing = self._json(f"{stem}.json")
            if listing.get("includesDdl", True):
                yield "schemas", self._script(f"{stem}.sql", schema)
            for name in (f"{stem}.libraries.sql", f"{stem}.routines.sql", f"{stem}.events.sql"):
                if listing.get("multifileDdl") and self._folder.get(name):
                    yield "schemas", self._script(name, schema)
            for table in listing["tables"]:
                yield from self._table_parts(schema, table, listing)
            for view in listing.get("views", []):
                view_stem = listing["basenames"][view]
                yield "stand-ins", self._script(f"{view_stem}.pre.sql", schema)
                yield "views", self._script(f"{view_stem}.sql", schema)

    def _table_parts(self, schema: str, table: str, listing: _Json) -> Iterator[tuple[str, Part]]:
        stem = listing["basenames"][table]
        about = listing  # In a dump without rows, early versions give a table no .json of its own.
        if listing.get("includesData", True) or self._folder.get(f"{stem}.json"):
            about = self._json(f"{stem}.json")
        if about.get("includesDdl", True):
            yield "tables", self._script(f"{stem}.sql", schema)
        if about.get("includesData", True):
            load = self._load_statement(table, about["options"])
            partitions = about.get("basenames") or {"": stem}
            for partition_stem in partitions.values():
                for file in self._chunk_files(partition_stem, about.get("extension", "tsv")):
                    yield "rows", Part(file, schema, self._settings, table, statement=load, data=file)
            for histogram in about.get("histograms", []):
                update = f"UPDATE HISTOGRAM ON {quoted(histogram['column'])} WITH {histogram['buckets']:d} BUCKETS"
                analyze = f"/*!80003 ANALYZE LOCAL TABLE {quoted(table)} {update} */"
                yield "histograms", replace(self._script(f"{stem}.json", schema), statement=analyze.encode())
        if about.get("triggers") or self._folder.get(f"{stem}.triggers.sql"):
            yield "triggers", self._script(f"{stem}.triggers.sql", schema)

    def _chunk_files(self, stem: str, extension: str) -> Iterator[Path]:
        if self._folder.get(f"{stem}.{extension}"):  # The table was not cut into chunks.
            yield self._whole(f"{stem}.{extension}")
            return
        for number in count():
            last = f"{stem}@@{number}.{extension}"
            if self._folder.get(last) or last in self._chunk_bytes:
                yield self._whole(last)
                return
            yield self._whole(f"{stem}@{number}.{extension}")

    def _whole(self, name: str) -> Path:
        """A compressed file shows by itself that it was cut off, unless it is empty. Any other needs this check."""
        file = self._folder.require(name)
        size = file.stat().st_size
        is_compressed = file.suffix in COMPRESSED
        if (size == 0 or not is_compressed) and size < self._chunk_bytes.get(name, 0):
            raise self._folder.incomplete(f"{name} is cut off")
        return file

    def _load_statement(self, table: str, options: _Json) -> bytes:
        """The LOAD DATA for a table's chunks. Binary columns are in base64 or hex, and go through a variable."""
        targets = []
        decodings = []
        for number, column in enumerate(options["columns"]):
            decoder = options.get("decodeColumns", {}).get(column)
            if not decoder:
                targets.append(quoted(column))
                continue
            if decoder not in _DECODERS:
                raise ValueError(f"an unknown encoding of the column {column}")
            targets.append(f"@encoded{number}")
            decodings.append(f"{quoted(column)} = {decoder}(@encoded{number})")

        def text(option: str, default: str) -> str:
            return f"'{escape_string(options.get(option, default))}'"

        optionally = "OPTIONALLY " if options.get("fieldsOptionallyEnclosed") else ""
        clauses = [
            f"LOAD DATA LOCAL INFILE 'rows' INTO TABLE {quoted(table)}",
            f"CHARACTER SET {quoted(options.get('defaultCharacterSet') or self._character_set)}",
            f"FIELDS TERMINATED BY {text('fieldsTerminatedBy', '\t')}",
            f"{optionally}ENCLOSED BY {text('fieldsEnclosedBy', '')} ESCAPED BY {text('fieldsEscapedBy', '\\')}",
            f"LINES TERMINATED BY {text('linesTerminatedBy', '\n')}",
            f"({', '.join(targets)})",
        ]
        if decodings:
            clauses.append(f"SET {', '.join(decodings)}")
        return " ".join(clauses).encode()
