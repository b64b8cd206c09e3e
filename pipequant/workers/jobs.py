"""What every executor runs, and what it offers."""

from __future__ import annotations

from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from pipequant.workers.parcels import Parcel


@dataclass(frozen=True, eq=False)
class Job:
    """`function(worker, parcels, *arguments)` runs in a thread and leaves the risky work to that `Worker`.

    It yields pairs of a number and a result. A job that runs twice gives each number once.
    """

    function: Callable[..., Iterator[tuple[int, Any]]]
    parcels: tuple[Parcel, ...]
    arguments: tuple[Any, ...]
    affinity: Hashable = None
    """Jobs that share it are cheaper on the same worker."""


class Executor(Protocol):
    remote: bool
    """Whether the workers may lack this machine's files."""

    @property
    def size(self) -> int:
        """How many jobs run at a time."""

    def run(self, jobs: Iterable[Job]) -> Generator[Any]:
        """Yield results as they come, reading only a little way ahead in `jobs`."""

    def close(self) -> None: ...
