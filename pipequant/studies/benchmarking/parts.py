"""A benchmark is made of parts: one table, searched in one mode, with the runs of every searcher."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from pipequant.errors import PipequantError, unknown
from pipequant.notes import note
from pipequant.opening import Source, open_table
from pipequant.searching.lookup import Lookup
from pipequant.searching.registry import Factory
from pipequant.searching.replay import Settings, replayed
from pipequant.table.metadata import Metadata
from pipequant.table.reading import TableOptions, open_frame
from pipequant.table.table import Table

SUITE = ("*-cells-*", "suite-classification", "suite-regression")
SUITE_BUDGET = 50
MODES = {"cash": ("CASH",), "hpo": ("HPO",), "both": ("CASH", "HPO")}


@dataclass(frozen=True)
class Part:
    table: Table
    lookups: list[Lookup]
    rows: pl.DataFrame
    metadata: Metadata

    @cached_property
    def runs(self) -> Table:
        return open_frame(self.rows, self.metadata)

    @property
    def mode(self) -> str:
        return "HPO" if self.metadata.runs.path else "CASH"

    def joined(self, other: Part) -> Part:
        """With the runs of further searchers."""
        searchers = self.metadata.runs.searchers + other.metadata.runs.searchers
        both = [each.rows.cast({pl.selectors.enum(): pl.String}) for each in (self, other)]
        rows = pl.concat(both, how="diagonal_relaxed")
        folds = {each.dataset: each.folds for each in self.lookups}
        # A replay leaves these columns out where all of its trials were whole ones.
        whole = {
            "spent": pl.col("trial"),
            "folds": pl.col("dataset").replace_strict(folds, return_dtype=pl.Int32),
        }
        rows = rows.with_columns(pl.col(name).fill_null(each) for name, each in whole.items() if name in rows)
        origin = replace(self.metadata.runs, searchers=searchers)
        return replace(self, rows=rows, metadata=replace(self.metadata, origin=origin))


def played(table: Table, factories: dict[str, Factory], settings: Settings, jobs: int) -> Part:
    replay = replayed(table, factories, settings, jobs)
    return Part(table, replay.lookups, replay.rows.collect(), replay.metadata)


def is_suite(source: Source) -> bool:
    return isinstance(source, str) and source.casefold() == "suite" and not os.path.isfile(source)


def open_tables(sources: Sequence[Source], options: TableOptions) -> list[Table]:
    """One table if the sources can be read as one, else one for each file, frame or table."""
    wanted = options.get("dataset") or []
    wanted, options = [wanted] if isinstance(wanted, str) else wanted, options | {"dataset": None}
    others = [each for each in sources if not is_suite(each)]
    tables = [open_table(name, **options) for name in SUITE] if len(others) < len(sources) else []
    names = [os.fspath(each) for each in others if isinstance(each, str | os.PathLike)]
    tables += [open_table(each, **options) for each in others if not isinstance(each, str | os.PathLike)]
    try:
        tables += [open_table(names if len(names) > 1 else names[0], **options)] if names else []
    except PipequantError:  # a file that can't be read alone either raises its own error here
        if (
            len(
                files := [
                    file for name in names for file in sorted(glob.glob(os.path.expanduser(name))) or [name]
                ]
            )
            < 2
        ):
            raise
        tables += [open_table(file, **options) for file in files]
    present = [name for table in tables for name in table.datasets]
    for name in set(wanted).difference(present):
        raise unknown("dataset", name, present)
    if not wanted:
        return tables
    kept = [(table, [name for name in table.datasets if name in wanted]) for table in tables]
    return [open_table(table, dataset=names) for table, names in kept if names]


def planned(
    tables: Sequence[Table], settings: Settings, mode: str | None, propagation: bool | None, suite: bool
) -> Iterator[tuple[Table, Settings]]:
    """Each part's table and settings. `suite` brings defaults that give all searchers one small budget."""
    if mode is not None and mode.casefold() not in MODES:
        raise unknown("mode", mode, MODES)
    if settings.path and mode and mode.casefold() == "cash":
        raise PipequantError("CASH searches all paths. Leave out --path, or use --mode hpo or both.")
    if mode is None:
        flat = all(len(step.algorithms) == 1 for table in tables for step in table.space.regular().steps)
        mode = "hpo" if settings.path or flat else "both" if suite else "cash"
    for kind in MODES[mode.casefold()]:
        for table in _holding(tables, settings.path) if kind == "HPO" else tables:
            path = (settings.path or largest_path(table)) if kind == "HPO" else None
            budget = settings.budget
            if suite and budget is None:
                budget = max(1, min(SUITE_BUDGET, table.space.searched(path).size // 3))
            # The last two steps are the least that a figure of propagation needs.
            possible = len(table.steps) > 1 and table.naive.keys() >= set(table.steps[-2:])
            pools = possible and not (suite or settings.objectives) if propagation is None else propagation
            yield table, replace(settings, path=path, budget=budget, propagation=pools)


def largest_path(table: Table) -> str:
    """The regular path with the most configurations; in a tie, the first."""
    steps = table.space.regular().steps
    return "/".join(max(step.algorithms, key=lambda each: each.size).name for step in steps)


def _holding(tables: Sequence[Table], path: str | None) -> list[Table]:
    """The tables that have this path."""
    holding, problems = [], []
    for table in tables:
        try:
            table.space.searched(path)
            holding.append(table)
        except PipequantError as problem:
            problems.append((table, problem))
    if not holding:
        raise problems[0][1]
    if problems:
        note(
            f"HPO leaves out {', '.join(each.stored.name for each, _ in problems)}, without the path {path}."
        )
    return holding
