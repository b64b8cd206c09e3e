"""A table as an `evaluate` function: what a replay calls in place of fitting a pipeline."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from copy import copy

import numpy as np
import polars as pl

from pipequant.errors import PipequantError
from pipequant.notes import note
from pipequant.searching.curves import Curves, Stretch, curves_of
from pipequant.searching.folds import error_so_far, fold_order
from pipequant.searching.numbering import NUMBERED, Numbering
from pipequant.searching.runner import Hooks
from pipequant.searching.searcher import Task
from pipequant.space import Configuration, Space
from pipequant.table.database import quoted
from pipequant.table.metrics import sign_of
from pipequant.table.table import Table


class Lookup:
    """One pool of one dataset. Arrays have an entry per configuration held, and a last one for any other."""

    def __init__(
        self,
        pool: str,
        numbering: Numbering,
        folds: int,
        rows: pl.DataFrame,
        scores: pl.DataFrame | None,
        points: pl.DataFrame | None,
    ) -> None:
        """The frames have a row per configuration, per fold and per point of a curve, sorted by the number `__`."""
        self.dataset: str = rows["dataset"][0]
        self.pool, self.numbering, self.space = pool, numbering, numbering.space
        self.folds, self.seed, self.order = folds, 0, np.arange(folds)
        self.numbers, self.errors = np.append(rows["__"], NUMBERED), np.append(rows["error"], np.nan)
        objectives = [np.append(column, np.nan) for column in rows if column.name.startswith("__objective")]
        self.others = np.reshape(objectives, (-1, len(self.numbers))).T
        """A column for each objective after the metric; lower is better."""
        self.curves: Curves | None = None
        times = np.append(rows["__seconds"], np.nan) * folds
        if points is not None:
            self.curves, totals = curves_of(points, self.numbers, folds)
            times = np.where(np.isnan(totals), times, totals)
        self.seconds = (
            None if np.isnan(times).all() else np.nan_to_num(times.clip(0), nan=np.nanmean(times.clip(0)))
        )
        """Over all folds; the pool's mean where unknown. None if the table has no times."""
        self.fold_errors = None if scores is None else self._by_fold(scores, "error")
        self.fold_costs = None
        if scores is not None and scores["__cost"].count():
            self.fold_costs = np.nan_to_num(self._by_fold(scores, "__cost"))

    def _by_fold(self, scores: pl.DataFrame, column: str) -> np.ndarray:
        cells = np.full((len(self.numbers), self.folds), np.nan)
        cells[self.numbers.searchsorted(scores["__"].to_numpy()), scores["fold"].to_numpy()] = scores[column]
        return np.where(np.isfinite(cells), cells, np.nan)

    @property
    def hooks(self) -> Hooks:
        return Hooks(
            self._train if self.curves else None,
            self._objectives if self.others.size else None,
            None if self.fold_errors is None else self.by_fold,
        )

    def for_run(self, seed: int) -> Lookup:
        """With the folds in the `order` in which that run takes them."""
        own = copy(self)
        own.seed, own.order = seed, fold_order(self.folds, seed)
        return own

    def task(self, budget: int, patience: int, path: str | None) -> Task:
        fidelities, shares = (self.curves.fidelities, self.curves.shares) if self.curves else ((), ())
        return Task(self.space, budget, self.seed, patience, self.folds, path, fidelities, shares=shares)

    def rows(self, numbers: np.ndarray) -> np.ndarray:
        """Where these configurations are in the arrays."""
        if len(self.numbers) - 1 == self.numbering.size:
            return numbers
        found = self.numbers.searchsorted(numbers)
        return np.where(self.numbers[found] == numbers, found, len(self.numbers) - 1)

    def row(self, configuration: Configuration) -> int:
        return int(self.rows(np.asarray(self.numbering.number(configuration))))

    def __call__(self, configuration: Configuration, folds: range) -> tuple[float | None, float | None]:
        row = self.row(configuration)
        error: float | None = float(self.errors[row])
        if folds.stop < self.folds and self.fold_errors is not None:
            error = error_so_far(self.fold_errors[row, self.order[: folds.stop]], self.folds)
        return error, None if self.seconds is None else float(self.seconds[row]) * (len(folds) / self.folds)

    def cost(self, number: int, folds: range) -> float:
        """The money for these of a run's folds."""
        if self.fold_costs is None:
            return math.nan
        return self.fold_costs[self.rows(np.asarray(number)), self.order[folds.start : folds.stop]].sum()

    def seconds_of(self, configuration: Configuration, folds: int) -> float:
        return self(configuration, range(self.folds))[1] or 0.0

    def by_fold(self, configuration: Configuration, folds: int) -> np.ndarray:
        assert self.fold_errors is not None
        return self.fold_errors[self.row(configuration), self.order[:folds]]

    def _train(self, configuration: Configuration, start: float | None, until: float) -> Stretch:
        assert self.curves
        return self.curves.follow(
            self.row(configuration), start, until, *self(configuration, range(self.folds))
        )

    def _objectives(self, configuration: Configuration) -> tuple[float, ...]:
        return tuple(self.others[self.row(configuration)].tolist())


