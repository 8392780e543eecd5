"""A hurt query gets its cause and a repair of the right type. Scenarios with their own tables share a replay."""

import html
import os
import re
import subprocess

import pytest
from replays import numbers, two_servers, untimed
from support import PASSWORD, account, running

from mysqllab import Lab, LabError
from mysqllab.inputs.sql.fingerprint import fingerprint

SECRET = "zebra7"
DUMP = f"""
CREATE DATABASE shop; USE shop;
CREATE TABLE ticket (id INT PRIMARY KEY, owner INT, KEY owner (owner));
INSERT INTO ticket SELECT i, i FROM {numbers(3000)};
CREATE TABLE player (id INT PRIMARY KEY, handle VARCHAR(32) NOT NULL, bio CHAR(9), KEY handle (handle)) CHARSET latin1;
CREATE TABLE score (id INT PRIMARY KEY, handle VARCHAR(32) NOT NULL) CHARSET latin1;
INSERT INTO player SELECT i, CONCAT('{SECRET}', i), 'x' FROM {numbers(3000)};
INSERT INTO score VALUES (1, '{SECRET}1');
CREATE TABLE badge (id INT PRIMARY KEY, handle VARCHAR(32), name CHAR(9), KEY handle (handle)) CHARSET latin1;
INSERT INTO badge SELECT id, handle, 'x' FROM player;
CREATE TABLE offer (id INT PRIMARY KEY, item BIGINT NOT NULL, price INT, KEY item (item));
INSERT INTO offer SELECT i, 7654000 + i, i FROM {numbers(3000)};
CREATE TABLE label (id INT PRIMARY KEY, title VARCHAR(9));
INSERT INTO label VALUES (1, '{SECRET}');
CREATE TABLE price (id INT PRIMARY KEY, amount DECIMAL(9, 3));
INSERT INTO price VALUES (1, 1.234);
CREATE TABLE word (id INT PRIMARY KEY, text VARCHAR(9)) CHARSET latin1 COLLATE latin1_bin;
INSERT INTO word VALUES (1, '{SECRET}'), (2, '{SECRET.upper()}');
CREATE TABLE job (id INT PRIMARY KEY, queue INT, worker INT, note CHAR(9), KEY queue (queue), KEY worker (worker));
INSERT INTO job SELECT i, i % 2, i, 'x' FROM {numbers(3000)};
CREATE TABLE crew (id INT PRIMARY KEY, queue INT, worker INT);
INSERT INTO crew VALUES (1, 1, 5), (2, 1, 7), (3, 0, 8);
CREATE TABLE item (id INT PRIMARY KEY, kind INT, name VARCHAR(9), KEY kind (kind));
INSERT INTO item SELECT i, i, '{SECRET}' FROM {numbers(3000)};
CREATE TABLE scan (id INT PRIMARY KEY, score INT, result JSON);
INSERT INTO scan SELECT i, i * 7 % 11, JSON_ARRAY(REPEAT('x', IF(i = 9, 100000, 50))) FROM {numbers(10)};
ANALYZE TABLE badge, item, ticket, player, offer, job, crew;
"""
CHANGE = """
ALTER TABLE label RENAME COLUMN title TO heading;
ALTER TABLE ticket DROP INDEX owner;
ALTER TABLE score CONVERT TO CHARACTER SET utf8mb4;
ALTER TABLE offer MODIFY item VARCHAR(30) NOT NULL;
ALTER TABLE price MODIFY amount DECIMAL(9, 1);
ALTER TABLE word CONVERT TO CHARACTER SET utf8mb4;
UPDATE mysql.innodb_index_stats SET stat_value = IF(index_name = 'queue', 3000, 1)
    WHERE table_name = 'job' AND index_name <> 'PRIMARY' AND stat_name = 'n_diff_pfx01';
FLUSH TABLES job
"""
TICKETS = "SELECT id FROM ticket WHERE owner = 7"
PLAYERS = "SELECT p.bio FROM score s JOIN player p ON p.handle = s.handle WHERE s.id = 1"
BADGES = "SELECT b.name FROM player p JOIN badge b ON b.handle = p.handle WHERE p.id = 1"
OFFERS = "SELECT price FROM offer WHERE item = 7654321"
LABELS = f"SELECT title, UPPER(title) FROM label WHERE title = '{SECRET}'"
PRICES = "SELECT amount FROM price WHERE id = 1"
WORDS = f"SELECT id FROM word WHERE text = '{SECRET}'"
JOBS = "SELECT note FROM crew STRAIGHT_JOIN job USING (queue, worker)"
OTHER_SETTINGS = {
    "optimizer_switch": "index_merge_union=off,index_merge_sort_union=off,mrr=off",
    "div_precision_increment": 2,
    "group_concat_max_len": 2000,
    "sort_buffer_size": 65536,
}
EITHER = "SELECT name FROM item WHERE id = 7 OR kind = 9"
THIRDS = "SELECT id / 3 FROM item WHERE id = 1"
SCANS = "SELECT id, result FROM scan ORDER BY score"


