"""Rehearsing a change to the reader's table."""

import pytest
from support import managed_account

from mysqllab import Lab, decide
from mysqllab.errors import BadInput, Rejected, Skipped
from mysqllab.inputs.sql.script import Script
from mysqllab.views.forecast import Forecast

DUMP = """
CREATE DATABASE `my-shop`; USE `my-shop`;
CREATE TABLE shop (id INT PRIMARY KEY);
INSERT INTO shop VALUES (0), (1), (2);
CREATE TABLE t (
  id INT AUTO_INCREMENT PRIMARY KEY, shop INT NOT NULL, other INT, mail VARCHAR(40), price DECIMAL(6, 2), seen DATE,
  bits BIT(3), doc JSON, twice INT AS (other * 2), KEY (seen),
  CONSTRAINT to_shop FOREIGN KEY (shop) REFERENCES shop (id));
INSERT INTO t (shop, other, mail, price, seen, bits, doc)
  WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000)
  SELECT i % 3, IF(i % 100, i % 4, NULL), CONCAT(MD5(i), '@a.org'), i / 4, '2020-01-01' + INTERVAL i DAY, i % 8,
  '["é"]' FROM n;
CREATE TABLE gone (id INT);
CREATE TRIGGER noted AFTER DELETE ON t FOR EACH ROW INSERT INTO gone VALUES (OLD.id);
"""
CHILD = "CREATE TABLE child (t INT, FOREIGN KEY (t) REFERENCES t (id) {}); INSERT INTO child VALUES (3);"


@pytest.fixture
def rehearsal(lab, tmp_path):
    def start(statement, rows=0, more="", **others):
        (tmp_path / "dump.sql").write_text(DUMP + more)
        lab.restore(tmp_path / "dump.sql")
        return lab.rehearsal(statement, rows, **others)

    return start


def test_the_rows_in_the_way_are_counted(rehearsal):
    job = rehearsal(
        "ALTER TABLE t ADD UNIQUE (shop, bits), CHANGE mail address VARCHAR(37), MODIFY other INT NOT NULL, "
        "MODIFY price DECIMAL(6, 1), ADD FOREIGN KEY (other) REFERENCES shop (id)"
    )
    found = {what.partition(" in t: ")[2].rstrip("."): rows for what, rows, _ in job.obstacles.itertuples(index=False)}
    assert found == {
        "NULL in other": 10,
        "values of mail that varchar(37) cannot hold as they are": 1000,
        "values of price that decimal(6,1) cannot hold as they are": 500,
        "duplicates of (shop, bits)": 976,
        "orphans: (other) with no row in shop": 250,
    }
    assert "@a.org" not in job.obstacles.to_csv() + repr(job.remarks())
    assert "It fails" in repr(job.remarks()) and not job.ways([100])


def test_rounding_is_told_apart_from_failing(rehearsal):
    job = rehearsal("ALTER TABLE t MODIFY price DECIMAL(6, 1)")
    assert "it changes values" in repr(job.remarks()) and not job.error


@pytest.mark.parametrize(
    ("statement", "more", "obstacle"),
    [
        ("ALTER TABLE t DROP COLUMN mail, ADD COLUMN mail VARCHAR(40)", "", "1,000 values of t.mail are lost"),
        ("ALTER TABLE t RENAME COLUMN id TO number", "", "the trigger noted"),
        ("DELETE FROM t WHERE other = 3", CHILD.format("ON DELETE CASCADE"), "deletes 1 row of child"),
    ],
)
def test_a_harm_is_an_obstacle_and_keeps_the_go_ahead_back(lab, rehearsal, statement, more, obstacle):
    job = rehearsal(statement, 0, more)
    assert any(obstacle in what for what in job.obstacles.what)
    advice = repr(decide(*job.advice(Forecast(job.scale), {})))
    assert obstacle in advice and "Run it" not in advice


DJANGO = """BEGIN;
--
-- Add field owner to t
--
ALTER TABLE `t` ADD COLUMN `owner_id` int NULL , ADD CONSTRAINT `fk` FOREIGN KEY (`owner_id`) REFERENCES `shop`(`id`);
ALTER TABLE `shop` ADD COLUMN `name` varchar(20) DEFAULT '' NOT NULL;
ALTER TABLE `shop` ALTER COLUMN `name` DROP DEFAULT;
COMMIT;
"""


