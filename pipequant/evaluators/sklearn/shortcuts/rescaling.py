"""Trees depend only on the order of each feature's values, so rescaled features (whitened or not, standardised
or not) can reuse the trees of the last forest with the same parameters.

Rounding can still reorder two values, or move a row across a threshold. Both are checked, not assumed:
the first rules out the forest, the second only the trees concerned.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipequant.evaluators.sklearn import private

_KEPT = 2**19
"""Bounds the forests that are kept, in about the memory of one node: a tree has at most two per row."""
_ROUNDING = 1e-4
"""A rescaling leaves no residual beyond this many standard deviations."""


@dataclass(frozen=True)
class Grown:
    X: np.ndarray
    y: np.ndarray
    rows: np.ndarray
    """The rows that are predicted."""
    trees: list[Any]
    seconds: list[float]


_forests: dict[Hashable, Grown] = {}


def fits_in_memory(trees: int, X: np.ndarray, rows: np.ndarray) -> bool:
    return _weight(trees, X, rows) <= _KEPT


def _weight(trees: int, X: np.ndarray, rows: np.ndarray) -> int:
    return trees * len(X) + (X.size + rows.size) // 32


def remember(key: Hashable, forest: Grown) -> None:
    _forests.pop(key, None)
    _forests[key] = forest
    while sum(_weight(len(each.trees), each.X, each.rows) for each in _forests.values()) > _KEPT:
        del _forests[next(iter(_forests))]


def recall(key: Hashable, X: np.ndarray, y: np.ndarray, rows: np.ndarray) -> tuple[Grown | None, set[int]]:
    """An earlier forest, and those of its trees that say of its rows just what new trees would say of `rows`."""
    old = _forests.get(key)
    if old is None or (old.X.shape, old.rows.shape) != (X.shape, rows.shape) or not np.array_equal(old.y, y):
        return None, set()
    residuals = _residuals(np.vstack([old.X, old.rows]), np.vstack([X, rows]))
    if residuals is None or not _same_order(old.X, X):
        return None, set()
    # A threshold lies midway between two training values, so it moves no further than a row does.
    return old, _clear_of(old, margins=2 * residuals)


def _residuals(old: np.ndarray, new: np.ndarray) -> np.ndarray | None:
    """By feature, how far `new` lies from `old` at most, once it is brought to the scale of `old`."""
    old, new = (each - each.mean(axis=0, dtype=np.float64) for each in (old, new))
    old_spread, new_spread = old.std(axis=0), new.std(axis=0)
    residuals = np.abs(new * (old_spread / np.where(new_spread > 0, new_spread, 1)) - old).max(axis=0)
    return residuals + 1e-12 * old_spread if (residuals <= _ROUNDING * old_spread).all() else None


def _same_order(old: np.ndarray, new: np.ndarray) -> bool:
    """Whether neighbouring values are either equal in both, or far enough apart in both for a split."""
    order = old.argsort(axis=0)
    a, b = (np.take_along_axis(each, order, axis=0) for each in (old, new))
    equal = (a[1:] == a[:-1]) & (b[1:] == b[:-1])
    apart = (a[1:] > a[:-1] + private.SPLIT_GAP) & (b[1:] > b[:-1] + private.SPLIT_GAP)
    return bool((equal | apart).all())


def _clear_of(forest: Grown, margins: np.ndarray) -> set[int]:
    """The trees that have no threshold within its feature's margin of any row."""
    features = np.concatenate([each.feature for each in forest.trees])
    thresholds = np.concatenate([each.threshold for each in forest.trees])
    owners = np.repeat(np.arange(len(forest.trees)), [each.node_count for each in forest.trees])
    clear = set(range(len(forest.trees)))
    for feature, values in enumerate(np.sort(forest.rows.T.astype(np.float64))):
        nodes = np.flatnonzero(features == feature)
        below = values.searchsorted(thresholds[nodes] - margins[feature], "left")
        above = values.searchsorted(thresholds[nodes] + margins[feature], "right")
        clear.difference_update(owners[nodes[below < above]].tolist())
    return clear
