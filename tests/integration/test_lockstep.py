"""The lockstep pass keeps sessions, transactions and locks, and so sees what single statements cannot show."""

import os
import random
import signal
import threading

import pytest
from replays import harms_of, numbers, row_of, slow_log, two_servers, untimed

from mysqllab import LabError
from mysqllab.studies.replay.lockstep import Lockstep

# Each scenario has tables of its own, so that one replay can hold them all.
HARMED = f"""
CREATE DATABASE shop; USE shop;
CREATE TABLE ticket (id INT PRIMARY KEY, state INT, owner INT, KEY state (state), KEY owner (owner));
INSERT INTO ticket SELECT i, IF(i > 5000, i, 0), i FROM {numbers(5400)};
CREATE TABLE account (id INT PRIMARY KEY, balance INT);
CREATE TABLE payment (id INT PRIMARY KEY, account INT, KEY (account));
INSERT INTO account VALUES (1, 0), (2, 0);
CREATE TABLE job (id INT PRIMARY KEY, queue INT, done INT, KEY queue (queue));
INSERT INTO job SELECT i, i, 0 FROM {numbers(50)};
CREATE TABLE login (id INT PRIMARY KEY, at DATETIME);
INSERT INTO login VALUES (1, '2023-11-14 20:00:00'), (2, '2023-11-14 22:00:00');
CREATE VIEW recent AS SELECT id, at FROM login WHERE at > NOW() - INTERVAL 1 HOUR;
CREATE TABLE label (id INT PRIMARY KEY, title VARCHAR(9));
INSERT INTO label VALUES (1, 'a');
CREATE TABLE price (id INT PRIMARY KEY, amount DECIMAL(9, 3));
INSERT INTO price VALUES (1, 1);
CREATE TABLE word (id INT PRIMARY KEY, text VARCHAR(9));
INSERT INTO word VALUES (1, 'a'), (2, 'B'), (3, 'c');
CREATE TABLE parent (id INT AUTO_INCREMENT PRIMARY KEY);
CREATE TABLE child (id INT AUTO_INCREMENT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES parent (id));
CREATE TABLE note (id INT AUTO_INCREMENT PRIMARY KEY, tag INT);
INSERT INTO note VALUES (7, 1);
CREATE TABLE town (id INT PRIMARY KEY, name VARCHAR(9));
INSERT INTO town VALUES (7, 'Ulm');
CREATE TABLE refund (id INT PRIMARY KEY, state ENUM('paid', 'refunded'), old INT);
CREATE TABLE region (id INT PRIMARY KEY);
CREATE TABLE store (id INT PRIMARY KEY, region INT, name CHAR(5), KEY (region), KEY name (name));
INSERT INTO region VALUES (1);
INSERT INTO store VALUES (1, 1, 'a'), (2, 1, 'b'), (3, 1, 'c');
CREATE FUNCTION is_admin_user(n INT) RETURNS INT DETERMINISTIC RETURN 1;
CREATE PROCEDURE top_stores() SELECT id FROM store ORDER BY id;
"""
HARMS = """
SET sql_mode = '';
ALTER TABLE refund MODIFY state ENUM('paid');
ALTER TABLE store ADD FOREIGN KEY (region) REFERENCES region (id), DROP INDEX name;
DROP FUNCTION is_admin_user;
CREATE FUNCTION is_admin_user(n INT) RETURNS INT DETERMINISTIC RETURN 0;
DROP PROCEDURE top_stores;
CREATE PROCEDURE top_stores() SELECT id FROM store ORDER BY id DESC;
ALTER TABLE ticket DROP INDEX owner;
ALTER TABLE payment ADD FOREIGN KEY (account) REFERENCES account (id);
ALTER TABLE job DROP INDEX queue;
ALTER VIEW recent AS SELECT id, at FROM login WHERE at > NOW() - INTERVAL 3 HOUR;
ALTER TABLE label RENAME COLUMN title TO heading;
ALTER TABLE price MODIFY amount DECIMAL(9, 1);
ALTER TABLE word MODIFY text VARCHAR(9) COLLATE utf8mb4_bin;
ALTER TABLE child ADD kind INT NOT NULL;
ALTER TABLE note DROP tag;
UPDATE town SET name = 'Bonn'
"""
RARE = "SELECT id FROM ticket WHERE state = {} AND owner = {}"
PAY = "UPDATE account SET balance = balance + 1 WHERE id = 1"
TAKE = "UPDATE job SET done = 1 WHERE queue = {}"
CHILD = "INSERT INTO child (parent) VALUES (41)"
CHILDREN = "SELECT COUNT(*) FROM child"
NOTE = "INSERT INTO note (tag) VALUES (1)"
BY_VARIABLE = "SELECT name FROM town WHERE id = @k"
REFUND = "UPDATE refund SET state = 'refunded' WHERE id = 5"
DUMPED = "SELECT /*!40001 SQL_NO_CACHE */ * FROM `note`"
HARMED_LOG = slow_log(
    (7, DUMPED, {"sent": 1}),
    (1, REFUND),
    (1, "INSERT INTO region VALUES (1)"),
    (1, "SELECT is_admin_user(7)", {"sent": 1}),
    (1, "CALL top_stores()"),
    (1, "SELECT region FROM store WHERE name = 'b'", {"sent": 1}),
    *((1, RARE.format(5001 + n, 5001 + n), {"sent": 1}) for n in range(199)),
    (1, RARE.format(0, 17), {"sent": 1}),
    *[(1, "BEGIN"), (2, "BEGIN"), (1, "INSERT INTO payment VALUES (1, 1)"), (2, "INSERT INTO payment VALUES (2, 1)")],
    *[(1, PAY), (1, "COMMIT"), (2, PAY), (2, "COMMIT")],
    *[(3, "BEGIN"), (3, TAKE.format(1)), (4, TAKE.format(2)), (3, "COMMIT")],
    (1, "SELECT id FROM recent", {"sent": 1}),
    (1, "SELECT * FROM label", {"sent": 1}),
    (1, "UPDATE price SET amount = amount + 0.125 WHERE id = 1"),
    (1, "SELECT text FROM word ORDER BY text", {"sent": 3}),
    (1, "INSERT INTO parent VALUES ()", {"insert_id": 41}),
    (1, CHILD, {"insert_id": 5}),
    (1, CHILDREN, {"sent": 1}),
    (1, NOTE, {"insert_id": 7}),
    *[(5, "SET @k = 7"), (6, "SET @k = 8"), (5, BY_VARIABLE, {"sent": 1})],
)


