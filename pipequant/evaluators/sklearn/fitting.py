"""The plain path: what estimators are given, what they give back, and one ordinary fit."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from time import perf_counter
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import pandas as pd
from scipy import sparse

from pipequant.evaluators.sklearn.answers import Answers, answers_of
from pipequant.evaluators.sklearn.arguments import copied
from pipequant.evaluators.sklearn.folds import TEST
from pipequant.evaluators.sklearn.learners import fit_learner
from pipequant.seeding import seed_globals

_OVERHEAD_BYTES = 4096


@dataclass(frozen=True)
class Inputs:
    """One fold's data at some point of the pipeline. Shared, so estimators only ever get copies."""

    X: Any
    """The training rows for fitting: the output of `fit_transform`."""
    given_y: Any
    """An array, a pandas Series or frame, or None, as the user's own estimators expect it."""
    parts: Mapping[str, Any]
    """The rows to score, validation first: the output of `transform`, which can differ on training rows."""
    seed: int
    calibrated: bool = True
    """Whether a classifier that has no probabilities is to be given some."""
    ranked: bool = True
    """Whether a score may rank the rows."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """Further arguments of the next estimator's `fit`."""
    memo: dict[str, Any] = field(default_factory=dict)
    """What a shortcut keeps, under its own name, for the run's other folds."""

    @cached_property
    def y(self) -> np.ndarray:
        return np.asarray(self.given_y)

    @cached_property
    def encoded(self) -> tuple[np.ndarray, np.ndarray]:
        """The training rows' classes, and each row's position among them."""
        return np.unique(self.y, return_inverse=True)

    @property
    def rows(self) -> list[Any]:
        return [self.X, *self.parts.values()]

    @cached_property
    def content(self) -> bytes | None:
        """Equal only for rows that no estimator can tell apart. None unless they are typed matrices or frames."""
        return identity([*self.parts, *map(identity, self.rows)]) if all(map(_is_typed, self.rows)) else None

    def then(self, X: Any, transform: Callable[[Any], Any]) -> Inputs:
        """After a transformer whose `fit_transform` gave X."""
        return replace(self, X=X, parts=for_parts(transform, self.parts), arguments={})


class Transformed(NamedTuple):
    inputs: Inputs
    seconds: float
    """What this would have cost alone, like every `seconds` here."""
    model: Any = None
    sources: np.ndarray | None = None
    """If a sampler says so, the row that each training row is a copy of."""


class Predicted(NamedTuple):
    parts: Mapping[str, Answers | None]
    seconds: float
    model: Any = None


def bytes_held(result: Transformed | Predicted) -> int:
    """Roughly, and without its model."""
    arrays = result.inputs.rows if isinstance(result, Transformed) else list(result.parts.values())
    return _nbytes(arrays) + _OVERHEAD_BYTES


def _nbytes(X: Any) -> int:
    if sparse.issparse(X):
        return 16 * X.nnz
    if hasattr(X, "memory_usage"):
        return int(np.sum(X.memory_usage(deep=True)))
    if hasattr(X, "estimated_size"):  # polars
        return X.estimated_size()
    if isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.dtype == object):
        return sum(map(_nbytes, X))
    return getattr(X, "nbytes", sys.getsizeof(X))


def identity(thing: object) -> bytes:
    """Never equal for things that differ."""
    return hashlib.sha256(cloudpickle.dumps(thing)).digest()


def _is_typed(X: Any) -> bool:
    if isinstance(X, pd.DataFrame):
        return not (X.dtypes == np.dtype(object)).any()
    return sparse.issparse(X) or (isinstance(X, np.ndarray) and X.dtype != object)


def for_parts(function: Callable[[Any], Any], parts: Mapping[str, Any]) -> dict[str, Any]:
    """Apply a function to each part alone. Test rows that it fails on go unscored, and spoil nothing else."""
    done = {}
    for name, X in parts.items():
        try:
            done[name] = function(X)
        except Exception:
            if name != TEST:
                raise
    return done


def is_sampler(estimator: Any) -> bool:
    """Whether it changes the training rows and leaves all others alone, as imbalanced-learn's samplers do."""
    return hasattr(estimator, "fit_resample")


def transform_plainly(transformer: Any, inputs: Inputs) -> Transformed:
    start = perf_counter()
    seed_globals(inputs.seed)
    X, y = copied(inputs.X), copied(inputs.given_y)
    if is_sampler(transformer):
        X, y = transformer.fit_resample(X, y, **inputs.arguments)
        sources = getattr(transformer, "sample_indices_", None)
        return Transformed(
            replace(inputs, X=X, given_y=y, arguments={}), perf_counter() - start, None, sources
        )
    if hasattr(transformer, "fit_transform"):
        X = transformer.fit_transform(X, y, **inputs.arguments)
    else:
        X = transformer.fit(X, y, **inputs.arguments).transform(X)
    outputs = inputs.then(X, lambda rows: transformer.transform(copied(rows)))
    return Transformed(outputs, perf_counter() - start, transformer)


def fitted(learner: Any, inputs: Inputs) -> Any:
    seed_globals(inputs.seed)
    X, y = copied(inputs.X), copied(inputs.given_y)
    return fit_learner(learner, X, y, inputs.arguments, inputs.seed, inputs.calibrated)


def predict_plainly(learner: Any, inputs: Inputs) -> Predicted:
    start = perf_counter()
    model = fitted(learner, inputs)
    return predictions_of(model, inputs, perf_counter() - start)


def predictions_of(model: Any, inputs: Inputs, seconds: float, **options: object) -> Predicted:
    """What a fitted model, which took these seconds, predicts. `options` go to each of its methods."""
    start = perf_counter()
    parts = for_parts(lambda rows: answers_of(model, rows, inputs.y, **options), inputs.parts)
    return Predicted(parts, seconds + perf_counter() - start, model)
