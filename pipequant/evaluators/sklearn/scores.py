"""The scores of a row, on the validation, training and test rows: the built-in ones and the user's scorers."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

from sklearn import get_config
from sklearn.metrics import check_scoring, get_scorer_names, make_scorer

from pipequant.errors import PipequantError, check_known
from pipequant.evaluators.serialization import digest
from pipequant.evaluators.sklearn import private
from pipequant.evaluators.sklearn.answers import Answers
from pipequant.evaluators.sklearn.arguments import WEIGHT, copied
from pipequant.evaluators.sklearn.definitions.definition import links
from pipequant.evaluators.sklearn.folds import TEST, TRAIN, VALIDATION, Subset
from pipequant.evaluators.sklearn.metrics import built_in_scores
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


class _Scorer(NamedTuple):
    function: Callable[..., Any]
    methods: tuple[str, ...]
    """Those of a model, of which it calls the first that exists. Empty if it may use the model in any way."""
    is_weighted: bool


class Scores:
    """Which scores a table holds, and how to compute them.

    The default one is that which a search's `refit` names, or else the first. Unless it `calibrates`,
    a classifier without probabilities is scored as it is.
    """

    def __init__(self, task: str, scoring: Any = None, refit: object = None, calibrates: bool = True) -> None:
        self.task, self._calibrates, self._own, named = task, calibrates, _BUILT_IN[task], _named(scoring)
        self.column_of = {name: self.column(name, scorer) for name, scorer in named.items()}
        self._asked = {self.column_of[name]: scorer for name, scorer in named.items()}
        added = {name: scorer for name, scorer in self._asked.items() if name not in self._own}
        known = _KNOWN.get(task, {})
        self._known = {k: known[v] for k, v in added.items() if isinstance(v, str) and v in known}
        self._scorers = {k: _scorer(v) for k, v in added.items() if k not in self._known}
        self._methods = [scorer.methods for scorer in self._scorers.values() if scorer.methods]
        self._is_open = callable(scoring) and not self._scorers["score"].methods
        self.fingerprint = digest(sorted(added.items()))
        is_named = isinstance(refit, str) and (refit in named or self._is_open)
        self.metric = (
            self.column(str(refit), named.get(str(refit))) if is_named else [*self._asked, "loss"][0]
        )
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

    def check_learners(self, learners: Mapping[str, Any]) -> None:
        """For learners that are scored as they are: each must have the methods that the scores call."""
        methods = [*self._methods, ("score",)] if self.metric == "loss" else self._methods
        for name, learner in learners.items():
            if not all(any(hasattr(learner, method) for method in tried) for tried in methods):
                raise PipequantError(
                    f"{name} lacks the method that the scoring calls. Put the learners last, derive a class of your "
                    "own from ClassifierMixin or RegressorMixin, or give scoring=, a function of (model, X[, y])."
                )

    def among(self, columns: Sequence[str]) -> tuple[str, tuple[str, ...]]:
        """The default metric of a table that has these columns, and the columns in which higher is better."""
        late = [name for name in columns if f"train_{name}" in columns and name not in self.columns]
        metric = self.metric if self.metric in (*self.columns, *columns) else [*late, "loss"][0]
        return metric, (*self.maximized, *_columns(late))

    def column(self, name: str, scorer: object = None) -> str:
        """A user's name for a score, changed if the table has another use for it."""
        if name in self._own and scorer == name:
            return name
        name = re.sub("_{2,}", "_", str(name))
        is_taken = name.casefold() in (*RESERVED, *self._own) or re.match("(train|test|seconds)_|$", name)
        return f"score_{name}" if is_taken else name

    def of(self, answers: Answers | None, model: Any, part: str, truth: Subset) -> Row:
        """The scores on one part. Those that need the model are left out without it."""
        scores = self._by_scorers(answers, model, part, truth)
        row = dict.fromkeys(_columns(scores)) if part == VALIDATION else {}
        if answers:
            computed = built_in_scores(truth, answers)
            scores |= {name: computed[name] for name in self._own}
            scores |= {name: sign * computed[source] for name, (source, sign) in self._known.items()}
        return row | {_PREFIXES[part] + k: None if math.isnan(v) else float(v) for k, v in scores.items()}

    def _by_scorers(self, answers: Answers | None, model: Any, part: str, truth: Subset) -> Row:
        scorers, scores = self._scorers, dict[str, float]()
        if self.task == "unsupervised" and hasattr(model, "score"):
            scorers = {
                "loss": _Scorer(_own_loss, (), private.takes_weights(links(model)[-1].score)),
                **scorers,
            }
        for name, scorer in scorers.items():
            if answers and scorer.methods:
                given = [stand_in(answers.of, answers.classes), truth.X]
            elif model is not None:
                given = [model, copied(truth.X)]
            else:
                continue
            if truth.y is not None:
                given.append(copied(truth.y))
            # No choice rests on the other parts.
            with nullcontext() if part == VALIDATION else suppress(Exception):
                result = scorer.function(
                    *given, **truth.arguments.for_scorer(scorer.function, scorer.is_weighted)
                )
                if self._is_open and isinstance(result, Mapping):
                    scores |= {self.column(key): float(value) for key, value in result.items()}
                else:
                    scores[name] = float(result)
        return scores


def _own_loss(model: Any, X: Any, y: Any = None, **arguments: object) -> float:
    return -model.score(X, y, **arguments)


def _columns(metrics: Sequence[str] | Mapping[str, Any]) -> list[str]:
    return [prefix + name for name in metrics for prefix in _PREFIXES.values()]


def _named(scoring: Any) -> dict[str, Any]:
    if isinstance(scoring, Mapping | None):
        return dict(scoring or {})
    listed = scoring if isinstance(scoring, list | tuple) else [scoring]
    if sum(not isinstance(scorer, str) for scorer in listed) > 1:
        raise PipequantError("Several scorers need names. Pass scoring={'name': scorer, ...}.")
    return {scorer if isinstance(scorer, str) else "score": scorer for scorer in listed}


def _scorer(scorer: Any) -> _Scorer:
    if isinstance(scorer, str):
        check_known("scorer", get_scorer_names(), scorer)
    function = check_scoring(scoring=scorer)
    methods = private.methods_of(function) if type(function) is _STANDARD_SCORER else ()
    return _Scorer(
        function, () if "predict_log_proba" in methods else methods, private.takes_weights(function)
    )
