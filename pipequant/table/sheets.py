"""Reads CSV, TSV, Excel and Parquet files as people, Windows and spreadsheets save them."""

from __future__ import annotations

import csv
import io
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import polars as pl

from pipequant.errors import PipequantError, unknown
from pipequant.notes import note
from pipequant.table.cells import typed
from pipequant.table.text import check_size, read_text

MAX_WORKBOOK_BYTES = 200 << 20
MAX_COLUMNS = 50_000

Text = bool | Collection[str] | Callable[[str], bool]

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SEPARATORS = "\t;,|"  # the earlier wins a tie: a comma may be a decimal mark
_DECIMAL = {",": ".", ";": ","}
_HEAD_BYTES, _HEAD_ROWS = 4 << 20, 200
_NUMBER = re.compile(r"[+-]?\d*[.,]?\d+(e[+-]?\d+)?", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
_UNIT = re.compile(r"[(\[]\D.{0,10}[)\]]|[-%]")
_UNNAMED = re.compile(r"(Unnamed: \d+(\.\d+)?)?", re.IGNORECASE)


def read_sheet(path: str | os.PathLike[str], *, text: Text = False, sheet: str | None = None) -> pl.DataFrame:
    """The table in a file, whose kind is told by its content.

    Titles above the header, empty rows, padding and an unnamed column of row numbers are left out, and
    text is in Unicode's composed form (NFC). A blank cell is NULL. `NA`, `None` and the like are NULL
    among numbers or booleans, and stay words among words.

    `text` keeps columns as they are written, so that `1` and `1.0` or `007` survive: True for all, their
    names, or a test of a name. `cells.typed` can type them later. Parquet columns keep their stored types.
    `sheet` names a workbook's sheet; the default is the largest.
    """
    file = Path(path)
    if not file.is_file():
        raise PipequantError(f"{file} is {'a folder' if file.is_dir() else 'missing'}. Name a table's file.")
    as_text = text if callable(text) else lambda name: text if isinstance(text, bool) else name in text
    with file.open("rb") as opened:
        magic = opened.read(4)
    if magic == b"PAR1":
        frame = _read_parquet(file)
    elif magic in _WORKBOOKS:
        frame = _tidy(*_read_workbook(file, sheet), as_text, None, file)
    else:
        frame = _read_delimited(file, as_text)
    if frame.is_empty():
        raise PipequantError(f"{file} has a header but no rows. Export it again.")
    return frame


def _first_line(problem: Exception) -> str:
    return str(problem).strip().partition("\n")[0][:160]


def _read_parquet(file: Path) -> pl.DataFrame:
    try:
        return pl.read_parquet(file, glob=False).drop("__index_level_0__", strict=False)
    except pl.exceptions.PolarsError as problem:
        raise PipequantError(
            f"{file} is a damaged or cut-off Parquet file ({_first_line(problem)}). Copy or export it again."
        ) from problem


def _read_workbook(file: Path, sheet: str | None) -> tuple[list[str], pl.DataFrame]:
    import fastexcel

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
    header = _header_row(head)
    return head[header], exact.slice(header + 1)


def _read_delimited(file: Path, as_text: Callable[[str], bool]) -> pl.DataFrame:
    content = read_text(file)
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if re.match(rb'\s*(<[!?a-zA-Z]|\[?\s*\{\s*")', content):
        raise PipequantError(f"{file} holds HTML, XML or JSON, not a table. Export it as CSV.")
    if content.startswith(b"```"):
        content = content.partition(b"\n")[2].rstrip().removesuffix(b"```")
    head = content[:_HEAD_BYTES].decode(errors="ignore")
    separator, rows = max(
        ((each, _rows(head, each)) for each in _SEPARATORS if each in head or each == ","),
        key=lambda split: _regularity(split[1]),
    )
    header = _header_row([row for _, row in rows])
    lines, names = rows[header]
    if len(names) > MAX_COLUMNS:
        raise PipequantError(f"{file} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}.")
    _check_end(content, separator, len(names), file)
    try:
        # polars takes a quote after padding for text, and the standard reader does not
        if re.search(f'{re.escape(separator)} +"(?!")', head[:100_000]):
            content = _unpadded(content, separator)
        body = _parse(content, separator, lines, names, [row for _, row in rows[header + 1 :]], as_text)
    except (csv.Error, pl.exceptions.PolarsError) as problem:
        raise _malformed(file, content, separator, problem) from problem
    return _tidy(names, body, as_text, _DECIMAL.get(separator), file)


def _rows(head: str, separator: str) -> list[tuple[int, list[str]]]:
    """The first rows, each with the number of the line on which it ends."""
    reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
    rows = []
    with suppress(csv.Error):  # a cell too long for this reader ends the sample; polars has no such limit
        for row in islice(reader, _HEAD_ROWS):
            rows.append((reader.line_num, [cell.strip() for cell in row]))
    return rows or [(1, [])]


def _regularity(rows: Sequence[tuple[int, list[str]]]) -> float:
    """The share of rows that have the commonest number of cells, if that is more than one."""
    widths = Counter(len(row) for _, row in rows if any(row))
    return max((count / widths.total() for width, count in widths.items() if width > 1), default=0)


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


def _check_end(content: bytes, separator: str, width: int, file: Path) -> None:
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


def _malformed(file: Path, content: bytes, separator: str, problem: Exception) -> PipequantError:
    cause = _first_line(problem)
    reader = csv.reader(io.StringIO(content[:_HEAD_BYTES].decode(errors="ignore")), delimiter=separator)
    with suppress(csv.Error):
        widths = [(reader.line_num, len(row)) for row in reader]
        usual = Counter(width for _, width in widths).most_common(1)[0][0]
        if long := next(((line, width) for line, width in widths if width > usual), None):
            cause = f"line {long[0]} has {long[1]} cells and most have {usual}"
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


def _tidy(
    names: Sequence[str], body: pl.DataFrame, as_text: Callable[[str], bool], decimal: str | None, file: Path
) -> pl.DataFrame:
    body = body.with_columns(pl.col(pl.String).str.strip_chars(" \t\n\0\xa0\u200b\ufeff"))
    body = body.with_columns(pl.when(pl.col(pl.String) != "").then(pl.col(pl.String)).name.keep())
    accented = body.select((pl.col(pl.String).str.len_bytes() > pl.col(pl.String).str.len_chars()).any())
    body = body.with_columns(
        pl.col(each.name).str.normalize("NFC").str.replace_all("\xa0", " ")
        for each in accented
        if each.item()
    )
    if all(body.null_count().row(0)):
        body = body.filter(pl.any_horizontal(pl.all().is_not_null()))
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
        columns[name] = column if as_text(name) else typed(column, decimal, name)
    return pl.DataFrame(columns)
