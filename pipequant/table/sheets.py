"""Reads CSV, TSV, Markdown, Excel and Parquet files as people, Windows and spreadsheets save them."""

from __future__ import annotations

import csv
import io
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import polars as pl

from pipequant.errors import PipequantError, unknown
from pipequant.notes import note
from pipequant.table.cells import MISSING, typed
from pipequant.table.text import check_size, read_text

MAX_WORKBOOK_BYTES = 200 << 20
MAX_COLUMNS = 50_000

Text = bool | Collection[str] | Callable[[str], bool]

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SEPARATORS = "\t;,|"  # the earlier wins a tie: a comma may be a decimal mark
_DECIMAL = {",": ".", ";": ","}
_HEAD_BYTES, _HEAD_ROWS = 4 << 20, 200
_SNIFFED, _SNIFFED_ROWS = 1 << 16, 40
_QUOTED = re.compile(r'(?m)(?:^|(?<=[\t;,|])) *"[^"]*(?:""[^"]*)*(?:"|\Z)')
_NUMBER = re.compile(r"[+-]?\d*[.,]?\d+(e[+-]?\d+)?", re.IGNORECASE)
_MARKDOWN_RULE = re.compile(rb"(?m)^ *\|? *(?::-+|-{2,}|-+(?=:)):? *(\| *:?-+:? *)+\|? *(\n|\Z)")
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
_UNIT = re.compile(r"[(\[]\D.{0,10}[)\]]|[-%]")
_UNNAMED = re.compile(r"(Unnamed: \d+(\.\d+)?)?", re.IGNORECASE)


class Sheet(NamedTuple):
    frame: pl.DataFrame
    decimal: str | None
    """The decimal mark that the separator suggests, for numbers such as `1,234`; None if it suggests none."""


@dataclass(frozen=True)
class _Request:
    file: Path
    as_text: Callable[[str], bool]
    header: bool
    every_row: bool


def read_sheet(path: str | os.PathLike[str], *, text: Text = False, sheet: str | None = None) -> pl.DataFrame:
    """The table in a file, as `read_cells` reads it."""
    return read_cells(path, text=text, sheet=sheet).frame


def read_cells(
    path: str | os.PathLike[str],
    *,
    text: Text = True,
    sheet: str | None = None,
    header: bool = False,
    every_row: bool = False,
) -> Sheet:
    """The table in a file, whose kind is told by its content.

    Titles above the header, empty rows, padding and an unnamed column of row numbers are left out, and
    text is in Unicode's composed form (NFC). A blank cell is NULL. `NA`, `None` and the like are NULL
    among numbers or booleans, and stay words among words.

    `text` keeps columns as they are written, so that `1` and `1.0` or `007` survive: True for all, their
    names, or a test of a name. `cells.typed` can type them later. Parquet columns keep their stored types.
    `sheet` names a workbook's sheet; the default is the largest. A first row that holds measurements is
    data, and the columns are then `column_1` and so on, unless `header` vouches for it.
    `every_row` keeps empty rows between filled ones, and rows of units or totals.
    """
    file = Path(path)
    if not file.is_file():
        raise PipequantError(f"{file} is {'a folder' if file.is_dir() else 'missing'}. Name a table's file.")
    as_text = text if callable(text) else lambda name: text if isinstance(text, bool) else name in text
    request = _Request(file, as_text, header, every_row)
    with file.open("rb") as opened:
        magic = opened.read(4)
    if magic == b"PAR1":
        found = Sheet(_read_parquet(file), ".")
    elif magic in _WORKBOOKS:
        found = _tidy(*_read_workbook(request, sheet), None, request)
    else:
        found = _read_delimited(request)
    if found.frame.is_empty():
        raise PipequantError(f"{file} has a header but no rows. Export it again.")
    return found


def _first_line(problem: Exception) -> str:
    return str(problem).strip().partition("\n")[0][:160]


