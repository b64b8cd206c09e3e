"""Keeps a table's identifiers, and its target in other words, out of its features."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pipequant.data.columns import is_prose, plain
from pipequant.data.identifiers import Finding, Inspection, subjects_beside_images
from pipequant.errors import PipequantError, Question
from pipequant.notes import note

_GLANCE, _OUTER = 16, 20


def leaking_columns(
    features: pd.DataFrame, y: np.ndarray, target: str | None, kept: Collection[Any], *, grouped: bool
) -> tuple[list[Any], Any]:
    """The columns to leave out, and that of the subjects, if any. Raises `Question` where either is in doubt.

    With no `target`, the features came with their own `y`, and no column goes without the user's word.
    """
    may_change = target is not None or not y.size
    reasons = _target_again(features.drop(columns=list(kept)), y, target) if y.ndim == 1 else {}
    features = features.drop(columns=list(reasons))
    inspection = Inspection(features, y if y.size else np.zeros(len(y)), kept)
    counters, subjects = inspection.findings()
    counters = counters if len(counters) < features.shape[1] else []
    reasons |= {
        each.column: "it only identifies the row" for each in counters if each.is_certain and may_change
    }
    if may_change:
        reasons |= dict.fromkeys(_beside_text(features, kept), "it only identifies the text")
    if doubtful := [str(each.column) for each in counters if each.leaks and each.column not in reasons]:
        raise Question(
            f"Hardly a value repeats in {_named(doubtful)}, and the target follows those values. A row number "
            "would give the target away.",
            [
                ("If that only numbers the rows", {"drop": doubtful}),
                ("If it is a real feature", {"keep": doubtful}),
            ],
        )
    column = None if grouped or not subjects else _groups(subjects, may_change)
    if target is not None and (unread := inspection.unread_quantity([*reasons, column])) is not None:
        raise Question(
            f"The numbers in the column {unread!r}, such as {features[unread].dropna().iloc[0]!r}, go with the "
            "target, and would be lost as categories. Write them as plain numbers, or dates as YYYY-MM-DD.",
            [
                ("If the column holds categories", {"keep": [str(unread)]}),
                ("To do without it", {"drop": [str(unread)]}),
            ],
        )
    for name, reason in reasons.items():
        note(f"Left the column {name!r} out of the features: {reason}.")
    return list(reasons), column


def check_array(X: np.ndarray, y: np.ndarray, kept: Collection[str], *, grouped: bool) -> None:
    """Stops at a column of an array that would leak. Such columns go by their numbers, from 0."""
    outer = sorted({*range(X.shape[1])[:_OUTER], *range(X.shape[1])[-_OUTER:]})
    frame = pd.DataFrame(X[:, outer], columns=list(map(str, outer)))
    counters, subjects = Inspection(frame, y, kept).findings()
    if len(counters) < X.shape[1] and (leaking := [each.column for each in counters if each.leaks]):
        raise PipequantError(
            f"Hardly a value repeats in X[:, {leaking[0]}], and the target follows those values. If that only "
            f"numbers the rows, remove it from X. If it is a real feature, pass keep={leaking!r}."
        )
    if subjects and subjects.leaks and not grouped:
        raise PipequantError(
            f"X[:, {subjects.column}] may name subjects, such as patients or customers, with several rows each. "
            f"To keep each on one side of every split, pass groups=X[:, {subjects.column}] and remove it from X. "
            "If new data will have the same values, pass groups='none'."
        )


def mention_drift(dates: pd.DataFrame, y: np.ndarray) -> None:
    """Random folds ask a model to fill gaps in a series, which is easier than to forecast it."""
    if y.size and dates.shape[1] and (name := Inspection(dates, y, ()).drifting()) is not None:
        note(
            f"The target drifts with {name!r}. Random folds show how well it is predicted within these dates. "
            "To score forecasts, sort the rows by date and use --time-order (in Python, a TimeSeriesSplit)."
        )


def _beside_text(features: pd.DataFrame, kept: Collection[Any]) -> list[Any]:
    """A column of whole numbers that never repeat, where the only other holds free text."""
    numbers = [name for name, kind in features.dtypes.items() if kind.kind in "iu" and name not in kept]
    if features.shape[1] != 2 or len(numbers) != 1 or not features[numbers[0]].is_unique:
        return []
    return numbers if is_prose(features.drop(columns=numbers).iloc[:, 0]) else []


def groups_beside_images(others: pd.DataFrame, y: np.ndarray) -> Any:
    """The column of a list of images that names their subjects, or None."""
    found = subjects_beside_images(others.drop(columns=recodings(others, y) if y.ndim == 1 else []))
    return found and _groups(found, may_change=True)


def _groups(found: Finding, may_change: bool) -> Any:
    name = str(found.column)
    if not (found.is_certain and may_change):
        if not found.leaks:
            return None
        raise Question(
            f"The column {name!r} may name subjects, such as patients or customers, with several rows each. "
            "A model that is scored on subjects that it was trained on looks better than it is.",
            [
                ("To keep the rows of each value on one side of every split", {"groups": name}),
                ("If new data will have the same values", {"groups": "none"}),
            ],
        )
    note(f"Rows that share their {name!r} stay on one side of every split; --groups changes that.")
    return found.column


def _target_again(features: pd.DataFrame, y: np.ndarray, target: str | None) -> dict[Any, str]:
    reasons = dict.fromkeys(copies(features, y), "a copy of the target")
    if target is None:
        if reasons:
            raise PipequantError(
                f"The column {next(iter(reasons))!r} of X equals y, and would give it away. Drop it."
            )
        return {}
    recoded = recodings(features.drop(columns=list(reasons)), y) if features.shape[1] > 1 else []
    # The values prove that it is the target. A name such as `label_text` beside `label` spares the question.
    named = [each for each in recoded if _words(each) >= _words(target) or _words(each) <= _words(target)]
    reasons |= dict.fromkeys(named, "the target in other words")
    if doubtful := [str(each) for each in recoded if each not in reasons]:
        raise Question(
            f"The values of {_named(doubtful)} match the classes of {target!r} one to one.",
            [
                ("If that is the target in other words", {"drop": doubtful}),
                ("If it is a real feature", {"keep": doubtful}),
            ],
        )
    return reasons


def _words(name: Any) -> set[str]:
    return set(map(plain, re.findall(r"[A-Z]?[^\WA-Z_]+|[A-Z]+", str(name)))) or {str(name)}


def _named(columns: Sequence[str]) -> str:
    return f"the column{'s' * (len(columns) > 1)} {', '.join(map(repr, columns))}"


def copies(features: pd.DataFrame, y: np.ndarray) -> list[Any]:
    """The columns that equal `y`."""

    def equal(frame: pd.DataFrame) -> np.ndarray:
        cells = frame.to_numpy(object, copy=True, na_value=None)
        return (cells == y[: len(frame), None].astype(object)).all(axis=0)

    features = _of_scalars(features)
    likely = features.loc[:, equal(features.iloc[:_GLANCE])]
    return list(likely.columns[equal(likely)])


def recodings(features: pd.DataFrame, y: np.ndarray) -> list[Any]:
    """The columns whose values stand for the classes, one each."""
    codes, classes = pd.factorize(y)
    if not 1 < len(classes) <= len(y) / 5 or (y.dtype.kind == "f" and (y % 1).any()):
        return []
    # Two rows of one class must agree, which rules most columns out at a glance.
    features = _of_scalars(features)
    alike = features.iloc[np.flatnonzero(codes == codes[0])[:_GLANCE]].to_numpy(
        object, copy=True, na_value=None
    )
    likely = features.loc[:, (alike == alike[0]).all(axis=0)]
    return [name for name, column in likely.items() if (pd.factorize(column.astype(str))[0] == codes).all()]


def _of_scalars(features: pd.DataFrame) -> pd.DataFrame:
    objects = [name for name, kind in features.dtypes.items() if kind == np.dtype(object)]
    return features.drop(columns=[name for name in objects if any(map(np.ndim, features[name][:_GLANCE]))])
