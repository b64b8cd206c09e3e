"""Takes a scikit-learn scorer, or a function of the user's own, as a metric."""

from __future__ import annotations

import inspect
import pkgutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pipequant.errors import PipequantError
from pipequant.table.predictions.answers import Answers

_METHODS = {
    "y_score": ("predict_proba", "decision_function"),
    "y_proba": ("predict_proba",),
    "y_prob": ("predict_proba",),
    "pred_decision": ("decision_function",),
}
"""By the name of a metric's second parameter, the model's methods that can fill it."""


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
    if not callable(function):
        raise PipequantError(f"The metric {name!r} is no function. Give a name, a scorer or a function.")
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
