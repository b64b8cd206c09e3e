"""Tables in which no tool marks a column as a setting or a result."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

import polars as pl

from pipequant.errors import PipequantError
from pipequant.importers import columns, hints, layouts
from pipequant.importers.doubts import Doubt
from pipequant.importers.evidence import Column, crossed, distinct
from pipequant.importers.log import ImportOptions, Log, listed, named_columns
from pipequant.importers.roles import Design
from pipequant.table.cells import one_spelling
from pipequant.table.direction import higher_is_better

_SEEDS = ("seed", "random_seed", "random_state")
SCORES = re.compile(r"(split\d+|mean|std|rank)_(test|train|fit|score)_", re.IGNORECASE)


def objectives(results: pl.DataFrame) -> list[str]:
    """The results that could be the metric, the likeliest first."""
    found = [
        each.name
        for each in results
        if each.count() and not each.name.startswith("_") and columns.as_numbers(each) is not None
    ]
    return sorted(found, key=lambda name: (higher_is_better(name) is None, "train" in name.lower()))


def ask_for_metric(frame: pl.DataFrame) -> Doubt:
    numeric = objectives(frame[frame.columns[::-1]])
    if not numeric:
        raise PipequantError("No column holds numbers, so there is no result to analyse. Is this a log?")
    cause = f"Nothing marks the result to analyse. Name it with --metric: {', '.join(numeric[:20])}."
    stems = [stem for name in numeric if (stem := re.sub(r"[ _-]?\d+$", "", name)) != name]
    if len(stems) > 1 and len(set(stems)) == 1 and higher_is_better(numeric[0]) is None:
        name = "fold" if hints.role(stems[0]) == "fold" else "method"
        return Doubt(f"{cause} If each of them is one choice's result, use --wide.", {"wide": name})
    return Doubt(cause, {"metric": numeric[0]})


def from_frame(frame: pl.DataFrame, options: ImportOptions) -> Log:
    state = columns.find_states(frame, named_columns(options))
    frame, keys = layouts.spread_all(frame, options)
    frame, merged = layouts.filled_down(frame)
    if wide := options.get("wide"):
        frame = layouts.from_wide(frame, wide, options)
    else:
        frame = layouts.from_long(frame, options)
    nests = {name.partition("__")[0] for name in frame.columns if "__" in name}
    nested = [name for name in frame.columns if "__" in name or name in nests]
    metric = _metric(frame, options, searched=bool(nested))
    rest = frame.drop(metric)
    words = [each.name for each in rest if each.dtype == pl.String and columns.as_numbers(each) is None]
    recurring = [each.name for each in rest.head(10_000) if 2 * each.n_unique() <= len(each)]
    frame, slips = one_spelling(frame, words, recurring)
    unfinished = None if state is None else columns.unfinished(frame.drop_in_place(state.name))
    declared = [name for name in (*keys, *nested) if name != metric]
    form = "a reshaped search log" if declared else "a table of factors"
    log = with_roles(form, frame, metric, declared, options, unfinished)
    log.factorial, log.ordered = not declared, not SCORES.match(metric)
    log.repeats = None
    log.maximize = {name: True for name in log.results.columns if name.lower().startswith("mean_test_")}
    if slips:
        log.notes.append(
            f"Spelling: read {', '.join(f'{old!r} as {slips[old]!r}' for old in list(slips)[:12])}."
        )
    if merged:
        log.notes.append(f"Merged cells: a blank in {', '.join(merged)} repeats the cell above it.")
    take_replicates(log, options)
    if declared:
        check_declared(log, options)
    return log


def _metric(frame: pl.DataFrame, options: ImportOptions, *, searched: bool) -> str:
    if wanted := options.get("metric") or (options.get("wide") and layouts.WIDE_METRIC):
        return columns.named(frame.columns, wanted, "metric")
    means = list(columns.under(frame, "mean_test_"))
    known = [name for name in frame.columns if "__" not in name and higher_is_better(name) is not None]
    for found in (means, *(([each for each in known if each.lower() == "loss"], known) if searched else ())):
        if len(found) == 1:
            return found[0]
    raise ask_for_metric(frame)


def with_roles(
    form: str,
    frame: pl.DataFrame,
    metric: str,
    declared: Collection[str],
    options: ImportOptions,
    unfinished: pl.Series | None,
) -> Log:
    """The settings are the named columns, or else the declared ones and those that the cells prove."""
    wide = options.get("wide")
    given = [*listed(options.get("steps")), *listed(options.get("hyperparameters"))]
    nests = {name.rpartition("__")[0].replace("__", ".") for name in declared}.difference(frame.columns)
    chosen = [columns.named(frame.columns, each) for each in given if each.replace("__", ".") not in nests]
    own = [wide] if wide and wide not in ("fold", "dataset") and wide not in chosen else []
    ignored = [
        columns.named(frame.columns, each, "column to ignore") for each in listed(options.get("ignore"))
    ]
    marks = [columns.named(frame.columns, each) for each in named_columns(options) if each not in given]
    reserved = _reserved(frame.drop(metric, *{*chosen, *ignored, *marks} - {metric}), options)
    rows = frame.drop(
        *ignored, *(name for name in frame.columns if SCORES.match(name) and name not in (metric, *ignored))
    )
    if unfinished is not None and unfinished.null_count():
        rows = rows.filter(unfinished.is_null())
    drawn = [name for name in reserved if columns.key(name) in _SEEDS and Column(rows[name]).scattered]
    marks += [name for name in reserved if name not in drawn]
    settings = [name for name in dict.fromkeys((*declared, *chosen, *own)) if name not in (*marks, *ignored)]
    if metric in (*settings, *marks, *ignored):
        raise PipequantError(f"{metric!r} is the metric, and can have no other role. Name another column.")
    design = Design(rows.drop(drawn), metric, dict.fromkeys(marks), settings)
    if not given:
        settings += design.factors(options)
    elif not (drawn or options.get("repeats")):
        design.check_named(options)
    counters = [
        each.name
        for each in design.free
        if each.counts_rows and each.name not in settings and design.order[each.name] < design.order[metric]
    ]
    taken = [name for name in frame.columns if name in (*settings, *reserved)]
    results = frame.drop(*taken, *ignored, *counters)
    log = Log(form, pl.DataFrame([columns.as_text(frame[name]) for name in taken]), results, [metric])
    log.unfinished, log.ignored = unfinished, [*ignored, *counters]
    return log


def _reserved(frame: pl.DataFrame, options: ImportOptions) -> list[str]:
    """The columns with the names that pipequant's own layout gives a meaning."""
    found = [columns.find(frame, mark) for mark in ("dataset", "fold") if not options.get(mark)]
    seeds = columns.find(frame, *_SEEDS)
    found.append(seeds if seeds is not None and columns.as_numbers(seeds) is not None else None)
    return [each.name for each in found if each is not None]


