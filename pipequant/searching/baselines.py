"""Grid and random search. They never look at a result, so a replay can lay out many of their runs at once."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from itertools import count
from random import Random

import numpy as np

from pipequant.searching.numbering import NUMBERED, Numbering
from pipequant.searching.searcher import Searcher, Task
from pipequant.space import Configuration, Space


class PlannedSearcher(Searcher):
    """`plan` fixes the whole run in advance, and `ask` reads it out."""

    adaptive = False

    @staticmethod
    @abstractmethod
    def plan(space: Space, seeds: range, trials: int) -> np.ndarray:
        """Configuration numbers, one row per seed. Fewer `trials` give the start of the same rows."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._asks = self._planned()

    def _planned(self) -> Iterator[Configuration]:
        numbering, seeds, done = Numbering(self.space), range(self.task.seed, self.task.seed + 1), 0
        while numbers := self.plan(self.space, seeds, 4 * done + 128)[0, done:].tolist():
            yield from map(numbering.configuration, numbers)
            done += len(numbers)

    def ask(self) -> Configuration | None:
        return next(self._asks, None)


class GridSearcher(PlannedSearcher):
    """Every configuration once, in the pipeline's order. Patience does not apply to it."""

    patient = True
    ends_by_itself = True

    @staticmethod
    def plan(space: Space, seeds: range, trials: int) -> np.ndarray:
        return np.tile(np.arange(min(trials, space.size)), (len(seeds), 1))


class RandomSearcher(PlannedSearcher):
    """Each step's algorithm uniformly, then each of its hyperparameters uniformly, with replacement."""

    ranges = True

    @staticmethod
    def plan(space: Space, seeds: range, trials: int) -> np.ndarray:
        # Each trial takes one uniform number. Scaled to n choices, its whole part makes the choice, and its
        # fraction, uniform again, goes on to the next.
        shares = _shares(seeds, trials)
        numbers = np.zeros(shares.shape, np.int64)
        for step in space.steps:
            sizes = np.array([choice.size for choice in step.algorithms])
            shares *= len(sizes)
            algorithm = shares.astype(np.int64)
            shares -= algorithm
            shares *= sizes.astype(float).take(algorithm)
            within = shares.astype(np.int64)
            shares -= within
            numbers *= sizes.sum()
            numbers += (sizes.cumsum() - sizes).take(algorithm)
            numbers += within
        return numbers

    def _planned(self) -> Iterator[Configuration]:
        if self.space.continuous or self.space.size > NUMBERED:
            return (self.draw() for _ in count())
        return super()._planned()


def _shares(seeds: range, trials: int, block: int = 64) -> np.ndarray:
    """Uniform numbers that depend on seed and trial alone, without a generator for each seed.

    Philox turns a counter into four numbers. Each block of trials has a stream of its own, in which each seed
    owns one stretch, so consecutive seeds are read in one call.
    """
    streams = (
        np.random.Philox(key=index, counter=seeds.start * block // 4) for index in range(-(-trials // block))
    )
    blocks = [np.random.Generator(stream).random((len(seeds), block)) for stream in streams]
    blocks[-1] = blocks[-1][:, : (trials - 1) % block + 1]
    return np.hstack(blocks)


class UniformSearcher(PlannedSearcher):
    """Every configuration equally likely, and none twice."""

    @staticmethod
    def plan(space: Space, seeds: range, trials: int) -> np.ndarray:
        size = space.size
        numbers = np.empty((len(seeds), min(trials, size)), np.int64)
        for row, seed in zip(numbers, seeds, strict=True):
            rng, drawn = np.random.default_rng(seed), np.empty(0, np.int64)
            distinct = rng.permutation(size) if size <= 10_000 else drawn
            while len(distinct) < len(row):  # batches of fixed sizes keep the start of a run the same
                drawn = np.concatenate([drawn, rng.integers(size, size=len(drawn) + 256)])
                distinct = drawn[np.sort(np.unique(drawn, return_index=True)[1])]
            row[:] = distinct[: len(row)]
        return numbers

    def _planned(self) -> Iterator[Configuration]:
        if (size := self.space.size) <= NUMBERED:
            return super()._planned()
        numbering, draws = Numbering(self.space), Random(self.task.seed)  # too many to fear a repeat
        return (numbering.configuration(draws.randrange(size)) for _ in count())
