"""What advice knows of the usual estimators. It goes by the definitions that a table stores, and imports none."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pipequant.space import Algorithm, Step, Value
from pipequant.table.metadata import DatasetFacts
from pipequant.table.table import Table

_SIMPLE_EXTRACTORS = {"Haralick", "Pixels", "VGG16", "InceptionV3", "PerImage"}
_SCALES = re.compile(r"\w+Scaler|Normalizer|(Quantile|Power)Transformer|Numbers")
_FEWEST_ROUNDS, _MOST_ROUNDS = 20, 500
_SMALL_TREES = {"max_leaf_nodes": 16, "min_samples_leaf": 10, "early_stopping": False}
_PENALTIES = {"LogisticRegression": "C", "Ridge": "alpha", "SVC": "C", "SVR": "C"}
"""By class, the parameter to tune first. Its default is 1."""


@dataclass(frozen=True)
class Learner:
    words: str
    pattern: str
    """For the names of the classes of this kind."""
    classifier: str
    regressor: str
    """With `classifier`, the class to propose, under `sklearn`."""
    usual: Mapping[str, tuple[float, float]]
    """By parameter, the values that do well on most standardised data."""

    def first_setting(self, facts: DatasetFacts, room: float) -> dict[str, Any]:
        """The one configuration to try first, as its table in a pipeline file.

        Boosting gets more rounds the more rows and signal (`room`) there are. An SVR's settings are in the
        units of the target.
        """
        classifies, spread = facts.task == "classification", facts.constant.get("rmse") or 1.0
        use = self.classifier if classifies else self.regressor
        values: dict[str, Any] = {
            "linear_model.LogisticRegression": {"C": 1.0, "max_iter": 1000},
            "linear_model.Ridge": {"alpha": 0.1},
            "svm.SVC": {"C": 10.0},
            "svm.SVR": {"C": rounded(10 * spread), "epsilon": rounded(spread / 10)},
        }.get(use, {})
        if "Boosting" in use:
            size, signal = math.sqrt((facts.rows or 1000) / 1000), min(max(room, 0.5), 2)
            rounds = 10 * math.ceil((4 if classifies else 8) * size * signal)
            values = {"max_iter": min(max(rounds, _FEWEST_ROUNDS), _MOST_ROUNDS), **_SMALL_TREES}
        return {"before": "pipequant.features.Numbers", "use": f"sklearn.{use}", **values}


LEARNERS = {
    "boosting": Learner(
        "gradient boosting",
        r"(Hist)?GradientBoosting\w+|XGB(?!RF)\w+|LGBM\w+|CatBoost\w+",
        "ensemble.HistGradientBoostingClassifier",
        "ensemble.HistGradientBoostingRegressor",
        {"max_iter": (20, math.inf), "n_estimators": (20, math.inf), "learning_rate": (0.02, 0.5)},
    ),
    "svm": Learner(
        "a support vector machine",
        r"(Nu)?SV[CR]|KernelRidge|GaussianProcess\w+",
        "svm.SVC",
        "svm.SVR",
        {"C": (3, math.inf), "gamma": (0.003, 0.3)},
    ),
    "linear": Learner(
        "a linear model",
        r"(Logistic|Linear|Poisson|Huber)Regress\w+|(Ridge|Lasso|ElasticNet|SGD)\w*|LinearSV[CR]|LinearDiscrim\w+",
        "linear_model.LogisticRegression",
        "linear_model.Ridge",
        {"C": (0.3, 3), "alpha": (0, 3)},
    ),
    "random_forest": Learner(
        "a random forest",
        r"(Balanced)?RandomForest\w+|ExtraTrees\w+|XGBRF\w+",
        "ensemble.RandomForestClassifier",
        "ensemble.RandomForestRegressor",
        {"n_estimators": (50, math.inf), "min_samples_leaf": (0, 3), "max_depth": (10, math.inf)},
    ),
}


def as_written(cell: Value) -> Any:
    """A table stores a list of several types, such as `[0.1, 1]`, as text."""
    is_number = isinstance(cell, str) and re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]\d+)?", cell)
    return json.loads(str(cell)) if is_number else cell


def rounded(value: float) -> float:
    return float(f"{value:.2g}")


@dataclass(frozen=True)
class Estimator:
    """An algorithm, with what the table stores of its definition."""

    algorithm: Algorithm
    stored: Mapping[str, Any]

    @property
    def skips(self) -> bool:
        return "passthrough" in self.stored.values()

    @property
    def scales(self) -> bool:
        """Whether it holds a scaler, or gives indicators alone."""
        return any(map(_SCALES.fullmatch, _classes(self.stored))) or self._last_class == "OneHotEncoder"

    @property
    def kind(self) -> str | None:
        """Its key in `LEARNERS`. In a chain the last estimator decides, as the others only prepare its input."""
        for name in _classes(self._last()[1]):
            for kind, learner in LEARNERS.items():
                if re.fullmatch(learner.pattern, name):
                    return "linear" if self.values("kernel") == ["linear"] else kind
        return None

    def unusual(self, spread: float) -> str | None:
        """The first parameter whose values all lie on one side of the usual ones, as in `C up to 0.1`."""
        for name, (low, high) in LEARNERS[str(self.kind)].usual.items():
            values, unit = self.values(name), spread if (self.kind, name) == ("svm", "C") else 1
            if values and all(type(value) in (int, float) for value in values):
                if max(values) < low * unit:
                    return f"{name} up to {max(values):g}"
                if min(values) > high * unit:
                    return f"{name} from {min(values):g}"
        return None

    @property
    def penalty(self) -> str | None:
        return _PENALTIES.get(self._last_class)

    @property
    def _last_class(self) -> str:
        return next(_classes(self._last()[1]), "")

    def path(self, parameter: str) -> str:
        """What `set_params` calls a hyperparameter, or else a parameter of the last estimator."""
        searched = self.stored.get("searched", {}).get(parameter)
        return searched["path"] if searched else self._last()[0] + parameter

    def values(self, parameter: str) -> list[Any]:
        """Those that the last estimator's parameter is given: a list, the ends of a range, one or none."""
        for tuned in self.algorithm.hyperparameters:
            if self.path(tuned.name) == self.path(parameter):
                span = tuned.range
                return [span.low, span.high] if span else list(map(as_written, tuned.values))
        fixed = {self.penalty: 1.0} | self._last()[1].get("parameters", {})
        return [fixed[parameter]] if parameter in fixed else []

    def _last(self) -> tuple[str, Mapping[str, Any]]:
        prefix, estimator = "", self.stored.get("estimator")
        while True:
            match estimator:
                case {"parameters": {"steps": [*_, {"tuple": [name, last]}]}}:
                    prefix, estimator = f"{prefix}{name}__", last
                case _:
                    return prefix, estimator if isinstance(estimator, dict) else {}


def estimators(pipeline: Mapping[str, Any], step: Step) -> list[Estimator]:
    """One for each of the step's algorithms. Nothing is known of those of an imported table."""
    steps = {stored["name"]: stored["algorithms"] for stored in pipeline.get("steps", ())}
    stored = {entry["name"]: entry for entry in steps.get(step.name, ())}
    return [Estimator(algorithm, stored.get(algorithm.name, {})) for algorithm in step.algorithms]


def lacks_backbone(table: Table) -> bool:
    """Whether the table is of images, and has only simple or older extractors."""
    used = set(_classes(table.metadata.pipeline))
    is_images = all(table.metadata.facts(name).kind == "images" for name in table.datasets)
    return is_images and bool(used & _SIMPLE_EXTRACTORS) and "Pretrained" not in used


def _classes(stored: object) -> Iterator[str]:
    """The names of the classes and functions in a stored definition, the outermost first."""
    if isinstance(stored, dict) and "ref" in stored:
        yield str(stored["ref"]).rpartition(".")[2]
    elif isinstance(stored, dict | list):
        for part in stored.values() if isinstance(stored, dict) else stored:
            yield from _classes(part)
