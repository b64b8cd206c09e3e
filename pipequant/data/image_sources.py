"""Rows from a folder of classes or from a sheet that lists images, and new images to predict."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipequant.data import folders, listings
from pipequant.data.file_groups import file_groups
from pipequant.data.images import Scale
from pipequant.data.rows import PARTS, Rows, texts
from pipequant.data.scanning import references
from pipequant.errors import PipequantError
from pipequant.notes import note


def from_folder(folder: Path, groups: Any, format_1: bool = False) -> Rows:
    kind, files = folders.labelled_files(folder, format_1)
    paths = [folder / each.file for each in files]
    rows = Rows("text", None, [each.label for each in files], names=[each.file.as_posix() for each in files])
    if kind == "images":
        rows.kind, rows.X = "images", references(paths)
    else:
        rows.X = texts([folders.read_text(each) for each in paths])
    if files[0].part:
        rows.split = [each.part for each in files]
    if groups is None or isinstance(groups, str):
        rows.groups, rows.group_column = file_groups(rows, [each.inner for each in files], groups)
    else:
        rows.groups = groups
    return rows


def from_listing(rows: Rows, paths: pd.Series, file: Path | None) -> Rows:
    """Fills in the images of a sheet whose labels, groups and split are in `rows` already."""
    rows.kind, rows.names = "images", list(map(str, paths))
    listed = listings.listed_images(paths, file)
    rows.X = references(listed)
    if rows.groups is None:
        inner = _below_classes(listed, list(map(str, rows.y)))
        rows.groups, rows.group_column = file_groups(rows, inner, rows.group_column)
    return rows


def _below_classes(paths: list[Path], labels: list[str]) -> list[Path]:
    """The paths without the folders that all share, and those of their own class or part of a split."""
    shared = len(os.path.commonprefix([each.parts[:-1] for each in paths]))  # noqa: RUF071 (of parts)
    return [
        Path(*(each for each in path.parts[shared:] if each.casefold() not in (label.casefold(), *PARTS)))
        for path, label in zip(paths, labels, strict=True)
    ]


def is_one_image(new: Any) -> bool:
    """Whether an array is height × width, or that with channels, and not a stack of images."""
    is_pixels = isinstance(new, np.ndarray) and new.dtype.kind in "buif"
    return is_pixels and (new.ndim == 2 or (new.ndim == 3 and new.shape[2] <= 4))


def on_training_scale(X: Any, scale: Scale | None) -> np.ndarray:
    images = references(X, scale)
    deep = [each for each in images if each.extremes]
    if deep and scale is None:
        raise PipequantError(
            f"{deep[0]} is deeper than 8 bits and no training image is, so nothing says how to scale it. "
            "Convert it to 8 bits as the training images were."
        )
    if beyond := [
        each for each in deep if each.extremes[0] < each.scale[0] or each.extremes[1] > each.scale[1]
    ]:
        low, high = beyond[0].scale
        note(
            f"{len(beyond)} image(s), like {beyond[0]}, are clipped to the training scale, {low:g} to {high:g}."
        )
    return images
