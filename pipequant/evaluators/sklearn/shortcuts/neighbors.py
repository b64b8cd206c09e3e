"""Nearest neighbours: one search for the most neighbours serves every `n_neighbors` and both weightings.

It serves every `leaf_size` and both kinds of tree too, which find the same distances and differ only in ties.
"""

from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier

from pipequant.evaluators.sklearn.answers import Answers
from pipequant.evaluators.sklearn.arguments import taken
from pipequant.evaluators.sklearn.fitting import Inputs, Predicted, fitted, for_parts
from pipequant.evaluators.sklearn.shortcuts import (
    Declined,
    parameters_except,
    positions_by,
    require_one_target,
)

FREE = {"n_neighbors": False, "weights": False}

_SPARE = 3
"""Neighbours beyond the last one wanted, which show how far a tie reaches."""
_MINKOWSKI = ("minkowski", "euclidean", "manhattan")
_METRICS = (*_MINKOWSKI, "chebyshev", "cosine")


def shared(model: Any) -> dict[str, Any] | None:
    if model.weights not in ("uniform", "distance") or not model.n_neighbors or model.metric not in _METRICS:
        return None
    algorithm = (
        "kd_tree" if model.algorithm == "ball_tree" and model.metric in _MINKOWSKI else model.algorithm
    )
    return parameters_except(model, "n_neighbors", "weights", "leaf_size") | {"algorithm": algorithm}


def run(models: Sequence[Any], inputs: Inputs) -> Iterator[tuple[int, Predicted]]:
    require_one_target(inputs)
    most = max(model.n_neighbors for model in models)
    if most + _SPARE >= len(inputs.y) // 2:
        raise Declined("so many neighbours that the search algorithm would change")
    start = perf_counter()
    kinds = [(model.algorithm, model.leaf_size) for model in models]
    indexes = {kind: fitted(clone(models[at]), inputs) for kind, (at, *_) in positions_by(kinds).items()}
    quickest = indexes[max(indexes)]  # a k-d tree, if there is one
    classes, y = inputs.encoded if is_classifier(quickest) else (None, inputs.y)
    searches = for_parts(lambda rows: _Search(quickest, rows, y, most + _SPARE), inputs.parts)
    in_common = perf_counter() - start
    counts = (model.n_neighbors for model in models)
    for (kind, count), members in positions_by(zip(kinds, counts, strict=True)).items():
        start = perf_counter()
        nearest = {name: search.nearest(indexes[kind], count) for name, search in searches.items()}
        seconds = in_common + perf_counter() - start
        for at in members:
            parts = {
                name: _vote(distances, targets, models[at].weights, classes)
                for name, (distances, targets) in nearest.items()
            }
            yield at, Predicted(parts, seconds)


class _Search:
    def __init__(self, index: Any, rows: Any, y: np.ndarray, depth: int) -> None:
        self._y = y
        self._rows = rows.tocsr() if sparse.issparse(rows) else rows
        self._distances, self._targets = self._search(index, self._rows, depth)

    def _search(self, index: Any, rows: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Distances and targets, in an order that does not depend on how the search broke ties."""
        distances, neighbors = index.kneighbors(rows, count)
        order = np.lexsort((self._y[neighbors], distances))
        return distances, self._y[np.take_along_axis(neighbors, order, axis=1)]

    def nearest(self, index: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Who is in, of several equally far at the edge, depends on the search: those rows are searched again."""
        distances, targets = self._distances[:, :count], self._targets[:, :count]
        rows = np.flatnonzero(self._distances[:, count] == distances[:, -1])
        is_tied = self._distances[rows] == distances[rows, -1:]
        rows = rows[is_tied[:, -1] | (is_tied & (self._targets[rows] != targets[rows, -1:])).any(axis=1)]
        if not len(rows):
            return distances, targets
        again, their_targets = self._search(index, taken(self._rows, rows), count)
        if not np.array_equal(again, distances[rows]):  # BLAS may round a few rows otherwise than many
            return self._search(index, self._rows, count)
        targets = targets.copy()
        targets[rows] = their_targets
        return distances, targets


def _vote(distances: np.ndarray, targets: np.ndarray, weighting: str, classes: np.ndarray | None) -> Answers:
    weights = _inverse(distances) if weighting == "distance" else np.ones(distances.shape)
    if classes is None:
        return Answers((targets * weights).sum(axis=1) / weights.sum(axis=1))
    cells = targets + len(classes) * np.arange(len(targets))[:, None]
    votes = np.bincount(cells.ravel(), weights.ravel(), len(targets) * len(classes)).reshape(len(targets), -1)
    return Answers(votes / votes.sum(axis=1, keepdims=True), classes)


def _inverse(distances: np.ndarray) -> np.ndarray:
    """A row that coincides with training rows heeds those alone."""
    with np.errstate(divide="ignore"):
        weights = 1 / distances
    exact = np.isinf(weights)
    return np.where(exact.any(axis=1, keepdims=True), exact, weights)