@pytest.fixture(scope="module")
def harmed(tmp_path_factory):
    # The logged order has session 2 pay after session 1 commits, but both have inserted by then.
    with two_servers(tmp_path_factory.mktemp("files"), HARMED, HARMED_LOG, rounds=3) as (lab, log):
        replay = lab.replay(log, change=HARMS)
        yield replay.judge(lab.measure_pairs("each", replay.cases()))


def test_one_value_in_200_that_makes_a_query_scan_is_found_and_timed(harmed):
    row = row_of(harmed, RARE.format(0, 0))
    assert row["count"] == 200 and row.work_ratio > 1000 and harms_of(harmed, RARE.format(0, 0)) & {"slower", "work"}
    timing = next(query.timing for query in harmed.evidence.queries if query.id == row.id)
    assert timing.statements == 1 and row.verdict == "slower"


def test_a_new_foreign_key_brings_a_deadlock(harmed):
    assert row_of(harmed, PAY).blocked and "blocked" in harms_of(harmed, PAY)
    assert "now deadlocks" in repr(harmed.decision()) + harmed.decision().markdown


def test_a_dropped_index_brings_a_lock_wait(harmed):
    assert row_of(harmed, TAKE.format(1)).blocked and harms_of(harmed, TAKE.format(1)) == {"blocked"}


def test_a_query_on_now_runs_at_its_logged_time(harmed):
    assert harms_of(harmed, "SELECT id FROM recent") == {"rows"}


def test_a_renamed_column_changes_select_star(harmed):
    assert row_of(harmed, "SELECT * FROM label").rows_differ


def test_a_write_that_leaves_other_data_is_named(harmed):
    (table,) = (table for table in harmed.evidence.tables if table.name == "shop.price")
    assert table.columns == ("amount",) and "`shop.price`" in harmed.decision().markdown.replace("` ", "`").replace(
        " `", "`"
    )
    assert table.writers == (row_of(harmed, "UPDATE price SET amount = amount + 1 WHERE id = 1").id,)
    assert "shop.label" not in {table.name for table in harmed.evidence.tables}


def test_a_promised_order_that_is_lost_is_a_harm(harmed):
    row = row_of(harmed, "SELECT text FROM word ORDER BY text")
    assert row.order_differs and not row.rows_differ and harms_of(harmed, row.name) == {"order"}


