"""Logs that a real server wrote, and the worked example's log on a real server."""

import csv
import os
import shutil
import subprocess
from datetime import datetime

import pytest
from support import PASSWORD, account, eventually, running

from mysqllab import Lab, LabError, example_shop
from mysqllab.connection import catalog
from mysqllab.inputs.log import read_log

SCHEMA = [
    "CREATE DATABASE store",
    "CREATE DATABASE archive",
    "CREATE TABLE store.t (id INT AUTO_INCREMENT PRIMARY KEY, v VARCHAR(20))",
    "CREATE TABLE store.audit (v VARCHAR(20))",
    "CREATE TRIGGER store.noted AFTER INSERT ON store.t FOR EACH ROW BEGIN DECLARE k INT DEFAULT 4; "
    "IF k THEN INSERT INTO audit /* why */ VALUES (CONCAT(NEW.v, k)); END IF; "
    "INSERT INTO audit VALUES ('trigger'); END",
    "CREATE FUNCTION store.note(s TEXT) RETURNS INT DETERMINISTIC BEGIN INSERT INTO audit VALUES (s); RETURN 1; END",
    "CREATE PROCEDURE store.place(n INT) BEGIN INSERT INTO t (v) VALUES (n); SELECT v FROM t WHERE id < 0; END",
]


@pytest.fixture(scope="module")
def server(private_folders):
    with running(options={"performance_schema_digests_size": 200}) as started:
        for sql in SCHEMA:
            started.admin.execute(sql)
        yield started


@pytest.fixture(scope="module")
def folder(server, tmp_path_factory):
    """The slow log and the general log of two sessions, of which one has no default schema. Both go to tables too."""
    folder = tmp_path_factory.mktemp("logs")
    admin = server.admin
    admin.execute(f"SET GLOBAL slow_query_log_file = '{folder}/slow', GLOBAL general_log_file = '{folder}/general'")
    admin.execute("SET GLOBAL long_query_time = 0, GLOBAL log_slow_extra = ON, GLOBAL log_output = 'FILE,TABLE'")
    admin.execute("SET GLOBAL slow_query_log = ON, GLOBAL general_log = ON")
    with server.logins.login("store") as app, server.logins.login(None) as report:
        app.execute("DO 'app'")
        report.execute("DO 'report'")
        app.execute("BEGIN")
        app.execute("INSERT INTO t (v) VALUES ('a;\nb')")
        report.execute("SELECT v FROM store.t")
        admin.execute("FLUSH LOCAL GENERAL LOGS, SLOW LOGS")
        app.execute("PREPARE s FROM 'INSERT INTO t (v) VALUES (?)'")
        app.execute("SET @v = 'text'")
        app.execute("EXECUTE s USING @v")
        app.execute("DEALLOCATE PREPARE s")
        app.prepare("INSERT INTO t (v) VALUES (?)")(["binary"])
        app.execute("CALL place(5)")
        app.execute("SELECT note('it''s)')")
        app.execute("INSERT INTO audit VALUES ('client')")
        app.execute("COMMIT")
        report.execute("SELECT v FROM store.t")
    with server.logins.login("store") as awkward:
        awkward.execute("DO 'awkward'")
        awkward.execute("SELECT 'tab\t, \"quote\"; \\\\n \\' é\r\n\nNULL', SLEEP(0.01) FROM t LIMIT 1")
        awkward.execute("USE archive")
        awkward.execute("SELECT 'nul\0'")
    # The server writes an entry after it has answered.
    eventually(lambda: (folder / "slow").read_bytes().count(b"command: Quit") >= 3)
    admin.execute("SET GLOBAL slow_query_log = OFF, GLOBAL general_log = OFF")
    return folder


@pytest.fixture(scope="module")
def bodies(server):
    return [program.body for program in catalog.programs(server.admin, "store") if program.type != "PROCEDURE"]


@pytest.fixture(scope="module")
def logs(folder, bodies):
    return {name: read_log([folder / name], programs=bodies) for name in ("slow", "general")}


def session_after(log, marker):
    """The statements of one session, from after the one that marks it."""
    entries = list(log.entries())
    start = next(place for place, entry in enumerate(entries) if entry.sql == marker)
    return [entry for entry in entries[start + 1 :] if entry.session == entries[start].session and entry.query]


@pytest.mark.parametrize("name", ["slow", "general"])
def test_each_statement_comes_once_and_with_its_values(logs, name):
    entries = session_after(logs[name], b"DO 'app'")
    assert [(entry.query.role, entry.sql.decode()) for entry in entries] == [
        ("session", "BEGIN"),
        ("write", "INSERT INTO t (v) VALUES ('a;\nb')"),
        ("administration", "PREPARE s FROM ..."),
        ("session", "SET @v = 'text'"),
        ("write", "INSERT INTO t (v) VALUES ('text')"),
        ("administration", "DEALLOCATE PREPARE s"),
        ("write", "INSERT INTO t (v) VALUES ('binary')"),
        ("write", "CALL place(5)"),
        ("read", "SELECT note('it''s)')"),
        ("write", "INSERT INTO audit VALUES ('client')"),
        ("session", "COMMIT"),
    ]
    assert {entry.schema for entry in entries} == {"store"}
    assert logs[name].statements == sum(1 for entry in logs[name].entries() if entry.query)


@pytest.mark.parametrize("name", ["slow", "general"])
def test_a_connection_without_a_schema_keeps_none(logs, name):
    entries = session_after(logs[name], b"DO 'report'")
    assert [entry.schema for entry in entries] == ["", ""]
    if name == "slow":
        assert [(entry.rows_sent, entry.error) for entry in entries] == [(0, 0), (4, 0)]


