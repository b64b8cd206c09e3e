"""Finds the configuration that a user means: the best one, or the best that fits a path or some values."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import polars as pl

from pipequant.errors import PipequantError, unknown
from pipequant.space import Configuration, cell_for, column_name, columns_named, describe, split_column
from pipequant.table.database import quoted
from pipequant.table.predictions.scoring import Rescored
from pipequant.table.table import Table

Named = str | Mapping[str, Any] | None
"""An algorithm, a path, a configuration or its id, or values by step or hyperparameter: a dict, or `C=1,...`."""

_ASSIGNED = re.compile(r"[^(/=]+=")
_CALL = re.compile(r"([^(]+)\((.*)\)")


def choose(table: Table, named: Named = None) -> dict[str, Any]:
    """The row of `table.scored` with the least validation error among those that fit `named`."""
    return best_row(table, named).select("dataset", *table.configuration_columns, "error").row(0, named=True)


def best_row(table: Table, named: Named = None) -> pl.DataFrame:
    """The same, as `matching` gives it."""
    only_dataset(table)
    prefix, _, validated = table.metric.partition("_")
    if prefix in ("train", "test") and (validated in table.columns or isinstance(table.stored, Rescored)):
        raise PipequantError(
            f"A configuration is chosen on validation scores alone, never on {table.metric}. "
            f"Use --metric {validated}."
        )
    return matching(table, named).head(1)


def only_dataset(table: Table) -> str:
    if len(table.datasets) > 1:
        raise PipequantError(
            f"{table.stored.name} holds {len(table.datasets):,} datasets ({', '.join(table.datasets[:8])}"
            f"{', ...' * (len(table.datasets) > 8)}). Pick one with --dataset NAME (dataset= in Python)."
        )
    return table.datasets[0]


def key_of(table: Table) -> str:
    """SQL for a number that names a row's configuration, in any table of this layout."""
    return f"hash({', '.join(map(quoted, table.configuration_columns))})"


def matching(table: Table, named: Named = None, *, among: str | None = None) -> pl.DataFrame:
    """The configurations that fit `named` and have an `error`, by dataset and the best first.

    Each has its `__key` and, if the table has one, its `configuration` id. Ties fall as in `best_configs`.
    `among` is SQL for a part of `table.scored` to keep to.
    """
    if table.metadata.is_runs:
        raise PipequantError(
            f"{table.stored.name} holds searchers' runs. Name the table that they were run on."
        )
    key, columns = key_of(table), ", ".join(map(quoted, table.configuration_columns))
    naive = f"naive_count([{', '.join(f'{quoted(step)}::VARCHAR' for step in table.steps)}])"
    rows = f"SELECT dataset, {columns}, error, {key} AS __key FROM {among or table.scored}"
    if table.columns.get("configuration") == "VARCHAR" and "configuration" not in table.steps:
        ids = f"SELECT {key} AS __key, min(configuration) AS configuration FROM results GROUP BY ALL"
        rows = f"FROM ({rows}) JOIN ({ids}) USING (__key)"
    found = table.query(f"FROM ({rows}) ORDER BY dataset, error, {naive}, {columns}")
    if isinstance(named, str) and "configuration" in found.columns and named in found["configuration"]:
        found = found.filter(configuration=named)
    elif named:
        found = _fitting(table, found, _parsed(table, named) if isinstance(named, str) else named)
    if not found["error"].count():
        raise PipequantError(
            f"No configuration{' that fits ' + repr(named) if named else ''} has a score on enough folds of "
            f"{table.stored.name}.{_lacking(table, found)} `pipequant info` lists what it holds and what failed."
        )
    return found.drop_nulls("error")


def missing_scores(table: Table) -> pl.DataFrame:
    """Per `dataset` and `__key`: on how many of the dataset's `folds` the configuration's score is `missing`."""
    fold, metric = "fold" if table.has_folds else "0", f"{quoted(table.metric)}::DOUBLE"
    return table.query(f"""
        SELECT dataset, {key_of(table)} AS __key, __folds AS folds,
            __folds - count(*) FILTER (isfinite({metric})) AS missing
        FROM {table.scores}
        JOIN (SELECT dataset, count(DISTINCT {fold}) AS __folds FROM {table.scores} GROUP BY ALL) USING (dataset)
        GROUP BY dataset, __key, __folds
    """)