def finding_for(repairs, sql):
    (finding,) = [found for found in repairs.findings if found.hurt.query.fingerprint == fingerprint(sql.encode())]
    return finding


def row_for(repairs, sql):
    return repairs.frame.set_index("fingerprint").loc[fingerprint(sql.encode())]


def everything_shown(repairs):
    explained = repairs.explanations().values()
    return " ".join(map(str, [repairs.frame.to_csv(), repairs.script, repairs.causes(), repairs.tried(), *explained]))


def run_with_the_client(server, script):
    address = server.logins.address
    command = ["mysql", "--no-defaults", f"-h{address.host}", f"-P{address.port}", f"-u{address.user}", "shop"]
    subprocess.run(command, input=script.encode(), env=os.environb | {b"MYSQL_PWD": address.password}, check=True)


@pytest.fixture(scope="module")
def migrated(tmp_path_factory):
    log = [TICKETS, PLAYERS, BADGES, OFFERS, LABELS, PRICES, WORDS, JOBS, EITHER, THIRDS, SCANS]
    folder = tmp_path_factory.mktemp("migrated")
    with two_servers(folder, DUMP, log, other_server=OTHER_SETTINGS) as (lab, logged):
        replay = lab.replay(logged, change=CHANGE)
        judged = untimed(lab, replay)
        yield lab, replay, judged, lab.repair(replay, judged, budget=600)


@pytest.fixture(scope="module")
def repairs(migrated):
    return migrated[-1]


def test_stale_statistics_are_taken_anew(repairs):
    row = row_for(repairs, JOBS)
    assert (row.type, row.repair) == ("statistics", "ANALYZE TABLE `job`")
    assert "through the index `queue` instead of using the index `worker`" in row.cause


def test_the_other_column_of_a_join_gets_the_same_character_set(repairs):
    row = row_for(repairs, PLAYERS)
    assert "scans all of `player`" in row.cause and "statement 3 of 8" in row.cause
    assert "turns `score.handle` from varchar(32) latin1_swedish_ci into varchar(32) utf8mb4" in row.cause
    assert row.repair.startswith("ALTER TABLE `player` MODIFY `handle` varchar(32) CHARACTER SET utf8mb4")


def test_a_query_that_a_repair_hurts_is_named(repairs):
    (hurt,) = finding_for(repairs, PLAYERS).repair.hurts
    assert "JOIN badge" in hurt and "reads 3,000 rows instead of 1" in hurt
    assert hurt in repairs.script and not finding_for(repairs, TICKETS).repair.hurts


def test_the_old_collation_is_kept_in_the_new_character_set(repairs):
    assert row_for(repairs, WORDS).repair.endswith("CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT NULL")


def test_a_rewrite_is_shown_in_the_fingerprint_and_keeps_the_names_of_the_columns(repairs):
    assert row_for(repairs, OFFERS).repair == "select price from offer where item = '?'"
    renamed = "select `heading` AS `title`, upper(`heading`) AS `upper(title)` from label where `heading` = ?"
    assert (row_for(repairs, LABELS).type, row_for(repairs, LABELS).repair) == ("rewrite", renamed)


def test_undoing_the_change_comes_last_and_says_so(repairs):
    finding = finding_for(repairs, TICKETS)
    assert "drops the index `owner` of `ticket` (statement 2 of 8" in finding.cause
    assert row_for(repairs, TICKETS).repair.startswith("ALTER TABLE `ticket` ADD INDEX `owner` (`owner`) /* undoes")
    assert {attempt.candidate.type for attempt in finding.attempts.values()} >= {"statistics", "index", "hint"}
    assert repairs.script.count("nothing else worked") == 1


