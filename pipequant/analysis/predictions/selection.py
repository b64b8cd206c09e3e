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
_NEAREST = """
SELECT __folds - count(*) FILTER (isfinite({metric}::DOUBLE)), __folds
FROM {scores} JOIN (SELECT dataset, count(DISTINCT {fold}) AS __folds FROM {scores} GROUP BY ALL) USING (dataset)
WHERE {fits} GROUP BY dataset, {key}, __folds ORDER BY 1 LIMIT 1
"""


def choose(table: Table, named: Named = None) -> dict[str, Any]:
    """The row of `table.scored` with the least validation error among those that fit `named`."""
    return best_row(table, named).select("dataset", *table.configuration_columns, "error").row(0, named=True)


def best_row(table: Table, named: Named = None) -> pl.DataFrame:
    """The same, as `matching` gives it."""
    if len(table.datasets) > 1:
        raise PipequantError(
            f"{table.stored.name} holds {len(table.datasets):,} datasets ({', '.join(table.datasets[:8])}"
            f"{', ...' if len(table.datasets) > 8 else ''}). Pick one with --dataset NAME (dataset= in Python)."
        )
    prefix, _, validated = table.metric.partition("_")
    if prefix in ("train", "test") and (validated in table.columns or isinstance(table.stored, Rescored)):
        raise PipequantError(
            f"A configuration is chosen on validation scores alone, never on {table.metric}. "
            f"Use --metric {validated}."
        )
    return matching(table, named).head(1)


def key_of(table: Table) -> str:
    """SQL for a number that names a row's configuration, in any table of this layout."""
    return f"hash({', '.join(map(quoted, table.configuration_columns))})"


def matching(table: Table, named: Named = None, *, among: str | None = None) -> pl.DataFrame:
    """The configurations that fit `named` and have an `error`, by dataset and the best first.

    Each has its `__key` and, if the table has one, its `configuration` id. Ties fall as in `best_configs`.
    `among` is SQL for a part of `table.scored` to keep to.
    """
    table.refuse_runs()
    key, columns = key_of(table), ", ".join(map(quoted, table.configuration_columns))
    naive = f"naive_count([{', '.join(f'{quoted(step)}::VARCHAR' for step in table.steps)}])"
    rows = f"SELECT dataset, {columns}, error, {key} AS __key FROM {among or table.scored}"
    if table.columns.get("configuration") == "VARCHAR" and "configuration" not in table.steps:
        ids = f"SELECT {key} AS __key, min(configuration) AS configuration FROM results GROUP BY ALL"
        rows = f"FROM ({rows}) JOIN ({ids}) USING (__key)"
    fixed = fixed_by(table, named or {})
    fits, values = having({f"{quoted(name)}::VARCHAR": text for name, text in fixed.items()})
    found = table.query(
        f"FROM ({rows}) WHERE error IS NOT NULL AND {fits} ORDER BY dataset, error, {naive}, {columns}",
        **values,
    )
    if found.is_empty():
        names = {"metric": quoted(table.metric), "fold": "fold" if table.has_folds else "0"}
        nearest = table.query(_NEAREST.format(scores=table.scores, key=key, fits=fits, **names), **values)
        lacking = "".join(
            f" The most complete one lacks {some:,} of {every:,}." for some, every in nearest.rows()
        )
        raise PipequantError(
            f"No configuration{' that fits ' + repr(named) if named else ''} has a score on enough folds of "
            f"{table.stored.name}.{lacking} `pipequant info` lists what it holds and what failed."
        )
    return found


def having(values: Mapping[str, object]) -> tuple[str, dict[str, object]]:
    """An SQL condition that these expressions have these values, and its parameters."""
    tests = [f"{expression} IS NOT DISTINCT FROM $_{at}" for at, expression in enumerate(values)]
    return " AND ".join(tests) or "true", {f"_{at}": value for at, value in enumerate(values.values())}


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


