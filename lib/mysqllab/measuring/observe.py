"""Evidence that needs no verdict: each case runs once, and gives a row."""

from typing import Any

import pandas as pd

from mysqllab.errors import Rejected
from mysqllab.measuring.bench import Bench, Servers
from mysqllab.measuring.counters import GAUGES
from mysqllab.measuring.trial import METRICS, Plan
from mysqllab.views.progress import Progress
from mysqllab.workloads.case import Case


def observe(servers: Servers, cases: list[Case], plan: Plan, columns: list[str]) -> pd.DataFrame:
    rows: list[dict[str, Any]] = []
    with Bench(servers, cases) as bench, Progress("observing", len(cases)) as progress:
        for case in cases:
            trial = bench.run(plan, case, prime=False)
            if trial.problem and trial.problem.verdict == "invalid":
                raise Rejected(f"The case {case.name!r} failed its check: {trial.problem.reason}")
            totals = pd.DataFrame(trial.samples.values()).sum().to_dict()
            timeline = pd.DataFrame(trial.timeline, columns=["at", "rate", *GAUGES])
            rows.append(
                {"skipped": trial.problem.reason} if trial.problem else totals | trial.seen | {"timeline": timeline}
            )
            progress.advance()
    frame = pd.DataFrame(rows, index=pd.Index([case.name for case in cases], name="case"))
    return frame.reindex(columns=list(dict.fromkeys([*columns, *frame.columns, *METRICS, "timeline", "skipped"])))
