"""Stores outcomes, and keeps a table, its predictions and its texts in step."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from pipequant.run.backlog import StoredFolds
from pipequant.run.evaluator import Evaluator, Outcome
from pipequant.run.journal import REPLACES, Entry, JournaledTable
from pipequant.run.layout import as_entry, fold_numbers, new_columns, result_columns, table_schema
from pipequant.table.outputs import Texts, failure_kind
from pipequant.table.predictions.store import ROW, Store
from pipequant.table.predictions.writer import PredictionWriter


class Recorder:
    """A stored row that lacks its predictions or a required score is `incomplete`.

    It stays until it has been computed again without failing.
    """

    def __init__(
        self,
        table: JournaledTable,
        evaluator: Evaluator,
        folds: Mapping[str, int | None],
        store: Store,
        budget: float,
    ) -> None:
        self._table, self._evaluator, self._folds, self._store = table, evaluator, folds, store
        self._budget = budget
        self._examples = {name: found for name in folds if budget and (found := evaluator.examples(name))}
        self._writer: PredictionWriter | None = None
        self._outputs, self._failures = Texts(store, "outputs"), Texts(store, "failures")
        self._messages = {row[:3]: row[3] for row in self._failures.read().collect().iter_rows()}
        lacking = self._find_incomplete()
        self.incomplete = set(lacking.rows())
        rows = {name: table.rows().filter(pl.col("dataset") == name) for name in folds}
        self._numbers = {name: fold_numbers(rows[name]) for name in folds}
        self.complete = {
            name: StoredFolds(rows[name].join(lacking.lazy(), ROW, how="anti"), not self.has_folds(name))
            for name in folds
        }

    def has_folds(self, dataset: str) -> bool:
        """Whether a configuration's folds are computed apart. If not, one outcome has all its rows."""
        return bool(self._folds[dataset]) and not self._table.metadata.facts(dataset).seeds

    def add(self, dataset: str, key: str, fold: int, outcome: Outcome) -> None:
        entry = as_entry(dataset, key, fold, outcome, self._numbers[dataset], "cost" in self._table.schema)
        self._make_room(entry, is_spent="cost" not in outcome.columns)
        if message := entry.get("failure"):
            self._messages[dataset, key, fold] = message
            entry["failure"] = failure_kind(message, self._evaluator.space.step_names)
            if self._budget:
                self._failures.add(dataset, key, fold, message=[message])
        if outcome.outputs and self._budget:
            self._outputs.add(
                dataset, key, fold, step=list(outcome.outputs), output=list(outcome.outputs.values())
            )
        if outcome.predictions and dataset in self._examples:
            self._started().add(entry, outcome.predictions)
        if (dataset, key, fold) not in self.incomplete:
            self._table.add(entry)
        elif not message:
            self._table.add(entry | {REPLACES: True})
        self.complete[dataset].add(key, fold)
        self.complete[dataset].is_whole = not self.has_folds(dataset)

    def with_messages(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows with the whole text in `failure`, for the terminal."""
        texts = [
            row[3] and self._messages.get(row[:3], row[3]) for row in rows.select(*ROW, "failure").rows()
        ]
        return rows.with_columns(failure=pl.Series(texts, dtype=pl.String))

    def merge_texts(self) -> None:
        """Make the texts readable, and delete those of rows that the table no longer has."""
        self._outputs.merge(self._table.rows())
        self._failures.merge(self._table.rows().filter(pl.col("failure").is_not_null()))

    def flush(self) -> None:
        """Make the predictions readable, and delete those of rows that the table no longer has."""
        self.merge_texts()
        if self._writer and self.incomplete:
            self._writer.keep(self._table.rows())
        if self._writer or self._store.folder.exists():
            self._started().flush()
            if not any(self._store.files("predictions")) and self._store.dropped().is_empty():
                self._store.remove()
                self._writer = None

    def _started(self) -> PredictionWriter:
        if self._writer is None:
            self._writer = PredictionWriter(self._store, self._budget)
            self._writer.start(self._table.metadata, self._table.rows(), self._examples)
        return self._writer

    def _find_incomplete(self) -> pl.DataFrame:
        rows = self._table.rows().filter(
            pl.col("dataset").is_in(list(self._folds)), pl.col("failure").is_null()
        )
        found = [rows.clear(), *(rows.filter(pl.col(name).is_null()) for name in self._evaluator.required())]
        if self._examples:
            predicting = rows.filter(pl.col("dataset").is_in(list(self._examples)))
            found.append(self._store.lacking(self._table.metadata, predicting, self._budget))
        return pl.concat(found).select(ROW).collect()

    def _make_room(self, entry: Entry, is_spent: bool) -> None:
        """Add the entry's new columns to the table. If `cost` is what was spent, earlier rows were free."""
        if added := new_columns(entry, self._table.schema):
            before, results = self._table.metadata, result_columns(self._table.schema) | added
            schema = table_schema(self._evaluator.space, results)
            rows = self._table.rows().with_columns(
                pl.lit(None, kind).alias(name) for name, kind in added.items()
            )
            if "cost" in added and is_spent:
                rows = rows.with_columns(cost=pl.when(pl.col("failure").is_null()).then(0.0))
            now = self._evaluator.describe(list(results))
            now = replace(
                now, origin=before.origin, versions=before.versions, datasets=before.datasets | now.datasets
            )
            self._table.restate(now, rows.select(schema.names()))
