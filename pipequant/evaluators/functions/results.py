"""Turns what an objective returns or yields into the columns of a table's rows."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from pipequant.errors import PipequantError, Question

EPOCH = "epoch"
UNNAMED = "__unnamed"
"""Among a result's columns, it says that the examples are known only by their places."""
_ID = re.compile(r"(?i)(.*[\W_])?q?id|example|index|query")
_OWN_COLUMNS = ("dataset", "fold", "fold_name", "configuration", "failure")


@dataclass(frozen=True)
class Result:
    """One answer of the objective."""

    columns: dict[str, Any]
    """Each one value, or one for each of `examples`."""
    examples: list[str] | None
    is_named: bool = True


def read_result(value: Any, metric: str) -> Result:
    """`metric` names a result that has no name."""
    entries = _entries(value, metric)
    columns: dict[str, Any] = {}
    keys: dict[str, list[str] | None] = {}
    for name, entry in entries.items():
        if not isinstance(name, str) or not name or "__" in name or name.casefold() in _OWN_COLUMNS:
            raise PipequantError(
                f"A result can't be named {name!r}. Put scores per example under a name: {{'score': scores}}."
            )
        columns[name], keys[name] = _entry(name, entry)
    if not _is_numeric(next((columns[name] for name in columns if name != EPOCH), None)):
        raise PipequantError(
            f"It gave {' '.join(str(value).split())[:80]!r}. "
            "Return a number, or a dict whose first entry is the metric."
        )
    listed = [name for name, each in columns.items() if isinstance(each, np.ndarray | list)]
    if not listed:
        return Result(columns, None)
    return _aligned(columns, {name: keys[name] for name in listed})


def _aligned(columns: dict[str, Any], keys: dict[str, list[str] | None]) -> Result:
    """`keys` has, for each column of many values, the examples' names if it gives any."""
    listed = list(keys)
    named = [each for name in listed if (each := keys[name])]
    if all(each == named[0] for each in named[1:]):
        examples = named[0] if named else list(map(str, range(len(columns[listed[0]]))))
    else:
        examples = list(dict.fromkeys(key for each in named for key in each))
    for name in listed:
        if (own := keys[name]) and own != examples:
            found = dict(zip(own, columns[name], strict=True))
            aligned = [found.get(each) for each in examples]
            columns[name] = np.array(aligned, float) if _is_numeric(columns[name]) else aligned
        elif len(columns[name]) != len(examples):
            raise PipequantError(
                f"{name!r} has {len(columns[name]):,} values for {len(examples):,} examples. "
                "Give one for each, or key them by the examples' names."
            )
    return Result(columns, examples, bool(named))


def as_rows(result: Result, shared: Mapping[str, float]) -> dict[str, Any]:
    """The examples share the time and the money equally."""
    count = len(result.examples or [None])
    columns = {**shared, **result.columns}
    columns |= {name: columns[name] / count for name in shared if isinstance(columns[name], float)}
    return columns | ({"fold_name": result.examples, UNNAMED: not result.is_named} if result.examples else {})


