"""A digest of the user's own code, so that rows are never reused after that code has changed."""

import hashlib
import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import joblib


def is_users(thing: Any) -> bool:
    """Whether a module, class or function comes from somewhere other than an installed library."""
    name = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None) or ""
    top = name.partition(".")[0]
    if top in ("", "pipequant") or top in sys.stdlib_module_names:
        return False
    return _is_users_file(getattr(sys.modules.get(top), "__file__", None) or "")


def _is_users_file(file: str) -> bool:
    return "site-packages" not in file and "dist-packages" not in file


def code_digest(thing: Any) -> str:
    """Follows a function or class into the user's helpers and constants. Comments and layout don't count."""
    return hashlib.sha256("\n".join(_facts(thing, set())).encode()).hexdigest()[:16]


def _facts(thing: Any, seen: set[int]) -> Iterator[str]:
    if isinstance(thing, staticmethod | classmethod | property):
        thing = thing.fget if isinstance(thing, property) else thing.__func__
    if callable(thing) and not isinstance(thing, type) and hasattr(thing, "__wrapped__"):
        yield from _facts(thing.__wrapped__, seen)
        if not inspect.isfunction(thing) or not _is_users_file(thing.__code__.co_filename):
            return  # a library's decorator, such as a cache or a compiler
    if isinstance(thing, FunctionType | type | ModuleType):
        yield thing.__name__
        if is_users(thing) and id(thing) not in seen:
            seen.add(id(thing))
            if isinstance(thing, FunctionType):
                yield from _function_facts(thing, seen)
            elif isinstance(thing, type):
                yield from _class_facts(thing, seen)
    elif isinstance(thing, list | tuple | dict):
        yield f"{type(thing).__name__} of {len(thing)}"
        for each in [*thing, *thing.values()] if isinstance(thing, dict) else thing:
            yield from _facts(each, seen)
    elif isinstance(thing, set | frozenset):
        yield repr(sorted(map(repr, thing)))
    elif thing is None or isinstance(thing, int | float | str | bytes):
        yield repr(thing)
    elif isinstance(thing, partial):
        yield from _facts([thing.func, thing.args, thing.keywords], seen)
    elif isinstance(thing, MethodType):
        yield from _facts([thing.__func__, thing.__self__], seen)
    else:
        yield from _object_facts(thing, seen)


def _object_facts(thing: Any, seen: set[int]) -> Iterator[str]:
    """A pickle only names the functions in it, so objects that may hold the user's are taken apart."""
    kind = type(thing)
    yield from _facts(kind, seen)
    if not hasattr(thing, "__dict__") or not (is_users(kind) or kind.__module__.startswith("sklearn.")):
        with suppress(Exception):  # a lock, an open file or a local function can't be pickled
            yield joblib.hash(thing)
            return
    if hasattr(thing, "__dict__") and id(thing) not in seen:
        seen.add(id(thing))
        yield from _facts(dict(sorted(vars(thing).items())), seen)


def _function_facts(function: FunctionType, seen: set[int]) -> Iterator[str]:
    blocks = list(_blocks(function.__code__))
    names = [name for block in blocks for name in block.co_names]
    for block in blocks:
        yield f"{block.co_code.hex()} {block.co_names}"
        constants = [each for each in block.co_consts if not isinstance(each, CodeType)]
        yield from _facts([None if each is function.__doc__ else each for each in constants], seen)
    yield from _facts([function.__defaults__, function.__kwdefaults__], seen)
    used = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            used[name] = cell.cell_contents
    source = _source(function)
    for name, value in used.items():
        if not _is_written(name, source):
            yield from _facts(value, seen)
        if isinstance(value, ModuleType) and is_users(value):
            yield from _facts([vars(value)[each] for each in names if each in vars(value)], seen)


def _class_facts(kind: type, seen: set[int]) -> Iterator[str]:
    yield from _facts(kind.__bases__, seen)
    source = "\n".join(_source(each) for each in vars(kind).values() if inspect.isfunction(each))
    for name, value in sorted(vars(kind).items()):
        is_code = isinstance(value, FunctionType | staticmethod | classmethod | property)
        is_constant = not name.startswith(("__", "_abc", "_sklearn", "set_")) and not _is_written(
            name, source
        )
        if is_code or is_constant:
            yield name
            yield from _facts(value, seen)


def _blocks(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _blocks(each)


def _source(function: FunctionType) -> str:
    try:
        return inspect.getsource(function)
    except OSError:
        return ""


def _is_written(name: str, source: str) -> bool:
    """Whether the code changes this variable: a cache or a counter is no part of a definition."""
    name = re.escape(name)
    assigned = rf"^\s*[\w.()]*\b{name}(\[.*\])?\s*[-+*]?= "
    return bool(re.search(rf"{assigned}|\b{name}\.(append|extend|add|update|setdefault)\(", source, re.M))
