"""A batch run: notebooks one after another, into a run folder that is whole after each."""

import glob
import re
import time
from pathlib import Path
from typing import Any

from mysqllab.batch import folders, report
from mysqllab.batch.checks import check_resume, check_targets, parameters_of, try_server
from mysqllab.batch.compare import write_comparison
from mysqllab.batch.execute import execute
from mysqllab.batch.profiles import Batch, Job
from mysqllab.batch.status import FAILED, INTERRUPTED, PASSED, regression_status, worst_status
from mysqllab.errors import BadInput
from mysqllab.results.provenance import client_provenance
from mysqllab.results.store import FORMAT_VERSION, CannotWrite, read_record, read_results, write_json
from mysqllab.servers.local import sharing_templates
from mysqllab.servers.targets import clean
from mysqllab.servers.workspace import sweep
from mysqllab.studies.runs.folder import findings_of, runs_in, stored_findings
from mysqllab.views.numbers import duration
from mysqllab.views.progress import tell

# What follows a notebook's name in the files that it leaves. `*.*` is whatever `Lab.save` wrote.
_ENDINGS = ("ipynb", "html", "*.*")


def run(batches: list[Batch], out: Path | None, resume: bool, fail_on_regression: bool = False) -> int:
    """Run each batch into a folder of its own, compare them if there are several, and return the exit status."""
    top = folders.choose(out, resume)
    run_folders = _run_folders(batches, top)
    _check(batches, top, run_folders)
    sweep()
    how_to_resume = f"To go on later, repeat the command with: --resume --out {top}"
    has_several = len(batches) > 1
    status = PASSED
    index = top / "index.html"
    with folders.held(top), sharing_templates():
        try:
            for number, (batch, folder) in enumerate(zip(batches, run_folders, strict=True), 1):
                index = folder / "index.html"
                prefix = f"run {number}/{len(batches)} " if has_several else ""
                status = worst_status(status, Runner(batch, folder).run(prefix))
                if status == INTERRUPTED:
                    tell(how_to_resume)
                    return status
                if fail_on_regression:
                    status = worst_status(status, regression_status(batch, folder))
            if has_several:
                index = top / "index.html"
                status = worst_status(status, write_comparison(run_folders, top))
            return status
        except CannotWrite as error:
            if not runs_in(top):
                raise
            raise CannotWrite(f"{error} {how_to_resume}") from None
        finally:
            if index.exists():
                print(f"Report: {index}", flush=True)


def _run_folders(batches: list[Batch], top: Path) -> list[Path]:
    """One batch runs in the top folder, and several in numbered folders inside it."""
    if len(batches) == 1:
        return [top]
    names = [re.sub(r"[^\w.]+", "-", batch.shape).strip("-")[:80] for batch in batches]
    return [top / f"{number:02}-{name}" for number, name in enumerate(names, 1)]


def _check(batches: list[Batch], top: Path, run_folders: list[Path]) -> None:
    for folder in runs_in(top):
        if folder not in run_folders:
            raise BadInput(f"Cannot resume: {folder} was run with other targets. Repeat the first command.")
    for batch in batches:
        check_targets(batch)
    for batch, folder in zip(batches, run_folders, strict=True):
        if (folder / "run.json").exists():
            check_resume(batch, folder)
        elif folder != run_folders[0]:
            try_server(batch.jobs[0])  # Otherwise a bad option would come to light hours from now.


