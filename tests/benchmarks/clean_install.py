"""Installs the package and its dependencies into an empty environment, and runs and compares a notebook there."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "JUPYTER"))}
with tempfile.TemporaryDirectory() as folder:
    for command in (
        [sys.executable, "-m", "venv", "venv"],
        ["venv/bin/pip", "install", "--quiet", Path(__file__).resolve().parents[2]],
        ["venv/bin/mysqllab", "run", "06", "--profile", "smoke", "--out", "out"],
        ["venv/bin/mysqllab", "compare", "reference", "out", "--out", "both"],
    ):
        subprocess.run(command, cwd=folder, env=environment, check=True)