def test_a_file_of_several_statements_gets_one_script_in_its_safer_form(lab, rehearsal, tmp_path):
    (tmp_path / "0002.sql").write_text(DJANGO)
    job = rehearsal(tmp_path / "0002.sql", {"t": 2000})
    ways = {name: way for name, way in job.ways([]).items() if not way.refusal}
    assert list(ways) == ["COPY", "online, in steps"] and job.obstacles.empty
    assert job.script(ways["COPY"]).startswith("-- WARNING: this script blocks writes to t ")

    online = ways["online, in steps"]
    lab.observe([job.case(online, job.scale.smallest)])
    script = job.script(online)
    assert "WARNING" not in script and script.count("ALGORITHM=INSTANT") == 3
    lab.restore(tmp_path / "dump.sql")
    with lab._server.connect() as db:
        for statement in Script().split(f"USE `my-shop`; {script}"):
            db.execute(statement.text)
        assert db.value("SELECT COUNT(*) FROM t LEFT JOIN shop ON shop.id = owner_id WHERE name IS NULL") == 1000


PARTITIONED = """CREATE TABLE p (id INT PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 2;
INSERT INTO p SELECT id FROM t; CREATE TABLE q (id INT PRIMARY KEY);"""


@pytest.mark.parametrize(
    "statement",
    [
        "ALTER TABLE p EXCHANGE PARTITION p0 WITH TABLE q",
        "ALTER TABLE t ADD INDEX (mail), RENAME TO u",
        "DELETE t FROM shop JOIN t ON shop.id = t.other WHERE shop.id = 1",
    ],
)
def test_a_statement_that_names_another_table_is_rehearsed(lab, rehearsal, statement):
    job = rehearsal(statement, 0, PARTITIONED)
    cases = [job.case(way, job.scale.smallest) for way in job.ways([100]).values() if not way.refusal]
    assert job.obstacles.empty and not job.scale.declined and lab.observe(cases).seconds.notna().all() and cases


@pytest.mark.parametrize(
    ("statement", "expected"),  # for each algorithm that is accepted: whether it rebuilds, blocks and grows
    [
        ("CREATE INDEX m ON `my-shop`.t (mail) LOCK=SHARED", {"INPLACE": (0, 0, 1), "COPY": (1, 1, 1)}),
        ("ALTER TABLE t ALTER other SET DEFAULT 1", {"INSTANT": (0, 0, 0), "INPLACE": (0, 0, 0), "COPY": (1, 1, 1)}),
        ("ALTER TABLE t ALGORITHM=COPY, FORCE -- to shrink it", {"INPLACE": (1, 0, 1), "COPY": (1, 1, 1)}),
        ("ALTER TABLE t MODIFY price DECIMAL(9, 2)", {"COPY": (1, 1, 1)}),
    ],
)
def test_the_server_says_what_each_algorithm_does(rehearsal, statement, expected):
    ways = rehearsal(statement).ways([])
    assert {n: (w.rebuilds, w.blocks, w.grows) for n, w in ways.items() if not w.refusal} == expected
    assert list(ways) == ["INSTANT", "INPLACE", "COPY"] and "LOCK=SHARED" in ways["COPY"].script


def test_the_log_that_runs_meanwhile_keeps_its_sessions_state_and_changes_no_row(lab, rehearsal, tmp_path):
    (log := tmp_path / "log.sql").write_text(
        "SET @pause = 0.3;\nSELECT SLEEP(@pause);\nBEGIN;\nDELETE FROM t WHERE id < 50;\nCOMMIT;\n"
    )
    job = rehearsal("UPDATE t SET other = other + SLEEP(0.5) WHERE id = 70", 5000, log=log)
    found = lab.observe([job.case(next(iter(job.ways([]).values())), job.scale.smallest)])
    assert found["traffic_seconds"].iloc[0] >= 0.3
    assert lab.db.value("SELECT COUNT(*) FROM `my-shop`.t") == job.scale.smallest.rows


def test_a_log_with_nothing_to_run_meanwhile_is_refused(rehearsal, tmp_path):
    (log := tmp_path / "log.sql").write_text("SET @a = 1;\nCALL anything();\n")
    with pytest.raises(BadInput, match="nothing to run"):
        rehearsal("ALTER TABLE t ADD UNIQUE (mail)", 5000, log=log)