def stacked(epochs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Several results of `as_rows`, one below the other. An epoch that gives no number of its own counts from 1."""
    if not epochs:
        raise PipequantError("It yielded nothing. Yield one result per epoch.")
    if len({"fold_name" in each for each in epochs}) > 1:
        raise PipequantError(
            "It yielded scores per example in some epochs only. Yield them in all, or in none."
        )
    epochs = [dict[str, Any]({EPOCH: number}) | each for number, each in enumerate(epochs, 1)]
    marks = [each[EPOCH] for each in epochs]
    if not all(isinstance(each, int | float) for each in marks) or not (np.diff(marks) > 0).all():
        raise PipequantError(f"Its epochs are {str(marks)[:80]}. Yield numbers that rise.")
    sizes = [len(each.get("fold_name", [None])) for each in epochs]
    is_unnamed = any(epoch.get(UNNAMED) for epoch in epochs)
    if is_unnamed and len(set(sizes)) > 1:
        raise PipequantError("Its epochs have unequal numbers of scores. Key them by the examples' names.")

    def values(name: str) -> Iterator[Any]:
        for each, size in zip(epochs, sizes, strict=True):
            value = each.get(name)
            yield from value if isinstance(value, np.ndarray | list) else [value] * size

    columns: dict[str, Any] = {
        name: list(values(name)) for name in dict.fromkeys(name for each in epochs for name in each)
    }
    for name, each in columns.items():
        if not any(isinstance(value, str) for value in each):
            columns[name] = np.array(each, float)
    return columns | {UNNAMED: is_unnamed}


def _entries(value: Any, metric: str) -> dict[Any, Any]:
    """By name, each number or sequence. A frame or a list of dicts has one row per example."""
    value = value._asdict() if hasattr(value, "_asdict") else value
    if isinstance(value, tuple):
        raise Question(
            f"The objective returned a tuple of {len(value)} values. If they are several results, return a dict such "
            "as {'loss': loss, 'seconds': time}. If they are one score per example, return a list.",
            (),
        )
    if isinstance(value, Mapping) or hasattr(value, "columns"):
        entries = {name: value[name] for name in (value if isinstance(value, Mapping) else value.columns)}
    elif isinstance(value, list) and value and all(isinstance(each, Mapping) for each in value):
        names = dict.fromkeys(name for each in value for name in each)
        entries = {name: [each.get(name) for each in value] for name in names}
    else:
        return {metric: value}
    entries = _metric_first(entries)
    if next((name for name in entries if name != EPOCH), None) == "seconds":
        return {metric: entries["seconds"]} | entries  # `seconds` is a cost, which the examples share
    return entries


def _metric_first(entries: dict[Any, Any]) -> dict[Any, Any]:
    """Columns of texts and ids ahead of the scores go behind them. The first that is distinct names the examples."""
    labels: dict[Any, list[Any]] = {}
    for name, entry in entries.items():
        cells = entry.to_list() if hasattr(entry, "to_list") else entry
        first = cells[0] if isinstance(cells, list | tuple | np.ndarray) and np.size(cells) > 1 else None
        if not (isinstance(first, str) or (isinstance(first, Integral) and _ID.fullmatch(str(name)))):
            break
        labels[name] = [None if each is None else str(each) for each in cells]
    scores = {name: entry for name, entry in entries.items() if name not in labels}
    if not (labels and scores):
        return entries
    key = next((name for name, cells in labels.items() if len(set(cells)) == len(cells)), None)
    metric, values = next(iter(scores.items()))
    if key is not None and np.shape(values) == (len(labels[key]),):
        names = labels.pop(key)
        scores[metric] = dict(zip(names, values, strict=True))
        # A Series would bring its row numbers as names.
        scores |= {name: each.to_numpy() for name, each in scores.items() if hasattr(each, "iloc")}
    return scores | labels


def _entry(name: str, value: Any) -> tuple[Any, list[str] | None]:
    """A number, a text, or an array of numbers or a list of texts with the examples' names if it has any."""
    keys = None
    if isinstance(value, Mapping) or hasattr(value, "iloc"):
        keys = list(map(str, value.keys()))
        if len(set(keys)) < len(keys):
            raise PipequantError(f"Two examples of {name!r} have one name. Give each its own.")
        value = list(value.values()) if isinstance(value, Mapping) else value.to_numpy()
    if value is None or isinstance(value, str):
        return value, None
    values = np.asarray(value.tolist() if hasattr(value, "requires_grad") else value)
    if values.ndim > 1 or not values.size:
        raise PipequantError(f"{name!r} has the shape {values.shape}. Give a number, or one per example.")
    if values.ndim == 1 and values.dtype.kind in "OU" and any(isinstance(each, str) for each in values):
        return [None if each is None else str(each) for each in values], keys
    try:
        numbers = values.astype(float)
    except (TypeError, ValueError):
        raise PipequantError(f"{name!r} is a {type(value).__name__}. Give numbers or text.") from None
    return numbers if numbers.ndim else float(numbers), keys


def _is_numeric(column: Any) -> bool:
    return isinstance(column, float | np.ndarray)
