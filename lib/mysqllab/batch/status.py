"""The exit status of a run."""

import json
from pathlib import Path
from typing import Any

from mysqllab.batch.profiles import Batch
from mysqllab.results.store import read_record, read_results, reading
from mysqllab.studies.replay.outcome import evidence_between_servers, outcome
from mysqllab.studies.replay.sentences import outcome_record
from mysqllab.views.progress import tell

PASSED = 0
FAILED = 1  # a failure, or a change that is held back
TOO_LITTLE_EVIDENCE = 3
INTERRUPTED = 130
_BEST_FIRST = [PASSED, TOO_LITTLE_EVIDENCE, FAILED, INTERRUPTED]
_STATUS = {"pass": PASSED, "unknown": TOO_LITTLE_EVIDENCE, "hold": FAILED}
_JUDGING_PARAMETERS = {"other", "change"}


def worst_status(*statuses: int) -> int:
    return max(statuses, key=_BEST_FIRST.index)


def regression_status(batch: Batch, folder: Path) -> int:
    """Print why each change is held back or not decided, and return the status for `--fail-on-regression`."""
    status = PASSED
    entries = read_record(folder)["notebooks"]
    for job in batch.jobs:
        name = job.notebook.name
        if _JUDGING_PARAMETERS.isdisjoint(job.notebook.parameters):
            continue
        if entries[name]["status"] != "done":  # which has failed the run already
            continue
        record = _outcome_of(folder, name)
        lead = "Regression" if record["outcome"] == "hold" else "Too little evidence"
        for reason in record["reasons"]:
            tell(f"{lead} in {name}: {reason}")
        status = worst_status(status, _STATUS[record["outcome"]])
    return status


def _outcome_of(folder: Path, notebook: str) -> dict[str, Any]:
    """A notebook that saved no outcome is judged by its cases on a second server. With none, nothing is known."""
    path = folder / f"{notebook}.outcome.json"
    if path.exists():
        with reading(path):
            return dict(json.loads(path.read_text(encoding="utf-8")))
    _, measurements = read_results(folder, notebook)
    evidence = evidence_between_servers(measurements)
    return outcome_record(evidence, outcome(evidence))
