"""The pages of a run folder: a report for each notebook, the index, and summary.md.

Each HTML page is one file that loads nothing.
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from statistics import median
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from nbconvert.filters import ansi2html, markdown2html
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from mysqllab.analysis.claims import credits
from mysqllab.analysis.paired import MIN_ROUNDS
from mysqllab.batch import catalog
from mysqllab.batch.answers import Answer, answers_in, decisions, headlines, read_cells, tags_of
from mysqllab.results.model import Finding, Measurement
from mysqllab.results.store import read_claims, read_record, read_results, reading, write_text
from mysqllab.studies.runs.folder import runs_in, stored_findings, stored_results
from mysqllab.views import charts
from mysqllab.views.markup import escape_markdown
from mysqllab.views.numbers import duration, ratio_with_interval, times
from mysqllab.views.summary import tested_on

_SQL = re.compile(
    r"\b(SELECT [^\"]|(INSERT|REPLACE) (\w+ )?INTO|UPDATE \S+ SET|DELETE FROM"
    r"|(CREATE|ALTER|DROP) [A-Z]{4}|INFILE \S+ INTO|CALL \w)"
)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_FORMATTER = HtmlFormatter(style="friendly")


def _is_shown(cell: Any) -> bool:
    """Code is folded away, unless it is tagged `show` or holds SQL that is not just a parameter's value."""
    tags = tags_of(cell)
    if "show" in tags:
        return True
    if "parameters" in tags or "injected-parameters" in tags:
        return False
    return bool(_SQL.search(cell.source))


