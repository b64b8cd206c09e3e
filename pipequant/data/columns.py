"""Tells a table's target, groups and features apart, so that the first two never leak into the third."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from pipequant.data.listings import path_column
from pipequant.errors import PipequantError, unknown
from pipequant.notes import note

_TARGET = re.compile(r"target|labels?|class|y")
_PERSON = re.compile(r"(patient|subject|participant|donor)(id|no|nr|number)|patient|participant|groupid")
_IMAGE_GROUP = re.compile(rf"{_PERSON.pattern}|groups?|(subject|donor|slide|case|specimen|animal)(id)?")
_ARM = re.compile("groups?")
_ROW_NUMBER = re.compile(r"|unnamed\d+|id|idx|index|row(id|no|number)?|indexlevel0")
_NO_LABEL = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "?")
_GLANCE = 16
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
    usual = _named(frame.columns, _TARGET)
    if not usual and frame.shape[1] == 2 and (paths := path_column(frame)) is not None:
        usual = [each for each in frame.columns if each != paths and not _IMAGE_GROUP.fullmatch(_plain(each))]
    if len(usual) != 1:
        raise PipequantError(
            f"Name the column of {source} to predict with --target COLUMN (target= in Python). "
            f"Its columns: {', '.join(map(str, frame.columns[:30]))}."
        )
    note(f"Predicting the column {usual[0]!r}; --target names another.")
    return usual[0]


def implied_groups(features: pd.DataFrame, y: pd.Series, *, of_images: bool) -> Any:
    """The column that ties rows to one person or specimen, or None. Beside images, any column might."""
    repeating = [
        name
        for name in (features.columns if of_images else _named(features.columns, _PERSON))
        if 1 < features[name].nunique() < features[name].count()
    ]
    recoded = _recodings(features[repeating], y)
    # In a laboratory, a `group` with few values is a treatment, and no unit to split by.
    arms = [name for name in _named(repeating, _ARM) if name in recoded or features[name].nunique() == 2]
    usual = [name for name in _named(repeating, _IMAGE_GROUP) if name not in arms]
    for name in usual:
        # A patient's slides stay together if the patient does.
        holds_all = all(features.groupby(each)[name].nunique().max() == 1 for each in usual if each != name)
        if len(usual) == 1 or (holds_all and not _named([name], _ARM)):
            note(f"Rows that share their {name!r} stay on one side of every split; --groups changes that.")
            return name
    if doubtful := usual or [name for name in repeating if name not in recoded]:
        raise PipequantError(
            f"Rows share values of {', '.join(map(repr, doubtful))}. If such rows belong together, "
            "as one patient's do, name the column with --groups COLUMN; if not, pass --groups none."
        )
    return None


def without_leaks(features: pd.DataFrame, y: pd.Series) -> pd.DataFrame:
    """Drops the target under another name, and row numbers, which give it away in a sorted file."""
    reasons = dict.fromkeys(copies(features, y.to_numpy()), "a copy of the target")
    for name in _recodings(features.drop(columns=list(reasons)), y):
        plain, target = _plain(name), _plain(y.name)
        if re.search("target|label|class", plain) or plain.startswith(target) or target.startswith(plain):
            reasons[name] = "the target in other words"
        else:
            note(f"The column {name!r} matches the target one to one. If it is derived from it, remove it.")
    for name in features.columns:
        named = isinstance(name, str) and (_ROW_NUMBER.fullmatch(_plain(name)) or _KEY.fullmatch(name))
        if named and features[name].dtype.kind != "f" and features[name].is_unique:
            reasons.setdefault(name, "it only identifies the row")
    for name, reason in reasons.items():
        note(f"Left the column {name!r} out of the features: {reason}.")
    return features.drop(columns=list(reasons))


def copies(features: pd.DataFrame, y: np.ndarray) -> list[Any]:
    """The columns that equal `y`."""

    def equal(frame: pd.DataFrame) -> np.ndarray:
        return (frame.to_numpy(object, copy=True, na_value=None) == y[: len(frame), None].astype(object)).all(
            axis=0
        )

    likely = features.loc[:, equal(features.iloc[:_GLANCE])]
    return list(likely.columns[equal(likely)])


def _recodings(features: pd.DataFrame, y: pd.Series) -> list[Any]:
    """The columns whose values stand for the classes, one each."""
    codes, classes = pd.factorize(y)
    if not 1 < len(classes) <= len(y) / 5:
        return []
    # Two rows of one class must agree, which rules most columns out at a glance.
    alike = features.iloc[np.flatnonzero(codes == codes[0])[:_GLANCE]].to_numpy(
        object, copy=True, na_value=None
    )
    likely = features.loc[:, (alike == alike[0]).all(axis=0)]
    return [name for name, column in likely.items() if (pd.factorize(column.astype(str))[0] == codes).all()]


def tidy_labels(labels: pd.Series) -> pd.Series:
    """Text labels without outer spaces, blanks as missing, and `Cat`, `cat` and `cat.` as one class.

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
        key = unicodedata.normalize("NFKC", label).removesuffix(".")
        first = commonest.setdefault(
            key if re.fullmatch(r"(?i)(?!no|ok)\D{1,2}", key) else key.casefold(), label
        )
        if first != label:
            renamed[label] = first
    if renamed:
        note("Read " + ", ".join(f"{old!r} as {new!r}" for old, new in list(renamed.items())[:10]) + ".")
    return labels.replace(renamed)


def is_prose(column: pd.Series) -> bool:
    """Whether a column holds free text rather than numbers or categories."""
    values = column.dropna()[:2000]
    if pd.api.types.infer_dtype(values) != "string":
        return False
    return bool(values.nunique() > len(values) / 2 or values.str.count(r"\S+").mean() >= 3)


def _named(names: Iterable[Any], pattern: re.Pattern[str]) -> list[Any]:
    return [each for each in names if pattern.fullmatch(_plain(each))]


def _plain(name: Any) -> str:
    return re.sub(r"[\W_]", "", str(name)).casefold()
