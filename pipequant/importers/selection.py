"""Chooses the metric and its direction, and the trials that can be compared with each other."""

from __future__ import annotations

from collections.abc import Iterable

import polars as pl

from pipequant.errors import PipequantError, Question
from pipequant.importers import columns, questions
from pipequant.importers.log import ImportOptions, Log, because, budget_option
from pipequant.importers.summary import trial_line
from pipequant.table.cells import typed
from pipequant.table.direction import higher_is_better

_EXCEPTIONS = {"error", "errors", "exception", "fail", "failure", "stderr", "traceback"}
_SUMMARY = r"(?i)^((macro|micro|weighted) )?(mean|average|avg|overall|std|sd)\.?$"


def read_metric(log: Log, metric: str, options: ImportOptions) -> tuple[bool, str]:
    """Gives the results their types. Returns whether a higher metric is better, and how that is known."""
    cells = typed(log.results[metric])
    scores = cells.cast(pl.Float64) if cells.dtype == pl.Boolean else columns.as_numbers(log.results[metric])
    if scores is None:
        raise columns.stray_word(log.results[metric])
    results = []
    for column in log.results:
        numbers = scores if column.name == metric else columns.as_numbers(column)
        if numbers is None and _EXCEPTIONS.intersection(columns.words(column.name)):
            log.ignored.append(column.name)  # an exception's text may quote private data
        elif column.count() or column.name == metric:
            results.append(columns.as_text(column) if numbers is None else numbers)
    log.results = pl.DataFrame(results)
    if (given := options.get("maximize")) is not None:
        return given, "as you said"
    if (maximize := known_direction(log, metric)) is None:
        doubt = (
            f"Nothing says whether a higher or a lower {metric!r} is better. Add --maximize or --minimize."
        )
        raise Question(doubt, blanks=[questions.DIRECTION])
    return maximize, "as the log says" if metric in log.maximize else "going by its name"


def known_direction(log: Log, name: str) -> bool | None:
    """Whether higher is better in this result, where the log or a standard metric's name leaves no doubt."""
    if name in log.maximize or not log.results[name].dtype.is_numeric():
        return log.maximize.get(name)
    scores = log.results[name].drop_nans()
    return higher_is_better(name, negative=bool((scores <= 0).all() and (scores < 0).any()))


def leave_out(log: Log, metric: str, *, curves: bool) -> pl.Series:
    """Why each trial is left out, or NULL. Where no state is recorded, a trial without a score stays.

    Where whole `curves` are kept, a pruned trial is one whose curve is short.
    """
    is_scored = log.results[metric].is_finite().fill_null(False)
    reasons = pl.repeat(None, len(is_scored), dtype=pl.String, eager=True)
    if log.unfinished is not None:
        reasons = log.unfinished.replace("pruned", None) if curves else log.unfinished
        if "parent" in log.marks and "trial" in log.marks:
            parents = log.marks["parent"].filter(is_scored).drop_nulls()
            reasons = because(reasons, log.marks["trial"].is_in(parents.implode()), "parents of other runs")
            _inherit(log)
        reasons = because(reasons, ~is_scored, f"without a finite {metric}")
        if not log.exact and log.settings.width > 1:
            is_blank = log.settings.select(pl.all_horizontal(pl.all().is_null())).to_series()
            reasons = because(reasons, is_blank, "without any setting")
    for mark in {"dataset", "fold"} & log.marks.keys():
        if not (is_summary := columns.as_text(log.marks[mark]).str.contains(_SUMMARY)).all():
            reasons = because(reasons, is_summary, "summaries of the others")
    if not (reasons.is_null() & is_scored).any():
        raise PipequantError(
            f"No finished trial has a {metric}. {trial_line(reasons)} Name another --metric, "
            "or import the log once trials have finished."
        )
    return reasons


def _inherit(log: Log) -> None:
    """A setting that a parent run logged and none of its children did holds for them all."""
    run, parent = log.marks["trial"], log.marks["parent"]
    rows = {name: index for index, name in enumerate(run)}
    above = pl.Series([rows.get(name) for name in parent], dtype=pl.UInt32)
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
        if options.get("fidelity") or wanted not in ("", "all"):
            raise PipequantError(
                "This log records no epochs or budgets. Name their column: --fidelity epoch, or --budget epochs=10."
            )
        return reasons
    if (spent := columns.as_numbers(log.marks["budget"])) is None:
        raise columns.stray_word(log.marks["budget"])
    log.marks["budget"] = spent
    tried = pl.DataFrame({"budget": spent, **{str(index): choice for index, choice in enumerate(choices)}})
    tried = tried.filter(reasons.is_null() & log.results[metric].is_finite() & spent.is_not_null())
    if options.get("fidelity") or tried.is_empty():
        return reasons
    if wanted == "all":
        log.notes.append(f"Budget: each configuration at its largest {spent.name}, as you said.")
        return reasons
    counts = sorted(tried["budget"].value_counts().rows())[-12:]
    listing = f"Budgets (and trials): {', '.join(f'{budget:.6g} ({count:,})' for budget, count in counts)}"
    if (chosen := _budget(tried, wanted)) is None:
        cause = f"No trial finished at {spent.name} {wanted}" if wanted else "No budget has every algorithm"
        raise Question(f"{cause}. Choose with --budget VALUE, or keep them all with --fidelity. {listing}.")
    why = "as you said" if wanted else "the largest at which every algorithm was tried"
    others = f" {listing}; --budget picks another, --fidelity keeps all." if len(counts) > 1 else ""
    log.notes.append(f"Budget: {chosen:.6g} ({spent.name}), {why}.{others}")
    return because(reasons, spent.ne_missing(chosen), "at another budget")


def _budget(tried: pl.DataFrame, wanted: str) -> float | None:
    """The budget within a hundredth of the one wanted, or else the largest that has every algorithm."""
    if wanted:
        distance = (pl.col("budget") - pl.lit(wanted).cast(pl.Float64, strict=False)).abs()
        fitting = tried.filter(distance <= 0.01 * pl.col("budget").abs()).sort(distance)
    else:
        algorithms = pl.sum_horizontal(pl.exclude("budget").n_unique())
        fitting = tried.filter(algorithms.over("budget") == algorithms).sort("budget", descending=True)
    return fitting["budget"][0] if fitting.height else None
