"""What a source hands over, before the checks that all kinds of data share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from pipequant.data.values import ColumnType
from pipequant.errors import PipequantError

Kind = Literal["images", "table", "text", "array"]

NO_GROUPS = "none"
"""As `groups`: nothing ties rows together."""
BY_FOLDER = "folder"
"""As `groups` of a folder: the subfolders inside the classes."""
TRAIN, VALID, TEST = "train", "valid", "test"
PARTS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval"), VALID),
    **dict.fromkeys(("test", "testing", "holdout"), TEST),
}
"""How folders and columns spell the parts of a user's own split, in lower case."""


@dataclass(frozen=True)
class Reading:
    """What the user says about the data. `load_dataset` describes the fields."""

    target: str | None = None
    groups: Any = None
    sample_weight: Any = None
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    labelled: bool = True
    format_1: bool = False
    """Read as for a table of format 1: no search for identifiers, and fewer spellings of numbers and dates."""


@dataclass
class Rows:
    """`Dataset` describes the fields."""

    kind: Kind
    X: Any
    y: Any
    groups: Any = None
    names: Sequence[str] = field(default_factory=list)
    target: str | None = None
    group_column: str | None = None
    text_column: str | None = None
    split: Any = None
    columns: pd.DataFrame | None = None
    weights: Any = None
    weight_column: str | None = None
    types: dict[Any, ColumnType] = field(default_factory=dict)


def texts(values: Any) -> np.ndarray:
    try:
        return pd.Series(values, dtype=object).fillna("").astype(str).to_numpy(object)
    except UnicodeEncodeError as problem:
        raise PipequantError(
            f"The text {problem.object[:40]!r} is not valid Unicode. Decode it again."
        ) from problem


def per_row(values: Any, rows: int, what: str) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim == 0 or len(array) != rows:
        raise PipequantError(
            f"The data has {rows:,} rows and {what} has shape {array.shape}. They must match."
        )
    return array
