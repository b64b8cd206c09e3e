"""XGBoost, LightGBM and CatBoost: fewer rounds are the beginning of more.

LightGBM's limits on depth and on leaves also change nothing while no tree reaches them.
"""

import math
import re
from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import clone

from pipequant.evaluators.sklearn.fitting import Inputs, Predicted, fitted, predictions_of
from pipequant.evaluators.sklearn.learners import library_of, stops_early
from pipequant.evaluators.sklearn.shortcuts import parameters_except, require_one_target

TAKES_ARGUMENTS = True
APART = ("num_leaves",)
FREE = {"n_estimators": True, "iterations": True}

_LIGHTGBM_ALIASES = re.compile(
    "num_(iteration|tree|round)s?|n_iter|nrounds|num_boost_round|max_iter"
    "|num_leaf|max_leaves|max_leaf(_nodes)?|boost(ing)?"
)
"""Other names of the parameters that this rule reads."""
_CATBOOST_ROUNDS = ("iterations", "n_estimators", "num_boost_round", "num_trees")
_CATBOOST_FEW_ROUNDS = 200
"""Below this, CatBoost takes other defaults."""


def shared(booster: Any) -> dict[str, Any] | None:
    given, library = booster.get_params(), library_of(booster)
    names = (
        [each for each in _CATBOOST_ROUNDS if each in given] if library == "catboost" else ["n_estimators"]
    )
    if len(names) != 1 or not isinstance(given[names[0]], int | np.integer) or given[names[0]] < 1:
        return None
    if library == "catboost":
        # Its default rate follows from the number of rounds, and shrinking rewrites the earlier trees.
        changes = re.compile(
            "model_shrink.*|langevin|posterior_sampling|use_best_model|od_.*|early_stopping_rounds"
        )
        if not {"learning_rate", "eta"} & given.keys() or any(map(changes.fullmatch, given)):
            return None
        return parameters_except(booster, *names) | {names[0]: given[names[0]] < _CATBOOST_FEW_ROUNDS}
    if stops_early(booster, {}) or given.get("callbacks"):
        return None
    if library == "xgboost":
        drops = given["booster"] not in (None, "gbtree") or given.get("rate_drop") or given.get("one_drop")
        return None if drops else parameters_except(booster, *names)
    if given["boosting_type"] not in ("gbdt", "goss") or any(map(_LIGHTGBM_ALIASES.fullmatch, given)):
        return None
    return parameters_except(booster, *names, "max_depth", "num_leaves")


def run(boosters: Sequence[Any], inputs: Inputs) -> Iterator[dict[int, Predicted]]:
    require_one_target(inputs)
    if inputs.arguments.keys() - {"sample_weight", "categorical_feature", "cat_features"}:
        raise ValueError("an argument that may stop the fit, or continue another")
    library = library_of(boosters[0])
    name = next(each for each in _CATBOOST_ROUNDS if each in boosters[0].get_params())
    rounds = [each.get_params()[name] for each in boosters]
    limits = np.array([_limits(each) if library == "lightgbm" else (0, 0) for each in boosters])
    pending = sorted(range(len(boosters)), key=lambda index: (*-limits[index], -rounds[index]))
    while pending:
        first, start = pending[0], perf_counter()
        model = fitted(clone(boosters[first]), inputs)
        per_round = (perf_counter() - start) / rounds[first]
        reached = _reached(model) if (limits[pending] != limits[first]).any() else np.zeros((1, 2))
        served = [
            index
            for index in pending
            if rounds[index] <= rounds[first]
            and (
                (limits[index] == limits[first])
                | (reached[: rounds[index]].max(axis=0) < np.minimum(limits[index], limits[first]))
            ).all()
        ]
        pending = [index for index in pending if index not in served]
        predicted = {
            count: predictions_of(model, inputs, per_round * count, **_first_rounds(library, int(count)))
            for count in {rounds[index] for index in served}
        }
        yield {index: predicted[rounds[index]] for index in served}


def _first_rounds(library: str, count: int) -> dict[str, object]:
    if library == "xgboost":
        return {"iteration_range": (0, count)}
    return {"num_iteration" if library == "lightgbm" else "ntree_end": count}


def _limits(booster: Any) -> tuple[float, float]:
    """On leaves, and on depth."""
    if booster.num_leaves < 2:
        raise ValueError("too few leaves")
    return booster.num_leaves, booster.max_depth if booster.max_depth and booster.max_depth > 0 else math.inf


def _reached(model: Any) -> np.ndarray:
    """For each round, the most leaves and the greatest depth of its trees."""
    text, found = model.booster_.model_to_string(), []
    for left, right in re.findall(r"\nleft_child=(.*)\nright_child=(.*)\n", text):
        depths = {0: 1}  # of each split's children. A split is numbered after its parent, and a leaf below 0.
        for split, pair in enumerate(zip(left.split(), right.split(), strict=True)):
            depths |= {int(child): depths[split] + 1 for child in pair if child[0] != "-"}
        found.append((len(depths) + 1, max(depths.values())))
    return np.reshape(found, (model.booster_.current_iteration(), -1, 2)).max(axis=1)
