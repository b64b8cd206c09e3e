"""A run: an evaluator, its workers, and the table that they fill."""

import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import polars as pl

from pipequant.errors import PipequantError
from pipequant.notes import note
from pipequant.run.backlog import Backlog
from pipequant.run.evaluator import BudgetSpent, Clash, Evaluator
from pipequant.run.journal import JournaledTable, count, locked
from pipequant.run.layout import result_columns, table_schema
from pipequant.run.provenance import is_resumable, versions, with_origin, with_versions
from pipequant.run.recorder import Recorder
from pipequant.run.resume import carry_over, drop
from pipequant.run.settings import PipelineOptions, vouched
from pipequant.run.verifying import QUICK_SECONDS, Named, Verifier, warn_unchecked
from pipequant.space import Configuration, configuration_id
from pipequant.table.metadata import DatasetFacts, Metadata
from pipequant.table.predictions.store import Store
from pipequant.table.predictions.writer import PredictionWriter
from pipequant.table.reading import open_file, open_stored
from pipequant.table.step_store import StepStore
from pipequant.table.table import Stored, Table
from pipequant.table.writing import check_output, disk_errors
from pipequant.workers.in_process import InProcess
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
        self._searcher, self._read_only, self._force = searcher, read_only, bool(options.get("force"))
        self._is_cut_short = False
        self._tags = vouched(options, self.space)
        with ExitStack() as stack:
            self.workers = stack.enter_context(self._start_workers())
            self._table = self._open(stack)
            self._versions = versions()
            stored = self._resumed()
            self._folds = evaluator.load(stored)
            self.datasets = list(self._folds)
            self._store = self._open_store()
            self._is_new, self._steps = stored is None, self._store.folder.absolute() / "steps"
            self._folder = None if read_only else self._steps
            stack.callback(evaluator.close)
            self._continue(stored)
            self.recorder = Recorder(
                self._table, evaluator, self._folds, self._store, options["predictions"] or 0
            )
            self._cleanup = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, problem: type[BaseException] | None, *_: object) -> None:
        if self.evaluator.spent:
            note(f"This run spent {self.evaluator.spent:,.6g}.")
        with self._cleanup:
            if problem is None and not self._read_only:
                self._finish()
            elif self.computed:
                with suppress(PipequantError):  # the journals have the rows
                    self._save()

    @property
    def metadata(self) -> Metadata:
        return self._table.metadata

    @property
    def unit(self) -> str:
        """What to call an outcome."""
        return "row" if all(self._folds.values()) else "configuration"

    def folds(self, dataset: str) -> int:
        """How many calls a configuration takes: 1 if a call gives all its folds at once."""
        return self._folds[dataset] or 1

    def rows(self, dataset: str | None = None) -> pl.LazyFrame:
        """Every row of the table so far, those of earlier runs too."""
        rows = self._table.rows()
        return rows if dataset is None else rows.filter(pl.col("dataset") == dataset)

    def evaluate(
        self, configurations: Iterable[Configuration], dataset: str, folds: Iterable[int] | None = None
    ) -> pl.DataFrame:
        """The rows of these configurations, in the order asked and by fold. By default, of all folds.

        Here `failure` has the whole text.
        """
        asked = [self.space.configuration(given) for given in configurations]
        keys = list(map(configuration_id, asked))
        numbers = range(self.folds(dataset)) if folds is None else sorted(set(folds))
        self.fill(self.backlog(dict(zip(keys, asked, strict=True)).values, dataset, numbers))
        rows = self.rows(dataset).filter(pl.col("configuration").is_in(keys))
        if self.recorder.has_folds(dataset):
            rows = rows.filter(pl.col("fold").is_in(numbers))
        wanted = pl.LazyFrame({"configuration": keys}, {"configuration": pl.String})
        found = wanted.join(
            rows.sort("fold", maintain_order=True), "configuration", maintain_order="left_right"
        )
        return self.recorder.with_messages(found.select(self._table.schema.names()).collect())

    def failure_texts(self) -> Counter[str]:
        """How often each failure occurs in this run's datasets. For the terminal: they may quote data."""
        failed = self.rows().filter(pl.col("dataset").is_in(self.datasets), pl.col("failure").is_not_null())
        return Counter(self.recorder.with_messages(failed.collect(engine="streaming"))["failure"])

    def backlog(
        self, configurations: Callable[[], Iterable[Configuration]], dataset: str, folds: Sequence[int]
    ) -> Backlog:
        """What the table lacks of these. So far as a stored row lacks its predictions or a score, it is lacking too."""
        stored, rows = self.recorder.complete[dataset], self.rows(dataset)
        return Backlog(dataset, configurations, folds, stored, self._read_only, self._folder, rows)

    def fill(self, backlog: Backlog, on_outcome: Callable[[int], object] = int) -> None:
        """Compute and store a backlog. `on_outcome` is told how many of its folds each outcome covers."""
        if not backlog:
            return
        if self._is_new:
            self._begin()
        if not self.computed:
            self.recorder.merge_texts()
        if self.metadata.versions != self._versions:
            self._table.restate(with_versions(self.metadata, self._versions))
        dataset, added = backlog.dataset, set()
        try:
            with closing(self.evaluator.outcomes(backlog, self.workers)) as outcomes:
                for key, fold, outcome in outcomes:
                    self.computed += 1
                    self.recorder.add(dataset, key, fold, outcome)
                    added.add(key)
                    on_outcome(1 if self.recorder.has_folds(dataset) else self.folds(dataset))
        except BudgetSpent:
            self._is_cut_short = True
            raise
        except Clash as clash:
            self._undo(
                clash.args[1:], (pl.col("dataset") == dataset) & pl.col("configuration").is_in(list(added))
            )
            raise

    def predictions(self) -> Store:
        """The store, with all predictions so far readable."""
        self.recorder.flush()
        return self._store

    def restate_facts(self, dataset: str, facts: DatasetFacts) -> None:
        self._table.restate(replace(self.metadata, datasets=self.metadata.datasets | {dataset: facts}))

    def table(self) -> Table:
        """Ends the run. The table is saved at `out`, or else in memory."""
        if self._is_cut_short and not self.metadata.metric:
            raise BudgetSpent(
                "max_cost was reached before any row had a score. Run the same command to go on."
            )
        if not self.metadata.metric and (failures := self.failure_texts()):
            raise PipequantError(
                f"Every configuration failed, so there are no scores: {failures.most_common()[0][0]}"
            )
        self._finish()
        if out := self.options.get("out"):
            table = open_file(Path(out).expanduser())
        else:
            self.recorder.flush()
            rows = self._table.ordered().collect()
            table = open_stored(Stored("in memory", rows, self.metadata, predictions=(self._store,)), {})
        table.live_pipeline = self.evaluator.pipeline
        return table

    def _begin(self) -> None:
        """A new table starts from no other's outputs of steps. Its file shows that the next ones are its own."""
        self._is_new = False
        if self._steps.exists():
            with disk_errors(self._steps):
                shutil.rmtree(self._steps)
        if not self._table.path.exists():
            self._table.save()
            self._cleanup.callback(self._remove_if_empty)

    def _remove_if_empty(self) -> None:
        if not (self.computed or self._steps.exists()):
            self._table.path.unlink(missing_ok=True)

    def _forget(self, algorithms: Iterable[Named], quicker_than: float | None = None) -> list[Named]:
        """Drop these algorithms' outputs, or only the quick ones. Returns those that still have some."""
        with disk_errors(self._steps), closing(StepStore(self._steps)) as store:
            return [named for named in algorithms if store.forget(".".join(named), quicker_than)]

    def _undo(self, writers: Collection[str], recent: pl.Expr) -> None:
        """Drop the recent rows of algorithms that wrote over each other's file, and all that may have read it."""
        every = [(step.name, algorithm.name) for step in self.space.steps for algorithm in step.algorithms]
        guilty = [named for named in every if ".".join(named) in writers]
        later = self.space.step_names[self.space.step_names.index(guilty[0][0]) + 1 :]
        self._forget([*guilty, *(named for named in every if named[0] in later)])
        uses = pl.any_horizontal(pl.col(step) == algorithm for step, algorithm in guilty)
        self._table.restate(self.metadata, self.rows().filter(~(uses & recent)))

    def _finish(self) -> None:
        """A forced run that was cut short resumes, and only one that has ended is replaced by the next."""
        if not self._is_cut_short:
            self._table.restate(with_origin(self.metadata, replacing=False))
        if self.options.get("out") and count(self.rows()):
            self._save()

    def _save(self) -> None:
        self._table.save()
        self.recorder.flush()

    def _start_workers(self) -> Workers:
        jobs, timeout = self.options["jobs"] or 1, self.options.get("timeout")
        if (scheduler := self.options.get("scheduler")) is not None:
            from pipequant.workers.cluster import ClusterWorkers

            return ClusterWorkers(scheduler, timeout)
        is_sampled = self._read_only and self.evaluator.fits
        # Only another process can be stopped in the middle of a fit, as a dry run's sample may have to be.
        return LocalWorkers(jobs, timeout) if jobs > 1 or timeout or is_sampled else InProcess()

    def _open(self, stack: ExitStack) -> JournaledTable:
        out = self.options.get("out") or Path(stack.enter_context(tempfile.TemporaryDirectory()), "table")
        path = Path(out).expanduser()
        path = path.resolve() if path.is_symlink() else path
        check_output(path, force=True)
        if not self._read_only:
            stack.enter_context(locked(path))
        table = stack.enter_context(closing(JournaledTable(path, self._force)))
        if not is_resumable(table.metadata):
            check_output(path, force=self._force)
        return table

    def _open_store(self) -> Store:
        if not self.options.get("out"):
            store = Store(Path(tempfile.mkdtemp()))
            weakref.finalize(store, shutil.rmtree, store.folder, ignore_errors=True)
            return store
        store = Store.beside(self._table.path)
        if not self._read_only:
            PredictionWriter(store)  # takes over what a killed run left in its journal
        return store

    def _resumed(self) -> Metadata | None:
        """The metadata of the stored table, unless that is to be replaced."""
        old, is_format_1 = self._table.metadata, "configuration" not in self._table.schema
        if not is_resumable(old) or (self._force and (is_format_1 or not old.evaluated.replacing)):
            return None
        if is_format_1:
            raise PipequantError(
                f"{self._table.path} has table format 1. It can still be analysed, but not resumed or extended. "
                "Name another file, replace it with --force, or resume it once with pipequant 0.2."
            )
        self._table.check_readable()
        return old

    def _describe(self, columns: Iterable[str]) -> Metadata:
        return with_origin(
            replace(self.evaluator.describe(list(columns)), versions=self._versions),
            searcher=self._searcher,
            replacing=self._force,
            vouched=self._tags,
        )

    def _continue(self, old: Metadata | None) -> None:
        """Take over what still holds of the stored table."""
        table, known = self._table, dict.fromkeys(self.evaluator.columns(), pl.Float64)
        if old is None or not self._carry_over(result_columns(table.schema) | known):
            table.restate(self._describe(known), pl.LazyFrame(schema=table_schema(self.space, known)))
        if old and not self._read_only:  # an algorithm without rows can't be checked by them
            scored = table.rows().filter(pl.col("failure").is_null())
            used = scored.select(self.space.step_names).unique().collect()
            unused = [(step, name) for step, name in self._suspects() if name not in used[step]]
            warn_unchecked(self._forget(unused, QUICK_SECONDS), "is too costly to check")
        failed = pl.col("failure").is_not_null() & pl.col("dataset").is_in(self.datasets)
        if self.options.get("retry") and count(table.rows().filter(failed)):
            table.restate(self.metadata, table.rows().filter(~failed))

    def _carry_over(self, results: dict[str, Any]) -> bool:
        """Keep the rows that fit this run, by their digests and by a check of the user's code. False if none do."""
        table, prune = self._table, self._force or bool(self.options.get("prune"))
        schema = table_schema(self.space, results)
        if not carry_over(table, self._describe(results), schema, fits=self.evaluator.fits, prune=prune):
            return False
        if self.evaluator.fits or not self._read_only:
            self._verify(prune)
        return count(table.rows()) > 0

    def _suspects(self) -> list[Named]:
        """The algorithms whose rows depend on code that the user has not vouched for."""
        return [
            (step, name) for step, name in self.evaluator.unvouched() if name not in self._tags.get(step, ())
        ]

    def _verify(self, prune: bool) -> None:
        misfits, changed = [], set[Named]()
        for name, folds in self._folds.items():
            empty = Backlog(name, list, [], folder=self._folder, rows=self.rows(name))
            has_folds = bool(folds) and not self.metadata.facts(name).seeds
            verifier = Verifier(self.evaluator, self.workers, self.metadata, self._tags, empty, has_folds)
            for step, algorithm in sorted(verifier.changed(self._suspects())):
                changed.add((step, algorithm))
                reason = (
                    f"{step}.{algorithm} no longer gives the stored scores on {name!r}, so its code, or something "
                    "that it reads, has changed (--version TAG vouches for the rows)"
                )
                misfits.append((reason, (pl.col("dataset") == name) & (pl.col(step) == algorithm)))
        if misfits:
            self._table.restate(self.metadata, drop(self.rows(), misfits, self._table.path, prune))
            if not self._read_only:
                self._forget(changed)
