"""What workers run, and what they offer, on this machine or on a cluster."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any

from pipequant.workers.parcels import Parcel, pack

POLL_SECONDS = 0.1
"""Ctrl-C does not end a wait that has no timeout once polars has installed its signal handler."""


class WorkerLost(Exception):
    """A worker's process ended, or ran out of time, in the middle of a job. The message says which."""


@dataclass(frozen=True, eq=False)
class Job:
    """A worker calls `function(*unpacked parcels, *arguments)`, and sends back each result that it yields."""

    function: Callable[..., Iterable[Any]]
    arguments: tuple[Any, ...] = ()
    parcels: tuple[Parcel, ...] = ()
    affinity: Hashable = None
    """Jobs that share it are cheaper on the same worker."""


class Workers(AbstractContextManager["Workers"]):
    remote = False
    """Whether the workers may lack this machine's files."""
    timeout: float | None = None
    """The seconds that a job may take for each of its results."""

    @property
    @abstractmethod
    def size(self) -> int:
        """How many jobs run at a time."""

    @abstractmethod
    def run(self, jobs: Iterable[Job | None]) -> Generator[tuple[Job, Any]]:
        """Each result with its job, as they come. If a job's worker is lost, its last result is a `WorkerLost`.

        `jobs` is read only a little way ahead. None there means that no job is ready before the next result.
        What a job raises is raised here. Closing the generator stops the jobs that still run.
        """

    def pack(self, value: object) -> Parcel:
        return pack(value, remote=self.remote)

    def close(self) -> None:
        """End the workers, if there are any to end."""

    def map(self, function: Callable[..., Any], items: Iterable[Any], *parcels: Parcel) -> Iterator[Any]:
        """`function(*unpacked parcels, item)` for each item, in any order. Raises `WorkerLost` if one is."""
        with closing(self.run(Job(_once, (function, value), parcels) for value in items)) as results:
            for _, result in results:
                if isinstance(result, WorkerLost):
                    raise result
                yield result

    def __exit__(self, *_: object) -> None:
        self.close()


def ready(jobs: Iterator[Job | None], most: int) -> Iterator[Job]:
    """The jobs that can be taken now."""
    return islice(iter(lambda: next(jobs, None), None), max(most, 0))


def next_in(queue: SimpleQueue[Any]) -> Any:
    while True:
        with suppress(Empty):
            return queue.get(timeout=POLL_SECONDS)


def _once(*arguments: Any) -> Iterator[Any]:
    *unpacked, function, item = arguments
    yield function(*unpacked, item)
