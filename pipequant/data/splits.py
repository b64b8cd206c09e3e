"""A dataset's test set and folds, such that no example is scored by a model that was trained on its copy."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import TimeSeriesSplit

from pipequant.data.copies.finding import find_copies
from pipequant.data.copies.neighbors import joined
from pipequant.data.datasets import Dataset
from pipequant.data.dividing import Splits, as_given, divide, own_test
from pipequant.data.rows import VALID
from pipequant.data.scanning import listed
from pipequant.errors import PipequantError, unknown
from pipequant.notes import logger, note
from pipequant.table.metadata import Metadata

__all__ = ["Splits", "leaks", "make_splits", "stored_splits"]

_FEWEST_DISTINCT = 3
"""Of a class: one each to train on, to validate and to test."""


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
            splits = Splits.from_json(known[each].splits or {})
            return replace(splits, test=splits.test[splits.test < len(dataset)])  # a test set may lie apart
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
    """`cv` is a number of folds, a scikit-learn splitter, or pairs of training and validation rows.

    `stored` are a table's splits of this data. They are kept if these settings made them.
    """
    is_counted = isinstance(cv, Integral)
    is_theirs = not is_counted and not test_size
    if is_theirs and not dataset.has_test_set:
        dataset = replace(dataset, split=None)
    has_own_test = own_test(dataset) is not None
    is_given = is_counted and cv == 1 and dataset.split is not None and VALID in dataset.split
    _check_settings(2 if is_given else cv, test_size)
    is_classes = task == "classification" and dataset.y.ndim == 1
    alone = np.arange(len(dataset))
    if is_theirs:
        splits = divide(dataset, alone, is_classes, cv, 0, seed)
        _check_folds(dataset, splits, needs_every_class=False)
        return replace(splits, units=_units(dataset, alone))

    copies = find_copies(dataset, is_classes)
    units = _units(dataset, copies)
    settings = f"{cv} folds, test share {test_size:g}, seed {seed}" if is_counted and not has_own_test else ""
    if stored and _were_made_so(stored, settings, dataset, is_classes, cv, test_size, seed):
        if leak := leaks(dataset, stored, copies):
            logger.warning(f"The table keeps its splits, which leak: {leak} --force starts afresh.")
        return replace(stored, units=units)

    if is_classes and has_own_test:
        _check_test_classes(dataset)
    if is_classes and is_counted and not is_given:
        _check_class_sizes(dataset, copies, int(cv), 0 if has_own_test else test_size)
    # Copies can't be moved together if that would break the order of time, or merge most of the groups.
    can_move = not (is_given or isinstance(cv, TimeSeriesSplit) or _merges_groups(dataset, units))
    splits = (
        as_given(dataset)
        if is_given
        else divide(dataset, copies if can_move else alone, is_classes, cv, test_size, seed)
    )
    _tell(dataset, splits, copies, can_move)
    splits = _without_crossing(splits, copies)
    _check_folds(dataset, splits, needs_every_class=is_classes and is_counted)
    return replace(splits, settings=settings, units=units if can_move else _units(dataset, alone))


def leaks(dataset: Dataset, splits: Splits, copies: np.ndarray) -> str | None:
    """Says which held-out examples have a copy among the training rows, if any has."""
    pairs = [(splits.development, splits.test), *splits.folds]
    crossing = {row: twin for train, held in pairs for row, twin in _twins(copies, train, held).items()}
    if not crossing:
        return None
    row, twin = (dataset.row_names[each] for each in min(crossing.items()))
    return (
        f"{len(crossing):,} of the {len(dataset):,} examples of {dataset.name} are scored by models that "
        f"were trained on a copy or near-copy of them, as {row} is of {twin}. That flatters the scores."
    )


def _twins(copies: np.ndarray, train: np.ndarray, held: np.ndarray) -> dict[int, int]:
    """For each held-out row with a copy among the training rows, that copy."""
    twins = np.full(copies.max() + 1, -1)
    twins[copies[train]] = train
    crossing = held[twins[copies[held]] >= 0]
    return dict(zip(crossing.tolist(), twins[copies[crossing]].tolist(), strict=True))


def _units(dataset: Dataset, copies: np.ndarray) -> np.ndarray:
    return copies if dataset.groups is None else joined(dataset.groups, copies)


def _merges_groups(dataset: Dataset, units: np.ndarray) -> bool:
    if dataset.groups is None:
        return False
    sizes = np.unique(dataset.groups, return_counts=True)[1]
    return bool(np.bincount(units).max() > max(sizes.max(), len(units) / 5))


def _were_made_so(
    stored: Splits, settings: str, dataset: Dataset, is_classes: bool, cv: Any, test_size: float, seed: int
) -> bool:
    if stored.settings:
        return stored.settings == settings
    if own_test(dataset) is not None:
        return False
    # Splits that don't state their settings kept together identical images or texts at most.
    for copies in [dataset.duplicates, *([pd.factorize(dataset.X)[0]] if dataset.kind == "text" else [])]:
        with suppress(PipequantError):
            if divide(dataset, copies, is_classes, cv, test_size, seed) == stored:
                return True
    return False


def _without_crossing(splits: Splits, copies: np.ndarray) -> Splits:
    """Nothing learns from a copy of a row that it is scored on, or is chosen by a copy of a test row."""

    def apart(rows: np.ndarray, held: np.ndarray) -> np.ndarray:
        return rows[~np.isin(copies[rows], copies[held])]

    if len(np.unique(copies)) == len(copies):
        return splits
    folds = (
        (apart(apart(train, held), splits.test), apart(held, splits.test)) for train, held in splits.folds
    )
    return replace(splits, folds=tuple(folds))


def _tell(dataset: Dataset, splits: Splits, copies: np.ndarray, can_move: bool) -> None:
    names, own = dataset.row_names, own_test(dataset)
    if own is not None:
        folds = "your validation rows" if splits.splitter == "given" else "cross-validation of the other rows"
        note(
            f"{dataset.name}: your {len(splits.test):,} held-out examples are the test set; choices rest on {folds}."
        )
        groups = dataset.groups
        if groups is not None and len(both := np.intersect1d(groups[own], groups[~own])):
            logger.warning(
                f"{len(both):,} group(s), like {both[0]}, are on both sides of your split, which flatters "
                "the test score."
            )
        pairs = [(splits.development, splits.test), *(splits.folds if splits.splitter == "given" else ())]
        if crossing := [each for train, held in pairs for each in _twins(copies, train, held).items()]:
            logger.warning(
                f"{len(crossing):,} held-out example(s) have a copy or near-copy across your split. Those "
                f"copies are left out of training:{listed([f'{names[a]} and {names[b]}' for a, b in crossing])}"
            )
        copies = np.where(own, -1 - np.arange(len(copies)), copies)
    if len(repeated := np.flatnonzero(pd.Series(copies).duplicated())):
        row, first = int(repeated[0]), int(np.argmax(copies == copies[repeated[0]]))
        remedy = (
            "They stay on one side of every split"
            if can_move
            else "No model is trained on a copy of what it is scored on"
        )
        note(
            f"{len(repeated):,} of {len(copies):,} examples are copies or near-copies of others, as "
            f"{names[row]} is of {names[first]}. {remedy}."
        )


def _check_settings(cv: Any, test_size: float) -> None:
    if not isinstance(test_size, Real) or not 0 <= test_size < 1:
        raise PipequantError(f"The test size is {test_size!r}. Give a share from 0 to below 1, such as 0.2.")
    is_splitter = not isinstance(cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable))
    if not is_splitter and not (isinstance(cv, int | np.integer) and cv >= 2):
        raise PipequantError(f"cv is {cv!r}. Give 2 or more folds, or a scikit-learn splitter.")


def _check_class_sizes(dataset: Dataset, copies: np.ndarray, folds: int, test_size: float) -> None:
    least = int(np.ceil(folds / (1 - test_size) - 1e-9))
    own = own_test(dataset)
    rows = slice(None) if own is None else ~own
    classes = pd.Series(copies[rows]).groupby(dataset.y[rows]).agg(["size", "nunique"])
    lacking = classes[(classes["size"] < least) | (classes["nunique"] < min(least, _FEWEST_DISTINCT))]
    if small := [f"{label} ({count})" for label, count in lacking["nunique"].items()]:
        more = f" and {len(small) - 10:,} more" if len(small) > 10 else ""
        hint = " If the target is a quantity, use regressors." if len(small) > 10 else ""
        raise PipequantError(
            f"In {dataset.name}, too small for {folds} folds and a test share of {test_size:g}: class "
            f"{', '.join(small[:10])}{more}. Each class needs {least} examples. "
            f"Add some, remove or merge the class, or lower --cv.{hint}"
        )


def _check_test_classes(dataset: Dataset) -> None:
    own = own_test(dataset)
    assert own is not None
    if len(unseen := np.setdiff1d(dataset.y[own], dataset.y[~own])):
        raise PipequantError(
            f"The test set of {dataset.name} has the class {unseen[0]}, and its training rows don't. "
            "Check the spelling, or remove that class."
        )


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
