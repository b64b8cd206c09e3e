"""Which column is what: as the user says, the format declares or a full factorial proves. Else a question."""

import re
from collections.abc import Iterable, Sequence
from math import prod
from textwrap import shorten

import polars as pl

from pipequant.errors import Blank, PipequantError, Question
from pipequant.importers import columns
from pipequant.importers.log import ImportOptions, Log, given_roles
from pipequant.importers.repeats import set_folds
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
_RESERVED = {
    "dataset": "dataset",
    "fold": "fold",
    "seed": "seed",
    "random_seed": "seed",
    "random_state": "seed",
}
_PLACE = re.compile(
    r"(?!(max|min|n|num)_)(\w+_)?(seed|run|rep|repeat|repetition|replicate|trial|fold|example|question|query|qid"
    r"|subject|epoch|iteration|checkpoint|budget|data|dataset|task|benchmark|corpus|metric|measure)(_?(id|name|\d+))?"
    r"|id|item|iter|participant|patient|sample|split|step"
)
_FEW_TRIALS = 8


class Roles(dict[str, str]):
    """By column: metric, step, hyperparameter, fold, seed, dataset, budget or ignored.

    Any other column is a setting if the format says so, and else a result.
    """

    def named(self, *roles: str) -> list[str]:
        return [name for name in self if self[name] in roles]


def suggests_place(column: pl.Series) -> bool:
    """Whether its name or its cells speak of repeats, examples, datasets or epochs. This only raises a question."""
    cells = columns.as_text(column.drop_nulls().head(_FEW_TRIALS))
    is_numbered = all(cell[-1:].isdigit() and _PLACE.fullmatch(columns.key(cell)) for cell in cells)
    return is_numbered or bool(_PLACE.fullmatch(columns.key(column.name)))


def is_full_factorial(frame: pl.DataFrame) -> bool:
    return frame.width > 0 and frame.n_unique() == prod(column.n_unique() for column in frame)


def roles_of(log: Log, options: ImportOptions) -> Roles:
    roles = _declared(log, options)
    unnamed = [name for name in log.unmarked if name not in (*roles, *log.steps)]
    free = [name for name in unnamed if log.column(name).n_unique() > 1]
    is_named = bool(roles.named("step", "hyperparameter"))
    if free and not (log.settings.width or is_named):
        _take_factorial(log, roles, free, options)
    elif log.settings.width and not (log.is_sheet and is_named) and (doubtful := _doubtful(log, free)):
        raise _about_roles(log, options, roles.named("metric"), doubtful)
    roles |= {name: "step" for name in log.steps if name not in roles}
    if not roles.named("metric"):
        raise _about_metric(log, options, [name for name in log.objectives if name not in roles])
    for seed in roles.named("seed"):
        _place_seed(log, roles, seed)
    return roles


def _declared(log: Log, options: ImportOptions) -> Roles:
    """What the options say, a log's only objective, and columns that are named for their role."""
    known = [*log.columns, *(mark.name for mark in log.marks.values())]
    # A step with one algorithm has no column, and is known by the prefix of its parameters.
    prefixes = [name.rpartition("__")[0] for name in log.settings.columns if "__" in name]
    roles = Roles()
    if metric := options.get("metric") or (log.objectives[0] if len(log.objectives) == 1 else None):
        roles[columns.named(log.results.columns, metric, "metric", log.aliases)] = "metric"
    for wanted, role in given_roles(options):
        name = columns.named([*known, *prefixes] if role == "step" else known, wanted, "column", log.aliases)
        if roles.setdefault(name, role) != role:
            raise PipequantError(f"The column {name!r} is given two roles. Keep one.")
    for name in log.unmarked:
        if (reserved := _RESERVED.get(columns.key(name))) and not roles.named(reserved):
            roles.setdefault(name, reserved)
    return roles


def _place_seed(log: Log, roles: Roles, seed: str) -> None:
    """Seeds are the folds if there are no others and every configuration has them all. Else they are averaged."""
    names = {*log.settings.columns, *roles.named("step", "hyperparameter", "dataset"), seed}
    rows = pl.DataFrame([log.column(name) for name in names if name in log.columns])
    is_crossed = rows.width > 1 and rows.n_unique() == rows.drop(seed).n_unique() * rows[seed].n_unique()
    if is_crossed and not roles.named("fold"):
        roles[seed] = "fold"
    else:
        roles[seed], log.repeats = "ignored", log.repeats or "mean"


