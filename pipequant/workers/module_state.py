"""Makes the user's modules, which a new worker imports afresh, look as they do in the calling process.

Whatever the pipeline's code refers to in them is sent along and assigned. If that can't be done, the run stops.
"""

import inspect
import pickle
import pkgutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

from pipequant.errors import PipequantError
from pipequant.hashing import code_blocks, code_digest, is_users, named_globals
from pipequant.workers.parcels import is_importable, pickled

State = dict[tuple[str, str], tuple[bytes | None, str]]
"""By a module or `module:Class` and a name in it, the value's pickle if it has one, and its `_signature`."""


def state_of(code: Iterable[Any]) -> State:
    state: State = {}
    pending = list(code)
    seen = set()
    for thing in pending:
        for owner, name, value in _referred_to(thing):
            if (owner, name, id(value)) not in seen:
                seen.add((owner, name, id(value)))
                content, found = _pickled(value)
                pending += found
                if "<locals>" not in owner and is_importable(owner.partition(":")[0]):
                    state[owner, name] = content, _signature(value, content)
    return state


def assign(state: State) -> None:
    """In the worker."""
    for (owner_name, name), (content, signature) in state.items():
        owner = pkgutil.resolve_name(owner_name)
        if content and content != _pickled(vars(owner).get(name))[0]:
            with suppress(Exception):  # the comparison below then decides
                setattr(owner, name, pickle.loads(content))
        if _signature(vars(owner).get(name), content) != signature:
            raise PipequantError(
                f"{owner_name.replace(':', '.')}.{name} is not what a worker gets by importing it: it was set while "
                "Python ran and can't be sent, or its file was edited since. Restart Python, or pass jobs=1."
            )


def _referred_to(thing: Any) -> Iterator[tuple[str, str, Any]]:
    if isinstance(thing, ModuleType):  # `getattr` may ask it for any setting
        for name, value in list(vars(thing).items()):
            if isinstance(value, int | float | str | None) and not name.startswith("__"):
                yield thing.__name__, name, value
    elif isinstance(thing, type):
        for kind in filter(is_users, thing.__mro__):
            for name, value in list(vars(kind).items()):
                if not name.startswith("_") or isinstance(value, FunctionType):
                    yield f"{kind.__module__}:{kind.__qualname__}", name, value
    elif isinstance(function := inspect.unwrap(thing), FunctionType) and is_users(function):
        if function.__globals__.get(name := thing.__name__) is thing:
            yield thing.__module__, name, thing
        for scope, name in named_globals(function):
            yield scope.get("__name__", "__main__"), name, scope[name]


def _pickled(value: Any) -> tuple[bytes | None, tuple[Any, ...]]:
    with suppress(Exception):
        return pickled(value)
    return None, ()


def _signature(value: Any, content: bytes | None) -> str:
    """What a pickle does not settle: a function's code, as it is only named, and a value that has no pickle."""
    if isinstance(value, FunctionType):
        blocks = code_blocks(
            inspect.unwrap(value, stop=lambda outer: not inspect.isfunction(vars(outer)["__wrapped__"]))
        )
        constants = [
            constant for block in blocks for constant in block.co_consts if not isinstance(constant, CodeType)
        ]
        return code_digest([[(block.co_code, block.co_names) for block in blocks], constants])
    return code_digest(value) if content is None and isinstance(value, dict | list) else type(value).__name__
