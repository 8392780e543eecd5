"""The registry of metrics. Each is declared here once: its name, unit, source, and how its parts combine."""

from dataclasses import dataclass
from typing import Literal

# Where a metric comes from. The first three are the server's counters, whose change over each step is recorded: SHOW
# STATUS, and performance_schema's tables on files and on statements. The others are measured around a step, reported
# by concurrent clients, or read as the state before a trial.
Source = Literal["status", "files", "statements", "step", "clients", "state"]


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str
    source: Source
    reads: str = ""  # The status counters to add up, or an expression over the source's performance_schema table.
    combines: Literal["sum", "mean", "histogram"] = "sum"  # How the steps or slices of a trial give one value.


def _of_files(files: str, column: str) -> str:
    """SQL for a column of performance_schema's file events, for the types of file that match a regular expression."""
    return f"IF(event_name RLIKE '/({files})$', {column}, 0)"


_WRITING_STATEMENTS = (
    "Com_insert Com_insert_select Com_load Com_replace Com_replace_select Com_update Com_update_multi Com_delete "
    "Com_delete_multi Com_create_table Com_alter_table Com_drop_table Com_truncate"
)
_ALL = [
    Metric("seconds", "s", "step"),
    Metric("work", "units of work", "step"),
    Metric("sent", "statements", "step"),
    Metric("client_cpu", "s", "step"),
    Metric("server_cpu", "s", "step"),
    Metric("machine_cpu", "s", "step"),
    Metric("window_seconds", "s", "step"),
    Metric("log_syncs", "syncs", "step"),
    Metric("paused_turns", "turns", "step"),
    Metric("statements", "statements", "status", "Questions"),
    Metric("inserts", "statements", "status", "Com_insert Com_insert_select Com_load"),
    Metric("commits", "statements", "status", "Com_commit"),
    Metric("logged_commits", "commits", "status", "Binlog_cache_use"),
    Metric("writes", "statements", "status", _WRITING_STATEMENTS),
    Metric("bytes_received", "bytes", "status", "Bytes_received"),
    Metric("bytes_sent", "bytes", "status", "Bytes_sent"),
    Metric("rows_read", "rows", "status", "Innodb_rows_read"),
    Metric("rows_written", "rows", "status", "Innodb_rows_inserted Innodb_rows_updated Innodb_rows_deleted"),
    # These three count in any engine, and in the server's own temporary tables too.
    Metric("row_inserts", "rows", "status", "Handler_write"),
    Metric("row_updates", "rows", "status", "Handler_update"),
    Metric("row_deletes", "rows", "status", "Handler_delete"),
    Metric("page_requests", "pages", "status", "Innodb_buffer_pool_read_requests"),
    Metric("page_changes", "pages", "status", "Innodb_buffer_pool_write_requests"),
    Metric("page_reads", "pages", "status", "Innodb_pages_read"),
    Metric("page_writes", "pages", "status", "Innodb_pages_written"),
    Metric("pages_created", "pages", "status", "Innodb_pages_created"),
    Metric("free_page_waits", "waits", "status", "Innodb_buffer_pool_wait_free"),
    Metric("doublewrite_pages", "pages", "status", "Innodb_dblwr_pages_written"),
    Metric("redo_bytes", "bytes", "status", "Innodb_os_log_written"),
    Metric("redo_syncs", "syncs", "status", "Innodb_os_log_fsyncs"),
    Metric("log_buffer_waits", "waits", "status", "Innodb_log_waits"),
    Metric("innodb_syncs", "syncs", "status", "Innodb_data_fsyncs"),
    Metric("innodb_writes", "writes", "status", "Innodb_data_writes"),
    Metric("row_lock_ms", "ms", "status", "Innodb_row_lock_time"),
    Metric("table_lock_waits", "waits", "status", "Table_locks_waited"),
    Metric("binlog_bytes", "bytes", "files", _of_files("binlog", "sum_number_of_bytes_write")),
    # From 8.0.20 on, doublewrite_pages counts only the pages that are written in batches, so the bytes are read too.
    Metric("doublewrite_bytes", "bytes", "files", _of_files("innodb_dblwr_file", "sum_number_of_bytes_write")),
    # On the logs, nearly every operation that is neither a read nor a write is a sync.
    Metric("binlog_syncs", "syncs", "files", _of_files("binlog", "count_misc")),
    Metric("binlog_sync_seconds", "s", "files", _of_files("binlog", "sum_timer_misc / 1e12")),
    Metric("log_sync_seconds", "s", "files", _of_files("binlog|innodb_log_file", "sum_timer_misc / 1e12")),
    Metric("page_read_seconds", "s", "files", _of_files("innodb_data_file", "sum_timer_read / 1e12")),
    Metric(
        "page_write_seconds",
        "s",
        "files",
        _of_files("innodb_(data|dblwr)_file", "(sum_timer_write + sum_timer_misc) / 1e12"),
    ),
    Metric("lock_seconds", "s", "statements", "sum_lock_time / 1e12"),
    Metric("statement_cpu", "s", "statements", "sum_cpu_time / 1e12"),
    Metric("queries", "statements", "clients"),
    Metric("rows_returned", "rows", "clients"),
    Metric("retries", "transactions", "clients"),
    Metric("missed", "transactions", "clients"),
    Metric("workers", "processes", "clients", combines="mean"),
    *(Metric(f"workers_trip_{part}", "s", "clients", combines="mean") for part in ("seconds", "cpu")),
    Metric("start_spread", "s", "clients"),
    *(Metric(f"latency_{part}", "s", "step", combines="histogram") for part in ("mean", "p50", "p95", "p99", "max")),
    Metric("connections", "connections", "state"),
    Metric("settled", "yes or no", "state"),
    Metric("purge_debt", "transactions", "state"),
    *(Metric(f"{what}_seconds", "s", "state") for what in ("settle", "round_trip")),
    *(Metric(f"{what}_bytes", "bytes", "state") for what in ("pool", "cached", "dirty", "data")),
    Metric("redo_capacity", "bytes", "state"),
]
METRICS = {metric.name: metric for metric in _ALL}
# A timeline follows these besides the rate.
GAUGES = ["checkpoint_age", "purge_debt", "pages_read", "cached_bytes", "dirty_bytes", "syncs", "stolen_cpu", "lsn"]


def read_from(source: Source) -> dict[str, str]:
    """For each metric that comes from this source, what to read there."""
    return {metric.name: metric.reads for metric in _ALL if metric.source == source}


def combines(name: str) -> str:
    """How a metric's values within a trial are combined. A number that a case itself returned is added up."""
    return METRICS[name].combines if name in METRICS else "sum"
