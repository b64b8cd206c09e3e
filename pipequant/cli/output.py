"""Prints frames as text, CSV, JSON or Markdown."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from textwrap import TextWrapper, indent
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

_WIDTH = 110
# A spreadsheet runs a cell that starts with one of these as a formula, unless the cell is a number.
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_MARKUP = r"[\\|*`<\[&~]|\b_|_\b"


def emit(frame: pl.DataFrame, style: str, text: Callable[[], str] | None = None) -> None:
    """Print `frame` in the `--format` asked for; `text` words the text format, by default as a table."""
    if style == "csv":
        sys.stdout.write(as_csv(frame))
    elif style == "json":
        print(frame.write_json())
    elif style == "markdown":
        print(as_text(frame, markdown=True))
    else:
        print(text() if text else as_text(frame))


def as_text(frame: pl.DataFrame, digits: int = 4, *, markdown: bool = False) -> str:
    """Aligned columns, with floats to `digits` significant figures and NULL as a blank."""
    import polars as pl

    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:.0f}" if 10**digits <= abs(value) < 1e12 else f"{value:.{digits}g}"
        text = "" if value is None else str(value)
        return re.sub(_MARKUP, r"\\\g<0>", " ".join(text.split())) if markdown else text

    shown = pl.DataFrame(
        {cell(column.name): list(map(cell, column.to_list())) for column in frame}, orient="col"
    )
    with pl.Config(
        tbl_formatting="ASCII_MARKDOWN" if markdown else "NOTHING",
        tbl_rows=-1,
        tbl_cols=-1,
        tbl_width_chars=-1,
        fmt_str_lengths=10_000,
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
    ):
        return "\n".join(line.rstrip() for line in str(shown).splitlines())


def wrapped(*paragraphs: str, label: str = "") -> str:
    """Paragraphs that fit a screen, each from a new line. With a `label`, they hang beside it."""
    wrapper = TextWrapper(_WIDTH - len(label), break_long_words=False, break_on_hyphens=False)
    wrapper.subsequent_indent = "  " if len(paragraphs) > 1 else ""
    return label + indent("\n".join(map(wrapper.fill, paragraphs)), " " * len(label))[len(label) :]


def page(*blocks: str) -> str:
    """With a blank line between those that are not empty."""
    return "\n\n".join(filter(None, blocks))


def titled(title: str, frame: pl.DataFrame, digits: int = 3, most: int | None = None) -> str:
    """A table's first `most` rows under its title, less its empty columns; nothing if all are empty."""
    shown = frame[:most]
    filled = [column for column in shown if column.count()]
    more = f"\n ... and {len(frame) - len(shown):,} more" if len(shown) < len(frame) else ""
    return f"{title}\n{as_text(shown.select(filled), digits)}{more}" if filled else ""


def with_interval(rows: pl.DataFrame, name: str) -> pl.Series:
    """A figure with its interval in the same cell, where three columns for each would not fit a screen."""
    import polars as pl

    from pipequant.analysis.wording import spanned

    if f"{name}_low" not in rows.columns:
        return rows[name]
    figures = rows.select(name, f"{name}_low", f"{name}_high").iter_rows()
    cells = [
        None if value is None else spanned(value, low, high, "[{:.3g}, {:.3g}]")
        for value, low, high in figures
    ]
    return pl.Series(name, cells, pl.String)


def as_csv(frame: pl.DataFrame) -> str:
    """CSV in which text that a spreadsheet would run as a formula starts with an apostrophe."""
    import polars as pl

    def defused(column: pl.Series) -> pl.Series:
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration, pl.Object):
            column = pl.Series(
                [None if cell is None else str(cell) for cell in column.to_list()], dtype=pl.String
            )
        if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return column
        column = column.cast(pl.String)
        return ("'" + column).zip_with(column.str.contains(_FORMULA) & ~column.str.contains(_NUMBER), column)

    names = defused(pl.Series(frame.columns, dtype=pl.String))
    return pl.DataFrame(
        [defused(column).alias(name) for column, name in zip(frame, names, strict=True)]
    ).write_csv()
