"""With several objectives: the grid's Pareto front, and how much of its hypervolume a run has found."""

from __future__ import annotations

from collections.abc import Iterator

import moocore
import numpy as np
import polars as pl

from pipequant.searching.batches import objective_column
from pipequant.searching.lookup import Lookup
from pipequant.searching.replay import Replayed
from pipequant.studies.benchmarking.states import REGULAR, RUN, latest_by_then
from pipequant.table.metrics import sign_of

_REFERENCE = 1.1


class Front:
    """One dataset's front. Each objective is scaled from its best value (0) to the front's worst (1).

    Where the grid's median is worse than that, it stands in, so that a front of one point has a volume too.
    """

    def __init__(self, lookup: Lookup) -> None:
        points = np.c_[lookup.errors, lookup.others]
        scored = np.flatnonzero(np.isfinite(points).all(axis=1))
        rows = scored[moocore.is_nondominated(points[scored], keep_weakly=True)]
        self.lookup, self.numbers, self.points = lookup, lookup.numbers[rows], points[rows]
        self._best = self.points.min(axis=0)
        span = np.maximum(self.points.max(axis=0), np.median(points[scored], axis=0)) - self._best
        self._span = np.where(span > 0, span, 1)
        self._volume = self._hypervolume(self.points)

    def regrets(self, points: np.ndarray) -> Iterator[float]:
        """After each point, the share of the front's hypervolume that is still missing."""
        kept, regret = np.empty((0, points.shape[1])), 1.0
        for point in points:
            if not (kept <= point).all(axis=1).any():
                kept = np.vstack([kept[(kept < point).any(axis=1)], point])
                regret = max(round(1 - self._hypervolume(kept) / self._volume, 12), 0.0)
            yield regret

    def _hypervolume(self, points: np.ndarray) -> float:
        scaled = (points - self._best) / self._span
        return float(moocore.hypervolume(scaled, ref=np.full(len(self._span), _REFERENCE)))


def fronts_of(part: Replayed) -> dict[str, Front]:
    """Of the regular pool, in the datasets where some configuration has every objective."""
    return {
        lookup.dataset: Front(lookup)
        for lookup in part.lookups
        if "n" not in lookup.pool and np.isfinite(np.c_[lookup.errors, lookup.others]).all(axis=1).any()
    }


def front_rows(part: Replayed, fronts: dict[str, Front]) -> pl.DataFrame:
    """One row per dataset and configuration on its front, with the objectives in their own direction."""
    origin = part.metadata.runs
    maximized = {origin.metric: origin.maximize, **origin.objectives}
    frames = []
    for dataset, front in fronts.items():
        order = np.lexsort(front.points.T[::-1])
        configurations = map(front.lookup.numbering.configuration, front.numbers[order].tolist())
        names = list(map(front.lookup.space.describe, configurations))
        values = {
            name: column * sign_of(maximize)
            for (name, maximize), column in zip(maximized.items(), front.points[order].T, strict=True)
        }
        frames.append(pl.DataFrame({"dataset": dataset, "configuration": names, **values}))
    return pl.concat(frames)


def hypervolume_regrets(
    part: Replayed, fronts: dict[str, Front], trials: pl.DataFrame, states: pl.DataFrame
) -> pl.Series:
    """For each state; 1 while its run has found nothing."""
    columns = ["loss", *map(objective_column, part.metadata.runs.objectives)]
    scored = trials.filter(REGULAR).drop_nulls(columns)
    places = scored.select(*RUN, "spent", "clock")
    regrets = np.empty(len(scored))
    for (dataset, *_), run in scored.with_row_index("__").group_by(RUN):
        regrets[run["__"].to_numpy()] = list(fronts[str(dataset)].regrets(run.select(columns).to_numpy()))
    latest = latest_by_then(
        states.select("replicate", *RUN, "axis", "at"), places.with_columns(regret=regrets)
    )
    judged = pl.when(pl.col("dataset").is_in(list(fronts))).then(pl.col("regret").fill_null(1.0))
    return latest.select(hypervolume_regret=judged).to_series()
