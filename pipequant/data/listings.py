"""Finds the image files that a column of a sheet lists."""

import os
import re
import unicodedata
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from pipequant.data.images import is_image_path
from pipequant.errors import PipequantError
from pipequant.notes import note

_DERIVED = re.compile(r"mask|seg|annot|label|truth|thumb|preview|(^|[\W_])gt($|[\W_])", re.IGNORECASE)


def path_columns(frame: pd.DataFrame) -> list[Any]:
    """The columns that list image files."""
    samples = {
        name: _written(each.dropna()[:50]) for name, each in frame.select_dtypes(exclude="number").items()
    }
    return [name for name, each in samples.items() if 2 * sum(map(is_image_path, each)) > len(each)]


def path_column(frame: pd.DataFrame) -> Any:
    """The column of the images themselves, and not of their masks or bare names; None if there is none."""
    found = path_columns(frame)
    found = [each for each in found if not _DERIVED.search(str(each))] or found
    if len(found) < 2:
        return next(iter(found), None)
    paths = {name: _written(frame[name].astype(object).fillna("")) for name in found}
    longest = max(found, key=lambda name: sum(map(len, paths[name])))
    if not all(all(map(str.endswith, paths[longest], each)) for each in paths.values()):
        raise PipequantError(
            f"The columns {', '.join(map(repr, found))} all list images. Keep only the one to learn from."
        )
    return longest


def listed_images(column: pd.Series, file: Path | None) -> list[Path]:
    """The files of a column. In a sheet, a relative path starts from the sheet's folder."""
    if column.isna().any():
        row = int(column.isna().to_numpy().argmax()) + 1
        raise PipequantError(
            f"Row {row} has no image in the column {column.name!r}. Fill it in or remove it."
        )
    base, names = file.parent if file else Path(), _written(column)
    entries = cache(_entries)

    def on_disk(path: Path) -> Path:
        """Windows and macOS ignore letter case, and the latter stores accents apart from their letters."""
        if os.path.exists(path) or path == path.parent:
            return path
        folder = on_disk(path.parent)
        alike = entries(folder).get(_folded(path.name), [])
        return folder / (alike[0] if len(alike) == 1 else path.name)

    paths = [on_disk(base / each) for each in names]
    if any(map(os.path.exists, paths)):
        return paths
    # The list was made on another machine, or it leaves out the one subfolder that holds the images.
    parts = [PurePosixPath(each).parts for each in names]
    shared = len(os.path.commonprefix([each[:-1] for each in parts]))  # noqa: RUF071 (of parts)
    starts = [(base, cut) for cut in range(1, shared + 1)]
    starts += [(base / each, 0) for each in sorted(os.listdir(base)) if os.path.isdir(base / each)]
    fitting = [
        (folder, cut)
        for folder, cut in starts
        if all(os.path.exists(on_disk(folder.joinpath(*each[cut:]))) for each in parts)
    ]
    fitting = [each for each in fitting if not _DERIVED.search(each[0].name)] or fitting
    if len(fitting) != 1:
        places = [str(folder.joinpath(*parts[0][cut:])) for folder, cut in fitting]
        raise PipequantError(
            f"None of the images in the column {column.name!r} is where it says: {names[0]} "
            f"{'could be ' + ' or '.join(places) if places else 'does not exist'}. "
            f"Write their paths in full, or from the folder {base.resolve()}."
        )
    [(folder, cut)] = fitting
    paths = [on_disk(folder.joinpath(*each[cut:])) for each in parts]
    note(f"Found {names[0]} at {paths[0]}, and the other listed images likewise.")
    return paths


def _written(column: pd.Series) -> list[str]:
    return [str(each).strip().replace("\\", "/") for each in column]


def _entries(folder: Path) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    with suppress(OSError, ValueError):
        for name in os.listdir(folder):
            found.setdefault(_folded(name), []).append(name)
    return found


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
