"""What `race` and `estimate` share: a field of configurations that get further folds round by round."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections import deque
from collections.abc import Iterable

import numpy as np

from pipequant.searching.folds import allowed_gaps
from pipequant.searching.searcher import Partial, Searcher, Task
from pipequant.space import Configuration


class RoundSearcher(Searcher):
    """A round is planned once all results of the one before are in, so the number of workers changes nothing."""

    ranges = True
    patient = True
    adaptive = False

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.entrants: list[Configuration] = []
        self.errors = np.empty((0, task.folds))
        """A row per entrant and a column per fold, with NaN where there is no score."""
        self.means = np.empty(0)
        """Over the folds that each has had; infinite without a score."""
        self.reached = np.empty(0, int)
        self.failed = np.empty(0, bool)
        self._rows: dict[frozenset, int] = {}
        self._due: deque[tuple[int, int]] = deque()
        self._running: dict[int, int] = {}

    def enter(self, configurations: Iterable[Configuration]) -> list[int]:
        """Their rows. Those that are new to the field are added to it."""
        rows = []
        for configuration in configurations:
            rows.append(self._rows.setdefault(frozenset(configuration.items()), len(self.entrants)))
            if rows[-1] == len(self.entrants):
                self.entrants.append(configuration)
        new = len(self.entrants) - len(self.means)
        self.errors = np.pad(self.errors, ((0, new), (0, 0)), constant_values=np.nan)
        self.means = np.pad(self.means, (0, new), constant_values=np.inf)
        self.reached, self.failed = np.pad(self.reached, (0, new)), np.pad(self.failed, (0, new))
        return rows

    @property
    def finished(self) -> np.ndarray:
        return np.isfinite(self.means) & (self.reached == self.task.folds)

    @property
    def settled(self) -> np.ndarray:
        """Finished, or without a score."""
        return self.finished | np.isinf(self.means)

    @property
    def is_between_rounds(self) -> bool:
        return not self._due and not self._running

    def siblings(self, configuration: Configuration) -> Iterable[Configuration]:
        """Those that the same fit serves come along, unless a budget below the grid's would count them."""
        is_free = self.task.budget >= self._distinct
        return self.task.siblings(configuration) if self.task.siblings and is_free else ()

    def row(self, configuration: Configuration) -> int | None:
        return self._rows.get(frozenset(configuration.items()))

    @abstractmethod
    def next_round(self) -> dict[int, int]:
        """The entrants that go on, and the folds that each will then have had. Empty to end the run."""

    def ask(self) -> Configuration | None:
        if self.is_between_rounds:
            planned = self.next_round()
            served = {
                other: folds
                for row, folds in planned.items()
                for other in map(self.row, self.siblings(self.entrants[row]))
                if other is not None and not self.failed[other] and self.reached[other] == self.reached[row]
            }
            self._due.extend((served | planned).items())
        if not self._due:
            return None
        row, folds = self._due.popleft()
        asked = Partial(self.entrants[row], folds)
        self._running[id(asked)] = row
        return asked

    def tell(self, configuration: Configuration, error: float | None) -> None:
        assert isinstance(configuration, Partial)
        row, mean = self._running.pop(id(configuration)), math.inf if error is None else error
        errors = np.array([mean]) if configuration.errors is None else configuration.errors
        self.reached[row], self.means[row] = len(errors), mean
        self.errors[row, : len(errors)] = np.where(np.isfinite(errors), errors, np.nan)
        self.failed[row] = (~np.isfinite(errors)).sum() > allowed_gaps(self.task.folds)