_TEMPLATES = Environment(
    loader=PackageLoader("mysqllab.batch"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
_TEMPLATES.filters.update(
    markdown=markdown2html,
    escaped=escape_markdown,
    ansi=ansi2html,
    duration=duration,
    times=times,
    interval=ratio_with_interval,
    python=lambda source: highlight(source, PythonLexer(), _FORMATTER),
)
_TEMPLATES.globals.update(code_style=_FORMATTER.get_token_style_defs(".highlight"), is_shown=_is_shown)


def _too_short(folder: Path, name: str | None = None) -> str:
    """Return a warning if the answers of a run, or of one of its notebooks, should not be trusted."""
    record = read_record(folder)
    # A notebook that was given enough rounds may still drop a case after one, because it is clearly beaten.
    hurried = [
        notebook
        for notebook, entry in record["notebooks"].items()
        if name in (None, notebook) and entry["parameters"].get("rounds", 0) < MIN_ROUNDS
    ]
    rounds = [
        finding["rounds"]
        for finding in stored_findings(folder)
        if finding["notebook"] in hurried and finding["ratio"] and finding["verdict"] != "baseline"
    ]
    profile_label = record["label"].partition(":")[0]
    if profile_label == "smoke":
        return "This run is too short to trust: the smoke profile only proves that the notebooks run."
    if rounds and median(rounds) < MIN_ROUNDS:
        return f"This run is too short to trust: a verdict takes at least {MIN_ROUNDS} rounds. Ask for more."
    return ""


def in_words(folder: Path, name: str) -> list[str]:
    """Return the lines of a notebook's decision, for the terminal."""
    decided = decisions(answers_in(read_cells(folder, name), name))
    if not decided:
        return []
    lines = [_too_short(folder, name)]
    for answer in decided:
        # A table's name could hold an escape sequence, which the terminal would obey.
        lines += [_CONTROL_CHARACTER.sub(" ", line) for line in answer.plain.split("\n")]
    return [line for line in lines if line]


def _notebook_page(folder: Path, name: str, entry: dict[str, Any], **context: Any) -> str:
    cells = read_cells(folder, name)
    if cells and cells[0].source.startswith(f"# {entry['question']}"):  # The page has its own title.
        cells[0].source = cells[0].source.partition("\n")[2]
    answers = answers_in(cells, name)
    return _TEMPLATES.get_template("report.html").render(
        name=name,
        entry=entry,
        cells=cells,
        decisions=[answer for answer in answers if answer.is_decision],
        answers=[answer for answer in answers if not answer.is_decision],
        **context,
    )


def write_report(folder: Path, name: str, entry: dict[str, Any]) -> None:
    """Write NAME.html. `entry` is the notebook's record in run.json."""
    _, measurements = stored_results(folder, name, entry)
    warning = _too_short(folder, name)
    page = _notebook_page(folder, name, entry, measurements=measurements, runs={}, too_short=warning)
    write_text(folder / f"{name}.html", page)


def write_comparison(folder: Path, error: str = "") -> None:
    """Write the comparison as the folder's index, with links to the runs that are inside it."""
    runs = {run.name: read_record(run) for run in runs_in(folder)}
    notebook = catalog.read(catalog.COMPARISON)
    entry = {"question": notebook.question, "status": "failed" if error else "done", "error": error}
    page = _notebook_page(folder, notebook.name, entry, measurements=[], runs=runs, too_short="")
    write_text(folder / "index.html", page)


@dataclass(frozen=True)
class _Summary:
    """A notebook's part of the index."""

    answers: list[Answer]
    chart: dict[str, str] | None  # By MIME type.
    problems: dict[tuple[str, str], list[str]]  # The cases without a result, by verdict and reason.
    claims: list[dict[str, Any]]  # Those for which a ratio was published.


@lru_cache(maxsize=64)
def _summary(folder: Path, name: str, _report_mtime: int) -> _Summary:
    """The index is rewritten after every notebook, so a summary is kept until its report changes."""
    answers = answers_in(read_cells(folder, name), name)
    _, measurements = read_results(folder, name)
    problems: dict[tuple[str, str], list[str]] = {}
    for measurement in measurements:
        for case, problem in measurement.problems.items():
            problems.setdefault((problem.verdict, problem.reason), []).append(case)
    return _Summary(
        answers=decisions(answers),
        chart=_thumbnail(folder, name, answers, measurements),
        problems=problems,
        claims=[claim for claim in read_claims(folder, name) if claim["published"]],
    )


def _thumbnail(
    folder: Path, name: str, answers: list[Answer], measurements: list[Measurement]
) -> dict[str, str] | None:
    """Chart the experiment behind the notebook's headline, or else the first that measured anything."""
    measured: dict[str, list[Finding]] = {}
    for finding in stored_findings(folder):
        if finding.pop("notebook") == name and finding["value"]:
            measured.setdefault(finding["experiment"], []).append(Finding(**finding))
    by_name = {measurement.design.name: measurement for measurement in measurements}
    preferred = [answer.experiment for answer in headlines(answers) if answer.experiment]
    for experiment in [*preferred, *measured]:
        if experiment in measured and experiment in by_name:
            forms, _ = charts.thumbnail(by_name[experiment], measured[experiment])._repr_mimebundle_()
            return forms
    return None


def write_index(folder: Path) -> None:
    """Write index.html and summary.md, from the notebooks that have a report so far."""
    run = read_record(folder)
    summaries = {}
    for name in run["notebooks"]:
        report = folder / f"{name}.html"
        if report.exists():
            summaries[name] = _summary(folder, name, report.stat().st_mtime_ns)
    conditions = {}
    if "server" in run["provenance"]:
        with reading(folder / "run.json"):
            conditions = tested_on(run["provenance"])
    claims = [claim for summary in summaries.values() for claim in summary.claims]
    answers = [answer for summary in summaries.values() for answer in summary.answers]
    steps = [step for answer in answers for step in answer.steps]
    context = {
        "run": run,
        "too_short": _too_short(folder),
        "summaries": summaries,
        "steps": sorted(steps, key=lambda step: step.gain or 0, reverse=True),
        "tested_on": conditions,
        "claims": claims,
        "score": Counter(claim["outcome"] for claim in claims).most_common(),
        "credits": credits(),
    }
    for page in ("index.html", "summary.md"):
        write_text(folder / page, _TEMPLATES.get_template(page).render(context))


def rebuild(folder: Path) -> None:
    """Write the pages again, for a run, for a comparison, or for a comparison with its runs inside."""
    runs = runs_in(folder)
    if not runs and not (folder / catalog.COMPARISON.name).exists():
        runs = [folder]  # Reading it as a run gives the message that names the missing file.
    for run in runs:
        _rebuild_run(run)
    if runs != [folder]:
        write_comparison(folder)


def _rebuild_run(folder: Path) -> None:
    for name, entry in read_record(folder)["notebooks"].items():
        executed = folder / f"{name}.ipynb"
        if entry["status"] == "done":
            with reading(executed):
                executed.stat()  # A finished notebook must be there.
        if executed.exists():
            write_report(folder, name, entry)
    write_index(folder)
