"""Noise floors and intervals for EC and propagation. docs/uncertainty.md gives the method."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from pipequant.analysis.resampling.noise import RESAMPLES, Minima
from pipequant.analysis.resampling.samples import Sample, noisy_samples
from pipequant.analysis.verdicts import main_figure, verdict
from pipequant.errors import PipequantError
from pipequant.notes import progress
from pipequant.space import column_name
from pipequant.table.table import Table

_SPLIT = {"delta_e3": (), "e_direct": (1,), "e_propagation": (1,), "gamma": (1, 2)}
_ROWS_PER_QUERY = 1_000_000

Pool = tuple[str | None, ...]
"""Per step: an algorithm, or None for all of its regular ones."""

_BOUNDS = f"""
WITH _noise AS MATERIALIZED (FROM resampled_errors('_resamples')), _bounds AS (FROM noise_bounds('_noise'))
SELECT
    component, _first.noise_floor AS floor1, _first.below AS below1, _first.above AS above1,
    _second.noise_floor AS floor2, _second.below AS below2, _second.above AS above2,
    {", ".join(f"_split.{name} AS {name}_ends" for name in _SPLIT)}
FROM _components
LEFT JOIN _bounds AS _first ON _first.comparison = comparison1
LEFT JOIN _bounds AS _second ON _second.comparison = comparison2
LEFT JOIN split_bounds('_noise', '_components') AS _split USING (component)
"""
_COMPONENTS = {
    "component": pl.UInt32,
    **dict.fromkeys(("comparison1", "comparison2", "comparison3"), pl.Int32),
    **dict.fromkeys(("delta_e1", "delta_e2", "delta_e3"), pl.Float64),
}


def with_uncertainty(
    table: Table, figures: pl.DataFrame, *, propagation: bool, seed: int = 0
) -> pl.DataFrame:
    """`figures` with `noise_floor`, each figure's `_low` and `_high`, and a `verdict`. All NULL without two folds."""
    if not isinstance(seed, Integral) or seed < 0:
        raise PipequantError(f"The seed must be a whole number from 0 up, not {seed!r}.")
    name, noisy = main_figure(figures), noisy_samples(table)
    ec, numbered = pl.col(name), figures.with_row_index("component")
    is_known = pl.col("dataset").is_in(list(noisy)) & ec.is_not_null()
    # With one choice, and no second pool to compare with, noise has nothing to act on.
    is_moved = (
        (pl.col("configurations") > 1) | pl.col("delta_e3").is_not_null()
        if propagation
        else pl.col("choices") > 1
    )
    # The matrices are small: on a busy machine, threads that wait for one another cost ten times the work.
    with threadpool_limits(1, "blas"):
        bounds = pl.concat(_bounds(table, numbered.filter(is_known, is_moved), int(seed)))
    joined = numbered.join(bounds, on="component", how="left", maintain_order="left")
    joined = joined.with_columns(pl.when(is_known).then(pl.col(r"^(floor|below|above)\d$").fill_null(0)))
    # Equal scores summed in another order differ in their last digits, and that is noise too.
    digits = {dataset: 1e-12 * abs(sample.errors[0]) for dataset, sample in noisy.items()}
    rounding = pl.when(ec <= pl.col("dataset").replace_strict(digits, default=None)).then(ec)
    joined = joined.with_columns(floor1=pl.max_horizontal("floor1", rounding))
    added = _propagation_intervals() if propagation else _excess_interval("ec", 1)
    cut = figures.columns.index("gamma" if propagation else "coverage") + 1
    floor = pl.col("floor1").alias("noise_floor")
    judged = joined.select(*figures.columns[:cut], floor, *added, *figures.columns[cut:])
    return judged.insert_column(cut + 1 + len(added), verdict(table, name))


def _excess_interval(figure: str, number: int) -> list[pl.Expr]:
    """It starts at 0 if the figure is within its floor."""
    value = pl.col(figure)
    low = (value - pl.col(f"below{number}")).clip(0) * (value > pl.col(f"floor{number}"))
    return [low.alias(f"{figure}_low"), (value + pl.col(f"above{number}")).alias(f"{figure}_high")]


def _propagation_intervals() -> list[pl.Expr]:
    first, second = _excess_interval("delta_e1", 1), _excess_interval("delta_e2", 2)
    intervals, lows = [*first, *second], {1: first[0], 2: second[0]}
    for name, factors in _SPLIT.items():
        figure = pl.col(name)
        # Each interval holds its figure, and holds 0 if the ΔEs that the figure grows with may all be 0.
        zero = pl.when(bool(factors), *(lows[number] == 0 for number in factors)).then(0.0)
        for at, (side, outermost) in enumerate((("low", pl.min_horizontal), ("high", pl.max_horizontal))):
            # Nothing follows the last step, so it has no resampled split: all of its error is direct.
            end = pl.col(f"{name}_ends").list.get(at).fill_null(first[at] if name == "e_direct" else figure)
            is_known = figure.is_not_null() & pl.col("floor1").is_not_null()
            intervals.append(pl.when(is_known).then(outermost(end, figure, zero)).alias(f"{name}_{side}"))
    return intervals


