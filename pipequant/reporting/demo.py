"""`demo`: the whole method in small, on images that scikit-learn ships."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from pipequant.notes import note
from pipequant.reporting.report import report
from pipequant.searching.replay import replay
from pipequant.studies.grid import grid
from pipequant.table.table import Table

_IMAGES_PER_DIGIT = 40
_FULL_INK = 16


@dataclass(frozen=True)
class Demo:
    """What the demo made."""

    images: Path
    table: Table
    runs: Table
    """Random search and SMAC, replayed on the table."""
    report: Path


def demo(out: str | os.PathLike[str] = "pipequant-demo", *, jobs: int = -1, force: bool = False) -> Demo:
    """Run a small pipeline on handwritten digits through a grid, two replayed searches and a report.

    All files go to the folder `out`. A second run keeps the table, unless `force` starts it afresh.
    """
    folder = Path(out).expanduser()
    images = _write_digits(folder / "digits")
    note(f"1/3 Filling the grid on {10 * _IMAGES_PER_DIGIT} handwritten digits.")
    table = grid("demo", images, jobs=jobs, out=folder / "digits.parquet", force=force)
    note("2/3 Replaying random search and SMAC.")
    runs = replay(table, ["random", "smac"], jobs=jobs, out=folder / "runs.parquet", force=force)
    note("3/3 Writing the report.")
    page = report(
        table, images, out=folder / "report.html", searchers=["random", "smac"], jobs=jobs, force=force
    )
    return Demo(images, table, runs, page)


def _write_digits(folder: Path) -> Path:
    """One folder of PNG files per digit, as a user's own images would be laid out."""
    digits = load_digits()
    for digit in digits.target_names:
        (folder / str(digit)).mkdir(parents=True, exist_ok=True)
        for row in np.flatnonzero(digits.target == digit)[:_IMAGES_PER_DIGIT]:
            pixels = np.round(digits.images[row] * 255 / _FULL_INK).astype(np.uint8)
            Image.fromarray(pixels).save(folder / str(digit) / f"{row:04}.png")
    return folder
