"""Metrics that are functions: a scikit-learn scorer, or the user's own, on stored predictions as arrays."""

from __future__ import annotations

import inspect
import pkgutil
import sys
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
_METHODS = {
    "y_score": ("predict_proba", "decision_function"),
    "y_proba": ("predict_proba",),
    "y_prob": ("predict_proba",),
    "pred_decision": ("decision_function",),
}
"""By the name of a metric's second parameter, the model's methods that can fill it."""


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


@dataclass(frozen=True)
class Scorer:
    """A metric that has no formula in SQL."""

    score: Callable[[Answers], float]
    maximize: bool
    takes_weights: bool
    is_mean = False


def scorer_named(name: str, maximize: bool | None) -> Scorer | None:
    """`module.function`, a scorer's name, or a function of `sklearn.metrics`."""
    if "." in name:
        return scorer_of(_imported(name), name, maximize)
    from sklearn import metrics

    if name in metrics.get_scorer_names():
        return scorer_of(metrics.get_scorer(name), name, maximize)
    if name in metrics.__all__ and name.endswith(("_score", "_error", "_loss")):
        return scorer_of(getattr(metrics, name), name, maximize)
    return None


def scorer_of(function: Any, name: str, maximize: bool | None) -> Scorer:
    """`function` is a scorer, or takes the labels and then the predictions, which its second parameter names."""
    parameters = inspect.signature(function).parameters
    required = [p for p in parameters.values() if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
    takes_weights = (
        "sample_weight" in inspect.signature(getattr(function, "_score_func", function)).parameters
    )
    if len(required) > 2:
        return Scorer(lambda answers: _by_scorer(function, answers), True, takes_weights)
    second = [*parameters, "", ""][1]
    if getattr(function, "__module__", "").startswith("sklearn.metrics"):
        second = "y_proba" if function.__name__ == "log_loss" else second
        if maximize is None:  # its manual has these names say the direction
            maximize = not function.__name__.endswith(("_error", "_loss", "_deviance"))
    if maximize is None:
        raise PipequantError(
            f"Is a higher {name} better? Say so with --maximize or --minimize (maximize= in Python)."
        )
    positive = parameters["pos_label"].default if "pos_label" in parameters else None

    def score(answers: Answers) -> float:
        return function(answers.arrays["label"], _wanted(second, answers, positive), **_weights(answers))

    return Scorer(score, maximize, takes_weights)


def _weights(answers: Answers) -> dict[str, Any]:
    return {name: array for name, array in answers.arrays.items() if name == "sample_weight"}


def _by_scorer(scorer: Callable[..., float], answers: Answers) -> float:
    from sklearn import config_context

    from pipequant.table.predictions.stand_in import stand_in

    model = stand_in(
        answers.answer, answers.classes[0] if len(answers.classes) == 1 else answers.classes or None
    )
    with config_context(skip_parameter_validation=True):
        return scorer(model, answers.arrays["example"], answers.arrays["label"], **_weights(answers))


def _wanted(parameter: str, answers: Answers, positive: object) -> Any:
    """What scikit-learn's metrics expect under this parameter's name. Of two classes, the `positive` one's score."""
    if parameter not in _METHODS or not answers.classes:
        return answers.answer("predict")
    first_is_positive = len(answers.classes[0]) == 2 and answers.classes[0].tolist()[0] == positive
    for method in _METHODS[parameter]:
        if (values := answers.answer(method)) is None:
            continue
        if method == "decision_function":
            return -values if first_is_positive else values
        is_binary = len(answers.classes) == 1 and values.shape[1] == 2
        return values[:, 0 if first_is_positive else 1] if is_binary else values
    raise ValueError(f"The model gave nothing to pass as {parameter}.")


def _imported(name: str) -> Any:
    sys.path.append("")
    try:
        return pkgutil.resolve_name(name.replace(".py:", ":"))
    except Exception as problem:  # the user's module may raise anything
        raise PipequantError(
            f"The metric {name!r} is no column, and can't be imported ({problem}). "
            "Name a function as MODULE.FUNCTION, with its file in this folder."
        ) from problem
    finally:
        sys.path.pop()