def _lacking(table: Table, rows: pl.DataFrame) -> str:
    gaps = missing_scores(table).join(rows, on=["dataset", "__key"], how="semi").sort("missing")
    if gaps.is_empty():
        return ""
    return f" The most complete one lacks {gaps['missing'][0]:,} of {gaps['folds'][0]:,}."


def descriptions(table: Table, rows: pl.DataFrame) -> pl.Series:
    """Each row's configuration as pipequant prints it."""
    parts = []
    for step in table.steps:
        own = rows.select(table.columns_of(step))
        settings = own.unique()
        texts = pl.Series(
            "__text", [describe([step], row) for row in settings.iter_rows(named=True)], pl.String
        )
        joined = own.join(
            settings.with_columns(texts), on=own.columns, nulls_equal=True, maintain_order="left"
        )
        parts.append(joined["__text"].alias(step))
    return pl.select(pl.concat_str(parts, separator=" / ").alias("description")).to_series()


def configuration_of(table: Table, row: Mapping[str, Any]) -> Configuration:
    """The row's algorithms and their own hyperparameters."""
    own = tuple(column_name(step, row[step], "") for step in table.steps)
    return {name: value for name, value in row.items() if name in table.steps or name.startswith(own)}


def _parsed(table: Table, text: str) -> dict[str, Any]:
    algorithms = [each.name for step in table.space.steps for each in step.algorithms]
    if text not in algorithms and text.lower() in algorithms:  # a class's name, as in SVC
        text = text.lower()
    steps = [step.name for step in table.space.steps if text in (each.name for each in step.algorithms)]
    if len(steps) > 1:
        raise PipequantError(f"{text!r} is in several steps. Write {steps[0]}={text} or {steps[1]}={text}.")
    if steps:
        return {steps[0]: text}
    if _ASSIGNED.match(text):
        return {name.strip(): value.strip() for name, _, value in _pairs(text)}
    if "/" not in text and "(" not in text:
        raise unknown("algorithm or configuration", text, algorithms)
    if "(" not in text and " / " not in text:
        return {step.name: step.algorithms[0].name for step in table.space.on_path(text).steps}
    parts = [each.strip() for each in text.split(" / " if " / " in text else "/")]
    if len(parts) != len(table.steps):
        raise PipequantError(f"{text!r} must name one algorithm for each of {', '.join(table.steps)}.")
    wanted = {}
    for step, part in zip(table.steps, parts, strict=True):
        call = _CALL.fullmatch(part)
        wanted[step] = call[1] if call else part
        for name, _, value in _pairs(call[2]) if call and call[2] else ():
            wanted[column_name(step, wanted[step], name.strip())] = value.strip()
    return wanted


def _pairs(text: str) -> list[tuple[str, str, str]]:
    """A comma separates two NAME=VALUE unless a bracket around it is still open."""
    return [each.partition("=") for each in re.split(r",\s*(?=[\w.]+=)(?![^(]*\))", text)]


def _fitting(table: Table, rows: pl.DataFrame, wanted: Mapping[str, Any]) -> pl.DataFrame:
    for name in sorted(wanted, key=lambda name: name not in table.steps):
        column = _column(table, name, rows)
        if column not in table.steps:
            step, algorithm, _ = split_column(column)
            rows = rows.filter(rows[step] == algorithm)
        values = rows[column].unique().sort(nulls_last=True).to_list()
        if values:
            rows = rows.filter(rows[column].eq_missing(cell_for(values, wanted[name], column)))
    return rows


def _column(table: Table, name: str, rows: pl.DataFrame) -> str:
    """`name` in full, or as `svm.C` or `C` where that leaves no doubt among `rows`."""
    columns = table.configuration_columns
    if name in columns:
        return name
    found = columns_named(columns, name)
    if not found:
        raise unknown("step or hyperparameter", name, columns)
    present = [each for each in found if (rows[split_column(each)[0]] == split_column(each)[1]).any()]
    if len(present) > 1:
        raise PipequantError(f"{name!r} could be {' or '.join(present)}. Name it in full.")
    return (present or found)[0]
