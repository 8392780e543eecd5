import ast
import sys
import tomllib
from importlib.metadata import packages_distributions, requires, version

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DECLARED = [Requirement(line) for line in PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dask"]]


def test_the_environment_is_within_the_declared_versions():
    assert not [str(own) for own in DECLARED if version(own.name) not in own.specifier]


def test_every_import_comes_with_a_declared_dependency():
    brought = [
        own for declared in DECLARED for own in map(Requirement, requires(declared.name) or ()) if not own.marker
    ]
    installed = {canonicalize_name(own.name) for own in DECLARED + brought}
    nodes = [node for path in ROOT.glob("lib/**/*.py") for node in ast.walk(ast.parse(path.read_text()))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    foreign = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"mysqllab"}
    homes = packages_distributions()
    assert foreign and not [name for name in foreign if not installed & set(map(canonicalize_name, homes[name]))]
