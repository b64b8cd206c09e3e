"""The scores of a row, on the validation, training and test rows: the built-in ones and the user's scorers."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.metrics import check_scoring, get_scorer_names, make_scorer

from pipequant.errors import PipequantError, unknown
from pipequant.evaluators.serialization import digest
from pipequant.evaluators.sklearn import private
from pipequant.evaluators.sklearn.arguments import WEIGHT
from pipequant.evaluators.sklearn.definitions.definition import links
from pipequant.evaluators.sklearn.fitting import Predicted, copied
from pipequant.evaluators.sklearn.folds import TEST, TRAIN, VALIDATION, Truth
from pipequant.evaluators.sklearn.metrics import (
    Columns,
    classification_scores,
    multi_target_scores,
    regression_scores,
)
from pipequant.notes import note
from pipequant.space import RESERVED
from pipequant.table.metrics import standard_metric
from pipequant.table.predictions.stand_in import stand_in

_BUILT_IN = {
    "classification": (
        *("loss", "misclassification", "brier"),
        *("balanced_accuracy", "precision_macro", "recall_macro", "f1_macro"),
    ),
    "regression": ("loss", "rmse", "mae", "r2"),
    "unsupervised": ("loss",),
}
_KNOWN = {
    "classification": {"accuracy": ("accuracy", 1)},
    "regression": {
        "neg_mean_squared_error": ("loss", -1),
        "neg_root_mean_squared_error": ("rmse", -1),
        "neg_mean_absolute_error": ("mae", -1),
    },
}
"""Scorers that a built-in score answers, with its sign."""
_PREFIXES = {VALIDATION: "", TRAIN: "train_", TEST: "test_"}
_UNRANKED = ("neg_log_loss", "neg_brier_score", "d2_log_loss_score", "d2_brier_score")
"""Scorers of probabilities that do not depend on the order of the rows' values."""
_STANDARD_SCORER = type(make_scorer(len))

Row = dict[str, Any]


@dataclass(frozen=True)
class _Scorer:
    function: Callable[..., Any]
    methods: tuple[str, ...] | None
    """Those of a model, of which it calls the first that exists. None if it may use the model in any way."""
    is_weighted: bool


