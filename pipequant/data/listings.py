"""Finds the image files that a column of a sheet lists."""

import os
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from pipequant.data.dataset import PARTS
from pipequant.data.images import is_image_path
from pipequant.errors import PipequantError
from pipequant.notes import note

_DERIVED = re.compile(r"mask|seg|annot|label|truth|thumb|preview|(^|[\W_])gt($|[\W_])", re.IGNORECASE)
_GLANCE = 200


def path_columns(frame: pd.DataFrame) -> list[Any]:
    """The columns that list image files."""
    samples = {
        name: _written(column[:_GLANCE].dropna())
        for name, column in frame.select_dtypes(exclude="number").items()
    }
    return [name for name, cells in samples.items() if 2 * sum(map(is_image_path, cells)) > len(cells)]


def path_column(frame: pd.DataFrame) -> Any:
    """The column of the images themselves, and not of their masks or bare names; None if there is none."""
    found = path_columns(frame)
    found = [name for name in found if not _DERIVED.search(str(name))] or found
    if len(found) < 2:
        return next(iter(found), None)
    paths = {name: _written(frame[name].astype(object).fillna("")) for name in found}
    longest = max(found, key=lambda name: sum(map(len, paths[name])))
    if not all(all(map(str.endswith, paths[longest], written)) for written in paths.values()):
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

    paths = [on_disk(base / name) for name in names]
    if any(map(os.path.exists, paths)):
        return paths
    # The list was made on another machine, or it leaves out the one subfolder that holds the images.
    parts = [PurePosixPath(name).parts for name in names]
    starts = [(base, cut) for cut in range(1, _shared_folders(parts) + 1)]
    starts += [(base / name, 0) for name in sorted(os.listdir(base)) if os.path.isdir(base / name)]

    def located(folder: Path, cut: int, step: int = 1) -> list[Path]:
        return [on_disk(folder.joinpath(*path[cut:])) for path in parts[::step]]

    counts = {start: sum(map(os.path.exists, located(*start, 1 + len(parts) // _GLANCE))) for start in starts}
    fitting = [start for start, count in counts.items() if 0 < count == max(counts.values())]
    fitting = [start for start in fitting if not _DERIVED.search(start[0].name)] or fitting
    if len(fitting) != 1:
        places = [str(folder.joinpath(*parts[0][cut:])) for folder, cut in fitting]
        raise PipequantError(
            f"None of the images in the column {column.name!r} is where it says: {names[0]} "
            f"{'could be ' + ' or '.join(places) if places else 'does not exist'}. "
            f"Write their paths in full, or from the folder {base.resolve()}."
        )
    note(f"Looking for the listed images in {fitting[0][0]}.")
    return located(*fitting[0])


def below_classes(names: list[str], labels: list[str]) -> list[Path]:
    """The paths without the folders that all share, and those of their own class or part of a split."""
    parts = [PurePosixPath(name).parts for name in _written(names)]
    shared = _shared_folders(parts)
    return [
        Path(*(part for part in path[shared:] if part.casefold() not in (label.casefold(), *PARTS)))
        for path, label in zip(parts, labels, strict=True)
    ]


def _shared_folders(parts: list[tuple[str, ...]]) -> int:
    return len(os.path.commonprefix([path[:-1] for path in parts]))  # noqa: RUF071 (of parts)


def _written(column: Iterable[object]) -> list[str]:
    return [str(cell).strip().replace("\\", "/") for cell in column]


def _entries(folder: Path) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    with suppress(OSError, ValueError):
        for name in os.listdir(folder):
            found.setdefault(_folded(name), []).append(name)
    return found


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
