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

SearcherSource = str | Factory | type | tuple[Any, Any]
"""A built-in name, `module:Class`, a factory, or Optuna's: the class of a sampler or a pruner, or a pair of them.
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
    if isinstance(source, tuple):
        return "+".join(map(searcher_name, source))
    if isinstance(source, partial):
        options = ", ".join(f"{name}={value!r}" for name, value in source.keywords.items())
        return f"{searcher_name(source.func)}({options})"
    return getattr(source, "__name__", type(source).__name__)


def find_searcher(source: SearcherSource) -> Factory:
    """The factory behind `source`. Optuna's classes come wrapped as a searcher; a pruner alone gets TPE."""
    found: Any = source
    if isinstance(source, str):
        name, plus, pruner = searcher_name(source).partition("+")
        paired = plus and name.startswith("optuna:")
        found = (
            (_imported(name), _imported(f"optuna:{pruner}")) if paired else _imported(name + plus + pruner)
        )
    if _optuna_role(found) == "pruner":
        found = _imported("tpe"), found
    if is_optuna_pair(found):
        return partial(PruningSearcher, sampler=found[0], pruner=found[1])
    if _optuna_role(found) == "sampler":
        return partial(OptunaSearcher, sampler=found)
    if isinstance(found, tuple):
        raise PipequantError(f"{searcher_name(source)} is no sampler with a pruner. Name the sampler first.")
    kind = found.func if isinstance(found, partial) else found
    if not callable(found):
        raise PipequantError(
            f"The searcher {searcher_name(source)} is not a class. Each run builds its own searcher, so pass "
            "the class itself, or functools.partial(TheClass, option=value)."
        )
    if isinstance(kind, type) and (not issubclass(kind, Searcher) or kind.__abstractmethods__):
        raise PipequantError(
            f"{kind.__name__} is not a searcher. Derive it from pipequant.Searcher and give it an ask method."
        )
    return found


def _optuna_role(found: Any) -> str | None:
    kind, optuna = getattr(found, "func", found), sys.modules.get("optuna")
    if not (optuna and isinstance(kind, type)):
        return None
    bases = {"sampler": optuna.samplers.BaseSampler, "pruner": optuna.pruners.BasePruner}
    return next((role for role, base in bases.items() if issubclass(kind, base)), None)


def is_optuna_pair(source: object) -> bool:
    return isinstance(source, tuple) and list(map(_optuna_role, source)) == ["sampler", "pruner"]


def called(function: Callable[..., Any], *arguments: object) -> Any:
    """Call a searcher's code. What it raises becomes one message with the line to mend, and stays its cause."""
    try:
        return function(*arguments)
    except PipequantError:
        raise
    except ModuleNotFoundError as problem:
        raise PipequantError(
            f"The searcher needs a module that is missing: {problem}. Install it."
        ) from problem
    except Exception as problem:
        owner = getattr(function, "__self__", None)
        name = (
            f"{type(owner).__name__}.{function.__name__}()"
            if isinstance(owner, Searcher)
            else f"{searcher_name(function)}(task)"
        )
        raise _raised(name, problem, getattr(function, "func", function).__module__) from problem


def _raised(what: str, problem: Exception, module: str) -> PipequantError:
    places = [
        f" at {frame.f_code.co_filename}, line {line}"
        for frame, line in traceback.walk_tb(problem.__traceback__)
        if frame.f_globals.get("__name__") == module
    ]
    return PipequantError(f"{what} raised {type(problem).__name__}{''.join(places[-1:])}: {problem}")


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
        problem = unknown("searcher", name, BUILT_IN)
        raise PipequantError(
            f"{problem} For others write optuna:SamplerName, optuna:PrunerName or module:Class."
        )
    if module_name == "optuna":
        module_name = "optuna.pruners" if "Prun" in attribute else "optuna.samplers"
    if name not in BUILT_IN and (folder := str(file.parent.resolve())) not in sys.path:
        sys.path.append(folder)  # a console script, unlike `python`, does not look even in the current one
    try:
        module = import_module(module_name)
    except (ImportError, SyntaxError) as problem:
        raise PipequantError(
            f"Can't import the searcher {name}: {problem}. Its module must be in the current folder, "
            "installed, or named by its file, and all that it imports must be installed."
        ) from problem
    except Exception as problem:
        raise _raised(f"Importing {name}", problem, module_name) from problem
    if file.suffix == ".py" and file.exists() and not file.samefile(getattr(module, "__file__", None) or "."):
        raise PipequantError(f"Another module is called {module_name} already. Rename {file}.")
    if not hasattr(module, attribute):
        classes = (member for member in dir(module) if isinstance(getattr(module, member), type))
        raise unknown(f"class in {module_name}:", attribute, classes)
    return getattr(module, attribute)
