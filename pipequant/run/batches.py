"""Runs an evaluator's batches, so that a crash or a timeout fails only the configuration that caused it."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace

from pipequant.run.evaluator import Batch, Outcome, Scored, Stage
from pipequant.space import Configuration, configuration_id
from pipequant.workers.jobs import Job, WorkerLost, Workers


def run_stage(stage: Stage, workers: Workers, retry: bool = True) -> Generator[Scored]:
    """Each outcome as it comes. Batches that are handed on go first, so one worker goes depth first."""
    planned = iter(stage.batches)
    ahead: deque[tuple[Batch, bool]] = deque()  # each with whether this is its last attempt
    running: dict[Job, tuple[Batch, bool, dict[str, Configuration]]] = {}
    failed: deque[Scored] = deque()

    def next_job() -> Job | None:
        while True:
            batch, last = ahead.popleft() if ahead else (next(planned, None), False)
            if batch is None:
                return None
            left = {configuration_id(each): each for each in batch.configurations}
            if not batch.failure:
                arguments = batch.configurations, batch.fold
                job = Job(batch.function, arguments, (stage.shared, *batch.parcels), batch.affinity)
                running[job] = batch, last, left
                return job
            failed.extend(_failures(left, batch.fold, batch.failure))

    with closing(workers.run(iter(next_job, ...))) as results:
        for job, result in results:
            if job not in running:
                continue
            batch, last, left = running[job]
            if isinstance(result, Outcome):
                if left.pop(key := configuration_id(result.configuration), None):
                    yield key, batch.fold, result
            elif isinstance(result, WorkerLost):
                if last or not retry:
                    failed.extend(_failures(left, batch.fold, str(result)))
                else:
                    parts = [[each] for each in left.values()] if batch.divisible else [list(left.values())]
                    ahead.extend((replace(batch, configurations=each), True) for each in parts)
                left.clear()
            else:
                ahead.extendleft((each, False) for each in reversed(result))
                for each in result:
                    for configuration in each.configurations:
                        del left[configuration_id(configuration)]
            if not left:
                del running[job]
            while failed:
                yield failed.popleft()
    yield from failed


def _failures(left: dict[str, Configuration], fold: int, reason: str) -> Iterator[Scored]:
    return ((key, fold, Outcome(each, {"failure": reason})) for key, each in left.items())
