"""Platt's sigmoid calibration by Newton's method, for all classes at once."""

import numpy as np
from scipy.special import expit

from pipequant.evaluators.sklearn import private

_MAX_STEPS = 30
_CONVERGED = 1e-14
"""Twice the fall in the summed loss that a further step would bring."""
_MAX_LOOSENESS = 20.0
"""scikit-learn's L-BFGS stops short of the optimum, once the loss or its gradient is nearly flat.
Past this, the data pin a logit down so loosely that the difference would show."""


def calibrate(decisions: np.ndarray, is_positive: np.ndarray, applied_to: np.ndarray) -> np.ndarray:
    """Each class's slope and offset of the logit. All three arguments have one row per class.

    Where Newton's method does not settle, or `applied_to` lies far outside of what `decisions` pin down,
    scikit-learn's optimiser is used, so that the result is its result.
    """
    positives = is_positive.sum(axis=1, keepdims=True)
    negatives = is_positive.shape[1] - positives
    targets = np.where(is_positive, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    slope, offset = np.zeros(len(decisions)), np.log((positives + 1) / (negatives + 1))[:, 0]
    with np.errstate(all="ignore"):
        for _ in range(_MAX_STEPS):
            fitted = 1 / (1 + np.exp(-(slope[:, None] * decisions + offset[:, None])))
            weights, residuals = fitted * (1 - fitted), targets - fitted
            mass = weights.sum(axis=1)
            centre = np.vecdot(weights, decisions) / mass
            centred = decisions - centre[:, None]
            spread = np.vecdot(weights * centred, centred)
            turn, shift = np.vecdot(residuals, centred) / spread, residuals.sum(axis=1) / mass
            fall = turn**2 * spread + shift**2 * mass
            damping = 1 / np.maximum(1, np.sqrt(fall / mass) / 2)
            slope += damping * turn
            offset += damping * (shift - turn * centre)
            if not (fall > _CONVERGED).any():
                break
        reach = np.abs(applied_to - centre[:, None]).max(axis=1)
        looseness = 1 / mass + reach * (reach + 1 + np.abs(centre)) / spread
    sigmoids = np.column_stack([slope, offset])
    for index in np.flatnonzero(~((fall <= _CONVERGED) & (looseness <= _MAX_LOOSENESS))):
        sigmoids[index] = np.negative(private.fit_sigmoid(decisions[index], is_positive[index]))
    return sigmoids


def probabilities(decisions: np.ndarray, sigmoids: np.ndarray) -> np.ndarray:
    """One row per sample and one column per class, summing to 1."""
    each = expit(sigmoids[:, :1] * decisions + sigmoids[:, 1:])
    if len(each) == 1:
        return np.column_stack([1 - each[0], each[0]])
    total = each.sum(axis=0)
    return np.divide(each, total, out=np.full_like(each, 1 / len(each)), where=total > 0).T
