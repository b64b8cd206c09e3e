"""Chooses the metric and its direction, and the trials that can be compared with each other."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import polars as pl

from pipequant.errors import PipequantError, unknown
from pipequant.importers import columns, names
from pipequant.importers.log import ImportOptions, Log


def resolve(log: Log, wanted: str, valid: Sequence[str], kind: str) -> str:
    """A column by its name here or in the log; failing that, in any letter case and punctuation."""
    known = {alias: name for alias, name in log.aliases.items() if name in valid}
    known = {name: name for name in valid} | known
    for spelling in (str, str.casefold, names.key):
        for alias, name in known.items():
            if spelling(alias) == spelling(wanted):
                return name
    raise unknown(kind, wanted, valid)


def apply_roles(log: Log, options: ImportOptions) -> tuple[list[str], list[str]]:
    """Move columns to the roles that the options give them. Returns the steps and hyperparameters named."""

    def take(wanted: str, kind: str) -> pl.Series:
        marks = {each.name: mark for mark, each in log.marks.items()}
        name = resolve(log, wanted, [*log.settings.columns, *log.results.columns, *marks], kind)
        if name in log.settings.columns:
            return log.settings.drop_in_place(name)
        if name in log.results.columns:
            log.objectives = [each for each in log.objectives if each != name]
            return log.results.drop_in_place(name)
        return log.marks.pop(marks[name])

    def setting(wanted: str) -> str:
        before = log.settings.columns
        column = columns.as_text(take(wanted, "column"))
        place = before.index(column.name) if column.name in before else len(before)
        others = log.settings.get_columns()
        log.settings = pl.DataFrame([*others[:place], column, *others[place:]])
        return column.name

    def step(wanted: str) -> str:
        """A step with one algorithm has no column, and is known by the prefix of its parameters."""
        prefixes = {name.rpartition("__")[0] for name in log.settings.columns}.difference(
            log.settings.columns
        )
        return next(
            (each for each in prefixes if each and wanted in (each, each.replace("__", "."))), ""
        ) or setting(wanted)

    for wanted in options.get("ignore") or ():
        if names.key(wanted) not in map(names.key, log.ignored):
            log.ignored.append(take(wanted, "column to ignore").name)
    steps = [step(wanted) for wanted in options.get("steps") or ()]
    hyperparameters = [setting(wanted) for wanted in options.get("hyperparameters") or ()]
    for mark, wanted_column in (("fold", options.get("fold")), ("dataset", options.get("dataset"))):
        if wanted_column:
            log.marks[mark] = take(wanted_column, f"{mark} column")
    if column_name := _budget_option(options)[0]:
        log.marks["budget"] = take(column_name, "budget column")
    return steps, hyperparameters


def choose_metric(log: Log, options: ImportOptions) -> tuple[str, bool, str]:
    """The metric, whether higher is better, and how that is known. Leaves only numbers among the results."""
    if (wanted := options.get("metric")) is not None:
        if not log.results.width:
            raise PipequantError(
                f"No column is named {wanted!r}, and none looks like a result. "
                "The log needs a row per trial, and a column for each setting and for the metric."
            )
        metric = resolve(log, wanted, log.results.columns, "metric")
    elif len(log.objectives) == 1:
        metric = log.objectives[0]
    else:
        shown = (
            ", ".join(log.objectives[:20])
            or "it must hold plain numbers, and none does that looks like a result"
        )
        raise PipequantError(f"The log does not say which result counts. Name one with --metric: {shown}.")
    measured = {
        each.name: columns.as_numbers(each, None if each.name == metric else ".") for each in log.results
    }
    if measured[metric] is None:
        row, word = columns.stray_word(log.results[metric])
        raise PipequantError(
            f"The metric {metric!r} must be numbers, but row {row} holds {word!r}. Correct or empty that cell."
        )
    log.ignored += [name for name, each in measured.items() if each is None]
    log.results = pl.DataFrame(
        [each for name, each in measured.items() if each is not None and (name == metric or each.count())]
    )
    if (given := options.get("maximize")) is not None:
        return metric, given, "as you said"
    if (maximize := direction(log, metric)) is None:
        raise PipequantError(
            f"{log.format[0].upper()}{log.format[1:]} does not say whether a higher or a lower {metric!r} "
            "is better. Add --maximize or --minimize."
        )
    return metric, maximize, "as the log says" if metric in log.maximize else "going by its name and sign"


def direction(log: Log, name: str) -> bool | None:
    """Whether higher is better in this result, where that can be told."""
    if name in log.maximize:
        return log.maximize[name]
    values = log.results[name].drop_nans()
    return names.higher_is_better(name, negative=(values <= 0).all() and (values < 0).any())


def leave_out(log: Log, metric: str) -> pl.Series:
    """Why each trial is left out, or NULL. Where no state is recorded, a trial without a score stays."""
    score = log.results[metric]
    if log.unfinished is None:
        return pl.Series([None] * len(score), dtype=pl.String)
    reasons = log.unfinished
    if "parent" in log.marks and "trial" in log.marks:
        scored_children = log.marks["parent"].filter(score.is_not_null()).drop_nulls()
        reasons = because(
            reasons, log.marks["trial"].is_in(scored_children.implode()), "parents of other runs"
        )
        _inherit(log)
    reasons = because(reasons, ~score.is_finite().fill_null(False), f"without a finite {metric}")
    if not log.exact and log.settings.width > 1:
        blank = log.settings.select(pl.all_horizontal(pl.all().is_null())).to_series()
        reasons = because(reasons, blank, "without any setting")
    return reasons


def because(reasons: pl.Series, mask: pl.Series, reason: str) -> pl.Series:
    return reasons.set(reasons.is_null() & mask.fill_null(False), reason)


def _inherit(log: Log) -> None:
    """A setting that a parent run logged and none of its children did holds for them all."""
    run, parent = log.marks["trial"], log.marks["parent"]
    rows = {each: index for index, each in enumerate(run)}
    above = pl.Series([rows.get(each) for each in parent], dtype=pl.UInt32)
    inherited = []
    for column in log.settings:
        own = pl.DataFrame({"cell": column, "parent": parent}).select(
            pl.col("cell").count().over("parent") > 0
        )
        if not column.name.startswith("best_"):  # scikit-learn's autologging repeats the winner there
            column = column.zip_with(own.to_series() | above.is_null(), column.gather(above))
        inherited.append(column)
    log.settings = pl.DataFrame(inherited)


def _budget_option(options: ImportOptions) -> tuple[str, str]:
    """The column and the value in `[COLUMN=]VALUE` or `COLUMN`, each empty if not given."""
    given = options.get("budget")
    column, _, value = ("" if given is None else str(given)).rpartition("=")
    return (column, value) if column or re.fullmatch(r"all|[\d.e+-]*", value) else (value, "")


def choose_budget(
    log: Log, metric: str, reasons: pl.Series, choices: Iterable[pl.Series], options: ImportOptions
) -> pl.Series:
    """Leave out all budgets but one: by default the largest at which every algorithm has a score."""
    wanted = _budget_option(options)[1]
    if "budget" not in log.marks:
        if wanted not in ("", "all"):
            raise PipequantError("This log records no budget. Name its column, as in --budget epochs=10.")
        return reasons
    name, spent = log.marks["budget"].name, columns.as_numbers(log.marks["budget"])
    if spent is None:
        raise PipequantError(f"The budget column {name!r} must hold numbers. Name another with --budget.")
    log.marks["budget"] = spent
    scored = reasons.is_null() & log.results[metric].is_finite()
    tried = pl.DataFrame({"budget": spent, **{str(index): each for index, each in enumerate(choices)}})
    tried = tried.filter(scored & spent.is_not_null())
    budgets = dict(sorted(tried["budget"].value_counts().rows()))
    listing = ", ".join(f"{each:.6g} ({count:,})" for each, count in list(budgets.items())[-12:])
    if not budgets:
        return reasons
    if wanted == "all":
        log.notes.append(f"Budget: each configuration at its largest {name}, as you said.")
        return reasons
    if wanted:
        number = pl.Series([wanted]).cast(pl.Float64, strict=False).fill_null(float("nan")).item()
        chosen = min(budgets, key=lambda each: abs(each - number))
        if not abs(chosen - number) <= 0.01 * abs(chosen):
            raise PipequantError(f"No trial finished at {name} {wanted}. Budgets (and trials): {listing}.")
        why = "as you said"
    else:
        steps = pl.exclude("budget")
        everywhere = tried.select(pl.sum_horizontal(steps.n_unique())).item()
        seen = tried.group_by("budget").agg(pl.sum_horizontal(steps.n_unique()).alias("algorithms"))
        chosen = seen.filter(algorithms=everywhere)["budget"].max()
        if chosen is None:
            raise PipequantError(
                f"At no {name} was every algorithm tried. Choose one with --budget VALUE, "
                f"or mix them with --budget all. Budgets (and trials): {listing}."
            )
        why = "the largest at which every algorithm was tried"
    others = f" Budgets (and trials): {listing}; --budget picks another." if len(budgets) > 1 else ""
    log.notes.append(f"Budget: {chosen:.6g}{f' ({name})' * (name != 'budget')}, {why}.{others}")
    return because(reasons, spent.ne_missing(chosen), "at another budget")
