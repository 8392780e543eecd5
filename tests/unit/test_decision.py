"""A decision says no more than its verdicts allow."""

import re
import shutil

import nbformat
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT

from mysqllab import decide, say
from mysqllab.analysis.further import worth_more
from mysqllab.analysis.paired import estimate, rounds_to_decide, verdict
from mysqllab.batch import report
from mysqllab.results.model import BEFORE, SAMPLE_COLUMNS, CaseRecord, Design, Measurement, Problem
from mysqllab.views.experiment import Experiment

WOBBLE = np.array([1, 1.01, 0.99, 1.02, 0.98])


def experiment(speeds, risky=(), other_rows=(), skipped=(), fresh=None):
    """Against a baseline of 1. `fresh` gives the speeds in the rounds that confirm a winner."""
    rows = []
    for first, each in ((1, speeds), (101, fresh or {})):
        for name, own in ({"base": 1} | each).items() if each else ():
            for number, speed in enumerate(own * (WOBBLE if name != "base" else np.ones(5)), first):
                rows += [("e", name, number, "run", "seconds", 1 / speed), ("e", name, number, "run", "work", 1)]
                rows += [("e", name, number, BEFORE, "confirming", 1)] if first > 1 else []
    cases = tuple(
        CaseRecord(name, "base", risk="commits get lost" if name in risky else "", rows=str(name in other_rows))
        for name in ["base", *speeds]
    )
    problems = dict.fromkeys(skipped, Problem("skipped", "a privilege would allow it"))
    return Experiment(
        Measurement(Design("e", "e", "rows/s", cases), pd.DataFrame(rows, columns=SAMPLE_COLUMNS), problems), []
    )


@pytest.mark.parametrize(
    ("speed", "more", "opening"),
    [
        (2, {}, "Use it."),
        (2, {"fresh": {"it": 2}}, "Use it."),
        (2, {"risky": ["it"]}, "⚠ If you accept the risk, use it."),
        (2, {"fresh": {"it": 1}}, "Not confirmed: whether to use it."),
        (2, {"other_rows": ["it"]}, "Do not use it yet"),
        (2, {"skipped": ["it"]}, "Not tested: whether to use it."),
        (0.5, {}, "Do not use it."),
        (1, {}, "There is no need to use it."),
        (np.array([0.7, 0.8, 0.9, 1, 1]), {}, "There is little to gain"),
        (np.array([0.7, 1, 1.2, 1.5, 2]), {}, "Not decided: whether to use it."),
    ],
)
def test_advice_follows_the_verdict(speed, more, opening):
    advice = experiment({"it": speed}, **more).compare("it").advise("use it", cost="It costs.", sql="DO 1")
    is_yes = opening.endswith(("Use it.", "risk, use it."))
    assert repr(advice).startswith(opening)
    assert ("It costs." in repr(advice)) == ("DO 1" in repr(advice)) == bool(decide(advice).steps) == is_yes
    assert ("-p rounds" in repr(advice)) == opening.startswith(("Not decided", "Not confirmed"))
    assert ("commits get lost" in repr(advice)) == ("risky" in more)


@pytest.mark.parametrize(
    ("speed", "more", "words"),
    [
        (2, {}, "2.0× faster (95% interval 1.96–2.0×)"),
        (1, {}, "no difference (95% interval −2% to +2%)"),
        (np.array([0.7, 1, 1.2, 1.5, 2]), {}, "not decided (95% interval 26% slower to 1.96× faster)"),
        (2, {"skipped": ["it"]}, "not compared, because a privilege would allow it"),
    ],
)
def test_a_finding_in_brief(speed, more, words):
    assert repr(experiment({"it": speed}, **more).compare("it").briefly("Reads")) == f"Reads: {words}."


def test_it_asks_for_no_rounds_where_the_most_that_a_notebook_takes_would_not_decide():
    advice = repr(experiment({"it": np.array([0.2, 5, 0.25, 4, 1])}).compare("it").advise("use it"))
    assert advice.startswith("Not decided") and "quieter machine" in advice and "-p rounds" not in advice


