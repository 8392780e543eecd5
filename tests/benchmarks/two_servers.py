"""How often 13_two_servers names a winner between two identical servers, which start anew for each run."""

import subprocess
import sys
import tempfile
from collections import Counter

from mysqllab import open_run

RUNS = 10

verdicts = Counter()
for seed in range(1, RUNS + 1):
    with tempfile.TemporaryDirectory() as folder:
        arguments = ["run", "13", "-p", "other", "local", "-p", "seed", str(seed), "--out", folder]
        subprocess.run([sys.executable, "-m", "mysqllab", *arguments], check=True)
        found = open_run(folder).findings.query("verdict != 'baseline'")
    verdicts.update(found.verdict)
    print(f"seed {seed}:", ", ".join(f"{f.verdict} ({f.ratio:.2f}×)" for f in found.itertuples()), flush=True)

winners, total = verdicts["faster"] + verdicts["slower"], verdicts.total()
print(f"{winners} of {total} named a winner (target: at most 5%); {dict(verdicts)}")
sys.exit(winners > 0.05 * total)
