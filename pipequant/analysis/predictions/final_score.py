"""The score of one fitted model on labelled examples, with 95% intervals in which groups count as wholes."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from pipequant.analysis.predictions.examples import block_slices, in_blocks
from pipequant.analysis.predictions.intervals import margins
from pipequant.table.predictions.examples import Examples
from pipequant.table.predictions.files import Contents, Entry
from pipequant.table.predictions.journal import Header, prediction_rows
from pipequant.table.predictions.metrics import Formula, Scoring, formula_named
from pipequant.table.predictions.outputs import Classes, Outputs
from pipequant.table.predictions.scoring import own_metric, score
from pipequant.table.table import Table

_JACKKNIFE_ROWS = 100_000
_JACKKNIFE_EXAMPLES = 20_000
_JACKKNIFE_CELLS = 4_000_000  # probabilities, in all slices together
_BLOCKS = 40
_PER_BATCH = 20  # units of the rarest class, with which a block's own score is steady enough
_WHOLE = -1  # the slice that holds all examples
_FOR_CLASSES = ("accuracy", "balanced_accuracy", "roc_auc", "average_precision", "f1_macro", "mcc")
_FOR_PROBABILITIES = ("loss", "brier")
_FOR_VALUES = ("rmse", "mae", "r2", "loss")
_SHARES = ("accuracy", "sensitivity", "specificity", "precision")
_BOUNDED = (*_SHARES, "balanced_accuracy", "recall", "f1", "jaccard", "roc_auc", "average_precision")
"""How the names of metrics from 0 to 1 begin."""
_POSITIVE = ("loss", "brier", "rmse", "mae")
_Z = 1.959963984540054
_OF_CLASSES = """
    SELECT
        slice, class, recall AS sensitivity, specificity, if(predicted > 0, "precision", NULL) AS "precision",
        roc_auc, average_precision
    FROM class_metrics('_final') LEFT JOIN ranking_metrics('_final') USING (slice, class)
