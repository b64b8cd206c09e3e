"""Support vector machines: one kernel matrix serves every `C`, and the calibration's inner folds too."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC, SVR
from sklearn.utils import check_array, compute_class_weight

from pipequant.evaluators.sklearn import private
from pipequant.evaluators.sklearn.calibration import WithProbabilities
from pipequant.evaluators.sklearn.fitting import TEST, Inputs, Predicted, for_parts
from pipequant.evaluators.sklearn.shortcuts import parameters_except
from pipequant.evaluators.sklearn.shortcuts.sigmoid import calibrate, probabilities

MAX_KERNEL_ENTRIES = 25_000_000
"""Training rows times training and validation rows. Up to four such matrices of float64 are held."""
_INNER_FOLDS = 5
_TEST_BLOCK = 2048


def shared(estimator: Any) -> dict[str, Any] | None:
    svm = _machine(estimator)
    if type(estimator) is not SVR:
        if type(svm) is not SVC or (estimator.method, estimator.cv) != ("sigmoid", None):
            return None
        if estimator.ensemble is not False or not private.has_valid_parameters(svm):
            return None
        if svm.probability != "deprecated" or svm.decision_function_shape != "ovr":
            return None
    if svm.kernel not in ("rbf", "linear"):
        return None
    return parameters_except(svm, "C", "gamma", "epsilon")


def _machine(estimator: Any) -> Any:
    return getattr(estimator, "estimator", estimator)


def run(estimators: Sequence[Any], inputs: Inputs) -> Iterator[dict[int, Predicted]]:
    start = perf_counter()
    machines = [_machine(each) for each in estimators]
    kernels = _Kernels(inputs, is_linear=machines[0].kernel == "linear")
    solve = _regress if type(machines[0]) is SVR else _Classifier(inputs, estimators[0])
    set_up = perf_counter() - start
    by_gamma: dict[Any, dict[int, Any]] = {}
    for index, each in enumerate(machines):
        by_gamma.setdefault(None if kernels.is_linear else each.gamma, {})[index] = each
    for gamma, members in by_gamma.items():
        start = perf_counter()
        own = dict.fromkeys(members, 0.0)
        results = solve(members, kernels, gamma, own)
        in_common = set_up + perf_counter() - start - sum(own.values())
        yield {index: replace(results[index], seconds=in_common + own[index]) for index in members}


class _Kernels:
    """Kernel values between any rows and the training rows."""

    def __init__(self, inputs: Inputs, is_linear: bool) -> None:
        self.is_linear = is_linear
        self.y = inputs.y
        self.X = _dense(inputs.X)
        self.parts = for_parts(lambda rows: _dense(rows, self.X.shape[1]), inputs.parts)
        count = len(self.X)
        if count * (count + len(self.parts["validation"])) > MAX_KERNEL_ENTRIES or self.y.shape != (count,):
            raise ValueError("too many rows, or several targets")
        # One dot product per pair, as in libsvm: a matrix product rounds otherwise, which can turn the
        # solver onto another path and move a loss in its fourth digit.
        self._norms = np.vecdot(self.X, self.X)
        self._base = self._distances(np.vecdot(self.X[:, None], self.X), self._norms)

    def _distances(self, dots: np.ndarray, norms: np.ndarray) -> np.ndarray:
        if not self.is_linear:
            dots *= -2
            dots += norms[:, None] + self._norms
        return dots

    def _kernel(self, base: np.ndarray, gamma: Any, fitted: np.ndarray | slice, fresh: bool) -> np.ndarray:
        if self.is_linear:
            return base
        if isinstance(gamma, str):
            spread = self.X[fitted].var() if gamma == "scale" else 1.0
            gamma = 1.0 / (self.X.shape[1] * spread) if spread else 1.0
        scaled = np.multiply(base, -gamma, out=base if fresh else None)
        return np.exp(scaled, out=scaled)

    def training(self, gamma: Any, fitted: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Among the training rows, for a machine that is fitted on the rows `fitted`."""
        return self._kernel(self._base, gamma, fitted, fresh=False)

    def decide(
        self, gamma: Any, machines: dict[int, tuple[np.ndarray, np.ndarray]]
    ) -> dict[int, dict[str, Any]]:
        """Each machine's decision values on each part, from its weight for every training row."""
        found: dict[int, dict[str, Any]] = {index: {} for index in machines}
        for name, rows in self.parts.items():
            blocks: dict[int, list[np.ndarray]] = {index: [] for index in machines}
            for at in range(0, len(rows), _TEST_BLOCK):
                block = rows[at : at + _TEST_BLOCK]
                base = self._distances(block @ self.X.T, np.vecdot(block, block))
                kernel = self._kernel(base, gamma, slice(None), fresh=True)
                for index, (weights, intercepts) in machines.items():
                    blocks[index].append(weights @ kernel.T + intercepts[:, None])
            for index, each in blocks.items():
                found[index][name] = np.hstack(each)
        return found


def _dense(X: Any, width: int | None = None) -> np.ndarray:
    if sparse.issparse(X):
        raise ValueError("sparse data")
    X = check_array(X, dtype=np.float64, order="C")
    if width not in (None, X.shape[1]):
        raise ValueError("the parts differ in width")
    return X


