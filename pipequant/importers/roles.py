"""Which column is what: as the user says, the format declares or a full factorial proves. Else a question."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import prod

import polars as pl

from pipequant.errors import PipequantError
from pipequant.importers import columns, questions
from pipequant.importers.folds import set_folds
from pipequant.importers.log import ImportOptions, Log, budget_option, listed
from pipequant.table.direction import higher_is_better

_SEEDS = ("seed", "random_seed", "random_state")
_PLACE = re.compile(
    r"(?!(max|min|n|num)_)(\w+_)?(seed|run|rep|repeat|repetition|replicate|trial|fold|example|question|query|qid"
    r"|subject|epoch|iteration|checkpoint|budget|data|dataset|task|benchmark|corpus|metric|measure)(_?(id|name|\d+))?"
    r"|id|item|iter|participant|patient|sample|split|step"
)
_FEW_TRIALS = 8


@dataclass
class Roles:
    """Columns, by their names in the log. Any other is a setting if the format says so, and else a result."""

    metric: str | None
    steps: list[str]
    hyperparameters: list[str]
    folds: list[str]
    datasets: list[str]
    budgets: list[str]
    ignored: list[str]

    @classmethod
    def from_options(cls, log: Log, options: ImportOptions) -> Roles:
        known = [*log.settings.columns, *log.results.columns, *(mark.name for mark in log.marks.values())]
        # A step with one algorithm has no column, and is known by the prefix of its parameters.
        prefixes = [name.rpartition("__")[0] for name in log.settings.columns if "__" in name]

        def named(names: str | Sequence[str] | None, among: Sequence[str] = known) -> list[str]:
            return [columns.named(among, name, "column", log.aliases) for name in listed(names)]

        metric, fidelity = options.get("metric"), options.get("fidelity")
        roles = cls(
            columns.named(log.results.columns, metric, "metric", log.aliases) if metric else None,
            named(options.get("steps"), [*known, *prefixes]),
            named(options.get("hyperparameters")),
            named(options.get("fold")),
            named(options.get("dataset")),
            named(fidelity if isinstance(fidelity, str) else budget_option(options)[0] or None),
            named(options.get("ignore")),
        )
        if repeated := [name for name in roles.taken if roles.taken.count(name) > 1]:
            raise PipequantError(f"The column {repeated[0]!r} is given two roles. Keep one.")
        return roles

    @property
    def places(self) -> list[str]:
        """The columns that say where a configuration ran."""
        return [*self.folds, *self.datasets, *self.budgets]

    @property
    def taken(self) -> list[str]:
        return [*listed(self.metric), *self.steps, *self.hyperparameters, *self.places, *self.ignored]


def suggests_place(column: pl.Series) -> bool:
    """Whether its name or its cells speak of repeats, examples, datasets or epochs. This only raises a question."""
    cells = columns.as_text(column.drop_nulls().head(_FEW_TRIALS))
    is_numbered = all(cell[-1:].isdigit() and _PLACE.fullmatch(columns.key(cell)) for cell in cells)
    return is_numbered or bool(_PLACE.fullmatch(columns.key(column.name)))


def is_full_factorial(frame: pl.DataFrame) -> bool:
    """Whether every combination of the columns' values occurs."""
    return frame.width > 0 and frame.n_unique() == prod(column.n_unique() for column in frame)


def roles_of(log: Log, options: ImportOptions) -> Roles:
    roles = Roles.from_options(log, options)
    if roles.metric is None and len(log.objectives) == 1:
        roles.metric = log.objectives[0]
    seed = _take_reserved(log, roles)
    unnamed = [name for name in log.unmarked if name not in (*roles.taken, *log.steps)]
    free = [name for name in unnamed if log.column(name).n_unique() > 1]
    is_named = bool(roles.steps or roles.hyperparameters)
    if not log.settings.width:
        if free and not is_named:
            _take_factorial(log, roles, free, options)
    elif not (log.is_sheet and is_named) and (doubtful := list(filter(partial(_is_doubtful, log), free))):
        raise questions.about_roles(log, options, roles.metric, doubtful)
    roles.steps += [name for name in log.steps if name not in roles.taken]
    if roles.metric is None:
        raise questions.about_metric(log, options, roles.taken)
    if seed:
        _place_seed(log, roles, seed)
    return roles


