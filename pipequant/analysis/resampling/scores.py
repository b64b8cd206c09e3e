"""A table's scores as one matrix per dataset, configurations by folds, in an order that its rows' does not affect."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from pipequant.analysis.resampling.groups import Grouping
from pipequant.space import column_name

_MIXER = np.uint64(0x9E3779B97F4A7C15)

Pool = tuple[tuple[str, ...], ...]
"""Per step, the algorithms allowed."""


@dataclass(frozen=True)
class Settings:
    """One step's settings, numbered in the order of their values."""

    name: str
    algorithms: list[str]
    algorithm: np.ndarray
    """Per setting, an index into `algorithms`."""
    values: dict[str, np.ndarray]
    """Per hyperparameter column and setting, the number of its value; 0 for NULL."""

    @cached_property
    def columns(self) -> np.ndarray:
        """Per setting, the algorithm and then each value."""
        return np.array([self.algorithm, *self.values.values()], np.uint64)

    def columns_of(self, algorithm: str) -> tuple[str, ...]:
        return tuple(name for name in self.values if name.startswith(column_name(self.name, algorithm, "")))


@dataclass(frozen=True)
class Scores:
    """One dataset's configurations that have an error, the best first."""

    steps: Sequence[Settings]
    settings: np.ndarray
    """Per step and configuration, the number of its setting."""
    scores: np.ndarray
    """Per configuration and fold, or block of folds."""
    stands_for: np.ndarray
    """How many configurations each one stands for: more than itself if it is part of a sample."""
    inflation: float
    """The factor by which standard errors exceed what the folds' scatter shows, as folds share training rows."""

    @cached_property
    def _paths(self) -> tuple[Grouping, np.ndarray]:
        """The configurations by path, and per step each path's algorithm."""
        chosen = [step.algorithm[own] for step, own in zip(self.steps, self.settings, strict=True)]
        paths = Grouping(_joined(chosen))
        return paths, np.array([each[paths.first] for each in chosen])

    @cached_property
    def paths(self) -> dict[str, Pool]:
        """Each path's pool, by its name."""
        named = [
            [step.algorithms[at] for at in own] for step, own in zip(self.steps, self._paths[1], strict=True)
        ]
        return {"/".join(path): tuple((name,) for name in path) for path in zip(*named, strict=True)}

    def choices(self, rows: np.ndarray, pool: Pool) -> dict[tuple[str, ...], np.ndarray]:
        """For each component of a pool, by its columns, a label for the choice that each row makes."""
        found: dict[tuple[str, ...], np.ndarray] = {}
        for step, algorithms, own in zip(self.steps, pool, self.settings[:, rows], strict=True):
            if len(algorithms) > 1:
                found[step.name,] = step.algorithm[own]
            elif all(len(each) == 1 for each in pool) and (columns := step.columns_of(algorithms[0])):
                found[columns] = own
                found |= {(name,): step.values[name][own] for name in columns}
        return {columns: labels for columns, labels in found.items() if (labels != labels[0]).any()}

    def pool(self, allowed: Pool) -> np.ndarray:
        """The rows that use one of the allowed algorithms at every step."""
        paths, chosen = self._paths
        wanted = np.ones(paths.count, bool)
        for step, names, algorithms in zip(self.steps, allowed, chosen, strict=True):
            wanted &= np.array([name in names for name in step.algorithms])[algorithms]
        if wanted.sum() == 1:
            path = wanted.argmax()
            return paths.order[paths.starts[path] :][: paths.sizes[path]]
        return wanted[paths.codes].nonzero()[0]

    def relations(self, rows: np.ndarray) -> np.ndarray:
        """Labels for the ways in which these rows can be related, and so share noise or an effect."""
        steps = []
        for step, own in zip(self.steps, self.settings[:, rows], strict=True):
            columns = step.columns[:, own]
            steps.append(columns[(columns != columns[:, :1]).any(1)])
        labels = _relation_weights(tuple(len(each) for each in steps if len(each))) @ np.concatenate(steps)
        return np.vstack([self._paths[0].codes[rows].astype(np.uint64), labels])


@cache
def _relation_weights(widths: tuple[int, ...]) -> np.ndarray:
    """Per relation, the weights that hash the columns which relatives agree in, for steps of so many columns.

    They agree in one step, in all others, in all up to one, in one column or in all others: the likeliest first.
    """
    steps = np.arange(len(widths))[:, None]
    owners, alone = steps.ravel().repeat(widths), np.eye(sum(widths), dtype=bool)
    subsets = np.vstack([owners == steps, owners <= steps, owners != steps, alone, ~alone])
    distinct = {each.tobytes(): each for each in subsets if each.any() and not each.all()}
    return np.array(list(distinct.values()), np.uint64).reshape(-1, len(owners)) * _powers(len(owners))


@cache
def _powers(count: int) -> np.ndarray:
    return np.cumprod(np.full(count, _MIXER))


def _joined(columns: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """One label per row, equal where all columns are: a polynomial hash, which can't overflow as a product can."""
    return _powers(len(columns)) @ np.asarray(columns, np.uint64)
