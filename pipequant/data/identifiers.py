"""The rules by which a column, or a part of the files' names, is taken for an id. docs/data.md states them.

Only a proof leaves a column out. A name or a pattern raises a question, and never answers it.
"""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

_ID_WORDS = frozenset({"id", "pid", "uid", "uuid", "nr", "identifier"})
_SUBJECT_WORDS = frozenset(
    {"subject", "subj", "patient", "participant", "person", "individual", "donor", "specimen", "animal"}
    | {"speaker", "respondent", "customer", "client", "user", "student", "folder"}
)
_NUMBER_WORDS = frozenset({"no", "num", "number", "code", "name"})
_CODE = r"[^\W\d]{0,12}[-_ #]?\d[\w-]{0,36}|[0-9a-fA-F-]{8,36}"
_PERIOD_OR_RANGE = r"(19|20)\d\d\W?([QHWMT]?\d\d?)?|[QH]\d\W?\d+|\d{1,3}[-_]\d{1,3}\D*|\d{1,3}\D+"
_YEARS = (1600, 2100)

MOST_CLASSES = 20
"""Beyond this, labels that read as numbers are a quantity."""
_FEWEST_NAMED = 3
FEWEST_SUBJECTS = 7
"""Enough for a test set and five folds."""
_FEWEST_BLOCKS = 15
_LEAST_REPEATED = 0.2
"""The share of rows that must repeat an earlier value, unless the column is named or coded like a subject."""
_FIXED = 0.95
_SIGNIFICANCE = 1e-4
_GLANCE, _OUTER_COLUMNS, _MEASUREMENTS = 2000, 40, 3


