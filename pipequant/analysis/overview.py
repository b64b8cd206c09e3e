"""What a table holds: its space, how complete it is, its failures and where it came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Unpack

import polars as pl

from pipequant.opening import Source, open_table
from pipequant.space import Hyperparameter, Space, column_name
from pipequant.table.database import quoted, spilling_early
from pipequant.table.reading import TableOptions
from pipequant.table.table import Table

_VALUES_SHOWN = 12
_COUNTS = """
    SELECT dataset, rows, folds, configurations, failed
    FROM (SELECT dataset, count(*) AS rows, count(DISTINCT COLUMNS([$fold])) AS folds FROM results GROUP BY dataset) a
    JOIN (
        SELECT dataset AS _dataset, count(*) AS configurations, count(*) - count(error) AS failed
        FROM query_table($errors) GROUP BY dataset
    ) b ON dataset IS NOT DISTINCT FROM _dataset
    ORDER BY dataset
"""
_BEST = "WITH _allowed AS NOT MATERIALIZED (FROM rows_on_path($errors, $path)) FROM best_configs('_allowed')"
_FAILURES = """
    SELECT dataset, failure::VARCHAR AS failure, count(*) AS rows FROM results
    WHERE failure IS NOT NULL GROUP BY ALL ORDER BY rows DESC, dataset, failure
"""


@dataclass(frozen=True)
class Info:
    """`pq.info`'s answer."""

    datasets: pl.DataFrame
    """Per dataset: rows, folds, configurations (in runs: trials), failed, possible and completeness."""
    space: pl.DataFrame
    """Per algorithm and hyperparameter: step, algorithm, naive, hyperparameter and its values as text."""
    failures: pl.DataFrame
    """Per dataset and failure message: the number of rows."""
    origin: dict[str, Any]
    """The kind of table, its metric and direction, and what makes it repeatable."""


def info(table: Source, **options: Unpack[TableOptions]) -> Info:
    """A table's space, completeness, failures and origin."""
    opened = open_table(table, **options)
    metadata = opened.metadata
    failures = pl.DataFrame(schema={"dataset": pl.String, "failure": pl.String, "rows": pl.Int64})
    origin: dict[str, Any] = {
        "kind": metadata.origin.kind,
        "metric": opened.metric,
        "maximize": opened.maximize,
    }
    stored = asdict(metadata.origin) | {
        name: getattr(metadata, name) for name in ("fidelity", "seed", "versions", "files")
    }
    stored = _without(stored, "definitions", "scores", "first_seeds", "replacing")
    origin |= {name: value for name, value in stored.items() if value not in (None, (), {})}
    if datasets := {
        name: _without(asdict(facts), "constant", "steps")
        for name, facts in metadata.datasets.items()
        if name in opened.datasets
    }:
        for facts in datasets.values():
            if "splits" in facts:
                facts["splits"] = _without(facts["splits"], "rows", "sizes")
        origin["datasets"] = datasets
    return Info(
        datasets=_datasets(opened),
        space=_space(opened.space),
        failures=opened.query(_FAILURES) if "failure" in opened.columns else failures,
        origin=origin,
    )


def best_configurations(table: Table, path: str | None = None) -> pl.DataFrame:
    """Per dataset, the configuration with the least `error` (the metric, negated if maximised), naive or not.

    With `path`, the best on that path. A binned hyperparameter is given by the value that was tried.
    """
    with spilling_early(table.connection):
        best = table.query(_BEST, errors=table.scored, path=path)
    keys = table.configuration_columns
    if not (binned := [name for name in keys if f"raw_{name}" in table.columns]):
        return best
    table.register("_best", best)
    same = " AND ".join(f"r.{name} IS NOT DISTINCT FROM b.{name}" for name in map(quoted, ["dataset", *keys]))
    values = ", ".join(f"r.{quoted(f'raw_{name}')} AS {quoted(name)}" for name in binned)
    return table.query(
        f"SELECT DISTINCT b.* REPLACE ({values}) FROM _best b JOIN results r ON {same} ORDER BY ALL"
    )


def tuned_columns(table: Table, algorithms: Sequence[str]) -> list[str]:
    """The hyperparameter columns of a path, which is given by its algorithms."""
    prefixes = tuple(column_name(*each, "") for each in zip(table.steps, algorithms, strict=True))
    return [name for name in table.columns if name.startswith(prefixes)]


def paths_of(table: Table, configurations: pl.DataFrame) -> list[str]:
    return ["/".join(row[step] for step in table.steps) for row in configurations.iter_rows(named=True)]


def _without(facts: dict[str, Any], *bookkeeping: str) -> dict[str, Any]:
    return {
        name: value for name, value in facts.items() if name not in bookkeeping and value not in (None, ())
    }


def _datasets(table: Table) -> pl.DataFrame:
    counts = table.query(_COUNTS, errors=table.scored, fold="fold" if table.has_folds else "dataset")
    finite = not table.metadata.is_runs and not table.space.continuous
    spaces = (Space(table.metadata.facts(name).steps or table.space.steps) for name in counts["dataset"])
    possible = pl.Series([float(each.size) if finite else None for each in spaces], dtype=pl.Float64)
    return counts.with_columns(
        folds=pl.col("folds") if table.has_folds else pl.lit(None, pl.Int64),
        possible=possible.cast(pl.Int64, strict=False),
        completeness=(counts["configurations"] - counts["failed"]) / possible,
    )


def _space(space: Space) -> pl.DataFrame:
    rows = [
        (step.name, algorithm.name, algorithm.naive, each and each.name, each and _values(each))
        for step in space.steps
        for algorithm in step.algorithms
        for each in algorithm.hyperparameters or (None,)
    ]
    names = ("step", "algorithm", "naive", "hyperparameter", "values")
    return pl.DataFrame(
        rows, {name: pl.Boolean if name == "naive" else pl.String for name in names}, orient="row"
    )


def _values(hyperparameter: Hyperparameter) -> str:
    if span := hyperparameter.range:
        return f"{span.low:g} to {span.high:g}{' (log)' if span.log else ''}"
    values = [str(each) for each in hyperparameter.values]
    if len(values) > _VALUES_SHOWN:
        return f"{', '.join(values[:3])}, ..., {values[-1]} ({len(values):,} values)"
    return ", ".join(values)
