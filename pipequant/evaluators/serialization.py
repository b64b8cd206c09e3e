"""Estimators and parameter values as plain JSON, and back. Nothing is pickled."""

import hashlib
import inspect
import json
import math
import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from pipequant.errors import PipequantError
from pipequant.evaluators.imports import find, name_of
from pipequant.hashing import code_digest, is_users

_LARGEST_ARRAY = 10_000
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_signature: Callable[[Any], inspect.Signature] = lru_cache(inspect.signature)

_unnamed: dict[str, Any] = {}
"""The user's code and objects that this process has encoded, by digest."""
_digest_before_run: dict[str, str] = {}


def encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) is list:
        return [encode(item) for item in value]
    if type(value) in _COLLECTIONS.values():
        return {
            type(value).__name__: encode(list(value) if type(value) is tuple else sorted(value, key=repr))
        }
    if type(value) is dict:
        return {"dict": [encode(list(pair)) for pair in value.items()]}
    if isinstance(value, slice | range):
        return {type(value).__name__: encode([value.start, value.stop, value.step])}
    if isinstance(value, partial):
        return {"partial": encode([value.func, value.args, value.keywords])}
    if _is_small_array(value):
        return {"array": encode(np.asarray(value).tolist()), "dtype": np.asarray(value).dtype.str}
    if (parameters := _parameters(value)) is not None:
        stored = {"use": _reference(type(value)), "parameters": {k: encode(v) for k, v in parameters.items()}}
        output = output_container(value)
        return stored | ({"output": output} if output else {})
    return _reference(value)


def output_container(estimator: object) -> str | None:
    """What `set_output` asked for. There is no public way to read it, and without it nothing breaks."""
    return getattr(estimator, "_sklearn_output_config", {}).get("transform")


def _is_small_array(value: Any) -> bool:
    if not isinstance(value, np.ndarray) and type(value).__name__ != "Index":
        return False
    return np.asarray(value).dtype.kind in "biufUO" and value.size <= _LARGEST_ARRAY


def _parameters(value: Any) -> dict[str, Any] | None:
    """The arguments that differ from their defaults, if they are all that is needed to make the object."""
    kind = type(value)
    if isinstance(value, type) or kind.__name__ == "FrozenEstimator":
        return None
    if not hasattr(value, "get_params") and not kind.__module__.startswith("sklearn."):
        return None
    declared = _signature(kind).parameters
    if hasattr(value, "get_params"):
        given = value.get_params(deep=False)
    elif all(hasattr(value, name) for name in declared):
        given = {name: getattr(value, name) for name in declared}
    else:
        return None
    return {
        name: argument
        for name, argument in sorted(given.items())
        if name not in declared or not is_default(argument, declared[name].default)
    }


def is_default(value: Any, default: Any) -> bool:
    return type(value) is type(default) and repr(value) == repr(default)


def _reference(thing: Any) -> dict[str, str]:
    name = name_of(thing)
    if name and not is_users(thing):
        return {"ref": name}
    code = code_digest(thing)
    code = _digest_before_run.get(code, code)
    _unnamed[code] = thing
    if name:
        return {"ref": name, "code": code}
    return {"unnamed": getattr(thing, "__name__", type(thing).__name__), "code": code}


def excuse_changes(encoded: Any) -> None:
    """What a run in this process has changed in code that was encoded before it, such as a counter, is no edit."""
    for code in re.findall(r'"code": "(\w+)"', json.dumps(encoded)):
        if code in _unnamed:
            _digest_before_run[code_digest(_unnamed[code])] = code


def decode(stored: Any) -> Any:
    """The inverse of `encode`, where that has met none of the user's code. It imports what `stored` names."""
    match stored:
        case None | int() | float() | str():
            return stored
        case list():
            return [decode(value) for value in stored]
        case {"use": kind, "parameters": parameters}:
            return _instance(decode(kind), parameters, stored.get("output"))
        case {"ref": name}:
            return find(name)
        case {"float": text}:
            return float(text)
        case {"array": values, "dtype": dtype}:
            return np.array(decode(values), dtype=dtype)
        case {"partial": parts}:
            function, arguments, keywords = decode(parts)
            return partial(function, *arguments, **keywords)
        case {"slice": parts} | {"range": parts}:
            return (slice if "slice" in stored else range)(*decode(parts))
    ((kind, items),) = stored.items()
    return (dict if kind == "dict" else _COLLECTIONS[kind])(decode(items))


def _instance(kind: Any, parameters: dict[str, Any], output: str | None) -> Any:
    if not isinstance(kind, type) or not (
        hasattr(kind, "get_params") or kind.__module__.startswith("sklearn.")
    ):
        raise PipequantError(
            f"The table's pipeline names {kind!r}, which is no estimator. Pass the pipeline."
        )
    made = kind(**{name: decode(value) for name, value in parameters.items()})
    return made.set_output(transform=output) if output else made


def has_users_code(stored: Any) -> bool:
    """Whether something that was encoded refers to code or objects that no library's version stands for."""
    return '"code": ' in json.dumps(stored)


def digest(value: Any) -> str:
    """Equal for equal definitions, in any process."""
    return hashlib.sha256(json.dumps(encode(value), sort_keys=True).encode()).hexdigest()[:16]


def label(value: Any) -> Any:
    """What stands for a value in a table: itself if it is simple, else text with no memory address in it."""
    if value is None or isinstance(value, bool | int | float | str | np.generic):
        return value
    return _text(encode(value))


def _text(stored: Any) -> str:
    match stored:
        case {"use": kind, "parameters": parameters}:
            return f"{_text(kind)}({', '.join(f'{k}={_text(v)}' for k, v in parameters.items())})"
        case {"ref": name} | {"unnamed": name}:
            return name.rpartition(".")[2] + (f"#{stored['code'][:6]}" if "code" in stored else "")
        case {"tuple": items}:
            return f"({', '.join(map(_text, items))}{',' if len(items) == 1 else ''})"
        case {"dict": pairs}:
            return "{" + ", ".join(f"{_text(key)}: {_text(entry)}" for key, entry in pairs) + "}"
        case {"float": text}:
            return text
        case {"array": items} | list(items):
            return f"[{', '.join(map(_text, items))}]" if isinstance(items, list) else _text(items)
        case dict():
            return "".join(f"{kind}({_text(items)[1:-1]})" for kind, items in stored.items())
    return repr(stored)
