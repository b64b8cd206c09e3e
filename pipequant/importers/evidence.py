"""What the cells of a table show about its columns, whatever these are called."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cached_property

import polars as pl

from pipequant.importers import columns
from pipequant.importers.values import evenly_spaced

_FIRST_LARGE_SEED = 40


class Column:
    """`groups` is the number of datasets and folds on which each configuration recurs."""

    def __init__(self, cells: pl.Series, groups: int = 1) -> None:
        self.name, self.groups = cells.name, groups
        numbers = columns.as_numbers(cells)
        self.numeric = numbers is not None
        self.cells = columns.as_text(cells) if numbers is None else numbers.fill_nan(None)
        self.levels = self.cells.drop_nulls().unique().sort()
        self.complete = not self.cells.has_nulls()
        self.choices = len(self.levels) + (not self.complete)

    @property
    def scattered(self) -> bool:
        """Whether most configurations have a value of their own, as they have of a measurement or a name."""
        return 2 * len(self.levels) * self.groups > self.cells.count() and len(self.levels) > 1

    @cached_property
    def balanced(self) -> bool:
        """Whether the values recur equally often, which measurements hardly ever do."""
        counts = self.cells.unique_counts()
        return counts.n_unique() == 1 and counts[0] > 1

    @cached_property
    def round(self) -> bool:
        """Whether these are numbers that someone would choose: 0.01, 25, 768, or evenly spaced ones."""
        if not self.numeric or len(self.levels) > 1000 or not self.levels.is_finite().all():
            return False
        levels = self.levels.to_list()
        return all(map(_is_round, levels)) or (len(levels) > 2 and evenly_spaced(levels))

    @property
    def whole(self) -> bool:
        return self.numeric and bool((self.levels == self.levels.round()).all())

    @cached_property
    def counts_rows(self) -> bool:
        """Whether whole numbers number the rows, with perhaps a few gaps."""
        count = len(self.cells)
        return self.whole and len(self.levels) == count > 2 and self.levels[-1] - self.levels[0] < 1.2 * count

    @cached_property
    def numbered(self) -> bool:
        """Whether the values count something: 1, 2, 3 or q1, q2, q3. A switch of 0 and 1 does not."""
        if self.numeric:
            numbers = self.levels
            if not self.whole or numbers.to_list()[:3] == [0, 1] or 1 < numbers[0] < _FIRST_LARGE_SEED:
                return False
        elif self.levels.str.replace(r"\d+$", "").n_unique() == 1:
            numbers = self.levels.str.extract(r"(\d+)$").cast(pl.Float64).sort()
        else:
            return False
        return len(numbers) > 1 and not numbers.has_nulls() and bool((numbers.diff().drop_nulls() == 1).all())

    @property
    def identifiers(self) -> bool:
        """Whether these are words that differ only in their digits, as dates, hashes and numbered runs do."""
        return not self.numeric and self.levels.str.replace_all(r"[\da-f]*\d[\da-f]*", "").n_unique() == 1


def _is_round(number: float) -> bool:
    digits = f"{abs(number):.6e}".partition("e")[0].replace(".", "").rstrip("0")
    binary = number > 0 and number.is_integer() and (number % 16 == 0 or number in (12, 24))
    return len(digits) < 2 or (len(digits) == 2 and digits[1] == "5") or set(digits) == {"9"} or binary


def distinct(chosen: Iterable[Column]) -> int:
    """How many different rows these columns have."""
    frame = pl.DataFrame({each.name: each.cells for each in chosen})
    return frame.n_unique() if frame.width else 1


def determine(known: Sequence[Column], column: Column) -> bool:
    """Whether rows that agree in the `known` columns always agree in this one."""
    return distinct([*known, column]) == distinct(known)


def density(factors: Sequence[Column]) -> float:
    """The share of their values' combinations that occur. Columns with blanks depend on others, and are skipped."""
    complete = [each for each in factors if each.complete]
    return distinct(complete) / math.prod(each.choices for each in complete)


def crossed(column: Column, others: Sequence[Column]) -> float:
    """The share of the pairs of this column's values and the others' rows that occur."""
    return distinct([*others, column]) / (distinct(others) * column.choices)


def sets_the_scale(column: Column, scores: Column) -> bool:
    """Whether the scores go by this column as they go by dataset or by kind of metric, and seldom by a factor.

    Either its values' scores lie a factor of 50 apart, or it has six values or more and 90% of the variance.
    """
    if not scores.numeric:
        return False
    rows = pl.DataFrame({"value": column.cells, "score": scores.cells}).filter(pl.col("score").is_finite())
    score = pl.col("score")
    sizes = rows.group_by("value").agg(low=score.abs().min(), high=score.abs().max())
    apart = sizes.select(
        (pl.col("low").max() > 50 * pl.col("high").min()) & (pl.col("high").min() > 0)
    ).item()
    return bool(
        apart
        or (column.choices > 5 and rows.select(score.mean().over("value").var() > 0.9 * score.var()).item())
    )