def searched_pools(space: Space, path: str | None, propagation: bool) -> dict[str, Space]:
    """What a search covers: the regular pool or, for `propagation`, each of the pools."""
    if propagation and len(space.steps) > 1 and not space.naive:
        raise PipequantError(
            "--propagation searches the pools with naive algorithms, and none is named. "
            "Name them with --naive STEP=ALGORITHM, or set `naive = true` in the pipeline file."
        )
    return {name: pool for name, pool in space.pools(path).items() if propagation or "n" not in name}


def lookups(
    table: Table,
    path: str | None = None,
    *,
    propagation: bool = False,
    by_fold: bool = False,
    objectives: Mapping[str, bool] | None = None,
) -> list[Lookup]:
    """One for each dataset and pool that is searched.

    `by_fold` also loads single folds, for searchers that ask for a `Partial`. `objectives` names further
    columns, and says of each whether it is maximised.
    """
    table.refuse_runs()
    searched = searched_pools(table.space, path, propagation)
    if any(pool.continuous or pool.size > NUMBERED for pool in searched.values()):
        raise PipequantError(
            f"{table.stored.name} is no grid: a searcher would almost never ask for a configuration that it "
            "holds. Replay a table made by `pipequant grid`, or search for real with `pipequant search`."
        )
    frames, found = _frames(table, by_fold, objectives or {}), []
    count = "count(DISTINCT coalesce(fold, 0))" if table.has_folds else "max(1)"
    folds = dict(table.query(f"SELECT dataset, {count} FROM results GROUP BY ALL").rows())
    for space, datasets in _spaces(table, frames["rows"]).items():
        try:
            pools = space.pools(path)
        except PipequantError:  # the table has that path, but these datasets do not
            continue
        for pool in filter(searched.__contains__, pools):
            numbering = Numbering(pools[pool])
            rows, scores, points = (
                _numbered(frames.get(kind), datasets, numbering) for kind in ("rows", "scores", "points")
            )
            found += [
                Lookup(pool, numbering, folds[name], rows[name], scores.get(name), points.get(name))
                for name in rows
            ]
    return _usable(sorted(found, key=lambda lookup: lookup.dataset), table, path)


def _frames(table: Table, by_fold: bool, objectives: Mapping[str, bool]) -> dict[str, pl.DataFrame]:
    """What a `Lookup` is made of, for all datasets."""
    numeric = {name for name, kind in table.columns.items() if kind != "VARCHAR"} - set(table.steps)
    seconds = "seconds" if "seconds" in numeric else None
    cost = "cost" if "cost" in numeric and table.metric != "cost" and not table.fidelity else None
    rows = table.errors(*filter(None, {seconds, *objectives})).with_columns(
        (pl.col(name) * sign_of(objectives[name])).alias(f"__objective{at}")
        for at, name in enumerate(objectives)
    )
    frames = {
        "rows": rows.with_columns(__seconds=(pl.col(seconds) if seconds else pl.lit(None)).cast(pl.Float64))
    }
    if (by_fold and table.has_folds) or cost:
        frames["scores"] = fold_scores(table, table.scores, __cost=cost)
    if table.fidelity:
        points, fidelity = (
            fold_scores(table, "results", __seconds=seconds, __fidelity=table.fidelity),
            pl.col("__fidelity"),
        )
        frames["points"] = points.filter(
            fidelity.is_finite(), fidelity <= (math.inf if table.at is None else table.at)
        )
    return frames


def fold_scores(table: Table, relation: str, **further: str | None) -> pl.DataFrame:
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
    spaces, size = defaultdict(list), table.space.size
    for name, count in errors.group_by("dataset").len().rows():
        spaces[table.space if count == size else table.space_of(name)].append(name)
    return spaces


def _numbered(
    rows: pl.DataFrame | None, datasets: list[str], numbering: Numbering
) -> dict[str, pl.DataFrame]:
    """Per dataset, the rows inside the space, in the order of their numbers `__`."""
    if rows is None:
        return {}
    rows = rows.filter(pl.col("dataset").is_in(datasets))
    kept = pl.selectors.matches("^(dataset|error|fold|__.*)$")
    rows = rows.select(kept, __=pl.Series(numbering.numbers(rows))).filter(pl.col("__") >= 0).sort("__")
    return {str(name): part for (name,), part in rows.partition_by("dataset", as_dict=True).items()}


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
