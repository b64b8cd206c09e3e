"""A digest of the user's own code. It notices most edits at no cost; `run.verifying` looks for the rest."""

import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

_CONSTANT = bool | int | float | str | bytes | tuple | frozenset
_CODE = FunctionType | type | staticmethod | classmethod | property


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


def key_of(*parts: object) -> str:
    """A digest of texts, numbers and bytes."""
    return hashlib.blake2b(ascii(parts).encode(), digest_size=16).hexdigest()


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
    return _object_parts(thing)


def _object_parts(thing: Any) -> list[Any]:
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
    for block in code_blocks(function):
        constants = [constant for constant in block.co_consts if not isinstance(constant, CodeType)]
        named = [function.__globals__.get(name) for name in block.co_names]
        parts += [block.co_code, block.co_names]
        parts += [None if constant is function.__doc__ else constant for constant in constants]
        parts += [value for value in named if isinstance(value, _CONSTANT | _CODE)]
    if with_state:
        parts += [scope[name] for scope, name in named_globals(function)]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            parts.append(cell.cell_contents)
    return parts


def code_blocks(function: FunctionType) -> list[CodeType]:
    blocks = [function.__code__]
    for block in blocks:
        blocks += [constant for constant in block.co_consts if isinstance(constant, CodeType)]
    return blocks


def named_globals(function: FunctionType) -> Iterator[tuple[dict[str, Any], str]]:
    """Each name of its code, with its scope: its module, or a module of the user's that it uses or imports."""
    names = list(dict.fromkeys(name for block in code_blocks(function) for name in block.co_names))
    scopes = [function.__globals__]
    for scope in scopes:
        for name in names:
            if name in scope:
                yield scope, name
            module = scope.get(name, sys.modules.get(name))
            is_own = isinstance(module, ModuleType) and is_users(module)
            if is_own and all(vars(module) is not known for known in scopes):
                scopes.append(vars(module))


def _is_setting(name: str, value: Any) -> bool:
    return not name.startswith("_") and isinstance(value, _CONSTANT)
