"""Tells a table's target, groups and features apart, so that the first two never leak into the third."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl

from pipequant.errors import PipequantError, unknown
from pipequant.evaluation.images import is_image_path
from pipequant.notes import note
from pipequant.table.cells import MISSING

_TARGET = re.compile(r"target|labels?|class|y")
_PERSON = re.compile(r"(patient|subject|participant|donor)(id|no|nr|number)|patient|participant|groupid")
_IMAGE_GROUP = re.compile(rf"{_PERSON.pattern}|groups?|(subject|donor|slide|case|specimen|animal)(id)?")
_ROW_NUMBER = re.compile(r"|unnamed\d+|id|idx|index|row(id|no|number)?|indexlevel0")
_NO_LABEL = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "?")
_KEY = re.compile(r"(.*[ _.-](id|ID|Id)|.*[a-z](Id|ID))")


def find_column(frame: pd.DataFrame, name: Any, role: str) -> Any:
    """The column that the user means by `name`, in any letter case."""
    if name in frame.columns:
        return name
    alike = [each for each in frame.columns if str(each).strip().casefold() == str(name).strip().casefold()]
    if len(alike) != 1:
        raise unknown(role, name, map(str, frame.columns))
    return alike[0]


def target_column(frame: pd.DataFrame, target: Any, source: str) -> Any:
    if target is not None:
        return find_column(frame, target, "target column")
    usual = _named(frame, _TARGET)
    if not usual and frame.shape[1] == 2 and (paths := path_column(frame)) is not None:
        usual = [each for each in frame.columns if each != paths]
    if len(usual) != 1:
        raise PipequantError(
            f"Name the column of {source} to predict with --target COLUMN (target= in Python). "
            f"Its columns: {', '.join(map(str, frame.columns[:30]))}."
        )
    note(f"Predicting the column {usual[0]!r}; --target names another.")
    return usual[0]


def path_column(frame: pd.DataFrame) -> Any:
    """The first column that lists image files, or None."""
    for name in frame.columns:
        sample = frame[name].dropna()[:50]
        if 2 * sum(is_image_path(each.strip() if isinstance(each, str) else each) for each in sample) > len(
            sample
        ):
            return name
    return None


def implied_groups(features: pd.DataFrame, *, of_images: bool) -> Any:
    """The column that ties rows to one person or specimen, or None."""
    repeating = features.loc[:, [1 < features[each].nunique() < features[each].count() for each in features]]
    usual = _named(repeating, _IMAGE_GROUP if of_images else _PERSON)
    if len(usual) == 1:
        note(f"Rows that share their {usual[0]!r} stay on one side of every split; --groups changes that.")
        return usual[0]
    if usual or (of_images and repeating.shape[1]):
        raise PipequantError(
            f"Rows share values of {', '.join(map(repr, usual or repeating.columns))}. If such rows belong "
            "together, as one patient's do, name the column with --groups COLUMN; if not, pass --groups none."
        )
    return None


def without_leaks(features: pd.DataFrame, y: pd.Series) -> pd.DataFrame:
    """Drops copies of the target, and row numbers, which give the target away in a sorted file."""
    reasons = {}
    for name in features.columns:
        column = features[name]
        if is_copy(column, y):
            reasons[name] = "a copy of the target"
        elif _is_identifier(name, column):
            reasons[name] = "it only identifies the row"
        elif _is_recoding(column, y):
            note(f"The column {name!r} matches the target one to one. If it is derived from it, remove it.")
    for name, reason in reasons.items():
        note(f"Left the column {name!r} out of the features: {reason}.")
    return features.drop(columns=list(reasons))


def is_copy(column: pd.Series, y: Any) -> bool:
    ours, theirs = column.to_numpy(), pd.Series(y).to_numpy()
    return all(
        pd.Series(ours[rows], dtype=object).eq(pd.Series(theirs[rows], dtype=object)).all()
        for rows in (slice(20), slice(None))
    )


def _is_identifier(name: Any, column: pd.Series) -> bool:
    named = _ROW_NUMBER.fullmatch(_plain(name)) or _KEY.fullmatch(str(name))
    return isinstance(name, str) and bool(named) and column.dtype.kind != "f" and column.is_unique


def _is_recoding(column: pd.Series, y: pd.Series) -> bool:
    head = pd.DataFrame({"column": column[:2000], "y": y[:2000]}).astype(str)
    return 1 < head.y.nunique() == head.column.nunique() == len(head.drop_duplicates()) <= len(head) / 5


def tidy_labels(labels: pd.Series) -> pd.Series:
    """Text labels without outer spaces, blanks as missing, and `Cat` and `cat` as one class.

    Labels of one or two letters keep their case, which there tends to carry meaning (`Aa`, `aa`).
    """
    if pd.api.types.infer_dtype(labels.astype(object)) != "string":
        return labels
    labels = labels.astype(object).str.strip()
    codes = labels.dropna().str.fullmatch("[A-Z]{2}").all()  # then NA is North America or Namibia
    labels = labels.mask(labels.str.lower().isin(("",) if codes else _NO_LABEL))
    commonest: dict[str, str] = {}
    renamed = {}
    for label in labels.value_counts().index:
        if len(label) > 2 or label.casefold() in ("no", "ok"):
            first = commonest.setdefault(label.casefold(), label)
            if first != label:
                renamed[label] = first
    if renamed:
        note("Read " + ", ".join(f"{old!r} as {new!r}" for old, new in list(renamed.items())[:10]) + ".")
    return labels.replace(renamed)


def check_stray_words(words: pl.DataFrame, file: Path) -> None:
    """Refuse a column of measurements that a few words have turned into one of categories."""
    for column in words:
        filled = column.filter(~column.str.to_lowercase().is_in(MISSING))
        is_number = filled.str.contains(r"^[+-]?\d*[.,]?\d+([eE][+-]?\d+)?$")
        strays = filled.filter(~is_number)
        if 0 < len(strays) <= len(filled) / 20 and filled.n_unique() > 20 and not _is_code(column.name):
            row = (column.index_of(strays[0]) or 0) + 1
            raise PipequantError(
                f"The column {column.name!r} of {file} holds numbers, but row {row} has "
                f"{strays[0]!r} ({len(strays)} such in all). Make those cells numbers or leave them blank."
            )


def _is_code(name: str) -> bool:
    return bool(_KEY.fullmatch(name) or re.search(r"^id$|code|zip|ticket|diag|n(o|r|umber)$", _plain(name)))


def is_prose(column: pd.Series) -> bool:
    """Whether a column holds free text rather than numbers or categories."""
    values = column.dropna()[:2000]
    if pd.api.types.infer_dtype(values) != "string":
        return False
    return bool(values.nunique() > len(values) / 2 or values.str.count(r"\S+").mean() >= 3)


def _named(frame: pd.DataFrame, pattern: re.Pattern[str]) -> list[Any]:
    names: Collection[Any] = frame.columns
    return [each for each in names if pattern.fullmatch(_plain(each))]


def _plain(name: Any) -> str:
    return re.sub(r"[\W_]", "", str(name)).casefold()
