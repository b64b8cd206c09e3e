"""Finds the image files that a column of a sheet lists."""

import os
import unicodedata
from collections.abc import Iterable
from functools import cache
from pathlib import Path, PurePosixPath

import pandas as pd

from pipequant.data.dataset import PARTS
from pipequant.data.images import is_image_path
from pipequant.errors import PipequantError, Question
from pipequant.notes import note

_GLANCE = 200


def path_column(frame: pd.DataFrame) -> str | None:
    """The column that lists image files, if there is one."""
    samples = frame.head(_GLANCE).select_dtypes(exclude="number")
    found = [
        str(name)
        for name, cells in samples.items()
        if 2 * sum(map(is_image_path, _written(cells))) > cells.count()
    ]
    if len(found) > 1:
        ways = [(f"To learn from {name!r}", {"drop": sorted({*found} - {name})}) for name in found]
        raise Question(f"The columns {', '.join(map(repr, found))} all list images.", ways)
    return next(iter(found), None)


def listed_images(column: pd.Series, file: Path | None) -> list[Path]:
    """The files of a column. In a sheet, a relative path starts from the sheet's folder."""
    base, names = file.parent if file else Path(), _written(column)

    @cache
    def entries(folder: Path) -> dict[str, str]:
        return {_folded(name): name for name in os.listdir(folder)} if os.path.isdir(folder) else {}

    def on_disk(path: Path) -> Path:
        """Windows and macOS ignore letter case, and the latter stores accents apart from their letters."""
        if os.path.exists(path) or path == path.parent:
            return path
        folder = on_disk(path.parent)
        return folder / entries(folder).get(_folded(path.name), path.name)

    paths = [on_disk(base / name) for name in names]
    if any(map(os.path.exists, paths)):
        return paths
    # The list was made on another machine, or it leaves out the one subfolder that holds the images.
    parts = [PurePosixPath(name).parts for name in names]
    starts = [(base, cut) for cut in range(1, _shared_folders(parts) + 1)]
    starts += [(base / name, 0) for name in sorted(os.listdir(base)) if os.access(base / name, os.R_OK)]

    def located(folder: Path, cut: int, step: int = 1) -> list[Path]:
        return [on_disk(folder.joinpath(*path[cut:])) for path in parts[::step]]

    counts = {start: sum(map(os.path.exists, located(*start, 1 + len(parts) // _GLANCE))) for start in starts}
    fitting = [start for start, count in counts.items() if 0 < count == max(counts.values())]
    if len(fitting) != 1:
        places = [str(folder.joinpath(*parts[0][cut:])) for folder, cut in fitting]
        raise PipequantError(
            f"None of the images in the column {column.name!r} is where it says: {names[0]} "
            f"{'could be ' + ' or '.join(places) if places else 'does not exist'}. "
            f"Write their paths in full, or from the folder {base.resolve()}."
        )
    note(f"Looking for the listed images in {fitting[0][0]}.")
    return located(*fitting[0])


def below_classes(names: Iterable[str], labels: list[str]) -> list[Path]:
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


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
