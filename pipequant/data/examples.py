"""A dataset's examples as they are kept beside its predictions."""

import pandas as pd
import polars as pl

from pipequant.data.dataset import Dataset
from pipequant.data.splits import Splits
from pipequant.table.predictions.examples import Examples

_MOST_COLUMNS = 50
_LONGEST_TEXT = 100  # characters, on average
_GLANCE = 1000


def examples_of(dataset: Dataset, splits: Splits, task: str) -> Examples:
    return Examples(
        dataset.row_names,
        dataset.y,
        task == "classification",
        [held for _, held in splits.folds],
        splits.test,
        dataset.groups,
        splits.units,
        dataset.weights,
        None if dataset.columns is None else _own_columns(dataset.columns, getattr(dataset.X, "columns", ())),
    )


def _own_columns(frame: pd.DataFrame, features: pd.Index | tuple[()]) -> pl.DataFrame:
    """Without long texts. Of very many, first those that are no features, then those that are no floats."""
    ranks = [(name in features, kind.kind == "f") for name, kind in frame.dtypes.items()]
    places = sorted(sorted(range(len(ranks)), key=ranks.__getitem__)[:_MOST_COLUMNS])
    found = {}
    for name, column in frame.iloc[:, places].items():
        if column.dtype.kind not in "biufmM":
            column = column.astype("string")
            if column[:_GLANCE].str.len().fillna(0).mean() > _LONGEST_TEXT:
                continue
        elif isinstance(column.dtype, pd.SparseDtype):
            column = column.sparse.to_dense()
        found[str(name)] = pl.from_pandas(column)
    return pl.DataFrame(found)
