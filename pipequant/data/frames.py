"""Rows from a table: which columns are the target, the groups, the weights, the split and the features."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from pipequant.data import columns, image_sources, leaks, listings
from pipequant.data.images import is_image_path
from pipequant.data.labels import read_labels, tidy_labels
from pipequant.data.rows import NO_GROUPS, PARTS, TRAIN, Reading, Rows, per_row, texts
from pipequant.data.values import is_text
from pipequant.errors import PipequantError, Question
from pipequant.notes import note
from pipequant.table.cells import typed

USUAL_TARGETS = ("target", "label", "labels", "class", "y")


@dataclass(frozen=True)
class Sheet:
    frame: pd.DataFrame
    file: Path | None = None
    decimal: str | None = "."
    is_typed: bool = True
    """False for a file of cells, whose labels and groups are still text as it was written."""

    def __str__(self) -> str:
        return str(self.file or "the frame")

    def labels(self, name: Any, reading: Reading) -> pd.Series:
        column = self.frame[name]
        if not reading.format_1:
            column = column.mask(column.isin(reading.missing)) if reading.missing else column
            return read_labels(column, str(self), self.decimal, from_sheet=not self.is_typed)
        return tidy_labels(self.typed(name), format_1=True)

    def typed(self, name: Any) -> pd.Series:
        column = self.frame[name]
        if self.is_typed or not is_text(column):
            return column
        return typed(pl.Series(str(name), column, pl.String), self.decimal).to_pandas().set_axis(column.index)


def from_frame(sheet: Sheet, reading: Reading) -> Rows:
    """A table that holds its own labels."""
    rows, X = labelled_rows(sheet, reading)
    kept = columns.find_columns(X, reading.keep, "column to keep")
    if not reading.format_1:
        X, rows.split = without_split(X, kept)
    y = np.asarray(rows.y)
    if (images := listings.path_column(X)) is not None:
        if reading.groups is None:
            others = X.drop(columns=[*listings.path_columns(X), *kept])
            _take_groups(rows, X, leaks.groups_beside_images(others, y))
        return image_sources.from_listing(rows, X[images], sheet.file)
    if rows.groups is None and rows.group_column not in (None, NO_GROUPS):
        columns.find_column(X, rows.group_column, "group column")
    # Digits that a file left as text were spoilt by a row that is now left out.
    codes = sheet.is_typed or len(X) == len(sheet.frame)
    X, types = columns.typed_features(X, kept, reading, str(sheet), sheet.decimal or ".", codes=codes)
    if not reading.format_1:
        dated = [each for each in X.columns if types[each].kind == "date"]
        kept = [
            each
            for each in X.columns
            if each in (*kept, *dated) or types[each].is_measure or each not in sheet.frame
        ]
        leaks.mention_drift(X[dated], y)
        left_out, subjects = leaks.leaking_columns(
            X, y, rows.target, kept, grouped=reading.groups is not None
        )
        X = _take_groups(rows, X.drop(columns=left_out), subjects)
    rows.X, rows.types = X.reset_index(drop=True), {name: types[name] for name in X.columns}
    if X.shape[1] == 1 and columns.is_prose(X.iloc[:, 0]):
        rows.kind, rows.X, rows.text_column = "text", texts(X.iloc[:, 0]), str(X.columns[0])
    return rows


def labelled_rows(sheet: Sheet, reading: Reading) -> tuple[Rows, pd.DataFrame]:
    """The rows that have a target, still without `X`, and the columns that the user gave no other role."""
    frame = sheet.frame
    if not frame.columns.is_unique:
        raise PipequantError(
            f"Two columns are named {frame.columns[frame.columns.duplicated()][0]!r}. Rename one."
        )
    if sheet.file and (headless := [each for each in listings.path_columns(frame) if is_image_path(each)]):
        raise PipequantError(
            f"{sheet} starts with the image {headless[0]}. Add a header row, such as: file,label"
        )
    targets = _targets(sheet, reading)
    target = ",".join(map(str, targets)) or None
    y = pd.DataFrame({name: sheet.labels(name, reading) for name in targets}, frame.index)
    has_target = y.notna().all(axis=1).to_numpy()
    if not has_target.any():
        raise PipequantError(
            f"The column {target!r} of {sheet} is empty. Name the one with the labels with --target."
        )
    if not has_target.all():
        note(f"Left out {(~has_target).sum():,} of {len(y):,} rows, which have no {target!r}.")
    if isinstance(reading.groups, str) and columns.plain(reading.groups) in map(columns.plain, targets):
        raise PipequantError(f"The column {target!r} can't be both the target and the groups. Name another.")
    X = frame.drop(columns=targets)
    usual = [name for name in X.columns if columns.plain(name) in USUAL_TARGETS]
    X = columns.with_columns(X, {name: sheet.typed(name) for name in usual})
    if columns.has_column(X, reading.groups):
        name = columns.find_column(X, reading.groups, "group column")
        X = columns.with_columns(X, {name: sheet.labels(name, reading)})
        # A row of unknown group may belong on either side of a split.
        if 0 < (unknown := (has_target & X[name].isna()).sum()) <= has_target.sum() / 10:
            note(f"Left out {unknown:,} of {len(y):,} rows, which have no {name!r}.")
            has_target = has_target & X[name].notna().to_numpy()
    names = [f"row {row}" for row in (np.flatnonzero(has_target) + bool(sheet.file)).tolist()]
    rows = Rows("table", None, y[has_target].infer_objects().to_numpy(), names=names, target=target)
    rows.y, rows.columns = per_row(rows.y, len(names), "y"), X[has_target].reset_index(drop=True)
    X = take_roles(rows, X, reading, len(X))
    rows.groups, rows.weights = (
        None if each is None else each[has_target] for each in (rows.groups, rows.weights)
    )
    return rows, X[has_target]


def take_roles(rows: Rows, X: Any, reading: Reading, count: int) -> Any:
    """Gives `rows` the groups and weights that the user names. Returns X without those and the dropped columns."""
    groups, weights = reading.groups, reading.sample_weight
    if columns.has_column(X, groups):
        X = _take_groups(rows, X, columns.find_column(X, groups, "group column"))
    elif isinstance(groups, str):
        rows.group_column = NO_GROUPS if groups.casefold() == NO_GROUPS else groups
    elif groups is not None:
        rows.groups = per_row(groups, count, "groups")
    named = [*reading.drop, *reading.keep, *([weights] if isinstance(weights, str) else [])]
    if named and not isinstance(X, pd.DataFrame):
        raise PipequantError(
            f"The data has no column {named[0]!r}. Only a sheet or a frame has named columns."
        )
    if isinstance(weights, str):
        name = columns.find_column(X, weights, "column of weights")
        rows.weight_column, weights, X = str(name), X[name], X.drop(columns=name)
    rows.weights = None if weights is None else per_row(weights, count, "sample_weight")
    return X.drop(columns=columns.find_columns(X, reading.drop, "column to drop")) if reading.drop else X


def _take_groups(rows: Rows, X: pd.DataFrame, name: Any) -> pd.DataFrame:
    if name is None:
        return X
    rows.groups, rows.group_column = tidy_labels(X[name]).to_numpy(), str(name)
    return X.drop(columns=name)


def without_split(X: pd.DataFrame, kept: list[Any]) -> tuple[pd.DataFrame, np.ndarray | None]:
    """A column is the user's split if it says `train` in some rows, and `valid` or `test` in the others."""
    found = {}
    for name in [name for name, kind in X.dtypes.items() if kind.kind == "O" and name not in kept]:
        if is_text(X[name][:100]) and _parts(X[name][:100]).count():
            parts = _parts(X[name])
            if parts.nunique() > 1 and (parts == TRAIN).any() and parts.count() >= 0.9 * len(parts):
                found[name] = parts
    if not found:
        return X, None
    names = list(map(str, found))
    if len(found) > 1:
        ways = [
            (f"To split by {each!r}", {"drop": [other for other in names if other != each]}) for each in names
        ]
        raise Question(
            f"The columns {', '.join(map(repr, names))} each divide the rows into parts.", ways[:2]
        )
    [(name, parts)] = found.items()
    if parts.hasnans:
        row = parts.isna().to_numpy().argmax()
        raise Question(
            f"The column {name!r} splits the rows, but row {X.index[row] + 1} has {X[name].iloc[row]!r}. "
            "Write train, valid or test there.",
            [("To let pipequant split the rows", {"drop": names})],
        )
    note(f"The column {name!r} is taken as your own split; --drop lets pipequant split the rows.")
    return X.drop(columns=name), parts.to_numpy(str)


