"""Stores outcomes, and keeps a table and its predictions in step."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from pipequant.notes import note
from pipequant.run.backlog import StoredFolds
from pipequant.run.evaluator import Evaluator, Outcome
from pipequant.run.journal import Entry, JournaledTable
from pipequant.run.layout import FoldNumbers, as_entry, new_columns, result_columns, table_schema
from pipequant.run.verifying import agree
from pipequant.table.predictions.store import ROW, Store
from pipequant.table.predictions.writer import PredictionWriter, refresh_examples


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
        self._table, self._evaluator, self._store, self._budget = table, evaluator, store, budget
        self._examples = {name: each for name in folds if budget and (each := evaluator.examples(name))}
        self._writer: PredictionWriter | None = None
        self._replacements: list[Entry] = []
        self._disagreeing = 0
        self._incomplete = self._find_incomplete(list(folds), evaluator.required())
        self._places = {row: place for place, row in enumerate(self._incomplete.select(ROW).iter_rows())}
        self.stored, self.complete, self._numbers = {}, {}, {}
        for name, count in folds.items():
            rows = table.rows().filter(pl.col("dataset") == name)
            keys = rows.select(
                "dataset", "configuration", fold=pl.col("fold") if count else pl.lit(0, pl.Int64)
            )
            self.stored[name] = self.complete[name] = StoredFolds(keys)
            if self._places:
                self.complete[name] = StoredFolds(keys.join(self._incomplete.lazy(), ROW, how="anti"))
            self._numbers[name] = FoldNumbers(rows)

    def add(self, dataset: str, key: str, fold: int, outcome: Outcome) -> None:
        entry = as_entry(dataset, key, fold, outcome, self._numbers[dataset])
        self._make_room(entry)
        place = self._places.pop((dataset, key, fold), None)
        if place is not None and not entry.get("failure"):
            before = self._incomplete.row(place, named=True)
            scores = [name for name in result_columns(self._table.schema) if entry.get(name) is not None]
            old = [before.get(name) for name in scores]
            if None not in old and agree(old, [entry[name] for name in scores]):
                entry = before
            else:
                self._replacements.append(entry)
                self._disagreeing += None not in old
        if outcome.predictions and dataset in self._examples:
            self._started().add(entry, outcome.predictions)
        if place is None:
            self._table.add(entry)
        self.stored[dataset].add(key, fold)
        self.complete[dataset].add(key, fold)

    def replace_rows(self) -> None:
        """Put the rows that were computed again in place of the stored ones, all in one step."""
        if self._replacements and self._table.metadata:
            new, self._replacements = pl.LazyFrame(self._replacements, self._table.schema, strict=False), []
            kept = self._table.rows().join(new, ROW, how="anti", maintain_order="left")
            self._table.restate(self._table.metadata, pl.concat([kept, new]))
            self._table.save()
            if self._writer:
                self._writer.keep(self._table.rows())

    def flush(self, tidy: bool = False) -> None:
        """Make the predictions readable. `tidy` also deletes those of rows that the table no longer has."""
        if self._disagreeing:
            note(
                f"{self._disagreeing:,} stored rows gave other scores when computed again, and were replaced."
            )
            self._disagreeing = 0
        if self._writer or (tidy and self._store.folder.exists()):
            self._started().flush()
            if not any(self._store.files("predictions")) and self._store.dropped().is_empty():
                self._store.remove()
                self._writer = None
        elif self._table.metadata:
            refresh_examples(self._store, self._table.metadata, self._examples)

    def _started(self) -> PredictionWriter:
        if self._writer is None:
            assert self._table.metadata
            self._writer = PredictionWriter(self._store, self._budget)
            self._writer.start(self._table.metadata, self._table.rows(), self._examples)
        return self._writer

    def _find_incomplete(self, datasets: list[str], required: Sequence[str]) -> pl.DataFrame:
        assert self._table.metadata
        rows = self._table.rows().filter(pl.col("dataset").is_in(datasets), pl.col("failure").is_null())
        found = [rows.clear()]
        if self._examples:
            predicting = rows.filter(pl.col("dataset").is_in(list(self._examples)))
            found.append(self._store.lacking(self._table.metadata, predicting, self._budget))
        found += [rows.filter(pl.col(name).is_null()) for name in required]
        return pl.concat(found).unique(ROW).collect()

    def _make_room(self, entry: Entry) -> None:
        """Add the entry's new columns to the table."""
        table = self._table
        if added := new_columns(entry, table.schema):
            assert table.metadata
            results = result_columns(table.schema) | added
            schema = table_schema(self._evaluator.space, results)
            rows = table.rows().with_columns(pl.lit(None, kind).alias(name) for name, kind in added.items())
            described = self._evaluator.describe(list(results))
            datasets = table.metadata.datasets | described.datasets
            metadata = replace(
                described, origin=table.metadata.origin, versions=table.metadata.versions, datasets=datasets
            )
            table.restate(metadata, rows.select(schema.names()))
