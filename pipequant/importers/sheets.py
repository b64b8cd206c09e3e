"""Sheets of results that no tool wrote."""

import polars as pl

from pipequant.importers import columns, layouts
from pipequant.importers.log import Log
from pipequant.importers.options import ImportOptions, given_roles
from pipequant.importers.roles import is_full_factorial, suggests_place
from pipequant.table.cells import one_spelling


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
    keys = [name for name in frame.columns if name in steps or name.lower() == "dataset"]
    if end != "fold" and (frame[keys].n_unique() < len(frame) or any(map(suggests_place, frame[steps]))):
        return []
    return steps if end in ("fold", "loss") or is_full_factorial(frame[steps]) else []


def from_frame(frame: pl.DataFrame, options: ImportOptions) -> Log:
    log = Log("a sheet of results", pl.DataFrame(), pl.DataFrame(), [], repeats=None, is_sheet=True)
    frame, given = layouts.filled_down(frame, log.notes), dict(given_roles(options))
    written, wide = frame.columns, options.get("wide")
    frame = layouts.from_wide(frame, wide, options) if wide else layouts.from_long(frame, options)
    if (state := columns.find_states(frame, given)) is not None:
        log.unfinished = columns.unfinished(frame.drop_in_place(state.name))
    words = [column.name for column in frame if column.dtype == pl.String and columns.is_words(column)]
    frame, slips = one_spelling(frame, words, columns.recurring(frame))
    if slips:
        log.notes.append(
            f"Spelling: read {', '.join(f'{old!r} as {slips[old]!r}' for old in list(slips)[:12])}."
        )
    # `__` nests a setting under its step, as in scikit-learn's `clf__C`.
    nested = [name for name in frame.columns if "__" in name and name != options.get("metric")]
    if factors := {name.partition(".")[0] for name in given if given[name] in ("step", "hyperparameter")}:
        nested = [name for name in nested if name.partition("__")[0] in factors]
    own = [] if given or wide else layout_steps(frame, options.get("metric") or "loss")
    declared = {*own, *nested, *(name.partition("__")[0] for name in nested)}
    log.steps = [wide] if wide and wide not in ("fold", "dataset") else own
    log.settings = pl.DataFrame([columns.as_text(column) for column in frame if column.name in declared])
    log.results = frame.drop(declared, strict=False)
    is_open = {"dataset", "fold"} if own else {name.lower() for name in (*written, wide or "")}
    log.unmarked = [name for name in log.results.columns if name.lower() in is_open]
    numeric = [name for name in columns.numeric(log.results) if name not in given]
    default = layouts.WIDE_METRIC if wide else "loss"
    log.objectives = [name for name in numeric if name.lower() == default] or numeric
    return log
