"""Learning curves of a table with a fidelity, and what it costs to follow one from point to point."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from pipequant.searching.folds import allowed_gaps

_FALLING = 0.1  # times per epoch fall at about every second step, and a clock only on a restart


class Stretch(NamedTuple):
    """A configuration, trained from one fidelity to another, or scored on further folds."""

    error: float | None
    fidelity: float | None
    """The one that it reached, if it was asked for one."""
    finished: bool
    share: float
    """Of a whole trial."""
    length: float
    """Its duration where the seconds are unknown: the epochs, or else the share."""
    seconds: float | None


def origin(fidelities: Sequence[float]) -> float:
    """The fidelity at which nothing is spent: 0, or one step earlier where epochs are counted from 0."""
    return 0.0 if fidelities[0] > 0 else 2 * fidelities[0] - fidelities[1]


@dataclass(frozen=True)
class Curves:
    """The points of one pool's curves, one curve after another."""

    fidelities: tuple[float, ...]
    """The distinct ones, ascending."""
    starts: np.ndarray
    """Where each of the look-up's rows begins, and where the last ends."""
    fidelity: np.ndarray
    error: np.ndarray
    elapsed: np.ndarray
    """The share of the curve's seconds that has passed."""

    @cached_property
    def shares(self) -> tuple[float, ...]:
        """For each of the `fidelities`, the mean share of a curve that lies before it."""
        zero, ends = origin(self.fidelities), self.starts[1:][np.diff(self.starts) > 0]
        lengths, counts = np.unique(self.fidelity[ends - 1] - zero, return_counts=True)
        return tuple(
            float(np.minimum((point - zero) / lengths, 1) @ counts / len(ends)) for point in self.fidelities
        )

    def follow(
        self, row: int, start: float | None, until: float, error: float | None, seconds: float | None
    ) -> Stretch:
        """`error` and `seconds` are those of the whole curve.

        Training stops at the last point up to `until`, or at the first if that is later. A configuration that
        has no curve costs what the longest would, and gives no error before its end.
        """
        zero, (first, end) = origin(self.fidelities), self.starts[row : row + 2].tolist()
        points = self.fidelity[first:end] if end > first else self.fidelities

        def position(fidelity: float) -> tuple[int, float, float]:
            at = max(bisect_right(points, fidelity) - 1, 0)
            epochs = float(points[at]) - zero
            return at, epochs, float(self.elapsed[first + at]) if end > first else epochs / whole

        whole = float(points[-1]) - zero
        _, epochs_before, elapsed_before = (0, 0.0, 0.0) if start is None else position(start)
        at, epochs, elapsed = position(until)
        if not (finished := at == len(points) - 1):
            error = float(self.error[first + at]) if end > first else None
        return Stretch(
            error,
            float(points[at]) if math.isfinite(until) else None,
            finished,
            (epochs - epochs_before) / whole,
            epochs - epochs_before,
            None if seconds is None else seconds * (elapsed - elapsed_before),
        )


def curves_of(points: pl.DataFrame, numbers: np.ndarray, folds: int) -> tuple[Curves | None, np.ndarray]:
    """From rows of `__` (a number), `fold`, `__fidelity`, `error` and `__seconds`: the curves, and their seconds.

    Seconds are the time to reach a fidelity; where they fall along a curve they must be each epoch's own.
    A fold whose curve has ended counts where it ended. With one fidelity there are no curves.
    """
    points = points.rename({"__fidelity": "fidelity", "__seconds": "seconds"}).sort("fidelity")
    if (points.select((pl.col("seconds").diff() < 0).over("__", "fold").mean()).item() or 0.0) > _FALLING:
        points = points.with_columns(pl.col("seconds").cum_sum().over("__", "fold"))
    fidelities = tuple(points["fidelity"].unique().sort())
    if folds > 1:
        every = points.select("__", "fidelity").unique().join(points.select("__", "fold").unique(), on="__")
        points = every.sort("fidelity").join_asof(
            points, on="fidelity", by=["__", "fold"], check_sortedness=False
        )
    scored = pl.col("error").filter(pl.col("error").is_finite())
    means = points.group_by("__", "fidelity").agg(
        error=pl.when(scored.len() >= folds - allowed_gaps(folds)).then(scored.mean()),
        seconds=pl.when(pl.col("seconds").count() > 0).then(pl.sum("seconds")),
    )
    means = means.sort("__", "fidelity")
    totals = np.full(len(numbers), np.nan)
    ends = means.unique("__", keep="last")
    totals[numbers.searchsorted(ends["__"].to_numpy())] = ends["seconds"]
    if len(fidelities) < 2:
        return None, totals
    epochs, seconds = pl.col("fidelity") - origin(fidelities), pl.col("seconds")
    timed = seconds.is_not_null().all() & (seconds.first() < seconds.last())
    elapsed = pl.when(timed).then(seconds / seconds.last()).otherwise(epochs / epochs.last()).over("__")
    curves = Curves(
        fidelities,
        np.append(means["__"].to_numpy().searchsorted(numbers), len(means)),
        means["fidelity"].to_numpy(),
        means["error"].to_numpy(),
        means.select(elapsed).to_series().to_numpy(),
    )
    return curves, totals
