"""Several targets, comparison, time-outs and resuming, and the pages that come of them."""

import json
import shutil
import signal
import subprocess
import textwrap
from pathlib import Path

import pytest
from commands import command, edit_json
from support import OPEN, cli_command, eventually, notebook, servers_under

from mysqllab import compare_runs, open_run
from mysqllab.studies.runs.folder import runs_in

pytestmark = pytest.mark.on_disk

ODD = "<script>alert(1)</script> $x$ **b** _i_"
# Which case is slower depends on a setting, so two servers come to opposite conclusions.
MEASURE = f"""slow = "SELECT SLEEP(IF(@@sync_binlog = {{}}, 0.05, 0.01)) -- " + {ODD!r}
cases = [Case("first", slow.format(0)), Case({ODD!r}, slow.format(1))]
e = lab.measure("e", cases, unit="s", title={ODD!r})"""


@pytest.fixture(scope="module")
def matrix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("matrix")
    path = notebook(folder / "odd #1.ipynb", OPEN, MEASURE, "e.plot()", "e.answer()", "e.limits()")
    (folder / "p.yaml").write_text(f"label: {json.dumps(ODD)}\nmatrix: {{server: {{sync_binlog: [0, 1]}}}}")
    result = command("run", path, "--profile", folder / "p.yaml", "-p", "rounds", "5", "--out", folder / "out")
    assert result.returncode == 0, result.stderr
    shutil.unpack_archive(shutil.make_archive(folder / "zipped", "zip", folder / "out"), folder / "elsewhere")
    shutil.rmtree(folder / "out")
    return folder / "elsewhere"


def test_a_matrix_runs_one_shape_after_another_and_compares_them(matrix):
    one, other = map(open_run, runs_in(matrix))
    assert [run.provenance["server"]["settings"]["sync_binlog"] for run in (one, other)] == ["0", "1"]
    assert [list(run.findings.verdict) for run in (one, other)] == [["baseline", "faster"], ["baseline", "slower"]]
    assert set(one.samples.notebook) == {"odd #1"} and list(one.notebooks.status) == ["done"]
    page = (matrix / "index.html").read_text()
    assert "One conclusion flipped" in page and "sync_binlog" in page
    assert command("report", matrix).returncode == 0 and (matrix / "index.html").read_text() == page


def test_compare_exits_1_for_a_flip_when_asked(matrix, tmp_path):
    """Unasked, the same comparison ended the matrix with 0."""
    assert command("compare", *runs_in(matrix), "--out", tmp_path, "--fail-on-flip").returncode == 1


def test_pages_in_a_browser_load_nothing_and_show_text_as_typed(matrix):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    pending, seen, requests, complaints = [(matrix / "index.html").as_uri()], set(), [], []
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page(viewport={"width": 375, "height": 700})
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog", "requestfailed"):
            page.on(event, lambda what: complaints.append(what))
        while pending:
            page.goto(url := pending.pop())  # raises for a broken link
            seen.add(url)
            assert ODD in page.inner_text("body") and not page.query_selector("script")
            widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
            assert widths and all(widths)
            assert page.evaluate("document.documentElement.scrollWidth") <= 375, f"{url} is too wide for a phone"
            for link in page.evaluate("[...document.links].map(link => link.href)"):
                target, _, anchor = link.partition("#")
                assert not anchor or page.evaluate("id => !!document.getElementById(decodeURIComponent(id))", anchor)
                if target not in seen and target not in pending:
                    pending.append(target)
    assert len(seen) == 5 and not complaints
    assert all(url.startswith(matrix.as_uri()) or url.startswith("data:") for url in requests)


def test_charts_show_text_as_typed(matrix):
    figure = compare_runs(runs_in(matrix)).plot().figure
    labels = [*figure.axes[0].get_yticklabels(), *figure.legends[0].texts]
    odd = [label for label in labels if "$x$" in label.get_text()]
    assert len(odd) == 3 and not any(label.get_parse_math() for label in odd)


