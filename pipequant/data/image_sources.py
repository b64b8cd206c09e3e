"""Rows from a folder of classes or from a sheet that lists images, and new images to predict."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipequant.data import folders, listings
from pipequant.data.images import Scale
from pipequant.data.rows import BY_FOLDER, NO_GROUPS, Rows, texts
from pipequant.data.scanning import references
from pipequant.errors import PipequantError
from pipequant.notes import note


def from_folder(folder: Path, groups: Any) -> Rows:
    named = groups.casefold() if isinstance(groups, str) else None
    if named not in (None, NO_GROUPS, BY_FOLDER):
        raise PipequantError(
            f"The folder {folder} has no column {groups!r}. List paths, labels and groups in a CSV file, "
            f"or give each group a subfolder inside its class and pass --groups {BY_FOLDER}."
        )
    kind, files = folders.labelled_files(folder)
    paths, labels = [folder / each for each in files], [each.parts[0] for each in files]
    if groups is None or named == BY_FOLDER:
        groups = folders.subfolder_groups(files, asked=bool(named))
        named = BY_FOLDER if groups else None
    elif named:
        groups = None
    names = [each.as_posix() for each in files]
    if kind == "images":
        return Rows("images", references(paths), labels, groups, names, group_column=named)
    X = texts([folders.read_text(each) for each in paths])
    return Rows("text", X, labels, groups, names, group_column=named)


def from_listing(rows: Rows, paths: pd.Series, file: Path | None) -> Rows:
    """Fills in the images of a sheet whose labels, groups and split are in `rows` already."""
    rows.kind, rows.names = "images", list(map(str, paths))
    rows.X = references(listings.listed_images(paths, file))
    return rows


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
