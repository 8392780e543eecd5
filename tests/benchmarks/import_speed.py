"""Times notebook 16 on a file of 1.4 million rows, with a buffer pool of 64 MB, and then runs the script that it wrote.

    import_speed.py [STAGE...]    its stages are prepare, forecast and run, and keep their files in runs/import_speed

The targets: the notebook takes at most 2 minutes, and the import's true time is inside the forecast's range.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
from forecasts import KINDS, run_script, wide, write_csv
from pairs import seconds

from mysqllab import Lab

FOLDER = Path("runs/import_speed").absolute()
SERVER = {"innodb_buffer_pool_size": "64M"}
ROWS = wide(1_400_000, 60, **KINDS)
CREATE = """CREATE TABLE orders (id INT PRIMARY KEY, account INT, code CHAR(16), state TINYINT, body VARCHAR(200),
            KEY (account), KEY (code), KEY (state, account))"""
TARGET_SECONDS = 120


def prepare():
    FOLDER.mkdir(parents=True, exist_ok=True)
    write_csv(ROWS, len(ROWS), FOLDER / "orders.csv")
    profile = {"server": SERVER, "notebooks": {"16": {"file": "orders.csv", "create": CREATE}}}
    (FOLDER / "profile.yaml").write_text(json.dumps(profile))
    return True


def forecast():
    shutil.rmtree(FOLDER / "run", ignore_errors=True)
    command = [sys.executable, "-m", "mysqllab", "run", "16", "--profile", FOLDER / "profile.yaml"]
    took = seconds(lambda: subprocess.run([*command, "--out", FOLDER / "run"], check=True))
    print(f"The notebook took {took:.0f} s; the target is {TARGET_SECONDS} s.", flush=True)
    return took <= TARGET_SECONDS


def run_whole():
    ranges = pd.read_csv(FOLDER / "run/16_import_plan.forecast.csv").query("quantity == 'seconds'")
    print(ranges.to_string(index=False, float_format="%.1f"), flush=True)
    with Lab.open(server=SERVER) as lab:
        took = run_script(lab, FOLDER / "run/16_import_plan.plan.sql")
        assert lab.db.value("SELECT COUNT(*) FROM orders") == len(ROWS)
    best = ranges.iloc[0]
    print(f"“{best.plan}” took {took:.1f} s.")
    return best.low <= took <= best.high


if __name__ == "__main__":
    stages = {"prepare": prepare, "forecast": forecast, "run": run_whole}
    met = [stages[name]() for name in sys.argv[1:] or stages]
    sys.exit(not all(met))
