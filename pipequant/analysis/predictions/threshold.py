"""Chooses a classifier's decision threshold from the stored validation predictions."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from pipequant.analysis.predictions.examples import in_blocks, validation_examples
from pipequant.errors import PipequantError
from pipequant.table.metrics import sign_of
from pipequant.table.predictions.metrics import Formula, Scoring
from pipequant.table.predictions.outputs import Classes
from pipequant.table.predictions.scoring import labelled, metric_for, name_of, required, score
from pipequant.table.table import Table

Goal = str | Callable[..., float] | Mapping[Any, float | str]
"""A metric of predicted labels, or by class the cost of missing one of its examples, also as `no=1,yes=5`."""

_PARTS, _QUANTILES, _USUAL = 5, 100, 0.5
_MEAN_PROBABILITY = """
SELECT fold, example, sum(__weight * probabilities[2]) AS probability
FROM {rows} JOIN _members USING (configuration) GROUP BY ALL
"""
# A formula reads only the weights of the four kinds of outcome, so it is spared the single examples.
_DECIDED = """
CREATE OR REPLACE TEMP TABLE _decided AS
SELECT
    '' AS dataset, configuration, 0 AS fold, 0 AS slice, if($merged, 0, example) AS example, 0 AS target, label,
    if(probability >= threshold, $second, $first) AS prediction, sum(weight) AS weight, 1 AS position,
    NULL::DOUBLE[] AS probabilities, NULL::DOUBLE[] AS decisions
FROM _probabilities JOIN _thresholds USING (block) GROUP BY ALL
"""


@dataclass(frozen=True)
class Threshold:
    """`positive` is predicted from a probability of `threshold` on."""

    threshold: float
    positive: str
    metric: str
    usual_score: float
    """At a threshold of 0.5."""
    score: float
    """With each part of the examples decided by the threshold that the other parts choose."""

    def __str__(self) -> str:
        return (
            f"Predicting {self.positive} from a probability of {self.threshold:.3g} on takes {self.metric} from "
            f"{self.usual_score:.4g} to {self.score:.4g}, on examples that had no part in choosing the threshold."
        )


def choose_threshold(table: Table, members: pl.DataFrame, goal: Goal) -> Threshold:
    """For the mean of the `members` of an ensemble, or of a single one, each with its `__weight`."""
    dataset = members["dataset"][0]
    classes = required(table, "A threshold").classes(dataset)
    if len(classes) != 1 or len(classes[0]) != 2:
        raise PipequantError("A threshold needs one target with two classes. Leave it out.")
    (first, second), (name, metric) = map(str, classes[0]), _metric(table, goal, classes)
    table.register("_members", members.select("configuration", "__weight"))
    found = table.query(_MEAN_PROBABILITY.format(rows=labelled(table, dataset, members["configuration"])))
    if not found["probability"].count():
        raise PipequantError("The model has no stored probabilities. Run the grid with loss in its scoring.")
    examples = in_blocks(validation_examples(table, dataset), _PARTS, stratified=True)
    table.register("_probabilities", examples.join(found, on=["fold", "example"]))
    blocks, candidates = pl.DataFrame({"block": range(_PARTS)}), _candidates(found["probability"].to_numpy())

    def scores(thresholds: pl.DataFrame) -> pl.DataFrame:
        """Of each `configuration`, which has a `threshold` for some blocks of the examples."""
        table.register("_thresholds", thresholds)
        table.query(_DECIDED, merged=isinstance(metric, Formula), first=first, second=second)
        return score(table, "_decided", metric, classes).drop_nulls("score")

    def best_on(some: pl.DataFrame) -> float:
        tried = scores(candidates.join(some, how="cross")).join(candidates, on="configuration")
        if tried["score"].n_unique() < 2:
            raise PipequantError(
                f"{name} is the same at every threshold. Name a metric of labels, such as f1."
            )
        error, oddness = pl.col("score") * sign_of(metric.maximize), (pl.col("threshold") - _USUAL).abs()
        return tried.sort(error, oddness)["threshold"][0]

    held_out = pl.Series("threshold", [best_on(blocks.remove(block=block)) for block in range(_PARTS)])
    usual, chosen = (
        scores(blocks.with_columns(threshold=thresholds, configuration=pl.lit("")))["score"].item()
        for thresholds in (_USUAL, held_out)
    )
    return Threshold(best_on(blocks), second, name, usual, chosen)


def _candidates(probabilities: np.ndarray) -> pl.DataFrame:
    """Quantiles, which lie where the examples do, and even steps, which reach a rare class's few."""
    shares = np.linspace(0, 1, _QUANTILES + 1)[1:-1]
    thresholds = pl.Series("threshold", np.unique([*np.quantile(probabilities, shares), *shares, _USUAL]))
    return pl.DataFrame({"threshold": thresholds, "configuration": thresholds.cast(pl.String)})


def _metric(table: Table, goal: Goal, classes: Classes) -> tuple[str, Scoring]:
    names = list(map(str, classes[0]))
    example = f"Give a metric such as f1, or the cost of missing each class: {names[0]}=1,{names[1]}=5"
    if isinstance(goal, str) and "=" in goal:
        goal = {name.strip(): cost for name, _, cost in (pair.rpartition("=") for pair in goal.split(","))}
    if isinstance(goal, Mapping):
        costs = pl.Series([str(cost).strip() for cost in goal.values()]).cast(pl.Float64, strict=False)
        by_class = dict(zip(map(str, goal), costs.fill_null(0), strict=True))
        if by_class.keys() != set(names) or not all(0 < cost < math.inf for cost in by_class.values()):
            raise PipequantError(f"Each of the two classes needs a cost above 0. {example}")
        cost = f"if(label = $class, {by_class[names[0]]}, {by_class[names[1]]})"
        mean = f"sum(if(label = prediction, 0, weight * {cost})) / sum(weight)"
        return "the cost per example", Formula("query_table($rows)", mean, False, of_class=names[0])
    if metric := metric_for(goal, classes, table.maximize if name_of(goal) == table.metric else None):
        return name_of(goal), metric
    raise PipequantError(f"{goal!r} is no metric. {example}")
