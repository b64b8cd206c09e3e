"""Brings tables as people write them to one row per trial and one column per setting or result."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import takewhile
from statistics import median

import polars as pl

from pipequant.errors import PipequantError
from pipequant.importers import columns, hints
from pipequant.importers.doubts import Doubt
from pipequant.importers.evidence import Column, determine, distinct
from pipequant.importers.log import ImportOptions, listed, named_columns, text_frame
from pipequant.importers.reprs import entries

WIDE_METRIC = "value"


def spread(column: pl.Series) -> pl.DataFrame | None:
    """A column per key, if the cells are dictionaries. Nested keys are joined with dots."""
    if column.dtype.is_numeric() or not column.count():
        return None
    text = columns.as_text(column)
    if not text.str.starts_with("{").all():
        return None
    found = text_frame([entries(each or "") for each in text])
    return found if found.width else None


def spread_all(frame: pl.DataFrame, options: ImportOptions) -> tuple[pl.DataFrame, list[str]]:
    """The table with its dictionaries spread, and the keys of those that hold settings, and not the metric."""
    made: list[pl.Series] = []
    candidates = {}
    for column in frame:
        if (keys := None if column.name in listed(options.get("ignore")) else spread(column)) is None:
            made.append(column)
            continue
        taken = {*frame.columns, *(each.name for each in made)}
        own = [each.alias(f"{column.name}.{each.name}") if each.name in taken else each for each in keys]
        if columns.key(options.get("metric") or "") not in (columns.key(each.name) for each in own):
            candidates[column.name] = own
        made += own
    if options.get("hyperparameters"):
        return pl.DataFrame(made), []
    drawn = [
        name
        for name, own in candidates.items()
        if all(each.numeric and each.scattered and not each.round for each in map(Column, own))
    ]
    if options.get("metric") and 0 < len(drawn) < len(candidates):
        raise Doubt(
            f"{drawn[0]!r} may hold settings or results. If settings, name them all with --hyperparameter.",
            {"ignore": [*listed(options.get("ignore")), *drawn]},
        )
    return pl.DataFrame(made), [each.name for own in candidates.values() for each in own]


def filled_down(frame: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """With merged cells filled, and their columns: words that tell the rows apart only once they are repeated."""
    words = (each for each in frame if each.dtype == pl.String and columns.as_numbers(each) is None)
    gapped = [each.name for each in takewhile(lambda each: each.has_nulls() and each[0] is not None, words)]
    if not gapped:
        return frame, []
    keys = [each.name for each in map(Column, frame) if not (each.numeric and each.scattered)]
    filled = frame.with_columns(frame[name].forward_fill() for name in gapped)
    proven = frame[keys].n_unique() < filled[keys].n_unique() == frame.height
    return (filled, gapped) if proven else (frame, [])


def from_long(frame: pl.DataFrame, options: ImportOptions) -> pl.DataFrame:
    """With a column per metric, if `long` says so or the metric is a cell of one column and no column's name."""
    metric, (names, _, values) = options.get("metric") or "", (options.get("long") or "").partition("=")
    if not names:
        if not metric or columns.find(frame, columns.key(metric)) is not None:
            return frame
        holding = [
            each.name
            for each in frame
            if each.dtype == pl.String and metric.lower() in each.str.to_lowercase()
        ]
        if len(holding) != 1:
            return frame
        names = holding[0]
    names = columns.named(frame.columns, names)
    named = {columns.key(each) for each in named_columns(options)}
    measured = [
        each.name
        for each in map(Column, frame)
        if each.numeric
        and columns.key(each.name) not in named
        and not (each.balanced or each.counts_rows)
        and each.choices > 1
        and not (each.round and not each.scattered)
    ]
    if not values and len(measured) != 1:
        if frame[names].n_unique() == frame.height:
            raise PipequantError(f"{metric!r} names a row. The table needs a row per trial, so transpose it.")
        if not measured:
            raise PipequantError(f"Name the column of numbers too, as in --long {names}=COLUMN.")
        raise Doubt(
            f"{names!r} names the metrics, and any of {', '.join(measured)} may hold their values.",
            {"long": f"{names}={measured[0]}"},
        )
    values = columns.named(frame.columns, values or measured[0])
    metrics = Column(frame[names])
    index = [
        each.name
        for each in map(Column, frame.drop({names, values, *measured}))
        if not each.counts_rows and (each.choices == 1 or not determine([metrics], each))
    ]
    turns = frame.drop_nulls(names).with_columns(_turn=pl.int_range(pl.len()).over([*index, names]))
    if clash := set(turns[names].cast(pl.String)) & set(index):
        raise PipequantError(f"{clash.pop()!r} is both a column and a metric in {names!r}. Rename one.")
    return turns.pivot(names, index=[*index, "_turn"], values=values).drop("_turn")


