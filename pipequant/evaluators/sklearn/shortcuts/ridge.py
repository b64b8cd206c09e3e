"""Ridge regression: one Gram matrix serves every `alpha`.

Each still gets its own Cholesky factors, as in scikit-learn: eigenvectors would give other digits where
the features are nearly dependent, as polynomial terms are.
"""

from collections.abc import Iterator, Sequence
from numbers import Real
from time import perf_counter
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.utils import check_array

from pipequant.evaluators.sklearn.answers import Answers
from pipequant.evaluators.sklearn.fitting import Inputs, Predicted, for_parts
from pipequant.evaluators.sklearn.shortcuts import Declined, parameters_except

FREE = {"alpha": False}


def shared(ridge: Any) -> dict[str, Any] | None:
    if not (
        isinstance(ridge.alpha, Real) and float(ridge.alpha) > 0 and ridge.solver in ("auto", "cholesky")
    ):
        return None
    return parameters_except(ridge, "alpha", "solver", "max_iter", "tol")


def run(ridges: Sequence[Any], inputs: Inputs) -> Iterator[tuple[int, Predicted]]:
    start = perf_counter()
    X = check_array(inputs.X, accept_sparse=True, dtype=(np.float64, np.float32))
    if sparse.issparse(X) or X.dtype != np.float64:
        raise Declined(
            "sparse rows take other solvers, and in single precision the order of the sums would show"
        )
    parts = for_parts(lambda rows: check_array(rows, dtype=np.float64), inputs.parts)
    y = check_array(inputs.y, dtype=np.float64, ensure_2d=False)
    y = y[:, 0] if y.shape[1:] == (1,) else y
    offset, level = (X.mean(axis=0), y.mean(axis=0)) if ridges[0].fit_intercept else (np.zeros(X.shape[1]), 0)
    X, y, is_wide = X - offset, y - level, X.shape[1] > len(X)
    gram, right = (X @ X.T, y) if is_wide else (X.T @ X, X.T @ y)
    in_common = perf_counter() - start
    for index, ridge in enumerate(ridges):
        start, system = perf_counter(), gram.copy().T  # symmetric, and now in the order that LAPACK works in
        np.fill_diagonal(system, gram.diagonal() + ridge.alpha)
        factors = linalg.cho_factor(system, overwrite_a=True, check_finite=False)
        weights = linalg.cho_solve(factors, right, check_finite=False)
        weights = X.T @ weights if is_wide else weights
        answers = {name: Answers(rows @ weights + (level - offset @ weights)) for name, rows in parts.items()}
        yield index, Predicted(answers, in_common + perf_counter() - start)
