"""Where the workbook's own notebooks and data are: inside the package in a wheel, and beside it in a checkout."""

import sys
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
INSTALLED = (_PACKAGE / "_shipped").is_dir()
_ROOT = _PACKAGE / "_shipped" if INSTALLED else _PACKAGE.parents[1]
NOTEBOOKS = _ROOT / "notebooks"
DATA = _ROOT / "data"
# As JUPYTER_PATH, so that python3 is this environment's kernel, whatever the user has installed under that name.
KERNELS = str(Path(sys.prefix, "share", "jupyter"))
