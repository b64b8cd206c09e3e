"""Reads data as it was read for a stored table, so that the two still match."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from pipequant.data.dataset import Dataset
from pipequant.data.leaks import copies, recodings
from pipequant.data.rows import NO_GROUPS, Reading
from pipequant.data.sources import Source
from pipequant.errors import PipequantError, Question
from pipequant.notes import logger
from pipequant.table.metadata import DatasetFacts

Load = Callable[[Reading], Dataset]

_MOST_SUSPECTS = 4


@dataclass
class _Attempt:
    """A reading's outcome. Its notes are held back until it is chosen."""

    outcome: Dataset | PipequantError
    notes: list[logging.LogRecord]

    @classmethod
    def of(cls, load: Load, reading: Reading) -> _Attempt:
        notes: list[logging.LogRecord] = []

        def hold(record: logging.LogRecord) -> bool:
            notes.append(record)
            return False

        logger.addFilter(hold)
        try:
            return cls(load(reading), notes)
        except PipequantError as problem:
            return cls(problem, notes)
        finally:
            logger.removeFilter(hold)

    @property
    def dataset(self) -> Dataset | None:
        return self.outcome if isinstance(self.outcome, Dataset) else None

    def matches(self, stored: Sequence[DatasetFacts]) -> bool:
        return self.dataset is not None and any(self.dataset.matches(each.fingerprint) for each in stored)

    def chosen(self) -> Dataset:
        for each in self.notes:
            logger.handle(each)
        if isinstance(self.outcome, PipequantError):
            raise self.outcome
        return self.outcome


def as_stored(
    load: Load, source: Source, asked: Reading, stored: Sequence[DatasetFacts], remembered: bool
) -> Dataset:
    """The reading that gives a stored fingerprint. If none does, the asked one, or if `remembered` a stored one."""
    ways = list({(each.target, each.group_column, *_options(each)): each for each in stored}.values())
    theirs = [_with_options(asked, each, source) for each in ways]
    attempts = []
    for reading in [*theirs, asked] if remembered else [asked, *theirs]:
        attempts.append(_Attempt.of(load, reading))
        if attempts[-1].matches(stored):
            return attempts[-1].chosen()
    today = next((each for each in attempts if each.dataset), attempts[0]) if remembered else attempts[0]
    for reading in theirs:
        if earlier := next(
            (each for each in _as_in_format_1(load, reading, stored) if each.matches(stored)), None
        ):
            return _warned(earlier.chosen(), today)
    return today.chosen()


def _options(facts: DatasetFacts) -> tuple[str | None, tuple[str, ...], tuple[str, ...], tuple[str, ...]]:
    return facts.weight_column, facts.drop, facts.keep, facts.missing


def _with_options(asked: Reading, facts: DatasetFacts, source: Source) -> Reading:
    """What the user says now, and for the rest what was said then."""
    return replace(
        asked,
        target=facts.target if asked.target is None and source.y is None else asked.target,
        groups=facts.group_column if asked.groups is None else asked.groups,
        sample_weight=facts.weight_column if asked.sample_weight is None else asked.sample_weight,
        drop=asked.drop or facts.drop,
        keep=asked.keep or facts.keep,
        missing=asked.missing or facts.missing,
    )


def _as_in_format_1(load: Load, reading: Reading, stored: Sequence[DatasetFacts]) -> Iterator[_Attempt]:
    """Format 1 did not record which columns it left out, so each choice of the likely ones is tried."""
    reading = replace(reading, format_1=True, groups=NO_GROUPS if reading.groups is None else reading.groups)
    yield (whole := _Attempt.of(load, reading))
    dataset = whole.dataset
    if not dataset or dataset.kind != "table" or dataset.y.ndim > 1 or dataset.target is None:
        return
    if all(each.rows != len(dataset) for each in stored):
        return
    X = dataset.X
    unique = [name for name, each in X.items() if each.dtype.kind != "f" and each.astype(str).is_unique]
    suspects = list(dict.fromkeys(map(str, [*copies(X, dataset.y), *recodings(X, dataset.y), *unique])))
    for count in range(1, _MOST_SUSPECTS + 1):
        for dropped in combinations(suspects[:_MOST_SUSPECTS], count):
            yield _Attempt.of(load, replace(reading, drop=(*reading.drop, *dropped)))


def _warned(earlier: Dataset, today: _Attempt) -> Dataset:
    if isinstance(today.outcome, Dataset):
        said = [each.getMessage() for each in today.notes if not each.getMessage().startswith("Predicting")]
    else:
        said = [today.outcome.doubt if isinstance(today.outcome, Question) else str(today.outcome)]
    logger.warning(
        f"{earlier.name} is read as it was when the table was made, and the table keeps its splits. Its scores "
        "may rest on a leak or a misread column; `grid --force` starts afresh."
        + "".join(f"\n  A new table would say: {each}" for each in said)
    )
    return earlier
