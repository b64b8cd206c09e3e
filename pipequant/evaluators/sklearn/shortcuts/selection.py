"""Feature selection: the features are scored or ranked once, however many of them are then kept."""

import copy
from collections.abc import Iterator, Sequence
from numbers import Integral
from time import perf_counter
from typing import Any

from sklearn.base import clone

from pipequant.evaluators.sklearn.arguments import copied
from pipequant.evaluators.sklearn.fitting import Inputs, Transformed
from pipequant.evaluators.sklearn.shortcuts import parameters_except
from pipequant.seeding import seed_globals

TAKES_ARGUMENTS = True

_CUTS = ("k", "percentile", "alpha", "threshold", "max_features", "n_features_to_select")
"""The parameters that say where the ranking is cut."""


def shared(selector: Any) -> dict[str, Any] | None:
    if callable(getattr(selector, "max_features", None)):
        return None
    if _eliminates(selector) and not isinstance(selector.n_features_to_select, Integral):
        return None
    return parameters_except(selector, *_CUTS)


def _eliminates(selector: Any) -> bool:
    return hasattr(selector, "n_features_to_select")


def run(selectors: Sequence[Any], inputs: Inputs) -> Iterator[tuple[int, Transformed]]:
    start = perf_counter()
    seed_globals(inputs.seed)
    first = clone(min(selectors, key=lambda selector: getattr(selector, "n_features_to_select", 0)))
    first.fit(copied(inputs.X), copied(inputs.given_y), **inputs.arguments)
    in_common = perf_counter() - start
    for index, selector in enumerate(selectors):
        start = perf_counter()
        cuts = {name: value for name, value in selector.get_params(deep=False).items() if name in _CUTS}
        model = copy.copy(first).set_params(**cuts)
        if _eliminates(model):  # one feature leaves at each step, and the rank counts the steps back
            model.support_ = first.ranking_ <= 1 + model.n_features_to_select - first.n_features_to_select
        if "max_features" in cuts:
            model.max_features_ = model.max_features
        outputs = inputs.then(model.transform(copied(inputs.X)), model.transform)
        yield index, Transformed(outputs, in_common + perf_counter() - start)
