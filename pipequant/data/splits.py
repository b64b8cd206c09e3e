"""A dataset's test set and folds, and the one rule on which rows may train a model that is scored on others."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import TimeSeriesSplit

from pipequant.data.copies.finding import find_copies
from pipequant.data.copies.neighbors import joined
from pipequant.data.dataset import TEST, TRAIN, VALID, Dataset
from pipequant.data.dividing import Splits, divide
from pipequant.data.scanning import listed
from pipequant.errors import PipequantError
from pipequant.notes import logger, note
from pipequant.table.metadata import Metadata

_FEWEST_DISTINCT = 3
"""Of a class: one each to train on, to validate and to test."""
_FOR_QUANTITIES = "If the target is a quantity, use regressors, as the pipeline `tabular-regression` does."


def may_train(
    rows: np.ndarray, scored: np.ndarray, copies: np.ndarray, groups: np.ndarray | None
) -> np.ndarray:
    """Those of `rows` that may train a model that is scored on `scored`. Every fit that is scored asks here.

    They are no copy of a scored row, and share no group with one. `copies` and `groups` label all rows.
    """
    is_tied = np.isin(copies[rows], copies[scored])
    if groups is not None:
        numbers = pd.factorize(groups)[0]
        is_tied |= np.isin(numbers[rows], numbers[scored])
    if len(rows) and is_tied.all():
        raise PipequantError(
            "Every training row is a copy of a row to be scored, or shares its group, so nothing is left to "
            "train on. Score other rows or, if new data will have the same groups, use --groups none."
        )
    return rows[~is_tied]


def stored_splits(metadata: Metadata, dataset: Dataset, name: str | None = None) -> Splits:
    """The splits that a table's rows were scored on. `name` defaults to the dataset's own."""
    facts = metadata.facts(name or dataset.name)
    if not facts.splits:
        raise PipequantError("The table does not say how its data was split. Use one made by `grid`.")
    if not dataset.matches(facts.fingerprint):
        raise PipequantError(
            f"The data ({len(dataset):,} rows) is not what the table was made from, {name or dataset.name!r} "
            f"({facts.rows:,} rows). Give that data, with the same target and groups."
        )
    splits = Splits.from_json(facts.splits)
    return replace(splits, test=splits.test[splits.test < len(dataset)])  # a test set may lie apart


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
    is_counted, is_timed = isinstance(cv, Integral), isinstance(cv, TimeSeriesSplit)
    is_given = _checked_settings(dataset, cv, test_size)
    is_classes = task == "classification" and dataset.y.ndim == 1
    alone = np.arange(len(dataset))
    has_test_set = "+" in dataset.fingerprint  # one that came beside the data
    if not (is_counted or test_size or has_test_set):  # exactly the splitter's folds
        splits = divide(replace(dataset, split=None), alone, is_classes, cv, 0, seed)
        _check_folds(dataset, splits, needs_every_class=False)
        return replace(splits, units=_units(dataset, alone))

    copies = find_copies(dataset, is_classes)
    # Copies can't be moved together if that would break the order of time, or merge most of the groups.
    together = alone if is_given or is_timed or _merges_groups(dataset, copies) else copies
    is_drawn = is_counted and dataset.held_out is None
    settings = f"{cv} folds, test share {test_size:g}, seed {seed}" if is_drawn else ""
    if stored and stored.settings == settings != "":
        drawn = stored
    elif is_given:
        train, valid, test = (np.flatnonzero(dataset.split == part) for part in (TRAIN, VALID, TEST))
        drawn = Splits(test, ((train, valid),), "given")
    else:
        _check_classes(dataset, copies, is_classes, cv, test_size)
        drawn = divide(dataset, together, is_classes, cv, test_size, seed)
    splits = _without_ties(drawn, copies, dataset.groups, folds_heed_groups=is_counted or is_timed)
    notes = _tell(dataset, drawn, copies)
    if stored and stored != splits and stored in (drawn, _without_ties(drawn, copies, None, False)):
        logger.warning(
            "The table keeps its splits, which leak through copies or groups. --force starts afresh."
        )
        splits, notes = stored, ("The splits leak: models were trained on copies or groups of scored rows.",)
    _check_folds(dataset, splits, needs_every_class=is_classes and is_counted)
    return replace(splits, settings=settings, units=_units(dataset, together), notes=notes)


def _units(dataset: Dataset, copies: np.ndarray) -> np.ndarray:
    return copies if dataset.groups is None else joined(dataset.groups, copies)


def _merges_groups(dataset: Dataset, copies: np.ndarray) -> bool:
    if dataset.groups is None:
        return False
    sizes = np.unique(dataset.groups, return_counts=True)[1]
    return bool(np.bincount(_units(dataset, copies)).max() > max(sizes.max(), len(copies) / 5))


def _without_ties(
    splits: Splits, copies: np.ndarray, groups: np.ndarray | None, folds_heed_groups: bool
) -> Splits:
    """Validation rows choose the model, so they keep as far from the test rows as training rows do."""
    folds = []
    for fold in splits.folds:
        train, held = (may_train(rows, splits.test, copies, groups) for rows in fold)
        folds.append((may_train(train, held, copies, groups if folds_heed_groups else None), held))
    return replace(splits, folds=tuple(folds))


def _tell(dataset: Dataset, drawn: Splits, copies: np.ndarray) -> tuple[str, ...]:
    """Says what was found, with an example. Returns the same without one, for the table to keep."""
    names, notes = dataset.row_names, []
    if dataset.held_out is not None:
        notes.append(f"The user's own {len(drawn.test):,} held-out examples are the test set.")
        note(f"{dataset.name}: your {len(drawn.test):,} held-out examples are the test set.")
    if len(repeated := np.flatnonzero(pd.Series(copies).duplicated())):
        notes.append(
            f"{len(repeated):,} of {len(copies):,} examples are copies or near-copies of others. "
            "No model is trained on a copy of what it is scored on."
        )
        first = int(np.argmax(copies == copies[repeated[0]]))
        note(f"{notes[-1]} For example, {names[repeated[0]]} is a copy or near-copy of {names[first]}.")
    rest = drawn.development
    if tied := len(rest) - len(may_train(rest, drawn.test, copies, dataset.groups)):
        notes.append(
            f"{tied:,} examples are left out of training, as copies of test examples or of their groups."
        )
        logger.warning(notes[-1])
    return tuple(notes)


def _checked_settings(dataset: Dataset, cv: Any, test_size: float) -> bool:
    """Returns whether `cv=1` asks for the user's own training and validation rows."""
    is_given = isinstance(cv, Integral) and cv == 1 and dataset.split is not None and VALID in dataset.split
    if not isinstance(test_size, Real) or not 0 <= test_size < 1:
        raise PipequantError(f"The test size is {test_size!r}. Give a share from 0 to below 1, such as 0.2.")
    is_splitter = not isinstance(cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable))
    if not is_splitter and not is_given and not (isinstance(cv, int | np.integer) and cv >= 2):
        raise PipequantError(f"cv is {cv!r}. Give 2 or more folds, or a scikit-learn splitter.")
    return is_given