def _regress(members: dict[int, Any], kernels: _Kernels, gamma: Any, own: dict[int, float]) -> dict[int, Any]:
    kernel, y = kernels.training(gamma), check_array(kernels.y, dtype=np.float64, ensure_2d=False, order="C")
    machines = {}
    for index, svm in members.items():
        start = perf_counter()
        support, _, coefficients, intercepts = private.solve_svm(svm, kernel, y, None)
        weights = np.zeros((1, len(y)))
        weights[:, support] = coefficients
        machines[index] = weights, intercepts
        own[index] += perf_counter() - start
    decided = kernels.decide(gamma, machines)
    return {
        index: Predicted({name: each[0] for name, each in parts.items()}, 0.0)
        for index, parts in decided.items()
    }


class _Classifier:
    """An SVC inside CalibratedClassifierCV(ensemble=False). Decision values have one row per class."""

    def __init__(self, inputs: Inputs, calibrated: Any) -> None:
        class_weight = calibrated.estimator.class_weight
        self._keeps_labels = type(calibrated) is WithProbabilities
        self.classes, self._y = inputs.encoded
        count = len(self.classes)
        if count < 2 or np.bincount(self._y).min() < 2 or isinstance(class_weight, dict):
            raise ValueError("a class that some inner fold would lack, or weights by label")
        if self.classes.dtype.kind == "f" and (self.classes != np.round(self.classes)).any():
            raise ValueError("continuous labels")
        self._class_weight = class_weight
        self._splits = list(StratifiedKFold(_INNER_FOLDS).split(self._y, self._y))
        self._first, self._second = np.triu_indices(count, 1)
        pairs = np.arange(len(self._first))
        self._signs = np.zeros((count, len(pairs)))
        self._signs[self._first, pairs], self._signs[self._second, pairs] = 1, -1
        # libsvm gives each support vector one coefficient for each class other than its own.
        self._pairs_of = np.array([np.flatnonzero(each) for each in self._signs])
        self._is_positive = self._y == (np.arange(count) if count > 2 else np.array([1]))[:, None]

    def __call__(
        self, members: dict[int, Any], kernels: _Kernels, gamma: Any, own: dict[int, float]
    ) -> dict[int, Any]:
        kernel = kernels.training(gamma)
        held_out = {index: np.empty((len(self._first), len(self._y))) for index in members}
        for fitted, scored in self._splits:
            columns = (kernels.training(gamma, fitted) if gamma == "scale" else kernel).take(fitted, axis=1)
            across = columns[scored].T
            for index, (weights, intercepts) in self._fit(
                members, columns[fitted], self._y[fitted], own
            ).items():
                held_out[index][:, scored] = weights @ across + intercepts[:, None]
        results = {}
        for index, parts in kernels.decide(gamma, self._fit(members, kernel, self._y, own)).items():
            start = perf_counter()
            decisions = {name: self._by_class(each) for name, each in parts.items()}
            seen = np.hstack([each for name, each in decisions.items() if name != TEST])
            sigmoids = calibrate(self._by_class(held_out[index]), self._is_positive, seen)
            values = {name: probabilities(each, sigmoids) for name, each in decisions.items()}
            results[index] = Predicted(values, 0.0, self.classes)
            if self._keeps_labels:
                results[index] = replace(
                    results[index],
                    labels={name: self._labels(members[index], each) for name, each in parts.items()},
                    decisions={k: each[0] if len(each) == 1 else each.T for k, each in decisions.items()},
                )
            own[index] += perf_counter() - start
        return results

    def _fit(
        self, members: dict[int, Any], kernel: np.ndarray, y: np.ndarray, own: dict[int, float]
    ) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """Each machine's weights, one row per pair of classes, and intercepts."""
        class_weight = np.ones(len(self.classes))
        if self._class_weight is not None:
            class_weight = compute_class_weight(self._class_weight, classes=np.unique(y), y=y)
        labels, machines = y.astype(np.float64), {}
        for index, svm in members.items():
            start = perf_counter()
            support, _, coefficients, intercepts = private.solve_svm(svm, kernel, labels, class_weight)
            weights = np.zeros((len(self._first), len(y)))
            weights[self._pairs_of[y[support]].T, support] = coefficients
            machines[index] = weights, intercepts
            own[index] += perf_counter() - start
        return machines

    def _by_class(self, by_pair: np.ndarray) -> np.ndarray:
        """Each class's votes, with its summed margins squeezed into ±1/3 to break ties."""
        if len(self.classes) == 2:
            return -by_pair
        margins = self._signs @ by_pair
        return self._votes(by_pair >= 0) + margins / (3 * (np.abs(margins) + 1))

    def _labels(self, svm: Any, by_pair: np.ndarray) -> np.ndarray:
        """libsvm takes the first class with the most votes, and gives a margin of 0 to a pair's second."""
        by_margin = svm.break_ties and len(self.classes) > 2
        return self.classes[
            (self._by_class(by_pair) if by_margin else self._votes(by_pair > 0)).argmax(axis=0)
        ]

    def _votes(self, first_wins: np.ndarray) -> np.ndarray:
        return self._signs @ first_wins + np.arange(len(self.classes))[:, None]
