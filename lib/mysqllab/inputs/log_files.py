"""The files of a log: which they are, which format each one has, and in which order they are read."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from mysqllab.errors import BadInput
from mysqllab.inputs.files import chunks, paths_in
from mysqllab.inputs.log_clouds import STARTS_AS_JSON, cloud_records
from mysqllab.inputs.log_formats import Record, parse_time, server_log_reader, statement_list
from mysqllab.inputs.log_tables import table_layout, table_records


def records(contents: Iterator[bytes], path: Path) -> Iterator[Record]:
    """The records in a file's contents. The first chunk tells which format they have."""
    top = next(contents, b"")
    contents = chain([top], contents)
    if STARTS_AS_JSON.match(top):
        return cloud_records(contents, path)
    if layout := table_layout(top, path):
        return table_records(contents, layout, path)
    reader = server_log_reader(top) or statement_list
    return reader(contents, path)


def log_files(paths: list[Path]) -> list[Path]:
    """Each file once, with those in the folders. They keep the given order unless all of them have times."""
    folders = {path: _files_in(path) for path in paths if path.is_dir()}
    files = list(dict.fromkeys(file for path in paths for file in folders.get(path, [path])))
    if len(files) == 1:
        return files
    firsts = {file: _first_record(file) for file in files}
    for folder, inside in folders.items():
        _require_one_log(folder, {file: firsts[file] for file in inside})
    starts: dict[Path, float] = {}
    for file, first in firsts.items():
        start = parse_time(first.time) if first else 0  # a file that was just rotated is empty
        if start is None:
            return files
        starts[file] = start
    return sorted(files, key=starts.__getitem__)


def _files_in(folder: Path) -> list[Path]:
    """The files in a folder and its sub-folders, by name, without documents and hidden files."""
    files = []
    for path in folder.rglob("*"):
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        is_document = path.suffix == ".md" or path.stem.upper() == "README"
        if path.is_file() and not is_hidden and not is_document:
            files.append(path)
    if not files:
        raise BadInput(f"The folder {folder} has no log file in it. Check the path.")
    files.sort(key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(20), str(path)))
    return paths_in(files, "log")


def _first_record(path: Path) -> Record | None:
    return next((record for record in records(chunks(path), path) if record.event != "reopened"), None)


def _require_one_log(folder: Path, firsts: dict[Path, Record | None]) -> None:
    """A server's folder may hold the same traffic in two logs, and beside them an error log or a dump."""
    examples: dict[str, Path] = {}
    for path, first in firsts.items():
        if first is None or first.event == "cut off":
            continue
        if first.header:
            examples.setdefault("a slow log", path)
        elif first.thread:
            examples.setdefault("a general log", path)
        else:
            examples.setdefault("not a server's log", path)
    if len(examples) > 1:
        found = ", and ".join(f"{path.relative_to(folder)} is {what}" for what, path in examples.items())
        raise BadInput(f"The folder {folder} holds more than one log: {found}. List the files of one log in `log`.")
