"""A table as an `evaluate` function: what a replay calls in place of fitting a pipeline."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from pipequant.errors import PipequantError
from pipequant.notes import note
from pipequant.searching.curves import Curves, Stretch, curves_of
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
    by_fold: np.ndarray | None
    curves: Curves | None
    others: np.ndarray
    """A column for each objective after the metric; lower is better."""

    @property
    def hooks(self) -> Hooks:
        return Hooks(self._train if self.curves else None, self._objectives if self.others.size else None)

    def rows(self, numbers: np.ndarray) -> np.ndarray:
        """Where these configurations are in the arrays."""
        if len(self.numbers) - 1 == self.numbering.size:
            return numbers
        found = self.numbers.searchsorted(numbers)
        return np.where(self.numbers[found] == numbers, found, -1)

    def __call__(self, configuration: Configuration, folds: range) -> tuple[float | None, float | None]:
        row = self._row(configuration)
        whole = folds.stop == self.folds or self.by_fold is None
        error = float(self.errors[row] if whole else self.by_fold[row, : folds.stop].mean())  # type: ignore[index]
        seconds = None if self.seconds is None else float(self.seconds[row]) * (len(folds) / self.folds)
        return error if math.isfinite(error) else None, seconds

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
    timed = table.columns.get("seconds", "VARCHAR") != "VARCHAR"
    objectives = objectives or {}
    errors = table.errors(*dict.fromkeys([*["seconds"] * timed, *objectives])).with_columns(
        (pl.col(name) * (-1 if maximize else 1)).alias(f"__objective{index}")
        for index, (name, maximize) in enumerate(objectives.items())
    )
    folds = dict.fromkeys(table.datasets, 1)
    if table.has_folds:
        folds = dict(
            table.query("SELECT dataset, count(DISTINCT coalesce(fold, 0)) FROM results GROUP BY ALL").rows()
        )
    scores = _scores(table, table.scores) if by_fold and table.has_folds else None
    points = _scores(table, "results", timed, table.fidelity) if table.fidelity else None
    found = []
    for space, datasets in _spaces(table, errors).items():
        for pool, narrowed in _pools(space, path, propagation).items():
            numbering = Numbering(narrowed)
            held, singles, curves = (
                {} if rows is None else _numbered(rows, datasets, numbering)
                for rows in (errors, scores, points)
            )
            for name, rows in held.items():
                arrays = _arrays(rows, singles.get(name), curves.get(name), folds[name], timed)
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


def _scores(table: Table, relation: str, timed: bool = False, fidelity: str | None = None) -> pl.DataFrame:
    """Each row's error, with the folds numbered from 0. With a `fidelity`, the points of the curves."""
    fold = "dense_rank() OVER (PARTITION BY dataset ORDER BY coalesce(fold, 0)) - 1" if table.has_folds else 0
    rows = table.query(
        f"SELECT dataset, {', '.join(map(quoted, table.configuration_columns))}, {fold} AS fold, "
        f"{quoted(table.metric)}::DOUBLE * $sign AS error, {'seconds' if timed else 'NULL'}::DOUBLE AS seconds, "
        f"{quoted(fidelity) if fidelity else 0}::DOUBLE AS __fidelity FROM query_table($relation)",
        sign=table.sign,
        relation=relation,
    )
    last = math.inf if table.at is None or not fidelity else table.at
    return rows.filter(pl.col("__fidelity").is_finite(), pl.col("__fidelity") <= last)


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
    kept = pl.selectors.by_name("dataset", "error", "seconds", "fold", "__fidelity", require_all=False)
    kept |= pl.selectors.starts_with("__objective")
    rows = rows.select(kept, __=pl.Series(numbering.numbers(rows))).filter(pl.col("__") >= 0).sort("__")
    return {str(name): part for (name,), part in rows.partition_by("dataset", as_dict=True).items()}


def _arrays(
    rows: pl.DataFrame, singles: pl.DataFrame | None, points: pl.DataFrame | None, folds: int, timed: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, np.ndarray | None, Curves | None, np.ndarray]:
    numbers, errors = np.append(rows["__"].to_numpy(), NUMBERED), np.append(rows["error"].to_numpy(), np.nan)
    seconds = np.append(rows["seconds"].to_numpy() * folds, np.nan) if timed else None
    curves = None
    if points is not None:
        curves, totals = curves_of(points.rename({"__fidelity": "fidelity"}), numbers, folds)
        seconds = None if seconds is None else np.where(np.isnan(totals), seconds, totals)
    if seconds is not None and np.isfinite(seconds).any():
        seconds = np.where(np.isnan(seconds), np.nanmean(seconds.clip(0)), seconds.clip(0))
    else:
        seconds = None
    others = [np.append(each.to_numpy(), np.nan) for each in rows if each.name.startswith("__objective")]
    by_fold = None if singles is None else _by_fold(singles, numbers, errors, folds)
    return numbers, errors, seconds, by_fold, curves, np.reshape(others, (-1, len(numbers))).T


def _by_fold(singles: pl.DataFrame, numbers: np.ndarray, errors: np.ndarray, folds: int) -> np.ndarray:
    """A gap that leaves its configuration an error is filled by that error and the fold's difficulty."""
    by_fold = np.full((len(numbers), folds), np.nan)
    by_fold[numbers.searchsorted(singles["__"].to_numpy()), singles["fold"].to_numpy()] = singles["error"]
    scored = np.isfinite(by_fold)
    if not (gaps := ~scored & np.isfinite(errors)[:, None]).any():
        return by_fold
    means = by_fold.sum(axis=0, where=scored) / np.maximum(scored.sum(axis=0), 1)
    return np.where(gaps, errors[:, None] + means - means.mean(), by_fold)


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
