"""Successive halving (Jamieson and Talwalkar, 2016), Hyperband (Li and others, 2018) and ASHA (2020)."""

from __future__ import annotations

import heapq
import math
from bisect import bisect_left, insort
from collections import deque
from dataclasses import dataclass, field
from itertools import cycle, islice

from pipequant.searching.folds import MANY_FOLDS
from pipequant.searching.rungs import Resource
from pipequant.searching.searcher import Partial, Searcher, Task
from pipequant.space import Configuration

MOST_RUNGS = 5


@dataclass
class _Stage:
    """The configurations of one bracket that meet on one rung."""

    rung: int
    size: int
    results: list[tuple[float, Configuration]] = field(default_factory=list)


class HalvingSearcher(Searcher):
    """Brackets follow one another until the run ends. Each starts on the lowest rung and leaves one winner."""

    ranges = True

    def __init__(self, task: Task, factor: int = 2, most_rungs: int | None = None) -> None:
        super().__init__(task)
        self._factor, self._resource = factor, Resource(task)
        self._rungs = self._resource.rungs(factor, most_rungs)
        self._due: deque[Partial] = deque()
        self._paid = 0.0  # in trials, with all that the open brackets will still need
        self._stages: dict[int, _Stage] = {}

    def _next_bracket(self, room: float) -> tuple[int, int]:
        """Its first rung, and how many configurations start there.

        One example says little. So if `room` lets all configurations enter, they start as high as it allows.
        """
        if self.task.folds >= MANY_FOLDS and not self.task.fidelities and self._distinct < math.inf:
            for first in reversed(range(len(self._rungs) - 1)):
                if self._cost(first, int(self._distinct)) <= room:
                    return first, int(self._distinct)
        return 0, math.ceil(self._factor ** (len(self._rungs) - 1))

    def _survivors(self, size: int) -> int:
        return math.ceil(size / self._factor)

    def _cost(self, first: int, size: int, paid: int | None = None) -> float:
        return self._resource.cost(self._rungs[first:], size, self._survivors, paid)

    def ask(self) -> Configuration | None:
        if not self._due:
            self._open_bracket()
        return self._due.popleft() if self._due else None

    def _open_bracket(self) -> None:
        """It has fewer configurations if the budget or the patience would end it early."""
        room = min(self.task.budget - self._paid, self.task.patience or math.inf) + 1e-9
        first, size = self._next_bracket(room)
        size = bisect_left(range(1, size + 1), True, key=lambda entered: self._cost(first, entered) > room)
        entrants = list(islice(iter(self.draw_new, None), size))
        self._paid += self._cost(first, len(entrants))
        self._due.extend(self._staged(entrants, first))

    def _staged(self, entrants: list[Configuration], rung: int) -> list[Partial]:
        asks = [self._resource.partial(entrant, self._rungs[rung]) for entrant in entrants]
        self._stages |= dict.fromkeys(map(id, asks), _Stage(rung, len(asks)))
        return asks

    def tell(self, configuration: Configuration, error: float | None) -> None:
        stage = self._stages.pop(id(configuration))
        stage.results.append((math.inf if error is None else error, configuration))
        if len(stage.results) == stage.size and stage.rung + 1 < len(self._rungs):
            best = sorted(stage.results, key=lambda result: result[0])[: self._survivors(stage.size)]
            rung, reached = stage.rung + 1, self._rungs[stage.rung]
            promoted = self._staged([entrant for score, entrant in best if score < math.inf], rung)
            self._paid -= self._cost(rung, len(best), reached) - self._cost(rung, len(promoted), reached)
            self._due.extendleft(reversed(promoted))


class HyperbandSearcher(HalvingSearcher):
    """Brackets of successive halving in turn, from the one that stops earliest to one that stops nothing."""

    def __init__(self, task: Task, factor: int = 3, most_rungs: int | None = MOST_RUNGS) -> None:
        super().__init__(task, factor, most_rungs)
        self._firsts = cycle(range(len(self._rungs)))

    def _next_bracket(self, room: float) -> tuple[int, int]:
        first = next(self._firsts)
        rungs = len(self._rungs) - first
        return first, math.ceil(len(self._rungs) / rungs * self._factor ** (rungs - 1))

    def _survivors(self, size: int) -> int:
        return min(size, max(1, int(size // self._factor)))


class AshaSearcher(Searcher):
    """Promotes a configuration once it is in the best 1 / `factor` of its rung so far, or else starts a new one.

    With no new one left and nothing running, it promotes the best that waits on the highest rung.
    """

    ranges = True

    def __init__(self, task: Task, factor: int = 3, most_rungs: int | None = MOST_RUNGS) -> None:
        super().__init__(task)
        self._factor, self._resource = factor, Resource(task)
        self._rungs = self._resource.rungs(factor, most_rungs)
        room = min(task.budget, task.patience or math.inf) / 2
        while len(self._rungs) > 2 and self._until_one_finishes() > room:
            del self._rungs[0]
        # Per rung below the top: every result in order, and a heap of those not yet promoted.
        self._results: list[list[tuple[float, int]]] = [[] for _ in self._rungs[:-1]]
        self._waiting: list[list[tuple[float, int, Configuration]]] = [[] for _ in self._rungs[:-1]]
        self._running: dict[int, int] = {}

    def _until_one_finishes(self) -> float:
        size = math.ceil(self._factor ** (len(self._rungs) - 1))
        return self._resource.cost(self._rungs, size, self._promotable)

    def _promotable(self, results: int) -> int:
        """How many of a rung's results are good enough to go on."""
        return int(results // self._factor)

    def ask(self) -> Configuration | None:
        rungs = [rung for rung in reversed(range(len(self._waiting))) if self._waiting[rung]]
        for rung in rungs:
            results = self._results[rung]
            if bisect_left(results, self._waiting[rung][0][:2]) < self._promotable(len(results)):
                return self._promoted(rung)
        if (new := self.draw_new()) is not None:
            return self._asked(new, 0)
        return self._promoted(rungs[0]) if rungs and not self._running else None

    def _promoted(self, rung: int) -> Partial:
        return self._asked(heapq.heappop(self._waiting[rung])[2], rung + 1)

    def _asked(self, configuration: Configuration, rung: int) -> Partial:
        partial = self._resource.partial(configuration, self._rungs[rung])
        self._running[id(partial)] = rung
        return partial

    def tell(self, configuration: Configuration, error: float | None) -> None:
        if (rung := self._running.pop(id(configuration))) < len(self._results):
            result = math.inf if error is None else error, len(self._results[rung])  # the earlier wins a tie
            insort(self._results[rung], result)
            if error is not None:
                heapq.heappush(self._waiting[rung], (*result, configuration))
