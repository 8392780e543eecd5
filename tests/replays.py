"""Helpers for tests of the replay: small slow logs, and a lab with two servers."""

from contextlib import contextmanager
from datetime import UTC, datetime

from mysqllab import Lab
from mysqllab.inputs.sql.fingerprint import fingerprint

START = 1_700_000_000  # 14 November 2023


def numbers(count):
    """A derived table n of the numbers i, from 1 to at most 10,000."""
    digit = "(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 "
    digit += "UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
    every = f"SELECT 1 + a.d + 10 * b.d + 100 * c.d + 1000 * e.d i FROM {digit} a, {digit} b, {digit} c, {digit} e"
    return f"(SELECT i FROM ({every}) every WHERE i <= {count}) n"


def slow_log(*entries, schema="shop", step=0.001):
    """Each entry is (session, sql), perhaps with a dict of `sent` and `insert_id`. They finish in this order."""
    lines = []
    for place, (session, sql, *more) in enumerate(entries):
        facts = more[0] if more else {}
        end = START + (place + 1) * step
        ids = f"insert_id={facts['insert_id']}," if "insert_id" in facts else ""
        lines.append(
            f"# Time: {datetime.fromtimestamp(end, UTC):%Y-%m-%dT%H:%M:%S.%f}Z\n"
            f"# User@Host: app[app] @ localhost []  Id: {session}\n"
            f"# Query_time: 0.000200  Lock_time: 0.000001 Rows_sent: {facts.get('sent', 0)}  Rows_examined: 1\n"
            f"use {schema};\nSET {ids}timestamp={int(end)};\n{sql};\n"
        )
    return "".join(lines)


def written(folder, dump, log):
    (folder / "dump.sql").write_text(dump)
    (folder / "log.sql").write_text(log if isinstance(log, str) else ";\n".join(log) + ";\n")
    return folder / "dump.sql", folder / "log.sql"


@contextmanager
def two_servers(folder, dump, log, rounds=1, server=None, other_server=None):
    """Yields the lab and the log."""
    dump_file, log_file = written(folder, dump, log)
    with Lab.open(rounds=rounds, server=server) as lab:
        lab.restore(dump_file)
        lab.add_target("after", "local", server=(server or {}) | (other_server or {}))
        yield lab, lab.read_log(log_file)


def untimed(lab, replay):
    """The judgement on the lockstep pass alone."""
    return replay.judge(lab.measure_pairs("none", []))


def row_of(judged, sql):
    """The line of queries.csv for a statement."""
    return judged.queries.set_index("fingerprint").loc[fingerprint(sql.encode())]


def harms_of(judged, sql):
    return {harm.type for harm in judged.outcome.harms if harm.subject == row_of(judged, sql).id}
