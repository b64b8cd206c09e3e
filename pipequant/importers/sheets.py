"""Sheets of results that no tool wrote."""

import polars as pl

from pipequant.importers import columns, layouts
from pipequant.importers.log import ImportOptions, Log, given_roles, listed
from pipequant.importers.roles import is_full_factorial, suggests_place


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
    frame, given = layouts.tidied(frame, log.notes), dict(given_roles(options))
    written, wide = frame.columns, options.get("wide")
    frame = layouts.from_wide(frame, wide, options) if wide else layouts.from_long(frame, options)
    if (state := columns.find_states(frame, given)) is not None:
        log.unfinished = columns.unfinished(frame.drop_in_place(state.name))
    if wide:
        log.steps = [] if wide in ("fold", "dataset") else [wide]
    elif set(given.values()) <= {"ignored"}:
        log.steps = layout_steps(frame, options.get("metric") or "loss")
    own = [] if wide else log.steps
    log.settings = _declared(frame.drop(listed(options.get("metric")), strict=False), own, given)
    log.results = frame.drop(log.settings.columns)
    is_open = {"dataset", "fold"} if own else set(map(str.lower, [*written, *listed(wide)]))
    log.unmarked = [name for name in log.results.columns if name.lower() in is_open]
    numeric = columns.numeric(log.results.drop(given, strict=False))
    log.objectives = [
        name for name in numeric if name.lower() == (layouts.WIDE_METRIC if wide else "loss")
    ] or numeric
    return log


def _declared(frame: pl.DataFrame, steps: list[str], given: dict[str, str]) -> pl.DataFrame:
    """The steps, and what `__` nests under one, as in `clf__C`. If the user names factors, only under those."""
    factors = {name.partition(".")[0] for name in given if given[name] in ("step", "hyperparameter")}
    outer = {name: name.partition("__")[0] for name in frame.columns if "__" in name}
    nested = {name: step for name, step in outer.items() if step in factors or not factors}
    declared = {*steps, *nested, *nested.values()}
    return pl.DataFrame([columns.as_text(column) for column in frame if column.name in declared])
