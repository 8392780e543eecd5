"""The clouds' exports, folders of logs, and logs that hold their own dump.

The exports are written here, after each vendor's description of its format. tests/integration has real log tables.
"""

import gzip
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from replays import START, slow_log

from mysqllab import LabError
from mysqllab.inputs import files, json_events, log_clouds
from mysqllab.inputs.log import read_log
from mysqllab.inputs.log_queries import CUT_OFF, TRUNCATED

STATEMENTS = [
    (1, "BEGIN"),
    (2, 'SELECT a\n\nFROM t WHERE b = \'é \\\\ "x";\n{"events": [\''),
    (1, "UPDATE t SET a = 1 WHERE b = 2"),
    (1, "COMMIT"),
]
LONG_UPDATE = f"UPDATE t SET a = 1, b = 'secret;' {' ' * 300_000}WHERE b = 2"


def when(place):
    """Two statements share each time, so that only the file's direction tells their order."""
    return f"2023-11-14T22:13:{20 + place // 2}Z"


def slow_entries(statements):
    return [slow_log((thread, sql, {"sent": 3})).removesuffix("\n") for thread, sql in statements]


def general_entries(statements, account="", server_id=""):
    lines = [(1, "Init DB\tshop"), (2, "Init DB\tshop"), *((thread, f"Query\t{sql}") for thread, sql in statements)]
    return [f"{when(place)}\t{account}{thread:5} {server_id}{text}" for place, (thread, text) in enumerate(lines)]


