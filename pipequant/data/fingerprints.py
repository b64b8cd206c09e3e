"""A digest of a dataset's values that ignores where they came from."""

import hashlib
from collections.abc import Iterator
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
            digest.update(len(piece).to_bytes(8, "little"))
            digest.update(piece)
    return digest.hexdigest()[:32]


def _pieces(values: Any) -> Iterator[bytes | memoryview]:
    if values is None:
        yield b"none"
    elif isinstance(values, pd.DataFrame):
        for name, column in values.items():
            yield str(name).encode()
            yield from _pieces(column.to_numpy())
    elif sparse.issparse(values):
        rows = values.tocsr().sorted_indices()
        yield f"sparse{rows.shape}".encode()
        for each in (rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data):
            yield from _pieces(each)
    elif values.dtype.kind in "OUT":
        yield f"objects{values.shape}".encode()
        yield from (_text(each).encode(errors="surrogatepass") for each in values.flat)
    else:
        yield f"{values.dtype.str}{values.shape}".encode()
        yield np.ascontiguousarray(values).reshape(-1).view(np.uint8).data


def _text(value: object) -> str:
    if isinstance(value, ImageRef):
        return value.key
    if isinstance(value, str):
        return f"'{value}"
    if value is None or isinstance(value, int | float | np.generic):
        return str(value)
    return str(joblib.hash(value))
