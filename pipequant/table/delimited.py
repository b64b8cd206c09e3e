"""Splits CSV and TSV text into cells."""

from __future__ import annotations

import csv
import io
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from pipequant.errors import PipequantError
from pipequant.table.cells import proven_mark
from pipequant.table.headers import HEAD_ROWS, find_header

MAX_COLUMNS = 50_000

_HEAD_BYTES = 4 << 20
_SNIFFED, _SNIFFED_ROWS = 1 << 16, 40
_QUOTED = re.compile(r'(?m)(?:^|(?<=[\t;,|])) *"[^"]*(?:""[^"]*)*(?:"|\Z)')


def read_delimited(
    content: bytes, file: Path, header: bool, numbers: bool
) -> tuple[list[str], pl.DataFrame, str]:
    """The columns' names, the rows below them, and the decimal mark. `numbers` lets polars type plain numbers."""
    if re.match(rb'\s*(<[!?a-zA-Z]|\[?\s*\{\s*")', content):
        raise PipequantError(f"{file} holds HTML, XML or JSON, not a table. Export it as CSV.")
    head = content[:_HEAD_BYTES].decode(errors="ignore")
    separator = _separator(head)
    reader, rows, ends = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True), [], [0]
    with suppress(csv.Error):  # a cell too long for this reader ends the sample; polars has no such limit
        for row in islice(reader, HEAD_ROWS):
            rows.append([cell.strip() for cell in row])
            ends.append(reader.line_num)
    names, start = find_header(rows or [[""]], file, header)
    if len(names) > MAX_COLUMNS:
        raise PipequantError(f"{file} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}.")
    last = content[content.rfind(b"\n") + 1 :]
    if last.count(b'"') % 2 == 0 and 0 < last.count(separator.encode()) < sum(map(bool, names)) - 1:
        raise PipequantError(
            f"{file} is cut off: its last row stops short. Export it again, or end it with a line break."
        )
    decimal = _decimal_mark([cell for row in rows[start:] for cell in row], separator, file)
    width = max(len(row) for row in [names, *rows[start:]] if not any(row[len(names) :]))
    body = _by_polars(content, separator, ends[start], width, numbers and decimal == ".")
    return names, _by_csv(content, separator, ends[start], width, file) if body is None else body, decimal


def _separator(head: str) -> str:
    """CleverCSV picks the one that gives the most consistent rows and cells."""
    sample = "\n".join(_QUOTED.sub("x", head[:_SNIFFED]).split("\n", _SNIFFED_ROWS)[:_SNIFFED_ROWS])
    present = [mark for mark in "\t;,|" if mark in sample] or [","]  # the earlier wins a tie: 0,5 is a number
    if len(present) == 1:
        return present[0]
    from clevercsv import Detector

    dialect = Detector().detect(re.sub("['\"\0]", "", sample), delimiters=present, method="consistency")
    return (dialect and dialect.delimiter) or present[0]


def _decimal_mark(sample: list[str], separator: str, file: Path) -> str:
    """That which the first rows prove. Else a point, unless the separator is no comma and that may be wrong."""
    cells = pl.Series(sample, dtype=pl.String)
    if (mark := proven_mark(cells)) or separator == ",":
        return mark or "."
    marks = ".," if separator == ";" else ","
    for unclear in cells.filter(cells.str.contains(rf"^[+-]?[1-9]\d{{0,2}}[{marks}]\d{{3}}$")):
        raise PipequantError(
            f"In {file}, the mark in {unclear} could stand for decimals or thousands. Save the file with "
            "commas between its cells, decimal points, and no marks of thousands."
        )
    return "."


def _by_polars(
    content: bytes, separator: str, skipped: int, width: int, numbers: bool
) -> pl.DataFrame | None:
    """None if the file is not strictly CSV."""
    if separator == "\t" and b'"' in content:
        # TSV has no quoting by its definition. If each line is a whole row, only a pair around a cell is taken off.
        lines = pl.Series(content.decode().split("\n")[skipped:], dtype=pl.String)
        if ((lines.str.count_matches("\t") == width - 1) | (lines.str.strip_chars() == "")).all():
            inside = pl.all().str.extract(r'^ *"((?:[^"]|"")*)" *$').str.replace_all('""', '"')
            return lines.str.split_exact("\t", width - 1).struct.unnest().select(inside.fill_null(pl.all()))
    if re.search(re.escape(separator).encode() + b' +"(?!")', content[:_SNIFFED]):
        return None  # polars would take a quote after padding for text
    dialect: dict[str, Any] = {"separator": separator, "has_header": False, "skip_lines": skipped}
    schema: dict[str, Any] = dict.fromkeys(map(str, range(width)), pl.String)
    with suppress(pl.exceptions.PolarsError):
        if numbers:
            head = pl.Series([content[:_HEAD_BYTES].decode(errors="ignore")])
            has_codes = head.str.contains(f'[\n"{separator}]0[0-9]').item()
            plain = (pl.Float64,) if has_codes else (pl.Float64, pl.Int64)  # 007 is no number
            found = pl.scan_csv(content, **dialect).collect_schema().dtypes()
            kinds = {name: kind for name, kind in zip(schema, found, strict=False) if kind in plain}
            return pl.read_csv(content, schema=schema | kinds, missing_columns="insert", **dialect)
    with suppress(pl.exceptions.PolarsError):
        return pl.read_csv(content, schema=schema, missing_columns="insert", raise_if_empty=False, **dialect)
    return None


def _by_csv(content: bytes, separator: str, skipped: int, width: int, file: Path) -> pl.DataFrame:
    """The standard reader is slower, but takes padding and a quote inside a cell, and can name a bad line."""
    lines = islice(io.StringIO(content.decode()), skipped, None)
    reader, rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), []
    try:
        for row in reader:
            if any(row[width:]):
                raise csv.Error(f"it has {len(row)} cells, and the header has {width}")
            rows.append(row[:width] + [""] * (width - len(row)))
    except csv.Error as problem:
        raise PipequantError(
            f"{file} is cut off or malformed at line {skipped + reader.line_num}: {problem}. The header needs a "
            f"name for each column, and a cell that holds {separator!r} or a quote needs quotes around it."
        ) from problem
    return pl.DataFrame(rows, dict.fromkeys(map(str, range(width)), pl.String), orient="row")
