"""The configurations that the estimator weighs, as rows of whole numbers, and their features."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pipequant.searching.sampling import ordered_values, value_at
from pipequant.space import Configuration, Hyperparameter, Space, Value

LISTED = 10_000
"""A space up to this size is weighed whole. A larger one is sampled, and the sample follows the search."""

SAMPLED = 1_500
_RANGE_VALUES = 8
_RAMPS, _INDICATORS = 16, 64  # the most features of an ordered column, and of any other
_STEPWISE, _SMOOTH = 0.35, 1.2  # the weights of an ordered column's gaps and of its position
ABSENT = -1
"""The code of a hyperparameter whose algorithm is not chosen."""


@dataclass(frozen=True)
class Column:
    name: str
    values: tuple[Value, ...]
    step: int
    """The position of its step's column."""
    algorithm: int | None = None
    """The code of the algorithm that it belongs to; None for a step's own column."""
    ordered: bool = False

    @cached_property
    def encoding(self) -> tuple[np.ndarray, np.ndarray]:
        """Its features, with a row per value and a last one for ABSENT, and the weight of each in a distance.

        An ordered value switches on one feature more than the value below it, so that each gap between
        neighbours gets a length scale of its own. Its position is a last feature, for smooth trends.
        """
        count = len(self.values)
        if self.ordered and count > 2:
            gaps = self._gaps()
            rows = np.clip(np.linspace(0, len(gaps), count)[:, None] - np.arange(len(gaps)), 0, 1)
            rows, weights = np.c_[rows, rows @ gaps], np.r_[_STEPWISE * gaps, _SMOOTH]
        else:
            if count <= _INDICATORS:
                rows = np.eye(count)[:, 1:] if count <= 2 else np.eye(count)
            else:
                rows = np.random.default_rng(0).integers(2, size=(count, _INDICATORS)).astype(float)
            weights = np.full(rows.shape[1], 1 / max(np.abs(rows[-1] - rows[0]).sum(), 1))
        return np.vstack([rows - 0.5, np.zeros(len(weights))]), weights

    def _gaps(self) -> np.ndarray:
        """Between positive numbers a gap is wide if their ratio is: 8 to 81 outweighs 227 to 300."""
        ramps = min(len(self.values) - 1, _RAMPS)
        numbers = np.array(Hyperparameter("", self.values).numbers or [0])
        is_positive = len(numbers) == ramps + 1 and 0 < numbers[0] < numbers[-1] < np.inf
        gaps = np.diff(np.log(numbers)) if is_positive else np.ones(ramps)
        return 0.1 / ramps + 0.9 * gaps / gaps.sum()


class Choices:
    """One component's choices: which of them each candidate makes."""

    def __init__(self, codes: np.ndarray) -> None:
        self.order = np.lexsort(codes.T)
        first = np.r_[True, np.diff(codes[self.order], axis=0).any(axis=1)]
        self.starts = np.flatnonzero(first)
        self.made = np.empty(len(codes), int)
        self.made[self.order] = first.cumsum() - 1

    def __len__(self) -> int:
        return len(self.starts)

    def minima(self, values: np.ndarray) -> np.ndarray:
        """The least of each choice's values."""
        return np.minimum.reduceat(values[self.order], self.starts)

    def leaders(self, values: np.ndarray) -> np.ndarray:
        """The candidate that has it, the first one in a tie."""
        tied = np.flatnonzero((values == self.minima(values)[self.made])[self.order])
        return self.order[tied[np.searchsorted(tied, self.starts)]]

    def count(self, rows: np.ndarray | list[int]) -> np.ndarray:
        """For each candidate, how many of these make its choice."""
        return np.bincount(self.made[rows], minlength=len(self))[self.made]


