"""Splits CSV and TSV text into cells."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import polars as pl

from pipequant.errors import PipequantError
from pipequant.table.cells import proven_mark
from pipequant.table.headers import HEAD_ROWS, find_header

MAX_COLUMNS = 50_000

_SEPARATORS = "\t;,|"  # the earlier wins a tie: a comma may be a decimal mark
_HEAD_BYTES = 4 << 20
_SNIFFED, _SNIFFED_ROWS = 1 << 16, 40
_QUOTED = re.compile(r'(?m)(?:^|(?<=[\t;,|])) *"[^"]*(?:""[^"]*)*(?:"|\Z)')


def read_delimited(content: bytes, file: Path, header: bool) -> tuple[list[str], pl.DataFrame, str | None]:
    """The names of the columns, the rows below them, and the decimal mark if the file shows it."""
    if re.match(rb'\s*(<[!?a-zA-Z]|\[?\s*\{\s*")', content):
        raise PipequantError(f"{file} holds HTML, XML or JSON, not a table. Export it as CSV.")
    head = content[:_HEAD_BYTES].decode(errors="ignore")
    separator = _separator(head)
    rows = _rows(head, separator)
    names, start = find_header([row for _, row in rows], file, header)
    lines, sample = rows[start - 1][0] if start else 0, [row for _, row in rows[start:]]
    if len(names) > MAX_COLUMNS:
        raise PipequantError(f"{file} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}.")
    _check_end(content, separator, sample, file)
    decimal = proven_mark(pl.Series([cell for row in sample for cell in row], dtype=pl.String))
    if decimal is None and separator == ",":
        decimal = "."
    if (
        separator == "\t"
        and b'"' in content
        and (body := _one_row_per_line(content, lines, names)) is not None
    ):
        return names, body, decimal
    widest = max((len(row) for row in sample if not any(row[len(names) :])), default=0)
    try:
        return names, _parse(content, separator, lines, max(len(names), widest)), decimal
    except (csv.Error, pl.exceptions.PolarsError) as problem:
        raise _malformed(file, content, separator, len(names)) from problem


def _one_row_per_line(content: bytes, lines: int, names: Sequence[str]) -> pl.DataFrame | None:
    """TSV has no quoting by its definition. If each line is a whole row, only a pair around a cell is taken off."""
    rows = pl.Series(content.decode().split("\n")[lines:], dtype=pl.String)
    if not ((rows.str.count_matches("\t") == len(names) - 1) | (rows.str.strip_chars() == "")).all():
        return None
    inside = pl.all().str.extract(r'^ *"((?:[^"]|"")*)" *$').str.replace_all('""', '"')
    return rows.str.split_exact("\t", len(names) - 1).struct.unnest().select(inside.fill_null(pl.all()))


def _rows(head: str, separator: str) -> list[tuple[int, list[str]]]:
    """The first rows, each with the number of the line on which it ends."""
    reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
    rows = []
    with suppress(csv.Error):  # a cell too long for this reader ends the sample; polars has no such limit
        for row in islice(reader, HEAD_ROWS):
            rows.append((reader.line_num, [cell.strip() for cell in row]))
    return rows or [(1, [])]


def _separator(head: str) -> str:
    """Where several could be the one, CleverCSV picks that which gives the most consistent rows and cells."""
    sample = "\n".join(_QUOTED.sub("x", head[:_SNIFFED]).split("\n", _SNIFFED_ROWS)[:_SNIFFED_ROWS])
    present = [mark for mark in _SEPARATORS if mark in sample] or [","]
    if len(present) == 1:
        return present[0]
    from clevercsv import Detector

    dialect = Detector().detect(re.sub("['\"\0]", "", sample), delimiters=present, method="consistency")
    return (dialect and dialect.delimiter) or present[0]


def _check_end(content: bytes, separator: str, sample: Sequence[Sequence[str]], file: Path) -> None:
    """A last line with no end is cut off if it lacks a cell that most rows fill."""
    filled = Counter(place for row in sample for place, cell in enumerate(row) if cell)
    width = max((place + 1 for place, count in filled.items() if 2 * count >= len(sample)), default=0)
    last = content[content.rfind(b"\n") + 1 :].decode(errors="ignore")
    if last.strip() and last.count('"') % 2 == 0 and 1 < len(_rows(last, separator)[0][1]) < width:
        raise PipequantError(f"{file} is cut off: its last row stops short. Copy or export it again.")


def _parse(content: bytes, separator: str, lines: int, width: int) -> pl.DataFrame:
    # polars takes a quote after padding for text, and the standard reader does not
    if re.search(re.escape(separator).encode() + b' +"(?!")', content[:_SNIFFED]):
        rewritten = io.StringIO()
        rows = csv.reader(io.StringIO(content.decode()), delimiter=separator, skipinitialspace=True)
        csv.writer(rewritten, delimiter=separator, lineterminator="\n").writerows(rows)
        content = rewritten.getvalue().encode()
    return pl.read_csv(
        content,
        separator=separator,
        has_header=False,
        skip_lines=lines,
        schema=dict.fromkeys(map(str, range(width)), pl.String),
        raise_if_empty=False,
        missing_columns="insert",
    )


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
