"""Takes the best configuration or an ensemble out of a table as a fitted model, predicts with it and scores it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import cloudpickle
import numpy as np
import polars as pl
from sklearn.model_selection import FixedThresholdClassifier

from pipequant.analysis.predictions.ensemble import select_ensemble
from pipequant.analysis.predictions.final_score import final_score
from pipequant.analysis.predictions.selection import Named, best_row, configuration_of
from pipequant.analysis.predictions.threshold import Goal, Threshold, choose_threshold
from pipequant.data import sources
from pipequant.data.columns import Sheet
from pipequant.data.copies.finding import find_copies
from pipequant.data.copies.neighbors import joined
from pipequant.data.dataset import Dataset
from pipequant.data.leaks import NUMBERS_THE_ROWS
from pipequant.data.new_rows import load_unlabelled, read_like, with_test_set
from pipequant.data.splits import may_train
from pipequant.errors import PipequantError, check_known
from pipequant.evaluators.sklearn.answers import answers_of
from pipequant.evaluators.sklearn.refit.ensembles import combined
from pipequant.evaluators.sklearn.refit.training import Rows, Training, explained
from pipequant.features.preparation import for_raw_rows
from pipequant.notes import logger, note
from pipequant.opening import Source, open_table
from pipequant.space import describe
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
    given = new if isinstance(new, list) else [new]
    if save:
        check_output(save, force=force, inputs=[table, data, *given])
    winner, models = _prepared(table, data, y, options), None
    dataset = winner.training.dataset
    if new is None:
        found = _final_score(winner, None)
    elif score:
        if len(given) != 1:
            raise PipequantError("A score takes one file or folder with labels, or (X, y). Pass just that.")
        found = _final_score(winner, read_like(sources.Source(given[0]), dataset, labelled=True))
    else:
        X, names, sheets = load_unlabelled(new, dataset)
        ids = _ids(sheets, id_column, dataset)
        models, _ = winner.fit()
        found = pl.DataFrame({"name": names} | ids | _listed(winner.joined(models), X, dataset))
    if save:
        with replacing(save) as scratch:
            scratch.write_bytes(cloudpickle.dumps(winner.for_raw_rows(models or winner.fit()[0])))
        note(f"Saved the model, fitted on all of the data, in {save}.")
    return found


@dataclass(frozen=True)
class _Winner:
    """What to fit: one configuration or the members of an ensemble, each with its `__weight`."""

    training: Training
    members: pl.DataFrame
    threshold: Threshold | None

    def fit(self, rows: Rows | None = None) -> tuple[Sequence[Any], Any]:
        """The members' models, and the features of the rows to score."""
        configurations = [configuration_of(self.training.table, row) for row in self.members.to_dicts()]
        names = "; ".join(describe(self.training.table.steps, member) for member in configurations)
        note(f"Fitting {names} on {len(rows[0] if rows else self.training.dataset):,} examples.")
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
        return self.joined([for_raw_rows(model, self.training.dataset) for model in models])


def _prepared(table: Source, data: Any, y: Any, options: FitOptions) -> _Winner:
    check_known("keyword", FitOptions.__annotations__, *options)
    opening: Any = {name: value for name, value in options.items() if name in TableOptions.__annotations__}
    training, threshold = Training.of(open_table(table, **opening), data, y, options), None
    members = _members(training.table, options.get("configuration"), options.get("ensemble", False))
    if (goal := options.get("threshold")) is not None:
        threshold = choose_threshold(training.table, members, goal)
        note(str(threshold))
    return _Winner(training, members, threshold)


def _members(table: Table, named: Named, ensemble: bool) -> pl.DataFrame:
    if not ensemble:
        return best_row(table, named).with_columns(__weight=1.0)
    if named:
        raise PipequantError("An ensemble picks its own members. Leave out it or the configuration.")
    found = select_ensemble(table)
    if not found.gain > 0:
        note("The best configuration stands alone: no ensemble beats it on examples that picked neither.")
    else:
        note(
            f"An ensemble of {len(found.members)} configurations. On examples that picked neither, its {found.metric} "
            f"is {found.ensemble_score:.4g}, and the best configuration's {found.winner_score:.4g}."
        )
    return found.members


