from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from mysqllab.analysis import claims
from mysqllab.analysis.curves import project, scaling
from mysqllab.analysis.findings import compare, findings
from mysqllab.analysis.paired import INTERIM_SHARES, Estimate, error_rate, estimate, verdict
from mysqllab.results.model import SAMPLE_COLUMNS, CaseRecord, Design, Finding, Measurement, Problem
from mysqllab.views.experiment import Experiment

ratios = st.lists(st.floats(0.01, 100), min_size=2, max_size=20)


def measurement(seconds, unit="rows/s", problems=None, axis=""):
    """`seconds` maps each case to the time that 100 rows took in each round."""
    rows = [
        ("e", case, number, "run", metric, value)
        for case, own in seconds.items()
        for number, taken in enumerate(own, 1)
        for metric, value in (("seconds", taken), ("work", 100))
    ]
    cases = tuple(CaseRecord(name, next(iter(seconds)), "f", 10**i) for i, name in enumerate(seconds))
    return Measurement(Design("e", "e", unit, cases, axis), pd.DataFrame(rows, columns=SAMPLE_COLUMNS), problems or {})


def test_the_interval_is_a_paired_t_interval_on_logs():
    base, case = [1.0, 2.0, 1.5, 3.0, 1.2], [0.5, 0.9, 0.8, 1.4, 0.7]
    expected = np.exp(stats.ttest_rel(np.log(base), np.log(case)).confidence_interval())
    found = compare(measurement({"a": base, "b": case}), "b", "a")
    assert (found.low, found.high) == pytest.approx(expected)
    assert found.verdict == "faster"


@pytest.mark.parametrize(
    ("centre", "low", "high", "rounds", "expected"),
    [
        (1.3, 1.1, 1.5, 3, "faster"),
        (1.3, 1.1, 1.5, 2, "undecided"),
        (0.7, 0.6, 0.9, 5, "slower"),
        (1.03, 1.01, 1.05, 5, "same"),
        (1.06, 1.04, 1.08, 5, "faster"),
        (1.03, 0.92, 1.14, 5, "undecided"),
        (2.0, 0.99, 4.0, 5, "undecided"),
    ],
)
def test_verdicts(centre, low, high, rounds, expected):
    assert verdict(Estimate(centre, low, high, rounds)) == expected


@given(ratios)
def test_swapping_case_and_baseline_mirrors_the_verdict(values):
    mirror = {"faster": "slower", "slower": "faster"}
    one, other = verdict(estimate(values)), verdict(estimate([1 / value for value in values]))
    assert other == mirror.get(one, one)


def test_identical_cases_rarely_get_a_winner_under_drifting_noise():
    rng = np.random.default_rng(1)
    winners = 0
    for _ in range(2000):
        times = np.exp(np.cumsum(rng.normal(0, 0.1, 10))).reshape(5, 2)
        times = rng.permuted(times, axis=1)
        winners += verdict(estimate(times[:, 0] / times[:, 1])) in ("faster", "slower")
    assert winners / 2000 < 0.06


def test_a_shorter_duration_is_faster():
    found = compare(measurement({"a": [4, 4.1, 3.9], "b": [1, 1.02, 0.98]}, "s"), "b", "a")
    assert (found.value, found.ratio) == pytest.approx((1, 4), rel=0.01)


def test_an_invalid_case_enters_no_ratio_on_either_side():
    times = {"a": [1, 1, 1], "b": [2, 2, 2]}
    a, b = findings(measurement(times, problems={"b": Problem("invalid", "why")}))
    assert (a.verdict, b.verdict, b.ratio, b.value, b.reason) == ("baseline", "invalid", None, None, "why")
    _, b = findings(measurement(times, problems={"a": Problem("invalid", "why")}))
    assert (b.verdict, b.ratio, b.value) == ("undecided", None, pytest.approx(50))


@pytest.mark.parametrize(
    ("claimed", "ratio", "ours", "expected"),
    [
        (10, 6, "faster", "holds"),
        (10, 4, "faster", "weaker here"),
        (10, 25, "faster", "stronger here"),
        (0.1, 0.4, "slower", "weaker here"),
        (0.1, 0.01, "slower", "stronger here"),
        (1.2, 0.9, "slower", "reversed"),
        (10, 1, "same", "no difference here"),
        (10, 9, "undecided", "undecided"),
        (1, 1.01, "same", "holds"),
        (1, 1.3, "faster", "stronger here"),
        (10, None, "skipped", "not testable here"),
    ],
)
def test_claims_are_scored(claimed, ratio, ours, expected):
    low, high = (ratio / 1.05, ratio * 1.05) if ratio else (None, None)
    assert claims.score(claimed, Finding("e", "b", "a", "rows/s", ours, 1, ratio, low, high, 5)) == expected


