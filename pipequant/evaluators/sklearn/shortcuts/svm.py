"""Support vector machines: one kernel matrix serves every `C`, and the calibration's inner folds too.

Predictions are matrix products, which are several times quicker than libsvm's. They round otherwise,
so a classifier is declined wherever rounding would decide a vote, or the rank of a row.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.base import is_classifier
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC
from sklearn.utils import check_array, compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from pipequant.evaluators.sklearn import private
from pipequant.evaluators.sklearn.answers import Answers
from pipequant.evaluators.sklearn.fitting import Inputs, Predicted
from pipequant.evaluators.sklearn.shortcuts import (
    Declined,
    is_covered,
    parameters_except,
    positions_by,
    require_one_target,
)
from pipequant.evaluators.sklearn.shortcuts.kernels import KERNELS, Kernel, Machine, Products

APART = ("gamma",)

_INNER_FOLDS = 5


def shared(estimator: Any) -> dict[str, Any] | None:
    svm = getattr(estimator, "estimator", estimator)
    if svm is not estimator and not (estimator.ensemble is False and type(svm) is SVC and is_covered(svm)):
        return None
    if not private.TESTED or svm.kernel not in KERNELS:
        return None
    unused = {"rbf": ("degree", "coef0"), "linear": ("degree", "coef0"), "sigmoid": ("degree",)}
    return parameters_except(svm, "C", "nu", "epsilon", "gamma", *unused.get(svm.kernel, ()))


def run(estimators: Sequence[Any], inputs: Inputs) -> Iterator[tuple[int, Predicted]]:
    require_one_target(inputs)
    start = perf_counter()
    svms = [getattr(estimator, "estimator", estimator) for estimator in estimators]
    is_bare, products = svms[0] is estimators[0], Products(inputs, svms[0])
    predict = (
        _Classifier(inputs, svms[0], is_bare).predict
        if is_classifier(svms[0])
        else partial(_regress, inputs.y)
    )
    set_up = perf_counter() - start
    for gamma, members in positions_by(0.0 if svm.kernel == "linear" else svm.gamma for svm in svms).items():
        start = perf_counter()
        twins = positions_by((svms[at].C, svms[at].nu, svms[at].epsilon) for at in members).values()
        machines = [Machine(svms[members[first]]) for first, *_ in twins]
        answers = predict(machines, Kernel(products, gamma))
        in_common = set_up + perf_counter() - start - sum(machine.seconds for machine in machines)
        for places, machine, parts in zip(twins, machines, answers, strict=True):
            yield from ((members[at], Predicted(parts, in_common + machine.seconds)) for at in places)


def _regress(y: np.ndarray, machines: list[Machine], kernel: Kernel) -> list[dict[str, Answers]]:
    kernel.fit(machines, check_array(y, dtype=np.float64, ensure_2d=False))
    found = kernel.on_parts(
        machines, lambda machine, values: machine.coefficients @ values + machine.intercepts, 1
    )
    return [{name: Answers(values[0]) for name, values in parts.items()} for parts in found]


class _Classifier:
    """An SVC, perhaps calibrated. Unless it `is_bare`, the user's own calibration gives the labels too."""

    def __init__(self, inputs: Inputs, svm: Any, is_bare: bool) -> None:
        self._svm, self._is_bare, self._is_ranked = svm, is_bare, inputs.ranked
        self._is_calibrated = inputs.calibrated or not is_bare
        self._classes, self._y = inputs.encoded
        check_classification_targets(self._classes)
        if len(self._classes) < 2:
            raise Declined("nothing to tell apart")
        if self._is_calibrated and (np.bincount(self._y).min() < 2 or isinstance(svm.class_weight, dict)):
            raise Declined("a class that some inner fold would lack, or weights by label")
        self._first, self._second = np.triu_indices(len(self._classes), 1)
        self._width, pairs = len(self._classes) ** 2, np.arange(len(self._first))
        self._signs = sparse.csr_array(
            (np.repeat([1.0, -1.0], len(pairs)), (np.r_[self._first, self._second], np.tile(pairs, 2)))
        )

    def predict(self, machines: list[Machine], kernel: Kernel) -> list[dict[str, Answers]]:
        sigmoids = self._sigmoids(machines, kernel) if self._is_calibrated else [None] * len(machines)
        self._fit(machines, kernel)
        found = kernel.on_parts(machines, self._decide, self._width)
        return [
            {
                name: self._answers(own, machine, sigmoid, kernel.products.parts[name][0])
                for name, own in parts.items()
            }
            for machine, sigmoid, parts in zip(machines, sigmoids, found, strict=True)
        ]

    def _answers(self, decided: np.ndarray, machine: Machine, sigmoid: Any, distinct: Any) -> Answers:
        decisions, labels = decided[:-1], self._classes[decided[-1].astype(int)]
        rounding = machine.rounding * (1 + np.abs(machine.coefficients).sum())
        if (
            self._is_ranked
            and (np.diff(np.sort(decisions)) > rounding).sum(axis=1).min() + 1 < distinct.shape[0]
        ):
            raise Declined("unlike rows whose order only rounding decides")
        values = None if sigmoid is None else _normalised(expit(-(sigmoid[0] * decisions.T + sigmoid[1])))
        if not self._is_bare:
            return Answers(values, self._classes)
        return Answers(values, self._classes, labels, decisions[0] if len(decisions) == 1 else decisions.T)

    def _sigmoids(self, machines: list[Machine], kernel: Kernel) -> list[Any]:
        """Platt's slopes and offsets for each class against the rest, as in `CalibratedClassifierCV`."""
        is_positive = self._y == np.arange(1 if len(self._classes) == 2 else 0, len(self._classes))[:, None]
        held_out = np.empty((len(machines), *is_positive.shape))
        for fitted, scored in StratifiedKFold(_INNER_FOLDS).split(self._y, self._y):
            own = Kernel(kernel.products, "scale", fitted) if kernel.is_scaled else kernel
            self._fit(machines, own, fitted)
            for decisions, machine in zip(held_out, machines, strict=True):
                decisions[:, scored] = own.on_training_rows(machine, self._decide, self._width, scored)[:-1]
        return [
            np.transpose(list(map(private.fit_sigmoid, decisions, is_positive))) for decisions in held_out
        ]

    def _fit(self, machines: list[Machine], kernel: Kernel, rows: np.ndarray | None = None) -> None:
        weights = np.ones(len(self._classes))
        if self._svm.class_weight is not None:
            y = self._classes[self._y if rows is None else self._y[rows]]
            weights = compute_class_weight(self._svm.class_weight, classes=self._classes, y=y)
        if not (weights > 0).all():
            raise Declined("a class without weight")
        kernel.fit(machines, self._y.astype(np.float64), weights, rows)

    def _decide(self, machine: Machine, values: np.ndarray) -> np.ndarray:
        """Decision values by class, and in a last row the label.

        libsvm takes the first class with the most votes, and gives a margin of 0 to a pair's second.
        A class's decision value is its votes, with its summed margins squeezed into ±1/3 to break ties.
        """
        counts, coefficients, intercepts = machine.counts, machine.coefficients, machine.intercepts
        by_pair = self._margins(counts, coefficients, intercepts, values)
        close = np.abs(by_pair).min(axis=0) < machine.rounding * np.abs(coefficients).sum()
        if close.any():  # a margin may be tiny and still exact, if all its terms are
            terms = self._margins(counts, *map(np.abs, (coefficients, intercepts, values[:, close])))
            if (np.abs(by_pair[:, close]) < machine.rounding * terms).any():
                raise Declined("a vote that only rounding decides")
        if len(counts) == 2:
            return np.concatenate([-by_pair, by_pair <= 0])
        margins = self._signs @ by_pair
        decisions = self._votes(by_pair >= 0) + margins / (3 * (np.abs(margins) + 1))
        labels = (decisions if self._svm.break_ties else self._votes(by_pair > 0)).argmax(axis=0)
        return np.vstack([decisions, labels])

    def _margins(
        self, counts: np.ndarray, coefficients: np.ndarray, intercepts: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """By pair of classes. Each support vector has one coefficient for each class other than its own."""
        sums = np.stack([coefficients[:, a:b] @ values[a:b] for a, b in pairwise([0, *np.cumsum(counts)])])
        return sums[self._first, self._second - 1] + sums[self._second, self._first] + intercepts[:, None]

    def _votes(self, first_wins: np.ndarray) -> np.ndarray:
        return self._signs @ first_wins.astype(np.float64) + np.arange(len(self._classes))[:, None]


def _normalised(chances: np.ndarray) -> np.ndarray:
    """From each class's chance against the rest, or the second's of two, to probabilities that sum to 1."""
    if chances.shape[1] == 1:
        return np.hstack([1 - chances, chances])
    total = chances.sum(axis=1, keepdims=True)
    return np.divide(chances, total, out=np.full_like(chances, 1 / chances.shape[1]), where=total > 0)
