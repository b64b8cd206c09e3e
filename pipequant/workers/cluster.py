"""Runs jobs on a Dask cluster. All that a job needs travels through the scheduler.

Each Dask thread keeps a worker process of its own, so timeouts, crashes and thread counts are as they are
locally, and an estimator that kills its process never takes a Dask worker with it.
"""

from __future__ import annotations

import pickle
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any

import cloudpickle
from distributed import Client, Future, KilledWorker, get_worker

from pipequant.errors import PipequantError
from pipequant.notes import note
from pipequant.run.provenance import versions
from pipequant.workers.jobs import Job
from pipequant.workers.parcels import Parcel
from pipequant.workers.worker import Worker, WorkerLost

_CONNECT_SECONDS = 10
_REPORT_SECONDS = 2.0
_LEAST_SUBMITTED = 64  # enough for an adaptive cluster to see that there is work
_PARCELS_HELD = 8
_ATTEMPTS = 3
_this_thread = threading.local()


@dataclass
class _Running:
    job: Job
    future: Future
    attempt: int
    seen: set[int] = field(default_factory=set)


class ClusterExecutor:
    remote = True

    def __init__(self, scheduler: Any) -> None:
        """`scheduler` is an address, a cluster object or a client. A client is left open."""
        self._borrowed = isinstance(scheduler, Client)
        try:
            self._client = (
                scheduler
                if self._borrowed
                else Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
            )
        except (OSError, ValueError, TypeError) as problem:
            raise PipequantError(
                f"No Dask scheduler answers at {scheduler} ({problem}). "
                "Give the address that `dask scheduler` prints, such as tcp://HOST:8786."
            ) from problem
        self._parcels: dict[str, Future] = {}
        self._versions = versions()
        self._topic = f"pipequant-{uuid.uuid4().hex}"
        self._news: SimpleQueue[Any] = SimpleQueue()
        self._client.subscribe_topic(self._topic, lambda event: self._news.put(event[1]))
        self._threads, self._counted = 0, 0.0
        if not self._client.nthreads():
            note("The scheduler has no workers yet. The run starts when the first one joins.")

    @property
    def size(self) -> int:
        if time.monotonic() - self._counted > _REPORT_SECONDS:
            self._threads, self._counted = sum(self._client.nthreads().values()), time.monotonic()
        return max(self._threads, 1)

    def run(self, jobs: Iterable[Job]) -> Generator[Any]:
        jobs = iter(jobs)
        running: dict[str, _Running] = {}
        try:
            while True:
                self._check_connection()
                for job in islice(jobs, max(0, max(3 * self.size, _LEAST_SUBMITTED) - len(running))):
                    self._submit(running, job, 1, set())
                if not running:
                    return
                try:
                    key, report = self._news.get(timeout=_REPORT_SECONDS)
                except Empty:
                    continue
                if each := running.get(key):
                    for number, result in pickle.loads(report) if report else self._finish(running, key):
                        if number not in each.seen:
                            each.seen.add(number)
                            yield result
        finally:
            if running and self._client.status == "running":
                self._client.cancel([each.future for each in running.values()])

    def close(self) -> None:
        self._parcels.clear()
        if not self._borrowed:
            self._client.close()
        elif self._client.status == "running":
            self._client.unsubscribe_topic(self._topic)

    def _check_connection(self) -> None:
        if self._client.status != "running":
            raise PipequantError("The Dask scheduler is gone. Start it and run the same command to resume.")

    def _submit(self, running: dict[str, _Running], job: Job, attempt: int, seen: set[int]) -> None:
        key = f"pipequant-{uuid.uuid4().hex}"
        call = cloudpickle.dumps((job.function, job.arguments))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            parcels = map(self._held, job.parcels)
            future = self._client.submit(
                _carry_out, call, self._versions, self._topic, key, *parcels, key=key
            )
        running[key] = _Running(job, future, attempt, seen)
        future.add_done_callback(lambda _: self._news.put((key, None)))

    def _held(self, parcel: Parcel) -> Future:
        """The parcel as a task's result. Scattered data would be lost with the workers that hold it."""
        future = self._parcels.pop(parcel.key, None)
        if future is None:
            future = self._client.submit(Parcel, parcel.key, parcel.content, key=f"parcel-{parcel.key}")
        self._parcels = dict(list(self._parcels.items())[-_PARCELS_HELD:]) | {parcel.key: future}
        return future

    def _finish(self, running: dict[str, _Running], key: str) -> list[tuple[int, Any]]:
        done = running.pop(key)
        try:
            return pickle.loads(done.future.result())
        except (PipequantError, WorkerLost):
            raise
        except Exception as problem:
            self._check_connection()
            if isinstance(problem, KilledWorker) and done.attempt < _ATTEMPTS:
                self._parcels.clear()
                self._submit(running, done.job, done.attempt + 1, done.seen)
                return []
            raise PipequantError(
                f"The Dask cluster failed ({type(problem).__name__}: {problem}). Check that the scheduler and "
                "its workers run, with pipequant installed, and run the same command to resume."
            ) from problem


def _carry_out(call: bytes, expected: dict[str, str], topic: str, key: str, *parcels: Parcel) -> bytes:
    """On a Dask worker: all of a job's results. A long job also reports them on the way."""
    if not hasattr(_this_thread, "worker"):
        _this_thread.worker, _this_thread.versions = Worker(), versions()
    for name in ("pipequant", "scikit-learn"):
        if _this_thread.versions[name] != expected[name]:
            raise PipequantError(
                f"A Dask worker has {name} {_this_thread.versions[name]} and this machine has "
                f"{expected[name]}, so their scores may differ. Install one version everywhere."
            )
    function: Callable[..., Iterator[tuple[int, Any]]]
    function, arguments = pickle.loads(call)
    results, reported, last = [], 0, time.monotonic()
    for result in function(_this_thread.worker, parcels, *arguments):
        results.append(result)
        if time.monotonic() - last > _REPORT_SECONDS:
            get_worker().log_event(topic, (key, pickle.dumps(results[reported:])))
            reported, last = len(results), time.monotonic()
    return pickle.dumps(results)
