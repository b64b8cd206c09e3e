"""AdaBoost and bagging: a smaller ensemble is the first members of a larger one with the same seed."""

import copy
from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import Any

from sklearn import config_context
from sklearn.base import clone

from pipequant.evaluators.sklearn.fitting import Inputs, Predicted, fitted, predictions_of
from pipequant.evaluators.sklearn.shortcuts import parameters_except

TAKES_ARGUMENTS = True
FREE = {"n_estimators": True}


def shared(ensemble: Any) -> dict[str, Any]:
    return parameters_except(ensemble, "n_estimators")


def run(ensembles: Sequence[Any], inputs: Inputs) -> Iterator[dict[int, Predicted]]:
    start = perf_counter()
    with config_context(skip_parameter_validation=ensembles[0].estimator is None):  # of each member
        largest = fitted(clone(max(ensembles, key=lambda ensemble: ensemble.n_estimators)), inputs)
    per_member = (perf_counter() - start) / len(largest.estimators_)
    for index, ensemble in enumerate(ensembles):
        model = copy.copy(largest).set_params(n_estimators=ensemble.n_estimators)
        for name in {"estimators_", "estimator_weights_", "estimators_features_"} & vars(model).keys():
            setattr(model, name, getattr(model, name)[: ensemble.n_estimators])
        yield {index: predictions_of(model, inputs, per_member * len(model.estimators_))}
