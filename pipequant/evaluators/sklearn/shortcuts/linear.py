"""Ridge, lasso and elastic net: one Gram matrix serves every `alpha` and `l1_ratio`.

Each ridge still gets its own Cholesky factors, as in scikit-learn: eigenvectors would give other digits where
the features are nearly dependent, as polynomial terms are. Likewise each coordinate descent starts from zero.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from numbers import Real
from time import perf_counter
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.linear_model import enet_path
from sklearn.preprocessing import label_binarize
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets

from pipequant.evaluators.sklearn.fitting import Inputs, Predicted, for_parts
from pipequant.evaluators.sklearn.shortcuts import Declined, parameters_except, require_one_target

FREE = {"alpha": False}

_DESCENT = ("l1_ratio", "max_iter", "tol", "positive", "selection", "random_state")
_WIDEST_GRAM = 1000
"""With more features, a coordinate descent that keeps few of them is quicker without the Gram matrix."""

Solve = Callable[[Any], np.ndarray]
"""From an estimator to its weights, with one column for each target."""


def shared(model: Any) -> dict[str, Any] | None:
    if not (isinstance(model.alpha, Real) and float(model.alpha) > 0):
        return None
    if _descends(model):
        return parameters_except(model, "alpha", *_DESCENT)
    if model.solver not in ("auto", "cholesky"):
        return None
    return parameters_except(model, "alpha", "solver", "max_iter", "tol")


def _descends(model: Any) -> bool:
    return hasattr(model, "selection")


def run(models: Sequence[Any], inputs: Inputs) -> Iterator[dict[int, Predicted]]:
    if sparse.issparse(inputs.X):
        raise Declined("sparse rows take other solvers")
    start = perf_counter()
    classes, y = _targets(models[0], inputs)
    order = "F" if _descends(models[0]) else None
    X = check_array(inputs.X, dtype=(np.float64, np.float32), order=order, copy=True)
    if X.dtype != np.float64:
        raise Declined("in single precision, the order of the sums would show")
    parts = for_parts(lambda rows: check_array(rows, dtype=np.float64), inputs.parts)
    targets = y.reshape(len(X), -1)
    offset, level = X.mean(axis=0), targets.mean(axis=0)
    if not models[0].fit_intercept:
        offset, level = np.zeros_like(offset), np.zeros_like(level)
    X -= offset
    solve = (_descent if _descends(models[0]) else _cholesky)(X, targets - level)
    in_common = perf_counter() - start
    for index, model in enumerate(models):
        start = perf_counter()
        weights = solve(model)
        intercept = level - offset @ weights
        values = {
            name: (rows @ weights + intercept).reshape(-1, *y.shape[1:]) for name, rows in parts.items()
        }
        seconds = in_common + perf_counter() - start
        if classes is None:
            yield {index: Predicted(values, seconds)}
        else:
            labels = {
                k: classes[v.argmax(axis=1) if v.ndim > 1 else (v > 0).astype(int)] for k, v in values.items()
            }
            yield {index: Predicted({}, seconds, classes, labels, values)}


def _cholesky(X: np.ndarray, targets: np.ndarray) -> Solve:
    is_wide = X.shape[1] > len(X)
    gram, right = (X @ X.T, targets) if is_wide else (X.T @ X, X.T @ targets)

    def solve(ridge: Any) -> np.ndarray:
        system = gram.copy().T  # symmetric, and now in the order that LAPACK works in
        np.fill_diagonal(system, gram.diagonal() + ridge.alpha)
        try:
            factors = linalg.cho_factor(system, overwrite_a=True, check_finite=False)
        except linalg.LinAlgError as problem:
            raise Declined("a singular system takes another solver") from problem
        weights = linalg.cho_solve(factors, right, check_finite=False)
        return X.T @ weights if is_wide else weights

    return solve


def _descent(X: np.ndarray, targets: np.ndarray) -> Solve:
    gram = X.T @ X if X.shape[1] <= min(len(X), _WIDEST_GRAM) else False
    columns = [(y, X.T @ y) for y in np.ascontiguousarray(targets.T)]

    def solve(net: Any) -> np.ndarray:
        options = deepcopy({name: getattr(net, name) for name in _DESCENT})  # a RandomState is used up
        options |= {"precompute": gram, "check_input": False}
        with config_context(skip_parameter_validation=True):
            return np.hstack([enet_path(X, y, alphas=[net.alpha], Xy=Xy, **options)[1] for y, Xy in columns])

    return solve


def _targets(model: Any, inputs: Inputs) -> tuple[np.ndarray | None, np.ndarray]:
    """A classifier's classes, and what is regressed on: one column only where there are several."""
    classes, y = None, inputs.y
    if is_classifier(model):
        require_one_target(inputs)
        check_classification_targets(y)
        classes = inputs.encoded[0]
        if inputs.calibrated or len(classes) < 2:
            raise Declined("probabilities are wanted, or there is nothing to tell apart")
        y = label_binarize(y, classes=classes, neg_label=-1)
    y = check_array(y, dtype=np.float64, ensure_2d=False)
    return classes, y[:, 0] if y.shape[1:] == (1,) else y
