"""Brings sheets as people write them to one row per trial and one column per setting or result."""

import re
from itertools import takewhile

import polars as pl

from pipequant.errors import Blank, PipequantError, Question
from pipequant.importers import columns
from pipequant.importers.log import ImportOptions, given_roles
from pipequant.importers.questions import described
from pipequant.table.cells import one_spelling

WIDE_METRIC = "value"
_SUMMARY = re.compile(r"(?i)\b(average|avg|mean|median|overall|rank|sd|std|total)\b")


def tidied(frame: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """With one spelling for each word, and merged cells filled where that tells the rows apart."""
    words = list(filter(columns.is_words, frame))
    gapped = [column.name for column in takewhile(lambda cells: cells.has_nulls() and cells[0], words)]
    keys = list({*columns.recurring(frame), *(column.name for column in words)})
    filled = frame.with_columns(frame[name].forward_fill() for name in gapped)
    if gapped and frame[keys].n_unique() < filled[keys].n_unique() == frame.height:
        notes.append(f"Merged cells: a blank in {', '.join(gapped)} repeats the cell above it.")
        frame = filled
    texts = [column.name for column in words if column.dtype == pl.String]
    frame, slips = one_spelling(frame, texts, columns.recurring(frame))
    notes += [f"Spelling: read {slip!r} as {slips[slip]!r}." for slip in slips]
    return frame


def _unnamed(frame: pl.DataFrame, options: ImportOptions) -> pl.DataFrame:
    taken = {"dataset", "fold", "seed", *(columns.key(name) for name, _ in given_roles(options))}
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
        candidates = described(frame[name].alias(f"{names}={name}") for name in numeric)
        raise Question(
            f"{names!r} names the metrics. If each method has its own column of results, add --wide method. "
            "Otherwise the sheet needs a row per trial, or per trial and metric.",
            blanks=[Blank("long", "Which column holds the values?", candidates)] if numeric else [],
        )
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
        raise PipequantError(f"{taken[0]!r} is a column already. --wide and its --metric name new columns.")
    texts = free.select(pl.col(pl.String))  # a word among mostly numbers is a slip
    mixed = [text.name for text in texts if 2 * text.cast(pl.Float64, strict=False).count() > text.count()]
    names = {*columns.numeric(free), *mixed}
    results = pl.DataFrame([columns.required_numbers(column) for column in free if column.name in names])
    if results.width < 2:
        raise PipequantError("--wide needs two or more columns of results, one for each choice.")
    if not any(map(options.get, ("steps", "hyperparameters", "ignore"))):
        _check_alike(results, name)
    index, holder = frame.drop(results.columns).columns, _holder(frame, options.get("metric"))
    stacked = frame.with_columns(results).unpivot(index=index, variable_name=name, value_name=metric)
    return _pivoted(stacked.rename({metric: "_value"}), holder, "_value", metric) if holder else stacked


def _check_alike(results: pl.DataFrame, name: str) -> None:
    """Ask if a column is named like a summary, or its numbers lie tenfold from the others'."""
    sizes = pl.Series(results.select(pl.all().abs().median()).row(0))
    is_apart = ~(sizes / sizes.median()).is_between(0.1, 10) & (sizes != sizes.median())
    if unlike := [*pl.Series(results.columns).filter(is_apart), *filter(_SUMMARY.search, results.columns)]:
        factors = described(results) | {name: "the columns' names"}
        raise Question(
            f"{', '.join(unlike)} may not hold the results of one {name}. Name the factors, or what to leave out.",
            blanks=[
                Blank("steps", "Which columns are factors?", factors, many=True),
                Blank("ignore", "Which should be left out?", described(results), many=True),
            ],
        )
