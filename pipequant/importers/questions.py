"""The questions that an import asks, with what each column holds."""

from __future__ import annotations

from collections.abc import Sequence
from textwrap import shorten

import polars as pl

from pipequant.errors import Blank, PipequantError, Question
from pipequant.importers import columns
from pipequant.importers.log import ImportOptions, Log
from pipequant.table.direction import higher_is_better

DIRECTION = Blank("maximize", "Is a higher or a lower result better?")

_VALUES_SHOWN, _WIDEST = 5, 60
_LAYOUTS = (
    "If each method, seed or dataset has its own column of results, add --wide method (or fold, or dataset). "
    "If each metric has its own row, add --long NAMES=VALUES."
)
_ROLES = {
    "steps": "Which factors did you vary? Give them in pipeline order.",
    "hyperparameters": "Which are tuned settings, such as a learning rate?",
    "fold": "Which name repeats, folds or examples?",
    "dataset": "Which name datasets?",
}


def described(log: Log, names: Sequence[str]) -> dict[str, str]:
    """What each of these columns holds."""
    return {name: describe(log.column(name)) for name in names}


def describe(column: pl.Series) -> str:
    values = columns.as_text(column).drop_nulls().unique(maintain_order=True)
    numbers = columns.as_numbers(values)
    if numbers is not None and numbers.count() > _VALUES_SHOWN:
        return f"{len(values):,} numbers from {numbers.min():.4g} to {numbers.max():.4g}"  # type: ignore[str-bytes-safe]
    shown = ", ".join(value[: _WIDEST // 3] for value in values.head(_VALUES_SHOWN))
    more = ", ..." if len(values) > _VALUES_SHOWN else ""
    return f"{len(values):,} values: {shorten(shown + more, _WIDEST, placeholder=' ...')}"


def about_metric(log: Log, options: ImportOptions, taken: Sequence[str]) -> Question:
    candidates = [name for name in log.objectives if name not in taken]
    return Question("Nothing says which result counts.", blanks=_metric_blanks(log, options, candidates))


def _metric_blanks(log: Log, options: ImportOptions, candidates: Sequence[str]) -> list[Blank]:
    if not candidates:
        raise PipequantError("No column holds numbers, so there is no result to analyse.")
    blanks = [Blank("metric", "Which column is the result to analyse?", described(log, candidates))]
    if options.get("maximize") is None and not set(candidates) <= log.maximize.keys():
        blanks.append(DIRECTION)
    return blanks


def about_roles(log: Log, options: ImportOptions, metric: str | None, names: Sequence[str]) -> Question:
    """The question about a sheet's columns, or about those that a tool's log leaves open."""
    blanks, candidates = [], described(log, names)
    if metric is None:
        blanks += _metric_blanks(log, options, log.objectives)
    elif options.get("maximize") is None and log.maximize.get(metric, higher_is_better(metric)) is None:
        blanks.append(DIRECTION)
    if log.settings.width:
        doubt = f"Nothing says what these columns stand for: {', '.join(names)}. Give each a role."
        roles = {**_ROLES, "ignore": "Which should be left out?"}
        del roles["steps"]
    else:
        doubt = "Nothing says which columns were varied. Those that you name are the only factors."
        doubt, roles = (
            (doubt if options.get("wide") or options.get("long") else f"{doubt}\n{_LAYOUTS}"),
            _ROLES,
        )
    blanks += [Blank(keyword, prompt, candidates, many=True) for keyword, prompt in roles.items()]
    blanks.append(Blank("fidelity", "Which counts epochs or sample sizes?", candidates, optional=True))
    return Question(doubt, blanks=blanks)


def about_repeats(log: Log, example: str) -> Question:
    free = [name for name in log.unmarked if name in log.results.columns and log.column(name).n_unique() > 1]
    treatments = {
        "folds": "keep every repeat, which gives intervals",
        "mean": "their mean counts",
        "best": "the best counts",
        "last": "the last counts",
    }
    unused = f" (unused: {', '.join(free[:12])})" if free else ""
    return Question(
        f"Rows with the same factors have different results, such as {example}. If a column was overlooked, name "
        f"it with --step, --fold or --dataset{unused}.",
        blanks=[Blank("repeats", "If they are mere repeats, what counts?", treatments)],
    )
