"""A log on two servers: what differs is found, what is left open is not, and no value is shown."""

import json
from pathlib import Path

import pytest
from replays import row_of, two_servers, written
from support import PASSWORD, account, cli, running, schemas

from mysqllab import Lab, LabError
from mysqllab.inputs.log import read_log

DUMP = """
CREATE DATABASE shop; USE shop;
CREATE TABLE person (id INT PRIMARY KEY, name VARCHAR(20), town INT, code VARCHAR(20), score DOUBLE, old INT,
                     KEY town (town, score));
INSERT INTO person WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 900)
  SELECT i, CONCAT(IF(i % 2, 'Secret', 'secret'), i % 7), i % 30, CONCAT('c', i), CRC32(i) / 7e0, 0 FROM n;
CREATE TABLE tag (id TINYINT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(20));
CREATE TABLE diary (note VARCHAR(20)) ENGINE=MyISAM;
CREATE TABLE visit (n INT);
DELIMITER //
CREATE FUNCTION visited() RETURNS INT BEGIN INSERT INTO visit VALUES (1); RETURN 1; END//
CREATE PROCEDURE leave_town(t INT) DELETE FROM person WHERE town = t//
"""
CHANGE = """ALTER TABLE person DROP INDEX town, DROP old, MODIFY name VARCHAR(20) COLLATE utf8mb4_bin;
            ALTER TABLE person ADD UNIQUE (code); SET div_precision_increment = 6"""
# Each statement, and what the change does to it.
EXPECTED = {
    "SELECT id FROM person WHERE name = 'secret3'": "rows",
    "SELECT name, id FROM person ORDER BY name, id": "rows",
    "SELECT COUNT(DISTINCT name) FROM person": "rows",
    "SELECT 1 / 3": "rows",
    "SELECT old FROM person WHERE id = 1": "error",
    "SELECT id FROM person WHERE town = 3": "plan",
    "SELECT id, town FROM person WHERE town < 2 ORDER BY town": "plan",
    "SELECT id FROM person WHERE town = 3 LIMIT 4": "plan",
    "SELECT GROUP_CONCAT(id), SUM(score) FROM person WHERE town = 3": "plan",
    "SELECT * FROM (SELECT id FROM person WHERE town = 3 LIMIT 4) AS few": "plan",
    "SELECT NOW(6), RAND(), UUID()": "",
    "SELECT visited()": "",
    "CALL leave_town(3)": "",
    "UPDATE person SET code = 'c7' WHERE id = 8": "error",
    "DELETE FROM person WHERE name = 'secret3'": "rows",
    "INSERT INTO tag (name) VALUES ('secret')": "",
    "INSERT INTO diary VALUES ('secret')": "",
    "INSERT INTO person (id) VALUES ('secret')": "skipped",
    "SELECT secret_of('secret') FROM": "skipped",
    "SELECT id FROM person INTO OUTFILE 'secret'": "skipped",
}


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    with two_servers(tmp_path_factory.mktemp("files"), DUMP, list(EXPECTED)) as (lab, log):
        replay = lab.replay(log, change=CHANGE)
        judged = replay.judge(lab.measure_pairs("each", replay.cases()))
        counts = "SELECT " + ", ".join(f"(SELECT COUNT(*) FROM shop.{t})" for t in ("person", "tag", "visit", "diary"))
        left = [server.admin.rows(counts) for server in lab._fleet.named.values()]
        yield lab, replay, judged, left


def test_each_statement_gets_its_due(replayed):
    _, _, judged, _ = replayed
    found = {}
    for sql in EXPECTED:
        row = row_of(judged, sql)
        facts = {
            "rows": row.rows_differ or (row.order_differs and "ORDER BY name" in sql),
            "error": row.verdict == "invalid",
            "skipped": row.verdict == "skipped",
            "plan": row.plan_changed,
        }
        found[sql] = next((name for name, holds in facts.items() if holds), "")
    assert found == EXPECTED
    broken = {harm.subject for harm in judged.outcome.harms if harm.type in ("rows", "order", "error")}
    assert broken == {row_of(judged, sql).id for sql, what in EXPECTED.items() if what in ("rows", "error")}


