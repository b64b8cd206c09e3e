"""A digest of a user's function, so that the cache never serves the features of an older version."""

import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

_INSTALLED = tuple(sysconfig.get_path(each) for each in ("stdlib", "platstdlib", "purelib", "platlib"))


def code_digest(function: Callable[..., Any]) -> str:
    """Covers the function, its arguments, the user's modules that it reaches and their packages' versions."""
    digest = hashlib.sha256(cloudpickle.dumps(function))
    while isinstance(function, partial):
        function = function.func
    for piece in _sources(inspect.getmodule(function), set()):
        digest.update(piece)
    return digest.hexdigest()[:32]


def _sources(module: ModuleType | None, seen: set[str]) -> Iterator[bytes]:
    if module is None or module.__name__ in seen:
        return
    seen.add(module.__name__)
    file = getattr(module, "__file__", None) or ""
    package = module.__name__.partition(".")[0]
    if package != "__main__" and (not file or file.startswith(_INSTALLED) or package == "pipequant"):
        yield f"{package} {getattr(sys.modules.get(package), '__version__', '')}".encode()
        return
    if package != "__main__" and Path(file).is_file():  # a script's or notebook's code is in the pickle
        yield Path(file).read_bytes()
    for value in list(vars(module).values()):
        if inspect.ismodule(value) or inspect.isfunction(value) or inspect.isclass(value):
            yield from _sources(inspect.getmodule(value), seen)
