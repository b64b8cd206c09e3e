"""`replay`: search runs simulated by look-up in a table."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeAlias, Unpack

import polars as pl

from pipequant.errors import PipequantError, as_list, check_count
from pipequant.opening import Source, open_table
from pipequant.searching.baselines import GridSearcher
from pipequant.searching.batches import PLANNED, Batch
from pipequant.searching.blocks import first_fold_blocks, store_of
from pipequant.searching.lookup import Lookup, lookups
from pipequant.searching.parallel import play_all
from pipequant.searching.registry import (
    Factory,
    SearcherSource,
    asked_nothing,
    default_budget,
    find_searcher,
    searcher_name,
)
from pipequant.searching.run_rows import OWN_COLUMNS, run_rows, write_runs
from pipequant.searching.runner import run_seed
from pipequant.table.metadata import DatasetFacts, Metadata, Runs
from pipequant.table.reading import TableOptions, open_frame
from pipequant.table.sources import shipped_tables
from pipequant.table.table import Table
from pipequant.table.writing import check_output

Searchers: TypeAlias = SearcherSource | Sequence[SearcherSource] | Mapping[str, SearcherSource]
"""One searcher, a list of them, or a dict that names each."""

RECORDED = ("path", "runs", "budget", "patience", "propagation", "workers")
"""The `Settings` that `Runs` holds under the same names."""

MOST_TRIALS = 100_000_000
_TRIALS_AT_ONCE = 2**16  # arrays of this size stay in the processor's cache


@dataclass(frozen=True)
class Settings:
    """What decides the runs, besides the table and the searcher."""

    path: str | None
    runs: int
    budget: int | None
    patience: int
    seed: int
    propagation: bool
    workers: int
    objectives: Sequence[str] = ()
    """Columns to search beside the metric. A name may end in `:max` or `:min`."""

    def __post_init__(self) -> None:
        for name, least in {"runs": 1, "budget": 1, "patience": 0, "seed": 0, "workers": 1}.items():
            if (value := getattr(self, name)) is not None or name != "budget":
                check_count(name, value, least)
                object.__setattr__(self, name, int(value))


@dataclass(frozen=True)
class Replayed:
    """The runs on one table. Their rows are spelt out only as they are written or opened."""

    table: Table
    lookups: list[Lookup]
    rows: pl.LazyFrame
    metadata: Metadata

    @cached_property
    def runs(self) -> Table:
        return open_frame(self.rows.collect(), self.metadata)

    @property
    def mode(self) -> str:
        return "HPO" if self.metadata.runs.path else "CASH"


def replay(
    table: Source,
    searcher: Searchers = "random",
    *,
    path: str | None = None,
    runs: int = 5,
    budget: int | None = None,
    patience: int = 50,
    seed: int = 0,
    propagation: bool = False,
    workers: int = 1,
    objectives: str | Sequence[str] = (),
    jobs: int = -1,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    **options: Unpack[TableOptions],
) -> Table:
    """Simulate `runs` searches of each dataset, and return one row per dataset, searcher, run and trial.

    A run searches all regular configurations (CASH) or one `path` (HPO). It ends after `budget` trials, by
    default as many as there are configurations, or `patience` trials without a better error (0: never).
    `propagation` also searches each pool with naive algorithms. `workers` trials overlap in simulated time;
    `jobs` is the number of real processes, and changes no result. `objectives` names columns to search beside
    the metric, such as `seconds`. `ec` and `propagation` read the runs.
    """
    settings = Settings(path, runs, budget, patience, seed, propagation, workers, tuple(as_list(objectives)))
    opened = open_table(table, **options)
    if out is None:
        return replayed(opened, factories_of(searcher), settings, jobs).runs
    check_runs_file(out, force, [opened], searcher)
    played = replayed(opened, factories_of(searcher), settings, jobs)
    write_runs(played.rows, played.metadata, out)
    return open_table(out)


def check_runs_file(
    out: str | os.PathLike[str], force: bool, tables: Sequence[Table], searchers: Searchers, *sources: Source
) -> None:
    """Runs may replace runs, but no table, other source or file of a searcher that they come from."""
    names = [source for source in named_searchers(searchers).values() if isinstance(source, str)]
    modules = [f"{name.rpartition(':')[0].removesuffix('.py')}.py" for name in names]
    files = [file for table in tables for file in (*table.files, table.stored.name)]
    check_output(out, force=force, replaces=Runs, inputs=[*sources, *files, *modules])


def replayed(table: Table, factories: dict[str, Factory], settings: Settings, jobs: int) -> Replayed:
    own_columns = (*OWN_COLUMNS, "fidelity") if table.fidelity else OWN_COLUMNS
    if taken := [name for name in table.steps if name.casefold() in own_columns]:
        raise PipequantError(f"Runs have a column {taken[0]!r} of their own. Rename the step of that name.")
    objectives = _directions(table, settings.objectives)
    by_fold = any(factory not in PLANNED for factory in factories.values())
    found = lookups(
        table, settings.path, propagation=settings.propagation, by_fold=by_fold, objectives=objectives
    )
    batches = list(
        _batches(table, found, factories, settings, (table.metric, *objectives) if objectives else ())
    )
    played = play_all(batches, jobs)
    if not any(len(trials["run"]) for trials in played):
        raise asked_nothing(factories)
    shipped = {file.resolve(): name for name, file in shipped_tables().items()}
    origin = Runs(
        table=table.stored.name,
        searchers=tuple(factories),
        metric=table.metric,
        maximize=table.maximize,
        **{name: getattr(settings, name) for name in RECORDED},
        first_seeds={lookup.dataset: run_seed(settings.seed, lookup.dataset) for lookup in found},
        objectives=objectives,
        sources=tuple(shipped.get(file.resolve(), os.path.relpath(file)) for file in table.files),
        options=dict(table.options),
    )
    spaces = {name: table.space_of(name) for name in origin.first_seeds if table.metadata.facts(name).steps}
    own = {name: DatasetFacts(steps=space.steps) for name, space in spaces.items()}
    metadata = Metadata(origin, table.space, datasets=own, seed=settings.seed)
    return Replayed(table, found, run_rows(table.space, batches, played, settings.propagation), metadata)


def _directions(table: Table, objectives: Sequence[str]) -> dict[str, bool]:
    """Each objective other than the metric, and whether it is maximised."""
    found = {}
    for text in objectives:
        name, _, ending = text.rpartition(":") if text.endswith((":max", ":min")) else (text, "", "")
        given = ending == "max" if ending else False if name.startswith("seconds") else None
        try:
            read = open_table(table, metric=name, maximize=given)
        except PipequantError as problem:
            raise PipequantError(
                f"Can't take {name!r} as an objective. It must hold numbers, and have a direction: write "
                f"COLUMN:max or COLUMN:min. The columns are {', '.join(table.columns)}."
            ) from problem
        if read.metric != table.metric:
            found[read.metric] = read.maximize
    return found


def named_searchers(searchers: Searchers) -> Mapping[str, SearcherSource]:
    if isinstance(searchers, Mapping):
        return searchers
    sources: Any = searchers if isinstance(searchers, list | tuple) else [searchers]
    names = list(map(searcher_name, sources))
    if twice := [name for name in names if names.count(name) > 1]:
        raise PipequantError(
            f"The searcher {twice[0]} is named twice. Name it once or, in Python, pass a dict of names."
        )
    return dict(zip(names, sources, strict=True))


def factories_of(searchers: Searchers) -> dict[str, Factory]:
    if not searchers:
        raise PipequantError("Name at least one searcher, such as random or smac.")
    return {str(name): find_searcher(source) for name, source in named_searchers(searchers).items()}


def _batches(
    table: Table,
    found: list[Lookup],
    factories: dict[str, Factory],
    settings: Settings,
    objectives: tuple[str, ...],
) -> Iterator[Batch]:
    total, store = 0, store_of(table)
    for lookup in found:
        seed, size = run_seed(settings.seed, lookup.dataset), lookup.numbering.size
        for name, factory in factories.items():
            length = budget = settings.budget or default_budget(factory, size, settings.patience)
            if factory is GridSearcher:
                length = min(budget, size)
            elif settings.patience:  # it ends a typical run after about twice as many trials
                length = min(budget, 2 * settings.patience)
            task = replace(
                lookup.task(budget, settings.patience, settings.path), seed=seed, objectives=objectives
            )
            if store:
                blocks = partial(first_fold_blocks, store, table.metadata, lookup.dataset)
                task = replace(task, first_fold_blocks=blocks)
            if (total := total + length * settings.runs) > MOST_TRIALS:
                raise PipequantError(
                    f"These runs would make more than {MOST_TRIALS:,} trials, the limit of one replay. "
                    "Lower --runs or --budget, or choose datasets with --dataset."
                )
            whole = Batch(name, factory, lookup, task, range(settings.runs), settings.workers)
            share = max(1, _TRIALS_AT_ONCE // length if whole.planned else settings.runs // 256)
            yield from (
                replace(whole, runs=whole.runs[start : start + share]) for start in whole.runs[::share]
            )
