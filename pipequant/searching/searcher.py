"""The ask/tell interface that every searcher has, in replays and in live searches alike."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from pipequant.searching.sampling import distinct_configurations, random_setting
from pipequant.space import Configuration, Space, Step

_REDRAWS = 2_000


@dataclass(frozen=True)
class Task:
    """All that a searcher knows at the start of a run. It holds no result."""

    space: Space
    """What may be asked for: already narrowed to the regular configurations, a path or a pool."""
    budget: int
    """The most trials that the run may spend."""
    seed: int = 0
    """From 0 to 2**32 - 1."""
    patience: int = 0
    """The run ends after this many trials without a better error; 0 for never."""
    folds: int = 1
    """The folds behind one error; 1 in a table without folds."""
    path: str | None = None
    """The path of an HPO run; None for CASH."""
    fidelities: tuple[float, ...] = ()
    """The epochs, checkpoints or sample sizes at which there are scores, ascending; none if there is one only."""
    objectives: tuple[str, ...] = ()
    """With two or more, their names, the metric first."""
    shares: tuple[float, ...] = ()
    """For each of the `fidelities`, the share of a trial that it takes to reach it, on average over the curves."""
    siblings: Callable[[Configuration], Iterable[Configuration]] | None = None
    """In a live search, the other configurations that a configuration's fit serves at next to no cost."""
    first_fold_blocks: Callable[[Sequence[Configuration], np.ndarray], np.ndarray | None] | None = None
    """Given configurations and their errors on fold 0: a row each, of its errors on equal parts of that fold."""


class Partial(dict):
    """A configuration to be scored on the first `folds` folds of the run, or trained up to a `fidelity`.

    It costs that share of a trial, less what an earlier `Partial` of the same configuration has paid for.
    """

    finished = False
    """Set before `tell`: True if the error is the final one, as on a curve that ends before `fidelity`."""
    errors: np.ndarray | None = None
    """Set before `tell` if it asked for `folds`: the error on each of them, and NaN where there is none."""

    def __init__(
        self, configuration: Configuration, folds: int | None = None, *, fidelity: float | None = None
    ) -> None:
        super().__init__(configuration)
        self.folds, self.fidelity = folds, fidelity


class Searcher(ABC):
    """Write `ask`, and `tell` if results matter. Each run builds its own instance."""

    ranges: ClassVar[bool] = False
    """True if it can draw from a continuous range. Any other would pass such algorithms over, so it is refused."""

    patient: ClassVar[bool] = False
    """True if patience never ends its runs, because a better best error is not what it is after."""

    ends_by_itself: ClassVar[bool] = False
    """True if a `patient` searcher knows when to stop, and so may have the whole grid as its default budget."""

    adaptive: ClassVar[bool] = True
    """False if no result that is still out could change its asks. A live search then runs many at once."""

    multi_objective: bool = False
    """True if, where the task has `objectives`, it is told a tuple of them and not the metric's error alone."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.space = task.space
        # `history = []` in the class's body would otherwise show each run the results of those before it.
        for name in dir(type(self)):
            shared = getattr(type(self), name, None)
            if isinstance(shared, list | dict | set | deque | np.ndarray) and not name.startswith("__"):
                vars(self).setdefault(name, deepcopy(shared))

    @cached_property
    def rng(self) -> np.random.Generator:
        """The run's own random numbers. Draw from nothing else, and the seed decides the run."""
        return np.random.default_rng(self.task.seed)

    def draw(self, *steps: Step) -> Configuration:
        """A random algorithm, with random values, for each of `steps`; by default for every step."""
        drawn: Configuration = {}
        for step in steps or self.space.steps:
            drawn |= random_setting(step, step.algorithms[self.rng.integers(len(step.algorithms))], self.rng)
        return drawn

    def draw_new(self) -> Configuration | None:
        """As `draw`, but never one that this method has given before. None once it finds no other."""
        drawn = vars(self).setdefault("_drawn_before", set())
        for _ in range(0 if len(drawn) == self._distinct else _REDRAWS):
            configuration = self.draw()
            if (key := tuple(configuration.values())) not in drawn:
                drawn.add(key)
                return configuration
        return None

    @cached_property
    def _distinct(self) -> float:
        return distinct_configurations(self.space)

    @abstractmethod
    def ask(self) -> Configuration | None:
        """The next configuration, or None if there is nothing to try.

        With several workers it is called again before earlier results are told. None then means "wait for
        a result"; with no result outstanding it ends the run.
        """

    def tell(self, configuration: Configuration, error: Any) -> None:  # noqa: B027
        """The error of the very object that `ask` returned: lower is better, None if failed or missing."""
