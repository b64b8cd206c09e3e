"""Divides a dataset into a test set and folds, and stores that division with the table."""

from __future__ import annotations

import base64
import copy
import warnings
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn import model_selection

from pipequant.data.datasets import Dataset
from pipequant.data.image_copies import near_copies
from pipequant.errors import PipequantError, unknown
from pipequant.notes import note
from pipequant.table.metadata import Metadata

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

    @property
    def development(self) -> np.ndarray:
        """The rows that some fold uses."""
        return np.unique(np.concatenate([part for fold in self.folds for part in fold]))

    def to_json(self) -> dict[str, Any]:
        """The rows themselves: a splitter may be the user's own, or change with scikit-learn."""
        parts = self._parts()
        steps = np.diff(np.concatenate(parts), prepend=0).astype("<i4")
        return {
            "splitter": self.splitter,
            "folds": len(self.folds),
            "test_rows": len(self.test),
            "sizes": [len(each) for each in parts],
            "rows": base64.b64encode(zlib.compress(steps.tobytes())).decode(),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Splits:
        rows = np.frombuffer(zlib.decompress(base64.b64decode(stored["rows"])), "<i4").cumsum(dtype=np.intp)
        test, *parts = np.split(rows, np.cumsum(stored["sizes"])[:-1])
        return cls(test, tuple(zip(parts[::2], parts[1::2], strict=True)), stored["splitter"])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Splits) or len(self.folds) != len(other.folds):
            return False
        return all(map(np.array_equal, self._parts(), other._parts()))

    def _parts(self) -> list[np.ndarray]:
        return [self.test, *(part for fold in self.folds for part in fold)]


def stored_splits(metadata: Metadata, dataset: Dataset, name: str | None = None) -> Splits:
    """The splits that a table's rows were scored on. `name` defaults to the dataset that has this data."""
    known = {each: stored for each, stored in metadata.datasets.items() if stored.splits}
    if not known:
        raise PipequantError("The table does not say how its data was split. Use one made by `grid`.")
    if name is not None and name not in known:
        raise unknown("dataset", name, known)
    candidates = [name] if name is not None else sorted(known, key=lambda each: each != dataset.name)
    for each in candidates:
        if dataset.matches(known[each].fingerprint):
            return Splits.from_json(known[each].splits or {})
    wanted = " or ".join(f"{each!r} ({known[each].rows:,} rows)" for each in candidates[:5])
    raise PipequantError(
        f"The data ({len(dataset):,} rows) is not what the table was made from, {wanted}. "
        "Give that data, with the same target and groups."
    )


def make_splits(
    dataset: Dataset,
    task: str,
    cv: Any = 5,
    test_size: float = 0.2,
    seed: int = 0,
    stored: Splits | None = None,
) -> Splits:
    """`cv` is a number of folds, a scikit-learn splitter, or pairs of training and validation rows."""
    _check_settings(cv, test_size)
    is_classes = task == "classification" and dataset.y.ndim == 1
    if dataset.kind == "images":
        dataset = replace(dataset, duplicates=near_copies(dataset))
    if dataset.kind == "text" and isinstance(cv, Integral):
        dataset = _with_copied_texts(dataset, is_classes, _least_examples(int(cv), test_size))
    # Identical examples are split as one, and their copies then follow it.
    _, firsts, originals = np.unique(dataset.duplicates, return_index=True, return_inverse=True)
    has_copies = len(firsts) < len(dataset)
    groups = _joined_groups(dataset) if has_copies else dataset.groups
    rows = np.sort(firsts)
    if is_classes and isinstance(cv, Integral):
        _check_class_sizes(dataset.name, dataset.y[rows], int(cv), test_size)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            in_test = _test_mask(rows, dataset.y if is_classes else None, groups, cv, test_size, seed)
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
    splits = Splits(
        with_copies(rows[in_test]), whole, type(splitter).__name__ if hasattr(splitter, "split") else "given"
    )
    _check_folds(dataset, splits, is_classes and isinstance(cv, Integral))
    return splits