def test_lost_digits_get_a_cause_and_no_repair(repairs):
    finding = finding_for(repairs, PRICES)
    assert "`price.amount` from decimal(9,3) into decimal(9,1) (statement 5 of 8" in finding.cause
    assert finding.repair is None and fingerprint(PRICES.encode()) not in set(repairs.frame.fingerprint)
    assert "it returns different rows" in str(repairs.tried())


def test_no_value_is_shown(repairs):
    shown = everything_shown(repairs).lower()
    assert SECRET not in shown and "765432" not in shown


def test_a_budget_of_zero_gives_only_the_headers(migrated):
    lab, replay, judged, _ = migrated
    nothing = lab.repair(replay, judged, budget=0)
    assert nothing.headline() is None and len(nothing.script.splitlines()) == 1
    assert nothing.frame.to_csv(index=False) == "id,fingerprint,cause,type,repair,ratio,low,high\n"
    assert nothing.causes().cells.empty and nothing.tried().cells.empty
    with pytest.raises(LabError, match="repair_budget"):
        lab.repair(replay, judged, budget=-1)


def test_without_time_for_a_search_the_plans_still_give_a_cause(migrated):
    lab, replay, judged, _ = migrated
    hurried = lab.repair(replay, judged, budget=1e-9)
    assert hurried.frame.empty and "repair_budget ran out" in judged.decision(repairs=hurried).plain
    assert "drops the index `owner` of `ticket`" in finding_for(hurried, TICKETS).cause


def test_the_search_leaves_the_servers_alone_and_the_client_runs_the_script(migrated):
    _, replay, judged, repairs = migrated
    assert "Repairs were found for 9 of 10" in judged.decision(repairs=repairs).plain
    assert (repairs.frame.low <= repairs.frame.ratio).all() and (repairs.frame.ratio <= repairs.frame.high).all()
    after = replay.pair.after.server
    with after.logins.login() as db:
        db.execute("USE shop")
        assert len(db.rows(WORDS)) == 2
        run_with_the_client(after, repairs.script)
        assert db.rows(WORDS) == ((1,),)
        assert list(db.query(f"EXPLAIN {TICKETS}").key) == ["owner"]


def test_the_decision_gives_each_harm_once_with_its_cause_and_its_repair(migrated):
    _, _, judged, repairs = migrated
    decision = html.unescape(re.sub("<[^>]+>", "", judged.decision(repairs=repairs).html))
    assert decision.count("It now scans all of ticket") == 1
    assert "It now returns" not in decision
    thirds = "returns different rows. That is because div_precision_increment is 2 instead of 4.Repair: set"
    assert thirds in decision


def test_the_steps_show_what_behaves_differently_and_what_does_more_work(migrated):
    _, replay, _, _ = migrated
    behaviour = replay.differences().cells.set_index("query or table")["after the change"]
    assert behaviour["SELECT amount FROM price WHERE id = ?"] == "different rows"
    assert "SELECT id FROM ticket WHERE owner = ?" not in behaviour
    work = replay.work().cells.set_index("query")
    assert list(work.loc["SELECT id FROM ticket WHERE owner = ?", ["before", "after"]]) == ["1", "3,000"]
    assert "SELECT amount FROM price WHERE id = ?" not in work.index


def test_bisection_finds_the_setting_that_matters(repairs):
    thirds = row_for(repairs, THIRDS)
    assert thirds.cause == "It now returns different rows, because `div_precision_increment` is 2 instead of 4."
    assert (thirds.type, thirds.repair) == ("setting", "SET GLOBAL div_precision_increment = 4")
    either = row_for(repairs, EITHER)
    assert "the optimiser switch `index_merge_" in either.cause and "mrr" not in either.cause
    assert "`sort_buffer_size` is 65536 instead of 262144" in row_for(repairs, SCANS).cause


