"""Runs jobs in worker processes on this machine."""

from __future__ import annotations

from collections.abc import Generator, Hashable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import takewhile
from queue import Empty, SimpleQueue
from typing import Any

from pipequant.workers import starting
from pipequant.workers.jobs import Job, WorkerLost, Workers, ready
from pipequant.workers.worker import Worker

_LOOK_AHEAD = 32


class LocalWorkers(Workers):
    """Make them before reading any data: until a library starts threads, workers cost next to nothing."""

    def __init__(self, size: int, timeout: float | None = None) -> None:
        self.timeout = timeout
        copies = list(takewhile(bool, (starting.fork_self() for _ in range(size))))
        self._workers = [*map(Worker, copies), *(Worker() for _ in range(size - len(copies)))]
        if len(copies) < size:
            starting.warm_up()
        self._threads = ThreadPoolExecutor(size, "pipequant")
        self._owners: dict[Hashable, Worker] = {}

    @property
    def size(self) -> int:
        return len(self._workers)

    def run(self, jobs: Iterable[Job | None]) -> Generator[tuple[Job, Any]]:
        jobs = iter(jobs)
        waiting: list[Job] = []
        busy: dict[Future[None], Worker] = {}
        results: SimpleQueue[Any] = SimpleQueue()

        def carry_out(job: Job, worker: Worker) -> None:
            try:
                for result in worker.call(job.function, job.parcels, *job.arguments, timeout=self.timeout):
                    results.put((job, result))
            except WorkerLost as loss:
                results.put((job, loss))

        try:
            while True:
                if len(busy) < self.size:
                    waiting += ready(jobs, _LOOK_AHEAD + self.size - len(waiting))
                    for worker in self._workers:
                        if waiting and worker not in busy.values():
                            future = self._threads.submit(carry_out, self._take(waiting, worker), worker)
                            busy[future] = worker
                            future.add_done_callback(results.put)
                if not busy:
                    return
                if isinstance(result := _next(results), Future):
                    del busy[result]
                    result.result()
                else:
                    yield result
        finally:
            self._replace(busy)

    def close(self) -> None:
        for worker in self._workers:
            worker.dismiss()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.close()

    def _take(self, waiting: list[Job], worker: Worker) -> Job:
        """The first job whose kind no other worker has begun on, else the first of all."""
        job = next(
            (each for each in waiting if self._owners.get(each.affinity, worker) is worker), waiting[0]
        )
        if job.affinity is not None:
            self._owners.setdefault(job.affinity, worker)
        waiting.remove(job)
        return job

    def _replace(self, busy: dict[Future[None], Worker]) -> None:
        """Drop workers that are in the middle of a job nobody waits for."""
        for worker in busy.values():
            worker.dismiss()
        for future, worker in busy.items():
            future.exception()
            worker.close()
            self._workers[self._workers.index(worker)] = Worker()
            self._owners.clear()


def _next(results: SimpleQueue[Any]) -> Any:
    """Ctrl-C does not end a wait that has no timeout once polars has installed its signal handler."""
    while True:
        with suppress(Empty):
            return results.get(timeout=0.1)
