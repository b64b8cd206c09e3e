"""One fold's training, validation and test rows."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.utils import get_tags

from pipequant.evaluators.sklearn.arguments import FitArguments, count, taken

VALIDATION, TRAIN, TEST = "validation", "train", "test"
TrainingRows = Literal["all", "sample", "none"]

_FEWEST_SAMPLED, _SHARE_SAMPLED = 200, 0.05
"""Of the training rows, for their scores. Predicting all of them can take several times as long as the fit."""


@dataclass(frozen=True)
class Truth:
    """What one part's predictions are scored against."""

    y: Any
    arguments: FitArguments = field(default_factory=FitArguments)

    @cached_property
    def factorized(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's position among the distinct labels, and those."""
        return pd.factorize(np.ravel(self.y))


@dataclass(frozen=True)
class Fold:
    """Each part is a pair (X, y)."""

    train: tuple[Any, Any]
    validation: tuple[Any, Any]
    test: tuple[Any, Any] | None = None
    key: Hashable = field(default_factory=object)
    """Names the dataset and the fold, so that a planner can reuse what it has fitted there."""
    extracted: bool = False
    """Whether X is already the output of the pipeline's extractor."""
    arguments: Mapping[str, FitArguments] = field(default_factory=dict)
    """By part."""
    training_columns: np.ndarray | None = None
    """If X was square, and so may be a kernel or distances: the columns that stand for the training rows."""
    scored_training: np.ndarray | None = None
    """Which of the training rows are scored; None for all."""

    @classmethod
    def cut(
        cls,
        X: Any,
        y: Any,
        train: np.ndarray,
        validation: np.ndarray,
        test: np.ndarray | None = None,
        *,
        key: Hashable = None,
        extracted: bool = False,
        arguments: FitArguments | None = None,
    ) -> Fold:
        """From a whole dataset and the numbers of each part's rows."""
        total = count(X)
        rows = {TRAIN: train, VALIDATION: validation} | ({} if test is None else {TEST: test})
        pairs = {name: (taken(X, each), taken(y, each)) for name, each in rows.items()}
        return cls(
            pairs[TRAIN],
            pairs[VALIDATION],
            pairs.get(TEST),
            object() if key is None else key,
            extracted,
            {name: arguments.at(each, total) for name, each in rows.items()} if arguments else {},
            train if getattr(X, "shape", None) == (total, total) else None,
        )

    def scoring(self, training_rows: TrainingRows) -> Fold:
        """With these training rows to be scored. A sample is evenly spaced in the order of the targets."""
        if training_rows == "none":
            return replace(self, scored_training=np.empty(0, int))
        X, y = self.train
        total = count(X) or 0
        size = max(_FEWEST_SAMPLED, round(_SHARE_SAMPLED * total))
        if training_rows == "all" or size >= total:
            return self
        order = np.random.default_rng(0).permutation(total)
        if np.ndim(y) == 1:
            order = order[pd.factorize(np.asarray(y), sort=True)[0][order].argsort(kind="stable")]
        middles = ((np.arange(size) + 0.5) * total / size).astype(int)
        return replace(self, scored_training=np.sort(order[middles]))

    @property
    def fit_arguments(self) -> FitArguments:
        return self.arguments.get(TRAIN, FitArguments())

    @cached_property
    def scored(self) -> dict[str, tuple[Any, Any]]:
        """The parts that have rows to score."""
        parts = {VALIDATION: self.validation, TRAIN: self.train, TEST: self.test}
        if (rows := self.scored_training) is not None:
            parts[TRAIN] = (taken(self.train[0], rows), taken(self.train[1], rows)) if len(rows) else None
        return {name: part for name, part in parts.items() if part and count(part[0])}

    @cached_property
    def truths(self) -> dict[str, Truth]:
        arguments = {
            **self.arguments,
            TRAIN: self.fit_arguments.at(self.scored_training, count(self.train[0])),
        }
        return {name: Truth(y, arguments.get(name, FitArguments())) for name, (_, y) in self.scored.items()}

    def is_kernel_for(self, first: Any) -> bool:
        """Whether a pipeline that starts with this estimator reads X as a kernel or as distances."""
        is_square = self.training_columns is not None
        return is_square and hasattr(first, "__sklearn_tags__") and get_tags(first).input_tags.pairwise

    def seen_by(self, first: Any) -> Fold:
        """A kernel keeps the columns of the training rows alone."""
        if not self.is_kernel_for(first):
            return self
        given = {VALIDATION: self.validation, TRAIN: self.train, TEST: self.test}
        parts: dict[str, Any] = {
            name: (getattr(part[0], "iloc", part[0])[:, self.training_columns], part[1])
            for name, part in given.items()
            if part and count(part[0])
        }
        return replace(self, **parts, key=(self.key, "kernel"), training_columns=None)
