"""A log from the server's own record of its statements, in performance_schema."""

from functools import partial

from mysqllab.connection.session import Session
from mysqllab.errors import BadInput, Rejected, Unavailable
from mysqllab.inputs.log import Entry, Log, require_a_workload
from mysqllab.inputs.log_queries import NO_VALUES, QueryIndex, Template, other
from mysqllab.inputs.sql.fingerprint import lacks_values
from mysqllab.servers.base import Server

SAMPLE_IS_CUT = "the server kept only its start, up to performance_schema_max_sql_text_length"

# PREPARE and DEALLOCATE execute nothing, though MySQL 9 gives them the prepared statement as their sample.
_DIGESTS = """
    SELECT count_star, sum_timer_wait / 1e12, CAST(query_sample_text AS BINARY),
           LENGTH(query_sample_text) >= @@performance_schema_max_sql_text_length - 4
    FROM performance_schema.events_statements_summary_by_digest
    WHERE schema_name = %s AND digest_text NOT LIKE 'PREPARE %%' AND digest_text NOT LIKE 'DEALLOCATE %%'
    ORDER BY first_seen"""
_PREPARED_EXECUTIONS = """
    SELECT SUM(count_star) FROM performance_schema.events_statements_summary_global_by_event_name
    WHERE event_name IN ('statement/com/Execute', 'statement/sql/execute_sql')"""
_EXECUTIONS_WITH_A_DIGEST = """
    SELECT SUM(count_star) FROM performance_schema.events_statements_summary_by_digest
    WHERE digest_text LIKE 'EXECUTE %'"""
# A driver's statement has no name. The table's index finds no row for a plain IS NULL.
_EXECUTIONS_IN_OTHER_SCHEMAS = """
    SELECT SUM(count_execute)
    FROM performance_schema.prepared_statements_instances
    JOIN performance_schema.threads ON thread_id = owner_thread_id
    WHERE COALESCE(statement_name, '') = '' AND processlist_db <> %s"""
# Once the table is full, one row with no digest counts all statements that find no room, in every schema.
_OVERFLOW = "SELECT SUM(count_star) FROM performance_schema.events_statements_summary_by_digest WHERE digest IS NULL"


def read_digests(server: Server, schema: str) -> Log:
    """One sample statement for each digest of a schema, with the server's own counts and times."""
    if not server.is_shared:
        raise BadInput(
            "`log` is performance_schema, but this server is a new, throw-away one, which has run none of your "
            "queries. Give your own server with --target, or give a log file."
        )
    try:
        digests = server.admin.rows(_DIGESTS, [schema])
        missing = _missing(server.admin, schema)
    except (Rejected, Unavailable) as error:
        raise BadInput(
            f"performance_schema cannot be read as a log: {str(error).rstrip('.')}. The server must be MySQL 8.0 or "
            "later, and the account needs SELECT on performance_schema. Otherwise, give a log file."
        ) from None
    index = QueryIndex(seed=1)
    entries = []
    for count, seconds, sample, is_cut in digests:
        query = index.query_of(_template(index, sample, bool(is_cut)), schema.encode())
        index.count(query, sample, seconds, times=count)
        entries.append(Entry(1, query, schema, sample))
    log = Log(index.queries, partial(iter, entries), missing=missing)
    if missing and not log.replayable:
        raise BadInput(
            f"performance_schema has no query to replay for the schema {schema!r}. The server ran {missing:,} "
            "statements without keeping their text, as it does with prepared statements. Give a slow log, which "
            "has them with their values."
        )
    require_a_workload(log, f"For the schema {schema!r}, performance_schema")
    return log


def _template(index: QueryIndex, sample: bytes, is_cut: bool) -> Template:
    if not sample:
        return other(SAMPLE_IS_CUT)
    template = index.template_of(sample, is_cut=is_cut)
    if template.purpose.role in ("server", "administration"):
        return template
    if is_cut:
        return template.left_out("unreplayable", SAMPLE_IS_CUT)
    if template.purpose.verb == "EXECUTE" or lacks_values(sample):
        return template.left_out("unreplayable", NO_VALUES)
    return template


def _missing(db: Session, schema: str) -> int:
    """How many executions have no digest, and may have been in this schema.

    MySQL 8 makes no digest for a statement that a driver prepared. It counts those only for the whole server, and for
    each statement that is still open. So all count as missing but the ones that are known to be another schema's.
    """
    prepared = int(db.value(_PREPARED_EXECUTIONS) or 0)
    with_a_digest = int(db.value(_EXECUTIONS_WITH_A_DIGEST) or 0)
    elsewhere = int(db.value(_EXECUTIONS_IN_OTHER_SCHEMAS, [schema]) or 0)
    overflow = int(db.value(_OVERFLOW) or 0)
    return max(prepared - with_a_digest - elsewhere, 0) + overflow