def _read_parquet(file: Path) -> pl.DataFrame:
    try:
        return pl.read_parquet(file, glob=False).drop("__index_level_0__", strict=False)
    except pl.exceptions.PolarsError as problem:
        raise PipequantError(
            f"{file} is a damaged or cut-off Parquet file ({_first_line(problem)}). Copy or export it again."
        ) from problem


def _read_workbook(request: _Request, sheet: str | None) -> tuple[list[str], pl.DataFrame]:
    import fastexcel

    file = request.file
    check_size(file, MAX_WORKBOOK_BYTES)
    try:
        book = fastexcel.read_excel(file.read_bytes())
        if sheet is not None and sheet not in book.sheet_names:
            raise unknown("sheet", sheet, book.sheet_names)
        sheets = {
            name: book.load_sheet(name, header_row=None, dtypes="string")
            for name in ([sheet] if sheet else book.sheet_names)
        }
        name = max(sheets, key=lambda each: sheets[each].height * sheets[each].width)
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
    head = [[(cell or "").strip() for cell in row] for row in exact.head(_HEAD_ROWS).rows()]
    names, start = _header(head, request)
    return names, exact.slice(start)


def _read_delimited(request: _Request) -> Sheet:
    file = request.file
    content = read_text(file)
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if re.match(rb'\s*(<[!?a-zA-Z]|\[?\s*\{\s*")', content):
        raise PipequantError(f"{file} holds HTML, XML or JSON, not a table. Export it as CSV.")
    if content.startswith(b"```"):
        content = content.partition(b"\n")[2].rstrip().removesuffix(b"```")
    if _MARKDOWN_RULE.search(content, endpos=_HEAD_BYTES >> 6):
        content = _from_markdown(content, file)
    head = content[:_HEAD_BYTES].decode(errors="ignore")
    separator = _separator(head)
    rows = _rows(head, separator)
    names, start = _header([row for _, row in rows], request)
    lines, sample = rows[start - 1][0] if start else 0, [row for _, row in rows[start:]]
    if len(names) > MAX_COLUMNS:
        raise PipequantError(f"{file} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}.")
    _check_end(content, separator, sample, file)
    try:
        # polars takes a quote after padding for text, and the standard reader does not
        if re.search(f'{re.escape(separator)} +"(?!")', head[:100_000]):
            content = _unpadded(content, separator)
        body = _parse(content, separator, lines, names, sample, request.as_text)
    except (csv.Error, pl.exceptions.PolarsError) as problem:
        raise _malformed(file, content, separator, len(names)) from problem
    return _tidy(names, body, _DECIMAL.get(separator), request)


def _from_markdown(content: bytes, file: Path) -> bytes:
    """A Markdown table's lines, without its rule, its emphasis and the text around it."""
    tables = [each for each in re.findall(rb"(?m)(?:^.*\|.*\n?)+", content) if _MARKDOWN_RULE.search(each)]
    if len(tables) > 1:
        raise PipequantError(f"{file} holds {len(tables)} Markdown tables. Save the one you mean by itself.")
    lines = re.sub(rb"\*\*|`|</?[biu]>", b"", _MARKDOWN_RULE.sub(b"", tables[0]))
    return re.sub(rb"(?m)^ *\||\| *$", b"", lines)


def _rows(head: str, separator: str) -> list[tuple[int, list[str]]]:
    """The first rows, each with the number of the line on which it ends."""
    reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
    rows = []
    with suppress(csv.Error):  # a cell too long for this reader ends the sample; polars has no such limit
        for row in islice(reader, _HEAD_ROWS):
            rows.append((reader.line_num, [cell.strip() for cell in row]))
    return rows or [(1, [])]


