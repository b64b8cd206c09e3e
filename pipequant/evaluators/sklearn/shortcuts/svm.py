"""Support vector machines: one kernel matrix serves every `C`, and the calibration's inner folds too.

Predictions are matrix products, which are several times quicker than libsvm's. They round otherwise,
so a classifier is declined wherever rounding would decide a vote, or the rank of a row.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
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
    svm = _machine(estimator)
    if svm is not estimator and not (estimator.ensemble is False and type(svm) is SVC and is_covered(svm)):
        return None
    if not private.TESTED or svm.kernel not in KERNELS:
        return None
    unused = {"rbf": ("degree", "coef0"), "linear": ("degree", "coef0"), "sigmoid": ("degree",)}
    return parameters_except(svm, "C", "nu", "epsilon", "gamma", *unused.get(svm.kernel, ()))


def _machine(estimator: Any) -> Any:
    return getattr(estimator, "estimator", estimator)


def run(estimators: Sequence[Any], inputs: Inputs) -> Iterator[dict[int, Predicted]]:
    require_one_target(inputs)
    start = perf_counter()
    svms = [_machine(estimator) for estimator in estimators]
    solver = _Classification(inputs, estimators[0]) if is_classifier(svms[0]) else _Regression(inputs)
    products = Products(inputs, svms[0])
    set_up = perf_counter() - start
    gammas = (0.0 if svm.kernel == "linear" else svm.gamma for svm in svms)
    for gamma, members in positions_by(gammas).items():
        start = perf_counter()
        firsts: dict[tuple[float, ...], int] = {}
        twins = {at: firsts.setdefault((svms[at].C, svms[at].nu, svms[at].epsilon), at) for at in members}
        solver.seconds = dict.fromkeys(firsts.values(), 0.0)
        results = solver.predict({index: svms[index] for index in firsts.values()}, products, gamma)
        in_common = set_up + perf_counter() - start - sum(solver.seconds.values())
        yield {
            index: replace(results[its], seconds=in_common + solver.seconds[its])
            for index, its in twins.items()
        }


class _Solver:
    seconds: dict[int, float]
    """By estimator, the time that no other shares."""

    def _solve(
        self,
        members: dict[int, Any],
        kernel: Kernel,
        y: np.ndarray,
        class_weight: Any,
        rows: np.ndarray | None = None,
    ) -> Iterator[tuple[int, tuple[Any, ...]]]:
        """On all training rows, or some. The support is given as positions among all."""
        data, gamma = (kernel.products.X, kernel.gamma) if kernel.square is None else (kernel.square, None)
        if rows is not None:
            data, y = data[rows], y[rows]
            data = data if kernel.square is None else data.take(rows, axis=1)
        for index, svm in members.items():
            start = perf_counter()
            support, *rest = private.solve_svm(svm, data, y.astype(np.float64), class_weight, gamma)
            self.seconds[index] += perf_counter() - start
            yield index, (support if rows is None else rows[support], *rest)


class _Regression(_Solver):
    def __init__(self, inputs: Inputs) -> None:
        self._y = check_array(inputs.y, dtype=np.float64, ensure_2d=False)

    def predict(self, members: dict[int, Any], products: Products, gamma: Any) -> dict[int, Predicted]:
        kernel = Kernel(products, gamma)
        machines = {
            index: Machine(support, partial(_weighted_sum, coefficients, intercepts))
            for index, (support, _, coefficients, intercepts) in self._solve(members, kernel, self._y, None)
        }
        return {
            index: Predicted({name: values[0] for name, values in parts.items()}, 0.0)
            for index, parts in kernel.on_parts(machines, 1).items()
        }


def _weighted_sum(coefficients: np.ndarray, intercepts: np.ndarray, values: np.ndarray) -> np.ndarray:
    return coefficients @ values + intercepts[:, None]


class _Classification(_Solver):
    """An SVC, perhaps calibrated. Its machines give decision values by class, and in a last row the label."""

    def __init__(self, inputs: Inputs, estimator: Any) -> None:
        self._svm = _machine(estimator)
        self._is_bare = self._svm is estimator
        self._is_calibrated = inputs.calibrated or not self._is_bare
        self._is_ranked = inputs.ranked
        self._classes, self._y = inputs.encoded
        check_classification_targets(self._classes)
        count = len(self._classes)
        if count < 2:
            raise ValueError("nothing to tell apart")
        if self._is_calibrated:
            if np.bincount(self._y).min() < 2 or isinstance(self._svm.class_weight, dict):
                raise Declined("a class that some inner fold would lack, or weights by label")
            self._splits = list(StratifiedKFold(_INNER_FOLDS).split(self._y, self._y))
        self._first, self._second = np.triu_indices(count, 1)
        self._width = count * count
        pairs = np.arange(len(self._first))
        self._signs = sparse.csr_array(
            (np.repeat([1.0, -1.0], len(pairs)), (np.r_[self._first, self._second], np.tile(pairs, 2)))
        )

    def predict(self, members: dict[int, Any], products: Products, gamma: Any) -> dict[int, Predicted]:
        kernel = Kernel(products, gamma)
        held_out = self._held_out(members, kernel, gamma) if self._is_calibrated else {}
        results = {}
        machines = self._machines(members, kernel)
        for index, parts in kernel.on_parts(machines, self._width).items():
            start = perf_counter()
            decisions = {name: decided[:-1] for name, decided in parts.items()}
            for name, (distinct, _) in products.parts.items() if self._is_ranked else ():
                gaps = np.diff(np.sort(decisions[name]))
                if (gaps > machines[index].rounding).sum(axis=1).min() + 1 < distinct.shape[0]:
                    raise Declined("unlike rows whose order only rounding decides")
            values = self._calibrated(held_out[index], decisions) if self._is_calibrated else {}
            results[index] = Predicted(values, 0.0, self._classes)
            if self._is_bare:
                labels = {name: self._classes[decided[-1].astype(int)] for name, decided in parts.items()}
                by_row = {name: own[0] if len(own) == 1 else own.T for name, own in decisions.items()}
                results[index] = replace(results[index], labels=labels, decisions=by_row)
            self.seconds[index] += perf_counter() - start
        return results

    def _held_out(self, members: dict[int, Any], kernel: Kernel, gamma: Any) -> dict[int, np.ndarray]:
        """Each training row's decision values from the machine that has not seen it."""
        count = len(self._classes)
        held_out = {index: np.empty((count if count > 2 else 1, len(self._y))) for index in members}
        for fitted, scored in self._splits:
            own = Kernel(kernel.products, gamma, fitted) if gamma == "scale" else kernel
            for index, machine in self._machines(members, own, fitted).items():
                held_out[index][:, scored] = own.on_training_rows(machine, scored, self._width)[:-1]
        return held_out

    def _calibrated(self, held_out: np.ndarray, decisions: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Platt's sigmoid for each class against the rest, as in `CalibratedClassifierCV`."""
        is_positive = self._y == np.arange(len(self._classes))[-len(held_out) :, None]
        slopes, offsets = np.array(list(map(private.fit_sigmoid, held_out, is_positive))).T
        return {name: _normalised(expit(-(slopes * own.T + offsets))) for name, own in decisions.items()}

    def _machines(self, members: dict[int, Any], kernel: Kernel, rows: Any = None) -> dict[int, Machine]:
        class_weight = np.ones(len(self._classes))
        if self._svm.class_weight is not None:
            y = self._classes[self._y if rows is None else self._y[rows]]
            class_weight = compute_class_weight(self._svm.class_weight, classes=self._classes, y=y)
        if not (class_weight > 0).all():
            raise Declined("a class without weight")
        machines = {}
        for index, (support, *solution) in self._solve(members, kernel, self._y, class_weight, rows):
            decide = partial(self._decide, kernel.rounding, *solution)
            machines[index] = Machine(support, decide, kernel.rounding * (1 + np.abs(solution[1]).sum()))
        return machines

    def _decide(
        self,
        rounding: float,
        counts: np.ndarray,
        coefficients: np.ndarray,
        intercepts: np.ndarray,
        values: np.ndarray,
    ) -> np.ndarray:
        """libsvm takes the first class with the most votes, and gives a margin of 0 to a pair's second.

        A class's decision value is its votes, with its summed margins squeezed into ±1/3 to break ties.
        """
        by_pair = self._margins(counts, coefficients, intercepts, values)
        close = np.abs(by_pair).min(axis=0) < rounding * np.abs(coefficients).sum()
        if close.any():  # a margin may be tiny and still exact, if all its terms are
            terms = self._margins(counts, *map(np.abs, (coefficients, intercepts, values[:, close])))
            if (np.abs(by_pair[:, close]) < rounding * terms).any():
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
