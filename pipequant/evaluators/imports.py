"""Finds classes and functions by their dotted names, and names them in turn."""

import importlib
import pickle
import sys
from typing import Any

from pipequant.errors import PipequantError, unknown


def find(dotted: str) -> Any:
    """The object with this name. If its module has no such name, the error gives the nearest that it has."""
    if dotted == "sklearn.impute.IterativeImputer":
        importlib.import_module("sklearn.experimental.enable_iterative_imputer")
    found, parts = None, dotted.split(".")
    for count, part in enumerate(parts, 1):
        name = ".".join(parts[:count])
        try:
            found = getattr(found, part) if hasattr(found, part) else importlib.import_module(name)
        except Exception as problem:
            if count > 1 and isinstance(problem, ModuleNotFoundError) and problem.name == name:
                names = getattr(found, "__all__", None) or [own for own in dir(found) if own[0] != "_"]
                raise unknown(f"name in {name.rpartition('.')[0]}:", part, names) from None
            raise PipequantError(
                f"Importing {name} failed with {type(problem).__name__}: {problem}. Give a full name, such as "
                "'sklearn.svm.SVC', from a module that works and is installed or lies beside the pipeline file."
            ) from problem
    return found


def name_of(thing: Any) -> str | None:
    """The shortest dotted name under which a class or function can be imported, if any."""
    name = getattr(thing, "__name__", None)
    if not isinstance(name, str):
        return None
    # Compiled functions may have no __module__.
    packages = pickle.whichmodule(thing, name).split(".")  # type: ignore[attr-defined]
    homes = [".".join(packages[:count]) for count in range(1, len(packages) + 1)]
    if packages[0] == "pipequant":
        homes.insert(0, importlib.import_module("pipequant.features").__name__)
    for home in homes:
        if getattr(sys.modules.get(home), name, None) is thing:
            return f"{home}.{name}"
    return None
