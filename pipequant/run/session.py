"""A run: an evaluator, its workers, and the table that they fill."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import polars as pl

from pipequant.errors import PipequantError, unknown
from pipequant.run import provenance
from pipequant.run.backlog import Backlog
from pipequant.run.batches import run_stage
from pipequant.run.evaluator import Evaluator, Stage
from pipequant.run.format_1 import adopt_digests, is_format_1
from pipequant.run.journal import JournaledTable, count, locked
from pipequant.run.layout import result_columns, table_schema
from pipequant.run.provenance import evaluated, is_resumable, with_origin, with_versions
from pipequant.run.recorder import Recorder
from pipequant.run.resume import carry_over, drop
from pipequant.run.settings import PipelineOptions, vouched
from pipequant.run.verifying import Named, Verifier
from pipequant.space import Configuration, configuration_id
from pipequant.table.metadata import Metadata
from pipequant.table.predictions.store import Store
from pipequant.table.predictions.writer import PredictionWriter
from pipequant.table.reading import open_file, open_stored
from pipequant.table.table import Stored, Table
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
            self._states = {
                f"{step}.{name}": sorted(found)
                for step, name in evaluator.unvouched()
                if options.get("out") and (found := evaluator.states(step, name))
            }
            self._store = self._open_store()
            self._continue(stored)
            self._recorder = Recorder(
                self._table, evaluator, self._folds, self._store, options["predictions"] or 0
            )
            self._cleanup = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, problem: type[BaseException] | None, *_: object) -> None:
        with self._cleanup:
            if problem is None and not self._read_only:
                self.finish()
                if self.options.get("out") and count(self.rows()):
                    self._save()
            elif self.computed:
                with suppress(PipequantError):  # the journals have the rows
                    self._save()

    @property
    def datasets(self) -> list[str]:
        return list(self._folds)

    @property
    def metadata(self) -> Metadata:
        assert self._table.metadata
        return self._table.metadata

    @property
    def unit(self) -> str:
        """What to call an outcome."""
        return "row" if all(self._folds.values()) else "configuration"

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
        self.fill(self.backlog(dict(zip(keys, asked, strict=True)).values, dataset, numbers, incomplete=True))
        rows = self.rows(dataset).filter(pl.col("configuration").is_in(keys))
        if self._folds[dataset]:
            rows = rows.filter(pl.col("fold").is_in(numbers))
        wanted = pl.LazyFrame({"configuration": keys}, {"configuration": pl.String})
        found = wanted.join(
            rows.sort("fold", maintain_order=True), "configuration", maintain_order="left_right"
        )
        return found.select(self._table.schema.names()).collect()

    def backlog(
        self,
        configurations: Callable[[], Iterable[Configuration]],
        dataset: str,
        folds: Sequence[int],
        incomplete: bool = False,
    ) -> Backlog:
        """What the table lacks of these; with `incomplete`, also rows that lack predictions or a score."""
        stored = self._recorder.complete if incomplete else self._recorder.stored
        return Backlog(dataset, configurations, folds, stored[dataset], dry_run=self._read_only)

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
                self.computed += 1
                self._recorder.add(dataset, key, fold, outcome)
                on_outcome()
        self._recorder.replace_rows()

    def finish(self) -> None:
        """Mark the run as ended, which leaving the block without an error also does."""
        self._table.restate(with_origin(self.metadata, replacing=False))

    def table(self) -> Table:
        """The table as it stands: saved at `out`, or else in memory."""
        if not self.metadata.metric and (failures := self.rows().select("failure").head(1).collect()).height:
            raise PipequantError(f"Every configuration failed, so there are no scores: {failures.item()}")
        if out := self.options.get("out"):
            self._save()
            table = open_file(Path(out).expanduser())
        else:
            self._recorder.flush()
            rows = self._table.ordered().collect()
            table = open_stored(Stored("in memory", rows, self.metadata, predictions=(self._store,)), {})
        table.live_pipeline = self.evaluator.pipeline
        return table

    def _save(self) -> None:
        self._recorder.replace_rows()
        changed = self._table.save()
        self._recorder.flush(tidy=changed)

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
        table = JournaledTable(path, bool(self.options.get("force")))
        if not is_resumable(table.metadata):
            check_output(path, force=bool(self.options.get("force")))
        return table

    def _open_store(self) -> Store:
        if not self.options.get("out"):
            folder = tempfile.TemporaryDirectory()
            return Store(Path(folder.name), owner=folder)
        store = Store.beside(self._table.path)
        if not self._read_only:
            PredictionWriter(store)  # takes over what a killed run left in its journal
        return store

    def _resumed(self) -> Metadata | None:
        """The metadata of the stored table, unless that is to be replaced."""
        old = self._table.metadata
        if old and is_resumable(old) and (not self.options.get("force") or evaluated(old).replacing):
            self._table.check_readable()
            return old
        return None

    def _describe(self, columns: Iterable[str]) -> Metadata:
        return with_origin(
            replace(self.evaluator.describe(list(columns)), versions=self._versions),
            searcher=self._searcher,
            replacing=bool(self.options.get("force")),
            vouched=vouched(self.options, self.space),
            states=dict.fromkeys(self._folds, self._states) if self._states else {},
        )

    def _continue(self, old: Metadata | None) -> None:
        """Take over what still holds of the stored table."""
        table, known = self._table, dict.fromkeys(self.evaluator.columns(), pl.Float64)
        if not (old and self._carry_over(result_columns(table.schema) | known)):
            table.restate(self._describe(known), pl.LazyFrame(schema=table_schema(self.space, known)))
        failed = pl.col("failure").is_not_null() & pl.col("dataset").is_in(self.datasets)
        if self.options.get("retry") and count(table.rows().filter(failed)):
            table.restate(self.metadata, table.rows().filter(~failed))

    def _carry_over(self, results: dict[str, Any]) -> bool:
        """Keep the rows that fit this run, by their digests and by a check of the user's code. False if none do."""
        table, new = self._table, self._describe(results)
        prune = bool(self.options.get("force") or self.options.get("prune"))
        doubtful = adopt_digests(table, new) if is_format_1(table) else set()
        states = evaluated(self.metadata).states
        renamed = carry_over(table, new, table_schema(self.space, results), self.evaluator, prune=prune)
        if renamed is None:
            return False
        tags = evaluated(new).vouched
        suspects = {
            each for each in {*self.evaluator.unvouched(), *doubtful} if each[1] not in tags.get(each[0], ())
        }
        misfits = [
            misfit
            for name, folds in self._folds.items()
            for misfit in Verifier(
                self.evaluator, self.workers, self.metadata, name, self.rows(name), bool(folds)
            ).misfits(suspects, self._edited(suspects, states.get(name, {})), thorough=bool(doubtful))
        ]
        if misfits:
            table.restate(self.metadata, drop(table.rows(), misfits, table.path, prune))
        if renamed and not self._read_only:
            table.save()
            PredictionWriter(self._store, self.options["predictions"] or 0).rename(renamed)
        return count(table.rows()) > 0

    def _edited(self, algorithms: set[Named], before: dict[str, list[str]]) -> set[Named]:
        """Those of which a global or a file has changed since the rows were stored."""
        names = {each: ".".join(each) for each in algorithms}
        return {
            each for each, name in names.items() if {*before.get(name, ())} - {*self._states.get(name, ())}
        }
