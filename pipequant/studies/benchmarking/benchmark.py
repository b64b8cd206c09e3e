"""`benchmark`: searchers replayed on tables, and judged against their grids."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Unpack

import polars as pl

from pipequant.errors import PipequantError, as_list
from pipequant.opening import Source
from pipequant.searching.replay import (
    Replayed,
    Searchers,
    Settings,
    check_runs_file,
    factories_of,
    replayed,
)
from pipequant.studies.benchmarking.judging import judged
from pipequant.studies.benchmarking.parts import is_suite, open_tables, planned
from pipequant.studies.benchmarking.saved import extended, restored, save, saved_runs, settings_of
from pipequant.studies.benchmarking.verdict import verdict
from pipequant.table.reading import TableOptions
from pipequant.table.table import Table

_DEFAULTS = Settings(path=None, runs=5, budget=None, patience=50, seed=0, propagation=False, workers=1)


@dataclass(frozen=True, repr=False)
class Benchmark:
    """What `benchmark` found. It prints as its verdict, and `figures` and `report` draw it.

    Every frame ends with the column `mode`, CASH or HPO. A measure that a table can't give is NULL.
    """

    verdict: str
    summary: pl.DataFrame
    """One row per searcher: the mean of each measure at the end of its runs."""
    outcomes: pl.DataFrame
    """One row per dataset, searcher and run: each measure at its end."""
    curves: pl.DataFrame
    """One row per searcher, `axis` (trials or seconds) and place `at`: means over runs, then over datasets."""
    dataset_curves: pl.DataFrame
    """The same for each dataset."""
    figures: pl.DataFrame
    """One row per dataset, searcher, run and component: its figures beside the grid's."""
    ranks: pl.DataFrame
    """One row per measure and searcher, across datasets. Empty for one dataset or one searcher."""
    front: pl.DataFrame
    """With several objectives, one row per dataset and configuration on the grid's Pareto front."""
    parts: tuple[Replayed, ...]
    """For each table and mode, the `table` and its `runs`."""

    def __repr__(self) -> str:
        return self.verdict

    @property
    def runs(self) -> Table:
        """The trials of a benchmark of one table in one mode."""
        if len(self.parts) > 1:
            raise PipequantError(
                "This benchmark has runs for each table and mode. Take them from its `parts`."
            )
        return self.parts[0].runs

    @property
    def overview(self) -> pl.DataFrame:
        """The main columns of `summary`."""
        several = self.outcomes["dataset"].n_unique() > 1
        first = ("scaled_regret", "found") if several else ("regret", "found", "test", "ec_error")
        names = ["mode"] if self.summary["mode"].n_unique() > 1 else []
        names += ["searcher", "hypervolume_regret", *first]
        names += ["relative_ec_error", "ranked_right", "coverage", "trials", "clock"]
        return self.summary.select(
            name for name in names if name in self.summary and self.summary[name].count()
        )


def benchmark(
    table: Source,
    searchers: Searchers | None = None,
    *,
    path: str | None = None,
    mode: str | None = None,
    runs: int = 5,
    budget: int | None = None,
    patience: int = 50,
    seed: int = 0,
    propagation: bool | None = None,
    workers: int = 1,
    objectives: str | Sequence[str] = (),
    jobs: int = -1,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    **options: Unpack[TableOptions],
) -> Benchmark:
    """Compare searchers at finding the best configuration and at estimating EC, by trials and by time.

    table        A table, a list of tables whose spaces may differ, or "suite" for those that ship. Saved runs
                 are judged again, and `searchers` are added with the same settings.
    searchers    As for `replay`; by default random and smac.
    mode         "cash", "hpo" (on `path`, or on each table's largest path) or "both".
    propagation  On by default where a table has the naive algorithms for it, but not for the suite.

    The other keywords are those of `replay`, and `out` saves the runs.
    """
    settings = Settings(
        path, runs, budget, patience, seed, bool(propagation), workers, tuple(as_list(objectives))
    )
    sources = list(table) if isinstance(table, list | tuple) else [table]
    if not sources:
        raise PipequantError("Name at least one table, or suite.")
    saved = list(map(saved_runs, sources))
    tables = open_tables([source for source, runs in zip(sources, saved, strict=True) if not runs], options)
    earlier = [part for runs in saved for part in restored(runs, tables)]
    if out is not None:
        check_runs_file(out, force, [*tables, *(part.table for part in earlier)], searchers or (), *sources)
    if earlier:
        _check_unchanged(earlier, tables, settings, mode, options)
        parts = [
            extended(part, {} if searchers is None else factories_of(searchers), jobs) for part in earlier
        ]
    else:
        factories = factories_of(("random", "smac") if searchers is None else searchers)
        plan = list(planned(tables, settings, mode, propagation, any(map(is_suite, sources))))
        parts = [replayed(grid, factories, its_settings, jobs) for grid, its_settings in plan]
    if out is not None:
        save(parts, out)
    return _result(parts)


def _check_unchanged(
    parts: Sequence[Replayed],
    tables: Sequence[Table],
    settings: Settings,
    mode: str | None,
    options: TableOptions,
) -> None:
    """Saved runs bring their own settings, and would silently overrule any others."""
    saved = [asdict(settings_of(part.metadata)) for part in parts]
    given = [
        name
        for name, value in asdict(settings).items()
        if value != getattr(_DEFAULTS, name) and all(value != earlier[name] for earlier in saved)
    ]
    given += [name for name, value in {"mode": mode, **options}.items() if value is not None]
    if given:
        raise PipequantError(
            f"Saved runs keep the settings that they were made with, so {given[0]} can't be set. "
            "Leave it out, or replay the table afresh."
        )
    covered = {name for part in parts for name in part.metadata.runs.first_seeds}
    for table in tables:
        if covered.isdisjoint(table.datasets):
            raise PipequantError(
                f"The saved runs are not those of {table.stored.name}. Leave one of them out."
            )


def _result(parts: Sequence[Replayed]) -> Benchmark:
    verdicts, by_name = [], defaultdict(list)
    for mode in sorted({part.mode for part in parts}):
        own = [part for part in parts if part.mode == mode]
        frames = judged(own)
        origins = [part.metadata.runs for part in own]
        verdicts.append(verdict(origins, frames["summary"], frames["outcomes"], frames["ranks"]))
        for name, frame in frames.items():
            by_name[name].append(frame.with_columns(mode=pl.lit(mode)))
    frames = {name: pl.concat(by_mode, how="diagonal_relaxed") for name, by_mode in by_name.items()}
    return Benchmark("\n\n".join(verdicts), parts=tuple(parts), **frames)
