"""Nearest neighbours: one search for the most neighbours serves every `n_neighbors` and both weightings."""

from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from pipequant.evaluators.sklearn.fitting import Inputs, Predicted, copied, for_parts
from pipequant.evaluators.sklearn.shortcuts import parameters_except


def shared(model: Any) -> dict[str, Any] | None:
    if model.weights not in ("uniform", "distance") or model.n_neighbors is None:
        return None
    if model.metric not in ("minkowski", "euclidean") or model.p != 2:
        return None
    return parameters_except(model, "n_neighbors", "weights")


def run(models: Sequence[Any], inputs: Inputs) -> Iterator[dict[int, Predicted]]:
    most = max(each.n_neighbors for each in models) + 1
    if len(models) == 1 or most >= len(inputs.y) // 2 or inputs.y.ndim != 1:
        raise ValueError("nothing to share, or so many neighbours that the search algorithm would change")
    start = perf_counter()
    index = clone(models[0]).fit(copied(inputs.X), copied(inputs.y))
    found = for_parts(lambda rows: (rows, *index.kneighbors(rows, most)), inputs.parts)
    classes, y = inputs.encoded if is_classifier(index) else (None, inputs.y)
    in_common = perf_counter() - start
    results = {}
    for position, model in enumerate(models):
        start, count, values = perf_counter(), model.n_neighbors, {}
        for name, (rows, distances, neighbors) in found.items():
            if _ties_matter(distances[:, : count + 1], y[neighbors[:, : count + 1]], classes is None):
                distances, neighbors = index.kneighbors(rows, count)
            weights = _weights(distances[:, :count]) if model.weights == "distance" else None
            values[name] = _vote(y[neighbors[:, :count]], weights, classes)
        results[position] = Predicted(values, in_common + perf_counter() - start, classes)
    yield results


def _ties_matter(distances: np.ndarray, targets: np.ndarray, is_regression: bool) -> bool:
    """Searches of different depths break ties differently: who is in, and in which order a mean adds up."""
    tied = distances[:, 1:] == distances[:, :-1]
    return bool(tied[:, -1].any() or (is_regression and (tied & (targets[:, 1:] != targets[:, :-1])).any()))


def _weights(distances: np.ndarray) -> np.ndarray:
    """Inverse distances; a row that coincides with training rows heeds those alone."""
    with np.errstate(divide="ignore"):
        weights = 1 / distances
    exact = np.isinf(weights)
    return np.where(exact.any(axis=1, keepdims=True), exact, weights)


def _vote(targets: np.ndarray, weights: np.ndarray | None, classes: np.ndarray | None) -> np.ndarray:
    if classes is None:
        return (
            targets.mean(axis=1) if weights is None else (targets * weights).sum(axis=1) / weights.sum(axis=1)
        )
    cells = targets + len(classes) * np.arange(len(targets))[:, None]
    votes = np.bincount(
        cells.ravel(), None if weights is None else weights.ravel(), len(targets) * len(classes)
    )
    votes = votes.reshape(len(targets), len(classes))
    return votes / votes.sum(axis=1, keepdims=True)
