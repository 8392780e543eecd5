"""The statistics that notebooks ask of an experiment."""

import numpy as np
import pandas as pd
import pytest

from mysqllab import LabError, sustained
from mysqllab.results.model import SAMPLE_COLUMNS, CaseRecord, Design, Measurement, Problem
from mysqllab.views.experiment import Experiment


def experiment(rates, skipped=()):
    """`rates` pairs each case's record with its rate in each round. A trial does 100 rows and 300 syncs."""
    rows = [
        ("e", case.name, number, "run", metric, value)
        for case, own in rates
        for number, rate in enumerate(own, 1)
        for metric, value in (("seconds", 100 / rate), ("work", 100), ("syncs", 300))
    ]
    problems = dict.fromkeys(skipped, Problem("skipped", "no"))
    design = Design("e", "e", "rows/s", tuple(case for case, _ in rates), axis="clients")
    return Experiment(Measurement(design, pd.DataFrame(rows, columns=SAMPLE_COLUMNS), problems), [])


def sweep(*rates, **more):
    return experiment([(CaseRecord(str(2**n), "1", "f", 2**n), own) for n, own in enumerate(rates)], **more)


def test_a_metric_for_each_unit_of_work_and_each_second():
    result = sweep([50] * 3, [200] * 3, [1] * 3, skipped=["4"])
    np.testing.assert_allclose(result.per_unit("syncs"), [3, 3, np.nan])
    np.testing.assert_allclose(result.per_second("syncs"), [150, 600, np.nan])
    shown = result.per_unit_table({"a row:time": "seconds"}).cells
    assert shown.to_dict("list") == {"case": ["1", "2"], "a row": ["20 ms", "5 ms"]}


def test_a_misspelt_metric_is_named_unless_no_case_could_run():
    with pytest.raises(LabError, match="'synks'"):
        sweep([1]).per_unit("synks")
    assert sweep([1], skipped=["1"]).per_unit("from_a_check").isna().tolist() == [True]


def test_points_have_their_place_and_steps_stay_numeric():
    result = sweep([50], [200])
    assert result.points[["family", "clients", "seconds"]].values.tolist() == [["f", 1, 2], ["f", 2, 0.5]]
    assert result.steps.groupby(["case", "step"]).mean().work.tolist() == [100, 100]


@pytest.mark.parametrize(
    ("second", "knee"), [([91] * 3, 2), ([85] * 3, 4), ([60, 85, 120], 2), ([50, 75, 112], 4)], ids=str
)
def test_the_knee_is_near_the_best_or_fairly_near_and_not_slower(second, knee):
    assert sweep([20] * 3, second, [100] * 3, [99] * 3).knee() == knee


@pytest.mark.parametrize(
    ("ratios", "skipped", "expected"),
    [
        ((0.25, 0.5, 2), (), 10**1.5),
        ((0.5, 1, 2), (), 10),
        ((0.2, 0.5, 0.9), (), None),
        ((2, 0.5, 0.2), (), None),
        ((0.5, 2, 0.5), (), None),
        ((0.25, 0.5, 2), ("a 0",), None),
    ],
)
def test_a_crossing_is_given_only_for_one_overtaking(ratios, skipped, expected):
    rates = [(CaseRecord(f"a {n}", f"a {n}", "a", 10**n), [100]) for n in range(3)]
    rates += [(CaseRecord(f"b {n}", f"a {n}", "b", 10**n), [100 * ratios[n]]) for n in (2, 0, 1)]
    assert experiment(rates, skipped).crossing("b") == pytest.approx(expected)


def test_the_margin_is_the_median_reach_of_the_intervals_and_at_least_5_percent():
    result = sweep([100] * 3, [100] * 3, [100 / 1.1, 100, 110], [50, 100, 200])
    assert result.margin(["2", "4", "8"]) == pytest.approx(1.1 ** (4.3027 / 3**0.5) - 1, rel=1e-3)
    assert result.margin(["2"]) == pytest.approx(0.05)
    assert sweep([100], [100]).margin(["2"]) is None


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "of 6 s, the server did 100 transactions/s. That is sustained"),
        ({"checkpoint_age": [1, 9, 1, 2, 8, 9]}, "That is sustained"),
        ({"checkpoint_age": [1, 2, 3, 4, 5, 6]}, "a burst: checkpoint age had not levelled off"),
        ({"checkpoint_age": range(100, 106), "lsn": range(6)}, "a burst: checkpoint age had not levelled off"),
        ({"checkpoint_age": [9, 1, 2, 3, 4, 5], "lsn": range(6)}, "a burst: checkpoint age had not levelled off"),
        ({"lsn": range(0, 18, 3)}, "That is sustained"),
        ({"purge_debt": [10, 20, 30, 40, 50, 60]}, "That is sustained"),
        ({"purge_debt": [100, 200, 300, 400, 500, 600]}, "a burst: purge debt had not levelled off"),
        ({"purge_debt": [0, 40, 80, 120, 160, 200]}, "Purge kept up with about 60 a second"),
        ({"rate": [100, 100, 100, 100, 80, 80]}, "80 transactions/s. That is not shown to be sustained"),
        ({"checkpoint_age": None, "purge_debt": None}, "not known"),
    ],
)
def test_a_rate_is_sustained_only_if_it_and_both_debts_are_level(changes, words):
    level = {"at": range(1, 7), "rate": 100, "checkpoint_age": 5, "purge_debt": 500}
    long_run = sustained(pd.DataFrame(level | changes))
    assert words in repr(long_run)
    assert long_run.is_sustained == words.endswith("That is sustained")
