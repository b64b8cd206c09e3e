"""Sheets of results that no tool wrote, brought to one row per trial and one column per setting or result."""

import re
from itertools import takewhile

import polars as pl

from pipequant.errors import Blank, PipequantError, Question, as_list
from pipequant.importers import columns
from pipequant.importers.log import ImportOptions, Log, given_roles
from pipequant.importers.roles import described, is_full_factorial, suggests_place
from pipequant.table.cells import one_spelling

_WIDE_METRIC = "value"
_SUMMARY = re.compile(r"(?i)\b(average|avg|mean|median|overall|rank|sd|std|total)\b")


def layout_steps(frame: pl.DataFrame, metric: str, *, has_types: bool = False) -> list[str]:
    """The steps, if a sheet is in pipequant's own layout; else none.

    Hyperparameters' columns, `fold` or `loss` show that layout. Without them the steps must be a full factorial.
    `has_types` says that text was stored as such, so that digits in it are names.
    """
    names = list(map(str.lower, frame.columns))
    end = "fold" if "fold" in names else metric.lower()
    leading = frame.columns[: names.index(end)] if end in names else []
    plain = [name for name in leading if "__" not in name and name.lower() != "dataset"]
    steps = [name for name in plain if (columns.is_text if has_types else columns.is_words)(frame[name])]
    if {name.partition("__")[0] for name in names if name.count("__") > 1} & set(map(str.lower, steps)):
        return steps
    if not steps or steps != plain or "__" in " ".join(leading):
        return []
    return steps if end == "fold" or _is_settled(frame, steps, has_loss=end == "loss") else []


def _is_settled(frame: pl.DataFrame, steps: list[str], *, has_loss: bool) -> bool:
    keys = [name for name in frame.columns if name in steps or name.lower() == "dataset"]
    is_apart = frame[keys].n_unique() == len(frame) and not any(map(suggests_place, frame[steps]))
    return is_apart and (has_loss or is_full_factorial(frame[steps]))


def from_frame(frame: pl.DataFrame, options: ImportOptions) -> Log:
    log = Log("a sheet of results", pl.DataFrame(), pl.DataFrame(), [], repeats=None, is_sheet=True)
    frame, given = _tidied(frame, log.notes), dict(given_roles(options))
    written, wide = frame.columns, options.get("wide")
    frame = _from_wide(frame, wide, options) if wide else _from_long(frame, options)
    if (state := columns.find_states(frame, given)) is not None:
        log.unfinished = columns.unfinished(frame.drop_in_place(state.name))
    if wide:
        log.steps = [] if wide in ("fold", "dataset") else [wide]
    elif set(given.values()) <= {"ignored"}:
        log.steps = layout_steps(frame, options.get("metric") or "loss")
    own = [] if wide else log.steps
    log.settings = _declared(frame.drop(as_list(options.get("metric")), strict=False), own, given)
    log.results = frame.drop(log.settings.columns)
    is_open = {"dataset", "fold"} if own else set(map(str.lower, [*written, *as_list(wide)]))
    log.unmarked = [name for name in log.results.columns if name.lower() in is_open]
    numeric = columns.numeric(log.results.drop(given, strict=False))
    log.objectives = [
        name for name in numeric if name.lower() == (_WIDE_METRIC if wide else "loss")
    ] or numeric
    return log


def _declared(frame: pl.DataFrame, steps: list[str], given: dict[str, str]) -> pl.DataFrame:
    """The steps, and what `__` nests under one, as in `clf__C`. If the user names factors, only under those."""
    factors = {name.partition(".")[0] for name in given if given[name] in ("step", "hyperparameter")}
    outer = {name: name.partition("__")[0] for name in frame.columns if "__" in name}
    nested = {name: step for name, step in outer.items() if step in factors or not factors}
    declared = {*steps, *nested, *nested.values()}
    return pl.DataFrame([columns.as_text(column) for column in frame if column.name in declared])


def _tidied(frame: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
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


def _from_long(frame: pl.DataFrame, options: ImportOptions) -> pl.DataFrame:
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


def _from_wide(frame: pl.DataFrame, name: str, options: ImportOptions) -> pl.DataFrame:
    """With the columns of numbers stacked: their names under `name`, and their cells as the metric."""
    metric, free = options.get("metric") or _WIDE_METRIC, _unnamed(frame, options)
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
