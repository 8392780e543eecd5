"""Logs as the servers write them. The samples follow each one's layout, with statements of our own."""

import gzip
import pickle
import re
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pymysql.converters import escape_string

from mysqllab import LabError
from mysqllab.inputs import files, log, log_queries
from mysqllab.inputs.log import read_log
from mysqllab.inputs.sql.fingerprint import _settle, _without_values, as_text, fingerprint, shape
from mysqllab.sql.lexical import DEFAULT

BANNER = b"""/rdsdbbin/mysql/bin/mysqld, Version: 8.0.40 (Source distribution). started with:
Tcp port: 3306  Unix socket: /run/mysql.sock
Time                 Id Command    Argument
"""
FIRST, SECOND = b"SELECT a\nFROM t -- it's t\nWHERE b = 'x;\ny'", b"select a from t where b='caf\xe9'"
MYSQL = b"""# Time: 2024-03-01T12:00:01.852235Z
# User@Host: app[app] @  [10.0.0.1]  Id:     8
# Query_time: 0.250000  Lock_time: 0.000063 Rows_sent: 1  Rows_examined: 1
%bSET last_insert_id=4,insert_id=5,timestamp=1709294401;
%b;
"""
PERCONA = b"""# User@Host: app[app] @ localhost []  Id:     8
# Schema: shop  Last_errno: 0  Killed: 0
# Query_time: 0.250000  Lock_time: 0.000063  Rows_sent: 1  Rows_examined: 1  Rows_affected: 0
# Bytes_sent: 56
#   InnoDB_IO_r_ops: 0  InnoDB_IO_r_bytes: 0
%.0bSET timestamp=1709294401;
%b;
"""
MARIADB = b"""# Time: 240301 12:00:01
# User@Host: app[app] @ localhost []
# Thread_id: 8  Schema: shop  QC_hit: No
# Query_time: 0.250000  Lock_time: 0.000063  Rows_sent: 1  Rows_examined: 1
#
# explain: id\tselect_type\ttable
#
%bSET timestamp=1709294401;
%b;
"""


def slow(entry):
    top = entry % (b"use `shop`;\n", FIRST) + entry % (b"", b"# administrator command: Prepare")
    return BANNER + top + BANNER + entry % (b"", SECOND) + (entry % (b"", b"DELETE FROM t WHERE a = 12"))[:-3]


def general(stamp, later):
    lines = [b"7 Connect\tapp@localhost on shop using TCP/IP", b"8 Connect\tapp@localhost on  using Socket"]
    lines += [b"7 Query\t" + FIRST, b"8 Init DB\tshop", b"8 Prepare\tselect a from t where b=?", b"7 Quit\t"]
    lines += [b"8 Execute\t" + SECOND, b"8 Close stmt\t", b"8 Query\tDELETE FROM t WHERE a = 1"]
    stamped = [(later if number % 2 else stamp) + line for number, line in enumerate(lines)]
    return BANNER + b"\n".join(stamped[:3]) + b"\n" + BANNER + b"\n".join(stamped[3:])