def _check_classes(dataset: Dataset, copies: np.ndarray, is_classes: bool, cv: Any, test_size: float) -> None:
    y, held = dataset.y, dataset.held_out
    if is_classes and y.dtype.kind == "f" and len(fractions := y[y % 1 != 0]):
        raise PipequantError(f"The target holds {fractions[0]:g}, which is no class. {_FOR_QUANTITIES}")
    if is_classes and held is not None:
        if len(unseen := np.setdiff1d(y[held], y[~held])):
            raise PipequantError(
                f"The test set of {dataset.name} has the class {unseen[0]}, and its training rows don't. "
                "Check the spelling, or remove that class."
            )
        y, copies, test_size = y[~held], copies[~held], 0
    if not (is_classes and isinstance(cv, Integral)):
        return
    least = int(np.ceil(int(cv) / (1 - test_size) - 1e-9))
    classes = pd.Series(copies).groupby(y).agg(["size", "nunique"])
    lacking = classes[(classes["size"] < least) | (classes["nunique"] < min(least, _FEWEST_DISTINCT))]
    if small := [f"{label} ({count})" for label, count in lacking["nunique"].items()]:
        raise PipequantError(
            f"In {dataset.name}, each class needs {least} examples for {cv} folds and a test share of "
            f"{test_size:g}. Too small:{listed(small)}\n"
            f"Add some, remove or merge the class, or lower --cv. {_FOR_QUANTITIES}"
        )


def _check_folds(dataset: Dataset, splits: Splits, needs_every_class: bool) -> None:
    if not splits.folds or not all(len(part) for fold in splits.folds for part in fold):
        raise PipequantError(f"{dataset.name} has a fold with no rows. Use fewer folds (--cv).")
    y, groups = dataset.y, dataset.groups
    for number, (train, _) in enumerate(splits.folds):
        if needs_every_class and len(absent := np.setdiff1d(y, y[train])):
            raise PipequantError(
                f"In {dataset.name}, class {absent[0]} lies in too few groups: fold {number} would have none "
                "of it to train on. Add examples from other groups, merge the class, or use --groups none."
            )
    if groups is not None and any(np.isin(groups[held], groups[train]).any() for train, held in splits.folds):
        note(
            f"This splitter puts groups of {dataset.name} on both sides of a fold, which flatters the scores. "
            "A number of folds, or GroupKFold, keeps each group together."
        )
