"""A table as an `evaluate` function: what a replay calls in place of fitting a pipeline."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from pipequant.errors import PipequantError
from pipequant.notes import note
from pipequant.searching.curves import Curves, Stretch, curves_of
from pipequant.searching.folds import error_so_far, fold_order
from pipequant.searching.numbering import NUMBERED, Numbering
from pipequant.searching.runner import Hooks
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
    curves: Curves | None
    others: np.ndarray
    """A column for each objective after the metric; lower is better."""
    fold_errors: np.ndarray | None
    """A column for each fold. None unless they were asked for."""
    fold_costs: np.ndarray | None
    """The same for the column `cost`; 0 where unknown. None if the table has none."""
    order: np.ndarray
    """The folds, as a run takes them."""

    @property
    def hooks(self) -> Hooks:
        return Hooks(
            self._train if self.curves else None,
            self._objectives if self.others.size else None,
            None if self.fold_errors is None else self.by_fold,
        )

    def for_run(self, seed: int) -> Lookup:
        return replace(self, order=fold_order(self.folds, seed))

    def rows(self, numbers: np.ndarray) -> np.ndarray:
        """Where these configurations are in the arrays."""
        if len(self.numbers) - 1 == self.numbering.size:
            return numbers
        found = self.numbers.searchsorted(numbers)
        return np.where(self.numbers[found] == numbers, found, -1)

    def __call__(self, configuration: Configuration, folds: range) -> tuple[float | None, float | None]:
        row = self._row(configuration)
        if folds.stop == self.folds or self.fold_errors is None:
            error = None if math.isnan(self.errors[row]) else float(self.errors[row])
        else:
            error = error_so_far(self.fold_errors[row, self.order[: folds.stop]], self.folds)
        seconds = None if self.seconds is None else float(self.seconds[row]) * (len(folds) / self.folds)
        return error, seconds

    def by_fold(self, configuration: Configuration, folds: int) -> np.ndarray:
        assert self.fold_errors is not None
        return self.fold_errors[self._row(configuration), self.order[:folds]]

    def cost(self, configuration: Configuration, start: int, stop: int) -> float:
        """The money for these of a run's folds."""
        assert self.fold_costs is not None
        return self.fold_costs[self._row(configuration), self.order[start:stop]].sum()

    def _row(self, configuration: Configuration) -> int:
        return int(self.rows(np.asarray(self.numbering.number(configuration)))) % len(self.numbers)

    def _train(self, configuration: Configuration, start: float | None, until: float) -> Stretch:
        assert self.curves
        row = self._row(configuration)
        seconds = None if self.seconds is None else float(self.seconds[row])
        return self.curves.follow(row, start, until, float(self.errors[row]), seconds)

    def _objectives(self, configuration: Configuration) -> tuple[float, ...]:
        return tuple(self.others[self._row(configuration)].tolist())


def lookups(
    table: Table,
    path: str | None = None,
    *,
    propagation: bool = False,
    by_fold: bool = False,
    objectives: Mapping[str, bool] | None = None,
) -> list[Lookup]:
    """What a search covers, per dataset: its regular pool or, for `propagation`, each of its pools.

    `by_fold` also loads single folds, for searchers that ask for a `Partial`. `objectives` names further
    columns, and says of each whether it is maximised.
    """
    _check(table, path, propagation)
    objectives = objectives or {}
    extras = ["seconds"] if _has_numbers(table, "seconds") else []
    errors = table.errors(*dict.fromkeys([*extras, *objectives])).with_columns(
        (pl.col(name) * (-1 if maximize else 1)).alias(f"__objective{index}")
        for index, (name, maximize) in enumerate(objectives.items())
    )
    folds = dict.fromkeys(table.datasets, 1)
    if table.has_folds:
        folds = dict(
            table.query("SELECT dataset, count(DISTINCT coalesce(fold, 0)) FROM results GROUP BY ALL").rows()
        )
    scores = points = None
    priced = _has_numbers(table, "cost") and table.metric != "cost" and not table.fidelity
    if (by_fold and table.has_folds) or priced:
        scores = _scores(table, table.scores, {"__cost": "cost"} if priced else {})
    if table.fidelity:
        points = _scores(
            table, "results", {"seconds": "seconds" if extras else None, "__fidelity": table.fidelity}
        )
        last = math.inf if table.at is None else table.at
        points = points.filter(pl.col("__fidelity").is_finite(), pl.col("__fidelity") <= last)
    found = []
    for space, datasets in _spaces(table, errors).items():
        for pool, narrowed in _pools(space, path, propagation).items():
            numbering = Numbering(narrowed)
            held, singles, curves = (
                {} if rows is None else _numbered(rows, datasets, numbering)
                for rows in (errors, scores, points)
            )
            for name, rows in held.items():
                lookup = _lookup(name, pool, narrowed, numbering, folds[name], rows, curves.get(name))
                found.append(_with_folds(lookup, singles[name]) if name in singles else lookup)
    return _usable(sorted(found, key=lambda lookup: lookup.dataset), table, path)


