"""The metrics that can be computed from stored predictions, by name. Their formulas are in `sql/`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pipequant.errors import PipequantError, check_known
from pipequant.table.metrics import standard_metric
from pipequant.table.predictions.outputs import Classes, Label
from pipequant.table.predictions.scorers import Scorer


@dataclass(frozen=True)
class Formula:
    """An SQL aggregate over a macro's rows for one dataset, configuration, fold and slice."""

    source: str
    aggregate: str
    maximize: bool = True
    is_mean: bool = False
    """Whether it is a mean over examples, and so holds for any number of them."""
    of_class: Label | None = None


Scoring = Formula | Scorer


def _mean(macro: str, value: str, is_mean: bool = False) -> Formula:
    return Formula(f"{macro}($rows)", f"avg({value})", is_mean=is_mean)


def _negations(errors: dict[str, Formula]) -> dict[str, Formula]:
    """scikit-learn's scorers negate an error, so that higher is better."""
    return {f"neg_{name}": replace(error, aggregate=f"-{error.aggregate}") for name, error in errors.items()}


_RANKING = "ranking_metrics($rows, only_position := {}, decisions_first := {})"
_LOG_LOSS = _mean("probability_metrics", "loss", is_mean=True)
_BRIER = _mean("probability_metrics", "brier", is_mean=True)
_ACCURACY = _mean("label_metrics", "accuracy", is_mean=True)
_CLASSIFICATION = {
    "log_loss": _LOG_LOSS,
    "brier_score": _BRIER,
    **_negations({"log_loss": _LOG_LOSS, "brier_score": _BRIER}),
    "loss": _LOG_LOSS,
    "brier": _BRIER,
    "d2_log_loss_score": _mean("probability_metrics", "d2_log_loss"),
    "d2_brier_score": _mean("probability_metrics", "d2_brier"),
    "misclassification": _mean("label_metrics", "1 - accuracy", is_mean=True),
    **dict.fromkeys(
        ("accuracy", "precision_micro", "recall_micro", "f1_micro", "recall_weighted"), _ACCURACY
    ),
    **{
        name: _mean("label_metrics", name)
        for name in (
            *("balanced_accuracy", "matthews_corrcoef", "cohen_kappa", "recall_macro", "jaccard_micro"),
            *(f"{base}_{mean}" for base in ("precision", "f1", "jaccard") for mean in ("macro", "weighted")),
        )
    },
    "mcc": _mean("label_metrics", "matthews_corrcoef"),
    "roc_auc_ovr": Formula(_RANKING.format("NULL", "false"), "avg(roc_auc)"),
    "roc_auc_ovr_weighted": Formula(_RANKING.format("NULL", "false"), "sum(roc_auc * actual) / sum(actual)"),
    "roc_auc_ovo": _mean("one_vs_one_auc", "roc_auc"),
    "roc_auc_ovo_weighted": _mean("one_vs_one_auc", "weighted"),
    "average_precision": Formula(_RANKING.format("NULL", "true"), "avg(average_precision)"),
}
_CLASSIFICATION["roc_auc"] = _CLASSIFICATION["roc_auc_ovr"]

_ERRORS = {
    **{
        name: _mean("regression_metrics", name, is_mean=name != "max_error")
        for name in (
            *("mean_squared_error", "mean_absolute_error", "mean_absolute_percentage_error", "max_error"),
            *("mean_squared_log_error", "mean_poisson_deviance", "mean_gamma_deviance"),
        )
    },
    "root_mean_squared_error": _mean("regression_metrics", "sqrt(mean_squared_error)"),
    "root_mean_squared_log_error": _mean("regression_metrics", "sqrt(mean_squared_log_error)"),
}
_REGRESSION = {
    **_ERRORS,
    **_negations(_ERRORS),
    "loss": _ERRORS["mean_squared_error"],
    "rmse": _ERRORS["root_mean_squared_error"],
    "mae": _ERRORS["mean_absolute_error"],
    "r2": _mean("regression_metrics", "r2"),
    "explained_variance": _mean("regression_metrics", "explained_variance"),
}

_OF_A_CLASS = {
    "recall": "max(recall) FILTER (class = $class)",
    "sensitivity": "max(recall) FILTER (class = $class)",
    "specificity": "if(bool_or(class = $class), max(specificity) FILTER (class = $class), 1)",
    "precision": 'coalesce(max("precision") FILTER (class = $class), 0)',
    "f1": "coalesce(max(f1) FILTER (class = $class), 0)",
    "jaccard": "coalesce(max(jaccard) FILTER (class = $class), 0)",
}
_RANKED = ("roc_auc", "average_precision")
_RECALL, _SPECIFICITY = _OF_A_CLASS["recall"], _OF_A_CLASS["specificity"]
_OF_TWO_CLASSES = {
    "positive_likelihood_ratio": f"{_RECALL} / nullif(1 - {_SPECIFICITY}, 0)",
    "neg_negative_likelihood_ratio": f"({_RECALL} - 1) / nullif({_SPECIFICITY}, 0)",
}
_AVERAGED_OVER_TARGETS = ("loss", "brier")

NAMES = (*_CLASSIFICATION, *_REGRESSION, *_OF_A_CLASS, *_OF_TWO_CLASSES)


def formula_named(name: str, classes: Classes) -> Formula | None:
    """The metric for a dataset with these classes, if SQL has it. `recall:CLASS` and the like pick a class."""
    formula, metric = _formula(name, classes), standard_metric(name)
    return replace(formula, maximize=metric.maximize) if formula and metric else None


def _formula(name: str, classes: Classes) -> Formula | None:
    if not classes:
        if name in NAMES and name not in _REGRESSION:
            raise PipequantError(f"{name} scores a classifier, and this is regression. Try r2, rmse or mae.")
        return _REGRESSION.get(name)
    if len(classes) > 1:
        return _CLASSIFICATION[name] if name in _AVERAGED_OVER_TARGETS else None
    return _of_one_target(name, list(classes[0]))


def _of_one_target(name: str, own: list[Label]) -> Formula | None:
    base, colon, wanted = name.partition(":")
    if colon and base in (*_OF_A_CLASS, *_RANKED, *_OF_TWO_CLASSES):
        check_known("class", list(map(str, own)), wanted)
        return _of_class(base, own, list(map(str, own)).index(wanted))
    if len(own) == 2 and name in (*_OF_A_CLASS, *_RANKED, *_OF_TWO_CLASSES):
        # As in scikit-learn: a metric with `pos_label` takes the class 1, and the others the later class.
        has_pos_label = name not in ("roc_auc", *_OF_TWO_CLASSES)
        return _of_class(name, own, own.index(1) if has_pos_label and 1 in own else 1)
    if name in (*_OF_A_CLASS, *_OF_TWO_CLASSES):
        raise PipequantError(
            f"{name} needs two classes, and there are {len(own)}. Name one, as in recall:{own[-1]}, "
            "or an average, as in recall_macro."
        )
    if len(own) == 2 and name.startswith("roc_auc_ov"):
        return Formula(_RANKING.format(2, "false"), "avg(roc_auc)")
    return _CLASSIFICATION.get(name)


def _of_class(name: str, classes: Sequence[Label], index: int) -> Formula:
    if name in _RANKED:
        source = _RANKING.format(index + 1, str(len(classes) == 2).lower())
        return Formula(source, f"avg({name})", of_class=classes[index])
    return Formula("class_metrics($rows)", (_OF_A_CLASS | _OF_TWO_CLASSES)[name], of_class=classes[index])
