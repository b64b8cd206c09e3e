"""A digest of a dataset's values that ignores where they came from. Stored tables hold it, so it never changes."""

import hashlib
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy import sparse

from pipequant.data.images import ImageRef


def fingerprint(*parts: Any) -> str:
    digest = hashlib.sha256()
    for part in parts:
        for piece in _pieces(part):
            digest.update(piece)
    return digest.hexdigest()[:32]


def _pieces(values: Any) -> Iterator[bytes | memoryview]:
    """Each text and array follows its length."""
    if values is None:
        yield _framed("none")
    elif isinstance(values, pd.DataFrame):
        for name, column in values.items():
            yield _framed(str(name))
            yield from _pieces(column.to_numpy())
    elif sparse.issparse(values):
        rows = values.tocsr().sorted_indices()
        yield _framed(f"sparse{rows.shape}")
        for array in (rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data):
            yield from _pieces(array)
    elif values.dtype.kind in "OUT":
        yield _framed(f"objects{values.shape}")
        yield from map(lru_cache(1024)(_framed), map(_text, values.ravel().tolist()))
    else:
        yield _framed(f"{values.dtype.str}{values.shape}") + values.nbytes.to_bytes(8, "little")
        yield np.ascontiguousarray(values).reshape(-1).view(np.uint8).data


def _framed(text: str) -> bytes:
    encoded = text.encode(errors="surrogatepass")
    return len(encoded).to_bytes(8, "little") + encoded


def _text(value: object) -> str:
    if isinstance(value, str):
        return f"'{value}"
    if isinstance(value, ImageRef):
        return value.key
    if value is None or isinstance(value, int | float | np.generic):
        return str(value)
    return str(joblib.hash(value))
