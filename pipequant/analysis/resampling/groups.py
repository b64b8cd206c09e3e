"""Groups of configurations, and variances that are steadied by borrowing from one another."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

_DENSE = 200  # groups; up to here a product of matrices, though mostly zeros, outruns reduceat
_LEAST_SHARE = 1e-4  # of the mean variance; keeps logarithms and weights finite where scores repeat exactly


class Grouping:
    """A partition of the rows by their labels."""

    def __init__(self, labels: np.ndarray) -> None:
        self.order = labels.argsort(kind="stable")
        ordered = labels[self.order]
        opens = np.ones(len(labels), bool)
        opens[1:] = ordered[1:] != ordered[:-1]
        self.starts = opens.nonzero()[0]
        self.count = len(self.starts)
        self.first = self.order[self.starts]
        self.codes = np.empty(len(labels), np.intp)
        self.codes[self.order] = opens.cumsum() - 1
        self.sizes = np.bincount(self.codes)

    def sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.codes, values)

    def minima(self, values: np.ndarray) -> np.ndarray:
        ordered = values[self.order]
        if values.ndim == 1:
            return np.minimum.reduceat(ordered, self.starts)
        return np.stack(
            [ordered[at : at + size].min(0) for at, size in zip(self.starts, self.sizes, strict=True)]
        )

    def medians(self, values: np.ndarray) -> np.ndarray:
        ordered = values[np.lexsort((values, self.codes))]
        return (ordered[self.starts + self.sizes // 2] + ordered[self.starts + (self.sizes - 1) // 2]) / 2

    def ranks(self) -> np.ndarray:
        """Each row's place within its group, from 0."""
        ranks = np.empty(len(self.codes), np.intp)
        ranks[self.order] = np.arange(len(ranks)) - self.starts.repeat(self.sizes)
        return ranks

    def means(self, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each group's weighted mean of each column."""
        shares = (weights / self.sums(weights)[self.codes]).astype(columns.dtype)
        if self.count > _DENSE:
            return np.add.reduceat((columns * shares[:, None])[self.order], self.starts)
        averager = np.zeros((self.count, len(shares)), columns.dtype)
        averager[self.codes, np.arange(len(shares))] = shares
        return averager @ columns

    def refines(self, other: Grouping) -> bool:
        return bool((other.codes[self.first][self.codes] == other.codes).all())


def distinct_groupings(groupings: Iterable[Grouping]) -> list[Grouping]:
    """The different partitions that neither join all rows nor part them all, the coarsest first."""
    found: dict[bytes, Grouping] = {}
    for each in groupings:
        if 1 < each.count < len(each.codes):
            found.setdefault(each.first[each.codes].tobytes(), each)
    return sorted(found.values(), key=lambda each: each.count)


def z_score(ratio: float, freedom: float, reference_freedom: float = math.inf) -> float:
    """How far a ratio of variances lies above chance, in standard deviations (Paulson's form of the F test)."""
    above, below, root = 2 / (9 * freedom), 2 / (9 * reference_freedom), ratio ** (1 / 3)
    return ((1 - below) * root - (1 - above)) / math.sqrt(above + below * root**2)


def positive(variances: np.ndarray) -> np.ndarray:
    return np.maximum(variances, variances.sum() / len(variances) * _LEAST_SHARE + 1e-60)


def stratified(variances: np.ndarray, freedom: int, strata: Sequence[Grouping]) -> np.ndarray:
    """Each row's typical variance: the common one, times a factor for every stratum that clearly differs."""
    typical = np.full(len(variances), variances.sum() / len(variances))
    for stratum in strata:
        if 2 * stratum.count > len(variances):
            continue
        ratios = variances / typical
        means = stratum.sums(ratios) / stratum.sizes
        scatter = ratios / means[stratum.codes] - 1
        doubts = max(2 / freedom, scatter @ scatter / len(scatter)) / stratum.sizes
        doubts += doubts**2 / 2
        logs, weights = np.log(means) + np.minimum(doubts, 1) / 2, 1 / doubts
        total = weights.sum()
        middle = logs @ weights / total
        spread, expected = (logs - middle) ** 2 @ weights, stratum.count - 1
        if z_score(spread / expected, expected) > 2:
            real = (spread - expected) / (total - weights @ weights / total)  # DerSimonian and Laird
            typical *= np.exp(middle + (logs - middle) * real / (real + doubts))[stratum.codes]
    return typical


def moderated(variances: np.ndarray, freedom: int, typical: np.ndarray) -> tuple[np.ndarray, float]:
    """Variances drawn toward their typical values, and the degrees of freedom that each then has.

    The less they scatter beyond chance, the harder they are drawn (Smyth's empirical Bayes). Their logarithms
    show a broad scatter best, and their squares a few outliers.
    """
    ratios, count = variances / typical, len(variances)
    logs, mean = np.log(ratios), ratios.sum() / count
    centre = logs.sum() / count
    bias, chance = _log_chi_square(freedom)
    excess = (logs - centre) @ (logs - centre) / (count - 1) - chance
    borrowed, prior = math.inf, mean
    if excess > 2 * chance / math.sqrt(count):
        borrowed = max(1 + 2 / excess if excess < 1.6 else 2 / math.sqrt(max(excess - 1, excess / 2)), 0.2)
        prior = math.exp(centre - bias + _log_chi_square(round(borrowed, 1))[0])
    kurtosis = ratios @ ratios / count / mean**2 / (1 + 2 / freedom) - 1
    if kurtosis > 2 * math.sqrt(2 / freedom / count) and 2 + 2 / kurtosis < borrowed:
        borrowed = 2 + 2 / kurtosis
        prior = min(mean * (1 - 1 / borrowed), prior)
    if math.isinf(borrowed):
        return typical * mean, borrowed
    return typical * (borrowed * prior + freedom * ratios) / (borrowed + freedom), borrowed + freedom


@cache
def _log_chi_square(freedom: float) -> tuple[float, float]:
    """The mean and variance of log(χ² / freedom), from the slope and curvature of log Γ."""
    half = freedom / 2
    step = half / 1000
    below, here, above = (math.lgamma(half + offset) for offset in (-step, 0, step))
    return (above - below) / (2 * step) - math.log(half), (above - 2 * here + below) / step**2
