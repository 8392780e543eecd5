"""A run folder as data."""

import json
import os
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import pandas as pd

from mysqllab.analysis.findings import findings
from mysqllab.errors import BadInput
from mysqllab.results.model import SAMPLE_COLUMNS, Finding, Measurement
from mysqllab.results.store import read_claims, read_record, read_results, reading
from mysqllab.shipped import DATA

SHIPPED_RUNS = ("reference", "example")
_FINDING_COLUMNS = ["notebook", *(column.name for column in fields(Finding))]
_MISSING_IN_FORMAT_1 = {"shares": None, "rows_differ": None}
_CLAIM_COLUMNS = ["notebook", "source", "case", "baseline", "published", "ratio", "low", "high", "outcome", "note"]

type NotebookResults = tuple[dict[str, Any], list[Measurement]]  # A notebook's provenance, and its experiments.


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """What `open_run` returns."""

    folder: Path
    label: str
    provenance: dict[str, Any]
    notebooks: pd.DataFrame
    findings: pd.DataFrame
    samples: pd.DataFrame
    claims: pd.DataFrame
    results: dict[str, NotebookResults]

    @property
    def name(self) -> str:
        return self.label or self.folder.name

    def __repr__(self) -> str:
        return f"Run({self.name!r}: {len(self.findings):,} findings, {len(self.samples):,} samples)"


def open_run(folder: str | Path) -> Run:
    """A run folder as DataFrames: `findings`, `samples`, `claims` and `notebooks`. "reference" is the shipped one."""
    path = Path(os.path.expanduser(folder))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    if str(folder) in SHIPPED_RUNS and not path.exists():
        path = DATA / str(folder)
    record = _run_record(path)
    results = {name: stored_results(path, name, entry) for name, entry in record["notebooks"].items()}

    if "provenance" in record:
        provenance = record["provenance"]
        found = stored_findings(path)
    else:  # No batch wrote this folder, so the notebooks' own files have to tell everything.
        provenance, _ = next(iter(results.values()))
        found = [finding for name, (_, measurements) in results.items() for finding in findings_of(name, measurements)]
    with reading(path / "findings.json"):
        number_types = dict.fromkeys(["value", "ratio", "low", "high"], float)
        findings_table = pd.DataFrame(found, columns=_FINDING_COLUMNS).astype(number_types)

    claims = [{"notebook": name} | claim for name in results for claim in read_claims(path, name)]
    notebooks = [{"notebook": name} | entry for name, entry in record["notebooks"].items()]
    return Run(
        folder=path,
        label=record["label"],
        provenance=provenance,
        notebooks=pd.DataFrame(notebooks, columns=["notebook", "question", "status", "seconds", "error"]),
        findings=findings_table,
        samples=_all_samples(results),
        claims=pd.DataFrame(claims, columns=_CLAIM_COLUMNS),
        results=results,
    )


def runs_in(folder: Path) -> list[Path]:
    """The folder itself if it is a run's, and otherwise the runs inside it."""
    if (folder / "run.json").exists():
        return [folder]
    return [path.parent for path in sorted(folder.glob("*/run.json"))]


def findings_of(notebook: str, measurements: list[Measurement]) -> list[dict[str, Any]]:
    """A notebook's findings by today's rules, as they are written to findings.json."""
    found = [finding for measurement in measurements for finding in findings(measurement)]
    return [{"notebook": notebook} | asdict(finding) for finding in found]


def stored_findings(folder: Path) -> list[dict[str, Any]]:
    """The findings in findings.json. They keep the verdicts of their day, which today's rules might not give."""
    path = folder / "findings.json"
    with reading(path):
        stored = [_MISSING_IN_FORMAT_1 | finding for finding in json.loads(path.read_text(encoding="utf-8"))]
        return [{key: finding[key] for key in _FINDING_COLUMNS} for finding in stored]


def stored_results(folder: Path, notebook: str, entry: dict[str, Any]) -> NotebookResults:
    """A notebook's results. They are empty if it never opened a lab, but it is an error if they were lost.

    `entry` is what run.json says of the notebook.
    """
    has_samples = any((folder / f"{notebook}.samples.csv{ending}").exists() for ending in ("", ".gz"))
    if entry.get("findings") or (has_samples and entry["status"] == "done"):
        path = folder / f"{notebook}.results.json"
        with reading(path):
            path.stat()  # This raises if the file is missing.
    return read_results(folder, notebook)


def _run_record(folder: Path) -> dict[str, Any]:
    """What run.json holds. Notebooks that ran outside a batch leave no such file, so they get a stand-in."""
    notebooks = sorted(path.name.removesuffix(".results.json") for path in folder.glob("*.results.json"))
    is_from_batch = (folder / "run.json").exists() or (folder / "findings.json").exists()
    if notebooks and not is_from_batch:
        return {"label": "", "notebooks": {name: {"question": name, "status": "done"} for name in notebooks}}
    runs = runs_in(folder)
    if runs and runs != [folder]:
        raise BadInput(f"{folder} holds several runs. Name one of them, such as {runs[0]}.")
    return read_record(folder)


def _all_samples(results: dict[str, NotebookResults]) -> pd.DataFrame:
    columns = ["notebook", *SAMPLE_COLUMNS]
    parts = []
    for notebook, (_, measurements) in results.items():
        parts += [measurement.samples.assign(notebook=notebook) for measurement in measurements]
    if not parts:
        return pd.DataFrame().reindex(columns=columns)
    return pd.concat(parts, ignore_index=True).reindex(columns=columns)