def from_wide(frame: pl.DataFrame, name: str, options: ImportOptions) -> pl.DataFrame:
    """With the columns of numbers stacked: their names under `name`, and their cells as the metric."""
    metric = options.get("metric") or WIDE_METRIC
    if taken := [each for each in frame.columns if each.lower() in (name.lower(), metric.lower())]:
        raise PipequantError(
            f"The table has a column {taken[0]!r} already. With --wide, both its NAME and --metric name new columns."
        )
    named = {columns.key(each) for each in (*named_columns(options), *listed(options.get("ignore")))}
    every = [
        Column(each) for each in frame if columns.key(each.name) not in {*named, "dataset", "fold", "seed"}
    ]
    words = [each for each in every if not each.numeric]
    for each in words:
        if 2 * each.cells.cast(pl.Float64, strict=False).count() > each.cells.count():
            row, word = columns.stray_word(each.cells)
            raise PipequantError(
                f"Row {row} holds {word!r} among the numbers of {each.name!r}. Correct or empty that cell."
            )
    results = [each for each in every if each.numeric and len(each.levels)]
    if len(results) < 2:
        raise PipequantError("--wide needs two or more columns of results, one for each choice.")
    _check_wide(frame, words, results, name, options)
    stacked = frame.with_columns(each.cells for each in results)
    on = [each.name for each in results]
    index = [each for each in frame.columns if each not in on]
    return stacked.unpivot(on, index=index, variable_name=name, value_name=metric)


def _check_wide(
    frame: pl.DataFrame, words: Sequence[Column], results: Sequence[Column], name: str, options: ImportOptions
) -> None:
    """Stop at numbers that may be no results of a choice: settings, sizes, or summaries of the others."""
    numbers = {each.name for each in results}
    known = [Column(each) for each in frame if each.name not in numbers]
    size = median(abs(median(each.levels)) for each in results)
    stems = [re.sub(r"\d+$", "", each.name) for each in results]
    usual = max(stems, key=stems.count)
    fractions = 2 * sum(each.whole for each in results) < len(results)
    vouched = options.get("steps") or options.get("ignore")
    settings, extras = [], []
    for column, stem in zip(results, stems, strict=True):
        unlike = not size / 10 <= abs(median(column.levels)) <= 10 * size
        unlike |= name == "fold" and stem != usual and stems.count(usual) > 1
        summary = hints.role(column.name) == "summary" or _is_mean(column, results)
        planned = not column.scattered and (column.round or column.balanced)
        leads = column is results[0] and (column.round or (column.whole and fractions))
        if (planned if known else leads) and distinct(known) < frame.height:
            settings.append(column.name)
            known.append(column)
        elif summary or (not vouched and (unlike or (column.counts_rows and size < 1))):
            extras.append(column.name)
    if settings or extras:
        steps = [*listed(options.get("steps")), *(each.name for each in words if settings), *settings]
        raise Doubt(
            f"{', '.join(map(repr, settings + extras))} may not hold the results of one {name}.",
            {"steps": steps, "ignore": [*listed(options.get("ignore")), *extras]},
        )
    placed = named_columns(options) or columns.find(frame, "dataset", "fold") is not None
    if name not in ("fold", "dataset") and len(words) == 1 and not placed:
        rows = words[0].name
        likely: ImportOptions = {"fold": rows} if hints.role(rows) == "fold" else {"dataset": rows}
        if hints.is_method(rows) or hints.is_setting(rows):
            likely = {"steps": [rows]}
        raise Doubt(f"{rows!r} may name datasets, examples or a second factor.", likely)


def _is_mean(column: Column, results: Sequence[Column]) -> bool:
    others = pl.DataFrame([each.cells for each in results if each is not column])
    if others.width < 2 or len(column.levels) < 3:
        return False
    spread = (others.max_horizontal() - others.min_horizontal()).mean()
    return bool(((others.mean_horizontal() - column.cells).abs() < 0.02 * spread).all())  # type: ignore[operator]
