"""The notebooks, and the parameters that each takes, read without running any."""

import ast
import json
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mysqllab.batch.parameters import Parameter
from mysqllab.errors import BadInput, unknown
from mysqllab.servers.options import Footprint
from mysqllab.shipped import NOTEBOOKS

COMPARISON = NOTEBOOKS / "compare_runs.ipynb"


@dataclass(frozen=True)
class Notebook:
    path: Path
    question: str
    parameters: dict[str, Parameter]
    footprint_source: str

    @property
    def name(self) -> str:
        return self.path.stem

    def defaults(self) -> dict[str, Any]:
        return {name: parameter.default for name, parameter in self.parameters.items()}

    def footprint(self, values: dict[str, Any]) -> Footprint:
        """Run the cell tagged `footprint`, which is arithmetic on the parameters."""
        scope = self.defaults() | values
        try:
            exec(self.footprint_source, scope)
        except Exception as error:
            problem = f"the footprint cell may use parameters only, and failed: {error!r}"
            raise BadInput(f"{self.name}: {problem}") from None
        return Footprint.check(scope.get("footprint"), "footprint")


def read(path: Path) -> Notebook:
    """Read a notebook as plain JSON, since nbformat would take a second to import."""
    try:
        cells = json.loads(path.read_bytes())["cells"]
        source, metadata = _tagged_cell(cells, "parameters")
        files = dict(metadata.get("files", {}))
        mappings = list(metadata.get("mappings", []))
        footprint_source, _ = _tagged_cell(cells, "footprint")
        question = _title(cells) or path.stem
    except Exception as error:  # A damaged file can lead to any error.
        cause = str(error)[:80]
        raise BadInput(f"{path} cannot be read as a notebook ({cause}). Name an .ipynb file.") from None
    try:
        parameters = {
            name: Parameter(name, default, comment, files.get(name, ""), name in mappings)
            for name, default, comment in _assignments(source)
        }
    except (SyntaxError, ValueError):
        problem = "the parameters cell may hold literal values only. Compute others in a later cell."
        raise BadInput(f"{path.stem}: {problem}") from None
    return Notebook(path.absolute(), question, parameters, footprint_source)


def _tagged_cell(cells: list[Any], tag: str) -> tuple[str, dict[str, Any]]:
    """Return the source and the metadata of the first cell with this tag, or empty ones."""
    for cell in cells:
        if tag in cell["metadata"].get("tags", ()):
            return "".join(cell["source"]), cell["metadata"]
    return "", {}


def _title(cells: list[Any]) -> str | None:
    for cell in cells:
        heading = re.match(r"# (.+)", "".join(cell["source"]))
        if heading and cell["cell_type"] == "markdown":
            return heading[1]
    return None


def _assignments(source: str) -> Iterator[tuple[str, Any, str]]:
    """Yield the name, the literal value and the comment of each assignment."""
    lines = source.splitlines()
    for node in ast.parse(source).body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            comment = lines[node.lineno - 1].partition("  # ")[2].strip()
            yield ast.unparse(target), ast.literal_eval(node.value), comment


def numbered() -> list[Path]:
    """Return the shipped notebooks that ask a question, in order."""
    return sorted(NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))


def find(given: str) -> Notebook:
    """Find a notebook by its number, its name or its path."""
    if Path(given).is_file():
        return read(Path(given))
    if given == COMPARISON.stem:
        raise BadInput("compare_runs measures nothing. Run it as: compare DIR DIR --out DIR")
    for path in numbered():
        number, _, name = path.stem.partition("_")
        if given.zfill(2) in (number, name, path.stem, path.name):
            return read(path)
    raise unknown("notebook", given, (path.stem for path in numbered()))


def copy_all(folder: Path) -> Iterator[str]:
    """Copy the notebooks into a folder, leaving any that is there already. Yields a line for each."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path in sorted(NOTEBOOKS.glob("*.ipynb")):
            if (folder / path.name).exists(follow_symlinks=False):
                yield f"Kept your {path.name}"
            else:
                shutil.copyfile(path, folder / path.name)
                yield f"Copied {path.name}"
    except OSError as error:
        advice = "Name a folder that you can write to."
        raise BadInput(f"Cannot write to {folder} ({error.strerror}). {advice}") from None
