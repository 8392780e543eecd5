import pytest
from commands import edit_json, released_copy

from mysqllab import compare_runs

SAME, FASTER, THIRD = ("same", 1.0, 0.97, 1.03), ("faster", 3, 2.8, 3.2), ("slower", 0.33, 0.3, 0.36)


@pytest.fixture
def runs(tmp_path):
    return [released_copy(tmp_path / name) for name in "ab"]


@pytest.mark.parametrize(
    ("one", "other", "flipped"),
    [
        (SAME, THIRD, True),
        (FASTER, SAME, True),
        (("faster", 1.06, 1.01, 1.11), ("slower", 0.94, 0.89, 0.99), True),
        (("undecided", 1, 0.8, 1.25), THIRD, True),
        (("undecided", 1, 0.2, 5), THIRD, False),
        (SAME, ("faster", 1.06, 1.04, 1.08), False),
        (FASTER, ("faster", 9, 8, 10), False),
    ],
)
def test_a_flip_is_a_change_of_verdict_that_the_intervals_bear_out(runs, one, other, flipped):
    for run, values in zip(runs, (one, other), strict=True):
        finding = dict(zip(("verdict", "ratio", "low", "high"), values, strict=True))
        edit_json(run / "findings.json", lambda found, finding=finding: found[-1].update(finding))
    comparison = compare_runs(runs)
    assert comparison.has_flipped() == compare_runs(runs[::-1]).has_flipped() == flipped
    assert ("One conclusion flipped" in repr(comparison.answer())) == flipped


@pytest.mark.parametrize(
    ("case", "kind", "name", "said"),
    [
        (2, "settings", "sync_binlog", "sync_binlog is 1 against 2"),
        (2, "hardware", "cpus", "cpus is 1 against 2"),
        (0, "settings", "sync_binlog", "the baseline's sync_binlog is 1 against 2"),
    ],
)
def test_cases_with_other_values_for_one_setting_show_them_and_are_not_compared(runs, case, kind, name, said):
    for value, run in enumerate(runs, 1):

        def change(results, value=value):
            results["experiments"]["variants"]["design"]["cases"][case][kind] = {name: value}

        edit_json(run / "12_your_own_sql.results.json", change)
    edit_json(runs[1] / "findings.json", lambda found: found[-1].update(verdict="slower", ratio=0.3, low=0.2, high=0.4))
    comparison = compare_runs(runs)
    assert not comparison.has_flipped() and f"{name} is 1 against 2" in repr(comparison.answer())
    assert said in repr(comparison.gaps()) and said in repr(comparison.side_by_side())


def test_long_values_show_where_they_differ(runs):
    for run, end in zip(runs, ("first", "second"), strict=True):
        long = "the_same," * 20 + end
        edit_json(run / "run.json", lambda r, long=long: r["provenance"]["server"]["settings"].update(sql_mode=long))
        results = run / "12_your_own_sql.results.json"
        edit_json(results, lambda r, long=long: r["provenance"]["parameters"].update(setup=long))
    comparison = compare_runs(runs)
    assert all(end in repr(view) for end in ("first", "second") for view in (comparison.setups(), comparison.gaps()))
