"""A setting's values: one spelling for each, their type, and whether they are continuous."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from math import isclose

import polars as pl

from pipequant.importers.log import Log
from pipequant.importers.reprs import ADDRESS, tidy
from pipequant.table.cells import typed

_MOST_LISTED = 12
_WHOLE = r"^[+-]?\d+$"


def tidy_settings(log: Log) -> None:
    """Spell each value one way, and without its memory address."""
    log.settings = pl.DataFrame([_tidied(column) for column in log.settings])
    addressed = [column for column in log.settings if column.str.contains(" at 0x", literal=True).any()]
    for column in addressed:
        log.settings = log.settings.with_columns(column.str.replace_all(ADDRESS, ""))
    marks = [
        column.alias(f"\0{mark}")
        for mark, column in log.marks.items()
        if mark in ("budget", "dataset", "fold")
    ]
    for column in addressed:
        # Two objects that print alike but for their addresses are two choices, if nothing else parts their rows.
        rows = log.settings.hstack(marks)
        reused = column.n_unique() < len(column) or log.settings.width == 1
        if reused and rows.with_columns(column).n_unique() > rows.n_unique():
            log.settings = log.settings.with_columns(_numbered(column, log.settings[column.name]))
    choosers = {name: name.removesuffix(":__choice__") for name in log.settings.columns}  # as in auto-sklearn
    log.settings.columns = list(choosers.values())
    log.parents = {
        choosers.get(child, child): choosers.get(parent, parent) for child, parent in log.parents.items()
    }


def _tidied(column: pl.Series) -> pl.Series:
    spelled = column.unique()
    printed = spelled.filter(spelled.str.contains(r"[(\[<\n]|^np\."))
    return column.replace(printed, [tidy(text) for text in printed]) if len(printed) else column


def _numbered(addressed: pl.Series, bare: pl.Series) -> pl.Series:
    alike: dict[str, list[str]] = {}
    for full, short in (
        pl.DataFrame({"full": addressed, "short": bare}).unique(maintain_order=True).drop_nulls().rows()
    ):
        alike.setdefault(short, []).append(full)
    return addressed.replace(
        {
            full: f"{short}#{index}" if len(group) > 1 else short
            for short, group in alike.items()
            for index, full in enumerate(group, 1)
        }
    )


def typed_values(cells: pl.Series, *, padded: bool, inapplicable: bool) -> pl.Series:
    """One hyperparameter's cells in their own type, with None as NULL.

    `padded`: the column had blanks, for which pandas turns whole numbers into floats. `inapplicable`: a blank
    here means "does not apply", which becomes `n/a` where it would otherwise be taken for None.
    """
    is_none = (cells == "None").fill_null(False)
    if inapplicable and is_none.any() and cells.has_nulls():
        return cells.fill_null("n/a").set(is_none, None)
    cells = cells.set(is_none, None)
    spelled = cells.drop_nulls().unique()
    parsed = typed(spelled)
    if parsed.dtype == pl.String or parsed.has_nulls() or spelled.str.contains(",", literal=True).any():
        return cells
    if parsed.dtype == pl.Float64:
        whole = spelled.str.contains(_WHOLE)
        if not parsed.is_finite().all() or parsed.filter(whole).is_in(parsed.filter(~whole).implode()).any():
            return cells  # 1 and 1.0 are two values, as for max_features
        if padded and (parsed == parsed.round()).all() and (parsed.abs() < 2**53).all():
            parsed = parsed.cast(pl.Int64)
    return cells.replace_strict(spelled, parsed, default=None, return_dtype=parsed.dtype)


def is_continuous(cells: pl.Series, *, ranged: bool = False, alone: bool = False) -> bool:
    """Whether values were drawn from a range, rather than laid out to be compared, as a grid's are.

    `cells` has one per configuration. `ranged` says that the log declares a range, and `alone` that nothing
    else varies.
    """
    numbers = cells.cast(pl.String).cast(pl.Float64, strict=False).drop_nulls().drop_nans()
    if numbers.is_empty() or not numbers.is_finite().all():
        return False
    counts = numbers.rename("value").value_counts()
    if (counts["count"] > 1).all() or len(counts) == 1:
        return False
    many = len(counts) > _MOST_LISTED
    if len(counts) > 1000:
        return True
    levels = counts["value"].sort().to_list()
    short = all(float(f"{level:.3g}") == float(f"{level:.12g}") for level in levels)
    even = evenly_spaced(levels)
    if alone and (even or (short and not many and not ranged)):
        return False
    drawn = len(levels) > 5 or (not even and (ranged or not short))
    return many or (drawn and 2 * len(levels) > len(numbers))


def evenly_spaced(levels: Sequence[float]) -> bool:
    """On a linear or a logarithmic scale."""
    pairs = list(pairwise(levels))
    steps = [[high - low for low, high in pairs]]
    if steps == [[1]]:
        return True
    if levels[0] > 0:
        steps.append([high / low for low, high in pairs])
    return len(pairs) > 1 and any(all(isclose(gap, gaps[0], rel_tol=1e-4) for gap in gaps) for gaps in steps)