@pytest.mark.parametrize(
    ("claimed", "ours", "low", "high", "rounds", "expected"),
    [
        (20, "undecided", 0.85, 2.5, 4, "weaker here"),
        (0.05, "undecided", 0.4, 1.2, 4, "weaker here"),
        (20, "undecided", 0.85, 2.5, 2, "undecided"),
        (4, "undecided", 0.85, 2.5, 4, "undecided"),
        (10, "faster", 1.2, 12, 3, "undecided"),
        (1, "undecided", 0.91, 1.14, 5, "undecided"),
    ],
)
def test_a_claim_is_judged_by_the_whole_interval(claimed, ours, low, high, rounds, expected):
    finding = Finding("e", "b", "a", "rows/s", ours, 1, (low * high) ** 0.5, low, high, rounds)
    assert claims.score(claimed, finding) == expected


def test_a_claim_in_seconds_is_inverted_and_one_without_a_baseline_is_context():
    published = {(c.case, c.baseline): c for c in claims.published("03_index_and_fk_timing")}
    assert published["add foreign key", "add index"].ratio == pytest.approx(27 / 129)
    assert published["index build", ""].ratio is None
    assert {claim.source for claim in published.values()} <= claims.credits().keys()


def stepped(rate, misses=lambda _: 0, sizes=(("table_bytes", 400), ("pool_bytes", 100))):
    rows = [
        ("e", "a", number, f"part {step}", metric, value)
        for number, noise in enumerate((0.98, 1, 1.02), 1)
        for step in range(12)
        for metric, value in (("seconds", 100 / rate(step) * noise), ("work", 100), ("page_reads", misses(step)))
    ]
    rows += [("e", "a", number, "(after)", *size) for number in (1, 2, 3) for size in sizes]
    return Measurement(Design("e", "e", "rows/s", (CaseRecord("a", "a"),)), pd.DataFrame(rows, columns=SAMPLE_COLUMNS))


def test_only_a_level_curve_is_projected_and_from_its_tail():
    low, high = project(stepped(lambda step: 5000 if step < 3 else 1000), "a", 1e5)
    assert 90 < low < 100 < high < 110
    assert "still be falling" in Experiment(stepped(lambda step: 1000 / (step + 1)), []).project("a", 1e5)
    assert "still rising" in Experiment(stepped(lambda _: 1000, lambda step: 5 * step), []).project("a", 1e5)


@pytest.mark.parametrize(
    ("sizes", "factor", "reason"),
    [
        ({"table_bytes": 10}, 9, ""),
        ({"table_bytes": 10}, 11, "would outgrow the buffer pool"),
        ({"table_bytes": 150}, 10, "would outgrow the buffer pool"),
        ({"table_bytes": 150}, 1, ""),
        ({"table_bytes": 400}, 100, ""),
        ({"table_bytes": 400}, 101, "101× the measured load"),
        ({"table_bytes": 0.01}, 1000, "1,000× the measured load"),
        ({"table_bytes": 10, "data_bytes": 400}, 50, "would outgrow the buffer pool"),
        ({"pages_created": 10, "pool_bytes": 2**20}, 6, ""),
        ({"pages_created": 10, "pool_bytes": 2**20}, 7, "would outgrow the buffer pool"),
        ({}, 2, "not known"),
    ],
)
def test_a_load_is_not_projected_out_of_memory_or_too_far(sizes, factor, reason):
    load = stepped(lambda _: 1000, sizes=({"pool_bytes": 100} | sizes).items())
    said = Experiment(load, []).project("a", 1200 * factor)
    assert reason in said and said.startswith("not projected" if reason else "projected at")


def test_sentences_say_no_more_than_the_verdict():
    def words(times, **options):
        return repr(Experiment(measurement(times, **options), []).answer())

    assert "“b” is 10× faster than “a” (95% interval" in words({"a": [10, 10.1, 9.9], "b": [1, 1, 1]})
    assert "anywhere from 22% slower to 29% faster than “a”" in words({"a": [1, 1, 1], "b": [0.9, 1, 1.1]})
    assert "it takes 3 to be sure" in words({"a": [10, 10], "b": [1, 1]})
    close = words({"a": [10, 10, 10], "b": [1, 1.2, 0.9], "c": [1.1, 1, 1.1]})
    assert "not measurably faster than “c”" in close
    sweep = words({"a": [9, 9, 9], "b": [1.05, 1.05, 1.05], "c": [1, 1, 1]}, axis="size")
    assert "at 100 size, the largest value tried. The smallest value within 10% of that was 10 " in sweep
    assert "But nothing" not in sweep
    noisy = words({"a": [9, 9, 9], "b": [1, 1.5, 1.1], "c": [1, 1, 1]}, axis="size")
    assert "No smaller value came within 10% of that. But nothing from 10 up to the best was measurably" in noisy


