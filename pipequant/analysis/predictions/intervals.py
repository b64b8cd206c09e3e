"""Paired t-intervals over blocks, with an allowance for the luck of a configuration that was picked as the best."""

from __future__ import annotations

import warnings

import numpy as np

LEVEL = 0.95
_RESAMPLES = 200
_CONTENDERS = 2000


def t_quantile(freedom: np.ndarray | float, comparisons: int = 1) -> np.ndarray:
    """For a two-sided interval, at Bonferroni's level for so many comparisons. NaN without a degree of freedom."""
    from scipy.special import stdtrit

    return stdtrit(np.where(np.greater(freedom, 0), freedom, np.nan), 1 - (1 - LEVEL) / 2 / comparisons)


def mean_variances(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along the last axis, the variance of the mean and its degrees of freedom. NaN is left out."""
    counts = np.isfinite(values).sum(axis=-1)
    with warnings.catch_warnings(action="ignore"):
        return np.nanvar(values, axis=-1, ddof=1) / counts, counts - 1


def margins(differences: np.ndarray, inflation: float = 1.0, comparisons: int = 1) -> np.ndarray:
    """Half the width of the interval for each mean difference."""
    variances, freedom = mean_variances(differences)
    return t_quantile(freedom, comparisons) * np.sqrt(inflation * variances)


def beyond_rounding(differences: np.ndarray | float, scores: np.ndarray | float) -> np.ndarray:
    """0 for what only the order of a sum makes of equal scores."""
    return np.where(np.abs(differences) <= 1e-12 * np.abs(scores), 0.0, differences)


def optimism(errors: np.ndarray, values: np.ndarray) -> float:
    """By how much the first row, the best, looks better than it is: bootstrap bias correction.

    Each resample of the blocks picks its own best, which is judged on the blocks left out (Tsamardinos, Greasidou
    and Borboudakis, 2018).
    """
    blocks = values.shape[1]
    if len(errors) < 2 or blocks < 2:
        return 0.0
    errors, gaps = errors[:_CONTENDERS], values[:_CONTENDERS] - values[0]
    with warnings.catch_warnings(action="ignore"):
        gaps = np.nan_to_num(gaps - np.nanmean(gaps, axis=1, keepdims=True)) + (errors - errors[0])[:, None]
    counts = np.random.default_rng(0).multinomial(blocks, np.full(blocks, 1 / blocks), _RESAMPLES)
    picked, left_out = (counts @ gaps.T).argmin(axis=1), counts == 0
    return max(0.0, float(gaps[picked][left_out].mean()))
