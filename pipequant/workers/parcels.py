"""Objects packed once for all workers, together with the user's own code that workers can't import."""

import functools
import io
import os
import pickle
import site
import sys
import sysconfig
import uuid
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from pipequant.errors import PipequantError
from pipequant.hashing import is_users

# Not all of `sys.prefix`, which may be `/usr` or the user's own project.
_LIBRARY_FOLDERS = tuple(
    os.path.join(folder, "")
    for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
)
_CACHED_FUNCTION = type(functools.cache(len))


@dataclass(frozen=True)
class Parcel:
    """A worker unpacks it once and keeps the object for later calls."""

    key: str
    content: bytes
    code: tuple[Any, ...] = ()
    """The user's functions, classes and modules in it."""
    value: Any = None
    """In place of `content`, for the calling process: the object itself."""


def pack(value: object, *, remote: bool = False) -> Parcel:
    """`remote` says that the workers don't see this machine's files."""
    registered = cloudpickle.list_registry_pickle_by_value()
    carried = [module for module in _loose_modules(remote) if module.__name__ not in registered]
    for module in carried:
        cloudpickle.register_pickle_by_value(module)
    try:
        content, code = pickled(value)
        return Parcel(uuid.uuid4().hex, content, () if remote else code)
    except Exception as problem:
        raise PipequantError(
            f"The pipeline or the data can't be sent to the workers ({problem}). Make clients, connections, files "
            "and locks inside the function (or in `fit`), keep them in a module that you import, or pass jobs=1."
        ) from problem
    finally:
        for module in carried:
            cloudpickle.unregister_pickle_by_value(module)


def pack_plain(value: object) -> Parcel:
    """Quicker, for what holds none of the user's code."""
    return Parcel(uuid.uuid4().hex, pickle.dumps(value))


def pickled(value: object) -> tuple[bytes, tuple[Any, ...]]:
    """The pickle, and the user's code that it holds or names."""
    with io.BytesIO() as file:
        pickler = _Pickler(file)
        pickler.code = []
        pickler.dump(value)
        return file.getvalue(), tuple(pickler.code)


class _Pickler(cloudpickle.Pickler):
    code: list[Any]

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, FunctionType | type | ModuleType | _CACHED_FUNCTION) and is_users(thing):
            self.code.append(thing)
            # cloudpickle would only name it, and a worker has not run the notebook that defined it.
            if isinstance(thing, _CACHED_FUNCTION) and (
                "<locals>" in thing.__qualname__ or not is_importable(thing.__module__)
            ):
                return _cached, (thing.__wrapped__, thing.cache_parameters())
        return super().reducer_override(thing)


def _cached(function: FunctionType, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def is_importable(name: str) -> bool:
    """Whether a worker on this machine would get the module by importing it."""
    top = name.partition(".")[0]
    if top == "__main__" or name in cloudpickle.list_registry_pickle_by_value():
        return False
    specs = (finder.find_spec(top, None) for finder in sys.meta_path if hasattr(finder, "find_spec"))
    found = next(filter(None, specs), None)
    return found is not None and found.origin == getattr(sys.modules.get(top), "__file__", None)


def _loose_modules(remote: bool) -> list[ModuleType]:
    """Modules that are not installed and that a worker would not find by name."""
    loose = []
    for name, module in list(sys.modules.items()):
        file = (vars(module).get("__file__") or "") if type(module) is ModuleType else ""
        if not file.endswith(".py") or file.startswith(_LIBRARY_FOLDERS) or module.__name__ != name:
            continue
        if name.partition(".")[0] not in ("__main__", "pipequant") and (remote or not is_importable(name)):
            loose.append(module)
    return loose
