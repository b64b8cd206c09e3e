"""What a table lacks, found a few configurations at a time: memory never holds them all."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import TypeVar

import polars as pl

from pipequant.space import Configuration, configuration_id

T = TypeVar("T")


class StoredFolds:
    """Which folds of one dataset's configurations are stored."""

    def __init__(self, keys: pl.LazyFrame | None = None) -> None:
        """`keys` has the columns `configuration` and `fold`."""
        self._masks: dict[str, int] = {}
        if keys is not None:
            for row in keys.select("configuration", "fold").unique().collect(engine="streaming").iter_rows():
                self.add(*row)

    def add(self, key: str, fold: int) -> None:
        self._masks[key] = self._masks.get(key, 0) | 1 << fold

    def lacking(self, configuration: Configuration, folds: Sequence[int]) -> Sequence[int]:
        mask = self._masks and self._masks.get(configuration_id(configuration))
        return [fold for fold in folds if not mask >> fold & 1] if mask else folds


@dataclass(frozen=True)
class Backlog:
    """Iterating gives each configuration that lacks any of `folds`, with those that it lacks."""

    dataset: str
    configurations: Callable[[], Iterable[Configuration]]
    """Called for each pass."""
    folds: Sequence[int]
    stored: StoredFolds = field(default_factory=StoredFolds)
    dry_run: bool = False
    """Whether only a sample will be timed, so that costly preparation may be left out."""

    def __iter__(self) -> Iterator[tuple[Configuration, Sequence[int]]]:
        for each in self.configurations():
            if folds := self.stored.lacking(each, self.folds):
                yield each, folds

    def __len__(self) -> int:
        """The number of outcomes that were lacking when it was first asked for."""
        return self._size

    @cached_property
    def _size(self) -> int:
        return sum(len(folds) for _, folds in self)

    def by_fold(self, configurations: Sequence[Configuration]) -> Iterator[tuple[int, list[Configuration]]]:
        """Each fold that some of these lack, with those that lack it."""
        lacking: dict[int, list[Configuration]] = {fold: [] for fold in self.folds}
        for each in configurations:
            for fold in self.stored.lacking(each, self.folds):
                lacking[fold].append(each)
        return (each for each in lacking.items() if each[1])


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    while chunk := list(islice(rest, size)):
        yield chunk
