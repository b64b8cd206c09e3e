"""What a table holds: its space, how complete it is, its failures and where it came from."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any, Unpack

import polars as pl

from pipequant.opening import Source, open_table
from pipequant.space import Hyperparameter, Space
from pipequant.table.database import spilling_early
from pipequant.table.metadata import Evaluated
from pipequant.table.outputs import failure_kind
from pipequant.table.reading import TableOptions
from pipequant.table.table import Table

_VALUES_SHOWN = 12
_REPEATABLE = ("fidelity", "seed", "versions", "files")
_COUNTS = """
    SELECT dataset, rows, folds, configurations, failed
    FROM (SELECT dataset, count(*) AS rows, count(DISTINCT COLUMNS([$fold])) AS folds FROM results GROUP BY dataset) a
    JOIN (
        SELECT dataset AS _dataset, count(*) AS configurations, count(*) - count(error) AS failed
        FROM query_table($errors) GROUP BY dataset
    ) b ON dataset IS NOT DISTINCT FROM _dataset
    ORDER BY dataset
"""
BEST_ON_PATH = (
    "WITH _allowed AS NOT MATERIALIZED (FROM rows_on_path($errors, $path)) FROM best_configs('_allowed')"
)
_BEST_PATHS = """
    SELECT list_value(unpack(COLUMNS(layout_steps())::VARCHAR)) AS algorithms FROM query_table($minima)
    WHERE NOT $regular OR naive_count(algorithms) = 0
    QUALIFY error = min(error) OVER (PARTITION BY dataset) ORDER BY ALL
"""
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
    """Per dataset and kind of failure: the number of rows."""
    origin: dict[str, Any]
    """The kind of table, its metric and direction, and what makes it repeatable."""


def info(table: Source, **options: Unpack[TableOptions]) -> Info:
    """A table's space, completeness, failures and origin."""
    opened = open_table(table, **options)
    metadata = opened.metadata
    origin: dict[str, Any] = {
        "kind": metadata.origin.kind,
        "metric": opened.metric,
        "maximize": opened.maximize,
    }
    origin |= asdict(metadata.origin) | {name: getattr(metadata, name) for name in _REPEATABLE}
    origin["datasets"] = {}
    for name in sorted(metadata.datasets.keys() & opened.datasets):
        facts = asdict(metadata.facts(name))
        facts["splits"] = _without(facts["splits"] or {}, "rows", "sizes")
        origin["datasets"][name] = _without(
            facts, "constant", "steps", "example_marks", "recipe", "importance"
        )
    origin = _without(origin, "definitions", "scores", "first_seeds", "replacing")
    return Info(_datasets(opened), _space(opened.space), _failures(opened), origin)


def best_configurations(table: Table, path: str | None = None) -> pl.DataFrame:
    """Per dataset, the configuration with the least `error` (the metric, negated if maximised), naive or not.

    With `path`, the best on that path.
    """
    with spilling_early(table.connection):
        return table.query(BEST_ON_PATH, errors=table.scored, path=path)


def best_paths(table: Table, *, regular: bool = False) -> Counter[tuple[str, ...]]:
    """On how many datasets each path is the best, ties included; of the `regular` ones, or of all."""
    best = table.query(_BEST_PATHS, minima=table.path_minima, regular=regular)
    return Counter(map(tuple, best["algorithms"].to_list()))


def _failures(table: Table) -> pl.DataFrame:
    if "failure" not in table.columns:
        return pl.DataFrame(schema={"dataset": pl.String, "failure": pl.String, "rows": pl.Int64})
    failures = table.query(_FAILURES)
    if not isinstance(table.metadata.origin, Evaluated):
        return failures
    # Older tables hold the whole messages, which may quote data.
    kinds = pl.Series([failure_kind(text, table.steps) for text in failures["failure"]], dtype=pl.String)
    return failures.group_by("dataset", failure=kinds, maintain_order=True).agg(pl.sum("rows"))


def _without(facts: dict[str, Any], *hidden: str) -> dict[str, Any]:
    return {name: fact for name, fact in facts.items() if name not in hidden and fact not in (None, (), {})}


def _datasets(table: Table) -> pl.DataFrame:
    counts = table.query(_COUNTS, errors=table.scored, fold="fold" if table.has_folds else "dataset")
    finite = not table.metadata.is_runs and not table.space.continuous
    spaces = (Space(table.metadata.facts(name).steps or table.space.steps) for name in counts["dataset"])
    possible = pl.Series([float(space.size) if finite else None for space in spaces], dtype=pl.Float64)
    return counts.with_columns(
        folds=pl.col("folds") if table.has_folds else pl.lit(None, pl.Int64),
        possible=possible.cast(pl.Int64, strict=False),
        completeness=(counts["configurations"] - counts["failed"]) / possible,
    )


def _space(space: Space) -> pl.DataFrame:
    rows = [
        (step.name, algorithm.name, algorithm.naive, tuned and tuned.name, tuned and _values(tuned))
        for step in space.steps
        for algorithm in step.algorithms
        for tuned in algorithm.hyperparameters or (None,)
    ]
    names = ("step", "algorithm", "naive", "hyperparameter", "values")
    return pl.DataFrame(
        rows, {name: pl.Boolean if name == "naive" else pl.String for name in names}, orient="row"
    )


def _values(hyperparameter: Hyperparameter) -> str:
    if span := hyperparameter.range:
        return f"{span.low:g} to {span.high:g}{' (log)' if span.log else ''}"
    values = list(map(str, hyperparameter.values))
    if len(values) > _VALUES_SHOWN:
        return f"{', '.join(values[:3])}, ..., {values[-1]} ({len(values):,} values)"
    return ", ".join(values)
