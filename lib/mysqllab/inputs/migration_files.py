"""A change as the reader keeps it: SQL text, a migration file, or a folder of migrations."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Any

from mysqllab.errors import BadInput
from mysqllab.inputs.files import chunks, is_sql_path, one_or_several, paths_in
from mysqllab.inputs.migration_markers import forward_half
from mysqllab.inputs.pasted import naming
from mysqllab.inputs.sql.script import MOST_CHARACTERS, Script, Statement, require_size

_SQL_FILE = re.compile(r".*\.sql(?:\.(?:gz|zst|xz|bz2))?", re.IGNORECASE)
# What tools and people keep beside migrations. Any other file may be a migration, and is never passed over.
_NOT_A_MIGRATION = re.compile(
    r"(?:.*/)?(?:\..*|readme[^/]*|license[^/]*|.*\.(?:md|txt|conf|sum)|(?:migration_lock|metadata|flyway)\.toml"
    r"|meta/[^/]*\.json|snapshot\.json)",
    re.IGNORECASE,
)
# Flyway's U2__a.sql; 2_a.down.sql, 2.undo.a.sql and 2_a.rollback.sql; 2_a/down.sql; and all that is in down/.
_UNDOES = re.compile(
    r"(?:.*/)?U[\d._]+__.*|(?i:(?:.*[./])?(?:down|undo|rollback)\..*|(?:.*/)?(?:down|undo|rollbacks?|revert)/.*)"
)
_FLYWAY_VERSIONED = re.compile(r"V(\d+(?:[._]\d+)*)(?:__.*|\.sql)")
_FLYWAY_BASELINE = re.compile(r"B\d+(?:[._]\d+)*__.*")


def read_change(change: Any, parameter: str = "change") -> list[Statement]:
    """The forward statements of SQL text, a .sql file, a folder of migrations, or a list of those, in running order.

    A statement from a file has that file's name in its `file`. `parameter` is what an error calls the change.
    """
    parts = one_or_several(
        change,
        f"`{parameter}` must be SQL text, the path of a .sql file or of a folder, or a list of those. "
        "In YAML, quote SQL or write it after a |.",
    )
    script = Script()
    statements = []
    characters = 0
    for part in parts:
        found = []
        for name, text in _texts_of(part, parameter):
            characters += len(text)
            with naming(name or f"`{parameter}`"):
                require_size(characters)
                found += script.split(forward_half(text), name)
        if not found and is_sql_path(part):
            raise BadInput(f"{part} holds no statement that migrates forward. Check that it is the right path.")
        statements += found
    return statements


def _texts_of(part: Any, parameter: str) -> list[tuple[str, str]]:
    """The name and the text of each file that one part of a change stands for. Pasted SQL has no name."""
    if not is_sql_path(part):
        return [("", part.removeprefix("\ufeff"))]
    (path,) = paths_in(part, parameter, folders=True)
    if path.is_dir():
        return _migrations_in(path)
    _require_sql(path)
    return [(path.name, _text_of(path))]


def _require_sql(path: Path) -> None:
    if not _SQL_FILE.fullmatch(path.name):
        raise BadInput(
            f"{path} is not a .sql file, and only its own tool can run it. Give the SQL that the tool prints for it, "
            "or in notebook 14 give the tool's command with --migrate. If it is no migration, list the .sql files."
        )


def _text_of(path: Path) -> str:
    content = b""
    for chunk in chunks(paths_in(path, "migration")[0]):
        content += chunk
        if len(content) > 4 * MOST_CHARACTERS:  # A character has up to four bytes.
            raise BadInput(f"{path} is over the limit of {MOST_CHARACTERS:,} characters. Is it a dump?")
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path} is not UTF-8 on line {line:,}. Save it as UTF-8.") from None


def _migrations_in(folder: Path) -> list[tuple[str, str]]:
    """The name and the text of each forward migration, in the order in which its tool would run them."""

    def refuse(error: OSError) -> None:
        raise BadInput(f"The folder {error.filename} cannot be read. Check its permissions.")

    names = []
    for parent, _, files in folder.walk(on_error=refuse):
        for file in sorted(files):
            name = (parent / file).relative_to(folder).as_posix()
            if not _NOT_A_MIGRATION.fullmatch(name) and not _UNDOES.fullmatch(name):
                _require_sql(folder / name)
                names.append(name)
    texts = {name: _text_of(folder / name) for name in names if not _undoes_another(name, names)}

    if any(_FLYWAY_VERSIONED.fullmatch(Path(name).name) or Path(name).name.startswith("R__") for name in texts):
        order = _in_flyway_order(folder, list(texts))
    elif any(name.endswith("/migration.sql") or "migrate:up" in text for name, text in texts.items()):
        order = sorted(texts)  # Prisma and dbmate compare names as text.
    else:
        order = sorted(texts, key=_numbers_by_value)
    return [(name, texts[name]) for name in order]


def _undoes_another(name: str, names: list[str]) -> bool:
    """Whether it is 2_a_down.sql beside 2_a_up.sql or 2_a.sql. With no such partner, it may be 2_scale_down.sql."""
    match = re.fullmatch(r"(.*)([-_])(?:down|undo|rollback)\.sql", name)
    return match is not None and (f"{match[1]}{match[2]}up.sql" in names or f"{match[1]}.sql" in names)


def _numbers_by_value(name: str) -> list[str | int]:
    """A sorting key by which 2_b.sql comes before 10_a.sql."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _in_flyway_order(folder: Path, names: list[str]) -> list[str]:
    """Versioned migrations by their version, and then repeatable ones by their description."""
    # A baseline is for an empty database, so Flyway would not run it on the reader's.
    places = sorted(
        (_flyway_place(folder, name), name) for name in names if not _FLYWAY_BASELINE.match(Path(name).name)
    )
    for (place, name), (next_place, next_name) in pairwise(places):
        if place == next_place:
            raise BadInput(f"In {folder}, {name} and {next_name} have the same version. Renumber one of them.")
    return [name for _, name in places]


def _flyway_place(folder: Path, name: str) -> tuple[int, list[int], str]:
    """A sorting key: the stage of Flyway's run, the version, and the description."""
    file = Path(name).name
    description = file.removesuffix(".sql").replace("_", " ")
    if re.match(r"beforeMigrate(?:__|\.)", file):
        return 0, [], description
    if versioned := _FLYWAY_VERSIONED.fullmatch(file):
        version = [int(number) for number in re.split(r"[._]", versioned[1])]
        while version and version[-1] == 0:  # 1.0 is the same version as 1.
            version.pop()
        return 1, version, ""
    if file.startswith("R__"):
        return 2, [], description
    if re.match(r"afterMigrate(?:__|\.)", file):
        return 3, [], description
    raise BadInput(
        f"{folder} holds Flyway's migrations, but the name of {name} does not say when it runs. "
        "Name it like V2__what_it_does.sql, or list the files in their order."
    )
