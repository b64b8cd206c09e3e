"""Reads a test set, or rows to predict, by the recipe of the training data."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from decimal import Decimal
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from scipy import sparse

from pipequant.data import folders, listings
from pipequant.data.applying import apply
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
from pipequant.notes import logger
from pipequant.table.column_types import ColumnType

_SHEETS = (".csv", ".tsv", ".parquet", ".xlsx", ".xlsm", ".xls", ".ods")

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
    if source.files:
        _check_kind(source.name, source.kind, like)
    elif like.kind == "table" and source.kind != "table":
        frame = pd.DataFrame(_as_wide(source.X, like), columns=like.X.columns).infer_objects()
        source = Source(frame, source.y, as_features=True)
    new = apply(_recipe_for(source, like, labelled), source)
    if like.kind == "table" and source.sheet:
        _check_percentages(source.sheet, like)
        X = _respelled(new.X.set_axis(like.X.columns, axis=1), source.sheet, codes_of(like.X))
    else:
        X = _in_form(new.X, like)
    return replace(new, recipe=like.recipe, X=X, y=_labels_like(new, like) if labelled else new.y)


def _check_kind(name: object, kind: str, like: Dataset) -> None:
    if kind != like.kind:
        raise PipequantError(f"{name} holds {kind}, and the training data holds {like.kind}. Pass the same.")


def _in_form(X: Any, like: Dataset) -> Any:
    """Texts, images or a matrix, as `like` has them."""
    if like.kind == "images":
        return on_training_scale(X, next((image.scale for image in like.X if image.scale), None))
    return (
        texts(list(X))
        if like.kind == "text"
        else _as_wide(X.to_numpy() if hasattr(X, "columns") else X, like)
    )


def _as_wide(X: Any, like: Dataset) -> Any:
    """A matrix may still have the columns that `drop` or `groups` took out of the training one."""
    others = list(map(int, like.recipe.other_roles)) if like.kind == "array" else []
    if others and X.shape[1:] == (like.X.shape[1] + len(others),):
        return np.delete(X, others, axis=1)
    if X.shape[1:] != like.X.shape[1:]:
        raise PipequantError(
            f"The new data has the shape {X.shape}, and the training data {like.X.shape}. "
            "Pass rows with the same features."
        )
    return X


def _recipe_for(source: Source, like: Dataset, labelled: bool) -> DataRecipe:
    """The training recipe, for the columns that this source has and needs."""
    known, sheet, recipe = like.recipe, source.sheet, DataRecipe(source.kind)
    if labelled and (source.files or (like.kind == "images" and source.kind == "table")):
        recipe = replace(recipe, file_groups=known.file_groups, folder_depth=known.folder_depth)
    if sheet is None or source.kind != "table":
        return recipe
    if labelled:
        recipe = _with_labels(recipe, sheet, known, needs_targets=source.y is None and like.has_target)
    types = {name: known.types.get(name) or label_type(sheet, name, (), False) for name in recipe.other_roles}
    if like.kind == "table":
        return replace(
            recipe, types=types | {str(name): found for name, found in feature_types(like).items()}
        )
    taken = {*types, *known.other_roles} - {known.content}
    others = [name for name in sheet.names if name not in taken]
    if like.kind == "array":
        return replace(recipe, types=types | dict.fromkeys(others, ColumnType("number")))
    content = _content(sheet, others, like)
    return replace(recipe, kind=like.kind, content=content, types=types | {content: ColumnType("text")})


def _with_labels(recipe: DataRecipe, sheet: Sheet, known: DataRecipe, needs_targets: bool) -> DataRecipe:
    """With a test set's targets, and its groups and weights if it has any."""
    targets = (known.targets or find_targets(sheet, None)) if needs_targets else ()
    if lacking := [name for name in targets if not sheet.has(name)]:
        raise PipequantError(f"The test set has no column {lacking[0]!r}. To label its rows, use `predict`.")
    groups, weights = (name if sheet.has(name) else None for name in (known.groups, known.weights))
    return replace(recipe, targets=targets, groups=groups, weights=weights)


