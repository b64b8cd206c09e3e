"""Noise floors and intervals for EC and propagation. docs/uncertainty.md gives the method."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from pipequant.analysis.predictions.samples import whole_samples
from pipequant.analysis.resampling.noise import RESAMPLES, Minima
from pipequant.analysis.resampling.samples import Sample
from pipequant.analysis.verdicts import main_figure, verdict
from pipequant.errors import PipequantError
from pipequant.notes import progress
from pipequant.space import column_name
from pipequant.table.table import Table

_SPLIT = {"delta_e3": (), "e_direct": (1,), "e_propagation": (1,), "gamma": (1, 2)}
_MARGINS = ("noise_floor", "below1", "above1", "floor2", "below2", "above2", "rounding")
_ROWS_PER_QUERY = 1_000_000

Pool = tuple[str | None, ...]
"""Per step: an algorithm, or None for all of its regular ones."""

_EC = """
WITH _noise AS (FROM resampled_errors('_resamples'))
SELECT
    component, rounding, coalesce(noise_floor, 0) AS noise_floor,
    coalesce(below, 0) AS below1, coalesce(above, 0) AS above1
FROM _components LEFT JOIN noise_bounds('_noise') ON comparison = comparison1
"""
_PROPAGATION = f"""
WITH _noise AS MATERIALIZED (FROM resampled_errors('_resamples')), _bounds AS (FROM noise_bounds('_noise'))
SELECT
    component, rounding, coalesce(_first.noise_floor, 0) AS noise_floor,
    coalesce(_first.below, 0) AS below1, coalesce(_first.above, 0) AS above1,
    coalesce(_second.noise_floor, 0) AS floor2,
    coalesce(_second.below, 0) AS below2, coalesce(_second.above, 0) AS above2,
    {", ".join(f"_split.{name} AS {name}_ends" for name in _SPLIT)}
FROM _components
LEFT JOIN _bounds AS _first ON _first.comparison = comparison1
LEFT JOIN _bounds AS _second ON _second.comparison = comparison2
LEFT JOIN split_bounds('_noise', '_components') AS _split USING (component)
"""


def with_uncertainty(
    table: Table, figures: pl.DataFrame, *, propagation: bool, seed: int = 0
) -> pl.DataFrame:
    """`figures` with `noise_floor`, each figure's `_low` and `_high`, and a `verdict`. All NULL without two folds."""
    if not isinstance(seed, Integral) or seed < 0:
        raise PipequantError(f"The seed must be a whole number from 0 up, not {seed!r}.")
    numbered = figures.with_row_index("component")
    # The matrices are small: on a busy machine, threads that wait for one another cost ten times the work.
    with threadpool_limits(1, "blas"):
        found = list(_bounds(table, numbered, propagation, int(seed)))
    schema: dict[str, Any] = {"component": pl.UInt32}
    schema |= dict.fromkeys(_MARGINS, pl.Float64)
    schema |= {f"{name}_ends": pl.List(pl.Float64) for name in _SPLIT}
    bounds = pl.concat([pl.DataFrame(schema=schema), *found], how="diagonal_relaxed")
    joined = numbered.join(bounds, on="component", how="left", maintain_order="left")
    # Equal scores summed in another order differ in their last digits, and that is noise too.
    ec = pl.col(main_figure(figures))
    rounding = pl.when(ec <= pl.col("rounding")).then(ec)
    joined = joined.with_columns(pl.max_horizontal("noise_floor", rounding))
    if propagation:
        last, added = "gamma", _propagation_intervals(table.steps[-1])
    else:
        last, added = "coverage", _excess_interval("ec", 1)
    floor = pl.when(ec.is_not_null()).then("noise_floor")
    cut = figures.columns.index(last) + 1
    judged = joined.select(*figures.columns[:cut], floor, *added, *figures.columns[cut:])
    return judged.insert_column(cut + 1 + len(added), verdict(table, main_figure(figures)))


def _excess_interval(figure: str, number: int) -> list[pl.Expr]:
    """It starts at 0 if the figure is within its floor."""
    value, floor = pl.col(figure), pl.col("noise_floor" if number == 1 else "floor2")
    low = (value - pl.col(f"below{number}")).clip(0) * (value > floor)
    return [low.alias(f"{figure}_low"), (value + pl.col(f"above{number}")).alias(f"{figure}_high")]


def _propagation_intervals(last_step: str) -> list[pl.Expr]:
    first = _excess_interval("delta_e1", 1)
    intervals = [*first, *_excess_interval("delta_e2", 2)]
    lows = {1: intervals[0], 2: intervals[2]}
    for name, factors in _SPLIT.items():
        figure, ends = pl.col(name), pl.col(f"{name}_ends")
        # Each interval holds its figure, and holds 0 if the ΔEs that the figure grows with may all be 0.
        vanishes = pl.all_horizontal(bool(factors), *(lows[number] == 0 for number in factors))
        zero = pl.when(vanishes).then(0.0)
        resampled = (
            pl.min_horizontal(ends.list.first(), figure, zero),
            pl.max_horizontal(ends.list.last(), figure, zero),
        )
        for side, end, whole in zip(("low", "high"), resampled, first, strict=True):
            # Nothing follows the last step: all of its error is direct, and the other figures are 0 by definition.
            defined = whole if name == "e_direct" else figure
            value = pl.when(pl.col("step") == last_step).then(defined).otherwise(end)
            known = figure.is_not_null() & pl.col("noise_floor").is_not_null()
            intervals.append(pl.when(known).then(value).alias(f"{name}_{side}"))
    return intervals


