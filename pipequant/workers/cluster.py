"""Runs jobs on a Dask cluster. All that a job needs travels through the scheduler.

Each Dask thread keeps a worker process of its own, so timeouts, crashes and thread counts are as they are
locally, and an estimator that kills its process never takes a Dask worker with it.
A job's results come when it has ended.
"""

import pickle
import threading
import uuid
import warnings
from collections.abc import Generator, Iterable
from contextlib import closing, suppress
from functools import cache
from importlib.metadata import version
from queue import Empty, SimpleQueue
from typing import Any

import cloudpickle
from distributed import Client, Future, get_worker

from pipequant import __version__
from pipequant.errors import PipequantError
from pipequant.notes import note
from pipequant.workers.jobs import Job, Workers, ready
from pipequant.workers.parcels import Parcel
from pipequant.workers.worker import WAITING, Worker

_CONNECT_SECONDS = 10
_CHECK_SECONDS = 2.0
_LEAST_SUBMITTED = 64  # enough for an adaptive cluster to see that there is work
_PARCELS_HELD = 8
_this_thread = threading.local()


class ClusterWorkers(Workers):
    remote = True

    def __init__(self, scheduler: Any, timeout: float | None = None) -> None:
        """`scheduler` is an address, a cluster object or a client. A client is left open."""
        self.timeout = timeout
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
        if not self._client.nthreads():
            note("The scheduler has no workers yet. The run starts when the first one joins.")

    @property
    def size(self) -> int:
        return max(sum(self._client.nthreads().values()), 1)

    def run(self, jobs: Iterable[Job | None]) -> Generator[tuple[Job, Any]]:
        jobs, running = iter(jobs), dict[Future, Job]()
        ended: SimpleQueue[Future] = SimpleQueue()
        try:
            while self._client.status == "running":
                for job in ready(jobs, max(3 * self.size, _LEAST_SUBMITTED) - len(running)):
                    running[future := self._submitted(job)] = job
                    future.add_done_callback(ended.put)
                if not running:
                    return
                with suppress(Empty):
                    job = running.pop(future := ended.get(timeout=_CHECK_SECONDS))
                    yield from ((job, result) for result in _results_of(future))
            raise PipequantError("The Dask scheduler is gone. Start it and run the same command to resume.")
        finally:
            if running and self._client.status == "running":
                self._client.cancel(list(running))

    def close(self) -> None:
        self._parcels.clear()
        if not self._borrowed:
            self._client.close()

    def _submitted(self, job: Job) -> Future:
        key = f"pipequant-{uuid.uuid4().hex}"
        call = cloudpickle.dumps((job.function, job.arguments, self.timeout))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(
                _carry_out, call, _versions(), key, *map(self._held, job.parcels), key=key
            )

    def _held(self, parcel: Parcel) -> Future:
        """The parcel as a task's result. Scattered data would be lost with the workers that hold it."""
        future = self._parcels.pop(parcel.key, None)
        if future is None:
            future = self._client.submit(Parcel, parcel.key, parcel.content, key=f"parcel-{parcel.key}")
        self._parcels = dict(list(self._parcels.items())[-_PARCELS_HELD:]) | {parcel.key: future}
        return future


def _results_of(future: Future) -> list[Any]:
    """Dask itself runs a task again whose worker has left, three times by default."""
    try:
        return pickle.loads(future.result())
    except PipequantError:
        raise
    except Exception as problem:
        raise PipequantError(
            f"The Dask cluster failed ({type(problem).__name__}: {problem}). Check that the scheduler and "
            "its workers run, with pipequant installed, and run the same command to resume."
        ) from problem


@cache
def _versions() -> dict[str, str]:
    return {"pipequant": __version__, "scikit-learn": version("scikit-learn")}


def _carry_out(call: bytes, expected: dict[str, str], key: str, *parcels: Parcel) -> bytes:
    """On a Dask worker: all of a job's results."""
    for name, own in _versions().items():
        if own != expected[name]:
            raise PipequantError(
                f"A Dask worker has {name} {own} and this machine has {expected[name]}, "
                "so their scores may differ. Install one version everywhere."
            )
    if not hasattr(_this_thread, "worker"):
        _this_thread.worker = Worker()
    function, arguments, timeout = pickle.loads(call)
    host, results = get_worker(), []
    with closing(_this_thread.worker.run(Job(function, arguments, parcels), timeout)) as coming:
        for result in coming:
            if result is not WAITING:
                results.append(result)
            # Dask lets a cancelled task run on: its client was interrupted, or has died.
            if getattr(host.state.tasks.get(key), "state", "cancelled") == "cancelled":
                break
    return cloudpickle.dumps(results)