def test_a_child_is_inserted_after_its_parent_and_what_follows_is_a_consequence(harmed):
    assert "1364" in row_of(harmed, CHILD).error and harms_of(harmed, CHILD) == {"error"}
    (count,) = (query for query in harmed.evidence.queries if query.id == row_of(harmed, CHILDREN).id)
    assert count.rows_differ and count.cause == row_of(harmed, CHILD).id


def test_another_error_is_a_difference(harmed):
    """The dump already has the row, so the INSERT fails before the change too."""
    assert "1054" in row_of(harmed, NOTE).error and harms_of(harmed, NOTE) == {"error"}


def test_what_a_function_or_a_procedure_returns_is_compared(harmed):
    assert harms_of(harmed, "SELECT is_admin_user(7)") == {"rows"} and harms_of(harmed, "CALL top_stores()") == {
        "order"
    }


def test_neither_mysqldumps_own_reads_nor_a_row_that_the_dump_has_already_is_a_harm(harmed):
    assert harms_of(harmed, DUMPED) == harms_of(harmed, "INSERT INTO region VALUES (1)") == set()
    assert row_of(harmed, "INSERT INTO region VALUES (1)").compared == 1


def test_a_dump_that_gives_a_query_nothing_to_work_on_is_missing_evidence(harmed):
    gaps = {gap.type: gap.queries for gap in harmed.outcome.gaps}
    assert row_of(harmed, REFUND).id in gaps["not compared"]
    assert row_of(harmed, "SELECT region FROM store WHERE name = 'b'").id in gaps["small table"]


def test_a_user_variable_has_its_sessions_value(harmed):
    assert harms_of(harmed, BY_VARIABLE) == {"rows"}


PLAIN = f"""
CREATE DATABASE shop; USE shop;
CREATE TABLE item (id INT AUTO_INCREMENT PRIMARY KEY, n INT, token CHAR(36) DEFAULT (UUID()));
INSERT INTO item (id, n) SELECT i, 0 FROM {numbers(40)};
CREATE TABLE other (id INT PRIMARY KEY);
CREATE PROCEDURE spin() BEGIN WHILE TRUE DO DO SLEEP(1); END WHILE; END;
""".replace("CREATE PROCEDURE", "DELIMITER //\nCREATE PROCEDURE").replace("END;\n", "END//\n")
BUMP = "UPDATE item SET n = n + 1 WHERE id = {}"
SESSIONS = slow_log(
    # The log starts in mid-transaction.
    *[(1, BUMP.format(1)), (1, "COMMIT")],
    *[(1, "BEGIN"), (1, "SAVEPOINT s1_x1"), (1, "DELETE FROM item"), (1, "ROLLBACK TO SAVEPOINT s1_x1")],
    *[(1, "SELECT id FROM item", {"sent": 40}), (1, "COMMIT")],
    (2, "CREATE TEMPORARY TABLE mine SELECT id FROM item WHERE id < 4"),
    (2, "INSERT INTO item (n) VALUES (5)", {"insert_id": 900}),
    (3, "INSERT INTO item (n) VALUES (6)", {"insert_id": 40}),  # which the dump has already
    (2, "SELECT token FROM item WHERE id = LAST_INSERT_ID() AND n = 5", {"sent": 1}),
    (2, "SELECT id FROM mine", {"sent": 3}),
    # Production had a deadlock too.
    *[(4, "BEGIN"), (5, "BEGIN"), (4, BUMP.format(2)), (5, BUMP.format(3)), (4, BUMP.format(3)), (4, "ROLLBACK")],
    *[(5, BUMP.format(2)), (5, "COMMIT")],
    *[(6, "LOCK TABLES other WRITE"), (7, "SELECT id FROM other"), (6, "UNLOCK TABLES")],
    # More sessions than there are connections, each of which comes back for its variable.
    *((100 + n, f"SET @id = {1 + n % 40}") for n in range(450)),
    *((100 + n, f"SELECT id FROM item WHERE id = @id AND id = {1 + n % 40}", {"sent": 1}) for n in range(450)),
    # And it ends in mid-transaction, with a statement that waits.
    *[(8, "BEGIN"), (8, BUMP.format(9)), (9, BUMP.format(9))],
)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    with two_servers(folder, PLAIN, SESSIONS, server={"max_connections": 20}) as (lab, log):
        yield lab, log


def replay_of(lab, tmp_path, log, **options):
    (tmp_path / "log.sql").write_text(log)
    return lab.replay(lab.read_log(tmp_path / "log.sql"), **options)


