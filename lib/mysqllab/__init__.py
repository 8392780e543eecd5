"""Ask MySQL performance questions of your own server. The names below are the whole public surface."""

from importlib import import_module
from typing import Any

# Loaded on first use: the command line and the clean-up process should not wait for pandas.
_HOMES = {
    "Lab": "lab.lab",
    "Case": "workloads.case",
    "require": "workloads.case",
    "Clients": "workloads.clients.driver",
    "Work": "workloads.clients.work",
    "Rows": "data.rows",
    "column": "data",
    "example_shop": "inputs.example",
    "answer": "views.text",
    "decide": "views.decision",
    "say": "views.text",
    "chart": "views.charts",
    "table": "views.tables",
    "sustained": "views.long_run",
    "forecast": "views.forecast",
    "open_run": "studies.runs.folder",
    "compare_runs": "studies.runs.comparison",
    "LabError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
