"""Running the compare_runs notebook, and exporting it."""

from pathlib import Path

from mysqllab.batch import catalog, folders, report
from mysqllab.batch.execute import execute
from mysqllab.batch.profiles import Job
from mysqllab.batch.status import FAILED, PASSED
from mysqllab.studies.runs.comparison import compare_runs
from mysqllab.views.progress import tell

_TIMEOUT_SECONDS = 1800


def write_comparison(runs: list[Path], folder: Path) -> int:
    """Write the comparison of these runs as the folder's index, and return the exit status."""
    job = Job(catalog.read(catalog.COMPARISON), {"runs": [str(run) for run in runs]})
    error = execute(job, folder, job.notebook.name, _TIMEOUT_SECONDS).error
    if error:
        tell(f"The comparison failed. {error}")
    report.write_comparison(folder, error)
    return FAILED if error else PASSED


def compare(runs: list[Path], out: Path | None, fail_on_flip: bool) -> int:
    """Carry out the `compare` command, and return its exit status."""
    comparison = compare_runs(runs)  # First, so that a damaged run is named before a folder is made.
    folder = folders.choose(out)
    with folders.held(folder):
        status = write_comparison(runs, folder)
    tell(comparison.answer().plain)
    print(f"Report: {folder / 'index.html'}")
    if fail_on_flip and comparison.has_flipped():
        return FAILED
    return status
