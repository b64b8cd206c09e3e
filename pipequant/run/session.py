"""A run: a pipeline, its data and workers, and the table that they fill."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, Self, Unpack

import polars as pl

from pipequant.data.datasets import Dataset
from pipequant.data.splits import Splits, make_splits
from pipequant.errors import PipequantError, unknown
from pipequant.evaluators.sklearn.definitions.pipeline import load_pipeline
from pipequant.evaluators.sklearn.scores import Scores
from pipequant.evaluators.sklearn.workload import EXTRACTIONS_HELD, Engine, Workload
from pipequant.features.preparation import check_suited
from pipequant.run.backlog import Backlog, chunks
from pipequant.run.journal import JournaledTable, count, locked
from pipequant.run.provenance import describe, evaluated, is_resumable, table_schema, with_versions
from pipequant.run.resume import StoredRows, carry_over, crossed
from pipequant.run.settings import RunOptions, checked, for_task, load_datasets
from pipequant.space import Configuration
from pipequant.table.metadata import Metadata
from pipequant.table.reading import open_file, open_frame
from pipequant.table.table import Table
from pipequant.table.writing import check_output
from pipequant.workers.jobs import Executor
from pipequant.workers.local import LocalExecutor

__all__ = ["RunOptions", "Session"]


class Session:
    """A context manager. Rows that the table at `out` already holds are never computed again."""

    def __init__(
        self,
        pipeline: Any,
        X: Any,
        y: Any = None,
        *,
        searcher: str | None = "search",
        read_only: bool = False,
        **options: Unpack[RunOptions],
    ) -> None:
        self.options = checked(options, pipeline)
        self.pipeline = load_pipeline(
            pipeline, param_grid=options.get("param_grid"), naive=options.get("naive")
        )
        if searcher is None:
            self.pipeline.check_grid()
        self.space = self.pipeline.space
        self.computed = 0
        """How many rows this session has added."""
        self._read_only = read_only
        seed, scores = self.options["seed"], Scores(self.pipeline.task, self.options.get("scoring"))
        with ExitStack() as stack:
            self.executor = stack.enter_context(closing(self._executor()))
            self._table = self._open(stack)
            data = self._split(load_datasets(X, y, self.options))
            if any(dataset.kind == "images" for dataset, _ in data):
                self.pipeline = self.pipeline.for_images()
            engine = Engine(self.pipeline, scores, seed, self.executor, self.options.get("timeout"))
            self._workloads = {dataset.name: Workload(engine, dataset, splits) for dataset, splits in data}
            metadata = describe(searcher, self.pipeline, scores, data, seed)
            self._versions = metadata.versions
            self._continue(metadata, table_schema(self.space, scores))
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
        return list(self._workloads)

    @property
    def metadata(self) -> Metadata:
        assert self._table.metadata
        return self._table.metadata

    def folds(self, dataset: str) -> int:
        if dataset not in self._workloads:
            raise unknown("dataset", dataset, self._workloads)
        return len(self._workloads[dataset].splits.folds)

    def rows(self) -> pl.LazyFrame:
        """Every row of the table so far, those of earlier runs and other datasets too."""
        return self._table.rows()

    def evaluate(
        self, configurations: Iterable[Configuration], dataset: str, folds: Iterable[int] | None = None
    ) -> pl.DataFrame:
        """The rows of these configurations, in the order asked and by fold. By default, of all folds."""
        asked = [self.space.configuration(each) for each in configurations]
        every = range(self.folds(dataset))
        numbers = list(every if folds is None else folds)
        if not set(numbers) <= set(every):
            raise PipequantError(f"{dataset} has folds 0 to {every[-1]}. Ask for those, not {numbers}.")
        distinct = list({tuple(each.items()): each for each in asked}.values())
        self.fill(self.backlog(lambda: distinct, dataset, sorted(set(numbers))))
        rows, keys = self.rows().filter(pl.col("dataset") == dataset), [*self.space.columns, "fold"]
        wanted = crossed(self.space, asked, numbers).lazy()
        found = wanted.join(rows, on=keys, nulls_equal=True, maintain_order="left")
        return found.select(rows.collect_schema().names()).collect()

    def backlog(
        self, configurations: Callable[[], Iterable[Configuration]], dataset: str, folds: Sequence[int]
    ) -> Backlog:
        """What the table lacks of these. `configurations` is called for each pass over them."""
        return Backlog(
            self._workloads[dataset], StoredRows(self.rows(), self.space, dataset), configurations, folds
        )

    def prepare(self, backlog: Backlog) -> None:
        """Extract the features that `fill` starts with."""
        backlog.workload.prepare(list(backlog.counts)[:EXTRACTIONS_HELD])

    def fill(self, backlog: Backlog, on_row: Callable[[], object] = lambda: None) -> None:
        """Compute and store a backlog's rows."""
        workload = backlog.workload
        if backlog and self.metadata.versions != self._versions:
            self._table.restate(with_versions(self.metadata, self._versions))
        for extractions in chunks(backlog.counts, EXTRACTIONS_HELD):
            workload.prepare(extractions)
            with closing(self.executor.run(backlog.jobs(extractions))) as rows:
                for row in rows:
                    self.computed += 1
                    self._table.add(row)
                    on_row()

    def finish(self) -> None:
        """Mark the run as ended, which leaving the block without an error also does."""
        origin = replace(evaluated(self.metadata), replacing=False)
        self._table.restate(replace(self.metadata, origin=origin))

    def table(self) -> Table:
        """The table as it stands: saved at `out`, or else in memory."""
        if out := self.options.get("out"):
            self._table.save()
            table = open_file(Path(out).expanduser())
        else:
            table = open_frame(self._table.ordered().collect(), self.metadata)
        table.live_pipeline = self.pipeline
        return table

    def _split(self, datasets: list[Dataset]) -> list[tuple[Dataset, Splits]]:
        cv, test_size, seed = self.options["cv"], self.options["test_size"], self.options["seed"]
        task = self.pipeline.task
        for first, dataset in product(self.pipeline.first_estimators(), datasets):
            check_suited(first, dataset)
        return [(for_task(each, task), make_splits(each, task, cv, test_size, seed)) for each in datasets]

    def _executor(self) -> Executor:
        if (scheduler := self.options.get("scheduler")) is None:
            return LocalExecutor(self.options["jobs"] or 1)
        from pipequant.workers.cluster import ClusterExecutor

        return ClusterExecutor(scheduler)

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

    def _continue(self, metadata: Metadata, schema: pl.Schema) -> None:
        """Take over what still holds of the stored table."""
        table, force = self._table, bool(self.options.get("force"))
        old, rows = table.metadata, None
        if old and is_resumable(old) and (not force or evaluated(old).replacing):
            prune = force or bool(self.options.get("prune"))
            metadata, rows = carry_over(
                table.rows(), old, metadata, schema, self.pipeline, path=table.path, prune=prune
            )
        else:
            rows = pl.LazyFrame(schema=schema)
        table.restate(replace(metadata, origin=replace(evaluated(metadata), replacing=force)), rows)
        failed = pl.col("failure").is_not_null() & pl.col("dataset").is_in(self.datasets)
        if self.options.get("retry") and count(table.rows().filter(failed)):
            table.restate(self.metadata, table.rows().filter(~failed))
