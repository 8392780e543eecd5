"""Slices, servers side by side, stopping, and the confirmation of a winner."""

import time
from itertools import batched, groupby, islice
from types import SimpleNamespace

import psutil
import pytest
from support import ROWS, TABLE, account, servers_under

from mysqllab import Case, Clients, Lab, LabError, Rows, Work, column
from mysqllab.servers.workspace import home

pytestmark = pytest.mark.on_disk

ENDLESS = Rows(10**8, {"id": column.serial(), "name": column.text(5)})
SLICED = {"rows": ENDLESS, "seconds": 0.1, "sliced": True}
FILLING = SLICED | {"setup": TABLE, "into": "t"}


def one_by_one(db, rows):
    for row in rows:
        db.execute("INSERT INTO t VALUES %s", [row])


def noting(log, what="1"):
    """Log one entry for each call, which in slices is one for each slice."""

    def run(db, rows):
        for number, row in enumerate(rows):
            if number == 0:
                log.append((db.value("SELECT CONNECTION_ID()"), db.value(f"SELECT {what}")))
            one_by_one(db, [row])

    return run


def sleeping(seconds):
    return lambda _: time.sleep(seconds)


def test_cases_take_turns_on_connections_that_stay_open_and_their_slices_add_up(lab):
    log = []
    result = lab.measure("turns", [Case(name, noting(log, f"'{name}'")) for name in "ab"], **FILLING)
    steps = result.steps
    assert result.compare("b").finding.rounds == 10 and len({connection for connection, _ in log}) < len(log) / 2
    assert len(list(groupby(name for _, name in log))) > 25
    assert (steps.slices >= 1).all() and steps.slices.max() > 1
    assert steps.rows_written.to_numpy() == pytest.approx(steps.work.to_numpy())
    assert "burst rates" in result.table().caption and lab.db.value("SHOW TABLES LIKE 't'") is None


def test_slices_are_longer_where_whole_trials_are_compared_with_them(lab):
    cases = [Case(name, one_by_one) for name in "abc"]
    result = lab.measure("beside", cases, rounds=1, **FILLING | {"seconds": 0.8, "sliced": ["a", "b"]})
    sliced = result.steps.dropna(subset="slices")
    assert set(sliced.case) == {"a", "b"} and (sliced.seconds / sliced.slices >= 0.04).all()


def test_a_winner_in_whole_trials_sits_out_none_of_the_rounds_that_confirm_it(lab):
    slow = Clients(Work("DO SLEEP(0.002)"), 1, 0.1)
    cases = [*(Case(name, slow) for name in "abc"), Case("whole", lambda _: time.sleep(0.05) or 10**9)]
    result = lab.measure("mixed", cases, unit="runs/s", sliced=list("abc"))
    rounds = result.samples.query("metric == 'confirming'").case.value_counts()
    assert rounds["whole"] == rounds["a"] == result.compare("whole").finding.rounds


def test_concurrent_clients_are_sliced_and_the_cases_not_named_keep_whole_trials(lab):
    once, twice = Work("DO SLEEP(0.002)"), Work(["DO SLEEP(0.002)"] * 2)
    cases = [Case("once", Clients(once, 2, 0.6)), Case("twice", Clients(twice, 2, 0.6)), Case("whole", lambda _: 1)]
    result = lab.measure("clients", cases, unit="runs/s", sliced=["once", "twice"])
    assert result.per_unit("queries")[["once", "twice"]].tolist() == pytest.approx([1, 2])
    assert result.mean("slices").isna().tolist() == [False, False, True]
    assert result.compare("twice").finding.verdict == "slower" and result.mean("latency_p50")["twice"] > 0.004