def _bounds(table: Table, figures: pl.DataFrame, seed: int) -> Iterator[pl.DataFrame]:
    """Those of the components, a batch at a time."""
    components: list[tuple[object, ...]] = []
    numbers: dict[Minima, int] = {}
    waiting = 0
    with progress(len(figures), "Resampling", "component") as bar:
        for (dataset,), own in figures.partition_by("dataset", as_dict=True).items():
            pools = _Pools(table, noisy_samples(table)[dataset], seed)
            for row in own.iter_rows(named=True):
                drawn = pools.behind(row)
                waiting += sum(minima.shifts.size for minima in drawn if minima)
                comparisons = [minima and numbers.setdefault(minima, len(numbers)) for minima in drawn]
                components.append(
                    (row["component"], *comparisons, *(row.get(f"delta_e{at}") for at in "123"))
                )
                if waiting > _ROWS_PER_QUERY:
                    yield _queried(table, components, list(numbers))
                    components, numbers, waiting = [], {}, 0
                bar.update()
    yield _queried(table, components, list(numbers))


def _queried(table: Table, components: list[tuple[object, ...]], drawn: list[Minima]) -> pl.DataFrame:
    table.register("_components", pl.DataFrame(components, _COMPONENTS, orient="row"))
    drawn = drawn or [Minima(np.zeros((1, RESAMPLES)), np.zeros((1, RESAMPLES)), np.zeros(1))]
    sizes = [len(minima.deficits) for minima in drawn]
    resamples = {
        "comparison": np.arange(len(drawn), dtype=np.int32).repeat(sizes).repeat(RESAMPLES),
        "choice": np.concatenate([np.arange(size, dtype=np.int32) for size in sizes]).repeat(RESAMPLES),
        "deficit": np.concatenate([minima.deficits for minima in drawn]).repeat(RESAMPLES),
        "replicate": np.tile(np.arange(RESAMPLES, dtype=np.int32), sum(sizes)),
        "shift": np.concatenate([minima.shifts.ravel() for minima in drawn]),
        "null_shift": np.concatenate([minima.null_shifts.ravel() for minima in drawn]),
    }
    table.register("_resamples", pl.DataFrame(resamples))
    return table.query(_BOUNDS)


class _Pools:
    """Resamples the pools of one dataset."""

    def __init__(self, table: Table, sample: Sample, seed: int) -> None:
        self.table, self.sample, self.seed = table, sample, seed
        self.naive = tuple(table.naive.get(step, "") for step in table.steps)
        paths = sample.rows.select(table.steps).cast(pl.String).with_row_index("__row")
        self.paths = {tuple(path): rows for *path, rows in paths.group_by(table.steps).all().iter_rows()}
        self.named = {"/".join(path): path for path in self.paths}
        self.labels, self.between = cache(sample.labels), cache(self._between)

    def behind(self, row: Mapping[str, Any]) -> list[Minima | None]:
        """The resamples of a component's ΔE1 (its EC), ΔE2 and ΔE3, or None for one that noise can't move."""
        step, at = row["step"], self.table.steps.index(row["step"])
        pool: Pool = self.named.get(row["path"], (None,) * len(self.naive))
        columns = self.table.columns_of(step) if row["algorithm"] else [step]
        if row["hyperparameter"]:
            columns = [column_name(step, row["algorithm"], row["hyperparameter"])]
        has_second, has_third = (row.get(name) is not None for name in ("delta_e2", "delta_e3"))
        rivals = (*pool[:at], self.naive[at], *pool[at + 1 :]), pool[:at] + self.naive[at:]
        return [
            self._within(pool, columns),
            self._within(pool[: at + 1] + self.naive[at + 1 :], columns) if has_second else None,
            self.between(*rivals) if has_third and at < len(pool) - 1 else None,
        ]

    def _within(self, pool: Pool, columns: list[str]) -> Minima | None:
        rows = self._rows(pool)
        labels = self.labels(*columns)[rows]
        return self.sample.noise.minima(rows, labels, self.seed) if (labels != labels[0]).any() else None

    def _between(self, pool: Pool, rival: Pool) -> Minima:
        rows = np.union1d(self._rows(pool), rivals := self._rows(rival))
        return self.sample.noise.minima(rows, np.isin(rows, rivals), self.seed)

    def _rows(self, pool: Pool) -> np.ndarray:
        if None not in pool:
            return np.array(self.paths[pool])
        paths = list(self.paths)
        for at, (wanted, naive) in enumerate(zip(pool, self.naive, strict=True)):
            paths = [path for path in paths if (path[at] == wanted if wanted else path[at] != naive)]
        return np.sort(np.concatenate([self.paths[path] for path in paths]))