class Candidates:
    """`codes` has a row per configuration and a column per `Space.columns`: each value's position."""

    def __init__(self, space: Space, on_path: bool, rng: np.random.Generator) -> None:
        self.columns, self.on_path = _columns(space), on_path
        self._starts = [at for at, column in enumerate(self.columns) if column.algorithm is None]
        self._spans = list(map(slice, self._starts, [*self._starts[1:], None]))
        self.whole = not space.continuous and space.size <= LISTED
        self._sample = self._coded(space.configurations()) if self.whole else self._drawn(SAMPLED, rng)
        self._hold(self._sample)
        self.blind = len(self)
        """The first so many candidates stay, and were chosen without regard to any result."""

    def __len__(self) -> int:
        return len(self.codes)

    def configuration(self, row: int) -> Configuration:
        pairs = zip(self.columns, self.codes[row], strict=True)
        return {column.name: column.values[code] for column, code in pairs if code != ABSENT}

    def rows(self, configurations: Iterable[Configuration]) -> np.ndarray:
        """Where they are among the candidates, to which any that a sample lacks are added."""
        coded = self._coded(configurations)
        if any(codes.tobytes() not in self._rows for codes in coded):
            self._hold(np.vstack([self.codes, coded]))
        return np.array([self._rows[codes.tobytes()] for codes in coded], int)

    def renew(self, predicted: np.ndarray, rng: np.random.Generator) -> None:
        """Beside the first sample, take variations of each choice's least prediction."""
        leaders = self.codes[np.concatenate([choices.leaders(predicted) for choices in self.values])]
        changed = rng.integers(len(self.columns), size=(SAMPLED, 2, 1)) == np.arange(len(self.columns))
        varied = np.where(changed.any(axis=1), self._drawn(SAMPLED, rng), rng.choice(leaders, SAMPLED))
        parts = [self._sample, leaders, self._mended(varied, rng)]
        # Each sampled tuple meets the best of the other steps.
        for span in self._spans if self.on_path else ():
            parts.append(np.tile(self.codes[predicted.argmin()], (SAMPLED, 1)))
            parts[-1][:, span] = self._sample[:, span]
        self._hold(np.vstack(parts))

    def _hold(self, codes: np.ndarray) -> None:
        self.codes = codes = codes[np.sort(Choices(codes).leaders(np.zeros(len(codes))))]
        self._rows = {row.tobytes(): at for at, row in enumerate(codes)}
        self.features = np.hstack(
            [column.encoding[0][codes[:, at]] for at, column in enumerate(self.columns)]
        )
        self.algorithms = [Choices(codes[:, [at]]) for at in self._starts]
        self.paths = Choices(codes[:, self._starts])
        self.settings = self.values = self.algorithms
        steps = [self.columns[at].name for at in self._starts]
        owned = list(zip(steps, self.algorithms, strict=True))
        if self.on_path:
            # The choices are each algorithm's tuples of values, and each hyperparameter's values.
            self.settings = [Choices(codes[:, span]) for span in self._spans]
            self.values = [Choices(codes[:, [at]]) for at in range(len(self.columns))]
            steps += [self.columns[column.step].name for column in self.columns]
            owned = list(zip(steps, self.settings + self.values, strict=True))
        self.components = [(step, choices) for step, choices in owned if len(choices) > 1]

    def _coded(self, configurations: Iterable[Configuration]) -> np.ndarray:
        places = {
            column.name: {value: at for at, value in enumerate(column.values)} for column in self.columns
        }
        codes = [
            [place[chosen[name]] if name in chosen else ABSENT for name, place in places.items()]
            for chosen in configurations
        ]
        return np.array(codes, int).reshape(-1, len(places))

    def _drawn(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._mended(np.full((count, len(self.columns)), ABSENT), rng)

    def _mended(self, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Blank what the chosen algorithms don't have, and draw what they lack."""
        for at, column in enumerate(self.columns):
            blank = codes[:, at] == ABSENT
            codes[blank, at] = rng.integers(len(column.values), size=blank.sum())
            if column.algorithm is not None:
                codes[codes[:, column.step] != column.algorithm, at] = ABSENT
        return codes


def _columns(space: Space) -> list[Column]:
    columns: list[Column] = []
    for step in space.steps:
        position = len(columns)
        columns.append(Column(step.name, tuple(algorithm.name for algorithm in step.algorithms), position))
        for code, algorithm in enumerate(step.algorithms):
            for name, hyperparameter in step.columns(algorithm).items():
                values, ordered = _values(hyperparameter)
                columns.append(Column(name, values, position, code, ordered))
    return columns


def _values(hyperparameter: Hyperparameter) -> tuple[tuple[Value, ...], bool]:
    """The values to try, and whether they are in order. None follows the numbers, as in `max_depth`."""
    if hyperparameter.range:
        shares = (np.arange(_RANGE_VALUES) + 0.5) / _RANGE_VALUES
        return tuple(dict.fromkeys(value_at(hyperparameter, share) for share in shares)), True
    given = replace(
        hyperparameter, values=tuple(value for value in hyperparameter.values if value is not None)
    )
    none = (None,) if None in hyperparameter.values else ()
    return (*ordered_values(given), *none), given.numbers is not None
