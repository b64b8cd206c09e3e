"""The score of one fitted model on labelled examples, with 95% intervals in which groups count as wholes."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from pipequant.analysis.predictions.intervals import t_quantile
from pipequant.analysis.predictions.slices import block_slices, in_blocks
from pipequant.table.predictions.metrics import Classes, Metric, formula_named
from pipequant.table.predictions.scoring import metric_for, score
from pipequant.table.table import Table

_JACKKNIFE_ROWS = 100_000
_BLOCKS = 40
_SHARES = ("accuracy", "sensitivity", "specificity", "precision")
_BOUNDED = ("balanced_accuracy", "f1_macro", "roc_auc", "average_precision")
_POSITIVE = ("loss", "brier", "rmse", "mae")
_Z = 1.959963984540054
_OF_CLASSES = """
    SELECT slice, class, recall AS sensitivity, specificity, if(predicted > 0, "precision", NULL) AS "precision", roc_auc
    FROM class_metrics('_final') LEFT JOIN ranking_metrics('_final') USING (slice, class)
"""


def final_score(
    table: Table, predictions: pl.DataFrame, examples: pl.DataFrame, classes: Classes, own: Metric | None
) -> pl.DataFrame:
    """One row per `metric` and `class`: its `score`, `low` and `high`, and how many `examples` it rests on.

    `predictions` and `examples` are laid out as in a store. `own` is the table's metric, if that is a further one.
    """
    count = len(examples)
    jackknife = count * _BLOCKS <= 10 * _JACKKNIFE_ROWS
    blocks = in_blocks(examples, max(_BLOCKS, _JACKKNIFE_ROWS // count), stratified=False)
    slices = pl.concat(
        [examples.select("example", slice=pl.lit(-1, pl.Int64)), block_slices(blocks, jackknife)]
    )
    table.register("_final_predictions", predictions)
    table.register(
        "_final_examples",
        examples.select("dataset", "example", "labels", "positions", "weight").join(slices, on="example"),
    )
    table.query(
        "CREATE OR REPLACE TEMP TABLE _final AS "
        "FROM labelled_predictions('_final_predictions', '_final_examples', of_part := 'test', by_column := 'slice')"
    )
    independent = examples["unit"].n_unique() == count and bool((examples["weight"] == 1).all())
    rows = []

    def add(name: str, of: str | None, scores: pl.DataFrame, size: int, least: int) -> None:
        if (value := scores.filter(slice=-1)["score"].first()) is not None:
            parts = scores.filter(pl.col("slice") >= 0)["score"].drop_nulls().to_numpy()
            variance = (
                parts.var() * (len(parts) - 1 if jackknife else 1 / (len(parts) - 1))
                if len(parts) > 1
                else np.nan
            )
            known = size if independent and name in _SHARES else None
            rows.append((name, of, value, *_interval(name, value, variance, len(parts), known, least), size))  # type: ignore[arg-type]

    by_label = examples.group_by("label").agg(pl.len(), pl.col("unit").n_unique())
    rarest, units = int(by_label["unit"].to_numpy().min()), examples["unit"].n_unique()
    for name, metric in _metrics(table, classes, own).items():
        add(name, None, score(table, "_final", metric, classes), count, rarest if name in _BOUNDED else units)
    if len(classes) == 1:
        names = list(map(str, classes[0]))
        found = table.query(_OF_CLASSES)
        for label in names:
            is_label = examples["label"] == label
            called = examples["example"].is_in(predictions.filter(prediction=label)["example"].implode())
            among = {"sensitivity": is_label, "specificity": ~is_label, "precision": called}
            for name, mask in (among | ({"roc_auc": is_label} if len(names) > 2 else {})).items():
                scores = found.filter(pl.col("class") == label).select("slice", score=name)
                add(name, label, scores, int(mask.sum()), examples["unit"].filter(mask).n_unique())
    schema = {"metric": str, "class": str, "score": float, "low": float, "high": float, "examples": int}
    return pl.DataFrame(rows, schema, orient="row").fill_nan(None)


def _metrics(table: Table, classes: Classes, own: Metric | None) -> dict[str, Any]:
    if len(classes) == 1:
        names = [
            "accuracy",
            "balanced_accuracy",
            "roc_auc",
            "average_precision",
            "f1_macro",
            "mcc",
            "loss",
            "brier",
        ]
    else:
        names = ["loss", "brier"] if classes else ["rmse", "mae", "r2", "loss"]
    metrics: dict[str, Any] = {name: formula_named(name, classes) for name in names}
    if len(classes) > 1:
        metrics = {"accuracy_per_target": metric_for("accuracy", classes[:1])} | metrics
    return metrics if own is None or own in metrics.values() else {table.metric: own} | metrics


def _interval(
    name: str, value: float, variance: float, blocks: int, known: int | None, least: int
) -> tuple[float, float]:
    """`known` is the size of a plain share. `least` stands in for it where a perfect score shows no variance."""
    quantile = float(t_quantile(blocks - 1))
    margin = quantile * np.sqrt(variance)
    if name == "mcc":
        low, high = _interval("roc_auc", (value + 1) / 2, variance / 4, blocks, None, least)
        return 2 * low - 1, 2 * high - 1
    if name in (*_SHARES, *_BOUNDED):
        from_variance = value * (1 - value) * (_Z / margin) ** 2 if margin > 1e-9 else 0
        return wilson(value, known or from_variance or least)
    if name in _POSITIVE and value > 0:
        return value * np.exp(-margin / value), value * np.exp(margin / value)
    if name == "r2" and value < 1:
        low, high = _interval("loss", 1 - value, variance, blocks, None, least)
        return 1 - high, 1 - low
    return value - margin, value + margin


def wilson(share: float, size: float) -> tuple[float, float]:
    """Wilson's score interval. The size may be an effective one (Korn and Graubard, 1998)."""
    pull = _Z**2 / size
    spread = np.sqrt(max(0, pull * share * (1 - share)) + pull**2 / 4)
    return max(0.0, (share + pull / 2 - spread) / (1 + pull)), min(
        1.0, (share + pull / 2 + spread) / (1 + pull)
    )
