"""The plain reading of bias and variance: the training error, the gap to validation, and which is larger."""

from __future__ import annotations

import polars as pl

from pipequant.table.metrics import Metric, sign_of

_FAMILIAR = {"misclassification": "The share of wrong labels", "rmse": "RMSE", "r2": "R²"}
_MEMORISED = 0.25
"""A classifier whose share of wrong labels has this gap overfits, whatever its calibrated training loss says."""
_MEANINGS = {
    "high bias": "The training error is the larger part (bias, or underfitting): the model errs even on rows that it "
    "has seen. A more flexible model or better features may lower it, if the target can be told any better.",
    "high variance": "The gap is the larger part (variance, or overfitting): the model does better on rows that it "
    "has seen than on new ones. More rows, fewer features or stronger regularisation may narrow it.",
}


def judge(errors: pl.DataFrame, scale: Metric, target: float | None) -> tuple[str, list[str]]:
    """The verdict on the first metric of `Diagnosis.errors`, and the sentences that lead to it."""
    metric, train, validation = errors.select("metric", "train", "validation").row(0)
    goal, sign, scores = scale.perfect if target is None else target, sign_of(scale.maximize), _scores(errors)
    if goal is None:
        return "unknown", [*scores, f"A perfect {metric} is not known. Name a good one with --target-error."]
    stated = f"a perfect {goal:g}" if target is None else f"your target of {goal:g}"
    if sign * (validation - goal) <= 0:
        return "neither", [*scores, f"Validation meets {stated}."]
    if train is None:
        return "unknown", [
            *scores,
            f"Telling bias from variance needs training scores, as a column train_{metric}.",
        ]
    bias, gap = sign * (train - goal), sign * (validation - train)
    training = f"Training misses {stated} by {bias:.3g}" if bias > 0 else f"Training meets {stated}"
    parts = f"{training}, and the gap from there to validation is {gap:.3g}."
    verdict = "high variance" if gap > bias else "high bias"
    labels = errors.filter(metric="misclassification")
    if gap <= bias and (labels["validation"] - labels["train"] > _MEMORISED).any():
        parts += f" But calibration distorts the training {metric}, so go by the share of wrong labels."
        verdict = "high variance"
    return verdict, [*scores, parts, _MEANINGS[verdict]]


def _scores(errors: pl.DataFrame) -> list[str]:
    """The first metric's, and those that most readers know better."""
    names = {errors["metric"][0]: f"The {errors['metric'][0]}"} | _FAMILIAR
    sentences = []
    for row in errors.filter(pl.col("metric").is_in(list(names))).to_dicts():
        style = ".1%" if row["metric"] == "misclassification" else ".4g"
        train = "" if row["train"] is None else f"{row['train']:{style}} on training rows and "
        trivial = "" if row["constant"] is None else f"; a trivial model has {row['constant']:{style}}"
        sentences.append(
            f"{names[row['metric']]} is {train}{row['validation']:{style}} in validation{trivial}."
        )
    return sentences
