"""Results that a worker keeps for later batches."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy import sparse

from pipequant.evaluators.sklearn.fitting import Predicted, Transformed

Result = Transformed | Predicted
_OVERHEAD = 4096


class Recent:
    """Holds the results used last, without their models, up to a number of bytes."""

    def __init__(self, limit: int) -> None:
        self._room = self._limit = limit
        self._held: dict[Hashable, tuple[Result, int]] = {}

    def get(self, key: Hashable) -> Result | None:
        if key not in self._held:
            return None
        self._held[key] = self._held.pop(key)
        return self._held[key][0]

    def put(self, key: Hashable, result: Result) -> None:
        arrays = result.inputs.rows if isinstance(result, Transformed) else list(result.parts.values())
        if key not in self._held and (size := _nbytes(arrays) + _OVERHEAD) <= self._limit:
            self._held[key] = result._replace(model=None), size
            self._room -= size
            while self._room < 0:
                self._room += self._held.pop(next(iter(self._held)))[1]


def _nbytes(X: Any) -> int:
    if sparse.issparse(X) or (isinstance(X, np.ndarray) and X.dtype != object):
        return 16 * X.nnz if sparse.issparse(X) else X.nbytes
    if hasattr(X, "memory_usage"):
        return int(np.sum(X.memory_usage(deep=True)))
    if hasattr(X, "estimated_size"):  # polars
        return X.estimated_size()
    if isinstance(X, str):
        return len(X)
    return sum(map(_nbytes, X)) if isinstance(X, list | tuple | np.ndarray) else getattr(X, "nbytes", 64)
