"""The notebooks read as essays: short cells, in plain Python."""

import ast

import nbformat
import pytest
from support import ROOT

LONGEST_CELL = 15


def is_flag(node):
    is_bool = isinstance(node, ast.Call) and ast.unparse(node.func) == "bool"
    return is_bool or isinstance(node, ast.Compare)


def faults(source):
    tree = ast.parse(source)
    if len(source.splitlines()) > LONGEST_CELL:
        yield "split it"
    if isinstance(last := tree.body[-1], ast.Expr) and isinstance(last.value, ast.IfExp):
        yield "choose the output with an if statement"
    for node in ast.walk(tree):
        if isinstance(node, ast.Assert):
            yield "use require, as assert vanishes under python -O"
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult) and any(map(is_flag, [node.left, node.right])):
            yield "use a conditional, not a product with a flag"
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div) and ast.unparse(node.right) == "m.work":
            yield "use per_unit"
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "Lab.open":
            yield "use Lab.here"


@pytest.mark.parametrize(
    "source",
    ["x = 1\n" * 16, "x if y else None", "assert x", "'s' * (n > 1)", "[x] * bool(y)", "m.x / m.work", "Lab.open(x)"],
)
def test_each_fault_is_seen(source):
    assert len(list(faults(source))) == 1


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/[0-9]*.ipynb")), ids=lambda path: path.stem)
def test_cells_are_short_and_plain(path):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    sources = [cell.source for cell in cells if "parameters" not in cell.metadata.get("tags", ())]
    assert [(source.partition("\n")[0], fault) for source in sources for fault in faults(source)] == []
    assert sum(f'lab = Lab.here("{path.stem}")' in source for source in sources) == 1
