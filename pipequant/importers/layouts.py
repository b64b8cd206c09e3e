"""Brings sheets as people write them to one row per trial and one column per setting or result."""

from __future__ import annotations

import re
from itertools import takewhile

import polars as pl

from pipequant.errors import Blank, PipequantError, Question
from pipequant.importers import columns
from pipequant.importers.log import ImportOptions, listed, named_columns, text_frame
from pipequant.importers.questions import describe
from pipequant.importers.reprs import entries

WIDE_METRIC = "value"
_SUMMARY = re.compile(r"(?i)\b(average|avg|mean|median|overall|rank|sd|std|total)\b")


def spread(column: pl.Series) -> pl.DataFrame:
    """A column per key if the cells are dictionaries, and else none. Nested keys are joined with dots."""
    if column.dtype.is_numeric() or not columns.as_text(column).str.starts_with("{").all():
        return pl.DataFrame()
    return text_frame([entries(cell or "") for cell in columns.as_text(column)])


def spread_all(frame: pl.DataFrame) -> pl.DataFrame:
    made: list[pl.Series] = []
    for column in frame:
        keys = spread(column)
        taken = {*frame.columns, *(earlier.name for earlier in made)} if keys.width else set()
        made += [key.alias(f"{column.name}.{key.name}") if key.name in taken else key for key in keys] or [
            column
        ]
    return pl.DataFrame(made)


def filled_down(frame: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """With merged cells filled: leading words that tell the rows apart only once they are repeated."""
    words = filter(columns.is_words, frame)
    gapped = [column.name for column in takewhile(lambda cells: cells.has_nulls() and cells[0], words)]
    if not gapped:
        return frame
    keys = list({*columns.recurring(frame), *(column.name for column in frame if columns.is_words(column))})
    filled = frame.with_columns(frame[name].forward_fill() for name in gapped)
    if not frame[keys].n_unique() < filled[keys].n_unique() == frame.height:
        return frame
    notes.append(f"Merged cells: a blank in {', '.join(gapped)} repeats the cell above it.")
    return filled


def _unnamed(frame: pl.DataFrame, options: ImportOptions) -> pl.DataFrame:
    named = map(columns.key, [*named_columns(options), *listed(options.get("ignore"))])
    taken = {*named, "dataset", "fold", "seed"}
    return frame.drop(name for name in frame.columns if columns.key(name) in taken)


def _holder(frame: pl.DataFrame, metric: str | None) -> str | None:
    """The column in which the metric is a cell, unless it names a column."""
    if not metric or columns.key(metric) in map(columns.key, frame.columns):
        return None
    texts = frame.select(pl.col(pl.String).str.to_lowercase())
    return next((column.name for column in texts if metric.lower() in column), None)


def from_long(frame: pl.DataFrame, options: ImportOptions) -> pl.DataFrame:
    """With a column per metric, if `long` says so or the metric is a cell."""
    names, _, values = (options.get("long") or _holder(frame, options.get("metric")) or "").partition("=")
    if not names:
        return frame
    names, numeric = columns.named(frame.columns, names), columns.numeric(_unnamed(frame, options))
    if not values and len(numeric) != 1:
        raise Question(
            f"{names!r} names the metrics. If each method has its own column of results, add --wide method. "
            "Otherwise the sheet needs a row per trial, or per trial and metric.",
            blanks=[Blank("long", "Which column holds the values?", {
                f"{names}={name}": describe(frame[name]) for name in numeric
            })] if numeric else [],
        )  # fmt: skip
    return _pivoted(frame, names, columns.named(frame.columns, values or numeric[0]), options.get("metric"))


def _pivoted(frame: pl.DataFrame, names: str, values: str, metric: str | None) -> pl.DataFrame:
    index = frame.drop(names, values).columns
    turns = frame.drop_nulls(names).with_columns(_turn=pl.int_range(pl.len()).over([*index, names]))
    if clash := set(turns[names].cast(pl.String)) & set(index):
        raise PipequantError(f"{clash.pop()!r} is both a column and a metric in {names!r}. Rename one.")
    pivoted = turns.pivot(names, index=[*index, "_turn"], values=values).drop("_turn")
    return pivoted.drop_nulls(columns.named(pivoted.columns, metric, "metric")) if metric else pivoted


def from_wide(frame: pl.DataFrame, name: str, options: ImportOptions) -> pl.DataFrame:
    """With the columns of numbers stacked: their names under `name`, and their cells as the metric."""
    metric, free = options.get("metric") or WIDE_METRIC, _unnamed(frame, options)
    if taken := [column for column in frame.columns if column.lower() in (name.lower(), metric.lower())]:
        raise PipequantError(
            f"There is a column {taken[0]!r} already. --wide and its --metric name new columns."
        )
    for column in filter(columns.is_words, free):
        if 2 * column.cast(pl.Float64, strict=False).count() > column.count():
            raise columns.stray_word(column)
    results = pl.DataFrame([columns.as_numbers(free[column]) for column in columns.numeric(free)])
    if results.width < 2:
        raise PipequantError("--wide needs two or more columns of results, one for each choice.")
    if not any(map(options.get, ("steps", "hyperparameters", "ignore"))):
        _check_alike(results, name)
    index, holder = frame.drop(results.columns).columns, _holder(frame, options.get("metric"))
    stacked = frame.with_columns(results).unpivot(
        results.columns, index=index, variable_name=name, value_name=metric
    )
    if holder is None:
        return stacked
    return _pivoted(stacked.rename({metric: "_value"}), holder, "_value", metric)


def _check_alike(results: pl.DataFrame, name: str) -> None:
    """Ask if a column is named like a summary, or its numbers lie tenfold from the others'."""
    sizes = pl.Series(results.select(pl.all().abs().median()).row(0))
    is_apart = ~(sizes / sizes.median()).is_between(0.1, 10) & (sizes != sizes.median())
    unlike = [column for column, apart in zip(results.columns, is_apart, strict=True) if apart]
    if unlike := unlike or list(filter(_SUMMARY.search, results.columns)):
        candidates = {column.name: describe(column) for column in results}
        raise Question(
            f"{', '.join(unlike)} may not hold the results of one {name}. Name the factors, or what to leave out.",
            blanks=[
                Blank(
                    "steps",
                    "Which columns are factors?",
                    candidates | {name: "the columns' names"},
                    many=True,
                ),
                Blank("ignore", "Which should be left out?", candidates, many=True),
            ],
        )
