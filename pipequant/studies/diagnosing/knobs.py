"""What is known of hyperparameters: which way each makes a model more flexible. Names only; nothing is imported."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pipequant.space import Configuration

REGULARISATION, FEATURES, POLYNOMIAL, NETWORK = "regularisation", "features", "polynomial", "network"


@dataclass(frozen=True)
class Knob:
    names: str
    """A pattern for the hyperparameter. If it starts with a plain name, `usual` estimators are told to search that."""
    estimators: str
    """A pattern for the estimator's class or the algorithm's name, in lower case."""
    family: str
    flexible: int
    """1 if a larger value fits the training rows more closely, and -1 if a smaller one does."""
    usual: str = "$^"
    """A pattern for the classes on which it is worth searching if it is not."""


_BOOSTING = "boost|xgb|lgbm|gbm|gbdt"
_KNOBS = (
    Knob("C", "", REGULARISATION, 1, "^(logisticregression|(linear)?sv[cr])$"),
    Knob(
        "alpha",
        "^(?!.*(gradientboosting|selectf))",
        REGULARISATION,
        -1,
        "^(ridge|lasso|elasticnet|sgd|mlp|kernelridge)(?!.*cv)|(multinomial|bernoulli|complement)nb",
    ),
    Knob("gamma", "xgb", REGULARISATION, -1),
    Knob("gamma", "sv[mcr]|kernel|rbf|nystroem", REGULARISATION, 1, "^sv[cr]$"),
    Knob("hidden_layer_sizes|hidden_(size|units|dim)|n?_?units|(n|num)_layers|width", "", NETWORK, 1, "^mlp"),
    Knob(
        "min_samples_leaf|min_samples_split|min_child_(weight|samples)",
        "",
        REGULARISATION,
        -1,
        "tree|forest|gradientboosting",
    ),
    Knob(
        "max_depth|depth|max_leaf_nodes|num_leaves",
        "",
        REGULARISATION,
        1,
        "tree|forest|gradientboosting|xgb|lgbm",
    ),
    Knob(
        "l2_regularization|reg_(alpha|lambda|param)|lambda|l[12]|weight_decay|dropout(_rate)?",
        "",
        REGULARISATION,
        -1,
    ),
    Knob("ccp_alpha|min_impurity_decrease|var_smoothing|shrinkage", "", REGULARISATION, -1),
    Knob("n_estimators|max_iter|iterations|learning_rate", _BOOSTING, REGULARISATION, 1),
    Knob("max_features|max_samples", "forest|trees|bagging|^rf$", REGULARISATION, 1),
    Knob("n_neighbors", "neighbou?r|knn(?!_?imput)", REGULARISATION, -1, "^kneighbors(classifier|regressor)"),
    Knob("degree|n_knots", "", POLYNOMIAL, 1, "^(polynomialfeatures|splinetransformer)$"),
    Knob("n_components", "", FEATURES, 1, "^(pca|truncatedsvd|isomap)$"),
    Knob("k|percentile|n_features_to_select", "select|chi2|anova|rfe|kbest", FEATURES, 1, "^selectkbest$"),
    Knob("max_features|ngram_range|n_features", "vectorizer|tfidf", FEATURES, 1, "^(count|tfidf)vectorizer$"),
    Knob("min_df", "", FEATURES, -1),
    Knob("size", "pixels", FEATURES, 1, "^pixels$"),
)
_SHARES = re.compile(r"max_(features|samples|df)|subsample|l1_ratio|colsample_\w+")
_WEIGHTS = re.compile(
    "^C$|alpha|gamma|lambda|rate|reg|decay|epsilon"
)  # these go below 1, even if typed as integers


def knob_for(hyperparameter: str, algorithm: str, classes: list[str]) -> Knob | None:
    """The first rule that fits a hyperparameter, which may be nested (`estimator__max_depth`)."""
    owners = " ".join([*classes, algorithm, hyperparameter]).lower()
    name = hyperparameter.rpartition("__")[2]
    return next(
        (each for each in _KNOBS if re.fullmatch(each.names, name) and re.search(each.estimators, owners)),
        None,
    )


def is_limit(hyperparameter: str, value: object, way: int) -> bool:
    """Whether no lower (-1) or higher (1) value than this exists. None stands for no limit."""
    name, text = hyperparameter.rpartition("__")[2], str(value)
    if way > 0:
        return (
            text == "None"
            or (bool(_SHARES.fullmatch(name)) and text == "1.0")
            or (name, text) == ("percentile", "100")
            or (name == "n_components" and text.startswith("0.999"))  # of the variance
        )
    return (
        text in ("0", "0.0")
        or (text == "1" and not _WEIGHTS.search(name))
        or (name, text) == ("min_samples_split", "2")
    )


def usual_knobs(classes: list[str]) -> list[tuple[str, Knob]]:
    """The hyperparameters, by name, that are usually searched on these estimators."""
    return [
        (knob.names.partition("|")[0], knob)
        for knob in _KNOBS
        if any(re.search(knob.usual, each.lower()) for each in classes)
    ]


def estimators_of(pipeline: Mapping[str, Any], configuration: Configuration) -> dict[str, list[str]]:
    """By step, the names of the classes in the configuration's algorithm, if the table stores them."""
    return {
        step["name"]: list(_classes(algorithm["estimator"]))
        for step in pipeline.get("steps", ())
        for algorithm in step["algorithms"]
        if algorithm["name"] == configuration.get(step["name"])
    }


def _classes(stored: Any) -> Iterator[str]:
    if isinstance(stored, dict) and "ref" in stored:
        yield str(stored["ref"]).rpartition(".")[2]
    elif isinstance(stored, dict | list):
        for each in stored.values() if isinstance(stored, dict) else stored:
            yield from _classes(each)
