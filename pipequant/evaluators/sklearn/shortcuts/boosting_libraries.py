"""XGBoost and CatBoost: fewer rounds are the beginning of more."""

import re
from collections.abc import Iterator, Sequence
from numbers import Integral
from time import perf_counter
from typing import Any

from sklearn.base import clone

from pipequant.evaluators.sklearn.fitting import Inputs, Predicted, fitted, predictions_of
from pipequant.evaluators.sklearn.learners import library_of, stops_early
from pipequant.evaluators.sklearn.shortcuts import parameters_except, require_one_target

TAKES_ARGUMENTS = True
FREE = {"n_estimators": True, "iterations": True}

_ROUNDS = ("n_estimators", "iterations", "num_boost_round", "num_trees")
_CATBOOST_FEW_ROUNDS = 200
"""Below this, CatBoost takes other defaults."""
_CATBOOST_REVISIONS = re.compile(
    "model_shrink.*|langevin|posterior_sampling|use_best_model|od_.*|early_stopping_rounds"
)
"""Parameters with which a later round can change or drop the earlier ones."""


def shared(booster: Any) -> dict[str, Any] | None:
    given = booster.get_params()
    names = [each for each in _ROUNDS if each in given]
    if len(names) != 1 or not isinstance(rounds := given[names[0]], Integral) or int(rounds) < 1:
        return None
    if library_of(booster) == "catboost":
        has_rate = "learning_rate" in given or "eta" in given  # its default follows from the number of rounds
        if not has_rate or any(map(_CATBOOST_REVISIONS.fullmatch, given)):
            return None
        return parameters_except(booster, *names) | {names[0]: int(rounds) < _CATBOOST_FEW_ROUNDS}
    drops = given["booster"] not in (None, "gbtree") or given.get("rate_drop") or given.get("one_drop")
    return (
        None
        if drops or given["callbacks"] or stops_early(booster, {})
        else parameters_except(booster, *names)
    )


def run(boosters: Sequence[Any], inputs: Inputs) -> Iterator[dict[int, Predicted]]:
    require_plain_fit(inputs)
    name = next(each for each in _ROUNDS if each in boosters[0].get_params())
    rounds = [int(each.get_params()[name]) for each in boosters]
    start = perf_counter()
    model = fitted(clone(boosters[rounds.index(max(rounds))]), inputs)
    per_round = (perf_counter() - start) / max(rounds)
    for index, count in enumerate(rounds):
        first = {"ntree_end": count} if library_of(model) == "catboost" else {"iteration_range": (0, count)}
        yield {index: predictions_of(model, inputs, per_round * count, **first)}


def require_plain_fit(inputs: Inputs) -> None:
    require_one_target(inputs)
    if inputs.arguments.keys() - {"sample_weight", "categorical_feature", "cat_features"}:
        raise ValueError("an argument that may stop the fit, or continue another")
