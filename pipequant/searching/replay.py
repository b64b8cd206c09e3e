"""`replay`: search runs simulated by look-up in a table."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TypeAlias, Unpack

from pipequant.errors import PipequantError
from pipequant.opening import Source, open_table
from pipequant.searching.blind import GridSearcher
from pipequant.searching.lookup import Lookup, lookups
from pipequant.searching.playing import PLANNED, Batch
from pipequant.searching.registry import (
    Factory,
    SearcherSource,
    asked_nothing,
    default_budget,
    find_searcher,
    searcher_name,
)
from pipequant.searching.run_rows import OWN_COLUMNS, run_rows, write_runs
from pipequant.searching.runner import check_count, run_seed
from pipequant.searching.searcher import Task
from pipequant.searching.sharing import play_all
from pipequant.table.metadata import Metadata, Runs
from pipequant.table.reading import TableOptions, open_frame
from pipequant.table.table import Table
from pipequant.table.writing import check_output

Searchers: TypeAlias = SearcherSource | Sequence[SearcherSource] | Mapping[str, SearcherSource]
"""One searcher, a list of them, or a dict that names each."""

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

    def __post_init__(self) -> None:
        for name, least in {"runs": 1, "budget": 1, "patience": 0, "seed": 0, "workers": 1}.items():
            if (value := getattr(self, name)) is not None or name != "budget":
                check_count(name, value, least)
                object.__setattr__(self, name, int(value))


@dataclass(frozen=True)
class Replayed:
    """A replay that has been played, and written if it has an `out`."""

    lookups: list[Lookup]
    trials: int
    open: Callable[[], Table]
    """The runs. A command that only writes them saves the time of opening them."""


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
    jobs: int = -1,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    **options: Unpack[TableOptions],
) -> Table:
    """Simulate `runs` searches of each dataset, and return one row per dataset, searcher, run and trial.

    A run searches all regular configurations (CASH) or one `path` (HPO). It ends after `budget` trials, by
    default as many as there are configurations, or `patience` trials without a better error (0: never).
    `propagation` also searches each pool with naive algorithms. `workers` trials overlap in simulated time;
    `jobs` is the number of real processes, and changes no result. `ec` and `propagation` read the runs.
    """
    settings = Settings(path, runs, budget, patience, seed, propagation, workers)
    return replayed(open_table(table, **options), searcher, settings, jobs, out, force).open()


def replayed(
    table: Table,
    searchers: Searchers,
    settings: Settings,
    jobs: int,
    out: str | os.PathLike[str] | None,
    force: bool,
) -> Replayed:
    if out is not None:
        check_output(out, force=force, replaces=Runs)
    factories = _factories(searchers)
    if taken := [name for name in table.steps if name.casefold() in OWN_COLUMNS]:
        raise PipequantError(f"Runs have a column {taken[0]!r} of their own. Rename the step of that name.")
    by_fold = any(each not in PLANNED for each in factories.values())
    found = lookups(table, settings.path, propagation=settings.propagation, by_fold=by_fold)
    batches = list(_batches(found, factories, settings))
    played = play_all(batches, jobs)
    if not (count := sum(len(trials["run"]) for trials in played)):
        raise asked_nothing(factories)
    rows = run_rows(table.space, batches, played, settings.propagation)
    origin = Runs(
        table=table.stored.name,
        searchers=tuple(factories),
        metric=table.metric,
        maximize=table.maximize,
        first_seeds={each.dataset: run_seed(settings.seed, each.dataset) for each in found},
        **{name: value for name, value in asdict(settings).items() if name != "seed"},
    )
    metadata = Metadata(origin, table.space, seed=settings.seed)
    if out is None:
        return Replayed(found, count, lambda: open_frame(rows.collect(), metadata))
    write_runs(rows, metadata, out)
    return Replayed(found, count, lambda: open_table(out))


def _factories(searchers: Searchers) -> dict[str, Factory]:
    if not isinstance(searchers, Mapping):
        listed = (
            [searchers] if isinstance(searchers, str) or not isinstance(searchers, Sequence) else searchers
        )
        names = [searcher_name(each) for each in listed]
        if twice := [name for name in names if names.count(name) > 1]:
            raise PipequantError(
                f"The searcher {twice[0]} is named twice. Name it once or, in Python, pass a dict of names."
            )
        searchers = dict(zip(names, listed, strict=True))
    if not searchers:
        raise PipequantError("Name at least one searcher, such as random or smac.")
    return {str(name): find_searcher(source) for name, source in searchers.items()}


def _batches(found: list[Lookup], factories: dict[str, Factory], settings: Settings) -> Iterator[Batch]:
    total = 0
    for lookup in found:
        seed, size = run_seed(settings.seed, lookup.dataset), lookup.numbering.size
        for name, factory in factories.items():
            length = budget = settings.budget or default_budget(factory, size, settings.patience)
            if factory is GridSearcher:
                length = min(budget, size)
            elif settings.patience:  # it ends a typical run after about twice as many trials
                length = min(budget, 2 * settings.patience)
            task = Task(lookup.space, budget, seed, settings.patience, lookup.folds, settings.path)
            if (total := total + length * settings.runs) > MOST_TRIALS:
                raise PipequantError(
                    f"These runs would make more than {MOST_TRIALS:,} trials, the limit of one replay. "
                    "Lower --runs or --budget, or choose datasets with --dataset."
                )
            planned = factory in PLANNED and settings.workers == 1
            share = max(1, _TRIALS_AT_ONCE // length if planned else settings.runs // 256)
            for start in range(0, settings.runs, share):
                runs = range(start, min(start + share, settings.runs))
                yield Batch(name, factory, lookup, task, runs, settings.workers)
