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
class Subset:
    """Rows of a dataset, with their targets and their share of the arguments of `fit`."""

    X: Any
    y: Any
    arguments: FitArguments = field(default_factory=FitArguments)

    def at(self, rows: np.ndarray) -> Subset:
        return Subset(taken(self.X, rows), taken(self.y, rows), self.arguments.at(rows, count(self.X)))

    @cached_property
    def factorized(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's position among the distinct labels, and those."""
        return pd.factorize(np.ravel(self.y))


@dataclass(frozen=True)
class Fold:
    train: Subset
    scored: Mapping[str, Subset]
    """By part, validation first."""
    key: Hashable = field(default_factory=object)
    """Names the dataset and the fold, so that a planner can reuse what it has fitted there."""
    extracted: bool = False
    """Whether X is already the output of the pipeline's extractor."""
    training_columns: np.ndarray | None = None
    """If X was square, and so may be a kernel or distances: the columns that stand for the training rows."""

    @classmethod
    def cut(cls, data: Subset, train: np.ndarray, scored: Mapping[str, np.ndarray]) -> Fold:
        """From a whole dataset and the numbers of each part's rows."""
        is_square = getattr(data.X, "shape", None) == (count(data.X),) * 2
        parts = {name: data.at(rows) for name, rows in scored.items()}
        return cls(data.at(train), parts, training_columns=train if is_square else None)

    def is_kernel_for(self, first: Any) -> bool:
        """Whether a pipeline that starts with this estimator reads X as a kernel or as distances."""
        is_square = self.training_columns is not None
        return is_square and hasattr(first, "__sklearn_tags__") and get_tags(first).input_tags.pairwise

    def seen_by(self, first: Any) -> Fold:
        """A kernel keeps the columns of the training rows alone."""

        def narrowed(part: Subset) -> Subset:
            return replace(part, X=getattr(part.X, "iloc", part.X)[:, self.training_columns])

        if not self.is_kernel_for(first):
            return self
        scored = {name: narrowed(part) for name, part in self.scored.items()}
        return Fold(narrowed(self.train), scored, (self.key, "kernel"), self.extracted)


def scored_training(train: np.ndarray, y: Any, wanted: TrainingRows) -> np.ndarray:
    """Those of the training rows that are scored. A sample is evenly spaced in the order of the targets."""
    size = max(_FEWEST_SAMPLED, round(_SHARE_SAMPLED * len(train)))
    if wanted != "sample" or size >= len(train):
        return train[:0] if wanted == "none" else train
    order = np.random.default_rng(0).permutation(len(train))
    if np.ndim(y) == 1:
        order = order[pd.factorize(np.asarray(y)[train], sort=True)[0][order].argsort(kind="stable")]
    middles = ((np.arange(size) + 0.5) * len(train) / size).astype(int)
    return train[np.sort(order[middles])]
