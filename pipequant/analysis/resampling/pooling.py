"""With few folds a variance is poorly known. Where the table shows that all are alike, they are pooled."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from pipequant.analysis.resampling.noise import Prior

_MANY_FOLDS = 20
_EXAMINED = 256  # configurations
_LEAST_FREEDOM, _MOST_FREEDOM = 4, 100
_SIGNIFICANT = 2.88  # a normal score, for p = 0.002: low, as a table has a dozen groupings or so


def pooled_prior(deviations: np.ndarray, keys: np.ndarray, groupings: Iterable[np.ndarray]) -> Prior | None:
    """The prior of Smyth's (2004) moderated t, fitted by moments to the variances of all pairs' differences.

    None if these vary too much to have a common value, or if the noise depends on the labels of a grouping.
    """
    examined, freedom = keys.argsort()[:_EXAMINED], deviations.shape[1] - 1
    if freedom + 1 >= _MANY_FOLDS or len(examined) < 3:
        return None
    own = deviations[examined] - deviations[examined].mean(0)
    products = own @ own.T
    pairs = (np.add.outer(products.diagonal(), products.diagonal()) - 2 * products)[
        np.tri(len(own), k=-1) > 0
    ]
    if not pairs.mean() > 0:
        return None
    scatter = np.mean((pairs / pairs.mean()) ** 2) / (1 + 2 / freedom) - 1  # beyond what chance gives
    borrowed = int(min(2 / max(scatter, 2 / _MOST_FREEDOM), (len(own) - 2) * freedom / 2))
    if borrowed < _LEAST_FREEDOM or any(_depends_on(own, labels[examined]) for labels in groupings):
        return None
    _, firsts, twins = np.unique(deviations, axis=0, return_index=True, return_inverse=True)
    return Prior(borrowed, pairs.mean() / 2, keys[firsts][twins])


def _depends_on(deviations: np.ndarray, labels: np.ndarray) -> bool:
    """Whether rows of one label share noise (the F test), or the labels differ in its size (Bartlett's test)."""
    members = np.unique(labels)[:, None] == labels
    groups, freedom, sizes = len(members), deviations.shape[1] - 1, members.sum(1)
    if groups in (1, len(labels)):
        return False
    squares = members @ (deviations**2).sum(1)
    between = ((members @ deviations) ** 2).sum(1) @ (1 / sizes)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = between / (groups - 1) / ((squares.sum() - between) / (len(labels) - groups))
        unevenness = freedom * sizes @ np.log(squares.sum() / len(labels) / (squares / sizes))
        sharing = _normal_score(ratio, (groups - 1) * freedom, (len(labels) - groups) * freedom)
        return not (
            sharing < _SIGNIFICANT and _normal_score(unevenness / (groups - 1), groups - 1) < _SIGNIFICANT
        )


def _normal_score(ratio: float, freedom: int, divisors_freedom: float = np.inf) -> float:
    """Of an F ratio, by Paulson's (1942) approximation. It spares importing SciPy."""
    root, above, below = np.cbrt(ratio), 2 / (9 * freedom), 2 / (9 * divisors_freedom)
    return ((1 - below) * root - (1 - above)) / np.sqrt(below * root**2 + above)
