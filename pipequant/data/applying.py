"""Reads a source by a recipe. It decides nothing, and so serves training rows, test rows and new rows alike."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipequant.data import listings
from pipequant.data.dataset import Dataset, per_row, texts
from pipequant.data.file_groups import groups_of
from pipequant.data.fingerprints import fingerprint
from pipequant.data.recipe import DataRecipe
from pipequant.data.scanning import listed, references
from pipequant.data.sources import Source
from pipequant.errors import PipequantError
from pipequant.table.column_types import ColumnType


def apply(recipe: DataRecipe, source: Source, groups: Any = None, weights: Any = None) -> Dataset:
    """`groups` and `weights` count if they are a value per row. A column's name has gone into the recipe."""
    sheet = source.sheet
    rows, y = labelled_rows(recipe, source)
    names, inner = row_names(recipe, source, rows, y)
    columns = None
    if sheet and source.kind == "table":
        others = {name: found for name, found in recipe.types.items() if name not in recipe.targets}
        columns = (sheet.read(others, rows) if recipe.types else sheet.cells).reset_index(drop=True)
    groups, weights = _given(groups, rows, "groups"), _given(weights, rows, "sample_weight")
    if sheet and recipe.groups:
        groups = sheet.labels(recipe.groups, recipe.types.get(recipe.groups))[rows].infer_objects()
    elif recipe.file_groups:  # a new file in whose name the pattern finds nothing is a group of its own
        found = groups_of(recipe.file_groups, recipe.folder_depth, names, inner)
        groups = [group or name for group, name in zip(found, names, strict=True)]
    if sheet and recipe.weights:
        weights = sheet.values(recipe.weights, recipe.types.get(recipe.weights, ColumnType("other")), rows)
    X = _features(recipe, source, rows)
    is_pandas = isinstance(source.y, pd.Series | pd.DataFrame) and source.y.ndim == y.ndim
    return Dataset(
        source.name,
        recipe,
        X,
        complete(y, names, "target"),
        names,
        identical_rows(recipe, X),
        groups=None if groups is None else complete(np.asarray(groups), names, "group"),
        weights=None if weights is None else _checked_weights(weights, names),
        split=_split(recipe, source, rows),
        columns=columns,
        pandas_y=source.y if is_pandas else None,
        is_parsed=sheet is not None and sheet.parses(recipe.feature_types),
    )


def labelled_rows(recipe: DataRecipe, source: Source) -> tuple[np.ndarray, np.ndarray]:
    """Which rows count, and their labels. A sheet's rows need a target, and a group if there are any."""
    sheet, rows = source.sheet, np.ones(len(source), bool)
    if sheet is None or source.X is not None:
        return rows, source.given_labels()
    named = [*recipe.targets, recipe.groups] if recipe.groups else recipe.targets
    labels = pd.DataFrame({name: sheet.labels(name, recipe.types[name]) for name in named}, sheet.cells.index)
    rows = labels.notna().all(axis=1).to_numpy()
    y = labels.loc[rows, list(recipe.targets)].infer_objects().to_numpy()
    return rows, per_row(y, len(y), "y")


def row_names(
    recipe: DataRecipe, source: Source, rows: np.ndarray, y: np.ndarray
) -> tuple[list[str], list[Path]]:
    """Each row's name and, if it is a file, its path below the folder of its class."""
    if source.files:
        return [entry.file.as_posix() for entry in source.files], [entry.inner for entry in source.files]
    if source.sheet and recipe.kind == "images" and recipe.content:
        names = list(map(str, source.sheet.column(recipe.content)[rows]))
        return names, listings.below_classes(names, list(map(str, y)))
    if source.kind == "images":
        return [image.path or f"row {row}" for row, image in enumerate(source.X)], []
    first = 1 if source.sheet and source.sheet.file else 0
    return [f"row {row}" for row in (np.flatnonzero(rows) + first).tolist()], []


def _features(recipe: DataRecipe, source: Source, rows: np.ndarray) -> Any:
    sheet = source.sheet
    if sheet is None:
        return source.X
    if recipe.content:
        column = sheet.values(recipe.content, recipe.types[recipe.content], rows)
        return (
            texts(column) if recipe.kind == "text" else references(listings.listed_images(column, sheet.file))
        )
    if recipe.types:
        return sheet.read(recipe.feature_types, rows).rename(columns=sheet.names)
    if others := [sheet.names[name] for name in recipe.other_roles]:
        return (
            source.X.drop(columns=others) if source.kind == "table" else np.delete(source.X, others, axis=1)
        )
    return source.X


def _split(recipe: DataRecipe, source: Source, rows: np.ndarray) -> np.ndarray | None:
    if source.sheet and recipe.split:
        return source.sheet.parts(recipe.split).to_numpy(str)[rows]
    return np.array([entry.part for entry in source.files]) if source.files and source.files[0].part else None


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
    if missing.any():
        lacking = [names[row] for row in np.unique(np.nonzero(missing)[0])]
        raise PipequantError(f"The {what} is missing or infinite. Fill in or remove:{listed(lacking)}")
    if values.dtype == object:
        values = pd.Series(values.ravel()).infer_objects().to_numpy().reshape(values.shape)
    return values.astype(str) if values.dtype == object else values


def identical_rows(recipe: DataRecipe, X: Any) -> np.ndarray:
    """`Dataset.duplicates`."""
    if recipe.kind == "images":
        return pd.factorize(np.array([image.digest for image in X], object))[0]
    if recipe.kind == "array" and X.ndim > 2:
        return pd.factorize(np.array(list(map(fingerprint, X)), object))[0]
    return np.arange(X.shape[0])
