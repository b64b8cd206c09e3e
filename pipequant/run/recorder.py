"""Stores outcomes, and keeps a table, its predictions and its texts in step."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from pipequant.notes import note
from pipequant.run.backlog import StoredFolds
from pipequant.run.evaluator import Evaluator, Outcome
from pipequant.run.journal import Entry, JournaledTable
from pipequant.run.layout import as_entry, fold_numbers, new_columns, result_columns, table_schema
from pipequant.run.verifying import agree, comparable_scores
from pipequant.table.outputs import Texts, failure_kind
from pipequant.table.predictions.store import ROW, Store
from pipequant.table.predictions.writer import PredictionWriter


class Recorder:
    """A stored row is incomplete if it lacks its predictions or a required score.

    When it is computed again and its scores agree, it stays as it is and gains the predictions.
    Otherwise the new row takes its place, so that predictions never belong to other scores.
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
        self._replacements: list[Entry] = []
        self._disagreeing = 0
        self.incomplete = self._find_incomplete()
        self._places = {row: place for place, row in enumerate(self.incomplete.select(ROW).iter_rows())}
        rows = {name: table.rows().filter(pl.col("dataset") == name) for name in folds}
        self._numbers = {name: fold_numbers(rows[name]) for name in folds}
        self.complete = {
            name: StoredFolds(
                rows[name].join(self.incomplete.lazy(), ROW, how="anti"), not self.has_folds(name)
            )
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
        place = self._places.pop((dataset, key, fold), None)
        if place is None:
            self._add_predictions(entry, outcome)
            self._table.add(entry)
        elif not message:
            self._add_predictions(self._kept_of(self.incomplete.row(place, named=True), entry), outcome)
        self.complete[dataset].add(key, fold)
        self.complete[dataset].is_whole = not self.has_folds(dataset)

    def with_messages(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows with the whole text in `failure`, for the terminal."""
        texts = [
            row[3] and self._messages.get(row[:3], row[3]) for row in rows.select(*ROW, "failure").rows()
        ]
        return rows.with_columns(failure=pl.Series(texts, dtype=pl.String))

    def replace_rows(self) -> None:
        """Put the rows that were computed again in place of the stored ones, all in one step."""
        if self._replacements:
            new, self._replacements = pl.LazyFrame(self._replacements, self._table.schema, strict=False), []
            kept = self._table.rows().join(new, ROW, how="anti", maintain_order="left")
            self._table.restate(self._table.metadata, pl.concat([kept, new]))
            self._table.save()
            if self._writer:
                self._writer.keep(self._table.rows())

    def merge_texts(self) -> None:
        """Make the texts readable, and delete those of rows that the table no longer has."""
        self._outputs.merge(self._table.rows())
        self._failures.merge(self._table.rows().filter(pl.col("failure").is_not_null()))

    def flush(self) -> None:
        """Make the predictions readable, and delete those of rows that the table no longer has."""
        if self._disagreeing:
            note(
                f"{self._disagreeing:,} stored rows gave other scores when computed again, and were replaced."
            )
            self._disagreeing = 0
        self.merge_texts()
        if self._writer or self._store.folder.exists():
            self._started().flush()
            if not any(self._store.files("predictions")) and self._store.dropped().is_empty():
                self._store.remove()
                self._writer = None

    def _kept_of(self, before: Entry, now: Entry) -> Entry:
        scores = [
            name
            for name in comparable_scores(self._table.schema, self._evaluator)
            if now.get(name) is not None
        ]
        old = [before.get(name) for name in scores]
        if None not in old and agree(old, [now[name] for name in scores]):
            return before
        self._replacements.append(now)
        self._disagreeing += None not in old
        return now

    def _add_predictions(self, entry: Entry, outcome: Outcome) -> None:
        if outcome.predictions and entry["dataset"] in self._examples:
            self._started().add(entry, outcome.predictions)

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
        return pl.concat(found).unique(ROW).collect()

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