def cloudwatch(messages):
    return [{"timestamp": START * 1000 + place // 2, "message": text} for place, text in enumerate(messages)]


def cloud_sql(messages, name="mysql-slow.log"):
    common = {
        "logName": f"projects/p/logs/cloudsql.googleapis.com%2F{name}",
        "resource": {"labels": {"database_id": "d"}},
    }
    return [
        {"textPayload": line, "timestamp": when(place), **common}
        for place, text in enumerate(messages)
        for line in text.split("\n")
    ]


def azure_slow(statements):
    return [
        {"start_time": when(place), "query_time": 0.0002, "rows_sent": 3, "thread_id": thread, "db": "shop"}
        | {"event_class": "slow_log", "insert_id": 0, "sql_text": sql[:2048]}
        for place, (thread, sql) in enumerate(statements)
    ]


def azure_audit(statements):
    events = [
        {"event_class": "connection_log", "event_subclass": "CONNECT", "connection_id": n, "db": "shop"} for n in (1, 2)
    ]
    for thread, sql in statements:
        event = {"event_class": "general_log", "thread_id": thread, "sql_text": sql[:2048]}
        events += [event | {"event_subclass": "LOG"}, event | {"event_subclass": "RESULT"}]
    return [event | {"event_time": when(place)} for place, event in enumerate(events)]


def in_storage(events):
    return [{"category": "MySqlLogs", "properties": event} for event in events]


def in_log_analytics(events):
    suffixes = {"start_time": "t", "query_time": "d", "thread_id": "d", "rows_sent": "d"}
    return [{f"{name}_{suffixes.get(name, 's')}": str(value) for name, value in event.items()} for event in events]


def in_its_own_table(events):
    names = {
        "start_time": "StartTime",
        "thread_id": "ThreadId",
        "sql_text": "SqlText",
        "db": "Db",
        "rows_sent": "RowsSent",
    }
    return [{names[name]: event[name] for name in names} | {"QueryDurationMs": 0.2} for event in events]


def limited(messages):
    return [text[:262_118] for text in messages]


EXPORTS = {
    "CloudWatch, slow": lambda given: cloudwatch(limited(slow_entries(given))),
    "CloudWatch, general": lambda given: cloudwatch(limited(general_entries(given))),
    "Cloud SQL, slow": lambda given: cloud_sql(limited(slow_entries(given))),
    "Cloud SQL, general": lambda given: cloud_sql(limited(general_entries(given, "app[app] @  [10.0.0.1]", "77 "))),
    "Azure storage, slow": lambda given: in_storage(azure_slow(given)),
    "Azure storage, audit": lambda given: in_storage(azure_audit(given)),
    "AzureDiagnostics, slow": lambda given: in_log_analytics(azure_slow(given)),
    "MySqlSlowLogs, slow": lambda given: in_its_own_table(azure_slow(given)),
}
SAVED = {
    "array": lambda events: json.dumps(events, indent=2).encode(),
    "lines": lambda events: "\n".join(json.dumps(event, ensure_ascii=False) for event in events).encode(),
    "newest first": lambda events: gzip.compress(json.dumps(events[::-1]).encode()),
    "wrapped": lambda events: json.dumps({"events": events, "searched": [{"a": 1}], "nextToken": "f/1"}).encode(),
    "batches": lambda events: b"".join(json.dumps({"filters": ["a"], "logEvents": [one]}).encode() for one in events),
}


def read(folder, content):
    (folder / "log").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_log([folder / "log"])


def history(log):
    return [(entry.session, entry.sql.decode()) for entry in log.entries() if entry.query]


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", EXPORTS)
def test_each_export_gives_the_same_history(tmp_path, name, saved):
    log = read(tmp_path, SAVED[saved](EXPORTS[name](STATEMENTS)))
    assert history(log) == STATEMENTS
    figures = {(entry.schema, entry.rows_sent, entry.seconds) for entry in log.entries()}
    assert figures == {("shop", 3, 0.0002) if name.endswith("slow") else ("shop", None, None)}
    assert all(entry.timestamp == pytest.approx(START, abs=10) for entry in log.entries())


@pytest.mark.parametrize("name", EXPORTS)
def test_a_statement_that_the_cloud_cut_short_is_named_and_never_replayed(tmp_path, name):
    log = read(tmp_path, SAVED["lines"](EXPORTS[name]([(1, LONG_UPDATE), *STATEMENTS])))
    (cut,) = [query for query in log.kinds if query.role == "unreplayable"]
    assert (cut.fingerprint, cut.left_out, cut.count) == ("update t set a = ?, b = ?", TRUNCATED, 1)
    assert not cut.statements and log.statements == 5


def test_an_event_that_has_lost_its_statement_is_missing_evidence(tmp_path):
    events = azure_slow(STATEMENTS)
    events[2]["sql_text"] = None
    assert [query.left_out for query in read(tmp_path, json.dumps(events)).kinds if query.left_out] == [CUT_OFF]


@given(st.integers(1, 200), st.sampled_from(list(SAVED)))
def test_it_does_not_matter_where_a_chunk_of_json_ends(tmp_path_factory, size, saved):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "CHUNK", size + 10)
        patch.setattr(json_events, "_LOOKAHEAD", 50)
        log = read(tmp_path_factory.mktemp("log"), SAVED[saved](EXPORTS["CloudWatch, slow"](STATEMENTS)))
        assert history(log) == STATEMENTS


def test_an_export_is_read_in_flat_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "CHUNK", 2**15)
    monkeypatch.setattr(log_clouds, "CHUNK", 2**15)
    content = SAVED["wrapped"](cloudwatch(slow_entries([(1, f"SELECT '{'x' * 5000}' FROM t")] * 1000))[::-1])
    tracemalloc.start()
    log = read(tmp_path, content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert log.statements == 1000 and peak < len(content) / 3


def test_the_results_of_logs_insights(tmp_path):
    results = [
        [{"field": "@timestamp", "value": f"2023-11-14 22:13:2{place}.000"}, {"field": "@message", "value": text}]
        for place, text in enumerate(slow_entries(STATEMENTS))
    ]
    assert history(read(tmp_path, json.dumps({"results": results[::-1], "status": "Complete"}))) == STATEMENTS


def test_the_error_log_in_an_export_is_passed_over(tmp_path):
    errors = cloud_sql(["2023-11-14T22:13:20.000000Z 9 [Note] [MY-010914] [Server] Aborted connection"], "mysql.err")
    events = [{"protoPayload": {}}, *cloud_sql(slow_entries(STATEMENTS))]
    assert history(read(tmp_path, json.dumps([*events[:5], *errors, *events[5:]]))) == STATEMENTS


def test_two_servers_in_one_export_share_no_session(tmp_path):
    events = cloudwatch(slow_entries([(1, "SELECT a FROM t"), (1, "SELECT b FROM t")]))
    events = [event | {"logStreamName": name} for event, name in zip(events, "ab", strict=True)]
    assert history(read(tmp_path, json.dumps(events))) == [(1, "SELECT a FROM t"), (2, "SELECT b FROM t")]


GENERAL_TABLE = "event_time\tuser_host\tthread_id\tserver_id\tcommand_type\targument\n"
ROW = "2024-03-01 12:00:01.5\tapp[app] @ localhost []\t7\t1\tQuery\t"


@pytest.mark.parametrize("spelling", ["query", "QUERY", " Query "])
def test_the_spelling_of_a_command_loses_no_row(tmp_path, spelling):
    log = read(tmp_path, f"{GENERAL_TABLE}{ROW.replace('Query', spelling)}DELETE FROM t\n")
    assert history(log) == [(1, "DELETE FROM t")]


def test_a_table_that_ends_inside_a_statement_does_not_replay_it(tmp_path):
    log = read(tmp_path, f"{GENERAL_TABLE}{ROW}SELECT a FROM t\n{ROW}DELETE FROM t")
    assert [(query.verb, query.left_out) for query in log.kinds] == [("SELECT", ""), ("", CUT_OFF)]
    in_quotes = f'{GENERAL_TABLE}{ROW}"DELETE FROM t"'.replace("\t", ",")
    assert history(read(tmp_path, in_quotes)) == [(1, "DELETE FROM t")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SAVED["array"](EXPORTS["CloudWatch, slow"](STATEMENTS))[:-40], "from line 14 on: it is cut off"),
        (SAVED["wrapped"](EXPORTS["CloudWatch, slow"](STATEMENTS))[:-1], "it is cut off"),
        ('[{"name": "secret"}]', "is JSON, but no entry has a statement"),
        ('{"events": []}', "holds no statement"),
        ('["secret"]', "must be an object"),
        (json.dumps(azure_slow(STATEMENTS) + azure_audit(STATEMENTS)), "both a slow log and a general log"),
        (json.dumps(cloud_sql(slow_entries(STATEMENTS)) + cloud_sql(general_entries(STATEMENTS), "g")), "both a slow"),
        (f"{GENERAL_TABLE}{ROW}DELETE FROM t\nWHERE a = 'secret'\n", "line 3: it has 1 of 6 fields.*--raw"),
        (f"{GENERAL_TABLE}{ROW}SELECT 'secret\\'s'\n", "line 2: it has a backslash.*--raw"),
        (f"{GENERAL_TABLE}{ROW}BLOB\n", r"line 2: its argument is not text. Export CONVERT\(argument"),
        (f"{GENERAL_TABLE}{ROW[14:]}SELECT 'secret'\n", "line 2: its event_time is not a time"),
        ("start_time,sql_text\n2024-03-01 12:00:01,SELECT 'secret'\n", "line 2: it has no thread_id"),
        (
            f'{GENERAL_TABLE}{ROW}"DELETE FROM secret\n'.replace("\t", ","),
            "line 2: a quote is out of place or left open",
        ),
        ("+------------+\n| start_time | sql_text |\n", "as the client draws it.*--batch"),
    ],
    ids=lambda value: None if len(value) < 40 else "",
)
def test_an_export_that_cannot_be_read_says_why(tmp_path, content, cause):
    with pytest.raises(LabError, match=cause) as refusal:
        read(tmp_path, content)
    assert "secret" not in str(refusal.value)


