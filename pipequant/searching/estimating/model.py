"""A Gaussian process over configurations, with a length scale per feature and an amplitude per algorithm."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, cho_solve
from scipy.linalg.lapack import dtrtri
from scipy.optimize import minimize

from pipequant.searching.estimating.candidates import Column

# Each parameter's prior is log-normal. A decay is an inverse squared length scale.
# The medians, for earlier steps and for the last, follow the decays fitted on the suite's tuning half.
_STEP_DECAYS, _HYPERPARAMETER_DECAYS = (0.21, 0.7), (0.35, 0.63)
_SHARED_DECAY_SPREAD = 0.5
_AMPLITUDE_SPREADS = 0.4, 0.8  # per algorithm, and shared
_ROUGHNESS, _ROUGHNESS_SPREADS = 0.007, (0.8, 1.5)
_LUCK, _LUCK_SPREAD = (0.15, 1.5), 0.7
_LEVEL_VARIANCE, _JITTER = 0.25, 1e-6
_REACH = 4.0  # in prior standard deviations
_ITERATIONS, _WAVES = 8, 256
_FITTED, _REMEMBERED = 200, 600  # the most values that set the parameters, and that a prediction rests on


class Observed(NamedTuple):
    features: np.ndarray
    """Of all candidates."""
    rows: np.ndarray
    """The candidate behind each value. One can have two: from its first folds, and from all."""
    values: np.ndarray
    luck: np.ndarray
    """1 for a value from the first folds, and 0 for an exact one."""

    def only(self, some: np.ndarray) -> Observed:
        return Observed(self.features, self.rows[some], self.values[some], self.luck[some])


class _Parameters(NamedTuple):
    decay: np.ndarray
    """Of each feature."""
    amplitude: np.ndarray
    """Each row's standard deviation in what it shares with similar ones."""
    rough: np.ndarray
    """The variance of the rest."""
    luck: np.ndarray
    """The variance of the first folds' luck, as a multiple of each of those two."""


