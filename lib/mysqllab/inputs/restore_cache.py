"""Reusing the data directory of an earlier restore, when a new restore would give the same one."""

import hashlib
import shutil
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

import mysqllab
from mysqllab.errors import LabError
from mysqllab.inputs.dump_formats import files_of
from mysqllab.inputs.restore import Database, restore
from mysqllab.servers import cache, upkeep
from mysqllab.servers.base import Server
from mysqllab.servers.workspace import home
from mysqllab.views.progress import Progress

WORTH_KEEPING_SECONDS = 3  # A quicker restore costs no more than the restart that reusing it takes.
_SPARE_BYTES = 2**30
_BLOCK_BYTES = 2**20


def restore_or_reuse(server: Server, paths: list[Path], schema: str, skip_refused: bool = False) -> Database:
    """As `restore`. A server that is still as it started may be restarted, to take or to leave a copy of its data."""
    identity = server.pristine_identity() if cache.cap_bytes() else None
    if identity is None:
        return restore(server, paths, schema, skip_refused)
    request = repr([identity, schema, skip_refused])
    key = _key(request, paths)
    database = _reuse(server, key)
    if not database:
        started_at = time.monotonic()
        database = restore(server, paths, schema, skip_refused)
        was_slow = time.monotonic() - started_at >= WORTH_KEEPING_SECONDS
        if not was_slow or database.reads_clock or not _has_room(server, database):
            return database
        if _key(request, paths) != key:  # A file changed while it was read.
            return database
        if _keep(server, key, database):
            database = replace(database, cache="kept")
    upkeep.warm(server)  # A restore would have left the tables in the buffer pool.
    return database


def _key(request: str, paths: list[Path]) -> str:
    """A hash of all that shapes the restore. That includes this library's code, which decides what is sent."""
    key = hashlib.sha256(request.encode())
    for source in sorted(Path(mysqllab.__file__).parent.rglob("*.py")):
        key.update(source.read_bytes())
    files = files_of(paths)
    with Progress("looking at the dump", sum(file.stat().st_size for _, file in files)) as progress:
        for role, file in files:
            key.update(repr([role, _digest(file, progress)]).encode())
    return key.hexdigest()


def _digest(file: Path, progress: Progress) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as contents:
        while block := contents.read(_BLOCK_BYTES):
            digest.update(block)
            progress.advance(len(block))
    return digest.hexdigest()


def _reuse(server: Server, key: str) -> Database | None:
    with cache.reading(key) as entry:
        if not entry:
            return None
        try:
            with Progress("copying the dump as it was restored before", 1):
                server.replace_data(entry.image)
        except LabError:  # The copy is damaged. The restore that follows takes its place.
            server.replace_data(None)
            return None
    notes = entry.notes
    tables = pd.DataFrame(notes["tables"], columns=notes["columns"])
    return Database(
        notes["schema"], tuple(notes["schemas"]), tables, notes["left_out"], notes["refused"], cache="reused"
    )


def _has_room(server: Server, database: Database) -> bool:
    """Whether a copy fits under the cap, and leaves room on the disk for the copies that the run itself makes."""
    estimate = max(upkeep.data_bytes(server), database.tables[["data_bytes", "index_bytes"]].sum().sum())
    free_bytes = min(shutil.disk_usage(home()).free, (server.free_bytes or 0) - estimate)
    return bool(estimate <= cache.cap_bytes() and 5 * estimate + _SPARE_BYTES <= free_bytes)


def _keep(server: Server, key: str, database: Database) -> bool:
    notes: dict[str, Any] = {
        "schema": database.schema,
        "schemas": database.schemas,
        "columns": list(database.tables.columns),
        "tables": database.tables.to_numpy().tolist(),
        "left_out": database.left_out,
        "refused": database.refused,
    }
    with Progress("keeping the restored dump for the next run", 1):
        image = server.save_image()
        is_kept = False
        with suppress(OSError):  # The run does not need the cache.
            is_kept = cache.keep(key, cache.Entry(image, notes))
        shutil.rmtree(image, ignore_errors=True)
    return is_kept