LOGS = {
    "MySQL": slow(MYSQL),
    "Percona Server": slow(PERCONA),
    "MariaDB": slow(MARIADB),
    "general": general(b"2024-03-01T12:00:01.852235Z\t    ", b"2024-03-01T12:00:01.852235+01:00\t    "),
    "general, with long ids": general(b"2024-03-01T12:00:01.852235Z12345", b"2024-03-01T12:00:01.852235Z12345"),
    "MariaDB's general": general(b"240301  9:00:01\t    ", b"\t\t    "),
    "saved": b"--mine\nuse shop\n" + FIRST + b"\\G\nDELIMITER //\nSHOW TABLES//\nDELIMITER ;\n" + SECOND,
}
SAVED = [lambda text: text, gzip.compress, lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")]


def read(folder, content):
    (folder / "log").write_bytes(content)
    return read_log([folder / "log"])


@pytest.mark.parametrize("name", LOGS)
@pytest.mark.parametrize("saved", SAVED, ids=["plain", "gzip", "windows"])
def test_each_format_gives_the_same_statements(tmp_path, name, saved):
    found = read(tmp_path, saved(LOGS[name]))
    (kind,) = found.replayable
    assert (kind.fingerprint, kind.schema, kind.count) == ("select a from t where b = ?", "shop", 2)
    assert kind.statements == [FIRST.decode(), "select a from t where b= X'636166e9'"]
    assert kind.seconds == (0.5 if b"Query_time" in LOGS[name] else 0)
    assert name == "saved" or [query.count for query in found.kinds if query.left_out == log_queries.CUT_OFF] == [1]


@pytest.mark.parametrize("name", LOGS)
def test_it_does_not_matter_where_a_chunk_ends(tmp_path, monkeypatch, name):
    content = (LOGS[name] + b";\n") * 4
    whole = read(tmp_path, content).frame
    for size in range(400, 1200, 7):
        monkeypatch.setattr(files, "CHUNK", size)
        assert read(tmp_path, content).frame.equals(whole), size


@given(st.text(), st.integers(0), st.binary())
def test_no_value_reaches_a_fingerprint(text, number, raw):
    escaped = escape_string(raw.decode("latin-1")).encode("latin-1")
    statement = b"SELECT a FROM t WHERE b = '%b' AND c > %d OR d = '%b'" % (
        escape_string(text).encode(),
        number,
        escaped,
    )
    assert shape(statement) == b"SELECT a FROM t WHERE b = ? AND c > ? OR d = ?"
    assert fingerprint(statement) == "select a from t where b = ? and c > ? or d = ?"
    assert as_text(statement).endswith(f"X'{raw.hex()}'") or as_text(statement).encode() == statement


def test_the_sample_is_bounded_and_drawn_from_the_whole_log(tmp_path):
    (kind,) = read(tmp_path, b"".join(b"SELECT %d;\n" % n for n in range(5000))).kinds
    drawn = [int(statement.split()[1]) for statement in kind.statements]
    assert kind.count == 5000 and len(drawn) == log_queries.SAMPLE_SIZE and min(drawn) < 2500 < max(drawn)


def test_kinds_past_the_limit_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(log_queries, "MOST_QUERIES", 3)
    found = read(tmp_path, b"".join(b"SELECT c%d FROM t;\n" % n for n in range(10)))
    assert len(found.replayable) == 3 and found.kinds[0].count == 7 and "limit" in found.kinds[0].left_out


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (BANNER, "holds no statement.*long_query_time"),
        (b"SET a = 1; COMMIT; SELECT * FROM sys.x;", "only controls a session.*2 here.*about the server.*1 here"),
        (b"SELECT a FROM t WHERE b = ?;", "without its values"),
        (b"Dear Ann, my PIN is secret.", "not recognised as SQL .1 here"),
        (b"SELECT 1;\nSELECT 'a;", "line 2, a quote"),
        (b'"start_time","user_host","query_time"\n', "holds no statement"),
    ],
)
def test_a_log_with_nothing_to_replay_says_why(tmp_path, content, cause):
    with pytest.raises(LabError, match=cause) as refusal:
        read(tmp_path, content)
    assert "secret" not in str(refusal.value)


NOON = 1709294400


def entry(thread, sql, ended=1.0, use="", figures="", variables=""):
    """An entry of MySQL's slow log, for a statement that took a quarter of a second and ended so long after noon."""
    minutes, seconds = divmod(ended, 60)
    return (
        f"# Time: 2024-03-01T12:{int(minutes):02}:{seconds:09.6f}Z\n"
        f"# User@Host: app[app] @ localhost []  Id: {thread:5}\n"
        f"# Query_time: 0.250000  Lock_time: 0.000001 Rows_sent: 3  Rows_examined: 9{figures}\n"
        + (f"use {use};\n" if use else "")
        + f"SET {variables}timestamp={NOON + int(ended)};\n{sql};\n"
    ).encode()


def command(thread, name, ended=1.0, use=""):
    return entry(thread, f"# administrator command: {name}", ended, use)


def history(found):
    return [(each.session, each.sql.decode()) for each in found.entries()]


