"""Other ways to write a query. None is taken on trust: each has to give the old rows for every logged statement.

The reader sees a rewrite on the query's fingerprint, so its keywords are in lower case too.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from mysqllab.connection.session import quoted
from mysqllab.sql.tokens import STRING, tokens
from mysqllab.studies.repair.clauses import Edit, Outline, Splice, rewriting
from mysqllab.studies.repair.records import Candidate, HurtQuery
from mysqllab.studies.repair.schema import Mismatch, recollated
from mysqllab.studies.repair.tables import TablePair, collation_of
from mysqllab.studies.replay.contents import Renames
from mysqllab.studies.replay.runner import Runner

_WORD_BOUNDARIES = ("[[:<:]]", "[[:>:]]")
_CONDITIONS = ("ON", "WHERE", "GROUP", "HAVING", "ORDER")


def _rewrite(action: str, *edits: Edit, reason: str = "") -> Candidate:
    return Candidate("rewrite", action, rewrite=rewriting(*edits), reason=reason)


def for_new_syntax(sql: str, reserved: Sequence[str], version: str) -> Iterator[Candidate]:
    """For a query that the second server reads in another way than the first did."""
    names = ", ".join(f"`{word.lower()}`" for word in reserved)
    single = [
        _rewrite(f"quote {names}", _quoting(reserved), reason=f"{names} is a reserved word in {version}"),
        _rewrite(
            "add an explicit ORDER BY",
            _sorted_groups(lambda outline, block: block == outline.main_block),
            reason=f"GROUP BY no longer sorts in {version}, and takes no ASC or DESC",
        ),
        _rewrite(
            "add an explicit ORDER BY to each GROUP BY",
            _sorted_groups(lambda outline, block: True),
            reason=f"GROUP BY no longer sorts in {version}, and takes no ASC or DESC",
        ),
        _rewrite("leave out SQL_CACHE", _without_sql_cache, reason=f"{version} has no query cache"),
        _rewrite(
            r"write `\\b` for `[[:<:]]` and `[[:>:]]` in the pattern",
            _word_boundaries,
            reason=f"{version} has another library for regular expressions",
        ),
    ]
    yield from single
    # One statement may have several of these faults.
    needed = [found for found in single if found is not single[2] and found.rewrite and found.rewrite(sql) != sql]
    if len(needed) > 1:
        yield _in_turn(needed)


def _in_turn(candidates: Sequence[Candidate]) -> Candidate:
    def rewrite(sql: str) -> str:
        for candidate in candidates:
            assert candidate.rewrite
            sql = candidate.rewrite(sql)
        return sql

    action = ", and ".join(candidate.action for candidate in candidates)
    return Candidate("rewrite", action, rewrite=rewrite, reason=" and ".join(found.reason for found in candidates))


def newly_reserved(sql: str, runners: Sequence[Runner]) -> list[str]:
    """The statement's words that the first server takes as a name, and the second does not. Each server is asked."""
    words = dict.fromkeys(token.key for token in tokens(sql) if token.key.isidentifier())
    reserved = []
    for word in words:
        before, after = (runner.connection.run(f"SELECT 1 AS {word}".encode()) for runner in runners)
        if after.error and not before.error:
            reserved.append(word)
    return reserved


def _quoting(words: Collection[str]) -> Edit:
    def edit(outline: Outline) -> Iterator[Splice]:
        for index, token in enumerate(outline.tokens):
            if token.key in words:
                yield outline.replacing(index, index, quoted(token.text))

    return edit


def _sorted_groups(should_sort: Callable[[Outline, int], bool]) -> Edit:
    """Move each GROUP BY's order, whether it is spelt out or implied, into an ORDER BY."""

    def edit(outline: Outline) -> Iterator[Splice]:
        for block in outline.blocks:
            keys = outline.items(block, "GROUP")
            for _, last in keys:
                if outline.key(last) in ("ASC", "DESC"):
                    yield Splice(outline.tokens[last - 1].end, outline.tokens[last].end, "")
            if keys and should_sort(outline, block) and not outline.clause(block, "ORDER", "UNION"):
                end = outline.clause(block, "GROUP", "WITH", "HAVING", "WINDOW")[-1]
                yield outline.after(end, f" order by {', '.join(outline.text(*key) for key in keys)}")

    return edit


def _without_sql_cache(outline: Outline) -> Iterator[Splice]:
    for index, token in enumerate(outline.tokens[:-1]):
        if token.key == "SQL_CACHE":
            yield Splice(token.start, outline.tokens[index + 1].start, "")


def _word_boundaries(outline: Outline) -> Iterator[Splice]:
    for index, token in enumerate(outline.tokens):
        if token.key == STRING and any(marker in token.text for marker in _WORD_BOUNDARIES):
            pattern = outline.text(index, index)
            for marker in _WORD_BOUNDARIES:
                pattern = pattern.replace(marker, r"\\b")
            yield outline.replacing(index, index, pattern)


