"""What a report is made of: figures, listings and text, in sections."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from pipequant.errors import PipequantError
from pipequant.reporting.drawings import LINE_HEIGHT, ROWS, WIDE_LABELS, Drawing, row_height, styled, wrap
from pipequant.table.writing import replacing

PATH = "⟨path⟩"
"""In a figure's query, this stands for the picked path."""
VIEW = "⟨view⟩"
"""And this for what the figure's own picker names."""
_FORMATS = ("svg", "png", "pdf")
_WIDTH = 720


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
    empty: str = ""
    """What to say if the reader's pick leaves no rows. Without it, the figure is then hidden."""
    views: Mapping[str, str] = field(default_factory=dict)
    """The values of the column `view`, for the reader to pick from, each with what it puts into the query."""
    mean: str = ""
    """What follows `query` to take the mean over datasets."""
    scope: str = ""
    """The dataset, rows and metric that it is about."""

    def wrapped(self, columns: int) -> dict[str, str]:
        """The labels of its rows that are longer than this, each in several lines."""
        if "label" not in self.frame.columns or not row_height(self.drawing):
            return {}
        longer = (label for label in self.frame["label"].unique().drop_nulls() if len(label) > columns)
        return {label: wrap(label, columns) for label in longer}

    @property
    def chart(self) -> Any:
        """The Altair chart with its data, to restyle or to combine with others."""
        size: dict[str, Any] = {"width": min(max(_WIDTH, self.least_width), self.most_width)}
        frame = self.frame
        if wrapped := self.wrapped(WIDE_LABELS):
            lines = max(label.count("\n") + 1 for label in wrapped.values())
            size["height"] = {
                "step": max(row_height(self.drawing), LINE_HEIGHT * (lines + 1)),
                "for": "position",
            }
            frame = frame.with_columns(pl.col("label").replace(wrapped))
        title = {"text": self.title, "subtitle": self.scope} if self.scope else self.title
        size = {"columns": 3} if hasattr(self.drawing, "spec") else size
        return styled(
            self.drawing.properties(title=title, datasets={ROWS: json.loads(frame.write_json())}, **size)
        )

    def save(self, file: str | os.PathLike[str]) -> None:
        """Write the chart in the format that the file's ending names."""
        ending = Path(file).suffix.lower().removeprefix(".")
        if ending not in _FORMATS:
            raise PipequantError(f"Can't tell a format from {str(file)!r}. End it in .svg, .png or .pdf.")
        with replacing(file) as scratch:
            self.chart.save(scratch, format=ending, scale_factor=2 if ending == "png" else 1)

    def svg(self) -> str:
        from vl_convert import vegalite_to_svg

        return vegalite_to_svg(self.chart.to_dict())

    _repr_svg_ = svg  # Altair's own display fetches its script from the web, which fails offline.

    def __repr__(self) -> str:
        return f"<pipequant figure {self.name}: {self.title}>"


@dataclass(frozen=True)
class Listing:
    """A frame shown as a table or, if its column `thumbnail` holds PNG images, as a gallery."""

    title: str
    frame: pl.DataFrame
    reading: str = ""
    rows_shown: int = 12
    searchable: bool = False
    """Whether the page holds all rows, to search and sort."""


@dataclass(frozen=True)
class Text:
    """Sentences. The `style` is `points`, `ranked` (numbered points), `needs` (why something is absent), or a class."""

    sentences: Sequence[str]
    title: str = ""
    style: str = "plain"
    codes: Sequence[str | None] = ()
    """For each ranked point, the lines that apply it."""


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
    by_dataset: Mapping[str | None, Sequence[Block]] = field(default_factory=dict)
    """Blocks that show, ahead of the others, only while their dataset is picked. None stands for the mean."""
    covers: Sequence[str | None] | None = None
    """The picks that it has anything for, if not all. For any other it says so."""

    @property
    def all_blocks(self) -> list[Block]:
        return [*self.blocks, *(block for own in self.by_dataset.values() for block in own)]


def path_literals(path: str) -> dict[str, str]:
    """What stands for `PATH`, in each language."""
    return {"python": repr(path), "sql": "'" + path.replace("'", "''") + "'"}