def test_a_grown_table_suits_a_new_unique_key_and_a_log_runs_meanwhile(lab, rehearsal, tmp_path):
    (log := tmp_path / "log.sql").write_text("SELECT * FROM t WHERE id = 5;\nDELETE FROM t WHERE id = 6;\n")
    job = rehearsal("ALTER TABLE t ADD UNIQUE (mail)", 5000, log=log)
    ways = job.ways([])
    found = lab.observe([job.case(ways[name], job.scale.smallest) for name in ("INPLACE", "COPY")])
    assert (found[["stall_seconds", "traffic_seconds", "file_bytes"]] > 0).all(axis=None)
    assert lab.db.rows("SELECT COUNT(DISTINCT mail), MAX(LENGTH(mail)) FROM `my-shop`.t") == ((5000, 38),)
    assert lab.db.value("SELECT COUNT(*) FROM information_schema.triggers WHERE trigger_name = 'noted'") == 1


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM t WHERE seen < '2021-01-01' OR other = 1",
        "UPDATE t AS u SET u.price = price + 1 WHERE u.other > 0",
        "UPDATE shop s JOIN t ON s.id = t.shop SET t.price = s.id",
    ],
)
def test_chunks_leave_what_one_statement_leaves(lab, rehearsal, statement):
    job = rehearsal(statement, 3000)
    left = []
    ways = job.ways([7, 1000, 2000])
    assert "too small" in ways.pop("chunks of 2,000").refusal and not job.scale.declined
    for way in ways.values():
        with lab._server.connect() as db:
            job.case(way, job.scale.smallest).setup(db)
            before = db.checksum("t")
            for step in Script().split(way.script):
                db.execute(step.text)
            left.append(db.checksum("t"))
    assert len(left) == 3 and len(set(left)) == 1 and before not in left


@pytest.mark.parametrize("statement", ["ALTER TABLE t ADD extra INT", "DELETE FROM t WHERE other > 0"])
def test_writers_queue_behind_a_waiting_statement_until_it_gives_up(lab, rehearsal, statement):
    job = rehearsal(statement)
    way = next(iter(job.ways([]).values()))
    cases = [job.behind_a_transaction("patient", way, 1, 60), job.behind_a_transaction("brief", way, 60, 1)]
    found = lab.observe(cases)
    assert list(found.outcome) == ["went through", "gave up"] and (found.stall_seconds > 0.3).all()


@pytest.mark.parametrize(
    ("statement", "rows", "more", "cause"),
    [
        ("DELETE FROM t WHERE id < 500", 4000, "", "49.90% of the dump's rows and 12.4"),
        ("DELETE FROM t WHERE other = 9", 0, "", "matches no row"),
        ("DELETE FROM t WHERE other = 3", 0, CHILD.format("ON DELETE CASCADE"), "cascades to child"),
        ("ALTER TABLE shop FORCE", 10**6, "", "3 rows are too few"),
    ],
)
def test_it_declines_where_a_model_would_mislead(rehearsal, statement, rows, more, cause):
    assert cause in rehearsal(statement, rows, more).scale.declined


def test_a_delete_that_a_child_forbids_fails(rehearsal):
    assert "foreign key constraint fails" in rehearsal("DELETE FROM t WHERE other = 3", 0, CHILD.format("")).error


def test_bad_input_names_its_cause(lab, rehearsal):
    with pytest.raises(BadInput, match="Did you mean 'shop'"):
        rehearsal("ALTER TABLE shops FORCE")
    for statement, cause in [
        ("ALTER TABLE t FORCE; ALTER TABLE t FORCED", "not valid SQL"),
        ("SELECT 1", "changes nothing"),
        ("ALTER TABLE gone FORCE", "no rows for gone"),
        ("UPDATE t SET mail = LOAD_FILE('x')", "read or write a file"),
        ("ALTER TABLE t ADD INDEX (nothing)", "'nothing' doesn't exist"),
        ("DELETE FROM t WHERE nothing", "Unknown column"),
    ]:
        with pytest.raises((BadInput, Rejected), match=cause):
            lab.rehearsal(statement)


def test_it_never_runs_on_the_readers_server(managed, password):
    with Lab.open(managed_account(managed)) as guest, pytest.raises(Skipped, match="never runs on your server"):
        guest.rehearsal("ALTER TABLE t FORCE")
