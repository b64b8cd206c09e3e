"""Nearest neighbours: one search for the most neighbours serves every `n_neighbors` and both weightings."""

from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier

from pipequant.evaluators.sklearn.arguments import taken
from pipequant.evaluators.sklearn.fitting import Inputs, Predicted, fitted, for_parts
from pipequant.evaluators.sklearn.shortcuts import parameters_except, positions_by, require_one_target

FREE = {"n_neighbors": False, "weights": False}

_SPARE = 3
"""Neighbours beyond the last one wanted, which show how far a tie reaches."""
_POWERS = {"euclidean": 2, "manhattan": 1}


def shared(model: Any) -> dict[str, Any] | None:
    if model.weights not in ("uniform", "distance") or model.n_neighbors is None:
        return None
    parameters = parameters_except(model, "n_neighbors", "weights")
    if isinstance(model.metric, str) and model.metric in _POWERS:
        parameters |= {"metric": "minkowski", "p": _POWERS[model.metric]}
    return parameters


def run(models: Sequence[Any], inputs: Inputs) -> Iterator[dict[int, Predicted]]:
    require_one_target(inputs)
    most = max(each.n_neighbors for each in models)
    if most + _SPARE >= len(inputs.y) // 2:
        raise ValueError("so many neighbours that the search algorithm would change")
    start = perf_counter()
    index = fitted(clone(models[0]), inputs)
    classes, y = inputs.encoded if is_classifier(index) else (None, inputs.y)
    searches = for_parts(lambda rows: _Search(index, rows, y, most + _SPARE), inputs.parts)
    in_common = perf_counter() - start
    for count, members in positions_by(each.n_neighbors for each in models).items():
        start = perf_counter()
        nearest = {name: each.nearest(count) for name, each in searches.items()}
        values = {
            weights: {
                name: _vote(distances, targets, weights, classes)
                for name, (distances, targets) in nearest.items()
            }
            for weights in {models[at].weights for at in members}
        }
        seconds = in_common + perf_counter() - start
        yield {at: Predicted(values[models[at].weights], seconds, classes) for at in members}


class _Search:
    def __init__(self, index: Any, rows: Any, y: np.ndarray, depth: int) -> None:
        self._index, self._y = index, y
        self._rows = rows.tocsr() if sparse.issparse(rows) else rows
        self._distances, self._targets = self._search(self._rows, depth)

    def _search(self, rows: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Distances and targets, in an order that does not depend on how the search broke ties."""
        distances, neighbors = self._index.kneighbors(rows, count)
        order = np.lexsort((self._y[neighbors], distances))
        return distances, self._y[np.take_along_axis(neighbors, order, axis=1)]

    def nearest(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Who is in, of several equally far at the edge, depends on a search's depth: those rows are searched again."""
        distances, targets = self._distances[:, :count], self._targets[:, :count]
        rows = np.flatnonzero(self._distances[:, count] == distances[:, -1])
        is_tied = self._distances[rows] == distances[rows, -1:]
        rows = rows[is_tied[:, -1] | (is_tied & (self._targets[rows] != targets[rows, -1:])).any(axis=1)]
        if not len(rows):
            return distances, targets
        again, their_targets = self._search(taken(self._rows, rows), count)
        if not np.array_equal(again, distances[rows]):  # BLAS may round a few rows otherwise than many
            return self._search(self._rows, count)
        targets = targets.copy()
        targets[rows] = their_targets
        return distances, targets


def _vote(
    distances: np.ndarray, targets: np.ndarray, weighting: str, classes: np.ndarray | None
) -> np.ndarray:
    weights = _inverse(distances) if weighting == "distance" else None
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


def _inverse(distances: np.ndarray) -> np.ndarray:
    """A row that coincides with training rows heeds those alone."""
    with np.errstate(divide="ignore"):
        weights = 1 / distances
    exact = np.isinf(weights)
    return np.where(exact.any(axis=1, keepdims=True), exact, weights)
