"""A Gaussian process over configurations, with a length scale per feature and an amplitude per algorithm."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.linalg.lapack import dtrtri
from scipy.optimize import minimize

from pipequant.searching.estimating.candidates import Column

# Each parameter's prior is log-normal. A decay is an inverse squared length scale.
# The medians, for earlier steps and for the last, follow the decays fitted on the suite's tuning half.
_STEP_DECAYS, _HYPERPARAMETER_DECAYS = (0.21, 0.7), (0.35, 0.63)
_SHARED_DECAY_SPREAD = 0.5
_AMPLITUDE_SPREADS = 0.4, 0.8  # per algorithm, and shared
_ROUGHNESS, _ROUGHNESS_SPREADS = 0.007, (0.8, 1.5)
_LEVEL_VARIANCE, _JITTER = 0.25, 1e-6
_REACH = 4.0  # in prior standard deviations
_ITERATIONS, _WAVES = 8, 256
_FITTED, _REMEMBERED = 200, 600  # the most values that set the parameters, and that a prediction rests on


class Observed(NamedTuple):
    rows: np.ndarray
    """The candidates that have a value."""
    features: np.ndarray
    """Of all candidates."""
    values: np.ndarray
    variances: np.ndarray
    """Of each value's measurement."""

    def only(self, some: np.ndarray) -> Observed:
        return Observed(self.rows[some], self.features, self.values[some], self.variances[some])


class Process:
    """Its parameters are a linear map of `point`, whose prior is standard normal. Each fit starts from the last."""

    def __init__(self, columns: Sequence[Column]) -> None:
        weights = np.concatenate([column.encoding[1] for column in columns])
        owners = np.repeat(np.eye(len(columns)), [len(column.encoding[1]) for column in columns], axis=0)
        is_step = owners @ [column.algorithm is None for column in columns]
        is_last = (owners @ [column.step == columns[-1].step for column in columns]).astype(int)
        medians = np.where(is_step, np.take(_STEP_DECAYS, is_last), np.take(_HYPERPARAMETER_DECAYS, is_last))
        self._width = width = len(weights)
        self._centre = np.r_[np.log(weights * medians), np.zeros(2 * width + 1), np.log(_ROUGHNESS)]
        self._spread = block_diag(
            np.c_[np.full(width, _SHARED_DECAY_SPREAD), owners, np.eye(width)],
            *(
                np.diag(np.r_[own * is_step * np.sqrt(weights), shared])
                for own, shared in (_AMPLITUDE_SPREADS, _ROUGHNESS_SPREADS)
            ),
        )
        self.point = np.zeros(self._spread.shape[1])

    def _parameters(
        self, point: np.ndarray, features: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each feature's decay; each row's deviation in what it shares with others, and the variance of the rest."""
        decay, *linear = np.split(self._centre + self._spread @ point, [self._width, 2 * self._width + 1])
        amplitude, roughness = (
            np.exp((features @ line[:-1] + line[-1]).clip(-12, _REACH)) for line in linear
        )
        return np.exp(decay), amplitude, roughness * amplitude**2

    def energy(self, point: np.ndarray, seen: Observed) -> tuple[float, np.ndarray]:
        """The negative log posterior density of the parameters, and its gradient."""
        x = seen.features[seen.rows]
        decay, amplitude, rough = self._parameters(point, x)
        shared = _correlation(x, x, decay) * amplitude[:, None] * amplitude
        whitener = _whitener(shared, rough + seen.variances)
        inverse = whitener.T @ whitener
        weights = inverse @ seen.values
        surprise = inverse - weights[:, None] * weights
        pulls = surprise * shared
        totals, by_rough = pulls.sum(axis=1), surprise.diagonal() * rough
        with_constant = np.c_[x, np.ones(len(x))]
        by_decay = decay * (((pulls @ x) * x).sum(axis=0) - totals @ x**2)
        gradient = np.r_[by_decay, (totals + by_rough) @ with_constant, by_rough @ with_constant / 2]
        energy = (seen.values @ weights + point @ point) / 2 - np.log(whitener.diagonal()).sum()
        return energy, point + gradient @ self._spread

    def fit(self, seen: Observed) -> None:
        seen = seen.only(np.arange(len(seen.rows))[:_FITTED])

        def clipped(point: np.ndarray) -> tuple[float, np.ndarray]:
            return self.energy(point.clip(-_REACH, _REACH), seen)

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
        decay, amplitude, rough = self._parameters(self.point, features)
        covariance = _correlation(features[rows], features, decay) * amplitude[rows, None] * amplitude
        covariance[np.arange(len(rows)), rows] += rough[rows]
        whitener = _whitener(covariance[:, rows], seen.variances)
        frequencies = rng.standard_normal((self._width, _WAVES)) * np.sqrt(2 * decay)[:, None]
        waves = np.cos(features @ frequencies + rng.uniform(0, 2 * np.pi, _WAVES), dtype=np.float32)
        prior = rng.standard_normal((draws, _WAVES), np.float32) @ waves.T * amplitude * np.sqrt(2 / _WAVES)
        prior += np.sqrt(_LEVEL_VARIANCE) * rng.standard_normal((draws, 1))
        prior += np.sqrt(rough) * rng.standard_normal(prior.shape, np.float32)
        measured = np.vstack([seen.values, rng.normal(prior[:, rows], np.sqrt(seen.variances))])
        explained = measured @ whitener.T @ whitener @ (covariance + _LEVEL_VARIANCE)
        return explained[0], prior - explained[1:]


def _correlation(left: np.ndarray, right: np.ndarray, decay: np.ndarray) -> np.ndarray:
    return np.exp((left * (2 * decay)) @ right.T - (left**2 @ decay)[:, None] - right**2 @ decay)


def _whitener(covariance: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    """The inverse of the Cholesky factor, with the variance of the common level added."""
    whole = covariance + _LEVEL_VARIANCE + np.diag(diagonal + _JITTER * (1 + covariance.diagonal()))
    return dtrtri(np.linalg.cholesky(whole), lower=True)[0]
