import json
import shutil

import nbformat
import pytest
from commands import edit_json
from hypothesis import example, given
from hypothesis import strategies as st
from markupsafe import Markup
from mistune import create_markdown
from support import ROOT

from mysqllab import LabError, answer, decide, say, table
from mysqllab.batch import catalog, profiles, report
from mysqllab.views.text import folded

render = create_markdown(escape=False, plugins=["table"])
awkward = st.text("ab1. *_`<>[]()\\&#@|~!-+=", min_size=1).map(lambda text: " ".join(text.split())).filter(bool)


@given(awkward.map(lambda text: f"a{text}a"))
def test_a_users_text_stays_text_in_markdown(name):
    said = answer("Use **{name}**, not `{name}`.", name=name)
    page = render(said.markdown)
    assert Markup(page).striptags() == repr(said) and page.count("<") == 6  # p, strong and code


@given(st.lists(awkward, min_size=1, max_size=3))
@example(["1. a", "- b", "==="])
def test_a_users_text_starts_no_list_or_heading(lines):
    page = render(say("{lines}", lines=lines).markdown)
    assert Markup(page).striptags() == " ".join(lines)
    assert page.count("<") == len(lines) + 1  # p, and the breaks


def test_folded_texts_and_tables_reach_html_and_markdown_but_not_the_terminal():
    figures = table({"query": ["a | <b>"], "share:%": [0.25]}, "Of the log.")
    decision = decide(
        say("**Hold.**"), folded("2 <more>", say("See {sql:sql}", sql="DO 1"), None, figures), say("End.")
    )
    assert repr(decision) == "Hold.\nEnd."
    for page in (decision.html, render(decision.markdown)):
        inside = page.partition("<details>")[2].partition("</details>")[0]
        assert all(
            part in inside for part in ("2 &lt;more&gt;", "<pre", "<table", "a | &lt;b&gt;", "25%", "Of the log.")
        )
        assert "Hold" not in inside and "End" not in inside


def test_the_summary_of_one_notebook_opens_with_its_decision(tmp_path):
    folder = shutil.copytree(ROOT / "tests/release/run", tmp_path / "run")
    name = "12_your_own_sql"
    edit_json(folder / "run.json", lambda run: run.update(label="", notebooks={name: run["notebooks"][name]}))
    edit_json(folder / "findings.json", list.clear)
    data, metadata = decide(say("**Hold this change.**"), say("{sql:sql}", sql="DO 1"))._repr_mimebundle_()
    output = nbformat.v4.new_output("display_data", data, metadata=metadata)
    cell = nbformat.v4.new_code_cell(outputs=[output])
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), folder / f"{name}.ipynb")
    report.rebuild(folder)
    shown, _, hidden = (folder / "summary.md").read_text().partition("<details>")
    assert shown == "**Hold this change.**\n\n```sql\nDO 1\n```\n\n"
    assert hidden.startswith("\n<summary>Measured on</summary>\n\n- Server: 8.4") and "Hold" not in hidden
    index = (folder / "index.html").read_text()
    assert index.index("Hold this change.") < index.index("<h2>What was measured") and "is ranked" not in index


def test_a_stored_run_gains_its_summary(tmp_path):
    folder = shutil.copytree(ROOT / "tests/release/run", tmp_path / "run")
    report.rebuild(folder)
    summary = (folder / "summary.md").read_text()
    assert summary.count("\n## ") == 4 and "95% interval" in summary and "<b>" not in summary
    assert "95% interval" in " ".join(report.in_words(folder, "06_single_row_operations"))


@pytest.mark.parametrize(("label", "warned"), [("smoke", True), ("nightly", False)])
def test_a_smoke_run_says_that_it_is_too_short(tmp_path, label, warned):
    folder = shutil.copytree(ROOT / "tests/release/run", tmp_path / "run")
    report.write_text(folder / "run.json", json.dumps(report.read_record(folder) | {"label": label}))
    report.rebuild(folder)
    for page in ("summary.md", "index.html", "12_your_own_sql.html"):
        assert ("too short to trust" in (folder / page).read_text()) == warned


def test_all_mistakes_in_a_profile_are_reported_together(tmp_path):
    (path := tmp_path / "p.yaml").write_text(
        "lable: x\ntimeout: soon\nhardware: {cpu: 2, memory: 1}\nparameters: {round: 3, seed: -1}\n"
        "notebooks: {06_single: {}, 01_insert_strategies: {rows: 5, log_rows: many}}"
    )
    with pytest.raises(LabError, match="^10 things need correcting") as error:
        profiles.plan([], [str(path)], [("nothing", "1")], [])
    for word in ("lable", "soon", "'cpu'", "memory", "'round'", "seed", "06_single", " rows", "log_rows", "nothing"):
        assert word in str(error.value)


def test_a_missing_input_is_named_before_anything_runs_and_a_change_lies_beside_its_profile(tmp_path):
    with pytest.raises(LabError, match="(?s)^2 things.*gone.sql.*gone.csv"):
        profiles.plan(["14", "16"], [], [("change", "gone.sql"), ("file", "gone.csv")], [])
    (tmp_path / "there.sql").touch()
    (path := tmp_path / "p.yaml").write_text("parameters: {change: [there.sql, DO 1]}")
    (job,) = profiles.plan(["14"], [str(path)], [], [])[0].jobs
    assert job.value("change") == [str(tmp_path / "there.sql"), "DO 1"]


def test_a_readers_notebook_keeps_its_own_meaning_for_names_such_as_log(tmp_path):
    given = {"log": ["verbose"], "dump": ["all"], "file": "orders", "change": "up.sql"}
    cell = nbformat.v4.new_code_cell('log = []\ndump = []\nfile = ""\nchange = ""', metadata={"tags": ["parameters"]})
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), own := tmp_path / "own.ipynb")
    (path := tmp_path / "p.yaml").write_text(json.dumps({"notebooks": {"own": given}}))
    assert profiles.plan([str(own)], [str(path)], [], [])[0].jobs[0].values == given


@pytest.mark.parametrize(
    ("number", "name"),
    [*((n, "dump") for n in (12, 13, 14, 15, 17)), *((n, "log") for n in (14, 15, 17)), (14, "change"), (16, "file")],
)
def test_a_renamed_copy_finds_its_files_beside_the_profile(tmp_path, number, name):
    copy = str(shutil.copy(catalog.find(str(number)).path, tmp_path / "mine.ipynb"))
    (path := tmp_path / "p.yaml").write_text(f"notebooks: {{mine: {{{name}: input.sql}}}}")
    with pytest.raises(LabError, match=f"The {name} {tmp_path / 'input.sql'} is not a file"):
        profiles.plan([copy], [str(path)], [], [])
    (tmp_path / "input.sql").touch()
    assert str(tmp_path / "input.sql") in profiles.plan([copy], [str(path)], [], [])[0].jobs[0].value(name)
