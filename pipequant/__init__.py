"""Which part of a machine-learning pipeline costs the most error, and how much of it travels downstream.

Each name loads its module on first use, so an analysis never pays for importing scikit-learn or SMAC.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_HOMES = {
    "Partial": "searching.searcher",
    "PipequantError": "errors",
    "Searcher": "searching.searcher",
    "Table": "table.table",
    "benchmark": "studies.benchmark",
    "best": "evaluation.winner",
    "demo": "reporting.demo",
    "diagnose": "studies.diagnosis",
    "ec": "analysis.contribution",
    "estimate": "studies.estimate",
    "figures": "reporting.charts",
    "grid": "evaluation.grid",
    "import_results": "table.importers",
    "importance": "analysis.importance",
    "info": "analysis.overview",
    "macros": "analysis.queries",
    "open_table": "table.reading",
    "predict": "evaluation.winner",
    "propagation": "analysis.contribution",
    "replay": "searching.replay",
    "report": "reporting.report",
    "search": "studies.search",
    "sql": "analysis.queries",
    "study": "studies.claims",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    pass


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pipequant' has no attribute {name!r}")
    return getattr(import_module(f"pipequant.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