def test_an_entry_has_all_that_the_log_says(tmp_path):
    sql = "INSERT INTO t VALUES (NULL)"
    extra = " Thread_id: 8 Errno: 1062 Killed: 0 Rows_affected: 2"
    found = read(
        tmp_path, entry(8, sql, 1.5, "shop", extra, "last_insert_id=4,insert_id=5,") + entry(8, "COMMIT", 2.125)
    )
    insert, commit = found.entries()
    (query,) = found.replayable
    assert insert == log.Entry(1, query, "shop", sql.encode(), NOON + 1.25, NOON + 1.25, 0.25, 3, 2, 1062, 5, 4)
    assert commit[6:] == (0.25, 3, None, None, None, None)
    assert commit.timestamp == NOON + 1.875, "older servers give the end as the timestamp, and NOW() was the start"
    assert (found.statements, found.missing) == (2, 0)
    assert history(pickle.loads(pickle.dumps(found))) == history(found)


def test_a_session_may_set_its_own_clock(tmp_path):
    frozen = entry(8, "SELECT NOW()").replace(b"timestamp=%d" % (NOON + 1), b"timestamp=1000")
    assert [each.timestamp for each in read(tmp_path, frozen).entries()] == [1000]
    statements = [b"SET timestamp = 1000", b"SELECT NOW()", b"SET timestamp = DEFAULT", b"SELECT NOW()"]
    lines = b"".join(b"2024-03-01T12:00:00.000000Z\t    8 Query\t%b\n" % sql for sql in statements)
    assert [each.timestamp for each in read(tmp_path, lines).entries()][1::2] == [None, NOON]


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(0, 20)), min_size=1, max_size=30))
def test_entries_come_by_their_end_and_each_session_keeps_its_order(tmp_path_factory, written):
    content = b"".join(entry(thread, f"SELECT {place}", ended) for place, (thread, ended) in enumerate(written))
    places = [int(sql.split()[1]) for _, sql in history(read(tmp_path_factory.getbasetemp(), content))]

    def latest_so_far(place):
        return max(ended for thread, ended in written[: place + 1] if thread == written[place][0])

    assert places == sorted(range(len(written)), key=latest_so_far)


def test_a_clock_that_is_set_back_reorders_nothing(tmp_path):
    found = read(tmp_path, entry(1, "SELECT 1", 3000) + entry(2, "SELECT 2", 1) + entry(1, "SELECT 3", 2))
    assert [sql for _, sql in history(found)] == ["SELECT 1", "SELECT 2", "SELECT 3"]


@pytest.mark.parametrize("name", ["Quit", "Reset Connection", "Change user"])
def test_a_thread_id_that_comes_again_is_a_new_session(tmp_path, name):
    found = read(tmp_path, entry(8, "SELECT 1") + command(8, "Ping") + command(8, name) + entry(8, "SELECT 2"))
    assert history(found) == [(1, "SELECT 1"), (1, ""), (2, "SELECT 2")]
    assert found.statements == 2


@pytest.mark.parametrize(
    ("thread", "sql", "ended", "sessions"),
    [(8, "SELECT 2", 9, 2), (8, "SELECT 2", 1.01, 1), (8, "FLUSH LOGS", 9, 1), (5000, "SELECT 2", 9, 1)],
)
def test_a_restart_ends_the_sessions_and_a_flush_does_not(tmp_path, thread, sql, ended, sessions):
    found = read(tmp_path, entry(thread, "SELECT 1") + BANNER + entry(thread, sql, ended))
    assert len({session for session, _ in history(found)}) == sessions


def test_rotated_files_are_one_history_in_any_order(tmp_path):
    files = {"slow.log": entry(800, "COMMIT", 9), "empty": b"", "slow.log.1": entry(800, "DELETE FROM t", 1)}
    for name, content in files.items():
        (tmp_path / name).write_bytes(BANNER + content)
    assert history(read_log([tmp_path / name for name in files])) == [(1, "DELETE FROM t"), (1, "COMMIT")]


