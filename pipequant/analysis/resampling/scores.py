"""A table's scores as one matrix per dataset, configurations by folds, in an order that its rows' does not affect."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import polars as pl

from pipequant.analysis.resampling.groups import Grouping
from pipequant.table.database import quoted
from pipequant.table.table import Table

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


@dataclass(frozen=True)
class Scores:
    """One dataset's configurations that have an error, the best first."""

    steps: Sequence[Settings]
    settings: np.ndarray
    """Per step and configuration, the number of its setting."""
    scores: np.ndarray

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

    def choices(self, rows: np.ndarray, position: int, columns: Sequence[str]) -> np.ndarray:
        """A label per row for its values in these columns of one step."""
        step = self.steps[position]
        values = [step.values.get(name, step.algorithm) for name in columns or [step.name]]
        numbers = Grouping(_joined(values)).codes
        return numbers.astype(np.min_scalar_type(len(numbers)))[self.settings[position][rows]]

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

    def kinships(self, rows: np.ndarray) -> np.ndarray:
        """Labels for the ways in which these rows can be related, and so share noise or an effect."""
        steps = []
        for step, own in zip(self.steps, self.settings[:, rows], strict=True):
            columns = step.columns[:, own]
            steps.append(columns[(columns != columns[:, :1]).any(1)])
        labels = _relations(tuple(len(each) for each in steps if len(each))) @ np.concatenate(steps)
        return np.vstack([self._paths[0].codes[rows].astype(np.uint64), labels])


@cache
def _relations(widths: tuple[int, ...]) -> np.ndarray:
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


def fold_scores(table: Table) -> Iterator[tuple[str | None, Scores]]:
    """Each dataset that has several folds, with its scores. Lower is better."""
    own = {step: table.columns_of(step) for step in table.steps}
    marks = [f"hash({', '.join(map(quoted, names))})" for names in own.values()]
    key = f"hash(dataset, {', '.join(map(quoted, table.configuration_columns))})"
    folds = table.query("SELECT DISTINCT dataset, fold FROM results ORDER BY ALL")
    folds = folds.with_columns(place=pl.int_range(pl.len(), dtype=pl.Int32).over("dataset"))
    datasets = folds.group_by("dataset", maintain_order=True).len().filter(pl.col("len") > 1)
    if datasets.is_empty():
        return

    configurations = table.query(
        f"SELECT {key} AS key, dataset, {', '.join(f'{mark} AS mark{at}' for at, mark in enumerate(marks))} "
        f"FROM {table.scored} WHERE error IS NOT NULL ORDER BY dataset"
    ).with_row_index("at")
    steps, numbers = [], []
    for at, (step, names) in enumerate(own.items()):
        listed = ", ".join(map(quoted, [step, *(name for name in names if name != step)]))
        seen = table.query(
            f"SELECT DISTINCT {listed}, {marks[at]} AS __mark FROM {table.scored} ORDER BY ALL"
        )
        steps.append(_settings(step, seen.drop("__mark")))
        order = seen["__mark"].to_numpy().argsort()
        found = seen["__mark"].to_numpy()[order].searchsorted(configurations[f"mark{at}"].to_numpy())
        numbers.append(order.astype(np.min_scalar_type(len(order)))[found])

    table.register("_fold_places", folds)
    table.register("_configuration_rows", configurations.select("key", "at"))
    cells = table.query(
        f'SELECT "at", place, score FROM (SELECT {key} AS key, dataset, fold, {quoted(table.metric)}::DOUBLE AS score '
        "FROM results) AS _rows JOIN _configuration_rows USING (key) JOIN _fold_places AS _folds "
        "ON _folds.dataset IS NOT DISTINCT FROM _rows.dataset AND _folds.fold IS NOT DISTINCT FROM _rows.fold"
    )
    scores = np.zeros((len(configurations), datasets["len"].to_numpy().max()))
    for part in cells.iter_slices(2**20):
        scores[part["at"].to_numpy(), part["place"].to_numpy()] = part["score"].to_numpy()
    del cells
    if table.maximize:
        np.negative(scores, out=scores)

    spans = configurations.group_by("dataset").agg(start=pl.col("at").min(), stop=pl.col("at").max() + 1)
    for dataset, count, start, stop in datasets.join(spans, on="dataset", nulls_equal=True).iter_rows():
        settings, own_scores = np.array([each[start:stop] for each in numbers]), scores[start:stop, :count]
        order = np.lexsort((*settings[::-1], own_scores.sum(1)))
        yield dataset, Scores(steps, settings[:, order], own_scores[order])


def _settings(step: str, seen: pl.DataFrame) -> Settings:
    algorithms = seen[step].cast(pl.String)
    numbers = {each.name: each.rank("dense").fill_null(0).to_numpy() for each in seen.drop(step)}
    index = (algorithms.rle_id()).to_numpy()
    return Settings(step, algorithms.unique(maintain_order=True).to_list(), index, numbers)
