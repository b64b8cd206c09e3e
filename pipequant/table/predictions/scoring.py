"""Scores a table's stored predictions by any metric, with no fit."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from pipequant.errors import PipequantError, unknown
from pipequant.notes import note
from pipequant.table.database import quoted
from pipequant.table.predictions.metrics import NAMES, Formula, Scoring, formula_named
from pipequant.table.predictions.outputs import Classes, Part
from pipequant.table.predictions.scorers import scorer_named, scorer_of, scores_by
from pipequant.table.predictions.store import ROW, Held, create_views
from pipequant.table.table import Stored, Table


@dataclass(frozen=True)
class Rescored(Stored):
    """A table's rows with one more column."""

    original: Stored | None = None
    metric: Any = None
    """The name or function that the column was computed by."""


def required(table: Table, purpose: str) -> Held:
    """The table's predictions, or an error that says how to get them."""
    if table.predictions is None:
        raise PipequantError(
            f"{purpose} needs predictions, and the table {table.stored.name} has none. "
            "`pipequant grid PIPELINE DATA -o TABLE` keeps them for classifiers and regressors: run it again, "
            "or copy the folder TABLE.predictions along with the table."
        )
    return table.predictions


def metric_for(wanted: Any, classes: Classes, maximize: bool | None = None) -> Scoring | None:
    """None for a name that is no metric's."""
    if isinstance(wanted, str):
        return formula_named(wanted, classes) or scorer_named(wanted, maximize)
    return scorer_of(wanted, name_of(wanted), maximize)


def name_of(wanted: Any) -> str:
    if isinstance(wanted, str):
        return wanted
    name = getattr(getattr(wanted, "_score_func", wanted), "__name__", "").strip("_")
    return name if name.isidentifier() else "score"


def own_metric(table: Table, dataset: str) -> Scoring | None:
    """The metric that the table is read by, if the validation predictions give it."""
    held, stored = table.predictions, table.stored
    if held is None or dataset not in held.datasets or table.metric.startswith("test_"):
        return None
    classes = held.classes(dataset)
    if isinstance(stored, Rescored) and table.metric == stored.metadata.metric:
        return metric_for(stored.metric, classes, table.maximize)
    # A name from the table's file is never imported. Its scorer may be the user's own, so a score is checked.
    with suppress(PipequantError):
        if table.metric.isidentifier() and (metric := metric_for(table.metric, classes, table.maximize)):
            one = held.of(dataset).rows["configuration"].head(1)
            table.register("_again", score(table, labelled(table, dataset, one), metric, classes))
            pairs = (
                f"SELECT _again.score AS again, results.{quoted(table.metric)} AS stored "
                "FROM _again JOIN results USING (dataset, configuration, fold)"
            )
            again, before = table.query(pairs).to_numpy().astype(float).T
            if np.allclose(again, before, equal_nan=True):
                return metric
    return None


def labelled(
    table: Table,
    dataset: str,
    configurations: pl.Series | None = None,
    *,
    slices: pl.DataFrame | None = None,
    part: Part = "validation",
    pooled: bool = False,
    source: str = "_own_predictions",
) -> str:
    """Name a view of one dataset's labelled predictions, which holds until the next call.

    `slices` puts each `example` into any number of `slice`s: in all folds or, with that column, in one `fold`.
    `pooled` takes all folds as one. `source` names a relation that stands in for the stored predictions.
    """
    create_views(table.connection, required(table, "This").of(dataset, configurations), "_own_")
    folds = "REPLACE (0 AS fold)" if pooled else ""
    rows = f"labelled_predictions('_ours', '_facts', of_part := '{part}')"
    if slices is not None:
        table.register("_slices", slices)
        keys = ", ".join(name for name in slices.columns if name != "slice")
        rows = f"(SELECT * EXCLUDE (slice) FROM {rows}) JOIN _slices USING ({keys})"
    table.query(f"""
        CREATE OR REPLACE TEMP VIEW _labelled AS
        WITH _ours AS (SELECT * {folds} FROM {source}),
        _facts AS (SELECT dataset, example, labels, positions, weight FROM _own_examples)
        FROM {rows}
    """)
    return "_labelled"


def score(table: Table, rows: str, metric: Scoring, classes: Classes) -> pl.DataFrame:
    """The `score` of each dataset, configuration, fold and slice in a relation of labelled predictions."""
    keys = "dataset, configuration, fold, slice"
    if isinstance(metric, Formula):
        values = {"class": str(metric.of_class)} if "$class" in metric.aggregate else {}
        query = f"SELECT {keys}, ({metric.aggregate})::DOUBLE AS score FROM {metric.source} GROUP BY {keys}"
        return table.query(query, rows=rows, **values).with_columns(pl.col("score").fill_nan(None))
    ordered = table.query(f"FROM {rows} ORDER BY {keys}, example, target")
    if not metric.takes_weights and (ordered["weight"] != 1).any():
        raise PipequantError(
            "This table's examples have weights, and the metric takes none. Give a function with a "
            "parameter sample_weight, which it is free to ignore."
        )
    return scores_by(metric.score, ordered, classes)


