"""Draws a test set and folds that keep groups and copies together."""

from __future__ import annotations

import base64
import copy
import warnings
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn import model_selection

from pipequant.data.copies.neighbors import joined
from pipequant.data.dataset import Dataset
from pipequant.errors import PipequantError

Folds = list[tuple[np.ndarray, np.ndarray]]

_GROUPED_DRAWS = 50


@dataclass(frozen=True, eq=False)
class Splits:
    """Row numbers of a dataset."""

    test: np.ndarray
    folds: tuple[tuple[np.ndarray, np.ndarray], ...]
    """Training and validation rows."""
    splitter: str = ""
    """For people: what made the folds."""
    settings: str = ""
    """The number of folds, the test share and the seed, unless the user brought the splitter or the split."""
    units: np.ndarray | None = None
    """A label per row, equal for the rows that were kept together. It is not stored."""
    notes: tuple[str, ...] = ()
    """What was found about copies and groups, as counts that a table may keep."""

    @property
    def development(self) -> np.ndarray:
        """The rows that some fold uses."""
        return np.unique(np.concatenate([part for fold in self.folds for part in fold]))

    @property
    def validation_to_training(self) -> float:
        return sum(len(rows) for _, rows in self.folds) / sum(len(rows) for rows, _ in self.folds)

    def to_json(self) -> dict[str, Any]:
        """The rows themselves: a splitter may be the user's own, or change with scikit-learn."""
        parts = self._parts()
        steps = np.diff(np.concatenate(parts), prepend=0).astype("<i4")
        return {
            "splitter": self.splitter,
            "settings": self.settings,
            "folds": len(self.folds),
            "test_rows": len(self.test),
            "sizes": list(map(len, parts)),
            "rows": base64.b64encode(zlib.compress(steps.tobytes())).decode(),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Splits:
        rows = np.frombuffer(zlib.decompress(base64.b64decode(stored["rows"])), "<i4").cumsum(dtype=np.intp)
        test, *parts = np.split(rows, np.cumsum(stored["sizes"])[:-1])
        folds = tuple(zip(parts[::2], parts[1::2], strict=True))
        return cls(test, folds, stored["splitter"], stored.get("settings", ""))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Splits) or len(self.folds) != len(other.folds):
            return False
        return all(map(np.array_equal, self._parts(), other._parts()))

    def _parts(self) -> list[np.ndarray]:
        return [self.test, *(part for fold in self.folds for part in fold)]


def divide(
    dataset: Dataset, copies: np.ndarray, is_classes: bool, cv: Any, test_size: float, seed: int
) -> Splits:
    """Rows of one label in `copies` are split as one: the first is placed, and the others follow it."""
    own = dataset.held_out
    if own is not None:
        copies = np.where(own, -1 - np.arange(len(dataset)), copies)
    _, firsts, originals = np.unique(copies, return_index=True, return_inverse=True)
    has_copies = len(firsts) < len(dataset)
    groups = dataset.groups if dataset.groups is None or not has_copies else joined(dataset.groups, copies)
    rows, classes = np.sort(firsts), dataset.y if is_classes else None
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            in_test = _test_mask(rows, classes, groups, cv, test_size, seed) if own is None else own[rows]
            splitter = _splitter(cv, is_classes, groups, seed)
            folds = _folds(dataset, rows[~in_test], groups, splitter)
    except (ValueError, IndexError, TypeError) as problem:
        raise PipequantError(
            f"{dataset.name} can't be split: {str(problem).rstrip('.')}. "
            "Check the groups, and try fewer folds (--cv) or another --test-size."
        ) from problem

    def with_copies(part: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(firsts[originals], part)) if has_copies else part

    whole = tuple((with_copies(train), with_copies(validation)) for train, validation in folds)
    name = type(splitter).__name__ if hasattr(splitter, "split") else "given"
    return Splits(with_copies(rows[in_test]), whole, name)


def _test_mask(
    rows: np.ndarray, classes: np.ndarray | None, groups: np.ndarray | None, cv: Any, share: float, seed: int
) -> np.ndarray:
    """Which of `rows` are set aside."""
    positions = np.arange(len(rows))
    if not share:
        return np.zeros(len(rows), bool)
    classes, groups = (None if labels is None else labels[rows] for labels in (classes, groups))
    if isinstance(cv, model_selection.TimeSeriesSplit):
        return positions >= _time_cut(len(rows), groups, share)
    if groups is None:
        test = model_selection.train_test_split(
            positions, test_size=share, stratify=classes, random_state=seed
        )[1]
        return np.isin(positions, test)
    # Whole groups can't be stratified exactly. Of several draws, take the one nearest to each class's share.
    codes = np.zeros_like(positions) if classes is None else np.unique(classes, return_inverse=True)[1]
    totals, members = np.bincount(codes), np.unique(groups, return_inverse=True)[1]
    draws = model_selection.GroupShuffleSplit(_GROUPED_DRAWS, test_size=share, random_state=seed)
    test = min(
        (test for _, test in draws.split(positions, groups=members)),
        key=lambda test: np.square(np.bincount(codes[test], minlength=len(totals)) / totals - share).sum(),
    )
    return np.isin(positions, test)


def _time_cut(count: int, groups: np.ndarray | None, share: float) -> int:
    """Where the test rows begin: as near to the share as is possible without cutting through a group."""
    wanted = count - int(np.ceil(count * share))
    if groups is None:
        return wanted
    positions = pd.Series(np.arange(count))
    cuts = np.flatnonzero(positions.groupby(groups).transform("max").cummax() == positions)[:-1] + 1
    if not len(cuts):
        raise ValueError("its groups overlap in time, so no last part of it can be the test set")
    return int(cuts[np.abs(cuts - wanted).argmin()])


def _splitter(cv: Any, is_classes: bool, groups: np.ndarray | None, seed: int) -> Any:
    if isinstance(cv, Integral):
        if groups is None:
            kind = model_selection.StratifiedKFold if is_classes else model_selection.KFold
        else:
            kind = model_selection.StratifiedGroupKFold if is_classes else model_selection.GroupKFold
        return kind(int(cv), shuffle=True, random_state=seed)
    if hasattr(cv, "split"):
        cv = copy.deepcopy(cv)
        if getattr(cv, "random_state", seed) is None:  # or no run could be resumed
            cv.random_state = seed
    return cv


def _folds(dataset: Dataset, rows: np.ndarray, groups: np.ndarray | None, cv: Any) -> Folds:
    if hasattr(cv, "split") and not isinstance(cv, model_selection.PredefinedSplit):
        y = dataset.y[rows] if dataset.has_target else None
        pairs = cv.split(dataset.rows(rows), y, None if groups is None else groups[rows])
        return [(rows[train], rows[validation]) for train, validation in pairs]

    # Folds given as row numbers count all of the data, the test rows too.
    def kept(part: Any) -> np.ndarray:
        part = np.arange(len(dataset))[part]
        return part[np.isin(part, rows)]

    return [(kept(train), kept(held)) for train, held in (cv.split() if hasattr(cv, "split") else cv)]
