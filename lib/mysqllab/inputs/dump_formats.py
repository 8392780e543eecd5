"""Telling which tool wrote a dump, and listing its parts in the order in which they must run."""

import re
from collections.abc import Iterator
from pathlib import Path

from mysqllab.errors import BadInput
from mysqllab.inputs import dump_mydumper, dump_shell
from mysqllab.inputs.dump_parts import Folder, Part


def parts_of(paths: list[Path]) -> list[Part]:
    """Raises if a folder is unfinished or lacks a file, so that this is known before anything is restored."""
    parts: list[Part] = []
    for path in paths:
        if path.is_dir():
            parts += _folder_parts(Folder(path))
        else:
            parts.append(Part(path))
    return parts


def files_of(paths: list[Path]) -> list[tuple[str, Path]]:
    """Every file that a restore may read, with its role: its place in the list, and its name if it is in a folder."""
    files = []
    for place, path in enumerate(paths):
        if path.is_dir():
            files += [(f"{place}/{file.name}", file) for file in Folder(path).files.values()]
        else:
            files.append((str(place), path))
    return files


def _folder_parts(folder: Folder) -> Iterator[Part]:
    if dump_shell.wrote(folder):
        return dump_shell.parts(folder)
    if dump_mydumper.wrote(folder):
        return dump_mydumper.parts(folder)
    return _sql_files(folder)


def _sql_files(folder: Folder) -> Iterator[Part]:
    """The .sql files by name, with 2 before 10."""
    names = [name for name in folder.files if name.lower().endswith(".sql")]
    if not names:
        raise BadInput(
            f"The folder {folder.path} holds no .sql file, and no dump by MySQL Shell or mydumper. Give the folder "
            "that has the dump's files directly in it."
        )
    for name in sorted(names, key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(20), name)):
        if rows := folder.get(name.removesuffix(".sql") + ".txt"):
            raise BadInput(
                f"{rows} looks like rows from mysqldump --tab, which are not read. Make the dump without --tab, or "
                "if that file holds no rows, list the .sql files in `dump`."
            )
        yield Part(folder.files[name])
