"""Evaluates a pipeline of functions one example at a time."""

import math
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from pipequant.errors import PipequantError
from pipequant.evaluators.functions.calling import MAX_CONCURRENCY
from pipequant.evaluators.functions.calls import Prefix
from pipequant.evaluators.functions.evaluator import FunctionEvaluator
from pipequant.evaluators.functions.examples import Example, read_examples
from pipequant.evaluators.functions.execution import branches
from pipequant.evaluators.functions.gathering import mean_over_seeds
from pipequant.evaluators.functions.pipeline import FunctionPipeline
from pipequant.evaluators.functions.retrying import Retrier
from pipequant.notes import note
from pipequant.run.backlog import Backlog
from pipequant.run.batches import run_stage
from pipequant.run.evaluator import NOT_CALLED, Batch, Outcome, Scored, Stage
from pipequant.run.settings import PipelineOptions, amount, whole_number
from pipequant.table.metadata import DatasetFacts, Metadata
from pipequant.workers.in_process import InProcess, Threads
from pipequant.workers.jobs import Workers
from pipequant.workers.parcels import pack_plain

_RETRIES, _MAX_RETRIES = 3, 100


class PerExampleEvaluator(FunctionEvaluator):
    """A dataset's folds are its examples. All calls are made from the calling process."""

    retrier: Retrier

    def __init__(self, pipeline: FunctionPipeline, data: Any, options: PipelineOptions) -> None:
        if options.get("scheduler"):
            raise PipequantError(
                "per_example makes its calls from this process. Give concurrency, and no scheduler."
            )
        super().__init__(pipeline, data, {**options, "jobs": 1, "timeout": None})
        concurrency = whole_number("concurrency", options.get("concurrency", 1), 1, MAX_CONCURRENCY)
        retries = whole_number("retries", options.get("retries", _RETRIES), 0, _MAX_RETRIES)
        max_cost = amount("max_cost", options.get("max_cost", math.inf))
        self.retrier = Retrier(concurrency, retries, options.get("timeout"), max_cost)
        self._workers = Threads(concurrency, self.retrier.given_up) if concurrency > 1 else InProcess(None)
        self._examples: dict[str, list[Example]] = {}

    @property
    def spent(self) -> float:
        return self.retrier.account.total

    def load(self, stored: Metadata | None) -> dict[str, int | None]:
        self._continue(stored)
        for name, data in self._data.items():
            before = stored.facts(name) if stored else DatasetFacts()
            self._examples[name], self._facts[name] = read_examples(data, before)
        if stored:
            note("No stored call is made again, so a change in a file, setting or service goes unnoticed.")
        elif not self.options.get("out"):
            note("Without `out`, the outputs of the calls are lost when Python ends.")
        return {name: len(examples) for name, examples in self._examples.items()}

    def describe(self, columns: Sequence[str]) -> Metadata:
        return replace(super().describe(columns), datasets=dict(self._facts))

    def unvouched(self) -> list[tuple[str, str]]:
        """A check would pay for calls again."""
        return []

    @property
    def _scores(self) -> str:
        return f"{super()._scores} per example, {self._seeds} seeds"

    def outcomes(self, backlog: Backlog, _: Workers) -> Generator[Scored]:
        """Failures come last, and only if the run is not stopped, so that resuming after an outage needs no --retry."""
        plan, shared = self._planned(backlog, self._workers)
        examples = self._examples[backlog.dataset]

        def batches() -> Iterator[Batch]:
            """Example by example, so that a run which is stopped leaves whole examples."""
            for fold, configurations in backlog.by_fold([configuration for configuration, _ in backlog]):
                root = pack_plain(Prefix(examples[fold].key, examples[fold].content, examples[fold].content))
                for turn in range(fold * self._seeds, (fold + 1) * self._seeds):
                    if self.retrier.stop:
                        return
                    yield from branches(plan, root, 0, configurations, turn)

        waiting: defaultdict[tuple[str, int], dict[int, Outcome]] = defaultdict(dict)
        failed: dict[tuple[str, int], Outcome] = {}
        with closing(run_stage(Stage(shared, batches()), self._workers)) as outcomes:
            for key, turn, outcome in outcomes:
                row = key, turn // self._seeds
                named = replace(outcome, columns={**outcome.columns, "fold_name": examples[row[1]].name})
                if "failure" in outcome.columns:
                    failed[row] = named
                elif NOT_CALLED not in outcome.columns:
                    waiting[row][turn] = named
                    if len(waiting[row]) == self._seeds:
                        yield *row, mean_over_seeds(waiting.pop(row))
        if self.retrier.stop:
            raise self.retrier.stop
        yield from ((*row, outcome) for row, outcome in failed.items())
