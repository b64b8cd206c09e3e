"""LightGBM: fewer rounds are the beginning of more, and limits that no tree reaches change nothing.

Predicting the training rows would take as long as the fit, which holds their scores anyway.
"""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from pipequant.evaluators.sklearn.fitting import Inputs, Predicted, fitted, predictions_of
from pipequant.evaluators.sklearn.folds import TRAIN
from pipequant.evaluators.sklearn.learners import stops_early
from pipequant.evaluators.sklearn.shortcuts import parameters_except
from pipequant.evaluators.sklearn.shortcuts.boosting_libraries import require_plain_fit

TAKES_ARGUMENTS = True
APART = ("num_leaves",)
FREE = {"n_estimators": True}

_ALIASES = re.compile(
    "num_(iteration|tree|round)s?|n_iter|nrounds|num_boost_round|max_iter"
    "|num_leaf|max_leaves|max_leaf(_nodes)?|boost(ing)?"
)
"""Other names of the parameters that this rule reads."""


def shared(booster: Any) -> dict[str, Any] | None:
    counts = booster.n_estimators, booster.num_leaves, booster.max_depth
    if not all(isinstance(each, Integral) for each in counts) or counts[0] < 1 or counts[1] < 2:
        return None
    if (
        booster.boosting_type not in ("gbdt", "goss")
        or callable(booster.objective)
        or stops_early(booster, {})
    ):
        return None
    if any(map(_ALIASES.fullmatch, booster.get_params())):
        return None
    return parameters_except(booster, "n_estimators", "max_depth", "num_leaves")


def run(boosters: Sequence[Any], inputs: Inputs) -> Iterator[dict[int, Predicted]]:
    require_plain_fit(inputs)
    rounds = [int(each.n_estimators) for each in boosters]
    limits = np.array(
        [(each.num_leaves, each.max_depth if each.max_depth > 0 else math.inf) for each in boosters]
    )
    pending = sorted(range(len(boosters)), key=lambda index: (*-limits[index], -rounds[index]))
    while pending:
        first, start = pending[0], perf_counter()
        on_training_rows = _TrainingScores(set(rounds))
        arguments = {**inputs.arguments, "callbacks": [on_training_rows]}
        model = fitted(clone(boosters[first]), replace(inputs, arguments=arguments))
        per_round = (perf_counter() - start) / rounds[first]
        tighter = np.where(
            limits[pending] == limits[first], math.inf, np.minimum(limits[pending], limits[first])
        )
        alike = np.minimum(_rounds_within(model, tighter), rounds[first])
        served = [index for index, most in zip(pending, alike, strict=True) if rounds[index] <= most]
        pending = [index for index in pending if index not in served]
        predicted = {
            count: _predicted(model, inputs, count, per_round * count, on_training_rows.by_rounds[count])
            for count in {rounds[index] for index in served}
        }
        yield {index: predicted[rounds[index]] for index in served}


class _TrainingScores:
    """A callback that keeps the training rows' predictions after these numbers of rounds."""

    def __init__(self, wanted: Collection[int]) -> None:
        self._wanted = wanted
        self.by_rounds: dict[int, np.ndarray] = {}

    def __call__(self, state: Any) -> None:
        def keep(predictions: np.ndarray, _: object) -> list[Any]:
            self.by_rounds[state.iteration + 1] = predictions.copy()
            return []

        if state.iteration + 1 in self._wanted:
            state.model.eval_train(keep)


def _predicted(model: Any, inputs: Inputs, rounds: int, seconds: float, training: np.ndarray) -> Predicted:
    if inputs.parts[TRAIN] is not inputs.X or TRAIN in inputs.decided:
        return predictions_of(model, inputs, seconds, num_iteration=rounds)
    others = replace(inputs, parts={name: each for name, each in inputs.parts.items() if name != TRAIN})
    predicted = predictions_of(model, others, seconds, num_iteration=rounds)
    if is_classifier(model) and training.ndim == 1:
        training = np.column_stack([1 - training, training])
    return replace(predicted, values={**predicted.values, TRAIN: training})


def _rounds_within(model: Any, limits: np.ndarray) -> np.ndarray:
    """For each pair of limits on leaves and on depth, the rounds before a tree reaches either."""
    rounds, booster = np.full(len(limits), math.inf), model.booster_
    is_open = np.isfinite(limits).any(axis=1)
    trees = re.finditer(
        r"\nleft_child=(.*)\nright_child=(.*)\n", booster.model_to_string() if is_open.any() else ""
    )
    for number, tree in enumerate(trees):
        depths = {0: 1}  # of each split's children. A split is numbered after its parent, and a leaf below 0.
        for split, pair in enumerate(zip(tree[1].split(), tree[2].split(), strict=True)):
            depths |= {int(child): depths[split] + 1 for child in pair if child[0] != "-"}
        reaches = is_open & (limits <= (len(depths) + 1, max(depths.values()))).any(axis=1)
        rounds[reaches], is_open = number // booster.num_model_per_iteration(), is_open & ~reaches
        if not is_open.any():
            break
    return rounds
