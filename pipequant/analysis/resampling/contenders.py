"""Picks the configurations that bear on a comparison, and sets their outlying folds apart."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from pipequant.analysis.resampling.groups import Grouping, positive, stratified

LEADERS = 8  # a choice's best configurations, which set the scale of its noise
_FOR_NOISE = 16  # per choice, configurations that are kept for what they say about noise, however far behind
_REACH = 6  # standard errors; a configuration further behind its choice's best can't overtake it
_FAR = 40  # up to here one with ordinary noise stays all the same, as gaps in the grid would blur its effects
_OUTLIER, _TRIMMED = 2.6, 1.7  # a fold this many standard deviations out, and where it is moved to


def contenders(
    scores: np.ndarray, choices: Sequence[Grouping], most: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Per component, about `most` rows that could be their choice's best or are as noisy; and which others could be."""
    freedom, errors = scores.shape[1] - 1, scores.mean(1)
    deviations = _deviations(scores, slice(4 * LEADERS))
    all_variances = np.einsum("ij,ij->i", deviations, deviations) / (freedom * (freedom + 1))
    for choice in choices:
        ranks = choice.ranks()
        rows = (ranks < max(most // choice.count, min(LEADERS, 4 * most // choice.count))).nonzero()[0]
        leading, codes, variances = ranks[rows] < LEADERS, choice.codes[rows], all_variances[rows]
        typical = Grouping(codes[leading]).medians(variances[leading])
        typical = np.maximum(np.maximum(typical, column_medians(typical)), all_variances[choice.first] / 4)
        gaps = errors - errors[choice.first][choice.codes]
        scales = np.sqrt(typical * (1 + 2 / freedom))[choice.codes]
        alike = variances <= typical[codes] * chance_factor(freedom)
        near = gaps[rows] <= scales[rows] * np.where(alike, _FAR, _REACH)
        beyond = gaps <= scales * _REACH
        beyond[rows] = False
        yield rows[near | (alike & (ranks[rows] < _FOR_NOISE))], beyond


def chance_factor(freedom: int) -> float:
    """The factor by which an estimated variance may exceed the typical one by chance."""
    return 8 + 40 / freedom**2


def without_outliers(
    scores: np.ndarray, strata: Sequence[Grouping]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scores with an outlying fold pulled in, errors without it, and what it added: noise whose size is known."""
    count, folds = scores.shape
    errors = scores.mean(1)
    if folds < 3:
        return scores, errors, np.zeros(count)
    deviations = _deviations(scores)
    squares = positive((deviations**2).sum(1))
    typical = stratified(squares, folds - 1, strata)
    powers = deviations**2 / typical[:, None]
    if (powers**2).mean() <= powers.mean() ** 2 * (3 + 2 * math.sqrt(24 / powers.size)):  # no excess kurtosis
        return scores, errors, np.zeros(count)
    typical *= np.minimum(squares / typical, 4).mean() / (folds - 1)
    worst = np.arange(count), np.abs(deviations).argmax(1)
    stretch = folds / (folds - 1)
    distances = deviations[worst] * stretch  # from the mean of the other folds
    scales = np.sqrt(np.maximum((squares - distances**2 / stretch) / (folds - 2), typical) * stretch)
    outliers = np.where(np.abs(distances) > _OUTLIER * scales, distances, 0)
    scores = scores.copy()
    scores[worst] -= outliers - np.sign(outliers) * _TRIMMED * scales
    return scores, errors - outliers / folds, outliers / folds


def _deviations(scores: np.ndarray, reference: slice = slice(None)) -> np.ndarray:
    """Scores less their configuration's mean and their fold's difficulty, as the reference rows show it."""
    centred = scores - scores.mean(1, keepdims=True)
    difficulty = column_medians(centred[reference])
    return centred - (difficulty - difficulty.mean())


def fold_variances(scores: np.ndarray) -> np.ndarray:
    """Each configuration's squared standard error."""
    folds = scores.shape[1]
    return positive((_deviations(scores) ** 2).sum(1) / (folds * (folds - 1)))


def column_medians(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values, axis=0)  # on short columns, several times faster than np.median
    return (ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2
