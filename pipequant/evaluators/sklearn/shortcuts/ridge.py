"""Ridge: one Gram matrix serves every `alpha`.

Each still gets its own Cholesky factors, as in scikit-learn: eigenvectors would give other digits where
the features are nearly dependent, as polynomial terms are.
"""

from collections.abc import Iterator, Sequence
from numbers import Real
from time import perf_counter
from typing import Any

import numpy as np
from scipy import linalg
from sklearn.base import is_classifier
from sklearn.preprocessing import label_binarize
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets

from pipequant.evaluators.sklearn.fitting import Inputs, Predicted, for_parts
from pipequant.evaluators.sklearn.shortcuts import parameters_except, require_one_target

FREE = {"alpha": False}


def shared(ridge: Any) -> dict[str, Any] | None:
    if ridge.solver not in ("auto", "cholesky") or ridge.positive or getattr(ridge, "class_weight", None):
        return None
    return (
        parameters_except(ridge, "alpha")
        if isinstance(ridge.alpha, Real) and float(ridge.alpha) > 0
        else None
    )


def run(ridges: Sequence[Any], inputs: Inputs) -> Iterator[dict[int, Predicted]]:
    start = perf_counter()
    classes, y = _targets(ridges[0], inputs)
    X = check_array(inputs.X, dtype=(np.float64, np.float32), copy=True)
    if X.dtype != np.float64:
        raise ValueError("in single precision, the order of the sums would show")
    parts = for_parts(lambda rows: _matrix(rows, X.shape[1]), inputs.parts)
    targets = y.reshape(len(X), -1)
    offset, level = (each.mean(axis=0) * ridges[0].fit_intercept for each in (X, targets))
    X -= offset
    is_wide = X.shape[1] > len(X)
    gram, right = (X @ X.T, targets - level) if is_wide else (X.T @ X, X.T @ (targets - level))
    in_common = perf_counter() - start
    for index, ridge in enumerate(ridges):
        start = perf_counter()
        system = gram.copy().T  # symmetric, and now in the order that LAPACK works in
        np.fill_diagonal(system, gram.diagonal() + ridge.alpha)
        factors = linalg.cho_factor(system, overwrite_a=True, check_finite=False)
        weights = linalg.cho_solve(factors, right, check_finite=False)
        weights = X.T @ weights if is_wide else weights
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


def _targets(ridge: Any, inputs: Inputs) -> tuple[np.ndarray | None, np.ndarray]:
    """A classifier's classes, and what is regressed on: one column only where there are several."""
    classes, y = None, inputs.y
    if is_classifier(ridge):
        require_one_target(inputs)
        check_classification_targets(y)
        classes = inputs.encoded[0]
        if inputs.calibrated or len(classes) < 2:
            raise ValueError("probabilities are wanted, or there is nothing to tell apart")
        y = label_binarize(y, classes=classes, neg_label=-1)
    y = check_array(y, dtype=np.float64, ensure_2d=False)
    return classes, y[:, 0] if y.shape[1:] == (1,) else y


def _matrix(rows: Any, width: int) -> np.ndarray:
    rows = check_array(rows, dtype=np.float64)
    if rows.shape[1] != width:
        raise ValueError("the parts differ in width")
    return rows
