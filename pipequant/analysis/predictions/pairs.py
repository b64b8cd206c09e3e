"""Whether A beats B, and on which examples. Each is a configuration, or the best one with some choices."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from pipequant.analysis.predictions.examples import with_predictions
from pipequant.analysis.predictions.intervals import beyond_rounding, margins
from pipequant.analysis.predictions.selection import Named, descriptions, matching
from pipequant.analysis.resampling.noise import CONTENDERS
from pipequant.analysis.resampling.samples import Sample, leading, of_folds, samples
from pipequant.analysis.slices import slice_samples
from pipequant.analysis.wording import common_unit
from pipequant.errors import PipequantError
from pipequant.notes import note
from pipequant.table.predictions.metrics import formula_named
from pipequant.table.predictions.scoring import labelled, own_metric, required, score
from pipequant.table.table import Table

_COUNTLESS = 10**15
_OUTPUTS = """
SELECT fold_name AS name, outputs.step || '_output_' || _side AS column, any_value(outputs.output)
FROM results JOIN _pair USING (dataset, configuration) JOIN outputs USING (dataset, configuration, fold)
GROUP BY fold_name, outputs.step, _side ORDER BY list_position($steps, outputs.step), outputs.step, _side
"""
_SCHEMA = {
    **dict.fromkeys(("dataset", "slice", "a", "b"), pl.String),
    **dict.fromkeys(("score_a", "score_b", "difference", "low", "high"), pl.Float64),
    **dict.fromkeys(("winner", "basis"), pl.String),
    "more_examples": pl.Int64,
}


def a_against_b(table: Table, a: Named, b: Named, by: str | None = None) -> pl.DataFrame:
    """One row per dataset (and slice), and over several datasets a last one for their mean.

    Each side's configuration is chosen on the whole dataset, and stays the same in every slice.
    """
    sides = _sides(table, a, b)
    if by:
        found = slice_samples(table, by)
        sides = {dataset: (first.head(1), second.head(1)) for dataset, (first, second) in sides.items()}
    else:
        named = [side.head(CONTENDERS) for pair in sides.values() for side in pair]
        rivals = pl.concat([leading(table), *named]).unique(["dataset", "__key"], maintain_order=True)
        found = samples(table, rivals.sort("dataset", "error", maintain_order=True))
    slices = Counter(sample.dataset for sample in found)
    rows = (
        _contrast(table, sample, sides[sample.dataset], slices[sample.dataset])
        for sample in found
        if sample.dataset in sides
    )
    frame = pl.DataFrame(list(filter(None, rows)), _SCHEMA).fill_nan(None)
    if len(frame) > 1 and not by:
        frame = pl.concat([frame, _over_datasets(table, frame, a, b)], how="diagonal_relaxed")
    higher, lower = ("a", "b") if table.maximize else ("b", "a")
    winner = pl.when(pl.col("low") > 0).then(pl.lit(higher)).when(pl.col("high") < 0).then(pl.lit(lower))
    return frame.with_columns(winner=winner).drop([] if by else ["slice"])


def differing_examples(table: Table, a: Named, b: Named) -> pl.DataFrame:
    """One row per validation example, from those where A gains most to those where B does."""
    frames = []
    for sides in _sides(table, a, b).values():
        pair = pl.concat([side.head(1) for side in sides])
        scored = _by_predictions if len(with_predictions(table, pair)) == 2 else _by_folds
        frame, maximize = scored(table, pair)
        difference = pl.col("score_a") - pl.col("score_b")
        gain = difference if maximize else -difference
        winner = pl.when(gain > 0).then(pl.lit("a")).when(gain < 0).then(pl.lit("b"))
        frame = frame.select(pl.lit(pair["dataset"][0]).alias("dataset"), pl.all())
        frame = _with_outputs(table, pair, frame.with_columns(difference=difference, winner=winner))
        frames.append(frame.sort(gain, descending=True, nulls_last=True, maintain_order=True))
    return pl.concat(frames, how="diagonal_relaxed")


def _with_outputs(table: Table, pair: pl.DataFrame, examples: pl.DataFrame) -> pl.DataFrame:
    """With what each step said, as `<step>_output_a` and `<step>_output_b`, where that is stored."""
    if not {"configuration", "fold_name"} <= table.columns.keys():
        return examples
    table.register("_pair", pair.select("dataset", "configuration", _side=pl.Series(["a", "b"])))
    said = table.query(_OUTPUTS, steps=table.steps)
    return examples.join(said.pivot("column", index="name"), "name", how="left", maintain_order="left")


def _sides(table: Table, a: Named, b: Named) -> dict[str, tuple[pl.DataFrame, pl.DataFrame]]:
    first, second = (matching(table, side).partition_by("dataset", as_dict=True) for side in (a, b))
    if shared := {key[0]: (rows, second[key]) for key, rows in first.items() if key in second}:
        return shared
    raise PipequantError(f"No dataset has an error for both {a!r} and {b!r}, so they can't be compared.")


def _contrast(
    table: Table, sample: Sample, sides: tuple[pl.DataFrame, ...], comparisons: int
) -> dict[str, Any] | None:
    members = [sample.rows["__key"].is_in(side["__key"].implode()).to_numpy() for side in sides]
    if not (members[0].any() and members[1].any()):
        return None
    first, second = (int(side.argmax()) for side in members)
    ahead, behind = members if first <= second else members[::-1]
    # The best of the whole table was picked from all, as in the leaderboard, however the user names it.
    labels = np.where(behind, 1, np.where(ahead | ahead[0], 0, -1))
    labels[ahead.argmax()] = 0
    below, above = (float(margin[-1]) for margin in sample.gap_margins(labels, comparisons))
    if first == second:
        below = above = 0.0 * below
    errors = sample.errors
    gap = float(beyond_rounding(abs(errors[first] - errors[second]), errors[first]))
    sign = table.sign if first > second else -table.sign
    low, high = sorted([sign * (gap - below), sign * (gap + above)])
    a, b = descriptions(table, sample.rows[[first, second]])
    more = None
    if sample.examples and 0 < gap <= below:  # a margin shrinks with the root of the number of examples
        more = min(math.ceil(sample.examples * ((below / gap) ** 2 - 1)), _COUNTLESS)
    return {
        "dataset": sample.dataset,
        "slice": sample.slice,
        "a": a,
        "b": b,
        "basis": sample.basis,
        "score_a": table.sign * errors[first],
        "score_b": table.sign * errors[second],
        "difference": sign * gap + 0.0,
        "low": low + 0.0,
        "high": high + 0.0,
        "more_examples": more,
    }


def _over_datasets(table: Table, rows: pl.DataFrame, a: Named, b: Named) -> pl.DataFrame:
    unit, unlike = common_unit(table)
    if unlike:
        note(unlike)
    differences = rows.select(pl.col("difference") / unit).to_series().fill_null(0).to_numpy()
    difference, margin = differences.mean(), margins(differences)
    return rows.select(
        pl.when(not unlike).then(pl.mean("score_a", "score_b")),
        a=pl.lit(str(a)),
        b=pl.lit(str(b)),
        difference=difference,
        low=difference - margin,
        high=difference + margin,
        basis=pl.lit("datasets"),
    )


def _by_predictions(table: Table, pair: pl.DataFrame) -> tuple[pl.DataFrame, bool]:
    """By the table's metric if one example has a value of it; else by the loss or, failing that, by mistakes."""
    dataset = pair["dataset"][0]
    classes = required(table, "This").classes(dataset)
    facts = table.query("SELECT example, name, label FROM examples WHERE dataset = $name", name=dataset)
    fallbacks = [(name, formula_named(name, classes[:1])) for name in ("loss", "misclassification")]
    metrics = [(table.metric, own_metric(table, dataset)), *fallbacks]
    view = labelled(
        table, dataset, pair["configuration"], slices=facts.select("example", slice="example"), pooled=True
    )
    tried = (
        (name, metric, score(table, view, metric, classes))
        for name, metric in metrics
        if metric and metric.is_mean
    )
    name, metric, scores = next(found for found in tried if not found[2]["score"].has_nulls())
    called = "mode(prediction ORDER BY prediction)" if classes else "avg(prediction)"
    scores = table.query(
        f"SELECT configuration, slice, {called} AS prediction FROM {view} WHERE target = 0 GROUP BY ALL"
    ).join(scores, on=["configuration", "slice"])
    a, b = (
        scores.filter(configuration=own).select(
            pl.col("prediction", "score").name.suffix(side), example="slice"
        )
        for side, own in zip(("_a", "_b"), pair["configuration"], strict=True)
    )
    rows = facts.join(a, on="example").join(b, on="example").sort("example")
    return rows.select(pl.exclude("^score_.$"), pl.lit(name).alias("metric"), "^score_.$"), metric.maximize


def _by_folds(table: Table, pair: pl.DataFrame) -> tuple[pl.DataFrame, bool]:
    (sample,) = of_folds(table, pair)
    if sample.basis != "examples" and "fold_name" not in table.columns:
        raise PipequantError(
            "This needs the predictions of A and B, or a score per example. `pipequant grid` stores predictions, "
            "as far as --predictions allows."
        )
    a, b = sample.values * table.sign
    frame = pl.DataFrame(
        {"name": list(map(str, sample.names)), "metric": table.metric, "score_a": a, "score_b": b}
    )
    return frame.fill_nan(None), table.maximize