def test_a_folder_is_one_history(tmp_path):
    events = in_storage(azure_slow(STATEMENTS))
    for name, part in (("h=9", events[2:]), ("h=23", events[:2])):
        (tmp_path / name).mkdir()
        (tmp_path / name / "PT1H.json").write_bytes(SAVED["lines"](part))
    (tmp_path / ".DS_Store").write_bytes(b"\0\1")
    (tmp_path / "README.txt").write_text("Tuesday's log")
    (tmp_path / "empty.log").touch()
    assert history(read_log([tmp_path])) == STATEMENTS


def test_a_folder_of_statements_is_read_by_name(tmp_path):
    for number in (10, 9):
        (tmp_path / f"{number}.sql").write_text(f"SELECT {number} FROM t;")
    assert [sql for _, sql in history(read_log([tmp_path]))] == ["SELECT 9 FROM t", "SELECT 10 FROM t"]


@pytest.mark.parametrize(
    "other", ["\n".join(general_entries(STATEMENTS)) + "\n", "DROP TABLE t;"], ids=["general", "dump"]
)
def test_a_folder_with_more_than_one_log_is_refused(tmp_path, other):
    with pytest.raises(LabError, match="has no log file"):
        read_log([tmp_path])
    (tmp_path / "slow.log").write_text(slow_log(*STATEMENTS))
    (tmp_path / "other").write_text(other)
    with pytest.raises(LabError, match=r"other is .*, and slow\.log is a slow log"):
        read_log([tmp_path])


MARK = (8, "DO 'mysqllab: dump'")
SNAPSHOT = (9, "START TRANSACTION /*!40100 WITH CONSISTENT SNAPSHOT */")


def test_a_marked_log_starts_at_its_last_dump(tmp_path):
    kept = "/* kept */"
    statements = [
        *[MARK, (7, SNAPSHOT[1]), (1, "SET @a = 1"), (1, f"SET @a = 2 {kept}"), (1, "DELETE FROM t")],
        *[(2, "BEGIN"), (2, "DELETE FROM u"), (2, "COMMIT"), (2, f"BEGIN {kept}"), (2, f"SAVEPOINT s {kept}")],
        *[(3, f"SET autocommit = 0 {kept}"), (3, "DELETE FROM v"), (3, "ROLLBACK"), MARK, (3, f"DELETE FROM w {kept}")],
        *[(4, "BEGIN"), (4, "DELETE FROM x"), (4, "# administrator command: Quit"), (2, f"ROLLBACK TO s {kept}")],
        *[(9, "SET @b = 1"), SNAPSHOT, (9, "SHOW TABLES"), (2, f"COMMIT {kept}"), (1, f"DELETE FROM t {kept}")],
    ]
    log = read(tmp_path, slow_log(*statements))
    assert [sql for _, sql in history(log)] == [sql for _, sql in statements if kept in sql]
    assert log.statements == len(history(log)) and all(query.count for query in log.kinds)


def test_a_backup_that_is_not_marked_cuts_nothing(tmp_path):
    assert read(tmp_path, slow_log((1, "DELETE FROM t"), SNAPSHOT, MARK, (1, "DELETE FROM t"))).statements == 4