def _bounds(table: Table, figures: pl.DataFrame, propagation: bool, seed: int) -> Iterator[pl.DataFrame]:
    """The bounds of every component that has any, a batch at a time."""
    if table.metadata.is_runs or not table.has_folds:
        return
    noisy = {name: sample for name, sample in whole_samples(table).items() if sample.basis}
    figures = figures.drop_nulls(main_figure(figures)).filter(pl.col("dataset").is_in(list(noisy)))
    # With one choice, and no second pool to compare with, noise has nothing to act on.
    is_plain = pl.col("configurations" if propagation else "choices") == 1
    if propagation:
        is_plain &= pl.col("delta_e3").is_null()
    yield figures.filter(is_plain).select("component", **dict.fromkeys(_MARGINS, 0.0))
    figures = figures.filter(~is_plain)
    components: list[tuple[object, ...]] = []
    numbers: dict[Minima, int] = {}
    waiting = 0
    with progress(len(figures), "Resampling", "component") as bar:
        for (dataset,), own in figures.partition_by("dataset", as_dict=True).items():
            pools = _Pools(table, noisy[dataset], seed)
            for row in own.iter_rows(named=True):
                drawn = pools.behind(row)
                waiting += sum(minima.shifts.size for minima in drawn if minima)
                comparisons = [minima and numbers.setdefault(minima, len(numbers)) for minima in drawn]
                deltas = [row.get(f"delta_e{number}") for number in (1, 2, 3)]
                components.append((row["component"], *comparisons, *deltas, pools.rounding))
                if waiting > _ROWS_PER_QUERY:
                    yield _queried(table, components, list(numbers), propagation)
                    components, numbers, waiting = [], {}, 0
                bar.update()
    if components:
        yield _queried(table, components, list(numbers), propagation)


def _queried(
    table: Table, components: list[tuple[object, ...]], drawn: list[Minima], propagation: bool
) -> pl.DataFrame:
    schema = {
        "component": pl.UInt32,
        **dict.fromkeys(("comparison1", "comparison2", "comparison3"), pl.Int32),
        **dict.fromkeys(("delta_e1", "delta_e2", "delta_e3", "rounding"), pl.Float64),
    }
    table.register("_components", pl.DataFrame(components, schema, orient="row"))
    drawn = drawn or [Minima(np.zeros((1, RESAMPLES)), np.zeros((1, RESAMPLES)), np.zeros(1))]
    sizes = [len(minima.deficits) for minima in drawn]
    by_choice = {
        "comparison": np.arange(len(drawn), dtype=np.int32).repeat(sizes),
        "choice": np.concatenate([np.arange(size, dtype=np.int32) for size in sizes]),
        "deficit": np.concatenate([minima.deficits for minima in drawn]),
    }
    resamples = {name: values.repeat(RESAMPLES) for name, values in by_choice.items()}
    resamples["replicate"] = np.tile(np.arange(RESAMPLES, dtype=np.int32), sum(sizes))
    resamples["shift"] = np.concatenate([minima.shifts.ravel() for minima in drawn])
    resamples["null_shift"] = np.concatenate([minima.null_shifts.ravel() for minima in drawn])
    table.register("_resamples", pl.DataFrame(resamples))
    return table.query(_PROPAGATION if propagation else _EC)


class _Pools:
    """Resamples the pools of one dataset."""

    def __init__(self, table: Table, sample: Sample, seed: int) -> None:
        self.table, self.noise, self.seed = table, sample.noise, seed
        self.rounding = 1e-12 * abs(sample.errors[0])
        self.naive = tuple(table.naive.get(step, "") for step in table.steps)
        paths = sample.rows.select(table.steps).cast(pl.String).with_row_index("__row")
        self.paths = {tuple(path): rows for *path, rows in paths.group_by(table.steps).all().iter_rows()}
        self.named = {"/".join(path): path for path in self.paths}
        self.labels, self.between = cache(sample.labels), cache(self._between)

    def behind(self, row: Mapping[str, Any]) -> list[Minima | None]:
        """The resamples of a component's ΔE1 (its EC), ΔE2 and ΔE3, or None for one that noise can't move."""
        step, steps = row["step"], self.table.steps
        at = steps.index(step)
        pool: Pool = self.named[row["path"]] if row["path"] else (None,) * len(steps)
        if row["hyperparameter"]:
            columns = [column_name(step, row["algorithm"], row["hyperparameter"])]
        else:
            columns = self.table.columns_of(step) if row["algorithm"] else [step]
        drawn = [self._within(pool, columns), None, None]
        if row.get("delta_e2") is not None:
            drawn[1] = self._within(pool[: at + 1] + self.naive[at + 1 :], columns)
        if row.get("delta_e3") is not None and at < len(steps) - 1:
            drawn[2] = self.between(
                (*pool[:at], self.naive[at], *pool[at + 1 :]), pool[:at] + self.naive[at:]
            )
        return drawn

    def _within(self, pool: Pool, columns: list[str]) -> Minima | None:
        rows = self._rows(pool)
        labels = self.labels(*columns)[rows]
        return self.noise.minima(rows, labels, self.seed) if (labels != labels[0]).any() else None

    def _between(self, pool: Pool, rival: Pool) -> Minima:
        rivals = self._rows(rival)
        rows = np.union1d(self._rows(pool), rivals)
        return self.noise.minima(rows, np.isin(rows, rivals), self.seed)

    def _rows(self, pool: Pool) -> np.ndarray:
        if None not in pool:
            return np.array(self.paths[pool])

        def fits(path: tuple[str, ...]) -> bool:
            steps = zip(path, pool, self.naive, strict=True)
            return all(name == wanted if wanted else name != naive for name, wanted, naive in steps)

        return np.sort(np.concatenate([rows for path, rows in self.paths.items() if fits(path)]))
