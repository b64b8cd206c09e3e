"""Answers any scikit-learn scorer, or a function of the user's own, from stored predictions."""

from __future__ import annotations

import inspect
import pkgutil
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from sklearn import config_context, metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from pipequant.errors import PipequantError
from pipequant.notes import progress
from pipequant.table.predictions.metrics import Classes, Scorer

KEYS = ["dataset", "configuration", "fold", "slice"]


def scorer_named(name: str, maximize: bool | None) -> Scorer | None:
    """A scorer's name, a function of `sklearn.metrics`, or `module.function`."""
    if name in metrics.get_scorer_names():
        return Scorer(metrics.get_scorer(name))
    if name in metrics.__all__ and name.endswith(("_score", "_error", "_loss")):
        return scorer_of(getattr(metrics, name), name, maximize)
    if "." not in name:
        return None
    sys.path.append("")
    try:
        found = pkgutil.resolve_name(name.replace(".py:", ":"))
    except Exception as problem:  # the user's module may raise anything
        raise PipequantError(
            f"The metric {name!r} is no column, and can't be imported ({problem}). "
            "Name a function as MODULE.FUNCTION, with its file in this folder."
        ) from problem
    finally:
        sys.path.pop()
    return scorer_of(found, name, maximize)


def scorer_of(function: Any, name: str, maximize: bool | None) -> Scorer:
    """`function` is a scorer, or takes the labels and then the predictions, which its second parameter names."""
    if not callable(function):
        raise PipequantError(f"The metric {name!r} is no function. Give a name, a scorer or a function.")
    parameters = inspect.signature(function).parameters.values()
    needed = [
        each for each in parameters if each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD
    ]
    if len(needed) > 2 or isinstance(function, type(metrics.make_scorer(len))):
        return Scorer(function)
    if maximize is None and getattr(function, "__module__", "").startswith("sklearn.metrics"):
        maximize = not function.__name__.endswith(("_error", "_loss", "_deviance"))  # as its manual says
    if maximize is None:
        raise PipequantError(
            f"Is a higher {name} better? Say so with --maximize or --minimize (maximize= in Python)."
        )
    second = "y_proba" if function is metrics.log_loss else [*(each.name for each in parameters), "", ""][1]

    def score(model: Any, X: Any, y: Any, **weights: Any) -> float:
        if second not in ("y_score", "y_proba", "y_prob", "pred_decision") or not model.classes:
            return function(y, model.predict(X), **weights)
        decides = second == "pred_decision" or (second == "y_score" and not hasattr(model, "predict_proba"))
        values = model.decision_function(X) if decides else model.predict_proba(X)
        return function(y, values[:, 1] if np.shape(values)[1:] == (2,) else values, **weights)

    score.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    return Scorer(score, maximize)


def scores_by(scorer: Scorer, rows: pl.DataFrame, classes: Classes) -> pl.DataFrame:
    """`rows` are labelled predictions, sorted by `KEYS`, example and target. One `score` per key."""
    targets = int(rows["target"].to_numpy().max()) + 1
    predicted = set(rows["prediction"].unique()) if classes else set()
    others = sorted(
        predicted - {str(each) for own in classes for each in own}
    )  # such as a label for outliers
    labels: list[Any] = [[*own, *map(type(own[0]), others)] for own in classes]
    columns = _arrays(rows, labels, targets)
    weights = rows["weight"].to_numpy()[::targets]
    weighted = bool((weights != 1).any()) and _takes_weights(scorer.score)
    keys = rows.select(KEYS).gather_every(targets).select(pl.struct(KEYS).rle()).to_series().struct.unnest()
    ends = keys["len"].cum_sum().to_list()
    typed, own_classes = list(map(np.array, labels)), list(map(np.array, classes))
    known: dict[bytes, float] = {}
    scores, problems = [], []
    with (
        warnings.catch_warnings(action="ignore"),
        config_context(skip_parameter_validation=True),
        progress(len(ends), "Scoring", "row") as bar,
    ):
        for start, end in zip([0, *ends], ends, strict=False):
            part = {name: each[start:end] for name, each in columns.items()}
            model = (_Classifier if classes else _Regressor)(part, typed, own_classes)
            # Many configurations predict the same labels, and a scorer that reads only those is asked once.
            called = part["example"].tobytes() + part["prediction"].tobytes()
            if (score := known.get(called)) is None:
                more = {"sample_weight": weights[start:end]} if weighted else {}
                try:
                    score = float(scorer.score(model, part["example"], model.typed(part["label"]), **more))
                except Exception as problem:  # a function of the user's may raise anything
                    score, problems = np.nan, [problem]
                if classes and not model.gave_scores:
                    known[called] = score
            scores.append(score)
            bar.update()
    if problems and np.isnan(scores).all():
        raise PipequantError(
            f"The metric failed on all predictions: {problems[0]!r}. Check that it suits this task."
        ) from problems[0]
    return keys["value"].struct.unnest().with_columns(score=pl.Series(scores).fill_nan(None))


def _takes_weights(score: Callable[..., float]) -> bool:
    return "sample_weight" in inspect.signature(getattr(score, "_score_func", score)).parameters


def _arrays(rows: pl.DataFrame, classes: Classes, targets: int) -> dict[str, np.ndarray]:
    """A row per example and a column per target. Classes become positions, and absent scores NaN."""
    arrays = {"example": rows["example"].to_numpy()[::targets]}
    for name in ("label", "prediction"):
        columns = [rows[name].gather_every(targets, target) for target in range(targets)]
        for target, own in enumerate(classes):
            columns[target] = columns[target].cast(pl.Enum(list(map(str, own)))).to_physical()
        arrays[name] = np.column_stack([each.to_numpy() for each in columns])
    for name in ("probabilities", "decisions") if classes else ():
        if width := rows[name].list.len().max():
            padded = rows[name].list.to_struct(fields=list(map(str, range(width)))).struct.unnest()  # type: ignore[arg-type]
            arrays[name] = padded.to_numpy().reshape(-1, targets, padded.width)
    return arrays


class _Answers(BaseEstimator):
    """Stands before a scorer in place of the fitted model."""

    gave_scores = False

    def __init__(
        self, arrays: dict[str, np.ndarray], labels: list[np.ndarray], classes: list[np.ndarray]
    ) -> None:
        self.arrays, self.labels, self.classes = arrays, labels, classes

    def typed(self, values: np.ndarray) -> np.ndarray:
        columns = [own[each] for own, each in zip(self.labels, values.T, strict=False)] or list(values.T)
        return columns[0] if len(columns) == 1 else np.column_stack(columns)

    def predict(self, X: Any) -> np.ndarray:
        return self.typed(self.arrays["prediction"])


class _Regressor(RegressorMixin, _Answers):
    pass


class _Classifier(ClassifierMixin, _Answers):
    @property
    def classes_(self) -> Any:
        return self.classes[0] if len(self.classes) == 1 else self.classes

    def _has(self, name: str) -> bool:
        self.gave_scores = True
        return name in self.arrays and not np.isnan(self.arrays[name][0, 0, 0])

    @available_if(lambda self: self._has("probabilities"))
    def predict_proba(self, X: Any) -> Any:
        each = [
            self.arrays["probabilities"][:, target, : len(own)] for target, own in enumerate(self.classes)
        ]
        return each[0] if len(each) == 1 else each

    @available_if(lambda self: self._has("decisions"))
    def decision_function(self, X: Any) -> np.ndarray:
        values = self.arrays["decisions"].reshape(len(X), -1)
        return values[:, 0] if values.shape[1] == 1 else values
