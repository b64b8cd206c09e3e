"""Regularised evolution (Real, Aggarwal, Huang and Le, 2019): the oldest member dies, not the worst."""

from __future__ import annotations

import math
from collections import deque

from pipequant.searching.sampling import random_setting, value_at
from pipequant.searching.searcher import Searcher, Task
from pipequant.space import Configuration

_REDRAWS = 20


class EvolutionSearcher(Searcher):
    """A child is the best of a few members with one algorithm or one value changed."""

    ranges = True

    def __init__(self, task: Task, population: int = 20, tournament: int = 5) -> None:
        super().__init__(task)
        self._size = max(1, min(population, task.budget // 4))
        self._tournament = tournament
        self._members: deque[tuple[float, Configuration]] = deque(maxlen=self._size)
        self._asked: set[frozenset] = set()
        self._steps = {step.name: step for step in self.space.steps}
        self._hyperparameters = self.space.hyperparameters
        self._mutable = {step.name for step in self.space.steps if len(step.algorithms) > 1} | {
            column for column, searched in self._hyperparameters.items() if len(searched.values) != 1
        }

    def ask(self) -> Configuration | None:
        # A repeat would teach nothing, so it is drawn again: as a child first, then anywhere.
        for attempt in range(2 * _REDRAWS):
            breeds = len(self._members) == self._size and attempt < _REDRAWS
            configuration = self._child() if breeds else self.draw()
            if (key := frozenset(configuration.items())) not in self._asked:
                self._asked.add(key)
                return configuration
        return None if len(self._asked) == self._distinct else configuration

    def _child(self) -> Configuration:
        rivals = self.rng.permutation(self._size)[: self._tournament].tolist()
        child = dict(min((self._members[index] for index in rivals), key=lambda member: member[0])[1])
        columns = [column for column in child if column in self._mutable]
        if not columns:
            return child
        column = columns[self.rng.integers(len(columns))]
        if step := self._steps.get(column):
            old = step.algorithm(str(child[column]))
            others = [algorithm for algorithm in step.algorithms if algorithm is not old]
            for dropped in step.columns(old):
                del child[dropped]
            return child | random_setting(step, others[self.rng.integers(len(others))], self.rng)
        return child | {column: value_at(self._hyperparameters[column], self.rng.random())}

    def tell(self, configuration: Configuration, error: float | None) -> None:
        self._members.append((math.inf if error is None else error, configuration))
