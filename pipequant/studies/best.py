"""Takes the best configuration or an ensemble out of a table as a fitted model, predicts with it and scores it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Unpack

import numpy as np
import polars as pl

from pipequant.analysis.predictions.ensemble import select_ensemble
from pipequant.analysis.predictions.final_score import as_lines, final_score
from pipequant.analysis.predictions.selection import Named, choose, configuration_of, matching
from pipequant.analysis.winners import best_sentences
from pipequant.data import sources
from pipequant.data.copies.finding import find_copies
from pipequant.data.copies.neighbors import joined
from pipequant.data.dataset import Dataset
from pipequant.data.new_rows import load_unlabelled, read_like, with_test_set
from pipequant.data.splits import may_train, stored_splits
from pipequant.errors import PipequantError, unknown
from pipequant.evaluators.sklearn.fitting import Inputs, Predicted, predictions_of
from pipequant.evaluators.sklearn.folds import VALIDATION
from pipequant.evaluators.sklearn.outputs import outputs_of
from pipequant.evaluators.sklearn.refit.ensembles import combined
from pipequant.evaluators.sklearn.refit.training import Rows, Training, explained, with_data
from pipequant.features.preparation import for_raw_rows
from pipequant.notes import logger, note
from pipequant.opening import Source, open_table
from pipequant.space import Configuration
from pipequant.table.predictions.examples import Examples
from pipequant.table.reading import TableOptions
from pipequant.table.table import Table

Members = list[tuple[Configuration, float]]


class FitOptions(TableOptions, total=False):
    """The keywords of `best` and `predict`."""

    ensemble: bool
    configuration: Named
    pipeline: Any
    target: str | None
    groups: Any
    sample_weight: Any
    fit_params: Mapping[str, Any] | None


def best(table: Source, data: Any, y: Any = None, **options: Unpack[FitOptions]) -> Any:
    """The configuration with the best validation score as a `Pipeline`, fitted on all of `data`, test rows included.

    ensemble       Return one estimator that averages the configurations which greedy selection picks. It is the
                   best configuration alone where that does as well.
    configuration  Another than the best: an algorithm, a path, a description as pipequant prints it, or a dict of
                   values. What it leaves open is chosen by validation score.
    pipeline       Needed if the table was filled by your own code.

    `sample_weight` and `fit_params` are those of the grid. Columns that the grid was told of are remembered.
    """
    training, members, dataset = _prepared(table, data, y, options)
    models = [for_raw_rows(training.fit(member)[0], dataset) for member, _ in members]
    return combined(models, [weight for _, weight in members], training.dataset.y)


def predict(
    table: Source,
    data: Any,
    new: Any = None,
    *,
    y: Any = None,
    score: bool = False,
    **options: Unpack[FitOptions],
) -> pl.DataFrame:
    """Fit as `best` does, then label `new`: files, folders, or rows, texts or images in memory.

    Labels that are no column of `data` go in `y=`.
    One row each: `name`, `prediction` and, for a classifier, `probability_<class>`.

    Without `new`, fit on all but the table's test rows and return the final score on those: one row per `metric`
    and `class`, with its `score` and a 95% interval from `low` to `high`. With `score`, return the same for `new`,
    which then has labels: in a column, as folders, or as `(X, y)`. No model is scored on a copy of a row that it
    was trained on, or on its groups.
    """
    training, members, dataset = _prepared(table, data, y, options)
    if new is None:
        return _on_test_rows(training, members)
    if score:
        return _on_new_rows(
            training, members, read_like(sources.Source(_only(new)), training.dataset, labelled=True)
        )
    X, names = load_unlabelled(new, dataset)
    model, _ = _fitted(training, members)
    if labelled := _with_labels(new, training.dataset):
        _mention_score(training, model, labelled)
    return _listed(model, X, names, training.dataset)


def _prepared(table: Source, data: Any, y: Any, options: FitOptions) -> tuple[Training, Members, Dataset]:
    """All that it takes to fit, what to fit, and the data as it was read."""
    if name := min(options.keys() - FitOptions.__annotations__.keys(), default=None):
        raise unknown("keyword", name, FitOptions.__annotations__)
    reading: dict[str, Any] = {
        name: value for name, value in options.items() if name in TableOptions.__annotations__
    }
    opened = open_table(table, **reading)
    if "functions" in opened.metadata.pipeline:
        raise PipequantError(
            f"A pipeline of functions has no model to fit. {' '.join(best_sentences(opened))} "
            "`compare` ranks all configurations."
        )
    opened, dataset = with_data(
        opened, data, y, options.get("target"), options.get("groups"), options.get("sample_weight")
    )
    members = _members(opened, options.get("configuration"), options.get("ensemble", False))
    return (
        Training.checked(opened, dataset, options.get("fit_params"), options.get("pipeline")),
        members,
        dataset,
    )


def _members(table: Table, named: Named, ensemble: bool) -> Members:
    if not ensemble:
        return [(configuration_of(table, choose(table, named)), 1.0)]
    if named:
        raise PipequantError(
            "An ensemble picks its own members. Leave out the ensemble or the configuration."
        )
    found = select_ensemble(table)
    if found.members["__key"].equals(matching(table)["__key"].head(1)):
        note(
            "No ensemble beats the best configuration on examples that picked neither, so that stands alone."
        )
    else:
        note(
            f"An ensemble of {len(found.members)} configurations. On examples that picked neither, its {found.metric} "
            f"is {found.ensemble_score:.4g}, and the best configuration's {found.winner_score:.4g}."
        )
    return [(configuration_of(table, row), row["__weight"]) for row in found.members.iter_rows(named=True)]


def _fitted(training: Training, members: Members, rows: Rows | None = None) -> tuple[Any, Any]:
    """The model, and the features of the rows to score."""
    models, held = zip(*(training.fit(member, rows) for member, _ in members), strict=True)
    y = training.dataset.y if rows is None else training.dataset.y[rows[0]]
    return combined(models, [weight for _, weight in members], y), held[0]


def _apart(training: Training, dataset: Dataset, scored: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The other rows that may train a model for `scored`, and the scored rows' units: their groups and copies."""
    task = training.table.metadata.facts(training.table.datasets[0]).task
    copies = find_copies(dataset, is_classes=task == "classification" and dataset.y.ndim == 1)
    train = may_train(np.setdiff1d(np.arange(len(dataset)), scored), scored, copies, dataset.groups)
    return train, copies[scored] if dataset.groups is None else joined(dataset.groups[scored], copies[scored])


