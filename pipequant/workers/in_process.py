"""Runs jobs in the calling process, where a debugger works and nothing needs to be pickled."""

import pickle
import sys
import threading
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import redirect_stdout
from contextvars import copy_context
from queue import SimpleQueue
from typing import Any

from threadpoolctl import threadpool_limits

from pipequant.notes import note
from pipequant.seeding import unchanged_globals
from pipequant.workers.jobs import POLL_SECONDS, Job, WorkerLost, Workers, next_in, ready
from pipequant.workers.parcels import Parcel


class InProcess(Workers):
    """One job at a time, each taken only when the one before has ended."""

    size = 1

    def __init__(self, threads: int | None = 1) -> None:
        """As in a worker, libraries use one thread. None leaves their `threads` as they are."""
        self.threads = threads

    def pack(self, value: object) -> Parcel:
        return Parcel("", b"", value=value)

    def run(self, jobs: Iterable[Job | None]) -> Generator[tuple[Job, Any]]:
        with threadpool_limits(self.threads), unchanged_globals(), redirect_stdout(sys.stderr):
            for job in ready(iter(jobs), sys.maxsize):
                yield from _results(job)


class Threads(InProcess):
    """Many jobs at a time, for those that mostly wait. A job's results come when it has ended."""

    def __init__(self, size: int, given_up: threading.Event) -> None:
        """A thread can't be stopped. So `given_up` is set to ask the jobs to end, and they are waited for."""
        self.size, self._given_up = size, given_up

    def run(self, jobs: Iterable[Job | None]) -> Generator[tuple[Job, Any]]:
        jobs, threads = iter(jobs), ThreadPoolExecutor(self.size, "pipequant")
        running: set[Future[Any]] = set()
        ended: SimpleQueue[Future[Any]] = SimpleQueue()
        try:
            with redirect_stdout(sys.stderr):
                while True:
                    for job in ready(jobs, self.size - len(running)):
                        future = threads.submit(copy_context().run, _all_results, job)
                        running.add(future)
                        future.add_done_callback(ended.put)
                    if not running:
                        return
                    running.remove(future := next_in(ended))
                    yield from future.result()
        finally:
            threads.shutdown(wait=False)
            if running:
                self._given_up.set()
                note("Waiting for the calls under way, so that their outputs are kept.")
            while wait(running, POLL_SECONDS).not_done:
                pass


def _all_results(job: Job) -> list[tuple[Job, Any]]:
    return list(_results(job))


def _results(job: Job) -> Iterator[tuple[Job, Any]]:
    values = [pickle.loads(parcel.content) if parcel.content else parcel.value for parcel in job.parcels]
    try:
        for result in job.function(*values, *job.arguments):
            yield job, result
    except SystemExit as ending:
        yield job, WorkerLost(f"SystemExit: exit status {ending.code}")
