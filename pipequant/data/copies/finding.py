"""The copies in a dataset of any kind."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pipequant.data.copies import numbers, tokens
from pipequant.data.copies.neighbors import joined
from pipequant.data.copies.repeats import distinct
from pipequant.data.dataset import Dataset, texts
from pipequant.data.fingerprints import fingerprint
from pipequant.data.image_copies import near_copies

_DENSE = 0.2
_LARGEST_SHARE = 0.1


def find_copies(dataset: Dataset, is_classes: bool) -> np.ndarray:
    """A label per row, equal for copies and near-copies. The recipe may turn the latter off."""
    X = dataset.X
    if dataset.kind == "images" and dataset.recipe.near_copies:
        return near_copies(X)
    if dataset.kind == "images":
        return distinct(np.array([image.digest for image in X], object))[0]
    exact, near = _copies(X)
    if not (dataset.has_target and dataset.recipe.near_copies):  # only classes tell a cluster from copies
        near = exact
    elif is_classes:
        # Where a class is one tight cluster, its members are alike because they are of that class.
        classes = np.unique(dataset.y, return_inverse=True)[1]
        together = pd.Series(classes).groupby([near, classes]).transform("size").to_numpy()
        is_cluster = 2 * together > np.bincount(classes)[classes]
        near = np.where(np.isin(near, near[is_cluster]), near.max() + 1 + exact, near)
    # What a tenth of the rows have in common is a usual value, such as a blank.
    is_usual = np.bincount(near)[near] > max(10, _LARGEST_SHARE * len(near))
    # Equal matrices, such as images, are copies however often they occur.
    same = [distinct(np.array(list(map(fingerprint, X)), object))[0]] if X.ndim > 2 else []
    return joined(np.where(is_usual, -1 - np.arange(len(near)), near), *same)


def _copies(X: Any) -> tuple[np.ndarray, np.ndarray]:
    if sparse.issparse(X):
        is_dense = X.shape[1] <= numbers.MAX_COLUMNS or X.nnz >= _DENSE * np.prod(X.shape, dtype=float)
        return numbers.copies(X.toarray()) if is_dense else tokens.sparse_copies(X)
    if isinstance(X, np.ndarray):
        if X.dtype.kind in "biuf":
            return numbers.copies(X.reshape(len(X), -1))
        if X.ndim == 1 and isinstance(X[0], str):
            return tokens.text_copies(X)
        is_records = X.ndim == 1 and all(isinstance(each, dict) for each in X)
        X = pd.DataFrame(list(X) if is_records else X.reshape(len(X), -1)).infer_objects()
    return _table_copies(X)


def _table_copies(frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    is_number = np.array([each.kind in "biuf" for each in frame.dtypes])
    others = [column for _, column in frame.loc[:, ~is_number].items()]
    blocks = [frame.loc[:, is_number].to_numpy(float, na_value=np.nan), *map(_codes, others)]
    exact, near = numbers.copies(np.column_stack(blocks) if others else blocks[0])
    prose = [tokens.text_copies(texts(each.to_numpy()))[1] for each in others if _is_own_text(each)]
    return exact, joined(near, *prose)


def _codes(column: pd.Series) -> np.ndarray:
    try:
        return pd.factorize(column, sort=True)[0]
    except TypeError:  # values that can't be hashed or ordered
        return pd.factorize(column.map(lambda each: repr(np.asarray(each).tolist())))[0]


def _is_own_text(column: pd.Series) -> bool:
    """Whether a column holds a text for each row, and not the long names of categories."""
    values = column.dropna()
    return (
        pd.api.types.infer_dtype(values[:2000]) == "string"
        and values[:2000].str.count(" ").mean() >= 5
        and values.nunique() >= len(values) / 5
    )