def export(server, table, form, path):
    """Saves a log table in one of the ways in which people do."""
    if form == "the table's file":
        shutil.copy(f"{server.admin.value('SELECT @@datadir')}/mysql/{table}.CSV", path)
    elif form.startswith("CSV"):
        columns = [name for name, *_ in server.admin.rows(f"SHOW COLUMNS FROM mysql.{table}")]
        texts = ", ".join(f"CAST({name} AS CHAR)" for name in columns)
        with path.open("w", newline="") as file:
            writer = csv.writer(file, delimiter=form[-1], lineterminator="\n")
            writer.writerows([columns, *server.admin.rows(f"SELECT {texts} FROM mysql.{table}")])
    else:
        account(server, "exporter", "SELECT ON mysql.*")
        client = ["mysql", "--no-defaults", "-h127.0.0.1", f"-P{server.logins.address.port}", "-uexporter", "--batch"]
        option, _, order = form.partition(" ")
        command = [*client, option, "-e", f"SELECT * FROM mysql.{table} {order}"]
        path.write_bytes(subprocess.check_output(command, env=os.environ | {"MYSQL_PWD": PASSWORD}))


@pytest.mark.parametrize("name", ["slow", "general"])
@pytest.mark.parametrize(
    "form",
    [
        "--quick",
        "--skip-column-names",
        "--binary-as-hex",
        "--quick ORDER BY 1 DESC",
        "the table's file",
        "CSV,",
        "CSV;",
    ],
)
def test_an_export_of_a_log_table_reads_as_the_file_does(server, logs, bodies, tmp_path, name, form):
    export(server, f"{name}_log", form, tmp_path / "export")
    exported = read_log([tmp_path / "export"], programs=bodies)
    for marker in (b"DO 'app'", b"DO 'report'", b"DO 'awkward'"):
        from_table, from_file = (session_after(log, marker) for log in (exported, logs[name]))
        assert len(from_table) == len(from_file) > 0
        for row, entry in zip(from_table, from_file, strict=True):
            assert (row.sql, row.schema, row.rows_sent) == (entry.sql, entry.schema, entry.rows_sent)
            assert (row.query.id, row.query.role) == (entry.query.id, entry.query.role)
            assert row.seconds == pytest.approx(entry.seconds, abs=1e-6)
            # The table's times are in the session's zone, which is UTC, and are read as this machine's.
            shift = datetime.fromtimestamp(row.started).astimezone().utcoffset().total_seconds()
            assert (row.started + shift, row.timestamp + shift) == pytest.approx(
                (entry.started, entry.timestamp), abs=1e-5
            )
    assert sum(not entry.query for entry in exported.entries()) == 3


@pytest.fixture
def digests(server, password):
    """Reads the digests as a user would, from a server that has run nothing before the test."""
    url = account(server, "reader", "SELECT ON store.*", "SELECT ON performance_schema.*")
    with Lab.open(url, footprint={"read_only": True}) as lab:
        for table in ("by_digest", "global_by_event_name"):
            server.admin.execute(f"TRUNCATE performance_schema.events_statements_summary_{table}")
        yield lambda: lab.read_log("performance_schema", "store")


def test_prepared_statements_are_counted_in_the_digests_or_as_missing(server, digests):
    with server.logins.login("store") as app, server.logins.login("archive") as neighbour:
        delete = app.prepare("DELETE FROM t WHERE id = -?")
        for number in range(5):
            delete([number])
        with pytest.raises(LabError, match=r"5 statements .* prepared"):
            digests()
        neighbour.prepare("DO ?")([1])
        app.execute("PREPARE s FROM 'SELECT id FROM t'")
        for _ in range(3):
            app.execute("EXECUTE s")
            app.execute("SELECT COUNT(*) FROM t")
        app.execute(f"SELECT id FROM t WHERE v = '{'secret ' * 200}'")
        log = digests()
    assert log.missing == 5
    gaps = {query.fingerprint: query.count for query in log.kinds if query.role == "unreplayable"}
    assert gaps == {"execute s": 3, "select id from t where v = ?": 1}
    (counted,) = log.replayable
    assert counted.count == 3
    assert [entry.sql for entry in log.entries() if entry.query is counted] == [b"SELECT COUNT(*) FROM t"]


def test_digests_that_found_no_room_are_missing(server, digests):
    with server.logins.login("store") as app:
        for number in range(300):
            app.execute(f"SELECT id AS name{number} FROM t")
    log = digests()
    assert len(log.replayable) < 200 and log.missing >= 300 - len(log.replayable)


def test_the_example_log_is_true_of_its_dump(server):
    dump, path = example_shop()
    with server.logins.login(None) as db:
        for sql in dump.read_text().split(";\n")[:-1]:
            db.execute(sql)
        db.execute("CREATE INDEX spares_this_test_the_scans ON orders (customer_id)")
    log = read_log([path])
    assert len(log.replayable) == 11 and {query.schema for query in log.replayable} == {"shop"}
    assert not any(query.left_out for query in log.kinds)
    sessions = {}
    for entry in log.entries():
        if entry.session not in sessions:
            sessions[entry.session] = server.logins.login("shop")
        db = sessions[entry.session]
        if entry.insert_id:
            db.execute(f"SET timestamp = {entry.timestamp}")
        assert len(db.rows(entry.sql.decode())) == entry.rows_sent
        if entry.insert_id:
            assert db.value("SELECT LAST_INSERT_ID()") == entry.insert_id
    assert len(sessions) > 1
    for db in sessions.values():
        assert not db.in_transaction
        db.close()
