"""How the two servers' replies to one statement differ, where a query may have more than one right answer."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from mysqllab.compare import ordering
from mysqllab.compare.results import Match, ResultDigest, match
from mysqllab.inputs.sql.fingerprint import as_text
from mysqllab.studies.replay.connection import Reply, ResultSet
from mysqllab.studies.replay.history import Statement

ROW_COUNT = "(the number of rows)"
WHOLE_ROWS = "(whole rows)"  # they differ, though no one column can be blamed
_ASKS_ABOUT_THE_SERVER = re.compile(
    r"@@|\b(version|row_count|connection_id|(current_|session_|system_)?user) ?\(|\bcurrent_user\b"
)

# Runs a query on both servers, in the statement's session. It gives None where that is not possible at the moment.
type RunOnBoth = Callable[[bytes], tuple[Reply, Reply] | None]


@dataclass(frozen=True)
class Difference:
    columns: frozenset[str] = frozenset()  # whose values differ
    names_differ: bool = False
    order_differs: bool = False
    order_promised: bool = False
    order_is_inside: bool = False  # any ORDER BY stands in a view, a procedure or a prepared statement
    may_be_ties: bool = False  # which could not be broken, so nothing is known
    is_left_open: bool = False  # the rows differ, but the SQL lets the server choose among them


@dataclass(frozen=True)
class Dialect:
    """What the first server's version and sql_mode promise about a query's rows."""

    group_by_sorts: bool
    loose_groups: bool  # without ONLY_FULL_GROUP_BY, a column may come from any row of its group


def difference(
    statement: Statement, before: Reply, after: Reply, dialect: Dialect, run_on_both: RunOnBoth
) -> Difference | None:
    """For two replies without an error. None means that they agree."""
    query = statement.query
    if query.role in ("server", "definition"):  # an ALTER's count of rows tells only which algorithm it took
        return None
    if before.rows_changed != after.rows_changed or len(before.results) != len(after.results):
        return Difference(frozenset([ROW_COUNT]))
    if " from " not in query.fingerprint and _ASKS_ABOUT_THE_SERVER.search(query.fingerprint):
        return None
    for first, second in zip(before.results, after.results, strict=True):
        if first.columns != second.columns and first.names != second.names:
            return Difference(names_differ=True)
        if first.rows != second.rows or first.overflow or second.overflow:
            found = _rows_difference(statement, first, second, dialect, run_on_both)
            if found:
                return found
    return None


def _match(fingerprint: str, first: ResultSet, second: ResultSet) -> Match:
    sorts_parts = ordering.joins_in_any_order(fingerprint)
    found = match(first.digest(sorts_parts), second.digest(sorts_parts))
    return Match.EQUAL if found is Match.OTHER_PART_ORDER else found


def _rows_difference(
    statement: Statement, first: ResultSet, second: ResultSet, dialect: Dialect, run_on_both: RunOnBoth
) -> Difference | None:
    fingerprint = statement.query.fingerprint
    found = _match(fingerprint, first, second)
    if found is Match.EQUAL:
        return None
    is_reordered = found is Match.OTHER_ORDER
    has_order_by = ordering.promises_order(fingerprint, group_by_sorts=False)
    sorts_by_group = not has_order_by and ordering.promises_order(fingerprint, dialect.group_by_sorts)
    if is_reordered and not has_order_by:
        query = statement.query
        is_inside = query.verb == "EXECUTE" or (query.reaches_an_order_by and not sorts_by_group)
        return Difference(order_differs=True, order_promised=sorts_by_group, order_is_inside=is_inside)

    # Rows that tie may come in any order, and a LIMIT may then cut off others. So break the ties, and ask again.
    ways = []
    if statement.query.role == "read" and not sorts_by_group:
        ways = ordering.with_ties_broken(as_text(statement.sql), first.names)
    for sql in ways:
        replies = run_on_both(sql.encode())
        if replies is None and len(first.rows) == len(second.rows):
            return Difference(may_be_ties=True)
        if replies and all(reply.results and not reply.error for reply in replies):
            first, second = (reply.results[0] for reply in replies)
            found = _match(fingerprint, first, second)
            break
    if found is Match.EQUAL:
        return Difference(order_differs=is_reordered)
    if found is Match.OTHER_ORDER:
        return Difference(order_differs=True, order_promised=True)
    columns = _differing_columns(first, second)
    is_left_open = ROW_COUNT not in columns and ordering.picks_a_row(fingerprint, dialect.loose_groups)
    return Difference(columns, is_left_open=is_left_open)


def _differing_columns(first: ResultSet, second: ResultSet) -> frozenset[str]:
    if first.overflow or second.overflow:
        return frozenset([WHOLE_ROWS])
    if len(first.rows) != len(second.rows):
        return frozenset([ROW_COUNT])
    pairs = zip(_column_digests(first), _column_digests(second), strict=True)
    # By position, since the name of an expression may hold a value.
    differing = {str(place) for place, pair in enumerate(pairs) if match(*pair) is Match.OTHER_ROWS}
    return frozenset(differing or [WHOLE_ROWS])


def _column_digests(result: ResultSet) -> list[ResultDigest]:
    rows = result.decoded()
    digests = []
    for place, type_code in enumerate(result.types):
        digest = ResultDigest()
        digest.add_raw_rows(([row[place]] for row in rows), [type_code])
        digests.append(digest)
    return digests
