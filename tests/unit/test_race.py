"""Dropping the plans that are beaten, and wording what is left."""

import pandas as pd
import pytest

from mysqllab.analysis.race import beaten, left_behind, out_of_the_race
from mysqllab.analysis.scale import Model, Range, Scale
from mysqllab.results.model import SAMPLE_COLUMNS, CaseRecord, Design, Measurement, Problem
from mysqllab.studies.imports.plans import Plan
from mysqllab.views.experiment import Experiment
from mysqllab.views.forecast import Forecast, range_in_words
from mysqllab.views.numbers import duration

SCALE = Scale(2000, 0, 0, (Model(100, 20, {}), Model(200, 10, {})), fits=True)


def measurement(cases, seconds, problems=None):
    samples = [
        ("e", case, number, "run", "seconds", taken)
        for case, rounds in seconds.items()
        for number, taken in enumerate(rounds, 1)
    ]
    return Measurement(
        Design("e", "e", "s", tuple(cases)), pd.DataFrame(samples, columns=SAMPLE_COLUMNS), problems or {}
    )


def race(problems=None, **seconds):
    """Each plan's seconds by round. The baseline is `plain`."""
    return measurement([CaseRecord(plan, "plain") for plan in seconds], seconds, problems)


def on_both_models(**seconds):
    """Each plan's seconds by round, for every 100 rows."""
    cases = []
    by_case = {}
    for model in SCALE.models:
        for plan, rounds in seconds.items():
            name = f"{plan}, {model.name}"
            cases.append(CaseRecord(name, f"{next(iter(seconds))}, {model.name}", plan, model.rows))
            by_case[name] = [taken * model.rows / 100 for taken in rounds]
    return measurement(cases, by_case)


def test_a_plan_is_beaten_only_if_every_round_took_twice_the_leaders_time():
    assert beaten(race(plain=[1.9], fast=[1], slow=[2.1], stalled=[1.2, 9])) == {"slow"}


def test_a_beaten_baseline_stays_in_while_it_is_cheap():
    assert beaten(race(plain=[9], fast=[1])) == set()
    assert beaten(race(plain=[11], fast=[1])) == {"plain"}


def test_only_an_eligible_plan_that_works_can_lead():
    assert beaten(race(plain=[3], safe=[3], risky=[1]), {"plain", "safe"}) == set()
    assert beaten(race({"wrong": Problem("invalid", "")}, plain=[3], safe=[3], wrong=[1])) == set()
    assert beaten(race(plain=[3], risky=[1]), ()) == set()


def test_a_plan_that_lost_the_race_gets_its_range_from_there():
    lost = left_behind(race(plain=[12], fast=[1], other=[5]), ["plain", "fast"], SCALE.smallest)
    forecast = Forecast(SCALE, Experiment(on_both_models(fast=[1, 1.02, 0.98]), []), dropped=lost)
    assert forecast.ranked == ["fast", "plain"] and forecast.range("plain").estimate == pytest.approx(240)
    assert forecast.compare("fast", "plain") is None
    assert forecast.speedup("fast", "plain") == pytest.approx(12, rel=0.01)
    assert "“plain” lost the race" in forecast.table().caption


def test_a_race_ends_with_its_rounds_or_before_it_would_pass_its_budget():
    first_round = race(plain=[2], fast=[1], slow=[5])
    everyone = {"plain", "fast", "slow"}
    assert out_of_the_race(None, 3, 0, race(plain=[], fast=[])) == set()
    assert out_of_the_race(None, 3, 11, first_round) == {"slow"}
    assert out_of_the_race(None, 3, 10, first_round) == everyone
    assert out_of_the_race(None, 1, 99, first_round) == everyone


def test_a_speedup_without_a_verdict_needs_ranges_that_do_not_overlap():
    def forecast(plain):
        return Forecast(SCALE, Experiment(on_both_models(plain=[plain], fast=[1, 1.02, 0.98]), []))

    assert forecast(4).speedup("fast", "plain") == pytest.approx(4, rel=0.01)
    assert forecast(1.5).speedup("fast", "plain") is None
    assert forecast(4).speedup("plain", "fast") is None


def test_a_range_names_its_unit_once_where_it_can():
    assert range_in_words(Range(12, 9, 15), duration) == "12 s (9–15 s)"
    assert range_in_words(Range(1, 0.5, 2), duration) == "1 s (500 ms to 2 s)"
    assert range_in_words(Range(0.002, 0, 0.003), duration) == "2 ms (0 to 3 ms)"


def test_a_plan_reads_as_an_instruction():
    assert Plan().instruction == "Load the rows with one LOAD DATA."
    assert Plan("INSERT", 1000, sort=True, later="indexes").instruction == (
        "Sort the rows by primary key, load them with INSERT, 1,000 at a time, and add the indexes afterwards."
    )
