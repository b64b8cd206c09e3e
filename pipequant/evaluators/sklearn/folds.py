"""One fold's training, validation and test rows."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import get_tags

from pipequant.evaluators.sklearn.arguments import FitArguments, count, taken

VALIDATION, TRAIN, TEST = "validation", "train", "test"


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
        total = X.shape[0]
        rows = {TRAIN: train, VALIDATION: validation} | ({} if test is None else {TEST: test})
        pairs = {name: (taken(X, each), taken(y, each)) for name, each in rows.items()}
        return cls(
            pairs[TRAIN],
            pairs[VALIDATION],
            pairs.get(TEST),
            object() if key is None else key,
            extracted,
            {name: arguments.at(each, total) for name, each in rows.items()} if arguments else {},
            train if X.shape == (total, total) else None,
        )

    def parts(self) -> dict[str, tuple[Any, Any]]:
        given = {VALIDATION: self.validation, TRAIN: self.train, TEST: self.test}
        return {name: each for name, each in given.items() if each and count(each[0])}

    @cached_property
    def truths(self) -> dict[str, Truth]:
        return {
            name: Truth(y, self.arguments.get(name, FitArguments())) for name, (_, y) in self.parts().items()
        }

    def is_kernel_for(self, first: Any) -> bool:
        """Whether a pipeline that starts with this estimator reads X as a kernel or as distances."""
        is_square = self.training_columns is not None
        return is_square and hasattr(first, "__sklearn_tags__") and get_tags(first).input_tags.pairwise

    def as_kernel(self) -> Fold:
        """With the columns of the training rows alone."""
        parts: dict[str, Any] = {
            name: (getattr(X, "iloc", X)[:, self.training_columns], y)
            for name, (X, y) in self.parts().items()
        }
        return replace(self, **parts, key=(self.key, "kernel"), training_columns=None)