def test_sessions_replay_as_logged_and_an_unchanged_server_passes(plain):
    lab, log = plain
    replay = lab.replay(log)
    judged = untimed(lab, replay)
    lockstep = replay.comparison.lockstep
    assert judged.outcome.value == "pass", judged.decision()
    assert judged.evidence.replayed == judged.evidence.statements and not judged.evidence.tables
    # The two that are not as logged are the deadlock's victim and the INSERT whose row was there.
    assert lockstep.with_counts - lockstep.faithful == 2 and lockstep.already_there == 1
    assert "seems newer than the log" in repr(judged.decision()) and "UUID()" in repr(judged.decision())
    assert replay.cases() == []
    mix = lab.measure("load", replay.mix(8, 0.05, pace=2), unit="statements/s")
    assert (mix.mean("latency_p99") > 0).all()
    decision = repr(judged.decision(mix))
    assert "The p99 latency goes from" in decision or "The p99 latency stays at" in decision


def test_no_order_of_locks_makes_the_replay_hang_or_the_sides_differ(plain, tmp_path):
    lab, _ = plain
    chance = random.Random(1)
    choices = [
        "BEGIN",
        "BEGIN",
        "COMMIT",
        "ROLLBACK",
        *(BUMP.format(n) for n in (1, 2, 3)),
        "SELECT n FROM item FOR SHARE",
    ]
    entries = [(chance.randrange(1, 6), chance.choice(choices)) for _ in range(400)]
    judged = untimed(lab, replay_of(lab, tmp_path, slow_log(*entries)))
    assert judged.evidence.replayed == 400 and judged.outcome.harms == ()
    assert any("1213" in query.old_error for query in judged.evidence.queries)


def test_what_was_not_compared_is_missing_evidence(plain, tmp_path):
    lab, _ = plain
    slow_write = "UPDATE item SET n = SLEEP(30) WHERE id = 1"
    statements = ["SELECT id FROM item", "SELECT id FROM item WHERE id = @never_set", slow_write, "CALL spin()"]
    replay = replay_of(lab, tmp_path, ";\n".join(statements), change="SET sort_buffer_size = 65536", time_limit=0.3)
    judged = untimed(lab, replay)
    assert judged.outcome.value == "unknown" and replay.comparison.lockstep.seconds < 25
    (gap,) = (gap for gap in judged.outcome.gaps if gap.type == "not compared")
    assert set(gap.queries) == {row_of(judged, sql).id for sql in statements[1:]}
    assert judged.evidence.whole is None or judged.evidence.whole.low is None  # one run of each gives no interval
    assert "Raise time_limit" in repr(judged.decision()) and "never sets" in repr(judged.decision())


def test_a_string_that_the_second_server_takes_for_a_name_is_not_shown(plain, tmp_path):
    lab, _ = plain
    log = 'SELECT id FROM item WHERE token = "alice";\nSELECT id FROM other;'
    judged = untimed(lab, replay_of(lab, tmp_path, log, change="SET sql_mode = 'ANSI_QUOTES'"))
    assert judged.outcome.value == "hold" and "alice" not in repr(judged.decision()) + judged.queries.to_csv()
    assert row_of(judged, "SELECT id FROM other").compared == 0  # the table is empty


def test_a_prefix_gets_examples_of_the_queries_that_it_lacks(plain, tmp_path):
    lab, _ = plain
    replay = replay_of(lab, tmp_path, "SELECT id FROM item WHERE id = 1;\n" * 50 + "SELECT id FROM other;")
    with replay.pair.copies() as sides:
        result = Lockstep(replay.history, sides).run(budget=60, most_statements=10)
    assert result.is_prefix and (result.reached, result.examples) == (10, 1)
    assert sorted(tally.compared for tally in result.tallies.values()) == [1, 10]

    with replay.pair.copies() as sides:
        killer = threading.Timer(0.5, os.kill, [sides[1].server.process_id(), signal.SIGKILL])
        (tmp_path / "sleep.sql").write_text("SELECT SLEEP(5) FROM item LIMIT 1;")
        history = type(replay.history)(
            lab.read_log(tmp_path / "sleep.sql"), [s.server for s in sides], "shop", replay.objects
        )
        lockstep = Lockstep(history, sides)
        killer.start()
        with pytest.raises(LabError, match="mysqld .*kill|died") as error:
            lockstep.run(budget=60)
    assert "firewall" not in str(error.value)