class Runner:
    """Runs one batch, and keeps its run.json, findings.json and pages up to date."""

    def __init__(self, batch: Batch, folder: Path) -> None:
        self._batch = batch
        self._folder = folder
        self._record: dict[str, Any]
        folder.mkdir(exist_ok=True)
        if (folder / "run.json").exists():
            self._record = read_record(folder)
            self._findings = stored_findings(folder)
        else:
            self._record = {"label": batch.label, "provenance": client_provenance(), "notebooks": {}}
            self._findings = []
        self._record["format"] = FORMAT_VERSION
        self._entries = self._record["notebooks"]
        for job in batch.jobs:
            name = job.notebook.name
            if self._entries.get(name, {}).get("status") != "done":
                self._reset(job)
            elif not (folder / f"{name}.html").exists():
                report.write_report(folder, name, self._entries[name])

    def _reset(self, job: Job) -> None:
        """Mark a notebook as waiting, and remove all that an unfinished attempt at it left."""
        name = job.notebook.name
        entry: dict[str, Any] = {
            "question": job.notebook.question,
            "status": "waiting",
            "parameters": parameters_of(job),
        }
        if job.migrate:
            entry["migrate"] = True  # Never the command itself, which may hold a secret.
        self._entries[name] = entry
        self._findings = [finding for finding in self._findings if finding["notebook"] != name]
        # The files of a notebook called a.v2 are not those of a.
        namesakes = tuple(f"{other}." for other in self._entries if other.startswith(f"{name}."))
        for ending in _ENDINGS:
            for path in self._folder.glob(f"{glob.escape(name)}.{ending}"):
                if not path.name.startswith(namesakes):
                    path.unlink()

    def run(self, prefix: str) -> int:
        """Run the notebooks that are not done, and return the exit status."""
        for number, job in enumerate(self._batch.jobs, 1):
            entry = self._entries[job.notebook.name]
            label = f"[{prefix}{number}/{len(self._entries)}] {job.notebook.name}"
            if entry["status"] == "done":
                tell(f"{label}: done earlier.")
                continue
            self._run_one(job, entry, label)
            self._announce(job, entry, label)
            if entry["status"] == "interrupted":
                return INTERRUPTED
        report.write_index(self._folder)
        if any(entry["status"] != "done" or entry["invalid"] for entry in self._entries.values()):
            return FAILED
        return PASSED

    def _run_one(self, job: Job, entry: dict[str, Any], label: str) -> None:
        started = time.monotonic()
        entry["status"] = "running"
        self._save()
        report.write_index(self._folder)
        try:
            ending = execute(job, self._folder, label, self._batch.timeout)
            entry["status"] = "failed" if ending.has_failed else "done"
            entry["error"] = ending.error
        except KeyboardInterrupt:
            entry["status"] = "interrupted"
        if entry["status"] != "done":  # Its kernel may have gone without closing the lab.
            for line in clean([job.value("target", "local"), *job.footprint.others]):
                tell(line)
        entry["seconds"] = round(time.monotonic() - started, 1)
        self._collect_results(job.notebook.name, entry)
        self._save()  # First, so that the notebook counts as done even if its pages find no room.
        report.write_report(self._folder, job.notebook.name, entry)
        report.write_index(self._folder)

    def _collect_results(self, name: str, entry: dict[str, Any]) -> None:
        provenance, measurements = read_results(self._folder, name)
        found = findings_of(name, measurements)
        self._findings += found
        verdicts = [finding["verdict"] for finding in found]
        entry.update(findings=len(found), invalid=verdicts.count("invalid"), skipped=verdicts.count("skipped"))
        # The first notebook that reaches the server describes it for the whole run.
        if provenance and "server" not in self._record["provenance"]:
            shared = {key: value for key, value in provenance.items() if key not in ("parameters", "others")}
            self._record["provenance"] = shared

    def _announce(self, job: Job, entry: dict[str, Any], label: str) -> None:
        headline = f"{label}: {entry['status']} in {duration(entry['seconds'])}"
        for verdict in ("invalid", "skipped"):
            if entry[verdict]:
                headline += f", {entry[verdict]} {verdict}"
        tell(f"{headline}. {entry.get('error', '')}".strip())
        if entry["status"] == "done":
            for line in report.in_words(self._folder, job.notebook.name):
                tell(f"    {line}")

    def _save(self) -> None:
        in_order = [finding for name in self._entries for finding in self._findings if finding["notebook"] == name]
        write_json(self._folder / "findings.json", in_order)
        write_json(self._folder / "run.json", self._record)
