"""Puts the rules of `identifiers` to a dataset's columns and file names, and checks its order in time."""

from pathlib import Path

import numpy as np
import pandas as pd

from pipequant.data import file_groups, identifiers
from pipequant.data.dataset import Dataset
from pipequant.data.recipe import NO_GROUPS, DataRecipe, Options
from pipequant.data.sources import Source
from pipequant.errors import Question
from pipequant.notes import note

_WAYS_SHOWN = 3
_IN_ORDER = 0.95
"""The rank correlation of dates with their rows' numbers, from which they count as sorted."""
NUMBERS_THE_ROWS = "it only numbers the rows"


def columns_to_leave_out(
    dataset: Dataset, source: Source, options: Options, inner: list[Path]
) -> dict[str, str]:
    """Why each of them is proved useless or leaking. Raises `Question` where a column or the files' paths may be."""
    recipe, left_out = dataset.recipe, {}
    y = dataset.y.reshape(len(dataset), -1)[:, 0] if dataset.has_target else np.zeros(len(dataset))
    columns = source.sheet.cells if source.sheet and dataset.columns is None else dataset.columns
    columns = pd.DataFrame(columns, pd.RangeIndex(len(y)), copy=False)
    columns.columns = columns.columns.map(str)
    if options.time_order:
        _check_time_order(columns, recipe)
    if settled := columns.columns.intersection(
        [*recipe.other_roles - {recipe.content}, *recipe.keep]
    ).tolist():
        columns = columns.drop(columns=settled)
    suspects = identifiers.candidates(columns).drop(columns=[recipe.content], errors="ignore")
    if recipe.kind != "images" and columns.shape[1] > 1:  # an only feature is meant as one
        left_out = _left_out(columns, suspects, y, may_change=source.X is None)
    if not options.time_order:  # a forecast is scored on the later rows of the same subjects
        _mention_drift(_dates(columns), y)
        if options.groups is None:
            _ask_about_subjects(suspects.drop(columns=left_out, errors="ignore"), y, "The column {!r}")
            if inner:
                paths = file_groups.as_columns(dataset.row_names, inner)
                _ask_about_subjects(paths, y, "A part of the files' paths")
    return left_out


def _left_out(
    columns: pd.DataFrame, suspects: pd.DataFrame, y: np.ndarray, may_change: bool
) -> dict[str, str]:
    """Features that came with their own `y` never change unasked, so there a proof only raises the question."""
    reasons = dict.fromkeys(identifiers.repeats_target(columns, y), "it repeats the target")
    doubts = {} if may_change else dict(reasons)
    for name, column in suspects.drop(columns=list(reasons), errors="ignore").items():
        labels = y[column.index]
        if columns.shape[1] - len(reasons) == 1:
            break
        if identifiers.numbers_the_rows(column, labels):
            reasons[name] = NUMBERS_THE_ROWS
            if not may_change and (not column.is_unique or identifiers.gives_target_away(column, labels)):
                doubts[name] = "it numbers the rows, and the target follows it"
        elif identifiers.may_number_the_rows(column, labels):
            doubts[name] = "no value repeats, and the target follows it"
    if doubts:
        raise Question(
            " ".join(f"The column {name!r} may give the target away: {why}." for name, why in doubts.items()),
            [
                ("To leave that out", {"drop": list(doubts)}),
                ("If it is a real feature", {"keep": list(doubts)}),
            ],
        )
    return reasons if may_change else {}


def _ask_about_subjects(suspects: pd.DataFrame, y: np.ndarray, what: str) -> None:
    if not (found := identifiers.subjects(suspects, y[suspects.index])):
        return
    repeated = {
        name: suspects[name].dropna().loc[pd.Series.duplicated].iloc[0] for name, _ in found[:_WAYS_SHOWN]
    }
    ways = [
        (
            f"To keep the rows of each of {suspects[name].nunique():,} values, like {example}, together",
            {"groups": name},
        )
        for name, example in repeated.items()
    ]
    name, reason = found[0]
    raise Question(
        f"{what.format(name)} may name subjects, such as patients or specimens: it repeats, and it {reason}. "
        "A model that is scored on subjects that it was trained on looks better than it is.",
        [*ways, ("If those are no subjects, or new data will have the same ones", {"groups": NO_GROUPS})],
    )


def _dates(columns: pd.DataFrame) -> pd.DataFrame:
    return columns.loc[:, [dtype.kind == "M" for dtype in columns.dtypes]]


def _check_time_order(columns: pd.DataFrame, recipe: DataRecipe) -> None:
    """Some column of dates must rise. One that the user has settled is heeded only if it plainly falls."""
    dates = _dates(columns)
    places = pd.Series(range(len(dates)), dtype=float)
    trends = {name: column.rank().corr(places) for name, column in dates.items() if column.nunique() > 1}
    if any(trend >= _IN_ORDER for trend in trends.values()):
        return
    for name, trend in sorted(trends.items(), key=lambda pair: pair[1]):
        if name not in recipe.keep and (trend <= -_IN_ORDER or name not in recipe.drop):
            order = "run from new to old" if trend <= -_IN_ORDER else "are not sorted"
            raise Question(
                f"By {name!r}, the rows {order}, so a split in time order would train on the future. "
                "Sort them from old to new.",
                [("If that column is not the time of its row", {"keep": [name]})],
            )


def _mention_drift(dates: pd.DataFrame, y: np.ndarray) -> None:
    """Random folds ask a model to fill gaps in a series, which is easier than to forecast it."""
    for name, column in dates.items():
        if identifiers.gives_target_away(column, y):
            note(
                f"The target drifts with {name!r}. Random folds show how well it is predicted within these dates. "
                "To score forecasts, sort the rows by date and use --time-order."
            )
            return