@pytest.mark.parametrize("clients", [1, 3])
def test_a_rare_slow_statement_counts_with_all_its_time_in_slices(lab, clients):
    rare = Work("DO IF(:n MOD 20 = 0, SLEEP(0.04), 0)", {"n": column.serial()})
    result = lab.measure("rare", [Case("a", Clients(rare, clients, 0.4 * clients))], unit="runs/s", sliced=True)
    assert result.steps.seconds.sum() * clients >= (result.steps.work // 20).sum() * 0.04 > 0


def test_a_case_that_fails_in_a_later_slice_is_invalid_and_the_others_keep_their_rounds(lab):
    calls = []

    def failing(db, rows):
        calls.append(1)
        one_by_one(db, rows)
        if len(calls) == 9:
            db.execute("INSERT INTO nowhere VALUES (1)")

    result = lab.measure("fails", [one_by_one, failing], **FILLING)
    assert "doesn't exist" in result.compare("failing").finding.reason
    assert result.compare("one_by_one").finding.rounds == 10


def test_rows_lost_in_a_slice_make_all_that_share_the_table_invalid(lab):
    calls = []

    def losing(db, rows):
        calls.append(1)
        one_by_one(db, rows)
        if len(calls) == 9:
            db.execute("DELETE FROM t LIMIT 1")

    result = lab.measure("loses", [losing, one_by_one], **FILLING)
    assert all("but t gained" in result.compare(name).finding.reason for name in ("losing", "one_by_one"))


@pytest.mark.parametrize("run", ["DO 1", {"step": "DO 1"}, Clients(Work("DO 1"), 1, 1, rate=5)])
def test_work_that_cannot_stop_at_any_moment_is_not_sliced(lab, run):
    with pytest.raises(LabError, match="cannot be sliced"):
        lab.measure("e", [Case("a", run)], sliced=True)


@pytest.mark.parametrize(
    ("how", "message"), [({"setup": "SET @a = 1"}, "each case's set-up"), ({"sliced": ["b"]}, "its baseline is not")]
)
def test_slices_that_would_treat_cases_unequally_are_refused(lab, how, message):
    with pytest.raises(LabError, match=message):
        lab.measure("e", [Case(name, one_by_one) for name in "ab"], **SLICED | how)


def test_clients_too_slow_for_a_slice_get_whole_trials(lab):
    result = lab.measure("slow", [Case("a", Clients(Work("DO SLEEP(0.02)"), 2, 0.05))], unit="runs/s", sliced=True)
    assert result.mean("value")["a"] > 0 and "slices" not in result.metrics


def in_one_transaction(db, rows):
    db.execute("BEGIN")
    one_by_one(db, rows)
    db.execute("COMMIT")


def all_at_the_end(db, rows):
    one_by_one(db, list(islice(rows, 50)))


def in_small_transactions(db, rows):
    for batch in rows.batches(5):
        in_one_transaction(db, batch)


@pytest.mark.parametrize(
    ("run", "is_sliced"),
    [
        (in_one_transaction, False),
        (["BEGIN", one_by_one, "COMMIT"], False),
        (["DO 1", one_by_one], False),
        (all_at_the_end, False),
        (in_small_transactions, True),
    ],
)
def test_what_a_case_sends_once_in_a_trial_is_never_repeated_for_each_slice(lab, run, is_sliced):
    result = lab.measure("once", [one_by_one, Case("other", run)], rounds=1, **FILLING)
    assert ("slices" in result.metrics) == is_sliced and result.mean("value")["other"] > 0


def test_a_function_that_gathers_its_own_batches_is_not_sliced_even_if_they_divide_the_rows(lab):
    def gathering(db, rows):
        for batch in batched(rows, 500):
            db.executemany("INSERT INTO t VALUES (%s, %s)", batch)

    result = lab.measure("gathers", [gathering], rounds=1, **FILLING | {"rows": ENDLESS.first(1000), "seconds": 5})
    assert "slices" not in result.metrics and result.mean("work")["gathering"] == 1000


def test_settings_get_clones_that_are_replaced_and_hold_the_fixtures(lab):
    lab.fixture("kept", TABLE.replace(" t ", " kept "), ROWS)
    lab.db.execute("SET GLOBAL long_query_time = 77")
    seen = {name: [] for name in ("default", "set", "cloned")}
    what = "CONCAT_WS(' ', @@sync_binlog, @@log_bin, COUNT(*), @@GLOBAL.long_query_time = 77, @@server_uuid) FROM kept"
    settings = {"default": {}, "set": {"sync_binlog": 0}, "cloned": {"log_bin": "OFF"}}
    cases = [Case(name, noting(log, what), settings=settings[name]) for name, log in seen.items()]
    result = lab.measure("clones", cases, **FILLING | {"seconds": 0.03})
    states = {name: {state.rpartition(" ")[0] for _, state in log} for name, log in seen.items()}
    servers = {name: {state.rpartition(" ")[2] for _, state in log} for name, log in seen.items()}
    assert states == {"default": {"1 1 2000 1"}, "set": {"0 1 2000 1"}, "cloned": {"1 0 2000 1"}}
    assert servers["default"] == servers["set"] and not servers["set"] & servers["cloned"]
    assert len(servers["cloned"]) == result.samples.query("metric == 'generation'").value.nunique() == 3
    assert lab.db.value("SELECT @@GLOBAL.long_query_time") == 77
    lab.db.execute("SET GLOBAL long_query_time = DEFAULT")
    lab.db.execute("DROP TABLE kept")


@pytest.mark.parametrize(("free_gb", "at_once"), [(3.2, 3), (0.5, 0)])
def test_with_little_memory_cases_go_in_groups_with_the_baseline_and_with_none_by_restarts(
    home_lab, monkeypatch, free_gb, at_once
):
    memory = SimpleNamespace(available=free_gb * 2**30, total=psutil.virtual_memory().total)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    alive = []
    threads = "SELECT @@innodb_write_io_threads"

    def look(db):
        alive.append(len(servers_under(home())) - 1)
        return {"threads": db.value(threads), "for_the_lab": home_lab.db.value(threads)}

    wanted = [4, 5, 6, 7] if at_once else [4, 5]
    cases = [Case(str(n), look, settings={"innodb_write_io_threads": n}) for n in wanted]
    result = home_lab.measure("groups", cases, unit="s")
    assert max(alive) == at_once and result.mean("threads").tolist() == wanted
    assert result.mean("for_the_lab").tolist() == wanted, "the lab's own session follows a case to its server"
    assert home_lab.db.value(threads) == 4
    assert all(result.compare(case.name, other.name).finding.ratio for case in cases for other in cases)


def test_a_variants_index_is_on_a_clone_of_its_own_and_rows_in_memory_are_cloned_too(home_lab):
    home_lab.fixture("m", "CREATE TABLE m (id INT PRIMARY KEY, name VARCHAR(45)) ENGINE=MEMORY", ROWS)
    setup = "CREATE TABLE t (id INT PRIMARY KEY, k INT); INSERT INTO t VALUES (1, 1), (2, 2)"
    indexes = f"""SELECT 1 FROM information_schema.statistics
        WHERE table_schema = DATABASE() AND table_name = 't' AND (SELECT COUNT(*) FROM m) = {len(ROWS)}"""
    variants = {"plain": indexes, "indexed": {"setup": "CREATE INDEX k ON t (k)", "sql": indexes}}
    mine = home_lab.variants(variants, setup=setup)
    result = home_lab.measure("v", mine.cases(1, 0.05), unit="runs/s", sliced=mine.is_steady)
    assert result.per_unit("rows_returned").tolist() == [1, 2] and result.mean("slices").notna().all()
    assert result.compare("indexed").finding.rows_differ is True
    assert home_lab.db.value("SELECT COUNT(*) FROM m") == len(ROWS)


@pytest.fixture
def home_lab(home):
    with Lab.open(rounds=1) as opened:
        yield opened


def test_a_remote_server_takes_turns_at_a_setting_and_gets_it_back(host, password):
    seen = {0: [], 1: []}
    with Lab.open(
        account(host, "dba", "ALL ON *.*") + "?allow-global-changes=true", rounds=1, footprint={"connections": 2}
    ) as remote:
        cases = [Case(str(n), noting(log, "@@sync_binlog"), settings={"sync_binlog": n}) for n, log in seen.items()]
        result = remote.measure("turns", cases, **FILLING)
        crowd = remote.measure("more than announced", [*cases, Case("third", one_by_one)], **FILLING)
        assert "slices" not in crowd.metrics
        assert result.mean("slices").min() > 1 and host.admin.value("SELECT @@sync_binlog") == 1
    assert {n: {value for _, value in log} for n, log in seen.items()} == {0: {0}, 1: {1}}


@pytest.mark.alone
def test_the_budget_goes_to_open_comparisons_and_a_winner_among_many_runs_again():
    delays = iter([0.005, 0.08] * 99)
    cases = [
        Case("baseline", sleeping(0.02)),
        Case("erratic", lambda _: time.sleep(next(delays))),
        Case("slow", sleeping(0.06)),
        Case("quick", sleeping(0.005)),
    ]
    with Lab.open(rounds=3) as lab:
        assert lab.measure("fixed", cases[:2], unit="s").compare("erratic").finding.rounds == 3
        assert lab.measure("spent", cases[:2], unit="s", budget=0.001).compare("erratic").finding.rounds == 5
        result = lab.measure("open", cases, unit="s", budget=600)
    erratic, slow, quick = (result.compare(case.name).finding for case in cases[1:])
    assert (erratic.rounds, erratic.verdict) == (24, "undecided") and slow.rounds < 24
    assert (slow.verdict, quick.verdict) == ("slower", "faster")
    assert set(result.samples.query("metric == 'confirming'").case) == {"baseline", "quick"}
    assert "In a repeat measurement, it is" in repr(result.answer())
