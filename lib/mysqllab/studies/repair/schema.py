"""The schema as a cause and as a repair: what the change did to a query's tables, and what could be done to them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

from mysqllab.connection.catalog import Column, Index
from mysqllab.connection.session import quoted
from mysqllab.sql.tokens import tokens
from mysqllab.studies.indexes.candidates import serves
from mysqllab.studies.indexes.columns import Use
from mysqllab.studies.indexes.ddl import label
from mysqllab.studies.repair.records import Alteration, Candidate, HurtQuery
from mysqllab.studies.repair.tables import TablePair, collation_of, described, with_collation

_BUCKETS = 256


def alterations(
    hurt: HurtQuery, tables: Sequence[TablePair], old_keys: set[str], new_keys: set[str]
) -> list[Alteration]:
    """All that could matter to the query. The keys are the names of the indexes in its two plans."""
    found: list[Alteration] = []
    for table in tables:
        found += _lost_indexes(hurt, table, old_keys)
        found += _new_indexes(table, new_keys)
        found += _altered_columns(hurt, table)
        found += _new_histograms(hurt, table)
    return found


def _on(table: TablePair, action: str, statement: str, undo: str) -> Candidate:
    return Candidate("index", action, statements=(statement,), undo=(undo,), tables=(table.sql_name,))


def _visibility(table: TablePair, index: Index, is_visible: bool) -> Candidate:
    wanted, other = ("VISIBLE", "INVISIBLE") if is_visible else ("INVISIBLE", "VISIBLE")
    alter = f"ALTER TABLE {table.sql_name} ALTER INDEX {quoted(index.name)}"
    action = f"make the index `{index.name}` of `{table.name}` {wanted.lower()}"
    return _on(table, action, f"{alter} {wanted}", f"{alter} {other}")


def _key_line(table: TablePair, index: Index, is_old: bool) -> str:
    """The index as SHOW CREATE TABLE has it, which alone tells an expression or a parser."""
    definition = (table.before if is_old else table.after).definition
    named = (key for key in definition.keys if key.is_index and key.kind != "PRIMARY")
    return next(key.text for key in named if key.text.partition("KEY ")[2].startswith(quoted(index.name)))


def lost_indexes(table: TablePair) -> list[Index]:
    remaining = {(index.parts, index.type) for index in table.after.indexes if index.visible}
    return [index for index in table.before.indexes if index.visible and (index.parts, index.type) not in remaining]


def _lost_indexes(hurt: HurtQuery, table: TablePair, old_keys: set[str]) -> Iterator[Alteration]:
    by_name = {index.name: index for index in table.after.indexes}
    for index in lost_indexes(table):
        is_suspect = index.name in old_keys
        if hurt.is_wrong:  # as for a hint that names it, a MATCH, or an upsert that relies on it
            is_suspect = index.name.lower() in hurt.query.names or index.type == "FULLTEXT" or index.unique
        subject = f"the index `{index.name}` of `{table.name}`"
        namesake = by_name.get(index.name)
        if namesake and namesake.parts == index.parts and not namesake.visible:
            revert = replace(_visibility(table, index, is_visible=True), reverts=True)
            yield Alteration(table.name, index.name, f"makes {subject} invisible", is_suspect, revert)
        elif namesake:
            again = replace(index, name=f"{index.name[:60].lower()}_old", table=table.name)
            revert = replace(adding(again, table), reverts=True)
            yield Alteration(
                table.name, index.name, f"redefines {subject}", is_suspect, revert if index.is_plain else None
            )
        else:
            yield Alteration(table.name, index.name, f"drops {subject}", is_suspect, _restoring(table, index))


def _restoring(table: TablePair, index: Index) -> Candidate | None:
    action = f"keep the index `{index.name}` of `{table.name}`"
    if index.name == "PRIMARY":
        return None
    if index.is_plain and not index.unique:
        return replace(adding(replace(index, table=table.name), table), action=action, reverts=True)
    alter = f"ALTER TABLE {table.sql_name}"
    add = f"{alter} ADD {_key_line(table, index, is_old=True)}"
    return replace(_on(table, action, add, f"{alter} DROP INDEX {quoted(index.name)}"), reverts=True)


def adding(index: Index, table: TablePair) -> Candidate:
    """An index that does the job of one that the change dropped is that index again, whatever it is called."""
    reverts = any(serves(index, lost) and not lost.unique for lost in lost_indexes(table))
    action = f"add an index on `{label(index)}`"
    return Candidate("index", action, indexes=(index,), tables=(table.sql_name,), reverts=reverts)


def _new_indexes(table: TablePair, new_keys: set[str]) -> Iterator[Alteration]:
    known = {index.parts for index in table.before.indexes if index.visible}
    for index in table.after.indexes:
        if index.parts in known or not index.visible or index.name == "PRIMARY":
            continue
        alter = f"ALTER TABLE {table.sql_name}"
        drop = f"{alter} DROP INDEX {quoted(index.name)}"
        add = f"{alter} ADD {_key_line(table, index, is_old=False)}"
        revert = replace(_on(table, f"leave out the index `{index.name}` of `{table.name}`", drop, add), reverts=True)
        words = f"adds the index `{index.name}` to `{table.name}`"
        yield Alteration(table.name, index.name, words, index.name in new_keys, revert)


def _takes_every_column(hurt: HurtQuery) -> bool:
    keys = [token.key for token in tokens(hurt.query.fingerprint)]
    has_star = any(key == "*" and keys[index - 1] in ("SELECT", ".", ",") for index, key in enumerate(keys))
    return has_star or hurt.query.verb in ("INSERT", "REPLACE")


def _altered_columns(hurt: HurtQuery, table: TablePair) -> Iterator[Alteration]:
    takes_every_column = _takes_every_column(hurt)
    for name, old in table.before.columns.items():
        subject = f"`{table.name}.{old.name}`"
        if name not in hurt.query.names and not takes_every_column:
            continue
        if name not in table.after.columns:
            yield Alteration(table.name, name, f"drops or renames the column {subject}", hurt.is_wrong)
        elif table.is_changed(name):
            modify = table.modify(old, table.before.attributes(old))
            revert = _on(table, f"leave {subject} as {described(old)}", modify, table.modify_back(name))
            types = [described(old), described(table.after.columns[name])]
            if old.nullable == table.after.columns[name].nullable:
                types = [words.removesuffix(" not null") for words in types]
            words = f"turns {subject} from {types[0]} into {types[1]}"
            is_suspect = name in hurt.query.names or hurt.is_wrong
            yield Alteration(table.name, name, words, is_suspect, replace(revert, reverts=True), is_column=True)
    for name, new in table.after.columns.items():
        if name not in table.before.columns and (name in hurt.query.names or takes_every_column):
            is_suspect = "error" in hurt.harms or hurt.evidence.columns_differ
            yield Alteration(table.name, name, f"adds the column `{table.name}.{new.name}`", is_suspect)


def _histogram_statements(table: TablePair, columns: Sequence[str], buckets: int) -> tuple[str, str]:
    names = ", ".join(map(quoted, columns))
    analyze = f"ANALYZE TABLE {table.sql_name}"
    return f"{analyze} UPDATE HISTOGRAM ON {names} WITH {buckets} BUCKETS", f"{analyze} DROP HISTOGRAM ON {names}"


def _new_histograms(hurt: HurtQuery, table: TablePair) -> Iterator[Alteration]:
    for column, buckets in table.after.histograms.items():
        if column not in table.before.histograms and column.lower() in hurt.query.names:
            update, drop = _histogram_statements(table, [column], buckets)
            subject = f"histogram on `{table.name}.{column}`"
            revert = replace(_on(table, f"leave out the {subject}", drop, update), type="statistics", reverts=True)
            yield Alteration(table.name, column, f"adds a {subject}", is_suspect=False, revert=revert)


def analysis(table: TablePair) -> Candidate:
    return Candidate(
        "statistics",
        f"refresh the statistics of `{table.name}`",
        statements=(f"ANALYZE TABLE {table.sql_name}",),
        tables=(table.sql_name,),
        reason=f"the statistics of `{table.name}` mislead the optimiser",
    )


def fresh_statistics(tables: Sequence[TablePair], uses: Sequence[Use]) -> Iterator[Candidate]:
    yield from map(analysis, tables)
    for table in tables:
        filters = [key for use in uses if use.table[1] == table.key for key in use.equal + use.ranges]
        present = {name.lower() for name in table.after.histograms}
        columns = [
            column.name for name, column in table.after.columns.items() if name in filters and name not in present
        ]
        if columns:
            update, drop = _histogram_statements(table, columns, _BUCKETS)
            subject = f"`{table.name} ({', '.join(columns)})`"
            reason = f"the optimiser misjudges how many rows pass the conditions on {subject}"
            yield replace(_on(table, f"add a histogram on {subject}", update, drop), type="statistics", reason=reason)


def hidden_indexes(tables: Sequence[TablePair], newly_chosen: set[str]) -> Iterator[Candidate]:
    """Hiding an index that the change itself added would be to undo the change, so only the old ones are offered."""
    for table in tables:
        old = {index.parts for index in table.before.indexes if index.visible}
        for index in table.after.indexes:
            if index.name in newly_chosen and index.name != "PRIMARY" and index.parts in old:
                yield _visibility(table, index, is_visible=False)


@dataclass(frozen=True)
class Mismatch:
    """Two columns that the query may join, and that the server cannot compare without converting one."""

    table: TablePair
    column: Column
    other_table: TablePair
    other: Column

    @property
    def reason(self) -> str:
        sides = [(self.table, self.column), (self.other_table, self.other)]
        first, second = (f"`{table.name}.{column.name}` ({_comparison_type(column)})" for table, column in sides)
        return f"its join needs a conversion between {first} and {second}"


def _comparison_type(column: Column) -> str:
    return collation_of(column) or column.data_type


def _are_comparable(column: Column, other: Column) -> bool:
    return collation_of(column) == collation_of(other)


def mismatches(tables: Sequence[TablePair], uses: Sequence[Use]) -> list[Mismatch]:
    """Each pair in both directions. Where the change altered a joined column, only the pairs that it set apart."""
    joined = [
        (table, name)
        for table in tables
        for name in table.after.columns
        if name in table.before.columns and any(use.table[1] == table.key and name in use.joined for use in uses)
    ]
    new = []
    old = []
    for (table, name), (other_table, other_name) in permutations(joined, 2):
        mismatch = Mismatch(table, table.after.columns[name], other_table, other_table.after.columns[other_name])
        if _are_comparable(mismatch.column, mismatch.other):
            continue
        if _are_comparable(table.before.columns[name], other_table.before.columns[other_name]):
            new.append(mismatch)
        elif mismatch.column.is_text and mismatch.other.is_text:
            old.append(mismatch)
    return new or old


def matched_columns(found: Sequence[Mismatch]) -> Iterator[Candidate]:
    """Bring the column that the change left alone to the other's character set. It must hold all that it held."""
    for mismatch in found:
        table = mismatch.table
        name = mismatch.column.name.lower()
        is_wide_enough = mismatch.other.charset in ("utf8mb4", mismatch.column.charset)
        if mismatch.column.is_text and is_wide_enough and not table.is_changed(name):
            yield replace(_collating(table, name, collation_of(mismatch.other)), reason=mismatch.reason)