TRAPS_DUMP = f"""
CREATE DATABASE shop; USE shop;
CREATE TABLE tag (id INT PRIMARY KEY, name VARCHAR(9)) CHARSET latin1;
CREATE TABLE tagged (id INT PRIMARY KEY, name VARCHAR(9), note CHAR(9), KEY name (name)) CHARSET latin1;
INSERT INTO tag VALUES (1, '7');
INSERT INTO tagged SELECT i, IF(i = 1, 'a ', i), 'x' FROM {numbers(3000)};
CREATE TABLE stop (id INT PRIMARY KEY, line INT, town INT, note CHAR(9), KEY line (line), KEY town (town));
INSERT INTO stop SELECT i, i, i, 'x' FROM {numbers(3000)};
CREATE TABLE login (id INT PRIMARY KEY, code INT, note CHAR(9), UNIQUE KEY code (code));
INSERT INTO login SELECT i, i, 'x' FROM {numbers(3000)};
CREATE TABLE scan (id INT PRIMARY KEY, score INT, result LONGTEXT);
INSERT INTO scan SELECT i, i * 7 % 11, JSON_ARRAY(REPEAT('x', IF(i = 9, 300000, 50))) FROM {numbers(10)};
ANALYZE TABLE tagged, stop, login;
"""
TRAPS = """
ALTER TABLE tag CONVERT TO CHARACTER SET utf8mb4;
SET GLOBAL optimizer_switch = 'index_merge=off';
ALTER TABLE login DROP INDEX code;
ALTER TABLE scan MODIFY result JSON
"""
LOGINS = "UPDATE login SET note = 'y' WHERE code = 7"
TAGGED = "SELECT note FROM tag JOIN tagged ON tagged.name = tag.name WHERE tag.id = 1"
PADDED = "SELECT id FROM tagged WHERE name = 'a'"  # it finds 'a ' in latin1, and not in utf8mb4_0900_ai_ci
STOPS = "SELECT note FROM stop WHERE line = 7 OR town = 9"


@pytest.fixture(scope="module")
def trapped(tmp_path_factory):
    log = [TAGGED, PADDED, STOPS, LOGINS, SCANS]
    with two_servers(tmp_path_factory.mktemp("trapped"), TRAPS_DUMP, log) as (lab, logged):
        replay = lab.replay(logged, change=TRAPS)
        return lab.repair(replay, untimed(lab, replay), budget=600)


def test_a_repair_that_changes_another_querys_rows_is_struck_off(trapped):
    assert "with it, SELECT id FROM tagged WHERE name = ? returns different rows" in str(trapped.tried())
    assert "ALTER TABLE `tagged`" not in trapped.script
    assert finding_for(trapped, TAGGED).repair


def test_a_dropped_constraint_is_replaced_by_a_plain_index(trapped):
    row = row_for(trapped, LOGINS)
    assert (row.type, row.repair) == ("index", "ALTER TABLE `login` ADD INDEX `login_by_code` (`code`)")


def test_a_limit_that_the_server_complains_of_is_raised(trapped):
    attempts = finding_for(trapped, SCANS).attempts
    assert any(attempt.helps for action, attempt in attempts.items() if action.startswith("raise `sort_buffer_size`"))


def test_a_hint_comes_before_taking_back_the_only_setting(trapped):
    row = row_for(trapped, STOPS)
    assert "the optimiser switch `index_merge` is off" in row.cause
    hinted = "select /*+ SET_VAR(optimizer_switch = 'index_merge=on') */ note from stop where line = ? or town = ?"
    assert (row.type, row.repair) == ("hint", hinted)
    assert f"--   {hinted};" in trapped.script


def test_on_the_readers_servers_nothing_is_tried(tmp_path, monkeypatch):
    monkeypatch.setenv("MYSQL_PWD", PASSWORD)
    (tmp_path / "log.sql").write_text(f"{LABELS};\n")
    with running() as before, running() as after:
        for host, column in ((before, "title"), (after, "heading")):
            host.admin.execute("CREATE DATABASE shop")
            host.admin.execute(f"CREATE TABLE shop.label (id INT PRIMARY KEY, {column} VARCHAR(9))")
        first, second = (account(host, "reader", "ALL ON *.*") for host in (before, after))
        with Lab.open(first, rounds=1) as lab:
            lab.add_target("after", second)
            replay = lab.replay(lab.read_log(tmp_path / "log.sql"), schema="shop")
            (finding,) = lab.repair(replay, untimed(lab, replay)).findings
    assert not finding.attempts and "only on throw-away servers" in finding.note
    assert "drops or renames the column `label.title`" in finding.cause
