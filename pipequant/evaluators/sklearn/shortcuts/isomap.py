"""ISOMAP: one neighbour graph, and its geodesic distances, serve every `n_components`.

Each embedding still gets its own eigenvectors: those of a larger one differ in their last bits.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.decomposition import KernelPCA

from pipequant.evaluators.sklearn.fitting import Inputs, Transformed, copied, for_parts
from pipequant.evaluators.sklearn.shortcuts import parameters_except, require_arrays
from pipequant.seeding import seed_globals


def shared(isomap: Any) -> dict[str, Any] | None:
    return None if isomap.n_neighbors is None else parameters_except(isomap, "n_components")


def run(isomaps: Sequence[Any], inputs: Inputs) -> Iterator[dict[int, Transformed]]:
    yield _embed(isomaps, inputs)  # so that the square matrices are freed before the learners run


def _embed(isomaps: Sequence[Any], inputs: Inputs) -> dict[int, Transformed]:
    require_arrays(isomaps[0])
    start = perf_counter()
    seed_globals(inputs.seed)
    first = clone(isomaps[0]).fit(copied(inputs.X))
    kernels = for_parts(lambda rows: _kernel(first, rows), inputs.parts)
    in_common = perf_counter() - start
    results = {}
    for index, isomap in enumerate(isomaps):
        start = perf_counter()
        projection, embedding = first.kernel_pca_, first.embedding_
        if index:
            seed_globals(inputs.seed)
            projection = KernelPCA(**first.kernel_pca_.get_params() | {"n_components": isomap.n_components})
            embedding = projection.fit_transform(-0.5 * first.dist_matrix_**2)
            start = perf_counter()  # the first one's eigenvectors are already counted in `in_common`
        parts = for_parts(projection.transform, kernels)
        seconds = in_common + perf_counter() - start
        results[index] = Transformed(replace(inputs, X=embedding, parts=parts), seconds)
    return results


def _kernel(isomap: Any, rows: Any) -> np.ndarray:
    """Minus half the squared geodesic distance from each row, by way of its neighbours, to the graph."""
    distances, neighbors = isomap.nbrs_.kneighbors(rows)
    shortest = isomap.dist_matrix_[neighbors[:, 0]] + distances[:, :1]
    for rank in range(1, neighbors.shape[1]):
        np.minimum(shortest, isomap.dist_matrix_[neighbors[:, rank]] + distances[:, rank, None], out=shortest)
    is_single = getattr(rows, "dtype", None) == np.float32
    shortest = shortest.astype(np.float32 if is_single else np.float64, copy=False)
    shortest **= 2
    shortest *= -0.5
    return shortest
