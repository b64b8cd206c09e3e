"""Plain t-intervals."""

from __future__ import annotations

import numpy as np


def t_quantile(freedom: float | np.ndarray, comparisons: int = 1) -> np.ndarray:
    """For a two-sided 95% interval, at Bonferroni's level for so many comparisons. NaN without a degree of freedom."""
    from scipy.special import stdtrit

    return stdtrit(freedom, 1 - 0.025 / comparisons)


def margins(values: np.ndarray, *, jackknife: bool = False) -> float:
    """Half the width of the interval for the mean of independent values, or of those that each leave one part out."""
    if (freedom := len(values) - 1) < 1:
        return np.nan
    return float(t_quantile(freedom) * np.sqrt(values.var() * (freedom if jackknife else 1 / freedom)))


def beyond_rounding(differences: np.ndarray | float, scores: np.ndarray | float) -> np.ndarray:
    """0 for what only the order of a sum makes of equal scores."""
    return np.where(np.abs(differences) <= 1e-12 * np.abs(scores), 0.0, differences)
