"""Finds the row of a sheet that names its columns, below any titles and notes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

from pipequant.notes import note
from pipequant.table.cells import MISSING

HEAD_ROWS = 200
NUMBER = re.compile(r"[+-]?\d*[.,]?\d+(e[+-]?\d+)?", re.IGNORECASE)


def find_header(rows: Sequence[list[str]], file: Path, vouched: bool) -> tuple[list[str], int]:
    """The columns' names, and the row at which the data start."""
    index = _first_whole_row(rows)
    first = rows[index]
    if vouched or _is_header(first, [row for row in rows[index + 1 :] if row != first]):
        return first, index + 1
    note(
        f"{file.name} has no header row, since its first row is like those below. "
        f"Its columns are column_1 to column_{len(first)}."
    )
    return [f"column_{place + 1}" for place in range(len(first))], index


def _is_header(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """A word above numbers is a name. Words that come again in their columns are values, as most numbers are."""
    columns = zip_longest(first, *below, fillvalue="")
    words = [(cell, others) for cell, *others in columns if cell and not NUMBER.fullmatch(cell)]
    names = [others for cell, others in words if cell not in others and cell.lower() not in MISSING]
    if any(_mostly(NUMBER, others) for others in names):
        return True
    numbers = [cell for cell in first if NUMBER.fullmatch(cell)]
    if not numbers:
        return 2 * len(names) > len(words)
    return len(names) == len(words) and _are_names(numbers, bool(words), below)


def _are_names(numbers: Sequence[str], beside_words: bool, below: Sequence[Sequence[str]]) -> bool:
    """Years and seeds name columns too: whole and rising, and from 0, beside a word or above fractions."""
    whole = [int(cell) for cell in numbers if cell.isdecimal()]
    if len(whole) < len(numbers) or whole != sorted(set(whole)):
        return False
    above_fractions = len(whole) > 3 and not _mostly(
        re.compile(r"\d+"), [cell for row in below for cell in row]
    )
    return beside_words or above_fractions or whole == list(range(len(whole)))


def _mostly(pattern: re.Pattern[str], cells: Sequence[str]) -> bool:
    fits = [bool(pattern.fullmatch(cell)) for cell in cells if cell and cell.lower() not in MISSING]
    return 2 * sum(fits) > len(fits)


def _first_whole_row(rows: Sequence[Sequence[str]]) -> int:
    """The first row that fills every column in use, bar perhaps the first; titles and notes fill fewer."""
    filled = [{index for index, cell in enumerate(row) if cell} for row in rows]
    counts = Counter(index for places in filled for index in places)
    used = sorted(index for index, count in counts.items() if count > 1) or sorted(counts)
    needed = set(used[1:] or used)
    whole = next((index for index, places in enumerate(filled) if needed <= places), len(rows))
    wordy = [index for index, row in enumerate(rows[: whole + 1]) if not any(map(NUMBER.fullmatch, row))]
    wide = [index for index in wordy if index == whole or 2 * len(filled[index]) > len(used)]
    return max(wide, key=lambda index: (index == whole, len(filled[index])), default=whole % len(rows))
