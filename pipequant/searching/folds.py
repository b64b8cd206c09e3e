"""The rules on folds and examples that replays and live searches share."""

from __future__ import annotations

import numpy as np

MANY_FOLDS, _GAPS_ONE_IN = 20, 10  # as in the macro `config_errors`


def fold_order(folds: int, seed: int) -> np.ndarray:
    """The order in which a run takes its folds. Many are shuffled, as examples often come sorted by topic."""
    if folds < MANY_FOLDS:
        return np.arange(folds)
    return np.random.default_rng([seed, folds]).permutation(folds)


def allowed_gaps(folds: int) -> int:
    """On how many of all the folds a configuration may lack a score, and still have an error."""
    return folds // _GAPS_ONE_IN if folds >= MANY_FOLDS else 0


def error_so_far(errors: np.ndarray, folds: int) -> float | None:
    """The mean of the errors on some of the `folds`. None if too many of them are missing already."""
    scored = errors[np.isfinite(errors)]
    if not len(scored) or len(errors) - len(scored) > allowed_gaps(folds):
        return None
    return float(scored.mean())
