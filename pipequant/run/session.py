"""A run: an evaluator, its workers, and the table that they fill."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

import polars as pl

from pipequant.errors import PipequantError, unknown
from pipequant.run import provenance
from pipequant.run.backlog import Backlog, StoredFolds
from pipequant.run.batches import run_stage
from pipequant.run.evaluator import Evaluator, Stage
from pipequant.run.journal import Entry, JournaledTable, count, locked
from pipequant.run.layout import FoldNumbers, as_entry, new_columns, result_columns, table_schema
from pipequant.run.provenance import evaluated, is_resumable, with_origin, with_versions
from pipequant.run.resume import carry_over, merged
from pipequant.run.settings import PipelineOptions
from pipequant.space import Configuration, configuration_id
from pipequant.table.metadata import Metadata
from pipequant.table.reading import open_file, open_frame
from pipequant.table.table import Table
from pipequant.table.writing import check_output
from pipequant.workers.jobs import Workers
from pipequant.workers.local import LocalWorkers


class Session:
    """A context manager. Rows that the table at `out` already holds are never computed again."""

    def __init__(
        self,
        evaluator: Evaluator,
        options: PipelineOptions,
        searcher: str | None = None,
        read_only: bool = False,
    ) -> None:
        """`options` have been `checked`. Without a `searcher`, the table is a grid's."""
        self.evaluator, self.options, self.space = evaluator, options, evaluator.space
        self.computed = 0
        """How many outcomes this session has added."""
        self._searcher, self._read_only = searcher, read_only
        with ExitStack() as stack:
            self.workers = stack.enter_context(self._start_workers())
            self._table = self._open(stack)
            self._versions = provenance.versions()
            stored = self._resumed()
            self._folds = evaluator.load(stored)
            self._continue(stored)
            self._stored = {name: self._stored_folds(name) for name in self._folds}
            self._numbers = {name: FoldNumbers(self.rows(name)) for name in self._folds}
            self._cleanup = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, problem: type[BaseException] | None, *_: object) -> None:
        with self._cleanup:
            if problem is None and not self._read_only:
                self.finish()
                if self.options.get("out") and count(self.rows()):
                    self._table.save()
            elif self.computed:
                with suppress(PipequantError):  # the journal has the rows
                    self._table.save()

    @property
    def datasets(self) -> list[str]:
        return list(self._folds)

    @property
    def metadata(self) -> Metadata:
        assert self._table.metadata
        return self._table.metadata

    def folds(self, dataset: str) -> int:
        """How many calls a configuration takes: 1 if a call gives all its folds at once."""
        if dataset not in self._folds:
            raise unknown("dataset", dataset, self._folds)
        return self._folds[dataset] or 1

    def rows(self, dataset: str | None = None) -> pl.LazyFrame:
        """Every row of the table so far, those of earlier runs too."""
        rows = self._table.rows()
        return rows if dataset is None else rows.filter(pl.col("dataset") == dataset)

    def evaluate(
        self, configurations: Iterable[Configuration], dataset: str, folds: Iterable[int] | None = None
    ) -> pl.DataFrame:
        """The rows of these configurations, in the order asked and by fold. By default, of all folds."""
        asked = [self.space.configuration(each) for each in configurations]
        keys = list(map(configuration_id, asked))
        every = range(self.folds(dataset))
        numbers = list(every) if folds is None else sorted(set(folds))
        if not set(numbers) <= set(every):
            raise PipequantError(f"{dataset} has folds 0 to {every[-1]}. Ask for those, not {numbers}.")
        self.fill(self.backlog(dict(zip(keys, asked, strict=True)).values, dataset, numbers))
        rows = self.rows(dataset).filter(pl.col("configuration").is_in(keys))
        if self._folds[dataset]:
            rows = rows.filter(pl.col("fold").is_in(numbers))
        wanted = pl.LazyFrame({"configuration": keys}, {"configuration": pl.String})
        found = wanted.join(
            rows.sort("fold", maintain_order=True), "configuration", maintain_order="left_right"
        )
        return found.select(self._table.schema.names()).collect()

    def backlog(
        self, configurations: Callable[[], Iterable[Configuration]], dataset: str, folds: Sequence[int]
    ) -> Backlog:
        """What the table lacks of these. `configurations` is called for each pass over them."""
        return Backlog(dataset, configurations, folds, self._stored[dataset], dry_run=self._read_only)

    def fill(self, backlog: Backlog) -> None:
        """Compute and store a backlog."""
        for stage in self.evaluator.plan(backlog, self.workers) if backlog else ():
            self.run(stage, backlog.dataset)

    def run(self, stage: Stage, dataset: str, on_outcome: Callable[[], object] = lambda: None) -> None:
        """Compute and store one stage of a plan."""
        if self.metadata.versions != self._versions:
            self._table.restate(with_versions(self.metadata, self._versions))
        with closing(run_stage(stage, self.workers)) as outcomes:
            for key, fold, outcome in outcomes:
                entry = as_entry(dataset, key, fold, outcome, self._numbers[dataset])
                self._make_room(entry)
                self.computed += 1
                self._table.add(entry)
                self._stored[dataset].add(key, fold)
                on_outcome()

    def finish(self) -> None:
        """Mark the run as ended, which leaving the block without an error also does."""
        self._table.restate(with_origin(self.metadata, replacing=False))

    def table(self) -> Table:
        """The table as it stands: saved at `out`, or else in memory."""
        if out := self.options.get("out"):
            self._table.save()
            table = open_file(Path(out).expanduser())
        else:
            table = open_frame(self._table.ordered().collect(), self.metadata)
        table.live_pipeline = self.evaluator.pipeline
        return table

    def _start_workers(self) -> Workers:
        if (scheduler := self.options.get("scheduler")) is None:
            return LocalWorkers(self.options["jobs"] or 1, self.options.get("timeout"))
        from pipequant.workers.cluster import ClusterWorkers

        return ClusterWorkers(scheduler, self.options.get("timeout"))

    def _open(self, stack: ExitStack) -> JournaledTable:
        out = self.options.get("out") or Path(stack.enter_context(tempfile.TemporaryDirectory()), "table")
        path = Path(out).expanduser()
        path = path.resolve() if path.is_symlink() else path
        check_output(path, force=True)
        if not self._read_only:
            stack.enter_context(locked(path))
        table = JournaledTable(path)
        if not is_resumable(table.metadata):
            check_output(path, force=bool(self.options.get("force")))
        return table

    def _resumed(self) -> Metadata | None:
        """The metadata of the stored table, unless that is to be replaced."""
        old = self._table.metadata
        if old and is_resumable(old) and (not self.options.get("force") or evaluated(old).replacing):
            return old
        return None

    def _describe(self, columns: Iterable[str]) -> Metadata:
        metadata = replace(self.evaluator.describe(list(columns)), versions=self._versions)
        return with_origin(metadata, searcher=self._searcher, replacing=bool(self.options.get("force")))

    def _continue(self, old: Metadata | None) -> None:
        """Take over what still holds of the stored table."""
        table = self._table
        known = dict.fromkeys(self.evaluator.columns(), pl.Float64)
        table_schema(self.space, known)
        carried = None
        if old:
            results = result_columns(table.schema) | known
            metadata, schema = self._describe(results), table_schema(self.space, results)
            prune = bool(self.options.get("force") or self.options.get("prune"))
            carried = carry_over(table, metadata, schema, self.evaluator, prune=prune)
        if not carried:
            table.restate(self._describe(known), pl.LazyFrame(schema=table_schema(self.space, known)))
        failed = pl.col("failure").is_not_null() & pl.col("dataset").is_in(self.datasets)
        if self.options.get("retry") and count(table.rows().filter(failed)):
            table.restate(self.metadata, table.rows().filter(~failed))

    def _stored_folds(self, dataset: str) -> StoredFolds:
        fold = pl.col("fold") if self._folds[dataset] else pl.lit(0)
        return StoredFolds(self.rows(dataset).select("configuration", fold=fold))

    def _make_room(self, entry: Entry) -> None:
        """Add the entry's new columns to the table."""
        if added := new_columns(entry, self._table.schema):
            schema = table_schema(self.space, result_columns(self._table.schema) | added)
            rows = self.rows().with_columns(pl.lit(None, kind).alias(name) for name, kind in added.items())
            metadata = merged(self.metadata, self._describe(result_columns(schema)))
            self._table.restate(metadata, rows.select(schema.names()))
