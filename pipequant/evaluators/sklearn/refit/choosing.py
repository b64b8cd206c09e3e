"""Finds the configuration that a user means: the best one, or the best that fits a path or some values."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import polars as pl

from pipequant.errors import PipequantError, unknown
from pipequant.space import Configuration, column_name
from pipequant.table.database import quoted
from pipequant.table.table import Table

Named = str | Mapping[str, Any] | None
"""A path, a configuration as pipequant prints it, or values by step, column or hyperparameter name."""

_CALL = re.compile(r"([^(]+)\((.*)\)")


def choose(table: Table, named: Named = None) -> dict[str, Any]:
    """The row of `table.scored` with the least validation error among those that fit `named`.

    A naive algorithm takes part only if it is named. The table holds one dataset.
    """
    if len(table.datasets) > 1:
        raise PipequantError(
            f"{table.stored.name} holds {len(table.datasets):,} datasets ({', '.join(table.datasets[:8])}"
            f"{', ...' * (len(table.datasets) > 8)}). Pick one with --dataset NAME (dataset= in Python)."
        )
    if re.match("(train|test)_", table.metric) and table.metric.partition("_")[2] in table.columns:
        raise PipequantError(
            f"A configuration is chosen on validation scores alone, never on {table.metric}. "
            f"Use --metric {table.metric.partition('_')[2]}."
        )
    if named:
        rows = _fitting(table, _parsed(table, named) if isinstance(named, str) else named)
    else:
        rows = table.query("FROM best_configs($errors)", errors=table.scored)
    if rows.is_empty():
        raise PipequantError(
            f"No configuration{' that fits ' + repr(named) if named else ''} has a score on every fold of "
            f"{table.stored.name}. `pipequant info` lists what it holds and what failed."
        )
    return rows.row(0, named=True)


def configuration_of(table: Table, row: Mapping[str, Any]) -> Configuration:
    """The row's algorithms and their own hyperparameters."""
    own = tuple(column_name(step, row[step], "") for step in table.steps)
    return {name: value for name, value in row.items() if name in table.steps or name.startswith(own)}


def _parsed(table: Table, text: str) -> dict[str, Any]:
    if "(" not in text and " / " not in text:
        return {step.name: step.algorithms[0].name for step in table.space.on_path(text).steps}
    parts = [each.strip() for each in text.split(" / " if " / " in text else "/")]
    if len(parts) != len(table.steps):
        raise PipequantError(f"{text!r} must name one algorithm for each of {', '.join(table.steps)}.")
    wanted = {}
    for step, part in zip(table.steps, parts, strict=True):
        call = _CALL.fullmatch(part)
        wanted[step] = call[1] if call else part
        # A comma separates two hyperparameters unless a bracket around it is still open.
        for pair in re.split(r",\s*(?=\w+=)(?![^(]*\))", call[2]) if call and call[2] else ():
            name, _, value = pair.partition("=")
            wanted[column_name(step, wanted[step], name.strip())] = value.strip()
    return wanted


def _fitting(table: Table, wanted: Mapping[str, Any]) -> pl.DataFrame:
    order = ", ".join(map(quoted, table.configuration_columns))
    rows = table.query(
        f"FROM query_table($errors) WHERE error IS NOT NULL ORDER BY error, {order}", errors=table.scored
    )
    free = dict(table.naive)
    for name in sorted(wanted, key=lambda name: name not in table.steps):
        column = _column(table, name, rows)
        if column not in table.steps:
            step, algorithm, _ = column.split("__", 2)
            rows = rows.filter(rows[step] == algorithm)
        free.pop(column.partition("__")[0], None)
        values = rows[column].unique().sort(nulls_last=True).to_list()
        same = [each for each in values if str(each) == str(wanted[name])]
        same = same or [each for each in values if _alike(each, wanted[name])]
        if values and not same:
            raise unknown(f"value of {column}:", wanted[name], map(str, values))
        rows = rows.filter(rows[column].eq_missing(same[0])) if same else rows
    return rows.filter(True, *(rows[step] != naive for step, naive in free.items()))


def _column(table: Table, name: str, rows: pl.DataFrame) -> str:
    """`name` in full, or as `svm.C` or `C` where that leaves no doubt among `rows`."""
    columns = table.configuration_columns
    if name in columns:
        return name
    found = [each for each in columns if each.endswith("__" + name.replace(".", "__"))]
    if not found:
        raise unknown("step or hyperparameter", name, columns)
    present = [each for each in found if (rows[each.split("__")[0]] == each.split("__")[1]).any()]
    if len(present) > 1:
        raise PipequantError(f"{name!r} could be {' or '.join(present)}. Name it in full.")
    return (present or found)[0]


def _alike(cell: object, typed: object) -> bool:
    try:
        return float(str(cell)) == float(str(typed))
    except ValueError:
        return str(cell).replace(" ", "").casefold() == str(typed).replace(" ", "").casefold()