def _parts(column: pd.Series) -> pd.Series:
    return column.astype("str").str.lower().str.replace(r"[\s_-]|set$", "", regex=True).map(PARTS)


def _targets(sheet: Sheet, reading: Reading) -> list[Any]:
    frame, target = sheet.frame, reading.target
    if target is not None:
        is_headless = list(frame.columns) == [f"column_{each + 1}" for each in range(frame.shape[1])]
        if is_headless and not columns.has_column(frame, str(target).split(",")[0]):
            raise PipequantError(
                f"{sheet} has no header row, so its columns are column_1 to column_{frame.shape[1]}. "
                "Name one of those with --target, or add a header."
            )
        is_several = isinstance(target, str) and "," in target and not columns.has_column(frame, target)
        return columns.find_columns(frame, target.split(",") if is_several else [target], "target column")
    if not reading.labelled:
        return []
    usual = [each for each in frame.columns if columns.plain(each) in USUAL_TARGETS]
    if not usual and frame.shape[1] == 2 and (paths := listings.path_column(frame)) is not None:
        usual = [each for each in frame.columns if each != paths]
    if len(usual) != 1:
        raise PipequantError(
            f"Name the column of {sheet} to predict with --target COLUMN (in Python, target=, or y= for "
            f"labels that lie apart). Its columns: {', '.join(map(str, frame.columns[:30]))}."
        )
    note(f"Predicting the column {usual[0]!r}; --target names another.")
    return usual
