"""What every kind of target must do."""

import signal
import threading

import pandas as pd
import pytest
from support import PASSWORD, ROWS, TABLE, account, insert, managed_account

from mysqllab import Case, Lab


@pytest.fixture(scope="module", params=["local", "container", "remote", "managed"])
def lab(request):
    target = {
        "local": lambda: "local",
        "container": lambda: f"container:{request.getfixturevalue('image')}",
        "remote": lambda: account(request.getfixturevalue("host"), "dba", "ALL ON *.*") + "?allow-global-changes=true",
        "managed": lambda: managed_account(request.getfixturevalue("managed")),
    }[request.param]()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MYSQL_PWD", PASSWORD)
        with Lab.open(target, rounds=1) as opened:
            opened.kind = request.param
            yield opened


def test_sessions_are_alike(lab):
    names = ["autocommit", "time_zone", "character_set_client", "transaction_isolation", "auto_increment_increment"]
    assert lab.db.rows("SELECT @@" + ", @@".join(names)) == ((1, "+00:00", "utf8mb4", "REPEATABLE-READ", 1),)
    assert lab.db.value('SELECT "a\\tb"') == "a\tb"
    assert lab.db.value("SELECT SLEEP(0.1)") == 0


def test_a_load_larger_than_a_packet_arrives_exactly(lab):
    frame = pd.DataFrame({"id": range(3000), "body": ["😀\\\t" * 200] * 3000})
    lab.fixture("big", "CREATE TABLE big (id INT PRIMARY KEY, body TEXT) CHARSET=utf8mb4", frame)
    assert lab.db.query("SELECT * FROM big").equals(frame)


def test_each_case_runs_or_is_skipped_with_what_would_allow_it(lab):
    def local_file(db, rows):
        for batch in rows.batches(500):
            db.load_data("LOAD DATA LOCAL INFILE 'f' INTO TABLE t", batch.as_tsv())

    def server_file(db, rows):
        for batch in rows.batches(500):
            db.execute("LOAD DATA INFILE %s INTO TABLE t", [db.server_file(batch.as_tsv())])

    def side_by_side(db, rows):
        for batch in rows.batches(600):
            db.parallel(lambda own, part: own.execute(f"INSERT INTO t VALUES {part.as_values()}"), batch.split(3))

    cases = [
        insert,
        local_file,
        server_file,
        Case("parallel", side_by_side, connections=3),
        Case("myisam", insert, setup="ALTER TABLE t ENGINE=MyISAM"),
        Case("function", insert, setup="CREATE FUNCTION f() RETURNS INT DETERMINISTIC RETURN 1"),
        Case("packet", [insert, f"DO '{'x' * 2**21}'"]),
        Case("dynamic", insert, settings={"sync_binlog": 0}, check=lambda db: db.value("SELECT @@sync_binlog") == 0),
        Case("restart", insert, settings={"log_bin": "OFF"}, check=lambda db: db.value("SELECT @@log_bin") == 0),
    ]
    result = lab.measure("all", cases, setup=TABLE, rows=ROWS, into="t")
    found = [result.compare(name).finding for name in result.metrics.index]
    expected = {
        "remote": {"server_file", "restart"},
        "managed": {"local_file", "server_file", "myisam", "function", "packet", "dynamic", "restart"},
    }
    assert {f.case: f.reason for f in found if f.verdict == "invalid"} == {}
    assert {f.case for f in found if f.verdict == "skipped"} == expected.get(lab.kind, set())
    assert all("would allow" in f.reason for f in found if f.verdict == "skipped")
    assert lab.db.rows("SELECT @@sync_binlog, @@log_bin") == ((1, 1),)
    assert lab.db.value("SHOW TABLES LIKE 't'") is None


@pytest.mark.parametrize("connections", [1, 2])
def test_an_interrupt_stops_the_statement_on_the_server(lab, connections):
    def stuck(db):
        threading.Timer(0.3, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]).start()
        if connections == 1:
            db.execute("DO BENCHMARK(1e11, SHA2('stuck', 256))")
        db.parallel(lambda own, _: own.execute("DO BENCHMARK(1e11, SHA2('stuck', 256))"), [1, 2])

    with pytest.raises(KeyboardInterrupt):
        lab.measure("stuck", [Case("stuck", stuck, connections=connections)], unit="s", setup=TABLE)
    assert lab.db.value("SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE 'DO BENCH%'") == 0
    assert lab.measure("next", [insert], setup=TABLE, rows=ROWS, into="t").metrics.work["insert"] == len(ROWS)


def test_only_our_own_server_is_killed_and_it_recovers(lab):
    lab.fixture("kept", TABLE.replace(" t ", " kept "), ROWS)
    if lab.kind in ("local", "container"):
        lab.db.execute("SET GLOBAL long_query_time = 77")
        with lab.db.server_killed(after=0.1):
            lab.db.execute("DO SLEEP(600)")
        assert lab.db.value("SELECT @@GLOBAL.long_query_time") != 77
    else:
        with pytest.raises(Exception, match="would allow"), lab.db.server_killed(after=0):
            pass
    assert lab.db.checksum("kept") == (len(ROWS), ROWS.checksum(len(ROWS)))


def test_results_hold_no_password(lab):
    secret = lab._server.logins.address.password
    assert secret and not any(secret in path.read_bytes() for path in lab.folder.iterdir())
