"""Fits a table's configurations again, on its data and as its grid did."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from pipequant.data.datasets import Dataset, load_dataset
from pipequant.data.splits import Splits, stored_splits
from pipequant.errors import PipequantError
from pipequant.evaluators.sklearn.arguments import WEIGHT, FitArguments
from pipequant.evaluators.sklearn.definitions.definition import links
from pipequant.evaluators.sklearn.definitions.pipeline import Pipeline as Definitions
from pipequant.evaluators.sklearn.folds import VALIDATION, Fold, Subset
from pipequant.evaluators.sklearn.loading import for_task
from pipequant.evaluators.sklearn.refit.stored_pipeline import pipeline_for
from pipequant.notes import note
from pipequant.opening import open_table
from pipequant.space import Configuration
from pipequant.table.database import quoted
from pipequant.table.table import Table

Rows = tuple[np.ndarray, np.ndarray]
"""Rows to train on, and rows to score."""


@dataclass(frozen=True)
class Training:
    """A table of one dataset, and all that it takes to fit its configurations."""

    table: Table
    dataset: Dataset
    arguments: FitArguments
    pipeline: Any

    @classmethod
    def of(cls, table: Table, data: Any, y: Any, options: Mapping[str, Any]) -> Training:
        """The data is read as the grid read it, and the table narrowed to it. `options` are keywords of `best`."""
        if "functions" in table.metadata.pipeline:
            raise PipequantError(
                "A pipeline of functions has no model to fit, and takes no data. `compare` ranks its configurations."
            )
        stored = {name: table.metadata.facts(name) for name in table.datasets}
        labelled = any(facts.task != "unsupervised" for facts in stored.values())
        reading = {name: options.get(name) for name in ("target", "groups", "sample_weight")}
        dataset = load_dataset(data, y, **reading, labelled=labelled, stored=stored, remembered=True)
        names = [name for name, facts in stored.items() if dataset.matches(facts.fingerprint)]
        name = dataset.name if dataset.name in names or not names else names[0]
        if name in stored and len(stored) > 1:
            table = open_table(table, dataset=name)
        facts = table.metadata.facts(table.datasets[0])
        arguments = FitArguments(dataset.weights, options.get("fit_params"))
        if lacking := min(set(facts.fit_arguments) - arguments.named.keys(), default=None):
            how = "sample_weight=" if lacking == WEIGHT else f"fit_params={{{lacking!r}: ...}}"
            raise PipequantError(
                f"The grid fitted its models with {lacking}. Pass it here too, as {how} in Python."
            )
        if facts.fingerprint and not dataset.matches(facts.fingerprint):
            note("The data or its groups differ from what filled the table, whose scores may not hold.")
        return cls(table, for_task(dataset, facts.task or ""), arguments, options.get("pipeline"))

    @property
    def seed(self) -> int:
        return self.table.metadata.seed or 0

    @property
    def splits(self) -> Splits:
        return stored_splits(self.table.metadata, self.dataset, self.table.datasets[0])

    def pipeline_for(self, configuration: Configuration) -> Definitions:
        return pipeline_for(self.table, configuration, self.dataset, self.pipeline)

    def fit(self, configuration: Configuration, rows: Rows | None = None) -> tuple[Pipeline, Any]:
        """The model, fitted on all rows or on the first of `rows`, and the features of the second as it takes them."""
        pipeline = self.pipeline_for(configuration)
        dataset, seed = for_task(self.dataset, pipeline.task), self.seed
        data, held = Subset(dataset.X, dataset.given_y, self.arguments), None
        if rows is not None:
            fold = Fold.cut(data, rows[0], {VALIDATION: rows[1]})
            built = (pipeline.build_step(step, configuration, seed) for step in self.table.steps)
            fold = fold.seen_by(next(link for step in built for link in links(step)))
            data, held = fold.train, fold.scored[VALIDATION].X
        calibrated = self._was_calibrated(configuration)
        with explained("Fitting"):
            return pipeline.fit(configuration, data.X, data.y, seed, data.arguments, calibrated), held

    def _was_calibrated(self, configuration: Configuration) -> bool:
        """A grid gives a classifier probabilities only if a score needs them, and else leaves its loss NULL."""
        if "loss" not in self.table.columns:
            return True
        last = self.table.steps[-1]
        query = f"SELECT count(loss) FROM results WHERE {quoted(last)} = $learner"
        return bool(self.table.query(query, learner=configuration[last]).item())


@contextmanager
def explained(doing: str) -> Iterator[None]:
    try:
        yield
    except PipequantError:
        raise
    except Exception as problem:  # an estimator may raise anything
        reason = str(problem).strip().partition("\n")[0]
        raise PipequantError(
            f"{doing} failed with {type(problem).__name__}: {reason} Check that the data is like that of the table."
        ) from problem