def test_a_hung_notebook_times_out_and_the_next_one_runs(tmp_path, monkeypatch):
    monkeypatch.setattr("mysqllab.batch.execute._GRACE_SECONDS", 0.5)
    hung = notebook(tmp_path / "hung.ipynb", "import signal, time\nsignal.signal(2, signal.SIG_IGN)\ntime.sleep(600)")
    result = command("run", hung, notebook(tmp_path / "next.ipynb", "1"), "--timeout", "8s", "--out", tmp_path / "out")
    assert result.returncode == 1 and list(open_run(tmp_path / "out").notebooks.status) == ["failed", "done"]
    assert "timed out" in (tmp_path / "out/index.html").read_text()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full to stand for a full disk")
def test_a_full_disk_gets_a_message_and_finished_work_is_kept(tmp_path):
    out = tmp_path / "out"
    fill = f"import os\nos.symlink('/dev/full', {str(out / '.a.html.partial')!r})"
    words = ["run", notebook(tmp_path / "a.ipynb", fill), notebook(tmp_path / "b.ipynb", "1"), "--out", out]
    result = command(*words)
    assert result.returncode == 1 and "No space left" in result.stderr and "--resume" in result.stderr
    assert list(open_run(out).notebooks.status) == ["done", "waiting"]
    resumed = command(*words, "--resume")
    assert resumed.returncode == 0 and "a: done earlier" in resumed.stderr and (out / "a.html").exists()


def stopped_run(folder, home, stop, *cells):
    """Runs two notebooks of these cells, and stops the second one while it has a server. Returns the command."""
    waiting = str(folder / "waiting")
    wait = f"import os, time\nif not os.path.exists({waiting!r}):\n"
    wait += textwrap.indent(f"{'' if cells else OPEN}\nos.mkdir({waiting!r})\ntime.sleep(600)", "    ")
    paths = notebook(folder / "a.ipynb", *cells), notebook(folder / "b.ipynb", *cells, wait)
    words = ["run", *paths, "--out", folder / "out"]
    with subprocess.Popen(cli_command(*words)) as process:
        try:
            eventually((folder / "waiting").exists, 200)
            assert servers_under(home)
        finally:
            process.send_signal(stop)
    eventually(lambda: not servers_under(home))
    assert open_run(folder / "out").notebooks.status[0] == "done"
    return words


def test_ctrl_c_stops_the_server_and_the_run_resumes(tmp_path, home):
    words = stopped_run(tmp_path, home, signal.SIGINT)
    assert open_run(tmp_path / "out").notebooks.status[1] == "interrupted"
    assert command(*words, "--resume").returncode == 0
    assert list(open_run(tmp_path / "out").notebooks.status) == ["done", "done"]


def test_a_killed_run_keeps_what_was_finished_and_resumes_the_rest(tmp_path, home):
    words, out = stopped_run(tmp_path, home, signal.SIGKILL, OPEN, MEASURE), tmp_path / "out"
    assert "95% interval" in (out / "index.html").read_text()
    finished = {path: path.read_bytes() for path in out.glob("a.*")}

    assert "--resume" in command(*words).stderr
    assert "rounds was 3 and is now 4" in command(*words, "--resume", "-p", "rounds", "4").stderr
    results = out / "a.results.json"
    results.write_text(results.read_text().replace('"sync_binlog": "1"', '"sync_binlog": "5"'))
    refused = command(*words, "--resume")
    assert refused.returncode == 2 and "server's sync_binlog was 5 and is now 1" in refused.stderr
    results.write_bytes(finished[results])

    edit_json(out / "findings.json", lambda found: found[1].update(verdict="same"))  # as other rules might have it
    assert command(*words, "--resume").returncode == 0
    assert open_run(out).findings.verdict[1] == "same"
    assert {path: path.read_bytes() for path in finished} == finished and len(finished) == 4
    run = open_run(out)
    assert list(run.findings.notebook) == ["a", "a", "b", "b"] and set(run.findings.rounds) == {3}
