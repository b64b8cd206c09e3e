"""All that a run knows of a pipeline: an evaluator plans batches, and workers turn them into outcomes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from pipequant.errors import PipequantError
from pipequant.run.backlog import Backlog
from pipequant.space import Configuration, Space
from pipequant.table.metadata import Metadata
from pipequant.table.predictions.examples import Examples
from pipequant.table.predictions.outputs import Outputs
from pipequant.workers.jobs import Workers
from pipequant.workers.parcels import Parcel

_FAILURE_LENGTH = 2000
NOT_CALLED, NEW_INPUT = "_not_called", "_new_input"
"""The one column of an outcome that lacks a call: the run is stopping or, in a check, the step has a version and no
kept output. If that is because it now gets another input, the column is the second, with the input's digest."""
IN_BFLOAT16 = " in bfloat16"
"""Ends the fingerprint of an algorithm whose networks choose that precision on this machine."""
SPENT = "__spent"
"""In an outcome, the money that its rows would cost alone. It becomes `cost` once any row has cost something."""


def failure_text(step: str, problem: BaseException) -> str:
    """An outcome's `failure`. The table gets only the step and the type."""
    return " ".join(f"{step}: {type(problem).__name__}: {problem}".split())[:_FAILURE_LENGTH]


class BudgetSpent(PipequantError):
    """The run has spent `max_cost`. All its work is kept."""


class Clash(PipequantError):
    """Steps have overwritten each other's file. After the message come the algorithms, as `step.algorithm`."""

    def __str__(self) -> str:
        return self.args[0]


@dataclass(frozen=True)
class Outcome:
    """What one configuration gave in one call. It is stored whole or not at all."""

    configuration: Configuration
    columns: Mapping[str, Any]
    """Scores, `seconds`, `seconds_<step>`, `failure`, a fidelity: each one value, or an array with one per row.

    The rows belong to the batch's fold, unless `fold` numbers them or `fold_name` names them.
    A column that the table lacks is added to it.
    """
    predictions: Outputs | None = None
    outputs: Mapping[str, str] | None = None
    """By step, what it said, as text."""


Scored = tuple[str, int, Outcome]
"""A configuration's id, a fold, and the outcome."""


@dataclass(frozen=True, eq=False)
class Batch:
    """A worker calls `function(shared, *parcels, configurations, fold)`, with the parcels unpacked.

    It yields an `Outcome` for each configuration, or hands all that are left on in a list of further
    batches, which any worker may take. The timeout holds from one yield to the next.
    """

    function: Callable[..., Iterable[Outcome | list[Batch]]]
    configurations: Sequence[Configuration]
    fold: int = 0
    parcels: tuple[Parcel, ...] = ()
    affinity: Hashable = None
    """Batches that share it are cheaper on the same worker."""
    divisible: bool = True
    """After a crash or timeout, whether the configurations are tried singly. If not, they fail together."""


@dataclass(frozen=True)
class Stage:
    """Batches that may run side by side. They are read a few at a time."""

    shared: Parcel
    batches: Iterable[Batch]
    skipped_seconds: float = 0.0
    """In a dry run, the time of the preparation that was left out."""


class Evaluator(Protocol):
    """Making one imports the user's code but reads no data, so that workers can still be forked afterwards."""

    fits: bool
    """Whether it fits estimators. If not, it calls functions, which may cost money, and keeps their outputs."""
    pipeline: Any
    """What a table that stays in memory keeps, to build its configurations."""
    space: Space
    configurations: Callable[[], Iterator[Configuration]]
    """The grid: the space's configurations, or a part of them."""
    size: int
    """The number of `configurations`."""

    @property
    def spent(self) -> float:
        """The money that this run has really paid, if the evaluator counts it."""
        return 0.0

    def siblings(self, configuration: Configuration) -> Iterable[Configuration]:
        """Those that cost next to nothing more when they are evaluated together with this one."""
        return ()

    def load(self, stored: Metadata | None) -> Mapping[str, int | None]:
        """Read the data; `stored` describes the table that is resumed.

        Returns by dataset the number of folds, or None if one call gives all of a configuration's rows.
        """

    def columns(self) -> Sequence[str]:
        """The scores that are known before any outcome."""
        return ()

    def describe(self, columns: Sequence[str]) -> Metadata:
        """The identity of the run, with an `Evaluated` origin, given the columns that outcomes have added so far.

        Stored rows hold while the seed, `scores`, their algorithms' `definitions` and their dataset's
        `fingerprint` and `splits` stay equal.
        """

    def unvouched(self) -> Collection[tuple[str, str]]:
        """Each step and algorithm whose rows depend on the user's code, and so are checked before reuse."""

    def required(self) -> Sequence[str]:
        """The scores without which a stored row that did not fail is computed again."""
        return ()

    def examples(self, dataset: str) -> Examples | None:
        """What the outcomes' predictions are about; None if there are no predictions."""
        return None

    def sheets(self) -> Sequence[Any]:
        """Each `Dataset` that is a table of the user's own columns, of which pipequant took one as the target."""
        return ()

    def outcomes(self, backlog: Backlog, workers: Workers) -> Generator[Scored]:
        """Of the whole backlog, as they come."""

    def plan(self, backlog: Backlog, workers: Workers) -> Iterator[Stage]:
        """If it `fits`: the batches behind `outcomes`, for a dry run to time a sample of."""
        return iter(())

    def close(self) -> None:
        """The session has ended."""
