"""Reads CSV, TSV, Markdown, Excel and Parquet files as people, Windows and spreadsheets save them."""

from __future__ import annotations

import os
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

import polars as pl

from pipequant.errors import PipequantError, unknown
from pipequant.notes import note
from pipequant.table.cells import proven_mark, typed
from pipequant.table.delimited import read_delimited
from pipequant.table.headers import HEAD_ROWS, NUMBER, find_header
from pipequant.table.markdown import RULE, read_markdown
from pipequant.table.text import check_size, read_text

MAX_WORKBOOK_BYTES = 200 << 20

_SUMMARY = re.compile(r"(?i:(grand )?totals?:?)|(?P<mean>Average|Avg\.?|Mean|AVERAGE|AVG|MEAN):?")
_UNIT = re.compile(r"[(\[]\D.{0,10}[)\]]|[-%]")
_UNNAMED = re.compile(r"(Unnamed: \d+(\.\d+)?)?", re.IGNORECASE)


class Sheet(NamedTuple):
    frame: pl.DataFrame
    decimal: str
    """The decimal mark that the file shows, which settles numbers such as `1,234`."""


def read_cells(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    header: bool = False,
    every_row: bool = False,
    numbers: bool = False,
) -> Sheet:
    """The cells of a file as they are written, so that `1` and `1.0` or `007` survive. Parquet keeps its types.

    The file's kind is told by its content. Titles above the header, empty rows, padding and an unnamed column of
    row numbers are left out, and text is in Unicode's composed form (NFC). A blank cell is NULL.

    `sheet` names a workbook's sheet (by default the largest), or a Markdown table by its heading or number.
    A first row that is like the others is data, and the columns are then `column_1` and so on, unless `header`
    vouches for it. `every_row` keeps empty rows between filled ones, and a last row of totals.
    With `numbers`, columns of plain numbers may come typed, which is quicker. Leading zeros in the first 4 MiB
    rule that out.
    """
    file = Path(path)
    if not file.is_file():
        raise PipequantError(f"{file} is {'a folder' if file.is_dir() else 'missing'}. Name a table's file.")
    with file.open("rb") as opened:
        magic = opened.read(4)
    if magic == b"PAR1":
        frame, decimal = _read_parquet(file), "."
    else:
        is_workbook = magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
        names, body, decimal = (
            _read_workbook(file, sheet, header) if is_workbook else _read_text(file, sheet, header, numbers)
        )
        body = _without_units(_tidy(names, body, every_row), file)
        frame = _named(names, body if every_row else _without_totals(body, file), file)
    if frame.is_empty():
        raise PipequantError(f"{file} has a header but no rows. Export it again.")
    return Sheet(frame, decimal)


def _read_text(
    file: Path, sheet: str | None, header: bool, numbers: bool
) -> tuple[list[str], pl.DataFrame, str]:
    content = read_text(file)
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if content.startswith(b"```"):
        content = content.partition(b"\n")[2].rstrip().removesuffix(b"```")
    if RULE.search(content, endpos=1 << 16):
        return *read_markdown(content, file, sheet), "."
    return read_delimited(content, file, header, numbers)


def _read_parquet(file: Path) -> pl.DataFrame:
    try:
        return pl.read_parquet(file, glob=False).drop("__index_level_0__", strict=False)
    except pl.exceptions.PolarsError as problem:
        raise PipequantError(
            f"{file} is a damaged or cut-off Parquet file ({problem!s:.160}). Copy or export it again."
        ) from problem