"""


def final_score(table: Table, examples: Examples, outputs: Outputs) -> pl.DataFrame:
    """One row per `metric` and `class`: its `score`, `low` and `high`, and how many `examples` it rests on.

    `outputs` are for the first of `examples`, which are its only fold. The variance is the jackknife's over blocks
    of whole units or, for thousands of examples or hundreds of classes, that of batch means. A few groups can agree
    by luck, so an interval also spans the one that independent examples would give.
    """
    header = Header.of(Contents("", "", examples.classes), examples)
    predictions = prediction_rows(header, [(Entry("", 0, 0, None, ""), outputs)])
    table.register("_final_predictions", predictions)
    facts = examples.frame("").head(len(examples.validation[0]))
    metrics = _metrics(table, examples.classes, own_metric(table, table.datasets[0]))
    scores = _with_intervals(table, facts, predictions, examples.classes, metrics)
    if facts["unit"].n_unique() == len(facts):
        return scores
    alone = _with_intervals(table, facts.with_columns(unit="example"), predictions, examples.classes, metrics)
    return scores.with_columns(
        pl.when(pl.col("low").is_not_null()).then(pl.min_horizontal("low", alone["low"].alias("alone"))),
        pl.when(pl.col("high").is_not_null()).then(pl.max_horizontal("high", alone["high"].alias("alone"))),
    )


def _with_intervals(
    table: Table, facts: pl.DataFrame, predictions: pl.DataFrame, classes: Classes, metrics: dict[str, Any]
) -> pl.DataFrame:
    count = len(facts)
    rarest = int(facts.group_by("label").agg(pl.col("unit").n_unique())["unit"].to_numpy().min())
    jackknife = _slice_predictions(table, facts, rarest, sum(map(len, classes)))
    everyone = pl.repeat(True, count, eager=True)
    measured = {
        (name.partition(":")[0], _class_of(name, metric)): (score(table, "_final", metric, classes), everyone)
        for name, metric in metrics.items()
    }
    if len(classes) == 1:  # the table's own metric may be one of these
        measured |= _of_classes(table, list(map(str, classes[0])), facts["label"], predictions["prediction"])
    is_plain = facts["unit"].n_unique() == count and facts["weight"].n_unique() == 1
    rows = []
    for (name, label), (scores, mask) in measured.items():
        is_whole = scores["slice"] == _WHOLE
        for value in scores["score"].filter(is_whole).drop_nulls():
            parts = scores["score"].filter(~is_whole).drop_nulls().to_numpy()
            units = facts["unit"].filter(mask).n_unique() if name in _SHARES else rarest
            margin = 0.0 if is_plain and name in _SHARES else margins(parts, jackknife=jackknife)
            rows.append((name, label, value, *_interval(name, value, margin, units), mask.sum()))
    schema = {"metric": str, "class": str, "score": float, "low": float, "high": float, "examples": int}
    return pl.DataFrame(rows, schema, orient="row").fill_nan(None)


def _slice_predictions(table: Table, facts: pl.DataFrame, rarest: int, n_classes: int) -> bool:
    """Fills `_final` with the whole, and with a slice for each block. Returns whether those are the jackknife's."""
    count = len(facts)
    is_plenty = count * _BLOCKS > _JACKKNIFE_ROWS and rarest >= _BLOCKS * _PER_BATCH
    most_rows = _JACKKNIFE_CELLS // max(n_classes, 1)
    jackknife = count <= _JACKKNIFE_EXAMPLES and count * _BLOCKS <= most_rows and not is_plenty
    n_blocks = max(_BLOCKS, min(_JACKKNIFE_ROWS, most_rows) // count) if jackknife else _BLOCKS
    parts = block_slices(in_blocks(facts, n_blocks, stratified=False), jackknife)
    slices = pl.concat([facts.select("example", slice=pl.lit(_WHOLE, pl.Int64)), parts])
    table.register("_final_examples", facts.join(slices, on="example"))
    table.query(
        "CREATE OR REPLACE TEMP TABLE _final AS "
        "FROM labelled_predictions('_final_predictions', '_final_examples', by_column := 'slice')"
    )
    return jackknife


def _of_classes(
    table: Table, labels: list[str], actual: pl.Series, predicted: pl.Series
) -> dict[tuple[str, str | None], tuple[pl.DataFrame, pl.Series]]:
    """By metric and class, the `score` of each `slice`, and which examples it rests on."""
    found = table.query(_OF_CLASSES)
    by_class = found.partition_by("class", as_dict=True)
    measured: dict[tuple[str, str | None], tuple[pl.DataFrame, pl.Series]] = {}
    for label in labels:
        among = {
            "sensitivity": actual == label,
            "specificity": actual != label,
            "precision": predicted == label,
        }
        among["roc_auc" if len(labels) > 2 else "average_precision"] = actual.is_not_null()
        own = by_class.get((label,), found.clear())
        for name, mask in among.items():
            measured[name, label] = own[["slice", name]].rename({name: "score"}), mask
    return measured


def _metrics(table: Table, classes: Classes, own: Scoring | None) -> dict[str, Any]:
    """The usual ones, after the table's own if that is none of them."""
    names: tuple[str, ...] = (*_FOR_CLASSES, *_FOR_PROBABILITIES) if classes else _FOR_VALUES
    metrics: dict[str, Any] = {}
    if len(classes) > 1:
        names, metrics = _FOR_PROBABILITIES, {"accuracy_per_target": formula_named("accuracy", classes[:1])}
    metrics |= {name: formula_named(name, classes) for name in names}
    if list(map(len, classes)) == [2]:
        del metrics["average_precision"]  # each class has its own
    return metrics if own is None or own in metrics.values() else {table.metric: own} | metrics


def _class_of(name: str, metric: Scoring) -> str | None:
    """The class that a metric takes as positive. ROC AUC of two classes is the same for either."""
    if isinstance(metric, Formula) and metric.of_class is not None and name != "roc_auc":
        return str(metric.of_class)
    return None


def _interval(name: str, value: float, margin: float, units: int) -> tuple[float, float]:
    """A symmetric margin, bent so that it keeps to the metric's range. Without one, a share is of so many units."""
    if name == "mcc":
        low, high = _interval("roc_auc", (value + 1) / 2, margin / 2, units)
        return 2 * low - 1, 2 * high - 1
    if name.startswith(_BOUNDED) and 0 <= value <= 1:
        effective = value * (1 - value) * (_Z / margin) ** 2 if margin > 1e-9 else 0
        return wilson(value, effective or units)
    if name in _POSITIVE and value > 0:
        return value * np.exp(-margin / value), value * np.exp(margin / value)
    if name == "r2" and value < 1:
        low, high = _interval("loss", 1 - value, margin, units)
        return 1 - high, 1 - low
    return value - margin, value + margin


def wilson(share: float, size: float) -> tuple[float, float]:
    """Wilson's score interval. The size may be an effective one (Korn and Graubard, 1998)."""
    pull = _Z**2 / size
    spread = np.sqrt(max(0, pull * share * (1 - share)) + pull**2 / 4)
    centre = share + pull / 2
    return max(0.0, (centre - spread) / (1 + pull)), min(1.0, (centre + spread) / (1 + pull))


def score_sheet(scores: pl.DataFrame) -> pl.DataFrame:
    """The rows of `final_score` as a paper prints them."""

    def number(value: float | None) -> str:
        if value is None:
            return ""
        return f"{value:.3f}" if 0.01 <= abs(value) < 100 or not value else f"{value:.4g}"

    rows = [
        (metric, of or "", number(value), "" if low is None else f"{number(low)} to {number(high)}", size)
        for metric, of, value, low, high, size in scores.iter_rows()
    ]
    sheet = pl.DataFrame(rows, ["metric", "class", "score", "95% interval", "examples"], orient="row")
    return sheet if scores["class"].count() else sheet.drop("class")