def test_sessions_keep_their_schema_where_a_log_was_split(tmp_path):
    (tmp_path / "a").write_bytes(entry(1, "DELETE FROM t", use="shop") + entry(2, "DELETE FROM t"))
    (tmp_path / "b").write_bytes(entry(1, "DELETE FROM t") + entry(2, "DELETE FROM t"))
    assert [each.schema for each in read_log([tmp_path / "a", tmp_path / "b"]).entries()] == ["shop"] * 4


def test_a_log_that_grows_is_read_as_it_was_and_one_that_changes_is_refused(tmp_path):
    found = read(tmp_path, entry(8, "SELECT 1"))
    (tmp_path / "log").write_bytes(entry(8, "SELECT 1") + entry(8, "DELETE FROM t"))
    assert history(found) == [(1, "SELECT 1")]
    for content in (b"", entry(8, "SELECT a")):
        (tmp_path / "log").write_bytes(content)
        with pytest.raises(LabError, match="changed during the run"):
            history(found)


def test_entries_stream_in_flat_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "CHUNK", 2**13)
    monkeypatch.setattr(log, "_WINDOW_ENTRIES", 50)
    peaks = []
    for sessions in (200, 2000):
        found = read(tmp_path, b"".join(entry(n, f"SELECT {n}") + command(n, "Quit") for n in range(sessions)))
        tracemalloc.start()
        assert sum(1 for _ in found.entries()) == 2 * sessions
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_a_connection_without_a_schema_inherits_none(tmp_path):
    written = [
        (entry(1, "SELECT a FROM t", use="mysql"), "mysql"),
        (entry(2, "SELECT EXTRACT(YEAR FROM day) FROM shop.t FOR UPDATE NOWAIT"), ""),
        (entry(3, "SELECT a FROM t", use="shop"), "shop"),
        (entry(4, "SELECT a FROM t"), "shop"),  # it could not have run without one
        (entry(4, "SELECT 1"), "shop"),
        (entry(2, "SELECT a FROM t"), ""),  # with a schema, it would have had a line of its own by now
        (entry(5, "SELECT a FROM t", figures=" Errno: 1046"), ""),
        (entry(5, "USE missing"), ""),
        (entry(5, "USE shop"), "shop"),
        (entry(6, "WITH c AS (SELECT 1) SELECT * FROM c"), ""),
    ]
    found = read(tmp_path, b"".join(content for content, _ in written))
    assert [each.schema for each in found.entries()] == [schema for _, schema in written]
    assert [each.query.role for each in found.entries()][:3] == ["server", "read", "read"]


@pytest.mark.parametrize("name", [name for name in LOGS if name != "saved"])
@pytest.mark.parametrize("ending", [b"\r\n", b"  \n", b"\t\r\n"])
def test_a_second_half_with_other_line_endings_reads_as_a_clean_one(tmp_path, name, ending):
    half = LOGS[name] + b";\n"
    if "general" in name and ending != b"\r\n":
        half = half.replace(b"x;\ny", b"x")  # nothing in a general log tells added spaces from a string's own

    def contents(found):
        entries = [(each.query and each.query.id, each.sql.split(), *each[4:], each.schema) for each in found.entries()]
        return found.frame.to_dict(), entries, sum(b"'x;\ny'" in each.sql for each in found.entries())

    clean = contents(read(tmp_path, half + half))
    assert contents(read(tmp_path, half + half.replace(b"\n", ending))) == clean


def test_each_session_is_read_in_its_own_sql_mode(tmp_path):
    written = [(1, "SET sql_mode = 'ANSI_QUOTES'"), (1, 'SELECT "a" FROM t'), (1, 'SELECT "b" FROM t')]
    written += [(2, 'SELECT "secret" FROM t'), (2, "SET sql_mode = 'NO_BACKSLASH_ESCAPES'")]
    written += [(2, r"SELECT 'c:\', 'secret' FROM t"), (1, "# administrator command: Reset Connection")]
    written += [(1, 'SELECT "secret" FROM t')]
    found = read(tmp_path, b"".join(entry(thread, sql) for thread, sql in written))
    expected = {"select `a` from t": 1, "select `b` from t": 1, "select ? from t": 2, "select ?, ? from t": 1}
    assert {query.fingerprint: query.count for query in found.replayable} == expected


