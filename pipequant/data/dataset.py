"""A dataset as every other module sees it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pipequant.data.images import Scale
from pipequant.data.rows import Kind
from pipequant.data.values import ColumnType


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    name: str
    X: Any
    """By `kind`: a 1-D array of `ImageRef`, a pandas frame, a 1-D array of str, an array or a CSR matrix."""
    y: np.ndarray
    """One value per row; a column per target if there are several, and no column if there is none."""
    groups: np.ndarray | None
    kind: Kind
    row_names: Sequence[str]
    duplicates: np.ndarray
    """A label per row, from 0, equal for identical images."""
    fingerprint: str
    """A digest of X, y, groups and weights; after a `+`, another for a test set."""
    target: str | None = None
    """The column that `y` came from."""
    group_column: str | None = None
    """The column that `groups` came from, or "none" if the user ruled them out."""
    text_column: str | None = None
    """The column that the texts came from."""
    split: np.ndarray | None = None
    """The user's own split: `train`, `valid` or `test` for each row."""
    columns: pd.DataFrame | None = None
    """All of the user's columns but the target, those that are no features included."""
    pandas_y: pd.Series | pd.DataFrame | None = None
    """`y` as it was given, if that was a Series or a frame of several targets."""
    weights: np.ndarray | None = None
    weight_column: str | None = None
    drop: tuple[str, ...] = ()
    """The columns that the user left out."""
    keep: tuple[str, ...] = ()
    """The columns that the user vouched for, which are features just as they are written."""
    missing: tuple[str, ...] = ()
    types: dict[Any, ColumnType] = field(default_factory=dict)
    """Of a table that held its own target: how each feature was read, and so how new rows are."""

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
    def has_test_set(self) -> bool:
        """Whether its last rows are a test set that came beside the data."""
        return "+" in self.fingerprint

    def matches(self, stored: str | None) -> bool:
        """Whether this is the data of a stored fingerprint, with or without the test set that came beside it."""
        return stored is not None and self.fingerprint in (stored, stored.partition("+")[0])

    def __len__(self) -> int:
        return len(self.y)

    def __repr__(self) -> str:
        return f"<Dataset {self.name!r}: {len(self):,} rows of {self.kind}>"

    @property
    def scale(self) -> Scale | None:
        """The scale that brings images deeper than 8 bits to 8."""
        return next((each.scale for each in self.X if each.scale), None) if self.kind == "images" else None

    def rows(self, indices: Any) -> Any:
        """Those rows of `X`."""
        return self.X.iloc[indices] if self.kind == "table" else self.X[indices]
