import json
import re
import subprocess
import sys

import nbformat
import pandas as pd
import pytest
from commands import RELEASED, command
from support import OPEN, ROOT, TABLE, cli, eventually, notebook, servers_under

from mysqllab.results.store import FORMAT_VERSION

MEASURE = (
    f"""e = lab.measure('e', [Case('<b>a</b>', 'INSERT INTO t VALUES (1, 1)'), Case('b', sql)], setup={TABLE!r})"""
)


@pytest.fixture(scope="module")
def mixed_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("batch")
    index = str(folder / "out {x}/index.html")
    peek = f"import pathlib\nprint('failed' in pathlib.Path({index!r}).read_text())"
    sql = 'sql = "INSERT INTO t VALUES (1, 1), (2, 2)"'
    notebooks = [
        notebook(folder / "broken.ipynb", "raise ValueError('<boom>')"),
        notebook(folder / "killed.ipynb", OPEN, MEASURE, "import os\nos.kill(os.getpid(), 9)", parameters=sql),
        notebook(folder / "good.ipynb", peek, OPEN, MEASURE, "e.plot()", "e.answer()", parameters=sql),
    ]
    out = folder / "out {x}"
    return cli("run", *notebooks, "-p", "rounds", "4", "--out", out, MYSQLLAB_HOME=str(folder / "home")), out


def test_a_failed_notebook_shows_its_error_and_does_not_stop_the_others(mixed_run):
    result, out = mixed_run
    assert result.returncode == 1 and result.stdout.strip().endswith(str(out / "index.html"))
    run = json.loads((out / "run.json").read_text())
    assert [entry["status"] for entry in run["notebooks"].values()] == ["failed", "failed", "done"]
    assert run["format"] == FORMAT_VERSION and run["provenance"]["server"]["version"]
    assert "&lt;boom&gt;" in (out / "broken.html").read_text()
    assert "True\n</pre>" in (out / "good.html").read_text(), "the index was up to date after the first notebook"


def test_the_run_folder_follows_the_fixed_interface(mixed_run):
    _, out = mixed_run
    found = json.loads((out / "findings.json").read_text())
    keys = {"notebook", "experiment", "case", "baseline", "value", "unit", "ratio", "low", "high", "verdict", "limit"}
    assert [(f["notebook"], f["rounds"]) for f in found] == [("killed", 4)] * 2 + [("good", 4)] * 2
    assert all(f.keys() >= keys | {"reason"} for f in found)
    assert list(pd.read_csv(out / "good.samples.csv")) == ["experiment", "case", "round", "step", "metric", "value"]
    nbformat.validate(nbformat.read(out / "good.ipynb", 4))


def test_a_report_opens_with_the_answer_shows_sql_and_loads_nothing(mixed_run):
    page = (mixed_run[1] / "good.html").read_text()
    assert page.index("95% interval") < page.index("INSERT INTO") < page.index("data:image/png")
    unfolded = re.sub(r"<details>.*?</details>", "", page, flags=re.DOTALL)
    assert "INSERT INTO" in unfolded and "pathlib" not in unfolded
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert not re.search(r"<script|@import|url\(|<b>a</b>| left\b(?!;)[^\"]", page.partition("</style>")[2])
    assert "95% interval" in (mixed_run[1] / "index.html").read_text()


def test_report_rebuilds_the_same_pages_and_a_run_is_never_overwritten(mixed_run):
    _, out = mixed_run
    pages = {path: path.read_text() for path in out.glob("*.html")}
    assert command("run", "00", "--out", out).returncode == 2
    for path in pages:
        path.unlink()
    assert command("report", out).returncode == 0
    assert {path: path.read_text() for path in out.glob("*.html")} == pages


def test_a_killed_kernel_is_reported_and_leaves_no_server(mixed_run):
    _, out = mixed_run
    assert "Kernel died" in (out / "killed.html").read_text()
    eventually(lambda: not servers_under(out.parent / "home"))


def test_an_invalid_trial_exits_1(tmp_path):
    invalid = notebook(tmp_path / "invalid.ipynb", OPEN, MEASURE, parameters='sql = "nonsense"')
    assert command("run", invalid, "--out", tmp_path / "a").returncode == 1
    assert "Invalid cases: 1" in (tmp_path / "a/index.html").read_text()
    assert "error in your SQL syntax" in (tmp_path / "a/invalid.html").read_text()


def test_plain_papermill_works_and_leaves_no_progress(tmp_path):
    papermill = ["-m", "papermill", ROOT / "notebooks/00_environment.ipynb", "out.ipynb"]
    subprocess.run(
        [sys.executable, *papermill, *["-p", "rows", "2000", "-p", "seconds", "0.02", "-p", "rounds", "1"]],
        cwd=tmp_path,
        check=True,
    )
    assert "% |" not in (tmp_path / "out.ipynb").read_text()
    assert not pd.read_csv(next(tmp_path.glob("runs/*/00_environment.samples.csv"))).empty


def test_a_run_of_the_first_release_is_compared_in_a_report(tmp_path):
    assert command("compare", RELEASED, RELEASED, "reference", "--out", tmp_path, "--fail-on-flip").returncode == 0
    page = (tmp_path / "index.html").read_text()
    assert "No conclusion flipped" in page and "data:image/png" in page and "no findings in A" in page


def test_list_gives_the_questions_first_and_then_their_parameters():
    questions, *parameters = cli("list").stdout.split("\n\n")
    assert len(questions.splitlines()) == len(parameters) == 18
    assert "What will this ALTER do" in questions and "stall_seconds = 1" in parameters[17]
