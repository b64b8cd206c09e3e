"""Runs an evaluator's batches, so that a crash or a timeout fails only the configuration that caused it."""

from collections import deque
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace

from pipequant.run.backlog import chunks
from pipequant.run.evaluator import Batch, Outcome, Scored, Stage
from pipequant.space import Configuration, configuration_id
from pipequant.workers.jobs import Job, WorkerLost, Workers


def run_stage(stage: Stage, workers: Workers, retry: bool = True) -> Generator[Scored]:
    """Each outcome as it comes. Batches that are handed on go first, so one worker goes depth first."""
    planned = iter(stage.batches)
    ahead: deque[tuple[Batch, bool]] = deque()  # each with whether it may have another attempt
    running: dict[Job, tuple[Batch, bool, dict[str, Configuration]]] = {}

    def next_job() -> Job | None:
        batch, may_retry = ahead.popleft() if ahead else (next(planned, None), retry)
        if batch is None:
            return None
        arguments = batch.configurations, batch.fold
        job = Job(batch.function, arguments, (stage.shared, *batch.parcels), batch.affinity)
        running[job] = batch, may_retry, {configuration_id(chosen): chosen for chosen in batch.configurations}
        return job

    with closing(workers.run(iter(next_job, ...))) as results:
        for job, result in results:
            if job not in running:  # it was lost after its last outcome
                continue
            batch, may_retry, left = running[job]
            if isinstance(result, Outcome):
                if left.pop(key := configuration_id(result.configuration), None):
                    yield key, batch.fold, result
            elif not isinstance(result, WorkerLost):
                ahead.extendleft((further, retry) for further in reversed(result))
                left.clear()
            elif may_retry:
                parts = chunks(left.values(), 1 if batch.divisible else len(left))
                ahead.extend((replace(batch, configurations=part), False) for part in parts)
                left.clear()
            else:
                yield from (
                    (key, batch.fold, Outcome(left.pop(key), {"failure": str(result)})) for key in list(left)
                )
            if not left:
                del running[job]


def failing(configurations: Sequence[Configuration], fold: int, reason: str) -> Batch:
    """A batch that is known to fail."""
    return Batch(
        lambda *_: (Outcome(chosen, {"failure": reason}) for chosen in configurations), configurations, fold
    )
