"""Decision trees: a limit on depth that the tree never reached changes nothing, and pruning follows growth."""

import math
from collections.abc import Iterator, Sequence
from numbers import Integral
from time import perf_counter
from typing import Any

from sklearn.base import clone

from pipequant.evaluators.sklearn import private
from pipequant.evaluators.sklearn.fitting import Inputs, Predicted, fitted, predictions_of
from pipequant.evaluators.sklearn.shortcuts import parameters_except, positions_by

TAKES_ARGUMENTS = True
FREE = {"ccp_alpha": False}


def shared(tree: Any) -> dict[str, Any] | None:
    if tree.ccp_alpha and not private.TESTED:
        return None
    return in_effect(tree, "max_depth", "ccp_alpha")


def in_effect(model: Any, *left_out: str) -> dict[str, Any]:
    """A tree's or forest's parameters, spelt one way. A split needs rows for two leaves in any case."""
    parameters = parameters_except(model, *left_out)
    if isinstance(model.min_samples_split, Integral) and isinstance(model.min_samples_leaf, Integral):
        parameters["min_samples_split"] = max(int(model.min_samples_split), 2 * int(model.min_samples_leaf))
    return parameters | {"criterion": "entropy" if model.criterion == "log_loss" else model.criterion}


def run(trees: Sequence[Any], inputs: Inputs) -> Iterator[tuple[int, Predicted]]:
    grown, seconds = None, 0.0
    results: dict[float, Predicted] = {}
    by_depth = positions_by(tree.max_depth or math.inf for tree in trees)
    for depth in sorted(by_depth, reverse=True):
        if grown is None or grown.get_depth() >= depth:
            start = perf_counter()
            grown = fitted(clone(trees[by_depth[depth][0]]).set_params(ccp_alpha=0.0), inputs)
            seconds, results = perf_counter() - start, {}
        for alpha in {trees[index].ccp_alpha for index in by_depth[depth]} - results.keys():
            results[alpha] = predictions_of(private.pruned(grown, alpha), inputs, seconds)
        yield from ((index, results[trees[index].ccp_alpha]) for index in by_depth[depth])
