"""Runs jobs in worker processes on this machine."""

import threading
import warnings
from collections.abc import Generator, Hashable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from queue import SimpleQueue
from typing import Any

from pipequant.workers import starting
from pipequant.workers.jobs import Job, Workers, next_in, ready
from pipequant.workers.worker import WAITING, Worker

_LOOK_AHEAD = 32
_BACKED_UP = 512
"""With so many results waiting to be stored, no further jobs are planned."""


class LocalWorkers(Workers):
    """Make them before reading any data: until a library starts threads, workers cost next to nothing."""

    def __init__(self, size: int, timeout: float | None = None, threads: int = 1) -> None:
        """With several `threads`, as for a network, each worker is a new interpreter that starts on first use."""
        self.timeout = timeout
        self._workers = [Worker(threads) for _ in range(size)]
        self._threads = ThreadPoolExecutor(size, "pipequant")
        self._owners: dict[Hashable, Worker] = {}
        self._taking, self._given_up = threading.Lock(), threading.Event()
        if threads == 1 and not self._fork():
            starting.fresh_method()

    @property
    def size(self) -> int:
        return len(self._workers)

    def run(self, jobs: Iterable[Job | None]) -> Generator[tuple[Job, Any]]:
        jobs = iter(jobs)
        waiting: list[Job] = []
        busy: dict[Future[None], Worker] = {}
        news: SimpleQueue[Any] = SimpleQueue()
        self._given_up = given_up = threading.Event()

        def work(worker: Worker) -> None:
            """Goes from job to job by itself, so that no worker waits while results are stored."""
            while not given_up.is_set() and (job := self._take(waiting, worker)):
                with closing(worker.run(job, self.timeout)) as results:
                    for result in results:
                        if given_up.is_set():
                            return
                        if result is not WAITING:
                            news.put((job, result))

        try:
            while True:
                if news.qsize() < _BACKED_UP or not busy:
                    waiting += list(ready(jobs, _LOOK_AHEAD + self.size - len(waiting)))
                idle = [worker for worker in self._workers if worker not in busy.values()] if waiting else []
                for worker in idle[: len(waiting)]:
                    busy[future := self._threads.submit(work, worker)] = worker
                    future.add_done_callback(news.put)
                if not busy:
                    return
                if isinstance(item := next_in(news), Future):
                    del busy[item]
                    item.result()
                else:
                    yield item
        finally:
            given_up.set()
            wait(busy)

    def close(self) -> None:
        self._given_up.set()
        self._threads.shutdown()
        for worker in self._workers:
            worker.stop()

    def _fork(self) -> bool:
        if not starting.may_fork():
            return False
        # Python warns of any other thread, also of one that is harmless.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            for worker in self._workers:
                worker.start("fork")
                if starting.has_native_threads():
                    worker.stop()
                    return False
        return True

    def _take(self, waiting: list[Job], worker: Worker) -> Job | None:
        """The first job whose kind no other worker has begun on, else the first of all."""
        with self._taking:
            own = (job for job in waiting if self._owners.get(job.affinity, worker) is worker)
            if job := next(own, None) or next(iter(waiting), None):
                waiting.remove(job)
                if job.affinity is not None:
                    self._owners.setdefault(job.affinity, worker)
            return job