def _separator(head: str) -> str:
    """Where several could be the one, CleverCSV picks that which gives the most consistent rows and cells."""
    sample = "\n".join(_QUOTED.sub("x", head[:_SNIFFED]).split("\n", _SNIFFED_ROWS)[:_SNIFFED_ROWS])
    present = [each for each in _SEPARATORS if each in sample] or [","]
    if len(present) == 1:
        return present[0]
    from clevercsv import Detector

    dialect = Detector().detect(re.sub("['\"]", "", sample), delimiters=present, method="consistency")
    return (dialect and dialect.delimiter) or present[0]


def _header(rows: Sequence[list[str]], request: _Request) -> tuple[list[str], int]:
    """The columns' names, and the row at which the data start.

    Numbers can name columns, as years and seeds do: whole, rising, and from 0 or beside a word.
    """
    index = _header_row(rows)
    first, below = rows[index], rows[index + 1 :]
    numbers = {place: cell for place, cell in enumerate(first) if _NUMBER.fullmatch(cell)}
    whole = [int(cell) for cell in numbers.values() if cell.isdecimal()]
    rising = len(whole) == len(numbers) and all(low < high for low, high in pairwise(whole))
    words = {place: cell for place, cell in enumerate(first) if cell and place not in numbers}
    others = [(cell, row[place]) for place, cell in words.items() for row in below if place < len(row)]
    recurs = any(cell == other for cell, other in others)
    over_numbers = any(_NUMBER.fullmatch(other) for cell, other in others if cell.lower() not in MISSING)
    labels = rising and not recurs and (words or whole == list(range(len(whole))))
    if request.header or not numbers or labels or (over_numbers and not recurs):
        return first, index + 1
    note(f"{request.file.name} has no header row, so its columns are column_1 to column_{len(first)}.")
    return [f"column_{place + 1}" for place in range(len(first))], index


def _header_row(rows: Sequence[Sequence[str]]) -> int:
    """The first row that names every column in use, bar perhaps the first; titles and notes name fewer."""
    filled = [{index for index, cell in enumerate(row) if cell} for row in rows]
    counts = Counter(index for each in filled for index in each)
    used = sorted(index for index, count in counts.items() if count > 1) or sorted(counts)
    needed = set(used[1:] or used)
    wordy = [not any(map(_NUMBER.fullmatch, row)) for row in rows]
    whole = next((index for index, each in enumerate(filled) if needed <= each), len(rows))
    if whole < len(rows) and wordy[whole]:
        return whole
    gapped = [index for index in range(whole) if wordy[index] and 2 * len(filled[index]) > len(used)]
    return max(gapped, key=lambda index: len(filled[index]), default=whole % len(rows))


def _check_end(content: bytes, separator: str, sample: Sequence[Sequence[str]], file: Path) -> None:
    """A last line with no end is cut off if it lacks a cell that most rows fill."""
    filled = Counter(place for row in sample for place, cell in enumerate(row) if cell)
    width = max((place + 1 for place, count in filled.items() if 2 * count >= len(sample)), default=0)
    last = content[content.rfind(b"\n") + 1 :].decode(errors="ignore")
    if last.strip() and last.count('"') % 2 == 0 and 1 < len(_rows(last, separator)[0][1]) < width:
        raise PipequantError(f"{file} is cut off: its last row stops short. Copy or export it again.")


def _unpadded(content: bytes, separator: str) -> bytes:
    rewritten = io.StringIO()
    rows = csv.reader(io.StringIO(content.decode()), delimiter=separator, skipinitialspace=True)
    csv.writer(rewritten, delimiter=separator, lineterminator="\n").writerows(rows)
    return rewritten.getvalue().encode()


