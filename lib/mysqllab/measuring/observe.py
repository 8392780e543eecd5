"""Evidence that needs no verdict: each case runs once, and gives one row of a table."""

from typing import Any

import pandas as pd

from mysqllab.errors import Rejected
from mysqllab.measuring.pool import ServerPool
from mysqllab.measuring.trial import Rules, Trial
from mysqllab.results.metrics import GAUGES, METRICS, combines
from mysqllab.results.model import AFTER
from mysqllab.servers.base import Servers
from mysqllab.views.progress import Progress
from mysqllab.workloads.case import Case
from mysqllab.workloads.latency import histogram


def observe(servers: Servers, cases: list[Case], rules: Rules, columns: list[str]) -> pd.DataFrame:
    """Run each case once. `columns` and all known metrics are in the table even if no case gave them."""
    rows = []
    with ServerPool(servers, cases) as pool, Progress("observing", len(cases)) as progress:
        for case in cases:
            trial = pool.run(rules, case)
            if trial.problem and trial.problem.verdict == "invalid":
                raise Rejected(f"The case {case.name!r} failed its check: {trial.problem.reason}")
            rows.append(_as_row(trial))
            progress.advance()
    frame = pd.DataFrame(rows, index=pd.Index([case.name for case in cases], name="case"))
    all_columns = dict.fromkeys([*columns, *frame.columns, *METRICS, "timeline", "skipped"])
    return frame.reindex(columns=list(all_columns))


def _as_row(trial: Trial) -> dict[Any, Any]:
    if trial.problem:
        return {"skipped": trial.problem.reason}
    row = {}
    steps = pd.DataFrame(trial.samples.values())
    for metric, values in steps.items():
        row[metric] = values.mean() if combines(str(metric)) == "mean" else values.sum()
    # What is known for the trial as a whole, such as a percentile, replaces what was combined from its steps.
    row |= trial.samples[AFTER]
    if trial.latencies:
        row["histogram"] = histogram(trial.latencies)
    row |= trial.returned
    row["timeline"] = pd.DataFrame(trial.timeline, columns=["at", "rate", *GAUGES])
    return row
