"""Plain t-intervals."""

from __future__ import annotations

import numpy as np


def t_quantile(freedom: float, comparisons: int = 1) -> float:
    """For a two-sided 95% interval, at Bonferroni's level for so many comparisons. NaN without a degree of freedom."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom if freedom > 0 else np.nan, 1 - 0.025 / comparisons))


def margins(differences: np.ndarray) -> float:
    """Half the width of the interval for the mean of independent differences."""
    count = len(differences)
    return t_quantile(count - 1) * float(np.sqrt(differences.var() / max(count - 1, 1)))


def beyond_rounding(differences: np.ndarray | float, scores: np.ndarray | float) -> np.ndarray:
    """0 for what only the order of a sum makes of equal scores."""
    return np.where(np.abs(differences) <= 1e-12 * np.abs(scores), 0.0, differences)