def _doubtful(log: Log, names: list[str]) -> list[str]:
    """A logged setting may be a repeat or a run's own name, and an added column that recurs may be a setting."""
    suspect = columns.recurring(log.results.select(name for name in names if name in log.results))
    for column in log.settings.select(name for name in names if name in log.settings):
        names_runs = column.n_unique() == len(column) > _FEW_TRIALS and columns.is_words(column)
        if suggests_place(column) or (names_runs and log.settings.width > 1):
            suspect.append(column.name)
    return suspect


def _take_factorial(log: Log, roles: Roles, free: list[str], options: ImportOptions) -> None:
    """Read a sheet that has one column of results, and whose other columns form a full factorial."""
    numeric = columns.numeric(log.results.select(free))
    sheet = log.results.with_columns(columns.as_numbers(log.results[name]) for name in numeric)
    if len({*free, *roles.named("metric")}) > 3:  # beside two factors, a count of the rows can't be a third
        roles |= {column.name: "ignored" for column in sheet.select(numeric) if _counts_rows(column)}
        free = [name for name in free if name not in roles]
    sheet = sheet if log.unfinished is None else sheet.filter(log.unfinished.is_null())
    places = [name for name in roles.named("fold", "seed", "dataset", "budget") if name in sheet]
    others = {
        metric: [name for name in free if name != metric]
        for metric in roles.named("metric") or set(numeric) & set(free)
    }
    repeated = bool(options.get("repeats"))
    metrics = [metric for metric in others if _is_design(sheet, others[metric], places, repeated=repeated)]
    if len(metrics) != 1 or log.steps:
        raise _about_roles(log, options, roles.named("metric"), free)
    roles[metrics[0]], factors = "metric", others[metrics[0]]
    roles |= dict.fromkeys(factors, "hyperparameter" if set(factors) <= set(numeric) else "step")


def _counts_rows(numbers: pl.Series) -> bool:
    return numbers[0] in (0, 1) and bool(numbers.diff().slice(1).eq_missing(1).all())


def _is_design(sheet: pl.DataFrame, names: list[str], places: list[str], *, repeated: bool) -> bool:
    """Whether these are a full factorial that tells the rows apart, and no name speaks against one."""
    factors = sheet.select(names)
    if not is_full_factorial(factors) or any(map(suggests_place, factors)):
        return False
    if any(higher_is_better(name) is not None for name in columns.numeric(factors)):
        return False
    if places and sheet[places].n_unique() > 1 and factors.n_unique() == sheet.height:
        return False
    return repeated or sheet[[*names, *places]].n_unique() == sheet.height


def apply_roles(log: Log, roles: Roles) -> None:
    """Move each column of the log to where its role belongs."""
    chosen = roles.named("step", "hyperparameter")
    added = [columns.as_text(log.take(name)) for name in log.results.columns if name in chosen]
    log.settings = pl.DataFrame([*log.settings, *added])
    log.ignored += [log.take(name).name for name in roles.named("ignored")]
    if folds := roles.named("fold"):
        set_folds(log, [log.take(name) for name in folds])
    if datasets := roles.named("dataset"):
        log.marks["dataset"] = columns.joined([log.take(name) for name in datasets])
    for name in roles.named("budget"):
        log.marks["budget"] = log.take(name)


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


def _about_metric(log: Log, options: ImportOptions, names: Sequence[str]) -> Question:
    if not names:
        raise PipequantError("No column holds numbers, so there is no result to analyse.")
    blanks = [Blank("metric", "Which column is the result to analyse?", described(map(log.column, names)))]
    if options.get("maximize") is None and not set(names) <= log.maximize.keys():
        blanks.append(DIRECTION)
    return Question("Nothing says which result counts.", blanks=blanks)


def _about_roles(log: Log, options: ImportOptions, metrics: Sequence[str], names: Sequence[str]) -> Question:
    """The question about a sheet's columns, or about those that a tool's log leaves open."""
    blanks = [] if metrics else list(_about_metric(log, options, log.objectives).blanks)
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
