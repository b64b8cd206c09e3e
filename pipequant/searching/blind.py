"""Searchers that never look at a result. A replay can therefore lay out many of their runs at once."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import count

import numpy as np

from pipequant.searching.numbering import configuration_at, random_configuration
from pipequant.searching.searcher import Searcher
from pipequant.space import Configuration, Space

NUMBERED = 2**53
"""The largest space whose configurations are drawn by number."""


class BlindSearcher(Searcher):
    """`plan` fixes the whole run in advance, and `ask` reads it out."""

    @staticmethod
    @abstractmethod
    def plan(space: Space, seeds: Sequence[int], trials: int) -> np.ndarray:
        """Configuration numbers, one row per seed. Fewer `trials` give the start of the same rows."""

    @cached_property
    def _asks(self) -> Iterator[Configuration]:
        return self._planned()

    def _planned(self) -> Iterator[Configuration]:
        done = 0
        while len(numbers := self.plan(self.space, [self.task.seed], 4 * done + 256)[0, done:]):
            yield from (configuration_at(self.space, number) for number in numbers.tolist())
            done += len(numbers)

    def ask(self) -> Configuration | None:
        return next(self._asks, None)


class GridSearcher(BlindSearcher):
    """Every configuration once, in the pipeline's order. Patience does not apply to it."""

    ranges = False
    patient = True

    @staticmethod
    def plan(space: Space, seeds: Sequence[int], trials: int) -> np.ndarray:
        return np.tile(np.arange(min(trials, space.size)), (len(seeds), 1))


class RandomSearcher(BlindSearcher):
    """Each step's algorithm uniformly, then each of its hyperparameters uniformly, with replacement."""

    @staticmethod
    def plan(space: Space, seeds: Sequence[int], trials: int) -> np.ndarray:
        shares = np.empty((len(seeds), trials, len(space.steps)))
        for row, seed in zip(shares, seeds, strict=True):
            np.random.default_rng(seed).random(out=row)
        numbers = np.zeros(shares.shape[:2], np.int64)
        for index, step in enumerate(space.steps):
            sizes = np.array([each.size for each in step.algorithms])
            # The whole part picks the algorithm; the fraction, uniform again, picks among its value tuples.
            scaled = shares[:, :, index] * len(sizes)
            algorithm = scaled.astype(np.int64)
            within = ((scaled - algorithm) * sizes[algorithm]).astype(np.int64)
            numbers = numbers * sizes.sum() + (sizes.cumsum() - sizes)[algorithm] + within
        return numbers

    def _planned(self) -> Iterator[Configuration]:
        if self.space.continuous or self.space.size > NUMBERED:
            return (random_configuration(self.space, self.rng) for _ in count())
        return super()._planned()


class UniformSearcher(BlindSearcher):
    """Every configuration equally likely, and none twice."""

    ranges = False

    @staticmethod
    def plan(space: Space, seeds: Sequence[int], trials: int) -> np.ndarray:
        size = space.size
        numbers = np.empty((len(seeds), min(trials, size)), np.int64)
        for row, seed in zip(numbers, seeds, strict=True):
            rng, drawn, distinct = np.random.default_rng(seed), np.empty(0, np.int64), np.empty(0, np.int64)
            if size <= 10_000:
                distinct = rng.permutation(size)
            while len(distinct) < len(row):  # batches of fixed sizes keep the start of a run the same
                drawn = np.concatenate([drawn, rng.integers(size, size=len(drawn) + 256)])
                distinct = drawn[np.sort(np.unique(drawn, return_index=True)[1])]
            row[:] = distinct[: len(row)]
        return numbers

    def _planned(self) -> Iterator[Configuration]:
        if self.space.size <= NUMBERED:
            return super()._planned()
        width = self.space.size.bit_length() // 8 + 8  # a repeat is too unlikely to be worth a check
        numbers = (int.from_bytes(self.rng.bytes(width)) % self.space.size for _ in count())
        return (configuration_at(self.space, number) for number in numbers)