def _ids(sheets: Sequence[Sheet], named: str | None, like: Dataset) -> dict[str, pl.Series]:
    """Their cells as they were written."""
    numbering = [name for name, why in like.recipe.left_out.items() if why == NUMBERS_THE_ROWS]
    ids = {}
    for name in [named] if named else numbering:
        if sheets and all(sheet.has(name) for sheet in sheets):
            is_taken = name == "name" or name.startswith(("prediction", "probability"))
            parts = [pl.from_pandas(sheet.column(name).to_frame("id")) for sheet in sheets]
            ids[f"{name}_" if is_taken else name] = pl.concat(parts, how="vertical_relaxed")["id"]
        elif named:
            raise PipequantError(f"The new rows have no column {named!r}. Name an id column that they have.")
    return ids


def _final_score(winner: _Winner, new: Dataset | None) -> pl.DataFrame:
    """On the new rows, or else on the table's test rows."""
    table, dataset = winner.training.table, winner.training.dataset
    both = dataset if new is None else with_test_set(dataset, new)
    scored = winner.training.splits.test if new is None else np.arange(len(dataset), len(both))
    if not len(scored) or not dataset.has_target:
        raise PipequantError(
            "No labelled test rows were set aside in this data. To score a test set that lies apart, run: "
            "pipequant predict TABLE DATA TEST_DATA --score"
        )
    is_classes = table.metadata.facts(table.datasets[0]).task == "classification"
    copies = find_copies(both, is_classes and both.y.ndim == 1)
    others = np.setdiff1d(np.arange(len(both)), scored)
    train = may_train(others, scored, copies, both.groups)
    if len(tied := np.setdiff1d(others, train)):
        logger.warning(
            f"{len(tied):,} examples are left out of training, as copies of scored examples or of their groups."
        )
    if new is None:
        models, X = winner.fit((train, scored))
    else:
        (models, _), X = winner.fit((train, tied) if len(tied) else None), new.X
    with explained("Predicting"):
        predicted = answers_of(winner.joined(models), X, dataset.y)
    if predicted is None:
        raise PipequantError("Only a classifier or a regressor has a final score.")
    order = np.concatenate([scored, others])  # the others are there for their classes
    units = copies[scored] if both.groups is None else joined(both.groups[scored], copies[scored])
    examples = Examples(
        [""] * len(both),
        both.y[order],
        predicted.classes is not None,
        [np.arange(len(scored))],
        np.arange(0),
        units=np.resize(units, len(both)),
        weights=None if both.weights is None else both.weights[order],
    )
    return final_score(table, examples, predicted.outputs("validation"))


def _listed(model: Any, X: Any, like: Dataset) -> dict[str, Any]:
    """With several targets, each one's name or number follows `prediction` and `probability`."""
    with explained("Predicting"):
        predicted = answers_of(model, X, like.y)
        if predicted is None:  # a clusterer or a detector of outliers
            return {"prediction": model.predict(X)}
    labels = predicted.of("predict").reshape(X.shape[0], -1).T
    targets = like.recipe.targets or range(len(labels))
    suffixes = [f"_{target}" for target in targets] if len(labels) > 1 else [""]
    columns = {f"prediction{suffix}": own.tolist() for suffix, own in zip(suffixes, labels, strict=True)}
    if predicted.classes is not None and hasattr(model, "predict_proba"):
        for suffix, own in zip(suffixes, predicted.by_target(), strict=True):
            names = [f"probability{suffix}_{label}" for label in own.classes]
            columns.update(zip(names, own.values.T, strict=True))
    return columns
