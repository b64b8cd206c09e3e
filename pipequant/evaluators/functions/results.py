"""Turns what an objective returns or yields into the columns of a table's rows."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np

from pipequant.errors import PipequantError, Question
from pipequant.run.journal import is_array

EPOCH = "epoch"
UNNAMED = "__unnamed"
"""Among a result's columns, it says that the examples are known only by their places."""
_ID = re.compile(r"(?i)(.*[\W_])?q?id|example|index|query")
_OWN_COLUMNS = ("dataset", "fold", "fold_name", "configuration", "failure")


def read_result(value: Any, metric: str) -> dict[str, Any]:
    """Each column is one value, or one for each example in `fold_name`. `metric` names a result that has no name."""
    columns: dict[str, Any] = {}
    keys: dict[str, list[str] | None] = {}
    for name, entry in _entries(value, metric).items():
        if not isinstance(name, str) or not name or "__" in name or name.casefold() in _OWN_COLUMNS:
            raise PipequantError(
                f"A result can't be named {name!r}. Put scores per example under a name: {{'score': scores}}."
            )
        columns[name], keys[name] = _entry(name, entry)
    if not isinstance(next((columns[name] for name in columns if name != EPOCH), None), float | np.ndarray):
        raise PipequantError(
            f"It gave {' '.join(str(value).split())[:80]!r}. "
            "Return a number, or a dict whose first entry is the metric."
        )
    listed = {name: keys[name] for name in columns if is_array(columns[name])}
    return _aligned(columns, listed) if listed else columns


def _aligned(columns: dict[str, Any], keys: dict[str, list[str] | None]) -> dict[str, Any]:
    """`keys` has, for each column of many values, the examples' names if it gives any."""
    named = list(dict.fromkeys(chain.from_iterable(filter(None, keys.values()))))
    examples = named or list(map(str, range(len(columns[next(iter(keys))]))))
    for name, own in keys.items():
        if own and own != examples:
            aligned = list(map(dict(zip(own, columns[name], strict=True)).get, examples))
            columns[name] = np.array(aligned, float) if isinstance(columns[name], np.ndarray) else aligned
        elif len(columns[name]) != len(examples):
            raise PipequantError(
                f"{name!r} has {len(columns[name]):,} values for {len(examples):,} examples. "
                "Give one for each, or key them by the examples' names."
            )
    if isinstance(columns.get("seconds"), float):
        columns["seconds"] /= len(examples)
    return columns | {"fold_name": examples, UNNAMED: not named}


def stacked(results: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Several results, one below the other. An epoch that gives no number of its own counts from 1."""
    if len({"fold_name" in result for result in results}) != 1:
        raise PipequantError("Yield one result per epoch, with scores per example in all or in none.")
    epochs: list[dict[str, Any]] = [{EPOCH: number} | result for number, result in enumerate(results, 1)]
    marks = [epoch[EPOCH] for epoch in epochs]
    if not all(isinstance(mark, int | float) for mark in marks) or not (np.diff(marks) > 0).all():
        raise PipequantError(f"Its epochs are {str(marks)[:80]}. Yield numbers that rise.")
    sizes = [len(epoch.get("fold_name", [None])) for epoch in epochs]
    is_unnamed = any(epoch.get(UNNAMED) for epoch in epochs)
    if is_unnamed and len(set(sizes)) > 1:
        raise PipequantError("Its epochs have unequal numbers of scores. Key them by the examples' names.")
    columns: dict[str, Any] = {}
    for name in dict.fromkeys(chain.from_iterable(epochs)):
        parts: Iterable[tuple[Any, int]] = zip((epoch.get(name) for epoch in epochs), sizes, strict=True)
        values = [value for part, size in parts for value in (part if is_array(part) else [part] * size)]
        columns[name] = values if any(isinstance(value, str) for value in values) else np.array(values, float)
    return columns | {UNNAMED: is_unnamed}


def _entries(value: Any, metric: str) -> dict[Any, Any]:
    """By name, each number or sequence. A frame or a list of dicts has one row per example."""
    value = value._asdict() if hasattr(value, "_asdict") else value
    if isinstance(value, tuple):
        raise Question(
            f"The objective returned a tuple of {len(value)} values. If they are several results, return a dict such "
            "as {'loss': loss, 'seconds': time}. If they are one score per example, return a list."
        )
    if isinstance(value, Mapping) or hasattr(value, "columns"):
        entries = {name: value[name] for name in (value if isinstance(value, Mapping) else value.columns)}
    elif isinstance(value, list) and value and all(isinstance(row, Mapping) for row in value):
        entries = {
            name: [row.get(name) for row in value] for name in dict.fromkeys(chain.from_iterable(value))
        }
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
        labels[name] = [None if cell is None else str(cell) for cell in cells]
    scores = {name: entry for name, entry in entries.items() if name not in labels}
    if not (labels and scores):
        return entries
    key = next((name for name, cells in labels.items() if len(set(cells)) == len(cells)), None)
    metric, values = next(iter(scores.items()))
    if key is not None and np.shape(values) == (len(labels[key]),):
        names = labels.pop(key)
        scores[metric] = dict(zip(names, values, strict=True))
        # A Series would bring its row numbers as names.
        scores |= {name: entry.to_numpy() for name, entry in scores.items() if hasattr(entry, "iloc")}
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
    if values.ndim == 1 and values.dtype.kind in "OU" and any(isinstance(cell, str) for cell in values):
        return [None if cell is None else str(cell) for cell in values], keys
    try:
        numbers = values.astype(float)
    except (TypeError, ValueError):
        raise PipequantError(f"{name!r} is a {type(value).__name__}. Give numbers or text.") from None
    return numbers if numbers.ndim else float(numbers), keys
