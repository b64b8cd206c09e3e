"""Results that a worker keeps for later batches, and the names under which it finds them."""

from __future__ import annotations

import hashlib
from collections import OrderedDict
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

_OVERHEAD = 4096


class Recent:
    """Holds the results used last, up to a number of bytes."""

    def __init__(self, limit: int) -> None:
        self._limit, self._size = limit, 0
        self._held: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()

    def get(self, key: Hashable) -> Any:
        if key not in self._held:
            return None
        self._held.move_to_end(key)
        return self._held[key][0]

    def put(self, key: Hashable, result: Any) -> None:
        if key not in self._held and (size := result.nbytes + _OVERHEAD) <= self._limit:
            self._held[key] = result, size
            self._size += size
            while self._size > self._limit:
                self._size -= self._held.popitem(last=False)[1][1]


def content(matrices: Mapping[str, Any]) -> bytes | None:
    """Equal for data that no estimator can tell apart. None unless they are matrices of numbers."""
    digest, seen = hashlib.sha256(), {}
    for name, X in matrices.items():
        if id(X) not in seen:
            if sparse.issparse(X) and X.format in ("csr", "csc"):
                arrays = [X.data, X.indices, X.indptr]
            elif type(X) is np.ndarray and X.dtype.kind in "biuf":
                arrays = [X]
            else:
                return None
            own = hashlib.sha256(repr((type(X), X.shape, [(e.dtype, e.strides) for e in arrays])).encode())
            for each in arrays:
                own.update(each.ravel(order="K"))
            seen[id(X)] = own.digest()
        digest.update(name.encode() + seen[id(X)])
    return digest.digest()
