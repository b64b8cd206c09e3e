"""What a report is made of: figures, listings and text, in sections."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from pipequant.errors import PipequantError
from pipequant.reporting.drawings import ROWS, Drawing, styled
from pipequant.table.writing import replacing

_FORMATS = ("svg", "png", "pdf")
_WIDTH = 560


@dataclass(frozen=True, repr=False)
class Figure:
    """One chart. It shows in a notebook, and `save` writes it as SVG, PNG or PDF."""

    name: str
    title: str
    reading: str
    """How to read it."""
    query: str
    """The Python that gives its numbers, with the open table as `table`."""
    frame: pl.DataFrame
    """The rows drawn. In a report, the reader's pick narrows them by their columns `dataset` and `path`."""
    drawing: Drawing
    sql: str | None = None
    """The same in SQL, for `pipequant sql`, where SQL alone gives the numbers."""
    least_width: int = 280
    most_width: int = 2000
    wide: bool = False
    empty: str = "Nothing to draw for this choice."

    def narrowed(self, dataset: str | None, path: str | None) -> Figure:
        """The figure for one pick. No dataset stands for the mean over all."""
        picks = {"dataset": dataset, "path": path}
        kept = [pl.col(name).eq_missing(value) for name, value in picks.items() if name in self.frame.columns]
        title = f"{self.title} on {path}" if "path" in self.frame.columns else self.title
        return replace(self, title=title, frame=self.frame.filter(True, *kept))

    @property
    def chart(self) -> Any:
        """The Altair chart with its data, to restyle or to combine with others."""
        size = (
            {"columns": 3}
            if hasattr(self.drawing, "spec")
            else {"width": min(max(_WIDTH, self.least_width), self.most_width)}
        )
        rows = {ROWS: json.loads(self.frame.write_json())}
        return styled(self.drawing.properties(title=self.title, datasets=rows, **size))

    def save(self, file: str | os.PathLike[str]) -> None:
        """Write the chart in the format that the file's ending names."""
        ending = Path(file).suffix.lower().removeprefix(".")
        if ending not in _FORMATS:
            raise PipequantError(f"Can't tell a format from {str(file)!r}. End it in .svg, .png or .pdf.")
        with replacing(file) as scratch:
            self.chart.save(scratch, format=ending, scale_factor=2 if ending == "png" else 1)

    def _repr_svg_(self) -> str:
        # Altair's own display fetches its script from the web, which fails offline.
        from vl_convert import vegalite_to_svg

        return vegalite_to_svg(self.chart.to_dict())

    def __repr__(self) -> str:
        return f"<pipequant figure {self.name}: {self.title}>"


@dataclass(frozen=True)
class Listing:
    """A frame shown as a table. A column of bytes holds PNG images."""

    title: str
    frame: pl.DataFrame
    reading: str = ""
    rows_shown: int = 12
    wide: bool = True


@dataclass(frozen=True)
class Text:
    """Sentences. The `style` is `plain`, `points`, `ranked` (numbered points) or `needs` (why something is absent)."""

    sentences: Sequence[str]
    title: str = ""
    style: str = "plain"


@dataclass(frozen=True)
class Facts:
    """Nested names and values."""

    title: str
    facts: dict[str, Any]


Block = Figure | Listing | Text | Facts


def needs(*sentences: str) -> Text:
    return Text(sentences, style="needs")


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    blocks: Sequence[Block] = ()
    by_dataset: dict[str, Sequence[Block]] = field(default_factory=dict)
    """Blocks that show only while their dataset does."""
    covers: Sequence[str | None] | None = None
    """The picks that it has figures for, if not all. For any other it shows the first of these."""
    findings: Sequence[str] = ()
    """What it adds to the sentences at the top."""
