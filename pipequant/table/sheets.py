"""Reads CSV, TSV, Markdown, Excel and Parquet files as people, Windows and spreadsheets save them."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from pipequant.errors import PipequantError, unknown
from pipequant.notes import note
from pipequant.table.cells import typed
from pipequant.table.delimited import read_delimited
from pipequant.table.headers import HEAD_ROWS, NUMBER, find_header
from pipequant.table.markdown import has_table, read_markdown
from pipequant.table.text import check_size, read_text

MAX_WORKBOOK_BYTES = 200 << 20

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
_AVERAGE = re.compile(r"(Average|Avg\.?|Mean|AVERAGE|AVG|MEAN):?")
_UNIT = re.compile(r"[(\[]\D.{0,10}[)\]]|[-%]")
_UNNAMED = re.compile(r"(Unnamed: \d+(\.\d+)?)?", re.IGNORECASE)


class Sheet(NamedTuple):
    frame: pl.DataFrame
    decimal: str | None
    """The decimal mark that the file shows, for numbers such as `1,234`; None if it leaves that open."""


def read_cells(
    path: str | os.PathLike[str], *, sheet: str | None = None, header: bool = False, every_row: bool = False
) -> Sheet:
    """The cells of a file as they are written, so that `1` and `1.0` or `007` survive. Parquet keeps its types.

    The file's kind is told by its content. Titles above the header, empty rows, padding and an unnamed column of
    row numbers are left out, and text is in Unicode's composed form (NFC). A blank cell is NULL.

    `sheet` names a workbook's sheet (by default the largest), or a Markdown table by its heading or number.
    A first row that holds measurements is data, and the columns are then `column_1` and so on, unless `header`
    vouches for it. `every_row` keeps empty rows between filled ones, and a last row of totals.
    """
    file = Path(path)
    if not file.is_file():
        raise PipequantError(f"{file} is {'a folder' if file.is_dir() else 'missing'}. Name a table's file.")
    with file.open("rb") as opened:
        magic = opened.read(4)
    if magic == b"PAR1":
        found = Sheet(_read_parquet(file), ".")
    else:
        names, body, decimal = (_read_workbook if magic in _WORKBOOKS else _read_text)(file, sheet, header)
        found = Sheet(_named(names, _tidy(names, body, file, every_row), file), decimal)
    if found.frame.is_empty():
        raise PipequantError(f"{file} has a header but no rows. Export it again.")
    return found


def _read_text(file: Path, sheet: str | None, header: bool) -> tuple[list[str], pl.DataFrame, str | None]:
    content = read_text(file)
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if content.startswith(b"```"):
        content = content.partition(b"\n")[2].rstrip().removesuffix(b"```")
    if has_table(content):
        return *read_markdown(content, file, sheet), "."
    return read_delimited(content, file, header)


def _first_line(problem: Exception) -> str:
    return str(problem).strip().partition("\n")[0][:160]


def _read_parquet(file: Path) -> pl.DataFrame:
    try:
        return pl.read_parquet(file, glob=False).drop("__index_level_0__", strict=False)
    except pl.exceptions.PolarsError as problem:
        raise PipequantError(
            f"{file} is a damaged or cut-off Parquet file ({_first_line(problem)}). Copy or export it again."
        ) from problem


def _read_workbook(file: Path, sheet: str | None, header: bool) -> tuple[list[str], pl.DataFrame, str]:
    import fastexcel

    check_size(file, MAX_WORKBOOK_BYTES)
    try:
        book = fastexcel.read_excel(file.read_bytes())
        if sheet is not None and sheet not in book.sheet_names:
            raise PipequantError(f"{file}: {unknown('sheet', sheet, book.sheet_names)}")
        sheets = {
            name: book.load_sheet(name, header_row=None, dtypes="string")
            for name in ([sheet] if sheet else book.sheet_names)
        }
        name = max(sheets, key=lambda name: sheets[name].height * sheets[name].width)
        words = sheets[name].to_polars()
        if words.height < 2:
            raise PipequantError(f"{file} has no sheet with a header and rows. Export it again.")
        numbers = book.load_sheet(name, header_row=None, dtypes="float").to_polars()
    except fastexcel.FastExcelError as problem:
        raise PipequantError(
            f"{file} is damaged, locked by a password, or no workbook ({_first_line(problem)}). "
            "Save it again as .xlsx or CSV."
        ) from problem
    if sheet is None and len(book.sheet_names) > 1:
        note(f"Reading sheet {name!r}, of {len(book.sheet_names)} in {file.name}.")
    # As text, fastexcel rounds a number to nine decimals, so fractions come from the second reading.
    exact = pl.DataFrame(
        [
            number.cast(pl.String).zip_with(
                (number != word.cast(pl.Float64, strict=False)).fill_null(False), word
            )
            for word, number in zip(words, numbers, strict=True)
        ]
    )
    head = [[(cell or "").strip() for cell in row] for row in exact.head(HEAD_ROWS).rows()]
    names, start = find_header(head, file, header)
    return names, exact.slice(start), "."


def _without_units(body: pl.DataFrame, file: Path) -> pl.DataFrame:
    """Without a row of units, such as `[s]` or `-`, at the top."""
    if body.height < 2:
        return body
    first, second = ([cell for cell in body.row(row) if cell is not None] for row in (0, 1))
    if first and all(map(_UNIT.fullmatch, first)) and not any(map(_UNIT.fullmatch, second)):
        note(f"Leaving out the row of units below the header of {file.name}.")
        return body.slice(1)
    return body


def _without_totals(body: pl.DataFrame, file: Path) -> pl.DataFrame:
    """Without a row of totals or averages at the bottom."""
    if body.height < 3:
        return body
    label, *values = (cell for cell in body.row(-1) if cell is not None)
    sums_up = _TOTAL.fullmatch(label) or (_AVERAGE.fullmatch(label) and _ends_in_means(body))
    if sums_up and all(map(NUMBER.fullmatch, values)):
        labels = body.to_series(body.row(-1).index(label))
        if (labels == label).sum() == 1:
            note(f"Leaving out the last row of {file.name}, {label!r}.")
            return body.head(-1)
    return body


def _ends_in_means(body: pl.DataFrame) -> bool:
    """Whether the last row's numbers are the means of those above, but for rounding."""
    ends = [column for column in map(typed, body) if column.dtype.is_numeric() and column[-1] is not None]
    above = pl.all().head(body.height - 1)
    near = (above.mean() - pl.all().last()).abs() <= 0.05 * above.std()
    return bool(ends) and all(pl.DataFrame(ends).select(near).row(0))


