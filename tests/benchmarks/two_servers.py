"""How often 13_two_servers names a winner between two identical servers, which start anew for each run."""

import subprocess
import sys
import tempfile
from collections import Counter

from scipy.stats import binomtest

from mysqllab import open_run

RUNS, CHANCE = 12, 0.05

verdicts = Counter()
for seed in range(1, RUNS + 1):
    with tempfile.TemporaryDirectory() as folder:
        arguments = ["run", "13", "-p", "other", "local", "-p", "seed", str(seed), "--out", folder]
        subprocess.run([sys.executable, "-m", "mysqllab", *arguments], check=True)
        found = open_run(folder).findings.query("verdict != 'baseline'")
    verdicts.update(found.verdict)
    print(f"seed {seed}:", ", ".join(f"{f.verdict} ({f.ratio:.2f}×)" for f in found.itertuples()), flush=True)

winners, total = verdicts["faster"] + verdicts["slower"], verdicts.total()
by_chance = binomtest(winners, total, CHANCE, alternative="greater").pvalue
print(f"{winners} of {total} named a winner; chance gives as many {by_chance:.0%} of the time (target: at least 5%)")
sys.exit(bool(by_chance < 0.05))
