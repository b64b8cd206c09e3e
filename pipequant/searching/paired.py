"""How far configurations lie behind a leader on all folds, judged from the folds that they share with it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

_PRIOR_FOLDS = 3
"""The field's usual noise counts as this many folds of a configuration's own."""
_BLOCK_FOLDS = 8
"""The same for the noise between its own blocks of examples."""
_LEAST_NOISE = 0.05
"""Of the leader's variance. A few scores of 0 or 1 often all agree, which shows no lack of noise."""
_MOST_EXPLAINED = 0.7
"""The share of a difference's variance that the leader's own errors may account for."""


class Gaps(NamedTuple):
    """An entry per configuration: its error less the leader's, as it would be with all folds scored."""

    estimate: np.ndarray
    """NaN if it shares no fold with the leader."""
    standard_error: np.ndarray
    """NaN while nothing is known of the noise."""
    degrees_of_freedom: np.ndarray

    def chance_of_winning(self) -> np.ndarray:
        """That a gap is negative, by Student's t. A tie, or a gap of which nothing is known, has an even chance."""
        from scipy.special import stdtr

        with np.errstate(divide="ignore", invalid="ignore"):
            chance = stdtr(self.degrees_of_freedom, -self.estimate / self.standard_error)
        return np.nan_to_num(chance, nan=0.5)


def paired_gaps(errors: np.ndarray, leader: int, folds: int, blocks: np.ndarray | None = None) -> Gaps:
    """`errors` has a row per configuration and a column per fold, with NaN where there is no score.

    This is the regression estimator for double sampling (Cochran, 1977, chapter 12). If the folds that a
    configuration has seen flattered the leader, as the leader's further folds show, the gap is corrected for that.
    `folds` is their full number, so the error shrinks to 0 as the last is scored. `blocks` has the errors on
    equal parts of the first fold.
    """
    paired = np.isfinite(errors) & np.isfinite(errors[leader])
    pairs = paired.sum(axis=1)
    spare = np.maximum(pairs - 1, 0)
    gap, differences = _centred(errors - errors[leader], paired)
    leader_means, leader_errors = _centred(errors[leader], paired)
    squares, leader_squares = (differences**2).sum(axis=1), (leader_errors**2).sum(axis=1)
    products = (differences * leader_errors).sum(axis=1)

    leader_variance = leader_squares[leader] / max(spare[leader], 1)
    others = np.arange(len(errors)) != leader
    weight = _PRIOR_FOLDS * leader_variance or 1.0
    usual_slope = products[others].sum() / (leader_squares[others].sum() + weight)
    slope = ((products + weight * usual_slope) / (leader_squares + weight)).clip(-1, 0)
    luck = leader_means[leader] - leader_means

    own_variance = np.divide(squares, spare, out=np.full(len(errors), np.nan), where=others & (spare > 0))
    usual = np.maximum(_usual_variance(own_variance, blocks, leader), _LEAST_NOISE * leader_variance)
    prior = _PRIOR_FOLDS if blocks is None else _BLOCK_FOLDS
    variance = (squares + prior * usual) / (spare + prior)
    explained = np.minimum(slope**2 * leader_variance, _MOST_EXPLAINED * variance)
    unseen = 1 / np.maximum(pairs, 1) - 1 / folds
    sampling = (variance - explained) * unseen + explained * unseen[leader]
    of_slope = (variance - explained) * luck**2 / (leader_squares + weight)
    return Gaps(gap + slope * luck, np.sqrt(sampling + of_slope), spare + prior)


def _centred(values: np.ndarray, paired: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's mean over its paired folds, and the deviations from it there."""
    with np.errstate(invalid="ignore"):
        means = np.where(paired, values, 0).sum(axis=1) / paired.sum(axis=1)
    return means, np.where(paired, values - means[:, None], 0)


def _usual_variance(own: np.ndarray, blocks: np.ndarray | None, leader: int) -> np.ndarray | float:
    """Of one fold's difference from the leader: the field's median, or what a configuration's `blocks` give.

    Blocks miss the noise of training on other rows, so they are scaled up once whole folds have varied more for
    most configurations, and for two at least.
    """
    known = own[np.isfinite(own)]
    field = float(np.median(known)) if len(known) else np.nan
    if blocks is None:
        return field
    sampling = (blocks - blocks[leader]).var(axis=1, ddof=1) / blocks.shape[1]
    both = np.isfinite(own) & (sampling > 0)
    inflation = max(float(np.median(np.append(own[both] / sampling[both], [1, 1]))), 1.0)
    return np.where(np.isfinite(sampling), sampling * inflation, field)
