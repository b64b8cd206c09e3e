"""Takes the best configuration or an ensemble out of a table as a fitted model, predicts with it and scores it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import cloudpickle
import numpy as np
import polars as pl
from sklearn.model_selection import FixedThresholdClassifier

from pipequant.analysis.predictions.ensemble import select_ensemble
from pipequant.analysis.predictions.final_score import as_lines, final_score
from pipequant.analysis.predictions.selection import Named, best_row, configuration_of, matching
from pipequant.analysis.predictions.threshold import Goal, Threshold, choose_threshold
from pipequant.analysis.winners import best_sentences
from pipequant.data import sources
from pipequant.data.columns import Sheet
from pipequant.data.copies.finding import find_copies
from pipequant.data.copies.neighbors import joined
from pipequant.data.dataset import Dataset
from pipequant.data.leaks import NUMBERS_THE_ROWS
from pipequant.data.new_rows import load_unlabelled, read_like, with_test_set
from pipequant.data.splits import may_train, stored_splits
from pipequant.errors import PipequantError, unknown
from pipequant.evaluators.sklearn.answers import Answers, answers_of
from pipequant.evaluators.sklearn.refit.ensembles import combined
from pipequant.evaluators.sklearn.refit.training import Rows, Training, explained, with_data
from pipequant.features.preparation import for_raw_rows
from pipequant.notes import logger, note
from pipequant.opening import Source, open_table
from pipequant.table.predictions.examples import Examples
from pipequant.table.reading import TableOptions
from pipequant.table.table import Table
from pipequant.table.writing import check_output, replacing


class FitOptions(TableOptions, total=False):
    """The keywords of `best` and `predict`."""

    ensemble: bool
    configuration: Named
    threshold: Goal | None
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
    threshold      Of two classes, decide by the threshold that does best on the stored predictions: for a metric
                   such as "f1", or for the cost of missing each class, as in {"no": 1, "yes": 5}.
    pipeline       Needed if the table was filled by your own code.

    `sample_weight` and `fit_params` are those of the grid. Columns that the grid was told of are remembered.
    """
    winner = _prepared(table, data, y, options)
    return winner.for_raw_rows(winner.fit()[0])


def predict(
    table: Source,
    data: Any,
    new: Any = None,
    *,
    y: Any = None,
    score: bool = False,
    id_column: str | None = None,
    save: str | os.PathLike[str] | None = None,
    force: bool = False,
    **options: Unpack[FitOptions],
) -> pl.DataFrame:
    """Fit as `best` does, then label `new`: files, folders, or rows, texts or images in memory.

    Labels that are no column of `data` go in `y=`.
    One row each: `name`, `prediction` and, for a classifier, `probability_<class>`. After `name` comes the new
    rows' `id_column`, by default any that the grid left out for numbering the rows.

    Without `new`, fit on all but the table's test rows and return the final score on those: one row per `metric`
    and `class`, with its `score` and a 95% interval from `low` to `high`. With `score`, return the same for `new`,
    which then has labels: in a column, as folders, or as `(X, y)`. No model is scored on a copy of a row that it
    was trained on, or on its groups.

    `save` names a file for what `best` returns, as a pickle. `force` replaces one that exists.
    """
    if save:
        check_output(save, force=force, inputs=[table, data, *(new if isinstance(new, list) else [new])])
    winner, models = _prepared(table, data, y, options), None
    dataset = winner.training.dataset
    if new is None:
        found = _on_test_rows(winner)
    elif score:
        found = _on_new_rows(winner, read_like(sources.Source(_only(new)), dataset, labelled=True))
    else:
        X, names, sheets = load_unlabelled(new, winner.as_read)
        ids = _ids(sheets, id_column, dataset)
        models, _ = winner.fit()
        model = winner.joined(models)
        if labelled := _with_labels(new, dataset):
            _mention_score(winner.training, model, labelled)
        found = pl.DataFrame({"name": names} | ids | _listed(model, X, dataset))
    if save:
        with replacing(Path(save).expanduser()) as scratch:
            scratch.write_bytes(cloudpickle.dumps(winner.for_raw_rows(models or winner.fit()[0])))
        note(f"Saved the model, fitted on all of the data, in {save}.")
    return found


@dataclass(frozen=True)
class _Winner:
    """What to fit: one configuration or the members of an ensemble, each with its `__weight`."""

    training: Training
    as_read: Dataset
    members: pl.DataFrame
    threshold: Threshold | None

    def fit(self, rows: Rows | None = None) -> tuple[Sequence[Any], Any]:
        """The members' models, and the features of the rows to score."""
        configurations = [configuration_of(self.training.table, row) for row in self.members.to_dicts()]
        models, held = zip(*(self.training.fit(member, rows) for member in configurations), strict=True)
        return models, held[0]

    def joined(self, models: Sequence[Any]) -> Any:
        model = combined(models, self.members["__weight"].to_list(), self.training.dataset.y)
        if self.threshold is None:
            return model
        decider = FixedThresholdClassifier(
            model, threshold=self.threshold.threshold, response_method="predict_proba"
        )
        decider.estimator_ = model
        return decider

    def for_raw_rows(self, models: Sequence[Any]) -> Any:
        return self.joined([for_raw_rows(model, self.as_read) for model in models])


