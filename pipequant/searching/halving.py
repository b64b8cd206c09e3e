"""Successive halving with folds as the resource: many get one fold, and only the best get them all."""

from __future__ import annotations

import math
from collections import deque

from pipequant.searching.searcher import Partial, Searcher, Task
from pipequant.space import Configuration

_REDRAWS = 200


class HalvingSearcher(Searcher):
    """Brackets follow one another until the run ends. With one fold it is random search without repeats."""

    ranges = True

    def __init__(self, task: Task, factor: int = 2) -> None:
        super().__init__(task)
        self._factor = max(factor, 2)
        self._rungs = [1]
        while self._rungs[-1] < task.folds:
            self._rungs.append(min(self._rungs[-1] * self._factor, task.folds))
        self._due: deque[Partial] = deque()
        self._seen: set[frozenset] = set()
        self._paid = 0  # in folds, with all that the open brackets will still need
        # For each configuration being scored: its rung's size and results, which its rivals share.
        self._rung_of: dict[int, tuple[int, list[tuple[float, Partial]]]] = {}

    def _cost(self, entrants: int) -> int:
        """The folds that a bracket takes in all."""
        total = 0
        for before, folds in zip([0, *self._rungs], self._rungs, strict=False):
            total += entrants * (folds - before)
            entrants = math.ceil(entrants / self._factor)
        return total

    def ask(self) -> Configuration | None:
        if not self._due:
            self._open_bracket()
        return self._due.popleft() if self._due else None

    def _open_bracket(self) -> None:
        """As many entrants as leave one winner; fewer if the budget or the patience would end it early."""
        room = self.task.budget * self.task.folds - self._paid
        room = min(room, self.task.patience * self.task.folds or room)
        size = self._factor ** (len(self._rungs) - 1)
        while size and self._cost(size) > room:
            size -= 1
        entrants: list[Configuration] = []
        for _ in range(size * _REDRAWS):
            configuration = self.draw()
            if (key := frozenset(configuration.items())) not in self._seen:
                self._seen.add(key)
                entrants.append(configuration)
                if len(entrants) == size:
                    break
        self._paid += self._cost(len(entrants))
        self._due.extend(self._rung(entrants, self._rungs[0]))

    def _rung(self, entrants: list[Configuration], folds: int) -> list[Partial]:
        asks = [Partial(each, folds) for each in entrants]
        rung: tuple[int, list[tuple[float, Partial]]] = (len(asks), [])
        self._rung_of.update((id(each), rung) for each in asks)
        return asks

    def tell(self, configuration: Configuration, error: float | None) -> None:
        assert isinstance(configuration, Partial)
        size, results = self._rung_of.pop(id(configuration))
        results.append((math.inf if error is None else error, configuration))
        if len(results) == size and configuration.folds < self.task.folds:
            best = sorted(results, key=lambda result: result[0])[: math.ceil(size / self._factor)]
            folds = self._rungs[self._rungs.index(configuration.folds) + 1]
            promoted = self._rung([each for score, each in best if score < math.inf], folds)
            self._due.extendleft(reversed(promoted))