def _content(sheet: Sheet, names: list[str], like: Dataset) -> str:
    """The column of training's name, or else the only one that can hold the texts or images."""
    if sheet.has(like.recipe.content):
        return sheet.find(str(like.recipe.content))
    if like.kind == "images":
        names = list(filter(None, [listings.path_column(sheet.cells)]))
    if len(names) != 1:
        raise PipequantError(f"{sheet} must have one column of the {like.kind} to label. {sheet.listing}")
    return names[0]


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
    if like.y.dtype.kind == "U":
        return _spelled_like(new.y, like.y)
    wanted = ColumnType("truth" if like.y.dtype.kind == "b" else "number")
    return Sheet(pd.DataFrame({"y": new.y.ravel()})).read({"y": wanted}).to_numpy().reshape(new.y.shape)


def _spelled_like(labels: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Classes or groups as text, each spelled as the known one that it stands for: `p1` as `P1`, `7.0` as `007`."""
    words, places = np.unique(labels.astype(str), return_inverse=True)
    exact = set(known.astype(str).tolist())
    alike = {_meaning(word): word for word in sorted(exact)}
    spelled = [word if word in exact else alike.get(_meaning(word), word) for word in words.tolist()]
    return np.array(spelled)[places].reshape(labels.shape)


def _meaning(label: str) -> Decimal | str:
    key = label_key(label).casefold()
    return Decimal(key) if re.fullmatch(r"-?\d+(\.\d+)?", key) else key


def with_test_set(dataset: Dataset, test: Dataset) -> Dataset:
    """The dataset, and below it the rows of a test set that was read like it."""
    names = [f"test: {name}" for name in test.row_names]
    X, y = _stacked(dataset.X, test.X), np.concatenate([dataset.y, test.y])
    groups, weights, columns = dataset.groups, dataset.weights, dataset.columns
    if groups is not None:
        if test.groups is None:
            logger.warning("The test set names no groups, so its subjects are taken to be new ones.")
        further = names if test.groups is None else _spelled_like(test.groups, groups)
        groups = np.concatenate([groups.astype(str), further])
    if weights is not None:
        weights = np.r_[weights, np.ones(len(test)) if test.weights is None else test.weights]
    if columns is not None:
        columns = _stacked(columns, pd.DataFrame(index=names) if test.columns is None else test.columns)
    split = np.full(len(dataset), TRAIN) if dataset.split is None else dataset.split
    return replace(
        dataset,
        X=X,
        y=y,
        row_names=[*dataset.row_names, *names],
        groups=groups,
        weights=weights,
        split=np.r_[split, np.full(len(test), TEST)],
        columns=columns,
        pandas_y=None,
        fingerprint=f"{dataset.fingerprint}+{fingerprint(X, y, groups, weights)}",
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
        return (
            reduce(_stacked, parts),
            [name for own in names for name in own],
            list(sheets) if all(sheets) else [],
        )
    source = Source(new, as_features=not hasattr(new, "columns"))
    X = read_like(source, like, labelled=False).X
    return X, [f"row {row}" for row in range(X.shape[0])], [source.sheet] if source.sheet else []


def _as_rows(new: Any, like: Dataset) -> Any:
    """One path, text or image as a list of one, and records as a frame."""
    if isinstance(new, str) and (like.kind != "text" or os.path.exists(new)):
        return [Path(new)]
    is_pixels = isinstance(new, np.ndarray) and new.dtype.kind in "buif" and like.kind == "images"
    is_one_image = is_pixels and (new.ndim == 2 or (new.ndim == 3 and new.shape[2] <= 4))
    if is_one_image or isinstance(new, str | os.PathLike | Image.Image):
        return [new]
    if like.kind == "table" and isinstance(new, list) and all(isinstance(row, dict) for row in new):
        return pd.DataFrame(new)
    return list(new) if isinstance(new, tuple) else new


def _from_path(path: Path, like: Dataset, one_of_several: bool) -> tuple[Any, list[str], Sheet | None]:
    if not path.is_dir() and (like.kind in ("table", "array") or path.suffix.lower() in _SHEETS):
        source = Source(path, every_row=True)
        new = read_like(source, like, labelled=False)
        prefix = f"{path}, " if one_of_several and like.kind != "images" else ""
        return new.X, [prefix + name for name in new.row_names], source.sheet
    kind, files = (
        folders.files_in(path) if path.is_dir() else ("images" if is_image_path(path) else "text", [Path()])
    )
    _check_kind(path, kind, like)
    read = folders.contents(path, like.kind, files)
    return _in_form(list(read.values()), like), [str(path / file) for file in read], None
