"""Says whether a configuration underfits or overfits, and what to try next."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from textwrap import indent
from typing import Any, Unpack

import polars as pl

from pipequant.analysis import winners
from pipequant.analysis.advice.items import advise, read_tried
from pipequant.analysis.columns import carrier_sentences, importance_frame
from pipequant.analysis.predictions.selection import Named, choose, configuration_of
from pipequant.errors import PipequantError
from pipequant.opening import Source, open_table
from pipequant.space import Configuration, configuration_id
from pipequant.studies.diagnosing.verdict import judge
from pipequant.table.reading import TableOptions
from pipequant.table.table import Table

_WITH_DATA = {
    "importance": "The importance of columns needs a file or frame with up to 200 of them.",
    "learning_curve": "A learning curve needs three training sizes that the configuration can be fitted on.",
    **dict.fromkeys(("confusion", "classes", "mistakes"), "Errors by class exist for classification only."),
}
_SCORES = dict.fromkeys(("train", "validation", "validation_se", "test", "constant"), pl.Float64)
_LEAST_OPTIMISM = 0.01
"""Optimism gets a sentence from this share of the error on."""


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """Frames and plain sentences on one configuration and one dataset. Scores keep their own sign."""

    dataset: str | None
    metric: str
    maximize: bool
    configuration: Configuration
    description: str
    """The configuration for people."""
    verdict: str
    """`high bias` or `high variance`, whichever is larger; `neither` if the target is met; or `unknown`."""
    target: float | None
    """The value of the metric that counts as good enough: the user's, if any."""
    optimism: float | None
    """How much the best validation error flatters, by bootstrap bias correction over the folds."""
    summary: list[str]
    """The scores, the verdict, what the score hides, and what more rows brought."""
    errors: pl.DataFrame
    """Per metric, the chosen one first: metric, train, validation, validation_se, test, constant."""
    validation_curves: pl.DataFrame
    """Per ordered hyperparameter and value: step, algorithm, hyperparameter, value (NULL for None), label,
    train, validation, validation_se, held_fixed (all else is as diagnosed) and chosen."""
    advice: pl.DataFrame
    """rank, action, step, hyperparameter, the advice in words, how (lines to paste, or a command)
    and gain (the share of the error that it removed, where that was measured)."""
    importance: pl.DataFrame | None = None
    """Per column of the data, the largest first: column, importance (the fall in R² if it is shuffled) and share."""
    learning_curve: pl.DataFrame | None = None
    """Per training size: metric, rows, train, validation, and low and high (one standard error)."""
    confusion: pl.DataFrame | None = None
    """Every pair of classes on the validation rows: actual, predicted, rows."""
    classes: pl.DataFrame | None = None
    """Per class, the worst first: class, rows, errors, error_rate, confused_with."""
    mistakes: pl.DataFrame | None = None
    """The worst validation rows: row, name, actual, predicted, confidence (NULL in regression), loss,
    content (of a text or a table's row) and thumbnail (of an image, as PNG bytes)."""
    needs: dict[str, str] = field(default_factory=dict)
    """For each field that is None or empty, a sentence on what it needs."""

    def __repr__(self) -> str:
        return "\n".join([self.description, *self.summary, *self.advice_lines()])

    def advice_lines(self) -> list[str]:
        """The advice as numbered lines, each followed by how to apply it."""
        return [
            f"{rank}. {text}" + (f"\n{indent(how, '     ')}" if how else "")
            for rank, text, how in self.advice.select("rank", "advice", "how").rows()
        ]


