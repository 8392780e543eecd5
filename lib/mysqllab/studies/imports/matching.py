"""Which column of the file fills which column of the table."""

from collections.abc import Collection, Sequence

from mysqllab.connection.catalog import Column
from mysqllab.errors import BadInput, unknown
from mysqllab.inputs.header import plain_name
from mysqllab.studies.imports.conversion import holds_text
from mysqllab.studies.imports.source import Source


def _closest(name: str, known: Collection[str]) -> list[str]:
    """The names that equal this one: exactly, or else but for case, or else but for punctuation too."""
    for tidy in (str, str.casefold, plain_name):
        found = [other for other in known if tidy(other) == tidy(name)]
        if found:
            return found
    return []


def without_ignored(sources: Sequence[Source], ignore: Collection[str]) -> list[Source]:
    names = [source.name for source in sources]
    ignored = {found for name in ignore for found in _closest(name, names)}
    kept = [source for source in sources if source.name not in ignored]
    if not kept:
        raise BadInput("`ignore` in `reading` leaves no column of the file. Keep at least one.")
    return kept


def match_columns(sources: Sequence[Source], columns: Collection[str]) -> dict[str, Source]:
    """Each of the file's columns, under the name of the table's column that it fills."""
    matched: dict[str, Source] = {}
    # A header that is a column's exact name has the first claim on it.
    for source in sorted(sources, key=lambda source: source.name not in columns):
        advice = f"Rename it in the header, or give reading: {{ignore: [{source.name}]}}."
        candidates = _closest(source.name, columns)
        free = [name for name in candidates if name not in matched]
        if not candidates:
            raise BadInput(f"{unknown('column of the table', source.name, columns)} {advice}")
        if not free:
            both = f"{matched[candidates[0]].name!r} and {source.name!r}"
            raise BadInput(f"{source.file.path.name} has two columns for {candidates[0]}: {both}. {advice}")
        if len(free) > 1:
            raise BadInput(f"The header {source.name!r} may mean the column {free[0]} or {free[1]}. {advice}")
        matched[free[0]] = source
    return matched


def sources_for(columns: Sequence[Column], matched: dict[str, Source]) -> dict[Column, Source]:
    """The columns that get their values from the file, in the table's order.

    The server fills a generated column, and an AUTO_INCREMENT one for which the file has no value at all. In the
    conditions given to `first`, `v` is a field's value.
    """
    file = next(iter(matched.values())).file
    sources = {}
    for column in columns:
        source = matched.get(column.name)
        if source is None:
            if column.is_required:
                raise BadInput(
                    f"{file.path.name} has no column {column.name}, which is NOT NULL. Add it, or give it a DEFAULT."
                )
        elif not column.is_generated and not (column.is_auto_increment and not source.first("v IS NOT NULL")):
            sources[column] = source
    if not sources:
        raise BadInput(f"The server computes every column that {file.path.name} has. Check `create`.")
    # Where the empty text spells NULL, quotes around it must not turn it into an empty string.
    if file.reading.null == "" or _quotes_missing_values(sources):
        return {column: source.ignoring_quotes() for column, source in sources.items()}
    return sources


def _quotes_missing_values(sources: dict[Column, Source]) -> bool:
    """Whether the program that wrote the file quotes every field, so that `""` is how it spells NULL.

    That shows where a number or a date is `""`, and no field is without quotes.
    """
    file = next(iter(sources.values())).file
    if file.reading.is_by_mysql or not file.separator or file.reading.null is not None:
        return False
    typed = [source for column, source in sources.items() if not holds_text(column)]
    if not any(source.first(f"v IS NULL AND {source.is_literal}") for source in typed):
        return False
    return not any(source.first(f"NOT {source.is_literal}") for source in sources.values())
