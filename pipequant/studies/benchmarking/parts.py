"""Plans the parts of a benchmark: each is one table, searched in one mode by every searcher."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pipequant.errors import PipequantError, as_list, check_known
from pipequant.opening import Source, open_table
from pipequant.searching.replay import Settings
from pipequant.table.reading import TableOptions
from pipequant.table.table import Table

SUITE = ("*-cells-*", "suite-classification", "suite-regression")
SUITE_BUDGET = 50
MODES = {"cash": ("CASH",), "hpo": ("HPO",), "both": ("CASH", "HPO")}


def is_suite(source: Source) -> bool:
    return isinstance(source, str) and source.casefold() == "suite" and not os.path.isfile(source)


def open_tables(sources: Sequence[Source], options: TableOptions) -> list[Table]:
    """The tables of these sources, narrowed to the datasets that `options` name."""
    wanted, options = as_list(options.get("dataset") or []), options | {"dataset": None}
    tables, names = [], []
    for source in sources:
        if is_suite(source):
            tables += [open_table(name, **options) for name in SUITE]
        elif isinstance(source, str | os.PathLike):
            names.append(os.fspath(source))
        else:
            tables.append(open_table(source, **options))
    if names:
        tables += _open_files(names, options)
    if not wanted:
        return tables
    check_known("dataset", [name for table in tables for name in table.datasets], *wanted)
    kept = [(table, [name for name in table.datasets if name in wanted]) for table in tables]
    return [open_table(table, dataset=datasets) for table, datasets in kept if datasets]


def _open_files(names: list[str], options: TableOptions) -> list[Table]:
    """One table if the files can be read as one, else a table for each."""
    try:
        return [open_table(names, **options)]
    except PipequantError:
        files = [file for name in names for file in sorted(glob.glob(os.path.expanduser(name))) or [name]]
        return [open_table(file, **options) for file in files]


def planned(
    tables: Sequence[Table], settings: Settings, mode: str | None, propagation: bool | None, suite: bool
) -> Iterator[tuple[Table, Settings]]:
    """Each part's table and settings. `suite` brings defaults that give all searchers one small budget."""
    for kind in _modes(tables, settings.path, mode, suite):
        for table in tables:
            path = (settings.path or _largest_path(table)) if kind == "HPO" else None
            budget = settings.budget
            if suite and budget is None:
                budget = max(1, min(SUITE_BUDGET, table.space.searched(path).size // 3))
            # The last two steps are the least that a figure of propagation needs.
            possible = len(table.steps) > 1 and table.naive.keys() >= set(table.steps[-2:])
            pools = possible and not (suite or settings.objectives) if propagation is None else propagation
            yield table, replace(settings, path=path, budget=budget, propagation=pools)


def _modes(tables: Sequence[Table], path: str | None, mode: str | None, suite: bool) -> tuple[str, ...]:
    if mode is None:
        if path or all(len(step.algorithms) == 1 for table in tables for step in table.space.regular().steps):
            return MODES["hpo"]
        return MODES["both" if suite else "cash"]
    check_known("mode", MODES, mode.casefold())
    if path and mode.casefold() == "cash":
        raise PipequantError("CASH searches all paths. Leave out --path, or use --mode hpo or both.")
    return MODES[mode.casefold()]


def _largest_path(table: Table) -> str:
    """The regular path with the most configurations; in a tie, the first."""
    steps = table.space.regular().steps
    return "/".join(max(step.algorithms, key=lambda algorithm: algorithm.size).name for step in steps)