def diagnose(
    table: Source,
    data: Any = None,
    y: Any = None,
    *,
    configuration: Named = None,
    target_error: float | None = None,
    pipeline: Any = None,
    target: str | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    jobs: int = -1,
    **options: Unpack[TableOptions],
) -> Diagnosis:
    """Diagnose the configuration with the best validation score, or the one named as for `best`.

    `target_error` is the value of the metric that is good enough. With the `data` that filled the table, the
    diagnosis gains a learning curve and an analysis of the validation mistakes. Test rows decide nothing.
    """
    opened = open_table(table, **options)
    low, high = opened.scale.low, opened.scale.high
    if target_error is not None and not (isinstance(target_error, Real) and low <= target_error <= high):
        raise PipequantError(
            f"No {opened.metric} can be {target_error!r}. Give a target from {low:g} to {high:g}, not in percent."
        )
    if data is not None:
        from pipequant.evaluators.sklearn.refit.training import Training
        from pipequant.studies.diagnosing.importance import column_importance
        from pipequant.studies.diagnosing.refits import refit

        given = {"target": target, "groups": groups, "sample_weight": sample_weight}
        training = Training.of(opened, data, y, given | {"fit_params": fit_params, "pipeline": pipeline})
        opened = training.table
    row, winner, tried = choose(opened, configuration), choose(opened), read_tried(opened)
    diagnosed, importance = configuration_of(opened, row), tried.facts.importance
    if importance and importance.configuration != configuration_id(diagnosed):
        importance = None
    if data is not None:
        frames, curve, fitted = refit(training, diagnosed, configuration_of(opened, winner), tried, jobs)
        importance = importance or column_importance(training, diagnosed)
        tried = replace(tried, facts=replace(tried.facts, importance=importance))
    else:
        frames, curve, fitted = {}, None, {}
    folds = winners.rows_of(opened, row)
    errors, curves = _errors(opened, folds, tried.facts.constant), _curves(opened, row)
    if importance:
        frames["importance"] = importance_frame(importance)
    verdict, summary = judge(errors, opened.scale, target_error)
    optimism, flattery = _optimism(opened, winner["error"])
    summary += [*winners.cautions(opened, folds), *carrier_sentences(tried.facts), *flattery]
    if curve:
        frames["learning_curve"] = curve.frame
        summary.append(curve.sentence)
    return Diagnosis(
        dataset=row["dataset"],
        metric=opened.metric,
        maximize=opened.maximize,
        configuration=diagnosed,
        description=winners.described(opened, folds),
        verdict=verdict,
        target=target_error,
        optimism=optimism,
        summary=summary,
        errors=errors,
        validation_curves=curves,
        advice=advise(opened, tried, row, winner, fitted, bool(curve and curve.still_improves)),
        needs=_needs(opened, curves, frames),
        **frames,
    )


def _errors(table: Table, folds: pl.DataFrame, constant: Mapping[str, float]) -> pl.DataFrame:
    """Per metric, the table's first, the means of the scores that at least nine folds in ten have."""
    rows = []
    with_training = [name for name in folds.columns if f"train_{name}" in folds]
    for metric in dict.fromkeys([table.metric, *with_training]):
        parts = [winners.finite_scores(folds, prefix + metric) for prefix in ("train_", "", "test_")]
        train, validation, test = (part.mean() if len(part) >= 0.9 * len(folds) else None for part in parts)
        if validation is not None:
            spread = parts[1].std(ddof=1) / math.sqrt(len(folds)) if len(folds) > 1 else None
            rows.append((metric, train, validation, spread, test, constant.get(metric)))
    return pl.DataFrame(rows, {"metric": pl.String} | _SCORES, orient="row")


def _optimism(table: Table, least: float) -> tuple[float | None, list[str]]:
    query = "SELECT optimism, configurations FROM selection_optimism('results', $errors)"
    found = table.query(query, errors=table.scored).rows() if table.has_folds else []
    optimism, count = found[0] if found else (None, 0)
    if optimism is None or optimism <= _LEAST_OPTIMISM * abs(least):
        return optimism, []
    return optimism, [
        f"The table's best {table.metric}, {table.sign * least:.4g}, is optimistic by about {optimism:.2g}, "
        f"since it was picked as the best of {count:,}."
    ]


def _curves(table: Table, row: Mapping[str, Any]) -> pl.DataFrame:
    table.register("_diagnosed", winners.rows_of(table, row, table.scored))
    query = "SELECT * EXCLUDE (dataset) FROM curves_around('results', $errors, '_diagnosed')"
    return table.query(query, errors=table.scored)


def _needs(table: Table, curves: pl.DataFrame, frames: Collection[str]) -> dict[str, str]:
    needs = {name: text for name, text in _WITH_DATA.items() if name not in frames}
    if "mistakes" not in frames:
        lacking = "the data: pipequant diagnose TABLE DATA"
        if not table.metadata.pipeline.get("steps"):
            lacking = "a table filled from a scikit-learn pipeline"
        needs = dict.fromkeys(needs, f"Learning curves and error analysis need {lacking}.")
    if curves.is_empty():
        needs["validation_curves"] = "Validation curves need a numeric hyperparameter with several values."
    return needs