def candidates(frame: pd.DataFrame) -> pd.DataFrame:
    """The columns of text or whole numbers, without repeated rows. Of very many, the first and the last."""
    glance = frame.iloc[:: 1 + len(frame) // _GLANCE]
    is_number = np.array([dtype.kind in "iuf" for dtype in frame.dtypes], bool)
    numbers = glance.loc[:, is_number].to_numpy(float, na_value=np.nan)
    is_whole = (np.isnan(numbers) | ((numbers == numbers.round()) & np.isfinite(numbers))).all(axis=0)
    wanted = np.array([dtype.kind in "OU" for dtype in frame.dtypes], bool)
    wanted[is_number] = is_whole
    names = list(frame.columns[wanted])
    names = [
        name
        for name in names[:_OUTER_COLUMNS] + names[_OUTER_COLUMNS:][-_OUTER_COLUMNS:]
        if frame[name].dtype.kind in "iuf"
        or pd.api.types.infer_dtype(frame[name]) in ("string", "categorical")
    ]
    measured = list(frame.columns[is_number][~is_whole][:_MEASUREMENTS])
    is_first = ~frame.duplicated(measured + names) if names else np.ones(len(frame), bool)
    # A copy of a row repeats its number too. Where most rows repeat, they are no copies.
    return frame.loc[is_first, names] if is_first.mean() >= 0.5 else frame[names]


def repeats_target(frame: pd.DataFrame, y: np.ndarray) -> Iterator[str]:
    """The columns that equal the target, or that match its classes one to one."""
    classes = pd.factorize(y)[0]
    is_quantity = _is_quantity(y)
    # A few rows rule most columns out: those of one class must agree, and a quantity must be equal.
    rows = np.arange(min(16, len(y))) if is_quantity else np.flatnonzero(classes == 0)[:16]
    lists = [
        name for name in frame.columns[frame.dtypes == "object"] if any(map(np.ndim, frame[name].iloc[rows]))
    ]
    frame = frame.drop(columns=lists) if lists else frame
    glance = frame.iloc[rows].to_numpy(object, copy=True, na_value=None)
    wanted = y[rows, None].astype(object) if is_quantity else glance[0]
    for name in frame.columns[(glance == wanted).all(axis=0)]:
        cells = frame[name].to_numpy(object, copy=True, na_value=None)
        if (cells == y.astype(object) if is_quantity else pd.factorize(cells)[0] == classes).all():
            yield name


def numbers_the_rows(column: pd.Series, y: np.ndarray) -> bool:
    """Whether the values prove it: codes that never repeat, a count, or numbers too dense never to meet by chance."""
    values = column.dropna()
    if len(values) < max(_FEWEST_NAMED, 0.9 * len(column)):
        return False
    if values.dtype.kind not in "iuf":
        return values.is_unique and _are_codes(values)
    numbers = values.to_numpy(float)
    if not values.is_unique:  # files of one class each were stacked, with their row numbers
        labels = y[column.notna().to_numpy()]
        restarts, changes = np.diff(numbers) != 1, labels[1:] != labels[:-1]
        return bool(numbers[0] in (0, 1) and restarts.mean() < 0.1 and (restarts == changes).all())
    gaps = np.diff(np.sort(numbers))
    if _are_years(numbers) or np.gcd.reduce(gaps.astype(np.int64)) > 1:  # times, or an experiment's settings
        return False
    expected_repeats = (1 / gaps).sum() / 2  # as with birthdays
    return bool(np.exp(-expected_repeats) < _SIGNIFICANCE or (numbers.min() in (0, 1) and gaps.max() == 1))


def may_number_the_rows(column: pd.Series, y: np.ndarray) -> bool:
    """Whether unique whole numbers would leak, and are named like an id or rise down a file sorted by the target."""
    if column.dtype.kind not in "iuf" or not column.is_unique or not gives_target_away(column, y):
        return False
    target = pd.Series(y if y.dtype.kind == "f" else pd.factorize(y)[0])
    is_sorted = target.is_monotonic_increasing or target.is_monotonic_decreasing
    return _is_named(column.name) or (is_sorted and column.is_monotonic_increasing)


def gives_target_away(column: pd.Series, y: np.ndarray) -> bool:
    """Whether rows of neighbouring values have more alike targets than chance allows (von Neumann's ratio)."""
    order = np.argsort(pd.factorize(column, sort=True)[0], kind="stable")
    ranks = pd.Series(pd.factorize(y, sort=True)[0]).rank().to_numpy()[order]
    if not ranks.var():
        return False
    likeness = 1 - np.square(np.diff(ranks)).mean() / (2 * ranks.var())
    return bool(likeness > max(0.05, 3 / np.sqrt(len(ranks))))


def subjects(frame: pd.DataFrame, y: np.ndarray) -> list[tuple[str, str]]:
    """The columns whose values repeat and may name subjects, each with the reason. The likeliest comes first."""
    found, target = {}, pd.factorize(y)[0]
    n_classes = None if _is_quantity(y) else target.max() + 1
    for name, column in frame.items():
        is_filled = column.notna().to_numpy()
        values, labels = column[is_filled], target[is_filled]
        count = values.nunique()
        is_the_class = count == n_classes and np.array_equal(pd.factorize(values)[0], pd.factorize(labels)[0])
        if is_the_class or not _FEWEST_NAMED <= count < len(values):
            continue
        signs = {
            "is named like an id": _is_named(name),
            "holds codes": count >= FEWEST_SUBJECTS
            and (_numbers_blocks if values.dtype.kind in "iuf" else _are_codes)(values),
            "has one target within each value": _fixes_target(values, labels),
        }
        if reasons := [reason for reason, holds in signs.items() if holds]:
            found[str(name), " and ".join(reasons)] = (*signs.values(), -count)  # a patient holds its slides
    return sorted(found, key=found.__getitem__, reverse=True)


def _is_named(name: object) -> bool:
    """`Subject`, `patientID`, `PAT_ID` and `patient no` are; `patient_age` is not."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name))]
    stem = "".join(word for word in words if word not in _NUMBER_WORDS)
    return (
        stem.removesuffix("id") in _SUBJECT_WORDS
        or words[:1] == ["id"]
        or not _ID_WORDS.isdisjoint(words[-1:])
    )


def _are_codes(values: pd.Series) -> bool:
    """Whether texts are made around a number, as P-001 or a UUID is, and are no quarters, ranges or amounts."""
    texts = pd.Series(values.unique()[:_GLANCE]).astype(str)
    return bool(texts.str.fullmatch(_CODE).all() and not texts.str.fullmatch(_PERIOD_OR_RANGE).all())


def _numbers_blocks(values: pd.Series) -> bool:
    """Whether many runs of rows are numbered 1, 2, 3 and so on, as the subjects of a panel are."""
    numbers = values.to_numpy(float)
    steps = np.diff(numbers)
    return bool(numbers[0] in (0, 1) and np.isin(steps, (0, 1)).all() and steps.sum() >= _FEWEST_BLOCKS - 1)


def _fixes_target(values: pd.Series, y: np.ndarray) -> bool:
    """Whether a row nearly always has the target of the first row with its value, and chance would not do that."""
    codes, labels = pd.factorize(values)[0], pd.factorize(y)[0]
    count, repeats = codes.max() + 1, len(codes) - codes.max() - 1
    is_class = labels.max() + 1 < FEWEST_SUBJECTS
    if repeats < _LEAST_REPEATED * len(codes) or count < (labels.max() + 2 if is_class else FEWEST_SUBJECTS):
        return False
    if values.dtype.kind in "iuf" and np.count_nonzero(np.diff(codes)) >= count:  # not in blocks of rows
        changes = np.count_nonzero(np.diff(labels[np.argsort(values.to_numpy(float))]))
        if changes == labels.max() < count - 1:  # the target only bins a measurement
            return False
    firsts = np.unique(codes, return_index=True)[1]
    agreement = 1 - (labels != labels[firsts[codes]]).sum() / repeats
    chance = np.square(np.bincount(labels) / len(labels)).sum()
    return bool(agreement - chance >= _FIXED * (1 - chance) and chance**repeats < _SIGNIFICANCE)


def _is_quantity(y: np.ndarray) -> bool:
    """Also labels that hardly repeat, which any column may match one to one by chance."""
    count = len(pd.unique(y))
    return count > len(y) / 5 or (y.dtype.kind in "iuf" and (count > MOST_CLASSES or bool((y % 1).any())))


def _are_years(numbers: np.ndarray) -> bool:
    """Also days that are written as 20231231."""
    return any(
        _YEARS[0] * scale <= numbers.min() and numbers.max() <= _YEARS[1] * scale
        for scale in (1, 100, 10_000)
    )
