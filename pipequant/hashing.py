"""A digest of the user's own code. It notices most edits at no cost; `run.verifying` looks for the rest."""

import ast
import hashlib
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

LIBRARY_FOLDERS = tuple(
    os.path.join(each, "")
    for each in (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
)
"""Not all of `sys.prefix`, which may be `/usr` or the user's own project."""
_MOST_ENTRIES = 200
_CONSTANT = bool | int | float | str | bytes | tuple | frozenset
_CODE = FunctionType | type | staticmethod | classmethod | property
_DATA = _CONSTANT | list | dict | set | partial

Global = tuple[str, str, Any]
"""A module's name, a name in it, and the value."""


def is_users(thing: Any) -> bool:
    """Whether a module, class or function comes from somewhere other than an installed library."""
    name = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None) or ""
    top = name.partition(".")[0]
    if top in ("", "pipequant") or top in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(top), "__file__", None) or ""
    return "site-packages" not in file and "dist-packages" not in file


def code_digest(thing: Any, with_state: bool = False) -> str:
    """Of a function, class or object: its code, the values bound to it, and the functions and constants it names.

    Comments and layout don't count. Global lists, dicts and objects may be caches, and count only `with_state`.
    """
    facts = "\n".join(_facts(thing, {}, with_state))
    return hashlib.sha256(facts.encode(errors="replace")).hexdigest()[:16]


def code_texts(thing: Any) -> set[str]:
    """The strings and paths that stand in the code and state which `code_digest` covers."""
    return {ast.literal_eval(each) for each in _facts(thing, {}, True) if each.startswith(("'", '"'))}


def state_digests(thing: Any) -> set[str]:
    """One for each of the code's `own_globals`, and for each entry of a small dict.

    So an edit takes a digest away, and a new entry does not.
    """
    found: set[str] = set()
    for _, name, value in own_globals(thing):
        if isinstance(value, dict) and len(value) <= _MOST_ENTRIES:
            found |= {code_digest((name, *entry), with_state=True) for entry in value.items()}
        else:
            found.add(code_digest((name, value), with_state=not isinstance(value, _CODE)))
    return found


def own_globals(thing: Any) -> Iterator[Global]:
    """The code and data that the user's code refers to, through its helpers too.

    A library's object, such as a client or a model, is left out: it may pickle differently in every process.
    """
    pending, seen = [thing], dict[int, Any]()
    for each in pending:
        before = len(seen)
        list(_facts(each, seen, False))
        functions = [one for _, one in list(seen.values())[before:] if isinstance(one, FunctionType)]
        for module, name, value in (found for one in functions for found in _globals(one)):
            if isinstance(value, _CODE):
                pending.append(value)
            if isinstance(value, _CODE | _DATA) or is_users(type(value)) or hasattr(type(value), "shape"):
                yield module, name, value


def _facts(thing: Any, seen: dict[int, Any], with_state: bool) -> Iterator[str]:
    if thing is None or isinstance(thing, int | float | str | bytes):
        yield repr(thing)
    elif isinstance(thing, set | frozenset):
        yield repr(sorted(map(code_digest, thing)))
    elif isinstance(thing, ModuleType) or (isinstance(thing, FunctionType | type) and not is_users(thing)):
        yield f"{str(getattr(thing, '__module__', '')).partition('.')[0]}.{thing.__name__}"
    elif id(thing) not in seen or isinstance(thing, tuple):
        seen.setdefault(id(thing), (len(seen), thing))
        yield getattr(thing if isinstance(thing, FunctionType | type) else type(thing), "__name__", "")
        for part in _parts(thing, with_state):
            yield from _facts(part, seen, with_state)
        yield "end"
    elif not isinstance(thing, _CODE):
        yield f"again {seen[id(thing)][0]}"


def _parts(thing: Any, with_state: bool) -> list[Any]:
    match thing:
        case list() | tuple():
            return list(thing)
        case dict():
            return [*thing, *thing.values()]
        case PurePath():
            return [str(thing)]
        case partial():
            return [thing.func, thing.args, thing.keywords]
        case MethodType():
            return [thing.__func__, thing.__self__]
        case property():
            return [thing.fget]
        case FunctionType():
            return _function_parts(thing, with_state)
        case type():
            own = {k: v for k, v in vars(thing).items() if isinstance(v, _CODE) or _is_setting(k, v)}
            return [thing.__bases__, sorted(own.items())]
    if (torch := sys.modules.get("torch")) and isinstance(thing, torch.Tensor) and not thing.is_sparse:
        content = thing.detach().cpu().contiguous().view(-1).view(torch.uint8)  # its pickle holds an address
        return [str(thing.dtype), tuple(thing.shape), hashlib.sha256(content.numpy()).hexdigest()]
    if torch and isinstance(thing, torch.nn.Module):
        return [type(thing), vars(thing)]
    if hasattr(thing, "__dict__") and (callable(thing) or isinstance(thing, classmethod)):
        with suppress(AttributeError):
            return [thing.__wrapped__]
    if hasattr(thing, "__dict__") and (is_users(type(thing)) or hasattr(thing, "get_params")):
        return [type(thing), sorted(vars(thing).items())]  # a pickle would only name the functions in it
    import joblib

    with suppress(Exception):  # a lock, an open file or a local function can't be pickled
        return [joblib.hash(thing)]
    return [getattr(thing, "__dict__", None)]


def _function_parts(function: FunctionType, with_state: bool) -> list[Any]:
    parts: list[Any] = [function.__defaults__, function.__kwdefaults__]
    for block in _blocks(function):
        constants = [each for each in block.co_consts if not isinstance(each, CodeType)]
        named = [function.__globals__.get(name) for name in block.co_names]
        parts += [block.co_code, block.co_names]
        parts += [None if each is function.__doc__ else each for each in constants]
        parts += [each for each in named if isinstance(each, _CONSTANT | _CODE)]
    if with_state:
        parts += [each for *_, each in _globals(function)]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            parts.append(cell.cell_contents)
    return parts


def _blocks(function: FunctionType) -> list[CodeType]:
    blocks = [function.__code__]
    for block in blocks:
        blocks += [each for each in block.co_consts if isinstance(each, CodeType)]
    return blocks


def _globals(function: FunctionType) -> list[Global]:
    """What its names stand for in its module, and in the user's modules that it names: `prompts.SHORT`."""
    names = list(dict.fromkeys(name for block in _blocks(function) for name in block.co_names))
    found, scopes = [], [function.__globals__]
    for scope in scopes:
        for name in filter(scope.__contains__, names):
            found.append((scope.get("__name__", ""), name, each := scope[name]))
            if (
                isinstance(each, ModuleType)
                and is_users(each)
                and all(vars(each) is not one for one in scopes)
            ):
                scopes.append(vars(each))
    return found


def _is_setting(name: str, value: Any) -> bool:
    return not name.startswith("_") and isinstance(value, _CONSTANT)