@pytest.mark.parametrize("true", [1, 1.15, 0.7])
def test_the_rounds_that_it_asks_for_usually_decide(true):
    rng = np.random.default_rng(1)
    noise = rng.normal(size=8)
    count = rounds_to_decide(true * np.exp((noise - noise.mean()) / noise.std(ddof=1) * 0.3), 0.01)

    def decided(rounds):
        runs = (estimate(true * rng.lognormal(0, 0.3, rounds), 0.01) for _ in range(200))
        return np.mean([verdict(run) != "undecided" for run in runs])

    assert decided(count) > 0.7 > decided(count // 3)


def test_the_best_is_safe_and_gives_the_same_rows_and_the_worst_is_named():
    speeds = {"good": 2, "risky": 5, "wrong": 4, "bad": 0.5, "worse": 0.2}
    result = experiment(speeds, risky=["risky"], other_rows=["wrong"])
    assert (result.best().finding.case, result.best(["risky", "good"]).finding.case) == ("good", "risky")
    assert repr(result.worst()).startswith("The worst is “worse”, which is 5.0× slower")
    assert repr(experiment({"good": 2}).worst()).startswith("The worst is “base”, which is 2.0× slower than “good”")
    assert repr(experiment({"good": 2, "tie": 0.98}).worst()).startswith("The worst is “base”")
    assert experiment({"alike": 1}).worst() is None


@given(st.text("ab '\"`<>&;\n-#/*", min_size=1).map(lambda text: f"SELECT {text} x"))
def test_sql_is_shown_as_it_was_given(sql):
    said = say("{sql:sql}", sql=sql)
    assert repr(said) == sql and f"sql\n{sql}\n```" in said.markdown
    assert set(re.findall(r"</?(\w+)", said.html)) <= {"pre", "span"}


def test_the_index_ranks_by_gain_with_risks_apart_and_examples_left_out(tmp_path):
    folder = shutil.copytree(ROOT / "tests/release/run", tmp_path / "run")
    result = experiment({"small": 1.5, "large": 9, "risky": 20, "loser": 0.3}, risky=["risky"])
    advice = [result.compare(name).advise(f"take {name}") for name in ("small", "risky", "large", "loser")]
    decisions = {
        "06_single_row_operations": decide(*advice, result.worst()),
        "12_your_own_sql": decide(result.compare("large").advise("copy the example"), example=True),
    }
    for name, decision in decisions.items():
        notebook, (data, metadata) = nbformat.read(folder / f"{name}.ipynb", 4), decision._repr_mimebundle_()
        output = nbformat.v4.new_output("display_data", data, metadata=metadata)
        notebook.cells.append(nbformat.v4.new_code_cell(outputs=[output]))
        nbformat.write(notebook, folder / f"{name}.ipynb")
    report.rebuild(folder)
    for page, end in (("index.html", "What was measured"), ("summary.md", "What does one row")):
        top = (folder / page).read_text().partition("What to do on this server")[2].partition(end)[0]
        found = re.findall(r"[Tt]ake \w+|at a risk|[Cc]opy the", top)
        assert found == ["Take large", "Take small", "at a risk", "take risky"]
    page = (folder / "06_single_row_operations.html").read_text()
    assert page.index("Take small") < page.index("The worst is “loser”") < page.index("The findings behind it")
    assert report.in_words(folder, "06_single_row_operations")[1].startswith("Take small.")
    assert "worked example" in report.in_words(folder, "12_your_own_sql")[1]


def test_further_rounds_go_to_what_is_open_and_within_reach():
    scatter = np.array([0.8, 0.9, 1, 1.1, 1.25])
    measurement = experiment(
        {"clear": 20 * scatter**2, "near": 1.2 * scatter, "far": scatter**3, "alike": 1}
    ).measurement
    assert worth_more(measurement, np.inf) == {"base", "near", "far"}
    assert worth_more(measurement, 30) == {"base", "near"}
    assert not worth_more(measurement, 1)
