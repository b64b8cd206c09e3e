"""Sheets of results that no tool wrote."""

from __future__ import annotations

import re

import polars as pl

from pipequant.importers import columns, layouts
from pipequant.importers.log import ImportOptions, Log, listed, named_columns
from pipequant.importers.roles import is_full_factorial, suggests_place
from pipequant.table.cells import one_spelling

SCORES = re.compile(r"(split\d+|mean|std|rank)_(test|train|fit|score)_", re.IGNORECASE)


def layout_steps(frame: pl.DataFrame, metric: str, *, has_types: bool = False) -> list[str]:
    """The steps, if a sheet is in pipequant's own layout; else none.

    Hyperparameters' columns, `fold` or `loss` show that layout. Without them the steps must be a full factorial.
    `has_types` says that text was stored as such, so that digits in it are names.
    """
    names = list(map(str.lower, frame.columns))
    end = "fold" if "fold" in names else metric.lower()
    leading = frame.columns[: names.index(end)] if end in names else []
    plain = [name for name in leading if "__" not in name and name.lower() != "dataset"]
    is_text = columns.is_text if has_types else columns.is_words
    steps = [name for name in plain if is_text(frame[name])]
    if {name.partition("__")[0] for name in names if name.count("__") > 1} & set(map(str.lower, steps)):
        return steps
    if not steps or steps != plain or "__" in " ".join(leading):
        return []
    if end == "fold":
        return steps
    return steps if _is_settled(frame, steps, has_loss=end == "loss") else []


def _is_settled(frame: pl.DataFrame, steps: list[str], *, has_loss: bool) -> bool:
    keys = [name for name in frame.columns if name in steps or name.lower() == "dataset"]
    if frame[keys].n_unique() < len(frame) or any(map(suggests_place, frame[steps])):
        return False
    return has_loss or is_full_factorial(frame[steps])


def from_frame(frame: pl.DataFrame, options: ImportOptions, form: str = "a sheet of results") -> Log:
    log = Log(form, pl.DataFrame(), pl.DataFrame(), [], repeats=None, is_sheet=True)
    frame = layouts.filled_down(layouts.spread_all(frame), log.notes)
    written = frame.columns
    if wide := options.get("wide"):
        frame = layouts.from_wide(frame, wide, options)
        log.steps = [] if wide in ("fold", "dataset") else [wide]
    else:
        frame = layouts.from_long(frame, options)
    if (state := columns.find_states(frame, named_columns(options))) is not None:
        log.unfinished = columns.unfinished(frame.drop_in_place(state.name))
    frame = _one_spelling(frame, log.notes)
    declared = _declared_settings(frame, log, options)
    log.settings = pl.DataFrame([columns.as_text(frame[name]) for name in declared])
    log.results = frame.drop(declared)
    log.unmarked = [name for name in log.results.columns if name in written or name == wide]
    log.unmarked = [name for name in log.unmarked if not (declared and SCORES.match(name))]
    log.objectives = columns.numeric(log.results)
    log.maximize = dict.fromkeys(columns.under(frame, "mean_test_"), True)
    default = layouts.WIDE_METRIC if wide else "loss"
    if own := list(log.maximize) or [name for name in log.objectives if name.lower() == default]:
        log.objectives = own
    if declared and log.steps:  # our own layout, in which all else is a result
        log.unmarked = [name for name in log.unmarked if name.lower() in ("dataset", "fold")]
    return log


def _declared_settings(frame: pl.DataFrame, log: Log, options: ImportOptions) -> list[str]:
    """The steps of our own layout, and what `__` nests under a step, as in scikit-learn's `clf__C`."""
    nested = [name for name in frame.columns if "__" in name and name != options.get("metric")]
    if named := [*listed(options.get("steps")), *listed(options.get("hyperparameters"))]:
        outer = {name.partition(".")[0] for name in named}
        nested = [name for name in nested if name.partition("__")[0] in outer]
    elif not (log.steps or named_columns(options)):
        log.steps = layout_steps(frame, options.get("metric") or "loss") if nested or "fold" in frame else []
    steps = {name.partition("__")[0] for name in nested} | set(() if options.get("wide") else log.steps)
    return [name for name in frame.columns if name in nested or name in steps]


def _one_spelling(frame: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    words = [column.name for column in frame if column.dtype == pl.String and columns.is_words(column)]
    frame, slips = one_spelling(frame, words, columns.recurring(frame))
    if slips:
        notes.append(f"Spelling: read {', '.join(f'{old!r} as {slips[old]!r}' for old in list(slips)[:12])}.")
    return frame