def for_new_schema(
    hurt: HurtQuery, tables: Sequence[TablePair], mismatches: Sequence[Mismatch], renames: Renames
) -> Iterator[Candidate]:
    """For a query whose tables were changed under it."""
    reason = "it compares text with a number, so each row's value is converted"
    action = "send each number as a string (write `'7'` for `7`, or bind a string to an unquoted `?`)"
    yield _rewrite(action, *map(_quoted_numbers, tables), reason=reason)
    for mismatch in mismatches:
        if mismatch.other.is_text:
            action = (
                f"convert `{mismatch.table.name}.{mismatch.column.name}` to {collation_of(mismatch.other)} in the join"
            )
            if mismatch.column.is_text and mismatch.other.charset not in ("utf8mb4", mismatch.column.charset):
                action += f" (a character that {mismatch.other.charset} lacks would be compared as a question mark)"
            yield _rewrite(action, _converting(mismatch), reason=mismatch.reason)
    if not hurt.is_wrong:
        return
    collating = [_collating(table, name, collation) for table, name, collation in recollated(hurt, tables)]
    yield _rewrite("compare by the old collation", *collating)
    yield _rewrite("use the new names", *(_renaming(table, renames) for table in tables))
    yield _rewrite("leave out the index hints", _without_index_hints({table.key for table in tables}))
    yield _rewrite("say which table each column is from", _qualifying(tables))
    yield _rewrite("name the columns in place of `*`", _naming_columns(tables))


def _quoted_numbers(table: TablePair) -> Edit:
    """Only in equalities, since text has another order than numbers. A fingerprint has ? for each number."""
    now_text = {
        name
        for name, old in table.before.columns.items()
        if name in table.after.columns and table.after.columns[name].is_text and not old.is_text
    }

    def edit(outline: Outline) -> Iterator[Splice]:
        for column in outline.columns_of(table.key, now_text):
            values = []
            if outline.key(column.last + 1) == "=":
                values = [column.last + 2]
            elif (outline.key(column.last + 1), outline.key(column.last + 2)) == ("IN", "("):
                values = [column.last + 3]
                while outline.key(values[-1] + 1) == ",":
                    values.append(values[-1] + 2)
            for index in values:
                if outline.key(index).isdigit() or outline.key(index) == "?":
                    yield outline.replacing(index, index, f"'{outline.key(index)}'")

    return edit


def _converting(mismatch: Mismatch) -> Edit:
    """Convert one side of the join's equality, so that the index on the other side can be used."""

    def edit(outline: Outline) -> Iterator[Splice]:
        others = outline.columns_of(mismatch.other_table.key, {mismatch.other.name.lower()})
        for column in outline.columns_of(mismatch.table.key, {mismatch.column.name.lower()}):
            is_left = outline.key(column.last + 1) == "=" and any(other.first == column.last + 2 for other in others)
            is_right = outline.key(column.first - 1) == "=" and any(other.last == column.first - 2 for other in others)
            if is_left or is_right:
                converted = f"convert({outline.text(column.first, column.last)} using {mismatch.other.charset})"
                yield outline.replacing(column.first, column.last, f"{converted} collate {mismatch.other.collation}")

    return edit


def _collating(table: TablePair, name: str, collation: str) -> Edit:
    def edit(outline: Outline) -> Iterator[Splice]:
        for column in outline.columns_of(table.key, {name}):
            if outline.places[column.last].clause in _CONDITIONS:
                yield outline.after(column.last, f" collate {collation}")

    return edit


def _renaming(table: TablePair, renames: Renames) -> Edit:
    old = table.before.table
    columns: Mapping[str, str] = renames.columns.get(f"{old.schema}.{old.name}", {})
    new_names = {name.lower(): new_name for name, new_name in columns.items()}

    def edit(outline: Outline) -> Iterator[Splice]:
        for column in outline.columns_of(table.key, new_names):
            yield outline.replacing(column.last, column.last, quoted(new_names[column.name]))
        for index, token in enumerate(outline.tokens):
            if table.name != old.name and outline.is_name(index) and token.text.lower() == table.key:
                yield outline.replacing(index, index, quoted(table.name))

    return edit


def _without_index_hints(tables: Collection[str]) -> Edit:
    return lambda outline: [Splice(found.end, found.end_of_hints, "") for found in outline.table_references(tables)]


def _qualifying(tables: Sequence[TablePair]) -> Edit:
    """A new column makes a bare name ambiguous. The query meant the table that had such a column before."""
    added = {name for table in tables for name in table.after.columns.keys() - table.before.columns.keys()}
    old_columns = {table.key: table.before.columns for table in tables}

    def edit(outline: Outline) -> Iterator[Splice]:
        references = list(outline.table_references(old_columns))
        for column in outline.column_references(added):
            block = outline.places[column.last].block
            owners = [found for found in references if found.block == block and column.name in old_columns[found.table]]
            if len(owners) == 1 and not column.qualifier:
                qualified = f"{quoted(owners[0].alias)}.{outline.text(column.last, column.last)}"
                yield outline.replacing(column.last, column.last, qualified)

    return edit


def _naming_columns(tables: Sequence[TablePair]) -> Edit:
    old_columns = {table.key: table.before.columns.values() for table in tables}

    def edit(outline: Outline) -> Iterator[Splice]:
        block = outline.main_block
        if block is None:
            return
        references = [found for found in outline.table_references(old_columns) if found.block == block]
        for first, last in outline.items(block, "SELECT"):
            if outline.key(last) != "*":
                continue
            qualifier = outline.tokens[last - 2].text.lower() if first < last else ""
            names = [
                f"{quoted(found.alias)}.{quoted(column.name)}"
                for found in references
                if qualifier in ("", found.alias.lower())
                for column in old_columns[found.table]
            ]
            if names:
                yield outline.replacing(first, last, ", ".join(names))

    return edit
