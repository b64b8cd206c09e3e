"""Trees depend only on the order of each feature's values, so rescaled features (whitened or not, standardised
or not) can reuse the trees of the last forest with the same parameters.

Rounding can still reorder two values, or move a row across a threshold. Both are checked, not assumed:
the first rules out the forest, the second only the trees concerned.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from pipequant.evaluators.sklearn import private

_KEPT = 2**19
"""Bounds the forests that are kept, in about the memory of one node: a tree has at most two per row."""
_ROUNDING = 1e-4
"""A rescaling leaves no residual beyond this many standard deviations."""


Grow = Callable[[int], tuple[Any, Any, float]]
"""From a limit on depth to one of a forest's trees, the rows to apply it to, and the seconds that it takes to grow."""


@dataclass(frozen=True)
class _Forest:
    X: np.ndarray
    y: np.ndarray
    rows: np.ndarray
    """The rows that are predicted."""
    trees: dict[tuple[int, int], tuple[Any, Any, float]] = field(default_factory=dict)
    """By position and limit on depth."""

    @property
    def weight(self) -> int:
        return len(self.trees) * len(self.X) + (self.X.size + self.rows.size) // 32


_forests: dict[Hashable, _Forest] = {}


def reusing(
    trees: Iterator[Grow], key: Hashable, X: np.ndarray, y: np.ndarray, rows: np.ndarray
) -> Iterator[Grow]:
    """The same trees, taken where possible from the last forest with this key."""
    old, new = _reusable(key, X, y, rows), _Forest(X.copy(), y.copy(), rows)

    def recalled(index: int, grow: Grow, depth: int) -> tuple[Any, Any, float]:
        grown = old.get((index, depth)) or grow(depth)
        if not old and new.weight + len(X) <= _KEPT:
            new.trees[index, depth] = grown
        return grown

    yield from (partial(recalled, *each) for each in enumerate(trees))
    if new.trees:
        _forests.pop(key, None)
        _forests[key] = new
        while sum(each.weight for each in _forests.values()) > _KEPT:
            del _forests[next(iter(_forests))]


def _reusable(key: Hashable, X: np.ndarray, y: np.ndarray, rows: np.ndarray) -> dict[tuple[int, int], Any]:
    """The earlier trees that say of their rows just what new trees would say of `rows`."""
    old = _forests.get(key)
    if old is None or (old.X.shape, old.rows.shape) != (X.shape, rows.shape) or not np.array_equal(old.y, y):
        return {}
    residuals = _residuals(np.vstack([old.X, old.rows]), np.vstack([X, rows]))
    if residuals is None or not _same_order(old.X, X):
        return {}
    # A threshold lies midway between two training values, so it moves no further than a row does.
    clear = _clear_of([tree for tree, *_ in old.trees.values()], old.rows, margins=2 * residuals)
    return {place: each for index, (place, each) in enumerate(old.trees.items()) if index in clear}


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


def _clear_of(trees: list[Any], rows: np.ndarray, margins: np.ndarray) -> set[int]:
    """The trees that have no threshold within its feature's margin of any row."""
    features = np.concatenate([each.feature for each in trees])
    thresholds = np.concatenate([each.threshold for each in trees])
    owners = np.repeat(np.arange(len(trees)), [each.node_count for each in trees])
    clear = set(range(len(trees)))
    for feature, values in enumerate(np.sort(rows.T.astype(np.float64))):
        nodes = np.flatnonzero(features == feature)
        below = values.searchsorted(thresholds[nodes] - margins[feature], "left")
        above = values.searchsorted(thresholds[nodes] + margins[feature], "right")
        clear.difference_update(owners[nodes[below < above]].tolist())
    return clear
