"""Takes a scikit-learn scorer, or a function of the user's own, as a metric."""

from __future__ import annotations

import inspect
import pkgutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pipequant.errors import PipequantError
from pipequant.table.predictions.answers import Answers


@dataclass(frozen=True)
class Scorer:
    """A metric that has no formula in SQL."""

    score: Callable[[Answers], float]
    maximize: bool = True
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
    parameters = list(inspect.signature(function).parameters.values())
    weighted = "sample_weight" in inspect.signature(getattr(function, "_score_func", function)).parameters
    if sum(each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD for each in parameters) > 2:
        from pipequant.table.predictions.stand_in import scored

        return Scorer(partial(scored, function, weighted))
    second = parameters[1].name if len(parameters) > 1 else ""
    if getattr(function, "__module__", "").startswith("sklearn.metrics"):
        second = "y_proba" if function.__name__ == "log_loss" else second
        if maximize is None:  # its manual has these names say the direction
            maximize = not function.__name__.endswith(("_error", "_loss", "_deviance"))
    if maximize is None:
        raise PipequantError(
            f"Is a higher {name} better? Say so with --maximize or --minimize (maximize= in Python)."
        )

    def score(answers: Answers) -> float:
        predicted = _wanted(second, answers)
        return function(answers.values("label"), predicted, **answers.weighting if weighted else {})

    return Scorer(score, maximize)


def _wanted(parameter: str, answers: Answers) -> Any:
    """What scikit-learn's metrics expect under this parameter's name."""
    if parameter not in ("y_score", "y_proba", "y_prob", "pred_decision") or not answers.classes:
        return answers.values("prediction")
    if parameter != "pred_decision" and answers.has("probabilities"):
        values = answers.probabilities()
        return values[:, 1] if np.shape(values)[1:] == (2,) else values
    if parameter in ("y_score", "pred_decision") and answers.has("decisions"):
        return answers.decisions()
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
