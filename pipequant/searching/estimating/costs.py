"""Predicts the seconds that a candidate would add, given the steps that have run already."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pipequant.searching.estimating.candidates import Candidates, Choices
from pipequant.searching.estimating.model import Posterior, Prior, Scale

NEGLIGIBLE = 0.25
"""Seconds below which all evaluations count alike, so that the noise of the clock steers no quick pipeline."""

_REMEMBERED = 150
_SHARPNESS = 3  # times differ more than errors from one algorithm to the next


def expected_seconds(
    candidates: Candidates, rows: np.ndarray, seconds: Sequence[Sequence[float]]
) -> np.ndarray:
    """`seconds` has, for each of the `rows` evaluated, a figure for every step, or one for all steps together.

    The last figure is paid by each evaluation, and a Gaussian process predicts its logarithm. An earlier step is
    paid once for each prefix, and is taken to last as long as its algorithm did on average.
    """
    *earlier, last = np.nan_to_num(np.array(seconds, float)).T
    logs, some = np.log(np.maximum(last, NEGLIGIBLE)), slice(-_REMEMBERED, None)
    expected = np.full(len(candidates), np.exp(logs.mean()))
    if logs.min() < logs.max():
        prior, scale = Prior(candidates.columns), Scale(logs, warped=False)
        usual = prior.parameters(prior.centre)
        given = usual._replace(decay=_SHARPNESS * usual.decay)
        process = Posterior(given, scale, candidates.features, rows[some], logs[some])
        expected = np.exp(scale.back(process.mean, 0).clip(logs.min(), logs.max()))
    for own, algorithms, end in zip(earlier, candidates.algorithms, candidates.steps[1:], strict=False):
        totals, counts = np.bincount(algorithms.made[rows], own, len(algorithms)), algorithms.count(rows)
        typical = np.where(counts > 0, totals / np.maximum(counts, 1), own.mean())[algorithms.made]
        prefixes = Choices(candidates.codes[:, :end])
        expected += np.where((prefixes.count(rows) == 0)[prefixes.made] & (typical > NEGLIGIBLE), typical, 0)
    return expected