def test_both_servers_keep_the_data_of_the_dump(replayed):
    assert replayed[3] == [((900, 0, 0, 0),)] * 2


def test_no_value_is_shown_or_stored(replayed):
    lab, replay, judged, _ = replayed
    shown = [replay.contents(), replay.left_out(), replay.plans(), judged.table(), judged.plot(), judged.decision()]
    shown += [replay.differences(), replay.work()]
    shown.append(judged.queries.to_csv())
    text = (
        "".join([*map(repr, shown), *(path.read_text() for path in lab.folder.iterdir())])
        .lower()
        .replace("secret_of", "")
    )
    assert "1062: duplicate entry" in text and "unknown column 'old'" in text
    assert "secret" not in text.lower() and "'c7'" not in text


@pytest.fixture(scope="module")
def replica(private_folders):
    with running() as server:
        for sql in DUMP.partition("DELIMITER")[0].split(";")[:-1]:
            server.admin.execute(sql)
        url = account(server, "reader", "SELECT ON shop.*", "SELECT ON performance_schema.*")
        server.admin.execute("SET GLOBAL super_read_only = ON")
        yield server, url


def test_notebook_12_draws_real_values_on_a_read_only_replica(replica, tmp_path):
    server, url = replica
    variants = {"both": "SELECT COUNT(*) FROM person WHERE id = :id AND code = :code", "one": "SELECT 1 + 0 * :id"}
    given = {"schema": "shop", "variants": json.dumps(variants), "values": "SELECT id, code FROM person", "rounds": 1}
    before, pairs = schemas(server), [word for pair in given.items() for word in ("-p", *pair)]
    result = cli("run", "12", "--profile", "smoke", "--target", url, *pairs, "--out", tmp_path, MYSQL_PWD=PASSWORD)
    assert result.returncode == 0 and "make and change nothing" in result.stderr, result.stderr
    found = json.loads((tmp_path / "findings.json").read_text())
    assert found[1]["ratio"] and found[1]["rows_differ"] is False and schemas(server) == before


def test_only_plain_reads_are_replayed_on_the_readers_servers(replica, password, tmp_path):
    server, url = replica
    statements = ["SELECT id FROM person", "DELETE FROM person", "SELECT * FROM tag FOR UPDATE", "SELECT SLEEP(5)"]
    with Lab.open(url, rounds=1, footprint={"read_only": True}) as lab:
        lab.add_target("after", url)
        log = lab.read_log(written(tmp_path, "", statements)[1])
        with pytest.raises(LabError, match="only on a throw-away"):
            lab.replay(log, schema="shop", change="DROP TABLE tag")
        replay = lab.replay(log, schema="shop", time_limit=0.2)
        verdicts = replay.judge(lab.measure_pairs("each", replay.cases())).queries.set_index("fingerprint").verdict
        assert list(verdicts[verdicts != "skipped"].index) == ["select id from person"]
        assert all(why in repr(replay.left_out()) for why in ("it writes", "not a plain read", "time_limit"))
        digests = lab.read_log("performance_schema", "shop")
        assert any(kind.fingerprint == "select id from person" and kind.count >= 2 for kind in digests.replayable)


def test_the_logs_that_a_server_writes_are_read(replica):
    server, _ = replica
    server.admin.execute("SET GLOBAL general_log = ON, GLOBAL slow_query_log = ON, GLOBAL long_query_time = 0")
    with server.logins.login("shop") as db:
        db.execute(b"SELECT id\nFROM person WHERE code = _latin1'caf\xe9;\n'")
        server.admin.execute("FLUSH LOCAL GENERAL LOGS, SLOW LOGS")
        db.execute("PREPARE mine FROM 'SELECT id FROM person WHERE code = ?'")
        db.execute("SET @code = 'c7'")
        db.execute("EXECUTE mine USING @code")
    server.admin.execute("SET GLOBAL general_log = OFF, GLOBAL slow_query_log = OFF")
    for name, count in (("general_log_file", 2), ("slow_query_log_file", 1)):
        log = read_log([Path(server.admin.value(f"SELECT @@{name}"))])
        (kind,) = (kind for kind in log.replayable if "person" in kind.fingerprint)
        assert kind.schema == "shop" and kind.count >= count and "X'636166e93b0a'" in kind.statements[0]