def _tidy(names: Sequence[str], body: pl.DataFrame, file: Path, every_row: bool) -> pl.DataFrame:
    body = body.with_columns(pl.all().str.strip_chars(" \t\n\0\xa0\u200b\ufeff"))
    body = body.with_columns(pl.when(pl.all() != "").then(pl.all()).name.keep())
    accented = body.select((pl.all().str.len_bytes() > pl.all().str.len_chars()).any())
    body = body.with_columns(
        pl.col(flag.name).str.normalize("NFC").str.replace_all("\xa0", " ")
        for flag in accented
        if flag.item()
    )
    if all(body.null_count().row(0)):
        filled = pl.any_horizontal(pl.all().is_not_null())
        body = body.filter(filled.cum_max() & filled.cum_max(reverse=True) if every_row else filled)
    if len(names) > 1 and names[1] in body.to_series(1):
        same = [column.eq_missing(name or None) for name, column in zip(names, body, strict=False)]
        body = body.filter(~pl.DataFrame(same).min_horizontal())  # files that were joined repeat their header
    if not every_row:
        body = _without_totals(body, file)
    return _without_units(body, file)


def _named(names: Sequence[str], body: pl.DataFrame, file: Path) -> pl.DataFrame:
    """The columns under their names, without an unnamed one that is empty or numbers the rows."""
    columns: dict[str, pl.Series] = {}
    for index, (written, column) in enumerate(zip(names, body, strict=False)):
        name = unicodedata.normalize("NFC", written)
        if _UNNAMED.fullmatch(name):
            if column.null_count() == len(column) or (not columns and typed(column).dtype == pl.Int64):
                continue
            name = f"column_{index + 1}"
        if name in columns:
            if column.equals(columns[name]):
                continue
            raise PipequantError(f"{file} has two columns named {name!r}. Rename one, or add a header row.")
        columns[name] = column
    return pl.DataFrame(columns)
