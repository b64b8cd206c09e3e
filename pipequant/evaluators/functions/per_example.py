"""Evaluates a pipeline of functions one example at a time."""

from __future__ import annotations

import sys
from collections.abc import Generator, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

from pipequant.errors import PipequantError
from pipequant.evaluators.functions.calling import Caller
from pipequant.evaluators.functions.evaluator import FunctionEvaluator
from pipequant.evaluators.functions.examples import Example, read_examples
from pipequant.evaluators.functions.pipeline import FunctionPipeline
from pipequant.evaluators.functions.sweep import Ledger, Sweep
from pipequant.notes import note
from pipequant.run.backlog import Backlog
from pipequant.run.evaluator import Scored
from pipequant.run.settings import PipelineOptions
from pipequant.table.metadata import DatasetFacts, Metadata
from pipequant.workers.jobs import Workers

MAX_CONCURRENCY, _RETRIES, _MAX_RETRIES = 2000, 3, 100


class PerExampleEvaluator(FunctionEvaluator):
    """A dataset's folds are its examples. All calls are made from the calling process."""

    def __init__(self, pipeline: FunctionPipeline, data: Any, options: PipelineOptions) -> None:
        if options.get("scheduler"):
            raise PipequantError(
                "per_example makes its calls from this process. Give concurrency, and no scheduler."
            )
        concurrency, retries = options.get("concurrency", 1), options.get("retries", _RETRIES)
        if not (isinstance(concurrency, Integral) and 1 <= int(concurrency) <= MAX_CONCURRENCY):
            raise PipequantError(
                f"concurrency is {concurrency!r}. Give a whole number from 1 to {MAX_CONCURRENCY:,}."
            )
        if not (isinstance(retries, Integral) and 0 <= int(retries) <= _MAX_RETRIES):
            raise PipequantError(f"retries is {retries!r}. Give a whole number from 0 to {_MAX_RETRIES}.")
        if not (isinstance(max_cost := options.get("max_cost", float("inf")), Real) and float(max_cost) >= 0):
            raise PipequantError(f"max_cost is {max_cost!r}. Give a number that is 0 or more.")
        self._caller = Caller(int(concurrency), int(retries), options.get("timeout"))
        self._ledger = Ledger(float(max_cost))
        self._examples: dict[str, list[Example]] = {}
        super().__init__(pipeline, data, {**options, "jobs": 1, "timeout": None})

    @property
    def spent(self) -> float:
        return self._ledger.account.total

    def load(self, stored: Metadata | None) -> dict[str, int | None]:
        self._continue(stored)
        for name, data in self._data.items():
            before = stored.facts(name) if stored else DatasetFacts()
            self._examples[name], self._facts[name] = read_examples(data, before)
        if stored:
            note(
                "No stored call is made again, so a change in a file or a service that it used goes unnoticed."
            )
        elif not self.options.get("out"):
            note("Without `out`, the outputs of the calls are lost when Python ends.")
        return {name: len(examples) for name, examples in self._examples.items()}

    def describe(self, columns: Sequence[str]) -> Metadata:
        datasets = {name: replace(facts, fold_kind="examples") for name, facts in self._facts.items()}
        return replace(super().describe(columns), datasets=datasets)

    def unvouched(self) -> list[tuple[str, str]]:
        """A check would pay for calls again."""
        return []

    def close(self) -> None:
        self._caller.close()
        super().close()

    @property
    def _scores(self) -> str:
        return f"{super()._scores} per example, {self._seeds} seeds"

    def _outcomes(self, backlog: Backlog, workers: Workers) -> Generator[Scored]:
        plan, _ = self._planned(backlog, workers)
        sweep = Sweep(plan, self._caller, self._ledger, self._seeds)
        try:
            with redirect_stdout(sys.stderr):
                yield from sweep.outcomes(backlog, self._examples[backlog.dataset])
        finally:
            self._caller.drain()
