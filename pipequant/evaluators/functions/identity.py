"""Says when a function is still the one that a table's rows came from."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from types import FunctionType
from typing import Any

from pipequant.evaluators.serialization import digest
from pipequant.hashing import code_digest, is_users, named_globals

_TEXTS_PER_GLOBAL, _DEEPEST = 200, 3
_texts_from_runs: set[str] = set()
"""Those that a run in this process has added, as to a log or a cache."""


@dataclass(frozen=True)
class Identity:
    """It is taken before any call, and stored in the table."""

    name: str
    code: str
    """A digest of its code, and of the functions and constants that it names."""
    texts: tuple[str, ...]
    """A digest of each text, such as a prompt, in the global dicts and lists that it names."""
    lineage: str
    """What rows and outputs are filed under. It stays while the function is unchanged or vouched for."""
    version: str | None = None

    @classmethod
    def of(cls, function: Callable[..., Any]) -> Identity:
        code = digest(function)
        texts = sorted(_texts_named_by(function) - _texts_from_runs)
        inner = function.func if isinstance(function, partial) else function
        return cls(getattr(inner, "__name__", type(inner).__name__), code, tuple(texts), code)

    def is_edit_of(self, stored: Identity) -> bool:
        """A further text is no edit, so that a further prompt costs only its own rows."""
        return self.code != stored.code or not set(stored.texts) <= set(self.texts)

    def continuing(self, stored: Identity | None, version: str | None, may_be_edited: bool) -> Identity:
        """The stored lineage if the version is not a new one, and it is no edit or the version vouches for it."""
        if stored and (version is None or stored.version in (None, version)):
            is_vouched_for = version is not None and may_be_edited and self.name == stored.name
            if is_vouched_for or not self.is_edit_of(stored):
                return replace(self, lineage=stored.lineage, version=version or stored.version)
        return replace(self, lineage=digest([self.code, self.texts, version]), version=version)

    def excuse_new_texts(self, function: Callable[..., Any]) -> None:
        """Call this when the run has ended."""
        _texts_from_runs.update(_texts_named_by(function) - set(self.texts))


def _texts_named_by(function: Callable[..., Any]) -> set[str]:
    found, functions = set[str](), [getattr(function, "func", function)]
    for outer in functions:
        if isinstance(inner := inspect.unwrap(outer), FunctionType) and is_users(inner):
            for scope, name in named_globals(inner):
                if inspect.isroutine(value := scope[name]) and value not in functions:
                    functions.append(value)
                found.update(map(code_digest, islice(_texts_in(value, (name,)), _TEXTS_PER_GLOBAL)))
    return found


def _texts_in(value: object, place: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if isinstance(value, str):
        yield (*place, value)
    elif isinstance(value, dict | list | tuple) and len(place) <= _DEEPEST:
        entries = value.items() if isinstance(value, dict) else (("", part) for part in value)
        for key, part in list(islice(entries, _TEXTS_PER_GLOBAL)):
            yield from _texts_in(part, (*place, str(key)))
