import json
import re
import socket
from pathlib import Path

import nbformat
import pytest
from reference import code_digest
from support import ROOT

from mysqllab import open_run
from mysqllab.studies.runs.changes import calibration

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def assert_nothing_local(text):
    assert not re.search(r"/(home|root|Users|tmp|work|var(?!/lib/mysql )|opt)/", text)
    assert str(ROOT) not in text and f"{Path.home()}/" not in text
    assert len(host := socket.gethostname()) < 8 or host == "localhost" or host not in text


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_stored_outputs_come_from_one_clean_run_of_the_present_code(path):
    notebook = nbformat.read(path, 4)
    ran = notebook.metadata.get("mysqllab", {}).get("code_that_ran")
    assert ran == code_digest(notebook), "refresh them with: ./lab exec python tests/reference.py"
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell.outputs]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert not [output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"]
    assert_nothing_local(re.sub(r'"image/png": "[^"]*"', "", json.dumps(notebook)))


def test_the_notebooks_stay_under_8_mb():
    assert sum(path.stat().st_size for path in NOTEBOOKS) < 8_000_000


def test_the_reference_run_opens_and_holds_every_question():
    run = open_run("reference")
    assert list(run.notebooks.notebook) == [path.stem for path in NOTEBOOKS[:-1]]
    assert set(run.notebooks.status) == {"done"} and "invalid" not in set(run.findings.verdict)
    assert set(run.samples.notebook) == set(run.findings.notebook) == set(run.notebooks.notebook)
    for path in [*ROOT.glob("data/reference/*.json"), *ROOT.glob("data/example/*.json")]:
        assert_nothing_local(path.read_text())


def test_the_calibrated_commit_is_a_part_of_what_a_durable_insert_took():
    durable, relaxed = open_run("reference"), open_run("example")
    whole = 1 / durable.findings.set_index("case").value["INSERT and commit"]
    assert calibration(relaxed)["commit"] < whole / 10 < calibration(durable)["commit"] < whole