def _collating(table: TablePair, name: str, collation: str) -> Candidate:
    column = table.after.columns[name]
    modify = table.modify(with_collation(column, collation), table.after.attributes(column))
    return _on(table, f"give `{table.name}.{column.name}` the collation {collation}", modify, table.modify_back(name))


def recollated(hurt: HurtQuery, tables: Sequence[TablePair]) -> Iterator[tuple[TablePair, str, str]]:
    """Each of the query's columns that has a new collation, with the one of its character set that is like the old."""
    for table in tables:
        for name, new in table.after.columns.items():
            old = table.before.columns.get(name)
            if old and old.is_text and new.is_text and name in hurt.query.names:
                # latin1's default has no namesake in Unicode, where general_ci is the nearest.
                rules = collation_of(old).replace("latin1_swedish", "latin1_general").partition("_")[2]
                like_the_old = f"{collation_of(new).partition('_')[0]}_{rules}"
                if collation_of(new) not in (collation_of(old), like_the_old):
                    yield table, name, like_the_old


def old_collations(hurt: HurtQuery, tables: Sequence[TablePair]) -> Iterator[Candidate]:
    """Keep the new character set, with the old rules for comparing."""
    for table, name, collation in recollated(hurt, tables):
        if collation != collation_of(table.before.columns[name]):
            yield _collating(table, name, collation)


def hidden_columns(hurt: HurtQuery, tables: Sequence[TablePair]) -> Iterator[Candidate]:
    """An invisible column is left out of SELECT *, and of an INSERT that names no columns."""
    for table in tables:
        added = [column.name for name, column in table.after.columns.items() if name not in table.before.columns]
        if added and _takes_every_column(hurt):
            hide, show = (
                f"ALTER TABLE {table.sql_name} " + ", ".join(f"ALTER {quoted(name)} SET {state}" for name in added)
                for state in ("INVISIBLE", "VISIBLE")
            )
            yield _on(table, f"make `{table.name} ({', '.join(added)})` invisible", hide, show)
