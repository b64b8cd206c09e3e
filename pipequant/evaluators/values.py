"""How a pipeline writes a parameter: a list or a range is searched, and any other value is fixed."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any, TypeGuard

import numpy as np

from pipequant.errors import PipequantError, check_known
from pipequant.evaluators.imports import find
from pipequant.evaluators.serialization import digest, label
from pipequant.notes import note
from pipequant.space import Range, Value, cell_for, cells

MAX_VALUES = 100_000
_RANGE_KEYS = ("low", "high", "log", "count")
_TAIL = 0.005
"""The share that is cut off a distribution's unbounded side."""


@dataclass(frozen=True)
class Searched:
    """A hyperparameter: where it is set, as a path for `set_params`, and its values or range."""

    path: str
    values: tuple[Any, ...] = ()
    range: Range | None = None

    @cached_property
    def by_cell(self) -> dict[Value, Any]:
        """The distinct values, each under what a table holds for it."""
        values: dict[Value, Any] = {}
        for cell, value in zip(cells(map(label, self.values)), self.values, strict=True):
            if cell in values and digest(values[cell]) != digest(value):
                raise PipequantError(f"Two values of {self.path} would both be stored as {cell}. Drop one.")
            values[cell] = value
        return values

    def value(self, cell: Value) -> Any:
        if self.range:
            return round(float(cell)) if self.range.integer else float(cell)  # type: ignore[arg-type]
        return self.by_cell[cell if cell in self.by_cell else cell_for(self.by_cell, cell, self.path)]

    def inside(self, name: str) -> Searched:
        return replace(self, path=f"{name}__{self.path}")

    @property
    def first(self) -> Any:
        return self.range.low if self.range else self.values[0]


@contextmanager
def located(place: str) -> Iterator[None]:
    """Say where in the pipeline an error lies, also one that an estimator raises as it is set up."""
    try:
        yield
    except PipequantError as problem:
        raise PipequantError(f"{place}: {problem}") from problem
    except Exception as problem:
        reason = str(problem).rstrip(".")
        raise PipequantError(
            f"{place}: {type(problem).__name__}: {reason}. Mend its definition."
        ) from problem


def signature_of(function: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):  # compiled functions may not say
        return None


def plain_value(value: Any, as_tuple: bool = False, build: Callable[[Any], Any] = dict) -> Any:
    """One value. A list becomes a tuple where the parameter's default is one; `build` takes a table with `use`."""
    match value:
        case str("None"):
            return None
        case list():
            return (tuple if as_tuple else list)(plain_value(item, build=build) for item in value)
        case {"value": literal}:
            return literal if isinstance(literal, str) else plain_value(literal, as_tuple, build)
        case {"ref": str(name)}:
            return find(name)
        case {"use": _}:
            return build(value)
        case dict():  # TOML's keys are text, but class weights go by the labels, which may be numbers
            return {
                int(k) if str(k).lstrip("-").isdecimal() else k: plain_value(v, build=build)
                for k, v in value.items()
            }
    return value


def searched_values(
    name: str, value: Any, default: Any = None, build: Callable[[Any], Any] = dict
) -> Searched | None:
    """The hyperparameter that a list, a range or a distribution stands for; None for a fixed value."""
    as_tuple = isinstance(default, tuple)
    if hasattr(value, "rvs"):
        return Searched(name, range=range_of(name, value))
    if isinstance(value, Mapping):
        return _range(name, value) if "low" in value or "high" in value else None
    if not isinstance(value, list | range | np.ndarray):
        return None
    if not 0 < len(value) <= MAX_VALUES:
        raise PipequantError(f"The list has {len(value):,} values. Give 1 to {MAX_VALUES:,}.")
    if as_tuple and len(value) == len(default) == 2 and all(map(_is_number, value)):
        raise PipequantError(f"A list is searched, and this takes pairs. Write [{list(value)}].")
    return Searched(name, tuple(plain_value(item, as_tuple, build) for item in value))


def _range(name: str, table: Mapping[str, Any]) -> Searched:
    check_known("key of a range:", _RANGE_KEYS, *table)
    low, high, log, count = (table.get(key) for key in _RANGE_KEYS)
    if not (_is_number(low) and _is_number(high) and low < high):
        raise PipequantError("A range needs two finite numbers, `low` below `high`.")
    if not isinstance(log, bool | None) or (log and low <= 0):
        raise PipequantError("`log` is true or false, and a logarithmic range needs `low` above 0.")
    integer = isinstance(low, int) and isinstance(high, int)
    if count is None:
        return Searched(name, range=Range(low, high, bool(log), integer))
    if type(count) is not int or not 2 <= count <= MAX_VALUES:
        raise PipequantError(f"`count` is {count!r}. Give a whole number from 2 to {MAX_VALUES:,}.")
    points = (np.geomspace if log else np.linspace)(low, high, count).tolist()
    return Searched(name, tuple(round(value) if integer else float(f"{value:.12g}") for value in points))


def range_of(name: str, distribution: Any) -> Range:
    """For one of SciPy's distributions, as RandomizedSearchCV takes them, a range that every searcher can draw from.

    Exact for uniform, loguniform and randint. Others keep their bulk, on the scale that centres their median.
    """
    ends = zip(distribution.support(), distribution.ppf([_TAIL, 1 - _TAIL]), strict=True)
    low, high = (float(end if math.isfinite(end) else inner) for end, inner in ends)
    if not (math.isfinite(low) and math.isfinite(high)):
        raise PipequantError(f"The distribution of {name!r} is not valid. Check its parameters.")
    family = getattr(distribution, "dist", distribution).name
    is_whole = hasattr(distribution, "pmf")
    if family in ("uniform", "randint", "loguniform", "reciprocal"):
        log = family in ("loguniform", "reciprocal")
    else:
        low = low if is_whole or low else float(distribution.ppf(_TAIL))
        geometric, arithmetic = distribution.cdf([math.sqrt(abs(low * high)), (low + high) / 2])
        log = bool(low > 0 and abs(geometric - 0.5) < abs(arithmetic - 0.5))
        scale = "a logarithmic" if log else "an even"
        note(f"{name} is searched from {low:.3g} to {high:.3g} on {scale} scale, in place of {family}.")
    return Range(int(low), int(high), log, True) if is_whole else Range(low, high, log)


def spanning(name: str, given: Sequence[Range | list[Any]]) -> Range:
    """One range for a parameter that several dictionaries give ranges or numbers."""
    ranges = [part for part in given if isinstance(part, Range)]
    ends = [end for part in given for end in ((part.low, part.high) if isinstance(part, Range) else part)]
    if not all(isinstance(end, Real) for end in ends):
        raise PipequantError(
            f"{name!r} is a distribution in one dictionary and no number in another. List its values."
        )
    integer = all(span.integer for span in ranges) and all(isinstance(end, Integral) for end in ends)
    return Range(min(ends), max(ends), all(span.log for span in ranges) and min(ends) > 0, integer)


def _is_number(value: Any) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