def _parse(
    content: bytes,
    separator: str,
    lines: int,
    names: Sequence[str],
    sample: Sequence[Sequence[str]],
    as_text: Callable[[str], bool],
) -> pl.DataFrame:
    """The rows below the header. Columns that start as plain numbers are parsed as such while that holds."""

    def read(types: Sequence[type[pl.DataType]]) -> pl.DataFrame:
        schema = {str(index): each for index, each in enumerate(types)}
        return pl.read_csv(
            content,
            separator=separator,
            has_header=False,
            skip_lines=lines,
            schema=schema,
            decimal_comma=commas,
            raise_if_empty=False,
            missing_columns="insert",
        )

    def likely(index: int, name: str) -> type[pl.DataType]:
        cells = [row[index] for row in sample[:20] if index < len(row) and row[index]]
        if not cells or as_text(name) or not all(map(_NUMBER.fullmatch, cells)):
            return pl.String
        if all(cell.lstrip("+-").isdigit() for cell in cells):
            return pl.Int64
        return pl.Float64 if commas or not any("," in cell for cell in cells) else pl.String

    # polars would take the point of 1.234 for a decimal mark too, where it marks thousands
    commas = separator == ";" and not re.search(rb"\.\d\d\d", content)
    with suppress(pl.exceptions.PolarsError):
        return read([likely(index, name) for index, name in enumerate(names)])
    spare = max((len(row) for row in sample if not any(row[len(names) :])), default=0)
    return read([pl.String] * max(len(names), spare))


def _malformed(file: Path, content: bytes, separator: str, names: int) -> PipequantError:
    cause = "a row is longer than the header, or has a stray quote"
    reader = csv.reader(io.StringIO(content[:_HEAD_BYTES].decode(errors="ignore")), delimiter=separator)
    with suppress(csv.Error):
        widths = [(reader.line_num, len(row)) for row in reader]
        if long := next(((line, width) for line, width in widths if width > names), None):
            cause = f"line {long[0]} has {long[1]} cells and the header has {names}"
    if content.count(b'"') % 2:
        cause = "a quote is never closed, so the file may be cut off"
    return PipequantError(
        f"{file} is not a well-formed table: {cause}. The header needs a name for each column, "
        f"and a cell that holds {separator!r} or a quote needs quotes around it."
    )


def _without_margins(body: pl.DataFrame, file: Path) -> pl.DataFrame:
    """Without a row of units, such as `[s]` or `-`, at the top, or of totals at the bottom."""
    if body.height < 3:
        return body
    first, last = ([str(cell) for cell in body.row(end) if cell is not None] for end in (0, -1))
    if _TOTAL.fullmatch(last[0]) and all(map(_NUMBER.fullmatch, last[1:])):
        label = body.to_series(body.row(-1).index(last[0]))
        if (label == last[0]).sum() == 1:
            note(f"Leaving out the last row of {file.name}, {last[0]!r}.")
            body = body.head(-1)
    if all(map(_UNIT.fullmatch, first)) and not any(_UNIT.fullmatch(str(cell)) for cell in body.row(1)):
        note(f"Leaving out the row of units below the header of {file.name}.")
        body = body.slice(1)
    return body


def _tidy(names: Sequence[str], body: pl.DataFrame, decimal: str | None, request: _Request) -> Sheet:
    file = request.file
    body = body.with_columns(pl.col(pl.String).str.strip_chars(" \t\n\0\xa0\u200b\ufeff"))
    body = body.with_columns(pl.when(pl.col(pl.String) != "").then(pl.col(pl.String)).name.keep())
    accented = body.select((pl.col(pl.String).str.len_bytes() > pl.col(pl.String).str.len_chars()).any())
    body = body.with_columns(
        pl.col(each.name).str.normalize("NFC").str.replace_all("\xa0", " ")
        for each in accented
        if each.item()
    )
    if all(body.null_count().row(0)):
        filled = pl.any_horizontal(pl.all().is_not_null())
        body = body.filter(filled.cum_max() & filled.cum_max(reverse=True) if request.every_row else filled)
    if not request.every_row:
        body = _without_margins(body, file)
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
        columns[name] = column if request.as_text(name) else typed(column, decimal, name)
    return Sheet(pl.DataFrame(columns), decimal)
