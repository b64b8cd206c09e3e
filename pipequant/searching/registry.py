"""Finds a searcher from its name, from `module:Class`, or from the object that the user passed."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from pipequant.errors import PipequantError, unknown
from pipequant.searching.optuna_searcher import OptunaSearcher, PruningSearcher
from pipequant.searching.searcher import Searcher, Task

Factory = Callable[[Task], Searcher]
"""Builds the searcher of one run: a `Searcher` subclass, or a `functools.partial` that sets its options."""

SearcherSource = str | Factory | type
"""A built-in name, `module:Class`, a factory, or the class of one of Optuna's samplers or pruners.
By name those are `optuna:Sampler`, `optuna:Pruner` and `optuna:Sampler+Pruner`."""

BUILT_IN = {
    "grid": "pipequant.searching.baselines:GridSearcher",
    "random": "pipequant.searching.baselines:RandomSearcher",
    "uniform": "pipequant.searching.baselines:UniformSearcher",
    "smac": "pipequant.searching.smac_searcher:SmacSearcher",
    "tpe": "optuna.samplers:TPESampler",
    "evolution": "pipequant.searching.evolution:EvolutionSearcher",
    "halving": "pipequant.searching.halving:HalvingSearcher",
    "hyperband": "pipequant.searching.halving:HyperbandSearcher",
    "asha": "pipequant.searching.halving:AshaSearcher",
    "race": "pipequant.searching.race:RaceSearcher",
    "smac_mf": "pipequant.searching.smac_searcher:MultiFidelitySmacSearcher",
    "nsga2": "pipequant.searching.optuna_searcher:nsga2",
    "estimate": "pipequant.searching.estimating.estimator:EstimateSearcher",
}


def searcher_name(source: SearcherSource) -> str:
    """What the `searcher` column calls it."""
    if isinstance(source, str):
        return source.strip().casefold() if source.strip().casefold() in BUILT_IN else source.strip()
    if isinstance(source, partial):
        options = ", ".join(f"{name}={value!r}" for name, value in source.keywords.items())
        return f"{searcher_name(source.func)}({options})"
    return getattr(source, "__name__", type(source).__name__)


def find_searcher(source: SearcherSource) -> Factory:
    """The factory behind `source`. Optuna's classes come wrapped as a searcher; a pruner alone gets TPE."""
    if isinstance(source, str):
        name = searcher_name(source)
        if name.startswith("optuna:") and "Sampler+" in name:
            sampler, _, pruner = name.partition("+")
            return partial(PruningSearcher, sampler=_imported(sampler), pruner=_imported(f"optuna:{pruner}"))
        return find_searcher(_imported(name))
    kind, optuna = getattr(source, "func", source), sys.modules.get("optuna")
    bases = getattr(kind, "__mro__", ())
    if optuna and optuna.pruners.BasePruner in bases:
        return partial(PruningSearcher, sampler=optuna.samplers.TPESampler, pruner=source)
    if optuna and optuna.samplers.BaseSampler in bases:
        return partial(OptunaSearcher, sampler=source)
    if not callable(source) or (bases and Searcher not in bases):
        raise PipequantError(
            f"{searcher_name(source)} is no class of searchers. Derive it from pipequant.Searcher, and pass the "
            "class itself, or functools.partial(TheClass, option=value): each run builds its own."
        )
    return source


def called(function: Callable[..., Any], *arguments: object) -> Any:
    """Call a searcher's code. What it raises becomes one message with the line to mend, and stays its cause."""
    try:
        return function(*arguments)
    except PipequantError:
        raise
    except Exception as problem:
        code = getattr(function, "func", function)
        raise _raised(getattr(code, "__qualname__", "The searcher"), problem, code.__module__) from problem


def _raised(what: str, problem: Exception, module: str) -> PipequantError:
    places = [
        f" at {frame.f_code.co_filename}, line {line}"
        for frame, line in traceback.walk_tb(problem.__traceback__)
        if frame.f_globals.get("__name__") == module
    ]
    remedy = "Mend the searcher or its options."
    if isinstance(problem, ImportError):
        remedy = "Install it, or put it in the current folder."
    return PipequantError(
        f"{what} raised {type(problem).__name__}{''.join(places[-1:])}: {str(problem).rstrip('.')}. {remedy}"
    )


def asked_nothing(names: Iterable[str]) -> PipequantError:
    return PipequantError(f"{', '.join(names)} asked for nothing. Let ask() return a configuration.")


def default_budget(factory: Factory, size: int, patience: int) -> int:
    """One trial per configuration. A patient searcher would so be the grid again, and gets a typical run's."""
    kind = getattr(factory, "func", factory)
    if patience and getattr(kind, "patient", False) and not getattr(kind, "ends_by_itself", False):
        return min(size, 2 * patience)
    return size


def _imported(name: str) -> Any:
    module_name, colon, attribute = BUILT_IN.get(name, name).rpartition(":")
    file = Path(module_name)
    module_name = file.name.removesuffix(".py")
    if not (colon and module_name and attribute) or module_name.startswith("."):
        raise unknown("searcher", name, [*BUILT_IN, "optuna:Sampler", "optuna:Pruner", "module:Class"])
    if module_name == "optuna":
        module_name = "optuna.pruners" if "Prun" in attribute else "optuna.samplers"
    if name not in BUILT_IN and (folder := str(file.parent.resolve())) not in sys.path:
        sys.path.append(folder)  # a console script, unlike `python`, does not look even in the current one
    try:
        module = import_module(module_name)
    except Exception as problem:
        raise _raised(f"Importing {name}", problem, module_name) from problem
    if file.suffix == ".py" and file.exists() and not file.samefile(getattr(module, "__file__", None) or "."):
        raise PipequantError(f"Another module is called {module_name} already. Rename {file}.")
    if not hasattr(module, attribute):
        classes = (member for member in dir(module) if isinstance(getattr(module, member), type))
        raise unknown(f"class in {module_name}:", attribute, classes)
    return getattr(module, attribute)
