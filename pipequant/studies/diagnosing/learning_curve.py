"""Scores by the number of training rows, and what the last doubling of them brought."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

SHARES = (0.125, 0.25, 0.5, 0.75, 1.0)
"""The parts of each fold's training rows that are fitted."""


@dataclass(frozen=True)
class LearningCurve:
    frame: pl.DataFrame
    sentence: str
    still_improves: bool
    """Whether the last doubling of the rows helped on every fold, and the last step of the curve on average."""


def learning_curve(
    scores: pl.DataFrame, metric: str, maximize: bool, sizes: list[int]
) -> LearningCurve | None:
    """`scores` and `sizes` have, fold by fold, a row for each of `SHARES`."""
    train, validation, rows = (
        np.asarray(column, float).reshape(-1, len(SHARES))
        for column in (scores[f"train_{metric}"], scores[metric], sizes)
    )
    rows = rows.mean(axis=0)
    usable = np.isfinite(train + validation).all(axis=0) & (np.diff(rows, append=np.inf) > 0)
    if usable.sum() < 3 or not usable[-1]:
        return None
    rows, train, validation = rows[usable].round().astype(int), train[:, usable], validation[:, usable]
    folds, means = len(validation), validation.mean(axis=0)
    standard_error = validation.std(axis=0) / np.sqrt(max(folds - 1, 1))
    columns = {"metric": metric, "rows": rows, "train": train.mean(axis=0), "validation": means}
    frame = pl.DataFrame(columns | {"low": means - standard_error, "high": means + standard_error})
    errors, half = -validation if maximize else validation, np.abs(rows[:-1] - rows[-1] / 2).argmin()
    helped = int((errors[:, -1] < errors[:, half]).sum())
    sentence = (
        f"Going from {rows[half]:,} to {rows[-1]:,} training rows took {metric} from {means[half]:.4g} to "
        f"{means[-1]:.4g}, and helped on {helped} of {folds} folds."
    )
    return LearningCurve(frame, sentence, helped == folds and errors[:, -1].mean() < errors[:, -2].mean())
