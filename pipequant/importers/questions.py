"""The questions about a log's columns, with what each of them holds."""

from collections.abc import Iterable, Sequence
from textwrap import shorten

import polars as pl

from pipequant.errors import Blank, PipequantError, Question
from pipequant.importers import columns
from pipequant.importers.log import ImportOptions, Log
from pipequant.table.metrics import higher_is_better

DIRECTION = Blank("maximize", "Is a higher or a lower result better?")

_VALUES_SHOWN, _WIDEST = 5, 60
_LAYOUTS = (
    "\nIf each method, seed or dataset has its own column of results, add --wide method (or fold, or dataset). "
    "If each metric has its own row, add --long NAMES=VALUES."
)
_ROLES = {
    "hyperparameters": "Which are tuned settings, such as a learning rate?",
    "fold": "Which name repeats, folds or examples?",
    "dataset": "Which name datasets?",
}


def described(candidates: Iterable[pl.Series]) -> dict[str, str]:
    """What each of these columns holds."""
    texts = {}
    for column in candidates:
        values = columns.as_text(column).drop_nulls().unique(maintain_order=True)
        if (numbers := columns.as_numbers(values)) is not None and numbers.count() > _VALUES_SHOWN:
            texts[column.name] = f"{len(values):,} numbers from {numbers.min():.4g} to {numbers.max():.4g}"  # type: ignore[str-bytes-safe]
        else:
            shown = ", ".join(value[: _WIDEST // 3] for value in values.head(_WIDEST))
            count = "1 value" if len(values) == 1 else f"{len(values):,} values"
            texts[column.name] = f"{count}: {shorten(shown, _WIDEST, placeholder=' ...')}"
    return texts


def about_metric(log: Log, options: ImportOptions, names: Sequence[str]) -> Question:
    if not names:
        raise PipequantError("No column holds numbers, so there is no result to analyse.")
    blanks = [Blank("metric", "Which column is the result to analyse?", described(map(log.column, names)))]
    if options.get("maximize") is None and not set(names) <= log.maximize.keys():
        blanks.append(DIRECTION)
    return Question("Nothing says which result counts.", blanks=blanks)


def about_roles(log: Log, options: ImportOptions, metrics: Sequence[str], names: Sequence[str]) -> Question:
    """The question about a sheet's columns, or about those that a tool's log leaves open."""
    blanks = [] if metrics else list(about_metric(log, options, log.objectives).blanks)
    if options.get("maximize") is None:
        blanks += [DIRECTION for name in metrics if log.maximize.get(name, higher_is_better(name)) is None]
    if log.settings.width:
        doubt = f"Nothing says what these columns stand for: {', '.join(names)}. Give each a role."
        roles = {**_ROLES, "ignore": "Which should be left out?"}
    else:
        doubt = "Nothing says which columns were varied. Those that you name are the only factors."
        doubt += "" if options.get("wide") or options.get("long") else _LAYOUTS
        besides = f" besides {', '.join(log.steps)}" if log.steps else ""
        roles = {"steps": f"Which factors did you vary{besides}? Give them in pipeline order.", **_ROLES}
    candidates = described(map(log.column, names))
    blanks += [Blank(keyword, prompt, candidates, many=True) for keyword, prompt in roles.items()]
    blanks.append(Blank("fidelity", "Which counts epochs or sample sizes?", candidates, optional=True))
    return Question(doubt, blanks=blanks)