def test_the_scalability_law_is_recovered_and_shown_only_where_it_fits():
    def sweep(rate):
        return measurement({str(n): [100 / rate(n)] for n in (1, 10, 100, 1000, 10_000)}, axis="clients")

    lawful = sweep(lambda n: 500 * n / (1 + 0.05 * (n - 1) + 1e-4 * n * (n - 1)))
    fit = scaling(lawful)
    assert (fit.rate, fit.contention, fit.crosstalk) == pytest.approx((500, 0.05, 1e-4), rel=0.01)
    assert "peak near 97 clients" in repr(Experiment(lawful, []).scaling())
    zigzag = Experiment(sweep(lambda n: 1000 if n in (10, 1000) else 300), [])
    assert "does not fit" in repr(zigzag.scaling())
    assert zigzag.plot("scaling").figure.axes[0].get_legend() is None


def controlled(seconds, looks=((9, 1),)):
    plain = measurement(seconds)
    return replace(plain, design=replace(plain.design, looks=looks))


def test_among_many_identical_cases_an_experiment_rarely_has_any_winner():
    rng, with_a_winner, plain = np.random.default_rng(2), 0, 0
    for _ in range(200):
        logs = rng.normal(0, 0.3, (40, 6))
        ratios = np.exp(logs[1:] - logs[0])
        chances = [estimate(own).p_value for own in ratios]
        with_a_winner += min(chances) < error_rate(chances)
        plain += min(chances) < 0.05
    assert with_a_winner <= 16 and plain > 100


def test_an_interval_holds_wherever_the_looks_stop():
    rng, missed = np.random.default_rng(3), 0
    looks = dict(zip((5, 10, 20, 40), (*INTERIM_SHARES, 1 - sum(INTERIM_SHARES)), strict=True))
    for _ in range(500):
        ratios = 1.1 * np.exp(rng.normal(0, 0.15, 40))
        at_each_look = (estimate(ratios[:n], 0.05 * part) for n, part in looks.items())
        missed += any(not found.low <= 1.1 <= found.high for found in at_each_look)
    assert missed <= 30


def test_the_luck_of_server_processes_enters_the_interval():
    rng, generations = np.random.default_rng(4), np.repeat(range(5), 4)
    draws = [np.exp(rng.normal(0, 0.05, 5)[generations] + rng.normal(0, 0.02, 20)) for _ in range(500)]
    blind, aware = (sum(estimate(own, 0.05, known).p_value < 0.05 for own in draws) for known in (None, generations))
    assert aware <= 40 and blind > 120


@given(
    st.lists(st.lists(st.floats(0.5, 2), min_size=4, max_size=4), min_size=2, max_size=5),
    st.sampled_from([((4, 1),), ((2, 0.2), (4, 0.2))]),
)
@settings(max_examples=15)
def test_the_interval_shown_and_the_verdict_never_disagree(times, looks):
    seconds = {str(number): own for number, own in enumerate(times)}
    for found, plain in zip(findings(controlled(seconds, looks))[1:], findings(measurement(seconds))[1:], strict=True):
        assert found.verdict == verdict(Estimate(found.ratio, found.low, found.high, 4))
        assert found.low <= plain.low * (1 + 1e-9) and found.high >= plain.high * (1 - 1e-9)


@pytest.mark.parametrize(("fresh", "said"), [(0.5, "In a repeat measurement, it is 2.0× faster"), (1, "not confirmed")])
def test_a_winners_fresh_rounds_are_reported_apart(fresh, said):
    both = controlled({"a": [1] * 6, "b": [0.25, 0.25, 0.25, fresh, fresh, fresh]})
    marks = [("e", case, number, "(before)", "confirming", 1.0) for case in "ab" for number in (4, 5, 6)]
    both = replace(
        both, samples=pd.concat([both.samples, pd.DataFrame(marks, columns=SAMPLE_COLUMNS)], ignore_index=True)
    )
    assert (compare(both, "b", "a").ratio, compare(both, "b", "a").rounds) == (pytest.approx(4), 3)
    assert said in repr(Experiment(both, []).answer())
