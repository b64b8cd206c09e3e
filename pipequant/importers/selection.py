"""Chooses the metric and its direction, and the trials that can be compared with each other."""

from __future__ import annotations

from collections.abc import Iterable

import polars as pl

from pipequant.errors import PipequantError
from pipequant.importers import columns, hints
from pipequant.importers.doubts import Doubt
from pipequant.importers.log import ImportOptions, Log, because, budget_option, listed
from pipequant.table.cells import typed
from pipequant.table.direction import higher_is_better

_SUMMARY = r"(?i)^((macro|micro|weighted) )?(mean|average|avg|overall|std|sd)\.?$"


def apply_roles(log: Log, options: ImportOptions) -> tuple[list[str], list[str]]:
    """Move columns to the roles that the options give them. Returns the steps and hyperparameters named."""

    def take(wanted: str, kind: str) -> pl.Series:
        marks = {each.name: mark for mark, each in log.marks.items()}
        name = columns.named([*log.settings.columns, *log.results.columns, *marks], wanted, kind, log.aliases)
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

    for wanted in listed(options.get("ignore")):
        if columns.key(wanted) not in map(columns.key, log.ignored):
            log.ignored.append(take(wanted, "column to ignore").name)
    steps = [step(wanted) for wanted in listed(options.get("steps"))]
    hyperparameters = [setting(wanted) for wanted in listed(options.get("hyperparameters"))]
    for mark, names in (("fold", options.get("fold")), ("dataset", options.get("dataset"))):
        if parts := [columns.as_text(take(each, f"{mark} column")) for each in listed(names)]:
            joined = pl.select(pl.concat_str(parts, separator=" / ")).to_series()
            log.marks[mark] = joined.alias(", ".join(each.name for each in parts))
    fidelity = options.get("fidelity")
    if column_name := (fidelity if isinstance(fidelity, str) else budget_option(options)[0]):
        log.marks["budget"] = take(column_name, "fidelity column" if fidelity else "budget column")
    return steps, hyperparameters


def choose_metric(log: Log, options: ImportOptions) -> tuple[str, bool, str]:
    """The metric, whether higher is better, and how that is known. Gives the other results their types."""
    wanted = options.get("metric")
    if not (log.objectives or (wanted and log.results.width)):
        raise PipequantError(
            "The log has no column of numbers that could be the metric. Log one, and export it again."
        )
    if wanted is None and len(log.objectives) > 1:
        raise Doubt(
            f"The log does not say which result counts. Name one with --metric: {', '.join(log.objectives[:20])}.",
            {"metric": log.objectives[0]},
        )
    metric = columns.named(log.results.columns, wanted or log.objectives[0], "metric", log.aliases)
    cells = typed(log.results[metric])
    scores = cells.cast(pl.Float64) if cells.dtype == pl.Boolean else columns.as_numbers(log.results[metric])
    if scores is None:
        row, word = columns.stray_word(log.results[metric])
        raise PipequantError(
            f"The metric {metric!r} must be numbers, but row {row} holds {word!r}. Correct or empty that cell."
        )
    log.results = pl.DataFrame(
        [
            scores if each.name == metric else _typed(each)
            for each in log.results
            if each.count() or each.name == metric
        ]
    )
    if (given := options.get("maximize")) is not None:
        return metric, given, "as you said"
    if (maximize := known_direction(log, metric)) is None:
        raise Doubt(
            f"Nothing says whether a higher or a lower {metric!r} is better. Add --maximize or --minimize.",
            {"maximize": hints.likely_higher(metric) or _is_negative(scores)},
        )
    return metric, maximize, "as the log says" if metric in log.maximize else "going by its name"


def _typed(column: pl.Series) -> pl.Series:
    numbers = columns.as_numbers(column)
    return columns.as_text(column) if numbers is None else numbers


def _is_negative(scores: pl.Series) -> bool:
    scores = scores.drop_nans()
    return bool((scores <= 0).all() and (scores < 0).any())


def known_direction(log: Log, name: str) -> bool | None:
    """Whether higher is better in this result, where the log or the name leaves no doubt."""
    if name in log.maximize or not log.results[name].dtype.is_numeric():
        return log.maximize.get(name)
    return higher_is_better(name, negative=_is_negative(log.results[name]))


def leave_out(log: Log, metric: str, *, curves: bool) -> pl.Series:
    """Why each trial is left out, or NULL. Where no state is recorded, a trial without a score stays.

    Where whole `curves` are kept, a pruned trial is one whose curve is short.
    """
    score = log.results[metric]
    reasons = pl.Series([None] * len(score), dtype=pl.String) if log.unfinished is None else log.unfinished
    for column in (columns.as_text(each) for mark, each in log.marks.items() if mark in ("dataset", "fold")):
        summaries = column.str.contains(_SUMMARY)
        reasons = reasons if summaries.all() else because(reasons, summaries, "summaries of the others")
    if log.unfinished is None:
        return reasons
    if curves:
        reasons = reasons.replace("pruned", None)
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


def choose_budget(
    log: Log, metric: str, reasons: pl.Series, choices: Iterable[pl.Series], options: ImportOptions
) -> pl.Series:
    """Leave out all budgets but one: by default the largest at which every algorithm has a score."""
    wanted = budget_option(options)[1]
    if "budget" not in log.marks:
        if options.get("fidelity"):
            raise PipequantError(
                "This log records no epochs or budgets. Name their column, as in --fidelity epoch."
            )
        if wanted not in ("", "all"):
            raise PipequantError("This log records no budget. Name its column, as in --budget epochs=10.")
        return reasons
    name, spent = log.marks["budget"].name, columns.as_numbers(log.marks["budget"])
    if spent is None:
        raise PipequantError(f"The column {name!r} of budgets or epochs must hold numbers. Name another.")
    log.marks["budget"] = spent
    if options.get("fidelity"):
        return reasons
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
            raise Doubt(
                f"At no {name} was every algorithm tried. Choose one with --budget VALUE, "
                f"or keep them all with --fidelity. Budgets (and trials): {listing}.",
                {"fidelity": name, "budget": None},
            )
        why = "the largest at which every algorithm was tried"
    others = (
        f" Budgets (and trials): {listing}; --budget picks another, --fidelity keeps all."
        if len(budgets) > 1
        else ""
    )
    log.notes.append(f"Budget: {chosen:.6g}{f' ({name})' * (name != 'budget')}, {why}.{others}")
    return because(reasons, spent.ne_missing(chosen), "at another budget")