class Process:
    """Its parameters are a linear map of `point`, whose prior is standard normal. Each fit starts from the last.

    The luck of the first folds is a process of the same shape, since similar configurations share most of it.
    """

    def __init__(self, columns: Sequence[Column]) -> None:
        weights = np.concatenate([column.encoding[1] for column in columns])
        owners = np.repeat(np.eye(len(columns)), [len(column.encoding[1]) for column in columns], axis=0)
        is_step = owners @ [column.algorithm is None for column in columns]
        is_last = (owners @ [column.step == columns[-1].step for column in columns]).astype(int)
        medians = np.where(is_step, np.take(_STEP_DECAYS, is_last), np.take(_HYPERPARAMETER_DECAYS, is_last))
        self._width = width = len(weights)
        self._centre = np.r_[np.log(weights * medians), np.zeros(2 * width + 1), np.log([_ROUGHNESS, *_LUCK])]
        self._spread = block_diag(
            np.c_[np.full(width, _SHARED_DECAY_SPREAD), owners, np.eye(width)],
            *(
                np.diag(np.r_[own * is_step * np.sqrt(weights), shared])
                for own, shared in (_AMPLITUDE_SPREADS, _ROUGHNESS_SPREADS)
            ),
            _LUCK_SPREAD * np.eye(2),
        )
        self.point = np.zeros(self._spread.shape[1])

    def _parameters(self, point: np.ndarray, features: np.ndarray) -> _Parameters:
        ends = [self._width, 2 * self._width + 1, -2]
        decay, *linear, luck = np.split(self._centre + self._spread @ point, ends)
        amplitude, roughness = (
            np.exp((features @ line[:-1] + line[-1]).clip(-12, _REACH)) for line in linear
        )
        return _Parameters(np.exp(decay), amplitude, roughness * amplitude**2, np.exp(luck))

    def _parts(self, point: np.ndarray, seen: Observed) -> tuple[np.ndarray, np.ndarray]:
        """Covariances of the values, in the true errors and in the luck: for each, the shared and the rough part."""
        x = seen.features[seen.rows]
        given = self._parameters(point, x)
        shared = _correlation(x, x, given.decay) * given.amplitude[:, None] * given.amplitude
        true = np.array([shared, np.equal.outer(seen.rows, seen.rows) * given.rough])
        return true, true * np.minimum.outer(seen.luck, seen.luck) * given.luck[:, None, None]

    def energy(self, point: np.ndarray, seen: Observed) -> tuple[float, np.ndarray]:
        """The negative log posterior density of the parameters, and its gradient."""
        x, (true, luck) = seen.features[seen.rows], self._parts(point, seen)
        whitener = dtrtri(_cholesky((true + luck).sum(axis=0) + _LEVEL_VARIANCE), lower=True)[0]
        inverse = whitener.T @ whitener
        weights = inverse @ seen.values
        surprise = inverse - weights[:, None] * weights
        pulls = surprise * (true + luck)
        (by_shared, by_rough), with_constant = pulls.sum(axis=2), np.c_[x, np.ones(len(x))]
        decay = self._parameters(point, x).decay
        by_distance = pulls[0] * _correlation(x, x, decay)
        gradient = np.r_[
            decay * (((by_distance @ x) * x).sum(axis=0) - by_distance.sum(axis=1) @ x**2),
            (by_shared + by_rough) @ with_constant,
            by_rough @ with_constant / 2,
            (surprise * luck).sum(axis=(1, 2)) / 2,
        ]
        energy = (seen.values @ weights + point @ point) / 2 - np.log(whitener.diagonal()).sum()
        return energy, point + gradient @ self._spread

    def fit(self, seen: Observed) -> None:
        some = seen.only(np.arange(len(seen.rows))[:_FITTED])

        def clipped(point: np.ndarray) -> tuple[float, np.ndarray]:
            return self.energy(point.clip(-_REACH, _REACH), some)

        found = minimize(clipped, self.point, jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS})
        self.point = found.x.clip(-_REACH, _REACH)

    def predict(self, seen: Observed, draws: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Each candidate's mean, and joint draws of the deviations from it.

        Each is a draw from the prior, made of random waves, less what the values would explain of it (Matheron's rule).
        """
        if len(seen.rows) > _REMEMBERED:  # the lowest values, and an even spread of the rest
            half = _REMEMBERED // 2
            places = np.r_[:half, np.linspace(half, len(seen.rows) - 1, half).astype(int)]
            seen = seen.only(seen.values.argsort(kind="stable")[places])
        rows, features = seen.rows, seen.features
        decay, amplitude, rough, _ = self._parameters(self.point, features)
        covariance = (
            _correlation(features[rows], features, decay) * amplitude[rows, None] * amplitude
            + _LEVEL_VARIANCE
        )
        covariance[np.arange(len(rows)), rows] += rough[rows]
        luck = self._parts(self.point, seen)[1].sum(axis=0)
        frequencies = rng.standard_normal((self._width, _WAVES)) * np.sqrt(2 * decay)[:, None]
        frequencies *= np.sqrt(rng.exponential(size=_WAVES))
        waves = np.cos(features @ frequencies + rng.uniform(0, 2 * np.pi, _WAVES), dtype=np.float32)
        prior = rng.standard_normal((draws, _WAVES), np.float32) @ waves.T * amplitude * np.sqrt(2 / _WAVES)
        prior += np.sqrt(_LEVEL_VARIANCE) * rng.standard_normal((draws, 1))
        prior += np.sqrt(rough) * rng.standard_normal(prior.shape, np.float32)
        measured = np.vstack(
            [seen.values, prior[:, rows] + rng.standard_normal((draws, len(rows))) @ _cholesky(luck).T]
        )
        explained = cho_solve((_cholesky(covariance[:, rows] + luck), True), measured.T).T @ covariance
        return explained[0], prior - explained[1:]


def _correlation(left: np.ndarray, right: np.ndarray, decay: np.ndarray) -> np.ndarray:
    """Rational quadratic: a mixture of length scales, so that one outlier does not condemn its neighbours."""
    return 1 / (1 + (left**2 @ decay)[:, None] + right**2 @ decay - (left * (2 * decay)) @ right.T)


def _cholesky(covariance: np.ndarray) -> np.ndarray:
    return np.linalg.cholesky(covariance + np.diag(_JITTER * (1 + covariance.diagonal())))