def _prepared(table: Source, data: Any, y: Any, options: FitOptions) -> _Winner:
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
    members, threshold = _members(opened, options.get("configuration"), options.get("ensemble", False)), None
    if (goal := options.get("threshold")) is not None:
        threshold = choose_threshold(opened, members, goal)
        note(str(threshold))
    training = Training.checked(opened, dataset, options.get("fit_params"), options.get("pipeline"))
    return _Winner(training, dataset, members, threshold)


def _members(table: Table, named: Named, ensemble: bool) -> pl.DataFrame:
    if not ensemble:
        return best_row(table, named).with_columns(__weight=1.0)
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
    return found.members


def _ids(sheets: Sequence[Sheet], named: str | None, like: Dataset) -> dict[str, pl.Series]:
    """Their cells as they were written."""
    if named and not (sheets and all(sheet.has(named) for sheet in sheets)):
        raise PipequantError(
            f"The new rows have no column {named!r} to carry through. Name one that they have."
        )
    numbering = [name for name, why in like.recipe.left_out.items() if why == NUMBERS_THE_ROWS]
    ids = {}
    for name in [named] if named else numbering:
        if sheets and all(sheet.has(name) for sheet in sheets):
            is_taken = name == "name" or name.startswith(("prediction", "probability"))
            parts = [pl.from_pandas(sheet.column(name)).to_frame("id") for sheet in sheets]
            ids[f"{name}_" if is_taken else name] = pl.concat(parts, how="vertical_relaxed")["id"]
    return ids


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


def _on_test_rows(winner: _Winner) -> pl.DataFrame:
    training = winner.training
    table, dataset = training.table, training.dataset
    test = stored_splits(table.metadata, dataset, table.datasets[0]).test
    if not len(test) or not dataset.has_target:
        raise PipequantError(
            "No labelled test rows were set aside in this data. To score a test set that lies apart, run: "
            "pipequant predict TABLE DATA TEST_DATA --score"
        )
    train, units = _apart(training, dataset, test)
    _warn_of_ties(len(dataset) - len(test) - len(train))
    models, X = winner.fit((train, test))
    weights = None if dataset.weights is None else dataset.weights[test]
    return _scored(training, winner.joined(models), X, dataset.y[test], units, weights)


def _apart_from_new(training: Training, new: Dataset) -> tuple[np.ndarray, np.ndarray]:
    both = with_test_set(training.dataset, new)
    return _apart(training, both, np.arange(len(training.dataset), len(both)))


def _on_new_rows(winner: _Winner, new: Dataset) -> pl.DataFrame:
    training = winner.training
    train, units = _apart_from_new(training, new)
    tied = np.setdiff1d(np.arange(len(training.dataset)), train)
    _warn_of_ties(len(tied))
    models, _ = winner.fit((train, tied) if len(tied) else None)
    return _scored(training, winner.joined(models), new.X, new.y, units, new.weights)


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


def _predicted(model: Any, X: Any, like: Dataset) -> Answers | None:
    with explained("Predicting"):
        return answers_of(model, X, like.y)


def _scored(
    training: Training, model: Any, X: Any, y: np.ndarray, units: np.ndarray, weights: np.ndarray | None
) -> pl.DataFrame:
    predicted, count = _predicted(model, X, training.dataset), len(y)
    if predicted is None:
        raise PipequantError("Only a classifier or a regressor has a final score.")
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
    return final_score(training.table, examples, predicted.outputs("validation"))


def _listed(model: Any, X: Any, like: Dataset) -> dict[str, Any]:
    """With several targets, each one's name or number follows `prediction` and `probability`."""
    predicted = _predicted(model, X, like)
    if predicted is None:  # a clusterer or a detector of outliers
        with explained("Predicting"):
            return {"prediction": model.predict(X)}
    values, classes = predicted.values, predicted.classes
    labels = predicted.of("predict")
    labels = labels.reshape(len(labels), -1).T
    suffixes = (
        [f"_{target}" for target in like.recipe.targets or range(len(labels))] if len(labels) > 1 else [""]
    )
    columns = {f"prediction{suffix}": own.tolist() for suffix, own in zip(suffixes, labels, strict=True)}
    if classes is not None and values is not None and hasattr(model, "predict_proba"):
        by_target = zip(classes, values, strict=True) if isinstance(classes, list) else [(classes, values)]
        for suffix, (own, probabilities) in zip(suffixes, by_target, strict=True):
            columns |= {
                f"probability{suffix}_{name}": each for name, each in zip(own, probabilities.T, strict=True)
            }
    return columns
