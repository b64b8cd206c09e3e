"""Rules that serve several estimators from one fit, with the results of the plain fits.

A rule is a module with two functions. `shared(estimator)` returns the parameters that must be equal for
estimators to share a fit, or None if the rule does not cover this one. `run(estimators, inputs)` yields
results by position, and raises on data that it does not cover, which sends it down the plain path.
An estimator's result never depends on which others it is run with.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import cloudpickle

from pipequant.evaluators.sklearn import private
from pipequant.evaluators.sklearn.fitting import Inputs

_HOMES = ("sklearn.", "pipequant.evaluators.")
_RULES = {
    "RandomForestClassifier": "forests",
    "RandomForestRegressor": "forests",
    "ExtraTreesClassifier": "forests",
    "ExtraTreesRegressor": "forests",
    "GradientBoostingClassifier": "boosting",
    "GradientBoostingRegressor": "boosting",
    "HistGradientBoostingClassifier": "boosting",
    "HistGradientBoostingRegressor": "boosting",
    "CalibratedClassifierCV": "svm",
    "WithProbabilities": "svm",
    "SVR": "svm",
    "Isomap": "isomap",
    "KNeighborsClassifier": "neighbors",
    "KNeighborsRegressor": "neighbors",
}


@dataclass(frozen=True)
class Family:
    """Equal for estimators that one run of a shortcut can serve."""

    shortcut: Callable[[Sequence[Any], Inputs], Iterator[dict[int, Any]]]
    shared: bytes


def family_of(estimator: Any) -> Family | None:
    kind = type(estimator)
    if not (private.TESTED and kind.__module__.startswith(_HOMES) and kind.__name__ in _RULES):
        return None
    if not private.has_valid_parameters(estimator):
        return None
    rule = import_module(f"{__name__}.{_RULES[kind.__name__]}")
    shared = rule.shared(estimator)
    return None if shared is None else Family(rule.run, identity((kind.__name__, shared)))


def identity(thing: Any) -> bytes:
    """Never equal for things that differ."""
    return hashlib.sha256(cloudpickle.dumps(thing)).digest()


def parameters_except(estimator: Any, *names: str) -> dict[str, Any]:
    return {name: value for name, value in estimator.get_params(deep=False).items() if name not in names}
