"""A table as an `evaluate` function: what a replay calls in place of fitting a pipeline."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import polars as pl

from pipequant.errors import PipequantError
from pipequant.notes import note
from pipequant.searching.numbering import NUMBERED, Numbering
from pipequant.space import Configuration, Space
from pipequant.table.database import quoted
from pipequant.table.table import Table


@dataclass(frozen=True, eq=False)
class Lookup:
    """One pool of one dataset. Arrays have an entry per configuration held, and a last one for any other."""

    dataset: str
    pool: str
    space: Space
    numbering: Numbering
    folds: int
    numbers: np.ndarray
    """Ascending."""
    errors: np.ndarray
    """NaN where there is none."""
    seconds: np.ndarray | None
    """Over all folds; the pool's mean where unknown. None if the table has no times."""
    by_fold: np.ndarray | None

    def rows(self, numbers: np.ndarray) -> np.ndarray:
        """Where these configurations are in the arrays."""
        if len(self.numbers) - 1 == self.numbering.size:
            return numbers
        found = self.numbers.searchsorted(numbers)
        return np.where(self.numbers[found] == numbers, found, -1)

    def __call__(self, configuration: Configuration, folds: range) -> tuple[float | None, float | None]:
        row = self.rows(np.asarray(self.numbering.number(configuration)))
        whole = folds.stop == self.folds or self.by_fold is None
        error = float(self.errors[row] if whole else self.by_fold[row, : folds.stop].mean())  # type: ignore[index]
        seconds = None if self.seconds is None else float(self.seconds[row]) * (len(folds) / self.folds)
        return error if math.isfinite(error) else None, seconds


def lookups(
    table: Table, path: str | None = None, *, propagation: bool = False, by_fold: bool = False
) -> list[Lookup]:
    """What a search covers, per dataset: its regular pool or, for `propagation`, each of its pools.

    `by_fold` also loads single folds, for searchers that ask for a `Partial`.
    """
    _check(table, path, propagation)
    timed = table.columns.get("seconds", "VARCHAR") != "VARCHAR"
    errors = table.errors(*["seconds"] * timed)
    folds, scores = dict.fromkeys(table.datasets, 1), None
    if table.has_folds:
        folds = dict(
            table.query("SELECT dataset, count(DISTINCT coalesce(fold, 0)) FROM results GROUP BY ALL").rows()
        )
        scores = _fold_scores(table) if by_fold else None
    found = []
    for space, datasets in _spaces(table, errors).items():
        for pool, narrowed in _pools(space, path, propagation).items():
            numbering = Numbering(narrowed)
            held = _numbered(errors, datasets, numbering)
            singles = {} if scores is None else _numbered(scores, datasets, numbering)
            for name, rows in held.items():
                arrays = _arrays(rows, singles.get(name), folds[name], timed)
                found.append(Lookup(name, pool, narrowed, numbering, folds[name], *arrays))
    return _usable(sorted(found, key=lambda each: each.dataset), table, path)


def _check(table: Table, path: str | None, propagation: bool) -> None:
    if table.metadata.is_runs:
        raise PipequantError(f"{table.stored.name} holds replayed runs. Name the table that they came from.")
    searched = table.space.searched(path)
    if searched.continuous or searched.size > NUMBERED:
        raise PipequantError(
            f"{table.stored.name} is no grid: a searcher would almost never ask for a configuration that it "
            "holds. Replay a table made by `pipequant grid`, or search for real with `pipequant search`."
        )
    if propagation and len(table.steps) > 1 and not table.space.naive:
        raise PipequantError(
            f"--propagation searches the pools with naive algorithms, and {table.stored.name} names none. "
            "Name them with --naive STEP=ALGORITHM."
        )


def _fold_scores(table: Table) -> pl.DataFrame:
    columns = ", ".join(map(quoted, table.configuration_columns))
    return table.query(
        f"SELECT dataset, {columns}, dense_rank() OVER (PARTITION BY dataset ORDER BY coalesce(fold, 0)) - 1 AS fold, "
        f"{quoted(table.metric)}::DOUBLE * $sign AS error FROM results",
        sign=-1 if table.maximize else 1,
    )


def _spaces(table: Table, errors: pl.DataFrame) -> dict[Space, list[str]]:
    """The datasets that share each space. One that fills the whole table's space needs no look at its own."""
    whole, size = table.space, table.space.size
    counts = errors.group_by("dataset").len().rows()
    spaces = defaultdict(list, {whole: [name for name, count in counts if count == size]})
    for name, count in counts:
        if count != size:
            spaces[table.space_of(name)].append(name)
    return spaces


def _pools(space: Space, path: str | None, propagation: bool) -> dict[str, Space]:
    try:
        pools = space.pools(path)
    except PipequantError:  # the table has that path, but these datasets do not
        return {}
    return {name: each for name, each in pools.items() if propagation or "n" not in name}


def _numbered(rows: pl.DataFrame, datasets: list[str], numbering: Numbering) -> dict[str, pl.DataFrame]:
    """Per dataset, the rows inside the space, in the order of their numbers `__`."""
    rows = rows.filter(pl.col("dataset").is_in(datasets))
    kept = pl.selectors.by_name("dataset", "error", "seconds", "fold", require_all=False)
    rows = rows.select(kept, __=pl.Series(numbering.numbers(rows))).filter(pl.col("__") >= 0).sort("__")
    return {str(name): part for (name,), part in rows.partition_by("dataset", as_dict=True).items()}


def _arrays(
    rows: pl.DataFrame, singles: pl.DataFrame | None, folds: int, timed: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, np.ndarray | None]:
    numbers = np.append(rows["__"].to_numpy(), NUMBERED)
    seconds = by_fold = None
    if timed and rows["seconds"].count():
        seconds = np.append(rows["seconds"].clip(0).to_numpy() * folds, np.nan)
        seconds[np.isnan(seconds)] = np.nanmean(seconds)
    if singles is not None:
        by_fold = np.full((len(numbers), folds), np.nan)
        at = numbers.searchsorted(singles["__"].to_numpy()), singles["fold"].to_numpy()
        by_fold[at] = singles["error"].to_numpy()
    return numbers, np.append(rows["error"].to_numpy(), np.nan), seconds, by_fold


def _usable(found: list[Lookup], table: Table, path: str | None) -> list[Lookup]:
    """Leave out datasets with nothing to find, and say how much of the rest is missing."""
    scored = {each.dataset for each in found if "n" not in each.pool and np.isfinite(each.errors).any()}
    where = f" on the path {path!r}" if path else ""
    if not scored:
        raise PipequantError(
            f"No regular configuration of {table.stored.name}{where} has an error. "
            "`pipequant info` shows what it holds."
        )
    if left := [name for name in table.datasets if name not in scored]:
        note(
            f"Left out {len(left):,} of the datasets, such as {left[0]!r}: nothing{where} has an error there."
        )
    found = [each for each in found if each.dataset in scored]
    possible = sum(each.numbering.size for each in found)
    if lacking := possible - sum(int(np.isfinite(each.errors).sum()) for each in found):
        note(
            f"{lacking:,} of the {possible:,} configurations searched failed or are missing. "
            "Asking for one costs a trial and gives no error."
        )
    return found