ROLES = {
    "read": "SELECT a FROM t; (SELECT 1) UNION (SELECT 2); SELECT @a; SELECT @@time_zone, a FROM t; TABLE t; "
    "SELECT LAST_INSERT_ID(); SELECT user, outfile FROM mysql_things",
    "write": "WITH c AS (SELECT 1) DELETE FROM t; CALL p(1); INSERT INTO t SELECT * FROM mysql.user; "
    "UPDATE user SET password = 'a'; /* app */ REPLACE t VALUES (1)",
    "session": "SET @a = 1; /*!40101 SET NAMES utf8 */; START TRANSACTION; SAVEPOINT s1; LOCK TABLES t READ; DO 1; "
    "XA START 'a'; HANDLER t OPEN; SELECT GET_LOCK('a', 1); SELECT @@sql_mode INTO @old; USE shop; "
    "PREPARE s FROM 'SELECT ?'; EXECUTE s USING @a; DROP PREPARE s",
    "definition": "CREATE TEMPORARY TABLE x (a INT); TRUNCATE t; ANALYZE TABLE t; ALTER TABLE user ADD role INT",
    "server": "SHOW TABLES; EXPLAIN DELETE FROM t; SELECT @@version_comment LIMIT 1; SELECT VERSION(); "
    "SELECT 1 FROM t JOIN `INFORMATION_SCHEMA`.`TABLES`",
    "administration": "KILL 5; FLUSH LOGS; CREATE USER u; SET PASSWORD = 'a'; SET GLOBAL read_only = 1; START REPLICA; "
    "SET @@global.read_only = 1; SET sql_log_bin = 0; DO SOURCE_POS_WAIT('a', 1); DELETE FROM mysql.user; "
    "CALL mysql.rds_kill(5); LOCK INSTANCE FOR BACKUP; DEALLOCATE PREPARE s",
    "unreplayable": "SELECT a FROM t WHERE b = ?; LOAD DATA INFILE 'a' INTO TABLE t; SELECT 1 INTO OUTFILE 'a'; "
    "SELECT LOAD_FILE('a'); Dear Ann; EXECUTE s",
}


@pytest.mark.parametrize("role", ROLES)
def test_roles(tmp_path, role):
    found = read(tmp_path, f"SELECT a FROM t; {ROLES[role]};".encode())
    _, *entries = found.entries()
    assert [(each.sql.decode(), each.query.role) for each in entries] == [
        (sql.removeprefix("/* app */ "), role) for sql in ROLES[role].split("; ")
    ]
    for each in entries:
        assert each.session == 1 and any(each.query is query for query in found.kinds)
        assert bool(each.query.left_out) == (role in ("administration", "unreplayable"))
        assert (each.query in found.replayable) == (role in ("read", "write"))


def test_an_id_depends_only_on_the_fingerprint(tmp_path):
    (first,) = read(tmp_path, b"SELECT c FROM sbtest1 WHERE id=1;").kinds
    (second,) = read(tmp_path, b"USE shop; select `c` from sbtest1 where id = 22;").replayable
    assert first.id == second.id == "883e3e37"


def test_a_statement_of_megabytes_is_replayed(tmp_path):
    sql = f"INSERT INTO t VALUES ('{'a' * 2**21}')"
    found = read(tmp_path, entry(8, sql))
    assert history(found) == [(1, sql)] and found.replayable[0].statements == [sql]


PIECES = [
    "a",
    "t1",
    " ",
    " ",
    "`",
    "'",
    "'",
    '"',
    "\\",
    "1",
    "23",
    "4.5",
    "/*",
    "*/",
    "/*+",
    "-- ",
    "#",
    "\n",
    ",",
    "e",
]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=12))
def test_the_quick_shape_blanks_only_what_the_lexer_takes_for_a_value(pieces):
    statement = "".join(pieces).encode()
    in_full = _without_values(*_settle(statement, DEFAULT))
    # The quick way reads 'it''s' as two strings, and 1.2.3 as two numbers with a point between them.
    assert re.sub(rb"\?[?.]*", b"?", shape(statement)) == re.sub(rb"\?[?.]*", b"?", in_full)
