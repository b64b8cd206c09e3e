"""Stored predictions as arrays, for metrics that are functions."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from pipequant.errors import PipequantError
from pipequant.notes import progress
from pipequant.table.predictions.outputs import Classes

_KEYS = ["dataset", "configuration", "fold", "slice"]


@dataclass
class Answers:
    """One configuration's predictions for some examples, shaped as scikit-learn's estimators give them."""

    arrays: dict[str, np.ndarray]
    rows: slice
    classes: list[np.ndarray]
    labels: list[np.ndarray]
    """The classes, and after them anything else that was predicted."""
    gave_scores: bool = False

    @property
    def examples(self) -> np.ndarray:
        return self.arrays["example"][self.rows]

    @property
    def weighting(self) -> dict[str, np.ndarray]:
        return {"sample_weight": self.arrays["weight"][self.rows]} if "weight" in self.arrays else {}

    def values(self, name: str) -> np.ndarray:
        """The `label` or the `prediction` of each example."""
        stored = self.arrays[name][self.rows].T
        columns = [own[codes] for own, codes in zip(self.labels, stored, strict=False)] or list(stored)
        return columns[0] if len(columns) == 1 else np.column_stack(columns)

    def answer(self, method: str) -> Any:
        """What `predict`, `predict_proba` or `decision_function` gave, or None if the model has no such method."""
        if method == "predict":
            return self.values("prediction")
        self.gave_scores = True
        name = "probabilities" if method == "predict_proba" else "decisions"
        if name not in self.arrays or np.isnan(self.arrays[name][self.rows.start, 0, 0]):
            return None
        stored = self.arrays[name][self.rows]
        if name == "decisions":
            return stored[:, 0, 0] if stored[0].size == 1 else stored.reshape(len(stored), -1)
        by_target = [stored[:, target, : len(own)] for target, own in enumerate(self.classes)]
        return by_target[0] if len(by_target) == 1 else by_target


def scores_by(function: Callable[[Answers], float], rows: pl.DataFrame, classes: Classes) -> pl.DataFrame:
    """`rows` are labelled predictions, sorted by `_KEYS`, example and target. One `score` per key."""
    targets = int(rows["target"].to_numpy().max()) + 1
    predicted = set(rows["prediction"].unique()) if classes else set()
    others = sorted(predicted - {str(label) for own in classes for label in own})  # as a label for outliers
    labels: list[Any] = [[*own, *map(type(own[0]), others)] for own in classes]
    arrays = _arrays(rows, labels, targets)
    class_arrays, label_arrays = list(map(np.array, classes)), list(map(np.array, labels))
    keys = rows.select(_KEYS).gather_every(targets).select(pl.struct(_KEYS).rle()).to_series().struct.unnest()
    ends = keys["len"].cum_sum().to_list()
    known: dict[bytes, float] = {}
    scores, problems = [], []
    with warnings.catch_warnings(action="ignore"), progress(len(ends), "Scoring", "row") as bar:
        for own in map(slice, [0, *ends], ends):
            # Many configurations predict the same labels, and a function that reads only those is asked once.
            called = (
                arrays["example"][own].tobytes() + arrays["prediction"][own].tobytes() if classes else b""
            )
            if (score := known.get(called)) is None:
                answers = Answers(arrays, own, class_arrays, label_arrays)
                try:
                    score = float(function(answers))
                except PipequantError:
                    raise
                except Exception as problem:  # a function of the user's may raise anything
                    score, problems = np.nan, [problem]
                if classes and not answers.gave_scores:
                    known[called] = score
            scores.append(score)
            bar.update()
    if problems and np.isnan(scores).all():
        raise PipequantError(
            f"The metric failed on all predictions: {problems[0]!r}. Check that it suits this task."
        ) from problems[0]
    return keys["value"].struct.unnest().with_columns(score=pl.Series(scores).fill_nan(None))


def _arrays(rows: pl.DataFrame, labels: Classes, targets: int) -> dict[str, np.ndarray]:
    """A row per example and a column per target. Classes become positions, and absent scores NaN."""
    plain = ["example"] if (rows["weight"] == 1).all() else ["example", "weight"]
    arrays = {name: rows[name].to_numpy()[::targets] for name in plain}
    for name in ("label", "prediction"):
        columns = [rows[name].gather_every(targets, target) for target in range(targets)]
        for target, own in enumerate(labels):
            columns[target] = columns[target].cast(pl.Enum(list(map(str, own)))).to_physical()
        arrays[name] = np.column_stack([column.to_numpy() for column in columns])
    for name in ("probabilities", "decisions") if labels else ():
        if width := int(rows[name].list.len().fill_null(0).to_numpy().max()):
            padded = rows[name].list.to_struct(fields=list(map(str, range(width)))).struct.unnest()
            arrays[name] = padded.to_numpy().reshape(-1, targets, width)
    return arrays
