"""The rule that turns evidence into pass, hold or unknown."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from mysqllab import LabError
from mysqllab.studies.replay.evidence import (
    Evidence,
    LoadEvidence,
    MigrationFault,
    NextQuery,
    QueryEvidence,
    Speed,
    TableEvidence,
    Timing,
)
from mysqllab.studies.replay.outcome import Acceptance, outcome, safe_orders, too_small_to_hold
from mysqllab.studies.replay.policy import read_policy
from mysqllab.studies.replay.sentences import (
    acceptances,
    harm_sentences,
    outcome_record,
    small_slowdowns,
    speed_in_words,
)

SAME = Speed("same", 1, 0.97, 1.03)
UNDECIDED = Speed("undecided", 0.9, 0.5, 1.6)


def slower(factor):
    return Speed("slower", 1 / factor, 0.98 / factor, 1.02 / factor)


def query(name="q", speed=None, seconds=1.0, **facts):
    timing = Timing(speed, 100, seconds / 100, seconds / 100 / speed.ratio) if speed else None
    facts = {"compared": 100, "needs_timing": bool(speed)} | facts
    return QueryEvidence(name, f"SELECT {name}", 100, seconds=seconds, timing=timing, **facts)


def evidence(*queries, others=20, **facts):
    fine = [query(f"fine{n}") for n in range(others)]
    return Evidence((*queries, *fine), **({"servers_differ": False, "statements": 2000} | facts))


def not_compared(omission, **facts):
    return query(compared=0, omissions={omission: 100}, **facts)


CASES = {
    "an UPDATE that matched nothing": (evidence(not_compared("no match")), "unknown"),
    "a scan of a tiny table": (evidence(query(scans_a_small_table=True, rows_examined=(1, 9))), "unknown"),
    "nothing differs": (evidence(), "pass"),
    "nothing was replayed": (evidence(others=0), "unknown"),
    "only COMMIT was replayed": (evidence(query(touches_data=False), others=0), "unknown"),
    "a new error": (evidence(query(new_error="error 1054")), "hold"),
    "other rows": (evidence(query(rows_differ=True)), "hold"),
    "an order that nothing promised": (evidence(query(order_differs=True)), "pass"),
    "a promised order": (evidence(query(order_differs=True, order_promised=True)), "hold"),
    "a new lock wait": (evidence(query(lock_waits=1)), "hold"),
    "a slowdown that matters": (evidence(query(speed=slower(2))), "hold"),
    "a slowdown under the threshold": (evidence(query(speed=slower(1.15), seconds=50)), "pass"),
    "a slowdown that adds 55 µs": (evidence(query(speed=slower(2), seconds=55e-6)), "pass"),
    "a cheap scan": (evidence(query(speed=slower(2), seconds=55e-6, rows_examined=(1, 900))), "hold"),
    "a scan whose timing is undecided": (evidence(query(speed=UNDECIDED, seconds=9, rows_examined=(1, 900))), "hold"),
    "a few more rows": (evidence(query(rows_examined=(1, 30))), "pass"),
    "99 of 100 undecided": (evidence(*(query(f"q{n}", UNDECIDED) for n in range(99)), others=1), "unknown"),
    "never timed": (evidence(query(needs_timing=True, seconds=9)), "unknown"),
    "undecided within the threshold": (evidence(query(speed=Speed("undecided", 1, 0.88, 1.2), seconds=9)), "pass"),
    "undecided with a new plan": (evidence(query(speed=UNDECIDED, plan_change="it sorts")), "unknown"),
    "past the time limit once": (evidence(query(omissions={"time limit": 1})), "unknown"),
    "fails on both sides": (evidence(not_compared("fails")), "unknown"),
    "fails, out of the change's reach": (evidence(not_compared("fails", is_affected=False)), "pass"),
    "one is not valid SQL": (evidence(not_compared("invalid")), "pass"),
    "half are not valid SQL": (evidence(not_compared("invalid"), others=1), "unknown"),
    "prepared statements are missing": (evidence(missing=900), "unknown"),
    "a table drifts": (evidence(tables=(TableEvidence("shop.t", ("a",)),)), "hold"),
    "a table is refused": (evidence(refused={"shop.t": "error 1503"}), "hold"),
    "a column is lost": (evidence(migration=(MigrationFault("data", "t", "It loses t.a."),)), "hold"),
    "a migration cannot be judged": (evidence(migration=(MigrationFault("unknown", "t", "Too large."),)), "unknown"),
    "slower under load": (evidence(load=LoadEvidence(slower(1.5))), "hold"),
    "undecided under load": (evidence(load=LoadEvidence(UNDECIDED), servers_differ=True), "unknown"),
    "a deadlock by chance": (evidence(load=LoadEvidence(SAME, lock_errors=(0, 2))), "pass"),
    "many new deadlocks": (evidence(load=LoadEvidence(SAME, lock_errors=(1, 40))), "hold"),
    "the next version fails": (evidence(next_queries=(NextQuery("n", "SELECT n", True, False, "", "1054"),)), "hold"),
}


@pytest.mark.parametrize("name", CASES)
def test_the_outcome_and_its_reasons(name):
    given_evidence, expected = CASES[name]
    record = outcome_record(given_evidence, outcome(given_evidence))
    assert record["outcome"] == expected and bool(record["reasons"]) == (expected != "pass")


@pytest.mark.parametrize("name", [name for name, (_, expected) in CASES.items() if expected == "hold"])
def test_the_entries_that_a_hold_prints_allow_it(name):
    given_evidence, _ = CASES[name]
    entries = YAML(typ="safe").load("\n".join(acceptances(given_evidence, outcome(given_evidence).harms)))
    allowed = outcome(given_evidence, accept=read_policy(1.2, entries).accept)
    assert allowed.value == "pass" and allowed.accepted and not allowed.unmatched


def test_an_accepted_slowdown_allows_no_more_than_it_says():
    accept = [Acceptance("a new index", query="q", slower=3), Acceptance("gone", table="old")]
    assert outcome(evidence(query(speed=slower(2))), accept=accept).unmatched == (accept[1],)
    assert outcome(evidence(query(speed=UNDECIDED, seconds=9)), accept=accept).value == "pass"
    assert outcome(evidence(query(speed=slower(4))), accept=accept).value == "hold"
    assert outcome(evidence(query(rows_differ=True)), accept=accept).value == "hold"


@pytest.mark.parametrize("entry", [{"query": "q"}, {"reason": "r"}, {"query": 12, "reason": "r"}, {"tabel": "t"}, "q"])
def test_a_wrong_entry_is_refused(entry):
    with pytest.raises(LabError, match="accept"):
        read_policy(1.2, [entry])


def test_a_version_that_is_slower_throughout_is_one_harm():
    queries = [*(query(f"q{n}", slower(1.3)) for n in range(9)), query("worst", slower(5))]
    found = outcome(evidence(*queries, others=0, servers_differ=True, whole=slower(1.67)))
    assert [(harm.type, harm.subject) for harm in found.harms] == [("slower", "worst"), ("whole log", "")]


def test_an_accepted_query_does_not_excuse_a_loss_of_throughput_that_it_cannot_explain():
    given_evidence = evidence(query(speed=SAME, rows_examined=(1, 900)), load=LoadEvidence(slower(2)))
    (harm,) = outcome(given_evidence, accept=[Acceptance("a small table", query="q")]).harms
    assert harm.type == "load"


def test_a_consequence_is_counted_under_its_cause():
    given_evidence = evidence(query("insert", new_error="error 1364"), query("count", rows_differ=True, cause="insert"))
    (cause,), (consequence,) = harm_sentences(given_evidence, outcome(given_evidence).harms)
    assert "1 later query" in cause.plain and "SELECT count" in consequence.plain


@pytest.mark.parametrize(
    ("old_error", "error_before", "orders"),
    [
        ("", "", {"migration first", "code first"}),
        ("", "1054", {"migration first"}),
        ("1054", "", {"code first"}),
        ("1054", "1054", set()),
    ],
)
def test_the_safe_orders_of_deployment(old_error, error_before, orders):
    next_queries = (NextQuery("n", "SELECT n", True, True, error_before),)
    assert safe_orders(evidence(query(new_error=old_error), next_queries=next_queries)) == orders


@given(st.sampled_from([name for name in CASES if CASES[name][1] != "pass"]), st.integers(0, 3))
def test_statements_that_only_steer_a_session_never_earn_a_pass(name, count):
    given_evidence, _ = CASES[name]
    steering = [query(f"set{n}", seconds=0, touches_data=False) for n in range(50 * count)]
    assert outcome(replace(given_evidence, queries=(*given_evidence.queries, *steering))).value != "pass"


def test_a_pass_owns_up_to_the_slowdowns_that_add_too_little_time():
    rare = [query("a", slower(2), seconds=0.1), query("b", slower(3), seconds=0.1)]
    given_evidence = evidence(*rare, query("below the threshold", slower(1.1)))
    found = outcome(given_evidence)
    assert found.value == "pass" and too_small_to_hold(given_evidence, found, 1.2) == rare
    assert small_slowdowns(rare).plain == (
        "2 queries are up to 3.0× slower, but each adds too little time to hold the change "
        "(under 2% of the log's, or under 1 ms)."
    )
    assert small_slowdowns([]) is None


@pytest.mark.parametrize(
    ("speed", "words"),
    [
        (SAME, "shows no difference (−3% to +3%)"),
        (Speed("same", 0.985, 0.98, 0.99), "barely changes (1–2% slower)"),
        (Speed("same", 1.03, 1.02, 1.04), "barely changes (2–4% faster)"),
    ],
)
def test_a_small_difference_that_was_shown_is_not_called_none(speed, words):
    assert speed_in_words(speed) == words


def test_more_rows_read_come_with_todays_cost():
    given_evidence = evidence(query("a", slower(2), seconds=0.1, rows_examined=(30, 510)))
    [sentence], _ = harm_sentences(given_evidence, outcome(given_evidence).harms)
    assert sentence.plain.endswith("instead of 30. At today's size, it is 2.0× slower (1 ms → 2 ms).")