def _read_workbook(file: Path, sheet: str | None, header: bool) -> tuple[list[str], pl.DataFrame, str]:
    import fastexcel

    check_size(file, MAX_WORKBOOK_BYTES)
    try:
        book = fastexcel.read_excel(file.read_bytes())
        if sheet is not None and sheet not in book.sheet_names:
            raise PipequantError(f"{file}: {unknown('sheet', sheet, book.sheet_names)}")
        titles = [sheet] if sheet else book.sheet_names
        sheets = [book.load_sheet(title, header_row=None, dtypes="string") for title in titles]
        largest = max(sheets, key=lambda loaded: loaded.height * loaded.width)
        if largest.height < 2:
            raise PipequantError(f"{file} has no sheet with a header and rows. Export it again.")
        words, numbers = (
            largest.to_polars(),
            book.load_sheet(largest.name, header_row=None, dtypes="float").to_polars(),
        )
    except fastexcel.FastExcelError as problem:
        raise PipequantError(
            f"{file} is damaged, locked by a password, or no workbook ({problem!s:.160}). Save it as .xlsx or CSV."
        ) from problem
    if len(titles) > 1:
        note(f"Reading sheet {largest.name!r}, of {len(titles)} in {file.name}.")
    # As text, fastexcel rounds a number to nine decimals, so fractions come from the second reading.
    exact = pl.DataFrame(
        [
            number.cast(pl.String).zip_with(
                (number != word.cast(pl.Float64, strict=False)).fill_null(False), word
            )
            for word, number in zip(words, numbers, strict=True)
        ]
    )
    head = exact.head(HEAD_ROWS).select(pl.all().fill_null("").str.strip_chars())
    names, start = find_header(list(map(list, head.rows())), file, header)
    return names, exact.slice(start), proven_mark(pl.concat(head)) or "."


def _tidy(names: list[str], body: pl.DataFrame, every_row: bool) -> pl.DataFrame:
    text = pl.col(pl.String)
    body = body.with_columns(text.str.strip_chars(" \t\n\0\xa0\u200b\ufeff"))
    body = body.with_columns(pl.when(text != "").then(text).name.keep())
    accented = [
        flag.name for flag in body.select((text.str.len_bytes() > text.str.len_chars()).any()) if flag.item()
    ]
    body = body.with_columns(pl.col(accented).str.normalize("NFC").str.replace_all("\xa0", " "))
    if all(body.null_count().row(0)):
        filled = pl.any_horizontal(pl.all().is_not_null())
        body = body.filter(filled.cum_max() & filled.cum_max(reverse=True) if every_row else filled)
    if len(names) > 1 and set(body.dtypes) == {pl.String} and names[1] in body.to_series(1):
        same = [column.eq_missing(name or None) for name, column in zip(names, body, strict=False)]
        body = body.filter(~pl.DataFrame(same).min_horizontal())  # files that were joined repeat their header
    return body


def _without_units(body: pl.DataFrame, file: Path) -> pl.DataFrame:
    """Without a row of units, such as `[s]` or `-`, at the top."""
    top = [
        [bool(_UNIT.fullmatch(str(cell))) for cell in row if cell is not None] for row in body.head(2).rows()
    ]
    if len(top) < 2 or not all(top[0]) or any(top[1]):
        return body
    note(f"Leaving out the row of units below the header of {file.name}.")
    return body.slice(1)


def _without_totals(body: pl.DataFrame, file: Path) -> pl.DataFrame:
    """Without a last row of totals, or one of averages that are those of the rows above, but for rounding."""
    if body.height < 3:
        return body
    label, *values = (str(cell) for cell in body.row(-1) if cell is not None)
    summary = _SUMMARY.fullmatch(label)
    if (
        not summary
        or not all(map(NUMBER.fullmatch, values))
        or label in body.head(-1)[:, body.row(-1).index(label)]
    ):
        return body
    if summary["mean"]:
        ends = [column for column in map(typed, body) if column.dtype.is_numeric() and column[-1] is not None]
        above = pl.all().head(body.height - 1)
        if not (
            ends
            and all(
                pl.DataFrame(ends).select((above.mean() - pl.all().last()).abs() <= 0.05 * above.std()).row(0)
            )
        ):
            return body
    note(f"Leaving out the last row of {file.name}, {label!r}.")
    return body.head(-1)


def _named(names: list[str], body: pl.DataFrame, file: Path) -> pl.DataFrame:
    """The columns under their names, without an unnamed one that is empty or numbers the rows."""
    columns: dict[str, pl.Series] = {}
    for index, (written, column) in enumerate(zip(names, body, strict=False)):
        name = unicodedata.normalize("NFC", written)
        if _UNNAMED.fullmatch(name):
            if column.null_count() == len(column) or (not columns and typed(column).dtype == pl.Int64):
                continue
            name = f"column_{index + 1}"
        if name in columns and not column.equals(columns[name]):
            raise PipequantError(f"{file} has two columns named {name!r}. Rename one, or add a header row.")
        columns[name] = column
    return pl.DataFrame(columns)