def needs_scoring(stored: Stored, wanted: Any) -> bool:
    """Whether a metric is to come from predictions, and not from a column."""
    if not isinstance(wanted, str):
        return True
    if stored.metadata.is_runs or not any(facts.splits for facts in stored.metadata.datasets.values()):
        return False
    rows = (
        stored.rows.lazy()
        if isinstance(stored.rows, pl.DataFrame)
        else pl.scan_parquet(stored.rows[0], glob=False)
    )
    is_metric = wanted.removeprefix("test_").partition(":")[0] in NAMES
    return wanted.casefold() not in map(str.casefold, rows.collect_schema()) and (
        is_metric or any(store.folder.is_dir() for store in stored.stores)
    )


def rescored(table: Table, wanted: Any, maximize: bool | None) -> Rescored:
    """All the table's rows with a metric as a further column. `test_NAME` scores the test rows."""
    name = name_of(wanted)
    while not isinstance(wanted, str) and name.casefold() in map(str.casefold, table.columns):
        name += "_"
    held = required(table, f"The metric {name}")
    part: Part = "validation"
    if isinstance(wanted, str) and wanted.startswith("test_"):
        wanted, part = wanted.removeprefix("test_"), "test"
    columns = [column for column, kind in table.columns.items() if kind == "DOUBLE" and "__" not in column]
    frames, problems, higher = [], [], False
    for dataset in held.datasets:
        try:
            if (metric := metric_for(wanted, held.classes(dataset), maximize)) is None:
                raise unknown(
                    "metric", name, dict.fromkeys(["roc_auc", "average_precision", "mcc", *columns, *NAMES])
                )
            frames.append(score(table, labelled(table, dataset, part=part), metric, held.classes(dataset)))
        except PipequantError as problem:
            problems.append((dataset, problem))
            continue
        higher = metric.maximize
        if (
            isinstance(metric, Formula)
            and metric.of_class not in (None, 1)
            and not re.search(":|roc_auc", name)
        ):
            note(f"{dataset}: taking {metric.of_class!r} as the positive class. {name}:CLASS names another.")
    if not frames:
        raise problems[0][1]
    for dataset, reason in problems:
        note(f"{dataset} has no {name}. {reason}")
    rows = table.frame()
    scores = pl.concat(frames).select(*ROW, pl.col("score").alias(name)).cast({"fold": rows["fold"].dtype})
    rows = rows.join(scores, on=ROW, how="left", maintain_order="left")
    note_lacking(table)
    maximized = (*table.metadata.maximized, name) if higher else table.metadata.maximized
    return Rescored(
        table.stored.name,
        _where_defined(rows, scores, name),
        replace(table.metadata, metric=name, maximized=maximized),
        dict.fromkeys(table.files, rows.schema),
        table.stored.stores,
        original=table.stored,
        metric=wanted,
    )


def note_lacking(table: Table) -> None:
    assert table.predictions
    table.register("_held_rows", table.predictions.rows)
    lacking = table.query(
        "SELECT count(DISTINCT (dataset, configuration)) FROM results "
        "ANTI JOIN _held_rows USING (dataset, configuration, fold) WHERE failure IS NULL"
    ).item()
    if lacking:
        note(
            f"{lacking:,} configurations have no stored predictions, and take no part. To add them, run the grid "
            "again, with a larger --predictions if they were past its budget."
        )


def _where_defined(rows: pl.DataFrame, scores: pl.DataFrame, name: str) -> pl.DataFrame:
    """A fold that lacks a class has no ROC AUC for any configuration, and must not rule them all out."""
    if not scores[name].count():
        raise PipequantError(
            f"{name} is undefined on every fold: they lack a class or the test rows, or the models lack "
            "probabilities (to get those, add loss to --scoring and run the grid again). Choose another metric."
        )
    scored = pl.col(name).is_not_null().any()
    undefined = scores.filter(scored.over("dataset") & ~scored.over("dataset", "fold")).unique(
        ["dataset", "fold"]
    )
    if gone := len(undefined):
        note(f"Leaving out {gone} {'folds' if gone > 1 else 'fold'} on which {name} is undefined.")
    return rows.join(undefined, on=["dataset", "fold"], how="anti", maintain_order="left")