def _warn_of_ties(count: int) -> None:
    if count:
        logger.warning(
            f"{count:,} examples are left out of training, as copies of scored examples or of their groups."
        )


def _on_test_rows(training: Training, members: Members) -> pl.DataFrame:
    table, dataset = training.table, training.dataset
    test = stored_splits(table.metadata, dataset, table.datasets[0]).test
    if not len(test) or not dataset.has_target:
        raise PipequantError(
            "No labelled test rows were set aside in this data. To score a test set that lies apart, run: "
            "pipequant predict TABLE DATA TEST_DATA --score"
        )
    train, units = _apart(training, dataset, test)
    _warn_of_ties(len(dataset) - len(test) - len(train))
    model, X = _fitted(training, members, (train, test))
    weights = None if dataset.weights is None else dataset.weights[test]
    return _scored(training, model, X, dataset.y[test], units, weights)


def _apart_from_new(training: Training, new: Dataset) -> tuple[np.ndarray, np.ndarray]:
    both = with_test_set(training.dataset, new)
    return _apart(training, both, np.arange(len(training.dataset), len(both)))


def _on_new_rows(training: Training, members: Members, new: Dataset) -> pl.DataFrame:
    train, units = _apart_from_new(training, new)
    tied = np.setdiff1d(np.arange(len(training.dataset)), train)
    _warn_of_ties(len(tied))
    model, _ = _fitted(training, members, (train, tied) if len(tied) else None)
    return _scored(training, model, new.X, new.y, units, new.weights)


def _mention_score(training: Training, model: Any, new: Dataset) -> None:
    """`model` was fitted on all of the data, so it has a fair score only if none of that is tied to the new rows."""
    with suppress(PipequantError):
        train, units = _apart_from_new(training, new)
        if len(train) == len(training.dataset):
            scores = as_lines(_scored(training, model, new.X, new.y, units, new.weights))
            note(f"The new data has labels. Its score, which --score gives alone:\n{scores}")
            return
    note(
        "The new data has labels, but shares copies or groups with the training data. --score fits without those."
    )


def _only(new: Any) -> Any:
    if not isinstance(new, list):
        return new
    if len(new) != 1:
        raise PipequantError(
            "A score takes one file or folder with labels, or (X, y) in Python. Pass just that."
        )
    return new[0]


def _with_labels(new: Any, like: Dataset) -> Dataset | None:
    """The new data, if it has the target's column, or folders that are named after classes."""
    with suppress(PipequantError):
        one = _only(new)
        if not (hasattr(one, "columns") or (isinstance(one, str | os.PathLike) and os.path.exists(one))):
            return None
        source = sources.Source(one)
        if like.has_target and (source.files or like.target is not None):
            labelled = read_like(source, like, labelled=True)
            return labelled if not source.files or np.isin(labelled.y, like.y).any() else None
    return None


def _predicted(model: Any, X: Any, like: Dataset) -> Predicted:
    with explained("Predicting"):
        return predictions_of(model, Inputs(None, like.y, {VALIDATION: X}, 0), 0.0)


def _scored(
    training: Training, model: Any, X: Any, y: np.ndarray, units: np.ndarray, weights: np.ndarray | None
) -> pl.DataFrame:
    predicted, count = _predicted(model, X, training.dataset), len(y)
    labels = np.concatenate([y, training.dataset.y])  # the classes are those of both
    examples = Examples(
        [""] * len(labels),
        labels,
        predicted.classes is not None,
        [np.arange(count)],
        np.arange(0),
        units=np.resize(units, len(labels)),
        weights=None if weights is None else np.resize(weights, len(labels)),
    )
    return final_score(training.table, examples, outputs_of(predicted, ["validation"]))


def _listed(model: Any, X: Any, names: list[str], like: Dataset) -> pl.DataFrame:
    """With several targets, each one's name or number follows `prediction` and `probability`."""
    predicted = _predicted(model, X, like)
    if not predicted.covers(VALIDATION):  # a clusterer or a detector of outliers
        with explained("Predicting"):
            return pl.DataFrame({"name": names, "prediction": model.predict(X)})
    values, classes = predicted.values.get(VALIDATION), predicted.classes
    labels = (
        np.asarray(values if classes is None else predicted.labels_of(VALIDATION)).reshape(len(names), -1).T
    )
    suffixes = (
        [f"_{target}" for target in like.recipe.targets or range(len(labels))] if len(labels) > 1 else [""]
    )
    columns: dict[str, Any] = {"name": names}
    columns |= {f"prediction{suffix}": each.tolist() for suffix, each in zip(suffixes, labels, strict=True)}
    if classes is not None and values is not None and hasattr(model, "predict_proba"):
        by_target = zip(classes, values, strict=True) if isinstance(classes, list) else [(classes, values)]
        for suffix, (own, probabilities) in zip(suffixes, by_target, strict=True):
            columns |= {
                f"probability{suffix}_{name}": each for name, each in zip(own, probabilities.T, strict=True)
            }
    return pl.DataFrame(columns)
