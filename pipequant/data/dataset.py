"""A dataset as every other module sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pipequant.data.recipe import DataRecipe, Kind
from pipequant.errors import PipequantError

TRAIN, VALID, TEST = "train", "valid", "test"
PARTS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval"), VALID),
    **dict.fromkeys(("test", "testing", "holdout"), TEST),
}
"""How folders and columns spell the parts of a user's own split, in lower case."""


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    name: str
    recipe: DataRecipe
    X: Any
    """By `kind`: a 1-D array of `ImageRef`, a pandas frame, a 1-D array of str, an array or a CSR matrix."""
    y: np.ndarray
    """One value per row; a column per target if there are several, and no column if there is none."""
    row_names: Sequence[str]
    groups: np.ndarray | None = None
    weights: np.ndarray | None = None
    split: np.ndarray | None = None
    """The user's own split: `train`, `valid` or `test` for each row."""
    columns: pd.DataFrame | None = None
    """All of the user's columns but the target, those that are no features included."""
    pandas_y: pd.Series | pd.DataFrame | None = None
    """`y` as it was given, if that was a Series or a frame of several targets."""
    is_parsed: bool = False
    """Whether a table's features differ from what pandas makes of the user's rows."""
    fingerprint: str = ""
    """A digest of X, y, groups and weights; after a `+`, another for a test set."""
    source_digest: str | None = None
    """A digest of a sheet's file. With the recipe it identifies the data, whatever a later parser makes of it."""

    @property
    def kind(self) -> Kind:
        return self.recipe.kind

    @property
    def target(self) -> str | None:
        """The column that `y` came from, or several with commas between."""
        return ",".join(self.recipe.targets) or None

    @property
    def group_column(self) -> str | None:
        """What `--groups` must be to get these groups again."""
        return self.recipe.groups or self.recipe.file_groups

    @property
    def given_y(self) -> Any:
        """`y` for estimators and scorers, which may rely on a Series' index and name."""
        given = self.pandas_y
        if isinstance(given, pd.Series):
            return pd.Series(self.y, given.index, name=given.name)
        if given is not None:
            return pd.DataFrame(self.y, given.index, given.columns)
        return self.y if self.has_target else None

    @property
    def has_target(self) -> bool:
        return bool(self.y.size)

    @property
    def held_out(self) -> np.ndarray | None:
        """Which rows the user set aside: the test rows or, if there are none, the validation rows."""
        parts = [] if self.split is None else [self.split == TEST, self.split == VALID]
        return next((rows for rows in parts if rows.any()), None)

    def matches(self, stored: str | None) -> bool:
        """Whether this is the data of a stored fingerprint, with or without the test set that came beside it."""
        return stored is not None and self.fingerprint in (stored, stored.partition("+")[0])

    def rows(self, indices: Any) -> Any:
        """Those rows of `X`."""
        return self.X.iloc[indices] if self.kind == "table" else self.X[indices]

    def __len__(self) -> int:
        return len(self.y)


def texts(values: Any) -> np.ndarray:
    return pd.Series(values, dtype=object).fillna("").astype(str).to_numpy(object)


def per_row(values: Any, rows: int, what: str) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim == 0 or len(array) != rows:
        raise PipequantError(
            f"The data has {rows:,} rows and {what} has shape {array.shape}. They must match."
        )
    return array
