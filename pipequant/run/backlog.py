"""What a table lacks, found a few configurations at a time: memory never holds them all."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TypeVar

import polars as pl

from pipequant.space import Configuration, configuration_id

T = TypeVar("T")


class StoredFolds:
    """Which folds of one dataset's configurations are stored."""

    def __init__(self, keys: pl.LazyFrame | None = None, is_whole: bool = False) -> None:
        """`keys` has the columns `configuration` and `fold`."""
        self.is_whole = is_whole
        """Whether a configuration that has any row has all."""
        self._flags: defaultdict[str, bytearray] = defaultdict(bytearray)
        if keys is not None:
            keys = keys.select("configuration", fold=0 if is_whole else "fold")
            for row in keys.unique().collect(engine="streaming").iter_rows():
                self.add(*row)

    def add(self, key: str, fold: int) -> None:
        flags = self._flags[key]
        flags.extend(bytes(max(0, fold + 1 - len(flags))))
        flags[fold] = True

    def lacking(self, configuration: Configuration, folds: Sequence[int]) -> Sequence[int]:
        if not (flags := self._flags and self._flags.get(configuration_id(configuration))):
            return folds
        return [] if self.is_whole else [fold for fold in folds if fold >= len(flags) or not flags[fold]]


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
    folder: Path | None = None
    """Where the table keeps its steps' outputs. It need not exist."""
    rows: pl.LazyFrame = field(default_factory=pl.LazyFrame)
    """Those that the dataset had when this was made."""
    afresh: bool = False
    """Whether stored rows are being checked, so that only a step with a version may be answered from a store."""

    def __iter__(self) -> Iterator[tuple[Configuration, Sequence[int]]]:
        for configuration in self.configurations():
            if folds := self.stored.lacking(configuration, self.folds):
                yield configuration, folds

    def __len__(self) -> int:
        """The number of outcomes that were lacking when it was first asked for."""
        return self._size

    @cached_property
    def _size(self) -> int:
        return sum(len(folds) for _, folds in self)

    def by_fold(self, configurations: Sequence[Configuration]) -> Iterator[tuple[int, list[Configuration]]]:
        """Each fold that some of these lack, with those that lack it."""
        lacking: dict[int, list[Configuration]] = {fold: [] for fold in self.folds}
        for configuration in configurations:
            for fold in self.stored.lacking(configuration, self.folds):
                lacking[fold].append(configuration)
        return ((fold, some) for fold, some in lacking.items() if some)


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    while chunk := list(islice(rest, size)):
        yield chunk
