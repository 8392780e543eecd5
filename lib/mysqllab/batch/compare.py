"""Running the compare_runs notebook, and exporting it."""

from pathlib import Path

from mysqllab.batch import catalog, folders, report
from mysqllab.batch.execute import execute
from mysqllab.batch.profiles import Job
from mysqllab.views.comparison import compare_runs
from mysqllab.views.progress import tell

_TIMEOUT = 1800


def write_comparison(runs: list[Path], folder: Path) -> int:
    job = Job(catalog.read(catalog.COMPARISON), {"runs": list(map(str, runs))})
    if error := execute(job, folder, job.notebook.name, _TIMEOUT):
        tell(f"The comparison failed. {error}")
    report.write_comparison(folder, error)
    return int(bool(error))


def compare(runs: list[Path], out: Path | None, fail_on_flip: bool) -> int:
    """Returns the exit status."""
    comparison, folder = compare_runs(runs), folders.choose(out)
    with folders.held(folder):
        status = write_comparison(runs, folder)
    tell(repr(comparison.answer()))
    print(f"Report: {folder / 'index.html'}")
    return max(status, int(fail_on_flip and comparison.has_flipped()))
