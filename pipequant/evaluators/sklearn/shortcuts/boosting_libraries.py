"""XGBoost, LightGBM and CatBoost: fewer rounds are the beginning of more."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from time import perf_counter
from typing import Any

from sklearn.base import clone

from pipequant.evaluators.sklearn.fitting import Inputs, Predicted, fitted, predictions_of
from pipequant.evaluators.sklearn.learners import library_of
from pipequant.evaluators.sklearn.shortcuts import Declined, parameters_except, require_one_target

TAKES_ARGUMENTS = True
FREE = {"n_estimators": True, "iterations": True}

_CATBOOST_FEW_ROUNDS = 200
"""Below this, CatBoost takes other defaults."""


def shared(booster: Any) -> dict[str, Any] | None:
    given, rounds = booster.get_params(), _rounds(booster)
    if not isinstance(rounds, Integral) or int(rounds) < 1 or FREE.keys() <= given.keys():
        return None
    if library_of(booster) != "catboost":
        return parameters_except(booster, *FREE)
    if "learning_rate" not in given:  # its default follows from the number of rounds
        return None
    return parameters_except(booster, *FREE) | {"few rounds": int(rounds) < _CATBOOST_FEW_ROUNDS}


def _rounds(booster: Any) -> Any:
    given = booster.get_params()
    return given.get("iterations", given.get("n_estimators"))


def run(boosters: Sequence[Any], inputs: Inputs) -> Iterator[tuple[int, Predicted]]:
    require_one_target(inputs)
    if inputs.arguments.keys() - {"sample_weight"}:
        raise Declined("an argument that may stop the fit, or continue another")
    library, rounds = library_of(boosters[0]), [int(_rounds(booster)) for booster in boosters]
    kept: list[int] = []  # after each round, how many LightGBM has kept: it drops one that finds no split
    if library == "lightgbm":
        callbacks = [lambda state: kept.append(state.model.current_iteration())]
        inputs = replace(inputs, arguments={**inputs.arguments, "callbacks": callbacks})
    start = perf_counter()
    model = fitted(clone(boosters[rounds.index(max(rounds))]), inputs)
    per_round = (perf_counter() - start) / max(rounds)
    for index, count in enumerate(rounds):
        if library == "lightgbm":
            first: dict[str, object] = {"num_iteration": kept[count - 1]}
        else:
            first = {"ntree_end": count} if library == "catboost" else {"iteration_range": (0, count)}
        yield index, predictions_of(model, inputs, per_round * count, **first)
