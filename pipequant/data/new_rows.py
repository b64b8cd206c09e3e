"""Reads a test set, or rows to predict, by the recipe of the training data."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from scipy import sparse

from pipequant.data import folders, listings
from pipequant.data.applying import apply, complete, identical_rows
from pipequant.data.columns import Sheet, declared_type, is_text
from pipequant.data.dataset import TEST, TRAIN, Dataset, texts
from pipequant.data.fingerprints import fingerprint
from pipequant.data.images import is_image_path
from pipequant.data.inspection import find_targets, label_type
from pipequant.data.labels import label_key
from pipequant.data.recipe import DataRecipe
from pipequant.data.scanning import on_training_scale
from pipequant.data.sources import Source, existing
from pipequant.errors import PipequantError
from pipequant.table.column_types import ColumnType

_SHEETS = (".csv", ".tsv", ".parquet", ".xlsx", ".xlsm", ".xls", ".ods")
_TEXT = ColumnType("text")

Codes = dict[Any, dict[str, str]]
"""By column of text, the training spelling of each value that pandas would read as a number: `7` for `007`."""


def feature_types(like: Dataset) -> dict[Any, ColumnType]:
    """Of a table. One that came with its own `y` was not parsed, and nor are its new rows."""
    return {
        name: like.recipe.types.get(str(name)) or declared_type(column) for name, column in like.X.items()
    }


def codes_of(frame: pd.DataFrame) -> Codes:
    codes = {name: _numbered(column.dropna().unique()) for name, column in frame.items() if is_text(column)}
    return {name: spellings for name, spellings in codes.items() if spellings}


def _numbered(words: Iterable[str]) -> dict[str, str]:
    numbers = pd.to_numeric(pd.Series(list(words), list(words), object), errors="coerce").dropna()
    return {
        str(float(number)).removesuffix(".0"): word
        for word, number in numbers.drop_duplicates(keep=False).items()
    }


def read_features(sheet: Sheet, types: Mapping[Any, ColumnType], codes: Codes) -> pd.DataFrame:
    return _respelled(sheet.read(types), sheet, codes)


def _respelled(features: pd.DataFrame, sheet: Sheet, codes: Codes) -> pd.DataFrame:
    for name, spellings in codes.items():
        if name in features and sheet.column(str(name)).dtype.kind in "iuf":
            features[name] = features[name].replace(spellings)
    return features


def read_like(source: Source, like: Dataset, labelled: bool) -> Dataset:
    """New rows have no say in how they are read."""
    if like.kind == "table" and source.kind != "table" and not source.files:
        _check_shape(source.X, like)
        source = Source(
            pd.DataFrame(source.X, columns=like.X.columns).infer_objects(), source.y, as_features=True
        )
    if source.files and source.kind != like.kind:
        raise PipequantError(
            f"{source.name} holds {source.kind}, and {like.name} holds {like.kind}. Test on the same."
        )
    if like.kind == "array" and like.recipe.other_roles and source.kind == "array":
        source = Source(_without_other_roles(source.X, like), source.y, as_features=True)
    new = apply(_recipe_for(source, like, labelled), source)
    X = new.X
    if like.kind == "table" and source.sheet:
        _check_percentages(source.sheet, like)
        X = _respelled(X.set_axis(like.X.columns, axis=1), source.sheet, codes_of(like.X))
    elif like.kind == "text":
        X = texts(list(X))
    elif like.kind == "images":
        X = on_training_scale(X, like.scale)
    else:
        X = X.to_numpy() if isinstance(X, pd.DataFrame) else X
        _check_shape(X, like)
    return replace(new, recipe=like.recipe, X=X, y=_labels_like(new, like) if labelled else new.y)


def _recipe_for(source: Source, like: Dataset, labelled: bool) -> DataRecipe:
    """The training recipe, for the columns that this source has and needs."""
    sheet = source.sheet
    recipe = _with_labels(source, like) if labelled else DataRecipe(source.kind)
    if sheet is None or source.kind != "table":
        return recipe
    types = {
        name: like.recipe.types.get(name) or label_type(sheet, name, (), False) for name in recipe.other_roles
    }
    if like.kind == "table":
        return replace(
            recipe, types=types | {str(name): found for name, found in feature_types(like).items()}
        )
    taken = {*types, *like.recipe.other_roles} - {like.recipe.content}
    others = [name for name in sheet.names if name not in taken]
    if like.kind == "array":
        return replace(recipe, types=types | dict.fromkeys(others, ColumnType("number")))
    content = _content(sheet, others, like)
    return replace(recipe, kind=like.kind, content=content, types=types | {content: _TEXT})


def _with_labels(source: Source, like: Dataset) -> DataRecipe:
    """Where a test set has its targets, and its groups and weights if it has any."""
    known, sheet, recipe = like.recipe, source.sheet, DataRecipe(source.kind)
    if source.files or (like.kind == "images" and sheet):
        recipe = replace(recipe, file_groups=known.file_groups, folder_depth=known.folder_depth)
    if sheet is None or source.kind != "table":
        return recipe
    if source.y is None and like.has_target:
        if lacking := [name for name in known.targets if not sheet.has(name)]:
            raise PipequantError(
                f"The test set has no column {lacking[0]!r}. To label rows that have none, use `predict`."
            )
        recipe = replace(recipe, targets=known.targets or find_targets(sheet, None))
    groups, weights = (name if sheet.has(name) else None for name in (known.groups, known.weights))
    return replace(recipe, groups=groups, weights=weights)


def _content(sheet: Sheet, names: list[str], like: Dataset) -> str:
    if like.kind == "images":
        if (name := listings.path_column(sheet.cells)) is None:
            raise PipequantError(f"No column of {sheet} lists image files. Add one, or pass the images.")
        return str(name)
    if len(names) > 1 and like.recipe.content is None:
        raise PipequantError(f"There are {len(names)} columns in {sheet}. Keep only that of the texts.")
    return names[0] if len(names) == 1 else sheet.find(like.recipe.content or "text")


def _without_other_roles(X: Any, like: Dataset) -> Any:
    """A matrix may still have the columns that `drop` or `groups` took out of the training one."""
    others = list(map(int, like.recipe.other_roles))
    return np.delete(X, others, axis=1) if X.shape[1:] == (like.X.shape[1] + len(others),) else X


def _check_shape(X: Any, like: Dataset) -> None:
    if X.shape[1:] != like.X.shape[1:]:
        raise PipequantError(
            f"The new data has the shape {X.shape}, and the training data {like.X.shape}. "
            "Pass rows with the same features."
        )


def _check_percentages(sheet: Sheet, like: Dataset) -> None:
    """A spreadsheet turns 45% into 0.45."""
    for name in [name for name, found in like.recipe.feature_types.items() if found.unit == "%"]:
        largest = pd.to_numeric(sheet.column(name).astype(object), errors="coerce").abs().max()
        if 0 < largest <= 1 < like.X[name].abs().max():
            raise PipequantError(
                f"The column {name!r} held percentages in training, and in {sheet} it has {largest:g}, which may "
                "be a fraction. Write these cells with their % sign."
            )


def _labels_like(new: Dataset, like: Dataset) -> np.ndarray:
    """Labels in the type and the spelling that they have in training."""
    if new.y.shape[1:] != like.y.shape[1:]:
        raise PipequantError(
            f"The test set's y has the shape {new.y.shape}, and the training data's {like.y.shape}."
        )
    sheet = Sheet(pd.DataFrame({"y": new.y.ravel()}))
    if like.y.dtype.kind != "U":
        labels = sheet.read({"y": ColumnType("truth" if like.y.dtype.kind == "b" else "number")})["y"]
        return labels.to_numpy().reshape(new.y.shape)
    classes = np.unique(like.y).tolist()
    known = _numbered(classes) | {label_key(label).casefold(): label for label in classes}
    labels = sheet.read({"y": _TEXT})["y"]
    labels = labels.where(
        labels.isin(classes), labels.map(lambda label: known.get(label_key(label).casefold(), label))
    )
    return complete(labels.to_numpy(object).reshape(new.y.shape), new.row_names, "target")


def with_test_set(dataset: Dataset, test: Dataset) -> Dataset:
    """The dataset, and below it the rows of a test set that was read like it."""
    names = [f"test: {name}" for name in test.row_names]
    X, y = _stacked(dataset.X, test.X), np.concatenate([dataset.y, test.y])
    groups, weights, columns = dataset.groups, dataset.weights, dataset.columns
    if groups is not None:
        groups = np.concatenate(
            [groups.astype(str), np.asarray(names if test.groups is None else test.groups, str)]
        )
    if weights is not None:
        weights = np.r_[weights, np.ones(len(test)) if test.weights is None else test.weights]
    if columns is not None:
        columns = _stacked(columns, pd.DataFrame(index=names) if test.columns is None else test.columns)
    split = np.full(len(dataset), TRAIN) if dataset.split is None else dataset.split
    return Dataset(
        dataset.name,
        dataset.recipe,
        X,
        y,
        [*dataset.row_names, *names],
        identical_rows(dataset.recipe, X),
        groups,
        weights,
        np.r_[split, np.full(len(test), TEST)],
        columns,
        fingerprint=f"{dataset.fingerprint}+{fingerprint(X, y, groups, weights)}",
        source_digest=dataset.source_digest,
    )


def _stacked(first: Any, second: Any) -> Any:
    if isinstance(first, pd.DataFrame):
        both = pd.concat([first, second.reindex(columns=first.columns)], ignore_index=True)
        lost = [name for name, dtype in first.dtypes.items() if dtype == "category" != both[name].dtype]
        return both.astype(dict.fromkeys(lost, "category"))
    if sparse.issparse(first):
        return sparse.vstack([first, type(first)(second)], "csr")
    return np.concatenate([first, second.toarray() if sparse.issparse(second) else second])


def load_unlabelled(new: Any, like: Dataset) -> tuple[Any, list[str], list[Sheet]]:
    """X, its rows' names, and any sheets that they came from.

    `new` is files or folders, or objects as `like` was made from.
    """
    new = _as_rows(new, like)
    path_types = os.PathLike if like.kind == "text" else str | os.PathLike
    if isinstance(new, list) and new and all(isinstance(row, path_types) for row in new):
        parts, names, sheets = zip(
            *(_from_path(existing(path), like, len(new) > 1) for path in new), strict=True
        )
        return reduce(_stacked, parts), list(chain(*names)), list(sheets) if all(sheets) else []
    source = Source(new, as_features=not hasattr(new, "columns"))
    X = read_like(source, like, labelled=False).X
    return X, [f"row {row}" for row in range(X.shape[0])], [source.sheet] if source.sheet else []


def _as_rows(new: Any, like: Dataset) -> Any:
    """One path, text or image as a list of one, and records as a frame."""
    if isinstance(new, str) and (like.kind != "text" or os.path.exists(new)):
        return [Path(new)]
    if isinstance(new, str | os.PathLike | Image.Image) or (like.kind == "images" and _is_one_image(new)):
        return [new]
    if like.kind == "table" and isinstance(new, dict | pd.Series):
        return pd.DataFrame([dict(new)])
    if like.kind == "table" and isinstance(new, list) and all(isinstance(row, dict) for row in new):
        return pd.DataFrame(new)
    return list(new) if isinstance(new, tuple) else new


def _is_one_image(new: Any) -> bool:
    """Whether an array is height × width, or that with channels, and not a stack of images."""
    is_pixels = isinstance(new, np.ndarray) and new.dtype.kind in "buif"
    return is_pixels and (new.ndim == 2 or (new.ndim == 3 and new.shape[2] <= 4))


def _from_path(path: Path, like: Dataset, one_of_several: bool) -> tuple[Any, list[str], Sheet | None]:
    if not path.is_dir() and (like.kind in ("table", "array") or path.suffix.lower() in _SHEETS):
        source = Source(path, every_row=True)
        new = read_like(source, like, labelled=False)
        prefix = f"{path}, " if one_of_several and like.kind != "images" else ""
        return new.X, [prefix + name for name in new.row_names], source.sheet
    kind, files = (
        folders.files_in(path) if path.is_dir() else ("images" if is_image_path(path) else "text", [Path()])
    )
    if kind != like.kind:
        raise PipequantError(
            f"{path} holds {kind}, and the training data holds {like.kind}. Pass new {like.kind}."
        )
    paths = [path / file for file in files]
    X = (
        on_training_scale(paths, like.scale)
        if kind == "images"
        else texts(list(map(folders.read_text, paths)))
    )
    return X, list(map(str, paths)), None