def _has_numbers(table: Table, column: str) -> bool:
    return table.columns.get(column, "VARCHAR") != "VARCHAR" and column not in table.steps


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


def _scores(table: Table, relation: str, further: Mapping[str, str | None]) -> pl.DataFrame:
    """Each row's error, with the folds numbered from 0. `further` renames columns of numbers to come along."""
    fold = "dense_rank() OVER (PARTITION BY dataset ORDER BY coalesce(fold, 0)) - 1" if table.has_folds else 0
    columns = [*map(quoted, table.configuration_columns), f"{fold} AS fold"]
    columns += [
        f"{quoted(column) if column else 'NULL'}::DOUBLE AS {name}" for name, column in further.items()
    ]
    return table.query(
        f"SELECT dataset, {', '.join(columns)}, {quoted(table.metric)}::DOUBLE * $sign AS error "
        "FROM query_table($relation)",
        sign=table.sign,
        relation=relation,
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
    return {name: pool for name, pool in pools.items() if propagation or "n" not in name}


def _numbered(rows: pl.DataFrame, datasets: list[str], numbering: Numbering) -> dict[str, pl.DataFrame]:
    """Per dataset, the rows inside the space, in the order of their numbers `__`."""
    rows = rows.filter(pl.col("dataset").is_in(datasets))
    kept = pl.selectors.by_name("dataset", "error", "seconds", "fold", require_all=False)
    kept |= pl.selectors.starts_with("__objective", "__fidelity", "__cost")
    rows = rows.select(kept, __=pl.Series(numbering.numbers(rows))).filter(pl.col("__") >= 0).sort("__")
    return {str(name): part for (name,), part in rows.partition_by("dataset", as_dict=True).items()}


def _lookup(
    dataset: str,
    pool: str,
    space: Space,
    numbering: Numbering,
    folds: int,
    rows: pl.DataFrame,
    points: pl.DataFrame | None,
) -> Lookup:
    numbers, errors = np.append(rows["__"].to_numpy(), NUMBERED), np.append(rows["error"].to_numpy(), np.nan)
    times = np.full(len(numbers), np.nan)
    if "seconds" in rows:
        times[:-1] = rows["seconds"].cast(pl.Float64).to_numpy() * folds
    curves = seconds = None
    if points is not None:
        curves, totals = curves_of(points.rename({"__fidelity": "fidelity"}), numbers, folds)
        times = np.where(np.isnan(totals), times, totals)
    if np.isfinite(times).any():
        seconds = np.where(np.isnan(times), np.nanmean(times.clip(0)), times.clip(0))
    objectives = [np.append(column, np.nan) for column in rows if column.name.startswith("__objective")]
    others = np.reshape(objectives, (-1, len(numbers))).T
    return Lookup(
        dataset,
        pool,
        space,
        numbering,
        folds,
        numbers,
        errors,
        seconds,
        curves,
        others,
        None,
        None,
        np.arange(folds),
    )


def _with_folds(lookup: Lookup, scores: pl.DataFrame) -> Lookup:
    cells = lookup.numbers.searchsorted(scores["__"].to_numpy()), scores["fold"].to_numpy()
    errors, costs = np.full((len(lookup.numbers), lookup.folds), np.nan), None
    errors[cells] = scores["error"]
    if "__cost" in scores:
        costs = np.zeros_like(errors)
        costs[cells] = scores["__cost"].fill_nan(0).fill_null(0)
    return replace(lookup, fold_errors=np.where(np.isfinite(errors), errors, np.nan), fold_costs=costs)


def _usable(found: list[Lookup], table: Table, path: str | None) -> list[Lookup]:
    """Leave out datasets with nothing to find, and say how much of the rest is missing."""
    scored = {
        lookup.dataset for lookup in found if "n" not in lookup.pool and np.isfinite(lookup.errors).any()
    }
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
    found = [lookup for lookup in found if lookup.dataset in scored]
    possible = sum(lookup.numbering.size for lookup in found)
    if lacking := possible - sum(int(np.isfinite(lookup.errors).sum()) for lookup in found):
        note(
            f"{lacking:,} of the {possible:,} configurations searched failed or are missing. "
            "Asking for one costs a trial and gives no error."
        )
    return found