def _check_settings(cv: Any, test_size: float) -> None:
    if not isinstance(test_size, Real) or not 0 <= test_size < 1:
        raise PipequantError(f"The test size is {test_size!r}. Give a share from 0 to below 1, such as 0.2.")
    is_splitter = not isinstance(cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable))
    if not is_splitter and not (isinstance(cv, int | np.integer) and cv >= 2):
        raise PipequantError(f"cv is {cv!r}. Give 2 or more folds, or a scikit-learn splitter.")


def _with_copied_texts(dataset: Dataset, is_classes: bool, least: int) -> Dataset:
    """Identical texts marked as copies, unless so few differ that they are categories, which rightly repeat."""
    copies = pd.factorize(dataset.X)[0]
    classes = np.unique(dataset.y, return_inverse=True)[1] if is_classes else np.zeros(len(dataset), int)
    distinct = np.bincount(classes[np.unique(copies, return_index=True)[1]], minlength=classes.max() + 1)
    return replace(dataset, duplicates=copies) if distinct.min() >= least else dataset


def _least_examples(folds: int, test_size: float) -> int:
    return int(np.ceil(folds / (1 - test_size) - 1e-9))


def _joined_groups(dataset: Dataset) -> np.ndarray | None:
    """The groups, with any two that hold the same image made one."""
    if dataset.groups is None:
        return None
    codes = np.unique(dataset.groups, return_inverse=True)[1]
    count = len(dataset)
    links = coo_array((np.ones(count), (codes, count + dataset.duplicates)), shape=(2 * count, 2 * count))
    return connected_components(links, directed=False)[1][codes]


def _check_class_sizes(name: str, y: np.ndarray, folds: int, test_size: float) -> None:
    least = _least_examples(folds, test_size)
    labels, counts = np.unique(y, return_counts=True)
    small = [f"{label} ({count})" for label, count in zip(labels, counts, strict=True) if count < least]
    if small:
        more = f" and {len(small) - 10:,} more" if len(small) > 10 else ""
        hint = " If the target is a quantity, use regressors." if len(small) > 10 else ""
        raise PipequantError(
            f"In {name}, too small for {folds} folds and a test share of {test_size:g}: class "
            f"{', '.join(small[:10])}{more}. Each class needs {least} distinct examples. "
            f"Add some, remove or merge the class, or lower --cv.{hint}"
        )


def _test_mask(
    rows: np.ndarray, classes: np.ndarray | None, groups: np.ndarray | None, cv: Any, share: float, seed: int
) -> np.ndarray:
    """Which of `rows` are set aside."""
    positions = np.arange(len(rows))
    if not share:
        return np.zeros(len(rows), bool)
    classes, groups = (None if each is None else each[rows] for each in (classes, groups))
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
    positions, members = np.arange(count), np.unique(groups, return_inverse=True)[1]
    last = np.zeros(count, int)
    np.maximum.at(last, members, positions)
    cuts = np.flatnonzero(np.maximum.accumulate(last[members]) == positions)[:-1] + 1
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


def _check_folds(dataset: Dataset, splits: Splits, needs_every_class: bool) -> None:
    if not splits.folds or not all(len(part) for fold in splits.folds for part in fold):
        raise PipequantError(f"{dataset.name} has a fold with no rows. Use fewer folds (--cv).")
    y, groups = dataset.y, dataset.groups
    for number, (train, _) in enumerate(splits.folds if needs_every_class else ()):
        if len(absent := np.setdiff1d(y, y[train])):
            raise PipequantError(
                f"In {dataset.name}, class {absent[0]} lies in too few groups: fold {number} would have none "
                "of it to train on. Add examples from other groups, or remove or merge the class."
            )
    if groups is not None and any(np.isin(groups[held], groups[train]).any() for train, held in splits.folds):
        note(
            f"This splitter puts groups of {dataset.name} on both sides of a fold, which flatters the scores. "
            "A number of folds, or GroupKFold, keeps each group together."
        )
