"""What `fit` gets beside X and y: row weights and further arguments, and which estimator gets which."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from pandas.api.types import infer_dtype
from sklearn import get_config
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.utils import _safe_indexing  # public, despite its name
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.validation import has_fit_parameter

from pipequant.errors import PipequantError
from pipequant.evaluators.sklearn.definitions.definition import takes_any_keyword

WEIGHT = "sample_weight"


class FitArguments:
    """Named as for `GridSearchCV.fit`: `step__name` is for that step, and a bare name for the learner."""

    def __init__(self, weights: Any = None, fit_params: Mapping[str, Any] | None = None) -> None:
        self.named = {name: value for name, value in dict(fit_params or {}).items() if value is not None}
        if "groups" in self.named and not get_config()["enable_metadata_routing"]:
            raise PipequantError("Groups decide the splits. Pass them as groups=, not in fit_params.")
        if weights is not None:
            if WEIGHT in self.named:
                raise PipequantError("sample_weight is given twice. Take it out of fit_params.")
            self.named[WEIGHT] = weights

    @property
    def weights(self) -> np.ndarray | None:
        """The weights of the rows, which count in the scores as well as in the learner's fit."""
        return np.asarray(self.named[WEIGHT], np.float64) if WEIGHT in self.named else None

    def at(self, rows: np.ndarray | None, total: int | None) -> FitArguments:
        """For these of `total` rows; None leaves them as they are."""
        return self if rows is None else FitArguments(None, at_rows(self.named, rows, total))

    def for_fit(self, estimator: Any, addresses: tuple[str, ...]) -> dict[str, Any]:
        """The arguments of an estimator that answers to these prefixes, of which "" is the learner's."""
        if (requested := self._requested(estimator, "fit")) is not None:
            return requested
        mine = {}
        for key, value in self.named.items():
            prefix = max((address for address in addresses if key.startswith(address)), key=len, default=None)
            if prefix is not None and (prefix or "__" not in key):
                mine[key.removeprefix(prefix)] = value
        if WEIGHT in self.named and "" in addresses and not takes_weights(estimator):
            del mine[WEIGHT]
        return mine

    def for_scorer(self, scorer: Any, is_weighted: bool) -> dict[str, Any]:
        if (requested := self._requested(scorer, "score")) is not None:
            return requested
        return {WEIGHT: self.named[WEIGHT]} if is_weighted and WEIGHT in self.named else {}

    def _requested(self, consumer: Any, method: str) -> dict[str, Any] | None:
        """What scikit-learn's metadata routing gives it; None if that is off, or its requests are not set."""
        if self.named and get_config()["enable_metadata_routing"]:
            mapping = MethodMapping().add(caller="fit", callee=method)
            router = MetadataRouter(owner="pipequant").add(it=consumer, method_mapping=mapping)
            with suppress(UnsetMetadataPassedError):
                return dict(router.route_params(caller="fit", params=self.named)["it"][method])
        return None


def takes_weights(estimator: Any) -> bool:
    return has_fit_parameter(estimator, WEIGHT) or takes_any_keyword(estimator.fit)


def at_rows(arguments: Mapping[str, Any], rows: np.ndarray, total: int | None) -> dict[str, Any]:
    """As in scikit-learn, an argument that is as long as the data holds one value per row."""
    return {name: taken(value, rows) if count(value) == total else value for name, value in arguments.items()}


def taken(data: Any, rows: np.ndarray) -> Any:
    return None if data is None else _safe_indexing(data, rows)


def copied(X: Any) -> Any:
    """A copy with the same memory layout, as the last bits of a result can depend on it."""
    if isinstance(X, np.ndarray) and (X.dtype != object or infer_dtype(X, skipna=False) == "string"):
        return X.copy(order="K")
    return copy.deepcopy(X)


def count(data: Any) -> int | None:
    """The number of rows, if it has any."""
    if isinstance(data, list | tuple):
        return len(data)
    return next(iter(getattr(data, "shape", ())), None)