def fixed_by(table: Table, named: str | Mapping[str, Any], path: str | None = None) -> dict[str, str | None]:
    """Each column that `named` and `path` fix, with its value as SQL writes it. A value implies its algorithm."""
    if (
        isinstance(named, str)
        and "configuration" in table.columns
        and named in _texts(table, "configuration")
    ):
        return {"configuration": named}
    wanted = _parsed(table, named) if isinstance(named, str) else named
    fixed = dict[str, str | None](algorithms_of(table, path))
    for name in sorted(wanted, key=lambda name: name not in table.steps):
        column = column_for(table, name, fixed)
        text = cell_for(_texts(table, column), wanted[name], column)
        step, algorithm = (column, text) if column in table.steps else split_column(column)[:2]
        if fixed.setdefault(step, algorithm) != algorithm:
            raise PipequantError(
                f"A configuration can't have both {algorithm} and {fixed[step]} as its {step}. Keep one."
            )
        fixed[column] = text
    return fixed


def column_for(table: Table, name: str, chosen: Mapping[str, str | None]) -> str:
    """The column that `learner`, `learner__svm__C`, `svm.C` or plain `C` stands for, with these algorithms chosen."""
    if not (found := columns_named(table.configuration_columns, name)):
        raise unknown("step or hyperparameter", name, table.configuration_columns)
    others = tuple(f"{step}__" for step in chosen)
    own = tuple(f"{step}__{algorithm}__" for step, algorithm in chosen.items())
    possible = [column for column in found if column.startswith(own) or not column.startswith(others)]
    if len(possible) > 1:
        raise PipequantError(f"{name!r} could be {' or '.join(possible)}. Name it in full.")
    return (possible or found)[0]


def _texts(table: Table, column: str) -> list[str | None]:
    values = f"SELECT DISTINCT {quoted(column)} AS cell FROM results"
    return table.query(f"SELECT cell::VARCHAR FROM ({values}) ORDER BY cell").to_series().to_list()


def _parsed(table: Table, text: str) -> dict[str, Any]:
    if _ASSIGNED.match(text):
        return _assignments(text)
    pairs = [(step.name, algorithm.name) for step in table.space.steps for algorithm in step.algorithms]
    # A class's name, such as SVC, stands for the algorithm that is named after it.
    found = [pair for pair in pairs if pair[1] == text] or [pair for pair in pairs if pair[1] == text.lower()]
    if len(found) > 1:
        raise PipequantError(f"{text!r} is in several steps. Write {' or '.join(map('='.join, found))}.")
    if found:
        return dict(found)
    if "/" not in text and "(" not in text:
        raise unknown("algorithm or configuration", text, [name for _, name in pairs])
    if "(" not in text and " / " not in text:
        return algorithms_of(table, text)
    return _described(table, text)


def algorithms_of(table: Table, path: str | None) -> dict[str, str]:
    """By step. Empty for no path."""
    return {step.name: step.algorithms[0].name for step in table.space.on_path(path).steps} if path else {}


def _described(table: Table, text: str) -> dict[str, Any]:
    """From a configuration as pipequant prints it."""
    parts, wanted = text.split(" / " if " / " in text else "/"), {}
    if len(parts) != len(table.steps):
        raise PipequantError(f"{text!r} must name one algorithm for each of {', '.join(table.steps)}.")
    for step, part in zip(table.steps, parts, strict=True):
        wanted[step], _, values = part.strip().partition("(")
        for name, value in _assignments(values.removesuffix(")")).items():
            wanted[column_name(step, wanted[step], name)] = value
    return wanted


def _assignments(text: str) -> dict[str, str]:
    """A comma separates two NAME=VALUE unless a bracket around it is still open."""
    pairs = (part.partition("=") for part in re.split(r",\s*(?=[\w.]+=)(?![^(]*\))", text) if part)
    return {name.strip(): value.strip() for name, _, value in pairs}
