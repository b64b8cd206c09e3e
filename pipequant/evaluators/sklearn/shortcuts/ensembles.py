"""scikit-learn's boosting and bagging: a smaller ensemble is the first members of a larger one with the same seed."""

import copy
from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import Any

from sklearn import config_context
from sklearn.base import clone

from pipequant.evaluators.sklearn import private
from pipequant.evaluators.sklearn.fitting import Inputs, Predicted, fitted, predictions_of
from pipequant.evaluators.sklearn.shortcuts import parameters_except

TAKES_ARGUMENTS = True
FREE = {"n_estimators": True, "max_iter": True}

_BY_MEMBER = ("estimators_", private.HISTOGRAM_TREES, "estimator_weights_", "estimators_features_")


def shared(ensemble: Any) -> dict[str, Any] | None:
    return parameters_except(ensemble, *FREE) if private.TESTED or hasattr(ensemble, "n_estimators") else None


def run(ensembles: Sequence[Any], inputs: Inputs) -> Iterator[tuple[int, Predicted]]:
    start, name = perf_counter(), next(name for name in FREE if hasattr(ensembles[0], name))
    sizes = [getattr(ensemble, name) for ensemble in ensembles]
    with config_context(
        skip_parameter_validation=getattr(ensembles[0], "estimator", None) is None
    ):  # of each tree
        largest = fitted(clone(ensembles[sizes.index(max(sizes))]), inputs)
    lists = {attribute: vars(largest)[attribute] for attribute in _BY_MEMBER if attribute in vars(largest)}
    seconds, reached = perf_counter() - start, min(map(len, lists.values()))  # a fit may stop early
    for index, size in enumerate(sizes):
        model = copy.copy(largest).set_params(**{name: size})
        vars(model).update({attribute: members[:size] for attribute, members in lists.items()})
        yield index, predictions_of(model, inputs, seconds * min(size / reached, 1))
