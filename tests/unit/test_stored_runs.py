"""A released run folder of either format opens whole, and a damaged one gets a message."""

import json

import pandas as pd
import pytest
from commands import RELEASED, RELEASED_FORMAT_2, command, edit_json, released_copy

from mysqllab import LabError, compare_runs, open_run
from mysqllab.views import charts

OWN_SQL = "12_your_own_sql"
STORED = pd.DataFrame(json.loads((RELEASED / "findings.json").read_text()))


@pytest.fixture
def copy(tmp_path):
    return released_copy(tmp_path / "run")


def test_a_released_run_opens_whole():
    run = open_run(RELEASED)
    pd.testing.assert_frame_equal(run.findings[STORED.columns], STORED)
    assert len(run.samples) == sum(len(pd.read_csv(path)) for path in RELEASED.glob("*.samples.csv.gz"))
    assert (run.label, list(run.notebooks.status)) == ("smoke", ["done", "done"])
    assert run.provenance["server"]["version"] == "8.4.2" and len(run.claims)


def test_a_released_finding_has_no_shares_and_no_check_of_rows(copy):
    assert open_run(copy).findings[["shares", "rows_differ"]].isna().all().all()


def test_what_a_released_notebook_wrote_by_itself_gives_the_same_findings(copy):
    for name in ("run.json", "findings.json"):
        (copy / name).unlink()
    pd.testing.assert_frame_equal(open_run(copy).findings[STORED.columns], STORED)
    assert "No conclusion flipped" in repr(compare_runs([RELEASED, copy]).answer())


def test_report_rebuilds_the_pages_of_a_released_run(copy):
    assert command("report", copy).returncode == 0
    index = (copy / "index.html").read_text()
    assert index.count("data:image/png") == 2 and "Published claims against this run" in index
    assert "a range, with an index" in (copy / f"{OWN_SQL}.html").read_text()


def test_a_run_of_format_2_opens_whole_and_keeps_its_decisions(tmp_path):
    folder = released_copy(tmp_path / "run", RELEASED_FORMAT_2)
    stored = pd.DataFrame(json.loads((folder / "findings.json").read_text()))
    run = open_run(folder)
    pd.testing.assert_frame_equal(run.findings[stored.columns], stored)
    assert len(run.samples) == sum(len(pd.read_csv(path)) for path in folder.glob("*.samples.csv"))
    assert "No conclusion flipped" in repr(compare_runs([RELEASED_FORMAT_2, folder]).answer())

    assert command("report", folder).returncode == 0
    summary = (folder / "summary.md").read_text()
    assert "\n1. Index each column that you look rows up by." in summary and "<b>" not in summary
    assert "select count(\\*) from orders" in summary
    for page in ("summary.md", "index.html", "14_your_workload.html"):
        assert "Hold this change back" in (folder / page).read_text()


@pytest.mark.parametrize("name", [f"{OWN_SQL}.results.json", f"{OWN_SQL}.ipynb", "findings.json"])
def test_report_names_a_file_that_is_missing(copy, name):
    (copy / name).unlink()
    result = command("report", copy)
    assert result.returncode == 2 and f"{name} is missing" in result.stderr


def test_lost_results_are_named_even_if_they_held_no_finding(copy):
    edit_json(copy / "run.json", lambda run: run["notebooks"][OWN_SQL].update(findings=0))
    (copy / f"{OWN_SQL}.results.json").unlink()
    assert "results.json is missing" in command("report", copy).stderr


def test_a_stored_run_keeps_its_verdicts_in_its_pages(copy, monkeypatch):
    edit_json(copy / "findings.json", lambda found: found[-1].update(verdict="same"))
    drawn, thumbnail = [], charts.thumbnail
    monkeypatch.setattr(
        charts, "thumbnail", lambda measurement, found: drawn.extend(found) or thumbnail(measurement, found)
    )
    assert command("report", copy).returncode == 0
    assert drawn[-1].verdict == open_run(copy).findings.verdict.iloc[-1] == "same"


def test_runs_of_other_sizes_are_not_compared(copy):
    for path in copy.glob("*.results.json"):
        edit_json(path, lambda results: results["provenance"]["parameters"].update(seed=2, width=5))
    comparison = compare_runs([RELEASED, copy])
    assert repr(comparison.flipped()) == "None flipped."
    assert "no ratio that can be compared" in repr(comparison.answer())
    assert "width is – against 5" in repr(comparison.gaps()) and "different sizes" in repr(comparison.side_by_side())
    with pytest.raises(LabError, match="Nothing could have flipped"):
        comparison.has_flipped()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("run.json", lambda text: text.replace('"format": 1', '"format": 99'), "format 99.*Upgrade"),
        ("run.json", lambda text: text[:50], "run.json is damaged"),
        ("run.json", lambda _: '{"format": 1}', "run.json is damaged"),
        ("findings.json", lambda _: "[{}]", "findings.json is damaged"),
        (f"{OWN_SQL}.samples.csv", lambda text: text[: len(text) // 2], "samples.csv is damaged"),
        (f"{OWN_SQL}.samples.csv", None, "samples.csv is missing"),
        (f"{OWN_SQL}.results.json", None, "results.json is missing"),
        (f"{OWN_SQL}.results.json", lambda text: text.replace('"design"', '"x"'), "results.json is damaged"),
    ],
)
def test_a_newer_or_damaged_folder_gets_a_message(copy, name, change, message):
    path = copy / name
    if change:
        path.write_text(change(path.read_text()))
    else:
        path.unlink()
    with pytest.raises(LabError, match=message):
        open_run(copy)