class Scores:
    """Which scores a table holds, and how to compute them.

    `metric` names the default one among those that a scorer returns as a dict. Unless it `calibrates`,
    a classifier without probabilities is scored as it is.
    """

    def __init__(
        self, task: str, scoring: Any = None, metric: str | None = None, calibrates: bool = True
    ) -> None:
        self.task, self._calibrates = task, calibrates
        self._own = _BUILT_IN[task]
        self._asked = {self.column(name, scorer): scorer for name, scorer in _named(scoring).items()}
        added = {name: scorer for name, scorer in self._asked.items() if name not in self._own}
        known = _KNOWN.get(task, {})
        self._known = {k: known[v] for k, v in added.items() if isinstance(v, str) and v in known}
        self._scorers = {k: _scorer(k, v) for k, v in added.items() if k not in self._known}
        self._methods = [scorer.methods for scorer in self._scorers.values() if scorer.methods]
        self._is_open = callable(scoring) and not self._scorers["score"].methods
        self.fingerprint = digest(sorted(added.items()))
        self.metric = self.column(metric) if self._is_open and metric else next(iter(self._asked), "loss")
        declared = [] if self._is_open else list(added)
        self.columns = _columns([*self._own, *declared])
        """Less those of a lone function, which are known only once it has returned a number or a dict."""
        gains = [name for name in self._own if (known_as := standard_metric(name)) and known_as.maximize]
        self.maximized = tuple(_columns([*gains, *declared]))

    @property
    def needs_models(self) -> bool:
        """Whether a score is a function of the whole fitted pipeline, and not just of its predictions."""
        return self.task == "unsupervised" or len(self._methods) < len(self._scorers)

    @property
    def needs_probabilities(self) -> bool:
        """Whether a classifier that has none must be calibrated, which takes six fits in place of one."""
        if self.task != "classification" or not self._calibrates:
            return False
        return (
            not self._asked
            or not {"loss", "brier"}.isdisjoint(self._asked)
            or any({"predict", "decision_function"}.isdisjoint(methods) for methods in self._methods)
        )

    @property
    def may_rank(self) -> bool:
        """Whether a score may depend on the order of the rows' decision values or probabilities."""
        return any(
            scorer.methods != ("predict",) and self._asked[name] not in _UNRANKED
            for name, scorer in self._scorers.items()
        )

    def check_weighted(self) -> None:
        """For rows that have weights. Under metadata routing, each scorer has said for itself what it wants."""
        for name, scorer in self._scorers.items():
            if scorer.is_weighted or get_config()["enable_metadata_routing"]:
                continue
            if not isinstance(self._asked[name], str):
                raise PipequantError(
                    f"The rows have weights, and the function behind {name!r} would ignore them. "
                    f"Give it a parameter {WEIGHT}."
                )
            note(f"scikit-learn has no weighted form of {name}, so it counts every row alike.")

    def can_score(self, learner: Any) -> bool:
        """Whether an unsupervised learner has the methods that the scores call."""
        if self.metric == "loss" and not hasattr(learner, "score"):
            return False
        return all(any(hasattr(learner, name) for name in methods) for methods in self._methods)

    def metric_among(self, columns: Sequence[str]) -> str:
        """The default metric of a table that has these columns."""
        return self.metric if self.metric in (*self.columns, *columns) else [*self._late(columns), "loss"][0]

    def maximized_among(self, columns: Sequence[str]) -> tuple[str, ...]:
        return (*self.maximized, *_columns(self._late(columns)))

    def _late(self, columns: Sequence[str]) -> list[str]:
        return [each for each in columns if f"train_{each}" in columns and each not in self.columns]

    def column(self, name: str, scorer: object = None) -> str:
        """A user's name for a score, changed if the table has another use for it."""
        if name in self._own and scorer == name:
            return name
        name = re.sub("_{2,}", "_", str(name))
        is_taken = name.casefold() in (*RESERVED, *self._own) or re.match("(train|test|seconds)_|$", name)
        return f"score_{name}" if is_taken else name

    def of(self, predictions: Sequence[Predicted], part: str, truth: Truth) -> list[Row]:
        """The built-in scores on one part, for predictions that share their classes."""
        if self.task == "unsupervised":
            return [{} for _ in predictions]
        computed = self._computed(predictions, part, truth)
        scores = {name: computed[name] for name in self._own}
        scores |= {name: sign * computed[source] for name, (source, sign) in self._known.items()}
        names = [_PREFIXES[part] + name for name in scores]
        rows = np.column_stack(list(scores.values())).tolist()
        return [{k: v if v == v else None for k, v in zip(names, row, strict=True)} for row in rows]

    def _computed(self, predictions: Sequence[Predicted], part: str, truth: Truth) -> Columns:
        first, values = predictions[0], None
        if isinstance(first.classes, list):
            return multi_target_scores(truth, first.values[part], first.classes, first.labels[part])
        if part in first.values:
            values = np.stack([each.values[part] for each in predictions]).astype(np.float64, copy=False)
        numbers = [each.decisions.get(part, 0) for each in predictions] if values is None else [values]
        if not all(np.isfinite(each).all() for each in numbers):
            raise ValueError("The predictions hold NaN or infinity.")
        if self.task == "classification":
            labels = [each.labels.get(part) for each in predictions]
            return classification_scores(truth, values, first.classes, labels)
        assert values is not None
        return regression_scores(truth, values)

    def by_scorers(self, predicted: Predicted, model: Any, X: Any, part: str, truth: Truth) -> Row:
        """The user's own scores on one part. Without a model, scorers are answered from the predictions."""
        scorers = self._scorers
        scores: dict[str, float] = {}
        if self.task == "unsupervised" and hasattr(model, "score"):
            scorers = {"loss": _Scorer(_own_loss, None, _takes_weights(links(model)[-1].score)), **scorers}
        for name, scorer in scorers.items():
            subject = model
            if model is None or (scorer.methods and predicted.covers(part)):
                subject = stand_in(partial(predicted.answer, part), predicted.classes)
            data = [copied(X) if subject is model else X]
            if truth.y is not None:
                data.append(copied(truth.y))
            try:
                arguments = truth.arguments.for_scorer(scorer.function, scorer.is_weighted)
                result = scorer.function(subject, *data, **arguments)
                if self._is_open and isinstance(result, Mapping):
                    scores |= {self.column(key): float(value) for key, value in result.items()}
                else:
                    scores[name] = float(result)
            except Exception:
                if part == VALIDATION:  # no choice rests on the other parts, so they fail no configuration
                    raise
        row = {_PREFIXES[part] + name: value if value == value else None for name, value in scores.items()}
        return dict.fromkeys(_columns(scores)) | row if part == VALIDATION and self._is_open else row


def _own_loss(model: Any, X: Any, y: Any = None, **arguments: object) -> float:
    return -model.score(X, y, **arguments)


def _columns(metrics: Sequence[str] | Mapping[str, Any]) -> list[str]:
    return [prefix + name for name in metrics for prefix in _PREFIXES.values()]


def _named(scoring: Any) -> dict[str, Any]:
    if scoring is None:
        return {}
    if isinstance(scoring, Mapping):
        return dict(scoring)
    if isinstance(scoring, set):
        scoring = sorted(scoring, key=str)
    listed = scoring if isinstance(scoring, list | tuple) else [scoring]
    if sum(not isinstance(each, str) for each in listed) > 1:
        raise PipequantError("Several scorers need names. Pass scoring={'name': scorer, ...}.")
    return {each if isinstance(each, str) else "score": each for each in listed}


def _scorer(name: str, scorer: Any) -> _Scorer:
    if isinstance(scorer, str) and scorer not in get_scorer_names():
        raise unknown("scorer", scorer, get_scorer_names())
    if not isinstance(scorer, str) and not callable(scorer):
        raise PipequantError(f"{scorer!r} is no scorer. Give a scorer's name, or one from make_scorer.")
    try:
        function = check_scoring(scoring=scorer)
    except ValueError as problem:
        raise PipequantError(f"The scorer {name!r} can't be used: {problem}") from problem
    if type(function) is not _STANDARD_SCORER:
        return _Scorer(function, None, _takes_weights(function))
    metric, methods = private.parts_of_scorer(function)
    is_answered = methods and "predict_log_proba" not in methods
    return _Scorer(function, methods if is_answered else None, _takes_weights(metric))


def _takes_weights(function: Callable[..., Any]) -> bool:
    return WEIGHT in inspect.signature(function).parameters
