"""Chooses the metric's direction, and the trials that can be compared with each other."""

import polars as pl

from pipequant.errors import PipequantError, Question
from pipequant.importers import columns
from pipequant.importers.log import ImportOptions, Log, budget_option
from pipequant.importers.roles import DIRECTION
from pipequant.importers.summary import trial_line
from pipequant.table.metrics import higher_is_better

_EXCEPTIONS = {"error", "errors", "exception", "fail", "failure", "stderr", "traceback"}
_SUMMARY = r"(?i)^((macro|micro|weighted) )?(mean|average|avg|overall|std|sd)\.?$"


def read_metric(log: Log, metric: str, given: bool | None) -> bool:
    """Gives the results their types. Returns whether a higher metric is better."""
    results = []
    for column in log.results:
        numbers = columns.required_numbers(column) if column.name == metric else columns.as_numbers(column)
        if numbers is None and _EXCEPTIONS.intersection(columns.key(column.name).split("_")):
            log.ignored.append(column.name)  # an exception's text may quote private data
        elif column.count() or column.name == metric:
            results.append(columns.as_text(column) if numbers is None else numbers)
    log.results = pl.DataFrame(results)
    scores = log.results[metric].drop_nans()
    by_name = higher_is_better(metric, negative=bool((scores <= 0).all() and (scores < 0).any()))
    answers = {
        "as you said": given,
        "as the log says": log.maximize.get(metric),
        "going by its name": by_name,
    }
    for why, maximize in answers.items():
        if maximize is not None:
            log.notes.insert(0, f"Metric: {metric}; {'higher' if maximize else 'lower'} is better, {why}.")
            return maximize
    doubt = f"Nothing says whether a higher or a lower {metric!r} is better. Add --maximize or --minimize."
    raise Question(doubt, blanks=[DIRECTION])


def leave_out(log: Log, metric: str, *, curves: bool) -> None:
    """Where no state is recorded, a trial without a score stays. With `curves`, so does a pruned one."""
    is_scored = log.results[metric].is_finite().fill_null(False)
    if log.unfinished is not None:
        log.unfinished = log.unfinished.replace("pruned", None) if curves else log.unfinished
        if "parent" in log.marks:
            parents = columns.as_text(log.marks["parent"]).filter(is_scored).drop_nulls()
            log.reject(columns.as_text(log.marks["trial"]).is_in(parents.implode()), "parents of other runs")
        log.reject(~is_scored, f"without a finite {metric}")
        if not log.exact and log.settings.width > 1:
            is_blank = log.settings.select(pl.all_horizontal(pl.all().is_null())).to_series()
            log.reject(is_blank, "without any setting")
    for mark in sorted({"dataset", "fold"} & log.marks.keys()):
        if not (is_summary := columns.as_text(log.marks[mark]).str.contains(_SUMMARY)).all():
            log.reject(is_summary, "summaries of the others")
    if "fold" in log.marks and log.marks["fold"].count():
        log.reject(log.marks["fold"].is_null(), f"without a {log.marks['fold'].name}")
    log.drop_rejected()
    if not log.results[metric].is_finite().any():
        raise PipequantError(
            f"No finished trial has a {metric}. {trial_line(log)} Name another --metric, "
            "or import the log once trials have finished."
        )


def choose_budget(log: Log, metric: str, steps: list[str], options: ImportOptions) -> None:
    """Leave out all budgets but one: by default the largest at which every algorithm has a score."""
    wanted = budget_option(options)[1]
    if "budget" not in log.marks:
        if options.get("fidelity") or wanted not in ("", "all"):
            raise PipequantError(
                "This log records no epochs or budgets. Name their column: --fidelity epoch, or --budget epochs=10."
            )
        return
    log.marks["budget"] = spent = columns.required_numbers(log.marks["budget"])
    tried = log.settings.select(*steps, budget=spent).filter(log.results[metric].is_finite()).drop_nulls()
    if options.get("fidelity"):
        log.notes.append(f"Fidelity: {spent.name}, with {spent.n_unique():,} values; every row is kept.")
    elif wanted == "all":
        log.notes.append(f"Budget: each configuration at its largest {spent.name}, as you said.")
    elif tried.height:
        counts = [
            f"{budget:.6g} ({count:,})" for budget, count in sorted(tried["budget"].value_counts().rows())
        ]
        listing = f"Budgets (and trials): {', '.join(counts[-12:])}"
        if (chosen := _budget(tried, wanted)) is None:
            cause = f"No trial finished at {wanted}" if wanted else "No budget has every algorithm"
            raise Question(f"{cause}. Choose with --budget VALUE, or keep all with --fidelity. {listing}.")
        why = "as you said" if wanted else "the largest at which every algorithm was tried"
        others = f" {listing}; --budget picks another, --fidelity keeps all." if len(counts) > 1 else ""
        log.notes.append(f"Budget: {chosen:.6g} ({spent.name}), {why}.{others}")
        log.reject(spent.ne_missing(chosen), "at another budget")
        log.drop_rejected()


def _budget(tried: pl.DataFrame, wanted: str) -> float | None:
    """The budget within a hundredth of the one wanted, or else the largest that has every algorithm."""
    if wanted:
        distance = (pl.col("budget") - pl.lit(wanted).cast(pl.Float64, strict=False)).abs()
        fitting = tried.filter(distance <= 0.01 * pl.col("budget").abs()).sort(distance)
    else:
        algorithms = pl.sum_horizontal(pl.exclude("budget").n_unique())
        fitting = tried.filter(algorithms.over("budget") == algorithms).sort("budget", descending=True)
    return fitting["budget"][0] if fitting.height else None
