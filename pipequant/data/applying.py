"""Reads a source by a recipe. It decides nothing, and so serves training rows, test rows and new rows alike."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipequant.data import listings
from pipequant.data.dataset import Dataset, per_row, texts
from pipequant.data.file_groups import groups_of
from pipequant.data.recipe import DataRecipe
from pipequant.data.scanning import listed, references
from pipequant.data.sources import Source
from pipequant.errors import PipequantError
from pipequant.table.column_types import ColumnType


def apply(recipe: DataRecipe, source: Source, groups: Any = None, weights: Any = None) -> Dataset:
    """`groups` and `weights` count if they are a value per row. A column's name has gone into the recipe."""
    sheet, rows = source.sheet, labelled_rows(recipe, source)
    dataset = without_features(recipe, source, rows)
    names, split = dataset.row_names, np.array([entry.part for entry in source.files.values() if entry.part])
    groups, weights = _given(groups, rows, "groups"), _given(weights, rows, "sample_weight")
    if sheet and recipe.groups:
        groups = sheet.labels(recipe.groups, recipe.types.get(recipe.groups))[rows].infer_objects()
    elif recipe.file_groups:  # a new file in whose name the pattern finds nothing is a group of its own
        found = groups_of(recipe.file_groups, recipe.folder_depth, names, inner_paths(dataset, source))
        groups = [group or name for group, name in zip(found, names, strict=True)]
    if sheet and recipe.weights:
        weights = sheet.values(recipe.weights, recipe.types.get(recipe.weights, ColumnType("other")), rows)
    if sheet and recipe.split:
        split = sheet.parts(recipe.split).to_numpy(str)[rows]
    return replace(
        dataset,
        X=_features(recipe, source, rows),
        groups=None if groups is None else complete(np.asarray(groups), names, "group"),
        weights=None if weights is None else _checked_weights(weights, names),
        split=split if len(split) else None,
        is_parsed=sheet is not None and sheet.parses(recipe.feature_types),
    )


def labelled_rows(recipe: DataRecipe, source: Source) -> np.ndarray:
    """Which rows count. Those of a sheet that holds its own labels need a target, and a group if there are any."""
    rows = np.ones(len(source), bool)
    if source.sheet and source.X is None:
        for name in filter(None, [*recipe.targets, recipe.groups]):
            rows &= source.sheet.labels(name, recipe.types[name]).notna().to_numpy()
    return rows


def without_features(recipe: DataRecipe, source: Source, rows: np.ndarray) -> Dataset:
    """The targets, the rows' names and the other columns: all that inspection looks at."""
    sheet, y, columns = source.sheet, source.y, None
    if sheet and recipe.targets:
        y = pd.DataFrame({name: sheet.labels(name, recipe.types[name])[rows] for name in recipe.targets})
        y = y.infer_objects()
    if sheet and source.kind == "table":
        others = {name: found for name, found in recipe.types.items() if name not in recipe.targets}
        columns = (sheet.read(others, rows) if recipe.types else sheet.cells).reset_index(drop=True)
    names = _row_names(recipe, source, rows)
    y = np.empty((len(names), 0)) if y is None else complete(per_row(y, len(names), "y"), names, "target")
    given = source.y if isinstance(source.y, pd.Series | pd.DataFrame) and source.y.ndim == y.ndim else None
    return Dataset(source.name, recipe, None, y, names, columns=columns, pandas_y=given)


def _row_names(recipe: DataRecipe, source: Source, rows: np.ndarray) -> list[str]:
    if source.files:
        return [file.as_posix() for file in source.files]
    if source.sheet and recipe.kind == "images" and recipe.content:
        return list(map(str, source.sheet.column(recipe.content)[rows]))
    if source.kind == "images":
        return [image.path or f"row {row}" for row, image in enumerate(source.X)]
    first = 1 if source.sheet and source.sheet.file else 0
    return [f"row {row}" for row in (np.flatnonzero(rows) + first).tolist()]


def inner_paths(dataset: Dataset, source: Source) -> list[Path]:
    """If the rows are files, each one's path below the folder of its class."""
    if dataset.kind == "images" and dataset.recipe.content:
        return listings.below_classes(dataset.row_names, list(map(str, dataset.y)))
    return [entry.inner for entry in source.files.values()]


def _features(recipe: DataRecipe, source: Source, rows: np.ndarray) -> Any:
    X, sheet = source.X, source.sheet
    if sheet and recipe.content:
        column = sheet.values(recipe.content, recipe.types[recipe.content], rows)
        return (
            texts(column) if recipe.kind == "text" else references(listings.listed_images(column, sheet.file))
        )
    if sheet and recipe.types:
        return sheet.read(recipe.feature_types, rows).rename(columns=sheet.names)
    if sheet and (others := [sheet.names[name] for name in recipe.other_roles]):
        return X.drop(columns=others) if source.kind == "table" else np.delete(X, others, axis=1)
    return X


def _given(values: Any, rows: np.ndarray, what: str) -> np.ndarray | None:
    return None if values is None or isinstance(values, str) else per_row(values, len(rows), what)[rows]


def _checked_weights(values: Any, names: Sequence[str]) -> np.ndarray:
    weights = pd.to_numeric(pd.Series(values), errors="coerce").to_numpy(float, na_value=np.nan)
    if bad := [names[row] for row in np.flatnonzero(~np.isfinite(weights) | (weights < 0)).tolist()]:
        raise PipequantError(f"A sample weight must be a number of 0 or more. Mend:{listed(bad)}")
    return weights


def complete(values: np.ndarray, names: Sequence[str], what: str) -> np.ndarray:
    """Labels of one plain type, none missing."""
    missing = ~np.isfinite(values) if values.dtype.kind == "f" else pd.isna(values)
    if lacking := [names[row] for row in np.unique(np.nonzero(missing)[0])]:
        raise PipequantError(f"The {what} is missing or infinite. Fill in or remove:{listed(lacking)}")
    if values.dtype == object:
        values = pd.Series(values.ravel()).infer_objects().to_numpy().reshape(values.shape)
    return values.astype(str) if values.dtype == object else values
