"""The load generator against sysbench: the same server, tables, uniform keys and trial length, with no TLS.

Arguments narrow it down, as in: oltp.py oltp_point_select 16
"""

import sys
from functools import partial

from pairs import interleave, report
from sbtest import WORKLOADS, fill_all, ours, theirs

from mysqllab import Lab

SECONDS = 2


def compare(lab, name, clients):
    sides = interleave(*(partial(side, lab, name, clients, SECONDS) for side in (ours, theirs)))
    mine, other = (list(zip(*runs, strict=True)) for runs in sides)
    rate = report(f"{name}, {clients} clients, rate", mine[0], other[0], "transactions/s", 1)
    p95 = report("    p95", mine[1], other[1], "µs", at_most=1.05)
    return report("    client CPU a query", mine[2], other[2], "µs", at_most=1) and rate and p95


names = [word for word in sys.argv[1:] if not word.isdigit()] or WORKLOADS
levels = [int(word) for word in sys.argv[1:] if word.isdigit()] or [1, 16, 128]
with Lab.open() as lab:
    fill_all(lab)
    results = [compare(lab, name, clients) for name in names for clients in levels]
sys.exit(not all(results))
