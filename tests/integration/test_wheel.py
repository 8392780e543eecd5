"""The wheel, installed beside this environment's packages. benchmarks/clean_install.py installs those too."""

import os
import subprocess
import sys
from pathlib import Path

from support import ROOT


def test_the_wheel_works_outside_the_checkout(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "JUPYTER"))}
    environment["PATH"] += f"{os.pathsep}{Path(sys.executable).parent}"  # for mysqld

    def run(*command):
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-2000:]
        return result.stdout

    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    run(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", "venv")
    (wheel,) = tmp_path.glob("mysqllab-*.whl")
    run("venv/bin/python", "-m", "pip", "install", "--no-deps", "--ignore-installed", wheel)
    mysqllab = "venv/bin/mysqllab"

    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/00_environment.ipynb").write_text("edited")
    run(mysqllab, "init", "mine")
    assert (tmp_path / "mine/00_environment.ipynb").read_text() == "edited"
    assert {path.name for path in (tmp_path / "mine").iterdir()} == {
        path.name for path in ROOT.glob("notebooks/*.ipynb")
    }

    run(mysqllab, "run", "06", "--profile", "smoke", "--out", "out")
    assert "Published claims against this run" in (tmp_path / "out/index.html").read_text()
    code = (
        "import mysqllab.shipped as s, mysqllab as m; print(s.NOTEBOOKS, m.compare_runs(['reference', 'out']).answer())"
    )
    assert run("venv/bin/python", "-c", code).startswith(str(tmp_path / "venv"))