def take_replicates(log: Log, options: ImportOptions) -> None:
    """`dataset`, `fold` and `seed` say where a configuration ran, and are no part of it."""
    named = set(map(columns.key, named_columns(options)))
    free = log.settings.drop([name for name in log.settings.columns if columns.key(name) in named])
    for name in _reserved(free, options):
        column = log.settings.drop_in_place(name)
        if columns.key(name) not in _SEEDS:
            log.marks.setdefault(columns.key(name), column)
            continue
        others = [Column(each) for each in (*log.settings, log.marks.get("dataset")) if each is not None]
        has_folds, log.repeats = "fold" in log.marks or options.get("fold"), "mean"
        if column.n_unique() > 1 and not has_folds and crossed(Column(column), others) == 1:
            log.marks["fold"] = column
        else:
            log.ignored.append(name)


def check_declared(log: Log, options: ImportOptions) -> None:
    """A run's settings also hold its own name or folder, and may say on what or for which repeat it ran."""
    named = {
        columns.key(log.aliases.get(each, each))
        for each in (*named_columns(options), *listed(options.get("ignore")))
    }
    varied = [each for each in map(Column, log.settings) if each.choices > 1]
    likely: ImportOptions = {}
    doubtful = []
    for column in varied if len(varied) > 1 else ():
        if columns.key(column.name) in named or "__" in column.name:
            continue
        role, given = hints.role(column.name), options | likely
        own_name = (
            len(column.levels) == log.settings.height > 8
            and column.identifiers
            and column.levels[0][0] not in "([{"
        )
        if own_name and 2 * distinct(each for each in varied if each is not column) > log.settings.height:
            log.ignored.append(log.settings.drop_in_place(column.name).name)
            continue
        if role == "dataset" and not column.numeric:
            likely["dataset"] = [*listed(given.get("dataset")), column.name]
        elif columns.key(column.name) == "budget" and column.numeric and "budget" not in log.marks:
            likely["budget"] = column.name
        elif role != "fold" or (column.numeric and not column.whole):
            continue
        elif column.balanced and not given.get("fold") and "fold" not in log.marks:
            likely["fold"] = column.name
        else:
            likely["ignore"] = [*listed(given.get("ignore")), column.name]
        doubtful.append(repr(column.name))
    if doubtful:
        raise Doubt(
            f"{', '.join(doubtful)} may name datasets, repeats or budgets. "
            "If it is a setting, say so with --hyperparameter.",
            likely,
        )


def add_extras(log: Log, extras: Sequence[pl.Series], options: ImportOptions) -> None:
    """Columns that someone added to a tool's own, as when the results of several searches are stacked."""
    known = {*log.settings.columns, *log.results.columns}
    extras = [each for each in extras if each.name not in known]
    if not extras or not log.objectives:
        return
    frame = pl.DataFrame([*log.settings, *extras, log.results[log.objectives[0]].alias("\0")])
    own = {name for name in frame.columns if columns.key(name) in map(columns.key, named_columns(options))}
    dropped = [name for name in frame.columns if name in listed(options.get("ignore"))]
    reserved = _reserved(pl.DataFrame(extras).drop(*own, *dropped, strict=False), options)
    design = Design(
        frame.drop(dropped), "\0", [*reserved, *own.difference(log.settings.columns)], log.settings.columns
    )
    settings = [*reserved, *design.factors(options)]
    log.settings = log.settings.hstack([columns.as_text(each) for each in extras if each.name in settings])
    log.results = log.results.hstack([each for each in extras if each.name not in settings])
    if reserved:
        take_replicates(log, options)
