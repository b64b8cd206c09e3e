"""Finds the row of a sheet that names its columns, below any titles and notes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from pipequant.notes import note
from pipequant.table.cells import MISSING

HEAD_ROWS = 200
NUMBER = re.compile(r"[+-]?\d*[.,]?\d+(e[+-]?\d+)?", re.IGNORECASE)


def find_header(rows: Sequence[list[str]], file: Path, vouched: bool) -> tuple[list[str], int]:
    """The columns' names, and the row at which the data start."""
    index = _header_row(rows)
    first = rows[index]
    if vouched or _is_header(first, rows[index + 1 :]):
        return first, index + 1
    note(f"{file.name} has no header row, so its columns are column_1 to column_{len(first)}.")
    return [f"column_{place + 1}" for place in range(len(first))], index


def _is_header(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """A row without numbers is one. So is one with a word above a number, unless a word of it comes again below."""
    numbers = [cell for cell in first if NUMBER.fullmatch(cell)]
    if not numbers:
        return True
    words = {place: cell for place, cell in enumerate(first) if cell and cell not in numbers}
    pairs = [(word, row[place]) for place, word in words.items() for row in below if place < len(row)]
    if any(word == cell for word, cell in pairs):
        return False
    is_above_number = any(NUMBER.fullmatch(cell) for word, cell in pairs if word.lower() not in MISSING)
    return is_above_number or _are_names(numbers, bool(words), below)


def _are_names(numbers: Sequence[str], beside_words: bool, below: Sequence[Sequence[str]]) -> bool:
    """Numbers can name columns, as years and seeds do: whole, rising, and from 0, beside a word or above fractions."""
    whole = [int(cell) for cell in numbers if cell.isdecimal()]
    if len(whole) < len(numbers) or any(low >= high for low, high in pairwise(whole)):
        return False
    cells = [cell for row in below for cell in row if NUMBER.fullmatch(cell)]
    above_fractions = len(whole) > 3 and 2 * sum(map(str.isdecimal, cells)) < len(cells)
    return beside_words or above_fractions or whole == list(range(len(whole)))


def _header_row(rows: Sequence[Sequence[str]]) -> int:
    """The first row that names every column in use, bar perhaps the first; titles and notes name fewer."""
    filled = [{index for index, cell in enumerate(row) if cell} for row in rows]
    counts = Counter(index for places in filled for index in places)
    used = sorted(index for index, count in counts.items() if count > 1) or sorted(counts)
    needed = set(used[1:] or used)
    wordy = [not any(map(NUMBER.fullmatch, row)) for row in rows]
    whole = next((index for index, places in enumerate(filled) if needed <= places), len(rows))
    if whole < len(rows) and wordy[whole]:
        return whole
    gapped = [index for index in range(whole) if wordy[index] and 2 * len(filled[index]) > len(used)]
    return max(gapped, key=lambda index: len(filled[index]), default=whole % len(rows))
