"""A setting's values: one spelling for each, their type, and whether they are continuous."""

import polars as pl

from pipequant.importers.log import Log
from pipequant.importers.reprs import ADDRESS, tidy
from pipequant.space import Hyperparameter, Range
from pipequant.table.cells import typed

_FEW_LISTED, _MOST_LISTED, _DIGITS_TYPED = 5, 12, 4


def tidy_settings(log: Log) -> None:
    """Spell each value one way, and without its memory address."""
    written = pl.DataFrame([_tidied(column) for column in log.settings])
    addressed = [column for column in written if column.str.contains(" at 0x", literal=True).any()]
    log.settings = written.with_columns(column.str.replace_all(ADDRESS, "") for column in addressed)
    places = [
        log.marks[mark].alias(f"\0{mark}") for mark in ("budget", "dataset", "fold") if mark in log.marks
    ]
    for column in addressed:
        # Two objects that print alike but for their addresses are two choices, if nothing else parts their rows.
        rows = log.settings.hstack(places)
        is_reused = column.n_unique() < len(column) or written.width == 1
        if is_reused and rows.with_columns(column).n_unique() > rows.n_unique():
            objects = pl.DataFrame({"full": column, "bare": rows[column.name]}).unique(maintain_order=True)
            numbered = pl.format("{}#{}", "bare", pl.col("full").cum_count().over("bare"))
            names = objects.select(pl.when(pl.len().over("bare") > 1).then(numbered).otherwise("bare"))
            log.settings = log.settings.with_columns(column.replace(objects["full"], names.to_series()))


def _tidied(column: pl.Series) -> pl.Series:
    spelled = column.unique()
    printed = spelled.filter(spelled.str.contains(r"[(\[<\n]|^np\."))
    return column.replace(printed, [tidy(text) for text in printed]) if len(printed) else column


def typed_values(cells: pl.Series, *, padded: bool, exact: bool) -> pl.Series:
    """One hyperparameter's cells in their own type, with None as NULL.

    `padded`: the column had blanks, for which pandas turns whole numbers into floats. `exact`: a blank means
    "does not apply", which becomes `n/a` where it would otherwise be taken for None.
    """
    is_none = (cells == "None").fill_null(False)
    if exact and is_none.any() and cells.has_nulls():
        return cells.fill_null("n/a").set(is_none, None)
    cells = cells.set(is_none, None)
    spelled = cells.drop_nulls().unique()
    parsed = typed(spelled)
    if parsed.dtype == pl.String or parsed.has_nulls() or spelled.str.contains(",", literal=True).any():
        return cells
    if parsed.dtype == pl.Float64:
        whole = spelled.str.contains(r"^[+-]?\d+$")
        if not parsed.is_finite().all() or parsed.filter(whole).is_in(parsed.filter(~whole).implode()).any():
            return cells  # 1 and 1.0 are two values, as for max_features
        if padded and not exact and (parsed == parsed.round()).all() and (parsed.abs() < 2**53).all():
            parsed = parsed.cast(pl.Int64)
    return cells.replace_strict(spelled, parsed, default=None, return_dtype=parsed.dtype)


def is_continuous(cells: pl.Series, scale: str | None, *, alone: bool) -> bool:
    """Whether values were drawn from a range, rather than laid out to be compared, as a grid's are.

    `cells` has one per configuration. `scale` is what the log declares, and `alone` says that nothing else varies.
    """
    numbers = cells.cast(pl.String).cast(pl.Float64, strict=False).drop_nulls().drop_nans()
    levels = numbers.unique().sort()
    if scale == "list" or len(levels) < 2 or not levels.is_finite().all() or numbers.is_duplicated().all():
        return False
    is_even = any(
        gaps.is_close(gaps[0], rel_tol=1e-4).all() and (len(gaps) > 1 or gaps[0] == 1)
        for gaps in (levels.diff().slice(1), levels.log().diff().slice(1))
    )
    is_round = scale is None and levels.is_close(levels.round_sig_figs(_DIGITS_TYPED), rel_tol=1e-12).all()
    if (is_even or is_round) and (alone or len(levels) <= _FEW_LISTED):
        return False
    return len(levels) > _MOST_LISTED or 2 * len(levels) > len(numbers)


def hyperparameter(name: str, cells: pl.Series, scale: str | None, *, is_range: bool) -> Hyperparameter:
    """Without a declared scale, a range has whichever puts the median nearer to its middle."""
    if not is_range:
        return Hyperparameter(name, tuple(cells.unique().sort(nulls_last=True)))
    numbers = cells.cast(pl.Float64, strict=False).drop_nulls().sort()
    low, median, high = numbers.gather([0, len(numbers) // 2, -1])
    is_skewed = 0 < 10 * low < high and 2 * median < (low * high) ** 0.5 + (low + high) / 2
    return Hyperparameter(
        name, range=Range(low, high, scale == "log" if scale else is_skewed, cells.dtype == pl.Int64)
    )