def _take_reserved(log: Log, roles: Roles) -> str | None:
    """`dataset`, `fold` and `seed` mean what they say, unless given another role. Returns the seed's column."""
    free = {columns.key(name): name for name in log.unmarked if name not in roles.taken}
    roles.datasets = roles.datasets or listed(free.get("dataset"))
    roles.folds = roles.folds or listed(free.get("fold"))
    seed = next((free[key] for key in _SEEDS if key in free), None)
    roles.folds = [*roles.folds, *listed(seed)]
    return seed


def _place_seed(log: Log, roles: Roles, seed: str) -> None:
    """Seeds are the folds if there are no others and every configuration has them all. Else they are averaged."""
    names = {*log.settings.columns, *roles.steps, *roles.hyperparameters, *roles.datasets, seed}
    rows = pl.DataFrame([log.column(name) for name in names if name in log.columns])
    crossed = rows.width > 1 and rows.n_unique() == rows.drop(seed).n_unique() * rows[seed].n_unique()
    if roles.folds != [seed] or not crossed:
        roles.folds.remove(seed)
        roles.ignored.append(seed)
        log.repeats = "mean"


def _is_doubtful(log: Log, name: str) -> bool:
    """A logged setting may be a run's own name or a repeat, and an added column may be a setting."""
    column = log.column(name)
    if name in log.results.columns:
        return 2 * column.n_unique() <= len(column)
    names_runs = column.n_unique() == len(column) > _FEW_TRIALS and columns.as_numbers(column) is None
    return suggests_place(column) or (names_runs and log.settings.width > 1)


def _take_factorial(log: Log, roles: Roles, free: list[str], options: ImportOptions) -> None:
    """Read a sheet that has one column of results, and whose other columns form a full factorial."""
    sheet = log.results if log.unfinished is None else log.results.filter(log.unfinished.is_null())
    numeric = columns.numeric(sheet.select(free))
    sheet = sheet.with_columns(columns.as_numbers(sheet[name]) for name in numeric)
    counters = [column.name for column in filter(_counts_rows, log.results.select(numeric))]
    readings: dict[str, list[str]] = {}
    for metric in listed(roles.metric) or numeric:
        others = [name for name in free if name != metric]
        uncounted = [name for name in others if name not in counters]
        tried = [others]
        if len(uncounted) > 1 or set(uncounted).isdisjoint(numeric):
            tried.append(uncounted)
        before = list(filter(uncounted.__contains__, sheet.columns[: sheet.get_column_index(metric)]))
        if roles.metric and set(before).isdisjoint(numeric):  # our layout: steps, the metric, other results
            tried.append(before)
        for factors in tried:
            if _is_design(sheet, factors, roles.places, repeated=bool(options.get("repeats"))):
                readings.setdefault(metric, factors)
    if len(readings) != 1 or log.steps:
        raise questions.about_roles(log, options, roles.metric, free)
    [(roles.metric, factors)] = readings.items()
    roles.ignored += sorted(set(counters) - {roles.metric, *factors})
    if set(factors) <= set(numeric):
        roles.hyperparameters = factors
    else:
        roles.steps = factors


def _counts_rows(column: pl.Series) -> bool:
    numbers = column.cast(pl.Float64, strict=False)
    return numbers[0] in (0, 1) and bool(numbers.diff().slice(1).eq_missing(1).all())


def _is_design(sheet: pl.DataFrame, factors: list[str], places: list[str], *, repeated: bool) -> bool:
    """Whether the factors are a full factorial that tells the rows apart, and no name speaks against one."""
    places = [name for name in places if name in sheet.columns]
    if not is_full_factorial(sheet.select(factors)) or any(map(suggests_place, sheet.select(factors))):
        return False
    if any(higher_is_better(name) is not None for name in columns.numeric(sheet.select(factors))):
        return False
    if places and sheet[places].n_unique() > 1 and sheet.select(factors).n_unique() == sheet.height:
        return False
    return repeated or sheet[[*factors, *places]].n_unique() == sheet.height


def apply_roles(log: Log, roles: Roles, options: ImportOptions) -> None:
    """Move each column of the log to where its role belongs."""
    chosen = {*roles.steps, *roles.hyperparameters}
    added = [columns.as_text(log.take(name)) for name in log.results.columns if name in chosen]
    log.settings = pl.DataFrame([*log.settings, *added])
    log.ignored += [log.take(name).name for name in roles.ignored]
    if roles.folds:
        set_folds(log, [log.take(name) for name in roles.folds], options)
    if roles.datasets:
        log.marks["dataset"] = columns.joined([log.take(name) for name in roles.datasets])
    for name in roles.budgets:
        log.marks["budget"] = log.take(name)
