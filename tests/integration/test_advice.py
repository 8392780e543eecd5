"""What the index advisor may propose, and that trying an index leaves no trace. Its choices are benchmarks."""

from dataclasses import replace

import pytest

from mysqllab import Lab
from mysqllab.analysis.paired import Estimate
from mysqllab.connection.catalog import IndexPart, indexes
from mysqllab.inputs.sql.script import Script
from mysqllab.studies.indexes.candidates import Schema, proposals
from mysqllab.studies.indexes.ddl import built, label
from mysqllab.studies.indexes.heavy import Search
from mysqllab.studies.indexes.queries import sql_of
from mysqllab.studies.indexes.search import helpful_indexes
from mysqllab.studies.indexes.trial import Effect
from mysqllab.studies.replay.evidence import Speed, Timing

DUMP = """
CREATE DATABASE shop CHARSET utf8mb4; USE shop;
CREATE TABLE parent (id INT AUTO_INCREMENT, code INT, a INT, b INT, idle INT, forced INT, PRIMARY KEY (code, id),
  KEY counter (id), UNIQUE KEY one (a), UNIQUE KEY again (a), KEY plain (a), KEY short (b), KEY longer (b, idle),
  KEY idle (idle), KEY forced (forced), KEY forced_too (forced, b));
CREATE TABLE child (id INT PRIMARY KEY, parent INT, n INT, FOREIGN KEY (parent) REFERENCES parent (a));
CREATE TABLE twins (id INT PRIMARY KEY, p INT, KEY x (p), KEY y (p), FOREIGN KEY (p) REFERENCES parent (a));
CREATE TABLE `wide``one` (id INT PRIMARY KEY, a VARCHAR(700), b VARCHAR(700), c VARCHAR(2000), d TEXT, e JSON, f POINT);
CREATE TABLE old (id INT PRIMARY KEY, a VARCHAR(255), b INT) ROW_FORMAT=COMPACT;
INSERT INTO parent (code, a, b, forced) VALUES (1, 1, 1, 1), (2, 2, 2, 2);
INSERT INTO child WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 999) SELECT i, 1, i FROM n;
CREATE TABLE vacant (id INT PRIMARY KEY, a INT, KEY never (a));
CREATE TABLE sale (id INT PRIMARY KEY, placed DATETIME, email VARCHAR(50), a INT, b INT, a_b INT, KEY by_pair (a_b));
INSERT INTO sale SELECT x.id * 20 + y.id, '2024-01-01' + INTERVAL x.id DAY, CONCAT('U', x.id, '.', y.id), x.id, y.id, 0
  FROM child x, child y WHERE y.id <= 20;
CREATE TABLE other (id INT PRIMARY KEY, a INT, b INT, a_b INT, KEY sale_by_b (a), KEY ordered (b), KEY wider (b, a));
INSERT INTO other SELECT id, id, 1, 0 FROM child;
CREATE TABLE note (id INT PRIMARY KEY, sale INT) ENGINE=MyISAM;
CREATE TRIGGER noted AFTER INSERT ON note FOR EACH ROW UPDATE sale SET a = a + 1 WHERE id = NEW.sale;
"""
LOG = """
SELECT id FROM child WHERE parent = 1 AND n = 5;
SELECT idle FROM parent WHERE b = 1;
SELECT a FROM parent FORCE INDEX (forced) WHERE forced = 1;
SELECT id FROM child WHERE n + 1 = 7;
SELECT n FROM { OJ child LEFT JOIN twins USING (id) };
"""
SEARCHED = {
    "SELECT id FROM sale WHERE DATE(placed) = '2024-02-02'": "sale ((DATE(placed)))",
    "SELECT id FROM sale s WHERE LOWER(s.email) = 'u5.5'": "sale ((LOWER(email)))",
    "SELECT * FROM sale ORDER BY a DESC, b LIMIT 3": "sale (a DESC, b)",
    "SELECT * FROM sale WHERE CONCAT(email, 'secret') = 'u5.5secret'": None,
    "SELECT * FROM sale WHERE id = 50": None,
}
# Without an index, the first reads 400 million rows.
SLOW_LOG = """
SELECT SUM((SELECT COUNT(*) FROM sale y WHERE y.email = x.email)) FROM sale x;
INSERT INTO note VALUES (1, 50);
SELECT id FROM other WHERE b = 1 ORDER BY id LIMIT 1;
SELECT SUM(a * b) FROM sale;
SELECT SUM(a) FROM sale WHERE email LIKE '%secret';
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    (folder / "dump.sql").write_text(DUMP)
    (folder / "log.sql").write_text(LOG)
    (folder / "searched.sql").write_text(LOG + ";\n".join(SEARCHED))
    (folder / "slow.sql").write_text(SLOW_LOG)
    with Lab.open(rounds=1) as lab:
        lab.restore(folder / "dump.sql")
        lab.add_target("trial", "local")
        lab.folder = folder
        yield lab


@pytest.fixture(scope="module")
def advisor(lab):
    """For the tests that leave both servers as they were. They come first, since another advisor restarts those."""
    return lab.advisor(lab.read_log(lab.folder / "searched.sql"), budget=0, worth=0)


@pytest.mark.parametrize(
    ("table", "columns", "made"),
    [
        ("wide`one", "ab", "(a)"),
        ("wide`one", "cda", "(c(100), d(100), a(100))"),
        ("wide`one", "dea", "(d(100))"),
        ("wide`one", "f", None),
        ("old", "ab", "(a(63), b)"),
        ("old", ["b", "id"], "(b)"),
        ("old", ["id", "b"], None),
        ("parent", "b", None),
    ],
)
def test_a_candidate_is_one_that_the_server_takes(lab, table, columns, made):
    index = Schema(lab.db, ["shop"]).candidate(("shop", table), columns)
    assert (index and label(index).partition(" ")[2]) == made
    if index:
        with built(lab.db, index):
            assert index in indexes(lab.db, table, "shop")


def test_a_new_name_is_unique_in_the_schema(lab):
    schema = Schema(lab.db, ["shop"])
    keys = [["b"], ["a", "b"], ["a_b", "email"], ["a", "b", "email"], [IndexPart("b", descending=True), "a"]]
    made = [schema.candidate(("shop", "sale"), columns) for columns in keys]
    made += [schema.candidate(("shop", table), ["b", "a"][:count]) for table, count in (("sale", 2), ("old", 1))]
    names = {index.name for index in made}
    assert len(names) == len(made) and names.isdisjoint(index.name for index in schema.existing())
    assert schema.candidate(("shop", "sale"), ["b"]) == made[0]


@pytest.mark.parametrize(("sql", "best"), SEARCHED.items())
def test_the_search_for_one_statement_finds_descending_and_functional_indexes(lab, advisor, sql, best):
    samples = [sample for tally in advisor.first_run.tallies.values() for sample in tally.to_time.samples]
    (sample,) = [sample for sample in samples if sample.statement.sql.decode() == sql]
    before = indexes(lab.db, "sale", "shop")
    found = helpful_indexes(advisor._runners[0], sample)
    assert (label(found[0].index) if found else None) == best
    assert indexes(lab.db, "sale", "shop") == before
    if found:
        assert found[0].after.rows_read < 30 and found[0].before.rows_read > 19_000


def test_a_spent_budget_names_what_was_not_tried(advisor):
    advisor.candidates(lambda use: [["n"]] if use.table[1] == "child" else [])
    assert "Not tried, as the budget ran out: child (n)." in advisor.tried().caption


def test_columns_that_the_helped_queries_do_not_read_are_trimmed(advisor):
    (wide,) = advisor.candidates(lambda use: [["n", "id", "parent"]] if use.table[1] == "child" else [])
    trial = advisor.try_index(wide)
    query = next(timed for timed in advisor._queries.timed if "n + ?" in timed.query.fingerprint)
    trial.planned = [Effect(query, 1, Estimate(9, 8, 10, 3))]
    assert label(advisor._trimmed(trial)) == "child (n)"


def drops_in(script):
    """For each index that the script mentions dropping, whether that is more than a comment."""
    return {line.split("`")[3]: not line.startswith("--") for line in script.splitlines() if "DROP INDEX" in line}


def with_speeds(advice, whole, each):
    """The advice as it would be had the fresh rounds measured these speeds."""
    evidence = advice.judged.evidence
    queries = tuple(replace(query, timing=Timing(each, 1, 1, 1 / each.ratio)) for query in evidence.queries)
    return replace(advice, judged=replace(advice.judged, evidence=replace(evidence, whole=whole, queries=queries)))


def test_a_query_past_the_time_limit_is_the_first_to_get_an_index_and_the_others_are_accounted_for(lab):
    advisor = lab.advisor(lab.read_log(lab.folder / "slow.sql"), budget=600, worth=0.005, time_limit=2)
    first, *_ = advisor.candidates(proposals)
    trial = advisor.try_index(first)
    assert label(first) == "sale (email)" and trial.rescues and trial.net > 1
    advisor.keep(first)
    advisor.review()
    assert advisor.kept == [first]
    assert "INSERT INTO note VALUES (?+) is left out of the search, since a rollback" in advisor.remarks().plain
    advisor.spare()
    # The wider index starts alike, but would not give the rows in the order of their ids.
    (ordered,) = [found for found in advisor._redundant if found.index.name == "ordered"]
    assert ordered.duplicate_of and not ordered.can_be_dropped
    advisor._redundant = []  # The next test needs the duplicates.
    search = Search(advisor._queries, advisor._sources, advisor.trials, 0.005, advisor._runners[0])
    reasons = " ".join(search.why_no_index(tally.query) for tally in advisor.first_run.tallies.values())
    assert "rows, and returns 1. It has no condition or order that an index could serve." in reasons
    assert "sale.email is matched by a LIKE that starts with a wildcard" in reasons
    advice = advisor.advice(lab.measure_pairs("rescued", advisor.confirmation().cases()))
    lab._fleet.named["trial"].admin.execute(f"DROP INDEX {first.name} ON shop.sale")

    decision = advice.decision().plain
    assert decision.startswith("Add an index on sale (email).") and "no longer exceeds the time limit" in decision
    assert "The search could not time its cost to INSERT INTO note" in decision
    assert "secret" not in decision + advice.script
    assert not any(query_id in decision + advice.script for query_id in advisor.first_run.tallies)
    assert len(advice.heavy) >= 3 and all(sql_of(heavy.query) in decision for heavy in advice.heavy)


def test_the_advice_keeps_what_is_needed_is_earned_and_runs_as_a_script(lab):
    advisor = lab.advisor(lab.read_log(lab.folder / "log.sql"), budget=600, worth=0)
    remarks = advisor.remarks().plain
    assert "child.n is inside a function" in remarks and "could not be parsed" in remarks
    (index,) = advisor.candidates(lambda use: [use.equal] if use.table[1] == "child" else [])
    trial_server = lab._fleet.named["trial"].admin
    before = indexes(lab.db, "child", "shop")
    trial = advisor.try_index(index)
    assert trial.planned and label(index) == "child (parent, n)"
    assert indexes(trial_server, "child", "shop") == before  # with the one that the foreign key had made for itself
    advisor.keep(index)
    advisor.spare()
    advice = advisor.advice(lab.measure_pairs("fresh", advisor.confirmation().cases()))
    assert indexes(lab.db, "child", "shop") == before
    drops = drops_in(advice.script)
    assert "never" not in drops  # Its table is empty.
    on_parent_and_twins = {name: drops[name] for name in drops.keys() - {"by_pair", "sale_by_b", "ordered", "wider"}}
    assert on_parent_and_twins == {"plain": True, "short": True, "x": True, "forced": False, "idle": False}

    trial.planned = [replace(effect, speed=Estimate(9, 8, 10, 3)) for effect in trial.planned]
    faster = Speed("faster", 2, 1.5, 3)
    unclear = Speed("undecided", 1.1, 0.9, 1.3)
    for whole, each in ((None, faster), (Speed("undecided", 2), faster), (unclear, faster), (faster, unclear)):
        unconfirmed = with_speeds(advice, whole, each)
        assert unconfirmed.decision().plain.startswith("Add no index yet.") and unconfirmed.gain is None
        assert all(line.startswith("--") for line in unconfirmed.script.splitlines() if "ADD INDEX" in line)
    confirmed = with_speeds(advice, faster, faster)
    assert confirmed.decision().plain.startswith("Add an index on child (parent, n).") and confirmed.gain == 2

    lab.db.execute("USE shop")
    trial_server = lab._fleet.named["trial"].admin  # The confirmation has restarted it.
    for statement in Script().split(confirmed.script):
        lab.db.execute(statement.text)
    for table in ("parent", "child", "twins"):
        assert set(indexes(lab.db, table, "shop")) == set(indexes(trial_server, table, "shop"))
