"""How much a short trial of writes overstates a longer one, ours or sysbench's, at 16 clients."""

from functools import partial

from pairs import interleave, report
from sbtest import fill_all, ours, theirs

from mysqllab import Lab

with Lab.open() as lab:
    fill_all(lab)
    same = lab, "oltp_write_only", 16
    contestants = {
        "ours for 0.5 s, about as in notebook 07": partial(ours, *same, 0.5, warm_up=None),
        "ours for 2 s": partial(ours, *same, 2, warm_up=None),
        "ours for 6 s": partial(ours, *same, 6),
    }
    *sides, long = ([run[0] for run in runs] for runs in interleave(*contestants.values(), partial(theirs, *same, 6)))
    for name, rates in zip(contestants, sides, strict=True):
        report(f"{name}, against sysbench for 6 s", rates, long, "transactions/s")
