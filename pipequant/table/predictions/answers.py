"""Stored predictions as arrays, for metrics that are functions."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from pipequant.errors import PipequantError
from pipequant.notes import progress
from pipequant.table.predictions.outputs import Classes, Label

_KEYS = ["dataset", "configuration", "fold", "slice"]


@dataclass
class Answers:
    """One configuration's predictions for some examples, shaped as scikit-learn's estimators give them."""

    arrays: dict[str, np.ndarray]
    """`example`, `label`, any `sample_weight`, and what each method of the model gave, by its name."""
    classes: list[np.ndarray]
    gave_scores: bool = False

    def answer(self, method: str) -> Any:
        """What `predict`, `predict_proba` or `decision_function` gave, or None if the model has no such method."""
        stored = self.arrays.get(method)
        if method == "predict":
            return stored
        self.gave_scores = True
        if stored is None or np.isnan(stored[0, 0, 0]):
            return None
        if method == "decision_function":
            return stored[:, 0, 0] if stored[0].size == 1 else stored.reshape(len(stored), -1)
        by_target = [stored[:, target, : len(own)] for target, own in enumerate(self.classes)]
        return by_target[0] if len(by_target) == 1 else by_target


def scores_by(function: Callable[[Answers], float], rows: pl.DataFrame, classes: Classes) -> pl.DataFrame:
    """`rows` are labelled predictions, sorted by `_KEYS`, example and target. One `score` per key."""
    targets = rows["target"].n_unique()
    arrays, class_arrays = _arrays(rows, classes, targets), list(map(np.array, classes))
    keys = rows.select(_KEYS).gather_every(targets).select(pl.struct(_KEYS).rle()).to_series().struct.unnest()
    ends = keys["len"].cum_sum().to_list()
    known: dict[bytes, float] = {}
    scores, problems = [], []
    with warnings.catch_warnings(action="ignore"), progress(len(ends), "Scoring", "row") as bar:
        for own in map(slice, [0, *ends], ends):
            # Many configurations predict the same labels, and a function that reads only those is asked once.
            called = arrays["example"][own].tobytes() + arrays["predict"][own].tobytes()
            if (score := known.get(called)) is None:
                answers = Answers({name: array[own].copy() for name, array in arrays.items()}, class_arrays)
                try:
                    score = float(function(answers))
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


def _arrays(rows: pl.DataFrame, classes: Classes, targets: int) -> dict[str, np.ndarray]:
    """A row per example and, if there are several, a column per target. Absent scores are NaN."""
    arrays = {"example": rows["example"].to_numpy()[::targets]}
    if (rows["weight"] != 1).any():
        arrays["sample_weight"] = rows["weight"].to_numpy()[::targets]
    for name, column in (("label", "label"), ("predict", "prediction")):
        cells = [rows[column].gather_every(targets, target) for target in range(targets)]
        values = list(map(_decoded, cells, classes) if classes else map(np.asarray, cells))
        arrays[name] = values[0] if targets == 1 else np.column_stack(values)
    for method, column in (("predict_proba", "probabilities"), ("decision_function", "decisions")):
        if classes and (width := int(rows[column].list.len().fill_null(0).to_numpy().max())):
            padded = rows[column].list.to_struct(fields=list(map(str, range(width)))).struct.unnest()
            arrays[method] = padded.to_numpy().reshape(-1, targets, width)
    return arrays


def _decoded(texts: pl.Series, classes: Sequence[Label]) -> np.ndarray:
    """The labels that are stored as these texts. One that is no class may be predicted, as for outliers."""
    labels = {str(label): label for label in classes}
    labels = {text: type(classes[0])(text) for text in texts.unique() if text not in labels} | labels
    return np.array(list(labels.values()))[texts.cast(pl.Enum(list(labels))).to_physical().to_numpy()]
