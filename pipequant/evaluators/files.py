"""Finds and reads pipeline files, with the modules beside them."""

import importlib
import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cloudpickle

from pipequant.errors import PipequantError, unknown
from pipequant.evaluators.values import located
from pipequant.resources import shipped
from pipequant.table.text import as_utf8

_beside: set[str] = set()
"""The modules that were imported from the folder of a pipeline file."""


def find_file(source: str | Path) -> Path:
    """A path, or the name of a pipeline that ships with the package."""
    path = Path(source).expanduser()
    built_in = {file.stem: file for file in sorted(shipped("data").glob("*.toml"))}
    if path.is_file():
        return path.resolve()
    if str(source).casefold() in built_in:
        return built_in[str(source).casefold()]
    raise unknown("pipeline file or built-in pipeline", str(source), built_in)


@contextmanager
def read_file(path: Path) -> Iterator[dict[str, Any]]:
    """Its tables. Meanwhile, names may refer to the modules beside it, and errors name the file."""
    raw = path.read_bytes()
    try:
        tables = tomllib.loads("\n".join((as_utf8(raw) or raw).decode("utf-8-sig").splitlines()))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as problem:
        raise PipequantError(
            f'{path} is not valid TOML: {problem}. Text and "None" stand in straight quotes, true and false are '
            "in lower case, and no-break spaces must be retyped. Name the pipeline first and the data second."
        ) from problem
    with located(path.name), _modules_in(path.parent):
        yield tables


@contextmanager
def _modules_in(folder: Path) -> Iterator[None]:
    """They are read afresh, and travel to workers by value."""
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
            file = Path(getattr(sys.modules[name], "__file__", None) or "")
            top = folder / name.partition(".")[0]
            if top.name != "pipequant" and (file == top.with_suffix(".py") or file.is_relative_to(top)):
                _beside.add(name)
                cloudpickle.register_pickle_by_value(sys.modules[name])
