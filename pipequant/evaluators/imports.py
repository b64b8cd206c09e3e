"""Finds classes and functions by their dotted names, and names them in turn."""

import importlib
import pickle
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import cloudpickle

from pipequant.errors import PipequantError, unknown

_beside: set[str] = set()
"""The modules that were imported from the folder of a pipeline file."""


@contextmanager
def modules_in(folder: Path | None) -> Iterator[None]:
    """Let names refer to the modules in a folder. They are read afresh, and travel to workers by value."""
    if folder is None:
        yield
        return
    for name in _beside:
        sys.modules.pop(name, None)
    _beside.clear()
    known, cached = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True  # bytecode goes stale when a file is edited within the second
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.dont_write_bytecode = cached
        sys.path.remove(str(folder))
        for name in set(sys.modules) - known:
            file, top = getattr(sys.modules[name], "__file__", None), folder / name.partition(".")[0]
            if file and top != Path(__file__).parents[2] and _lies_at(Path(file), top):
                _beside.add(name)
                cloudpickle.register_pickle_by_value(sys.modules[name])


def _lies_at(file: Path, top: Path) -> bool:
    return file == top.with_suffix(".py") or file.is_relative_to(top)


def find(dotted: str) -> Any:
    """The object with this name. If there is none, the error gives the nearest name that exists."""
    first, *rest = parts = dotted.strip().split(".")
    if not rest or not all(part.isidentifier() for part in parts):
        raise PipequantError(
            f"{dotted!r} is not a full name such as 'sklearn.svm.SVC'.{_in_scikit_learn(parts[-1])}"
        )
    found = _module(first)
    if found is None:
        installed = [*(module.name for module in pkgutil.iter_modules()), *sys.builtin_module_names]
        nearest = get_close_matches(first, installed, n=1, cutoff=0.75)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise PipequantError(
            f"There is no module {first!r} for {dotted!r}.{hint} "
            f"Install its package, or put {first}.py beside the pipeline file."
        )
    for index, part in enumerate(rest, 1):
        owner = ".".join(parts[:index])
        inner = _attribute(found, part, owner)
        if inner is None and hasattr(found, "__path__"):
            inner = _module(f"{owner}.{part}")
        if inner is None:
            names = getattr(found, "__all__", None) or [name for name in dir(found) if name[0] != "_"]
            elsewhere = _in_scikit_learn(part, exact=True) if first == "sklearn" else ""
            if elsewhere:
                raise PipequantError(f"{owner} has no {part!r}.{elsewhere}")
            raise unknown(f"name in {owner}:", part, names)
        found = inner
    return found


def _attribute(owner: Any, name: str, owner_name: str) -> Any:
    try:
        return getattr(owner, name, None)
    except ImportError as problem:  # scikit-learn guards its experimental estimators in this way
        if not owner_name.startswith("sklearn.impute"):
            raise PipequantError(f"Importing {owner_name}.{name} failed: {problem}") from problem
        importlib.import_module("sklearn.experimental.enable_iterative_imputer")
        return getattr(owner, name)


def _module(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except Exception as problem:
        if isinstance(problem, ModuleNotFoundError) and problem.name == name:
            return None
        raise PipequantError(
            f"Importing {name} failed with {type(problem).__name__}: {problem}. Mend or install that module."
        ) from problem


def _in_scikit_learn(name: str, exact: bool = False) -> str:
    from sklearn.utils import all_estimators

    classes = {title.casefold(): kind for title, kind in all_estimators()}
    nearest = get_close_matches(name.casefold(), classes, n=1, cutoff=1 if exact else 0.7)
    return f" Did you mean {name_of(classes[nearest[0]])!r}?" if nearest else ""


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
