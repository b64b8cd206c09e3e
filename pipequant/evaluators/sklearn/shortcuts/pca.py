"""PCA: the exact solvers find all components at once, and `n_components` says only how many are kept."""

import copy
from collections.abc import Iterator, Sequence
from numbers import Integral
from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from pipequant.evaluators.sklearn.fitting import Inputs, Transformed, copied
from pipequant.evaluators.sklearn.shortcuts import parameters_except, positions_by, require_arrays

_EXACT = ("full", "covariance_eigh")


def shared(pca: Any) -> dict[str, Any] | None:
    if pca.svd_solver not in ("auto", *_EXACT) or pca.n_components in ("mle", 0):
        return None
    return parameters_except(pca, "n_components", "whiten")


def run(pcas: Sequence[Any], inputs: Inputs) -> Iterator[dict[int, Transformed]]:
    require_arrays(pcas[0])
    if len(pcas) == 1 or sparse.issparse(inputs.X):
        raise ValueError("nothing to share")
    alike = positions_by((_solver(each, *np.shape(inputs.X)), bool(each.whiten)) for each in pcas)
    for (solver, whiten), members in alike.items():
        if solver not in _EXACT:
            continue
        start = perf_counter()
        whole = clone(pcas[0]).set_params(n_components=None, svd_solver=solver, whiten=whiten)
        scores = whole.fit_transform(copied(inputs.X))
        in_common = perf_counter() - start
        for index in members:
            start = perf_counter()
            model = _first_components(whole, pcas[index].n_components)
            X = copied(scores[:, : model.n_components_]) if solver == "full" else model.transform(inputs.X)
            outputs = inputs.then(X, model.transform, fits_by_transforming=solver != "full")
            yield {index: Transformed(outputs, in_common + perf_counter() - start)}


def _solver(pca: Any, rows: int, width: int) -> str:
    """The policy that scikit-learn's documentation gives for "auto"."""
    if pca.svd_solver != "auto":
        return pca.svd_solver
    if width <= 1000 and rows >= 10 * width:
        return "covariance_eigh"
    is_few = pca.n_components is not None and 1 <= pca.n_components < 0.8 * min(rows, width)
    return "randomized" if max(rows, width) > 500 and is_few else "full"


def _first_components(whole: Any, wanted: Any) -> Any:
    count = whole.n_components_ if wanted is None else wanted
    if not isinstance(count, Integral):
        count = np.searchsorted(np.cumsum(whole.explained_variance_ratio_), wanted, side="right") + 1
    elif count > whole.n_components_:
        raise ValueError("more components than there are")
    model = copy.copy(whole)
    model.n_components_, model.components_ = count, copied(whole.components_[:count])
    model.explained_variance_ = whole.explained_variance_[:count]
    return model
