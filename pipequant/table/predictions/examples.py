"""What the store knows of a dataset: each example's name, label and group, and the user's own columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from pipequant.table.predictions.outputs import Label, plain_labels

OUR_COLUMNS = ("dataset", "example", "name", "label", "labels", "positions", "group", "unit", "weight")


@dataclass(frozen=True, eq=False)
class Examples:
    names: Sequence[str]
    labels: np.ndarray
    """A class or a value per example, or a column of them per target."""
    is_classification: bool
    validation: Sequence[np.ndarray]
    """Each fold's validation rows, in the order of their predictions."""
    test: np.ndarray
    groups: np.ndarray | None = None
    units: np.ndarray | None = None
    """A number per example, equal for those that the splits keep together: groups and near-copies."""
    weights: np.ndarray | None = None
    columns: pl.DataFrame | None = None
    """The user's own, for `--by`."""

    @cached_property
    def _encoded(self) -> list[tuple[np.ndarray, np.ndarray]]:
        targets = self.labels.reshape(len(self.labels), -1).T
        return [np.unique(target, return_inverse=True) for target in targets if self.is_classification]

    @property
    def classes(self) -> list[list[Label]]:
        return [list(plain_labels(classes)) for classes, _ in self._encoded]

    def frame(self, dataset: str) -> pl.DataFrame:
        """`label` is the first target's, and `labels` lists every target's. Classes are text.

        `positions` says where each label stands among its target's probabilities, from 1.
        """
        count = len(self.labels)
        targets = [
            pl.Series(list(map(str, classes))).gather(positions)
            for classes, (_, positions) in zip(self.classes, self._encoded, strict=True)
        ] or list(map(pl.Series, self.labels.reshape(count, -1).T.astype(float)))
        positions = np.column_stack([codes + 1 for _, codes in self._encoded] or [np.empty((count, 0), int)])
        ours = pl.select(
            dataset=pl.lit(dataset),
            example=pl.int_range(count, dtype=pl.Int32),
            name=_texts(self.names),
            label=targets[0],
            labels=pl.concat_list([target.alias(str(number)) for number, target in enumerate(targets)]),
            positions=pl.Series(positions).cast(pl.List(pl.Int32)),
            group=pl.lit(None, pl.String) if self.groups is None else _texts(self.groups),
            unit=pl.int_range(count) if self.units is None else pl.Series(self.units, dtype=pl.Int64),
            weight=pl.lit(1.0) if self.weights is None else pl.Series(self.weights, dtype=pl.Float64),
        )
        if self.columns is None:
            return ours
        taken, renamed = set(OUR_COLUMNS), {}
        for name in self.columns.columns:
            free = name
            while free.casefold() in taken:  # DuckDB ignores case
                free += "_"
            taken.add(free.casefold())
            renamed[name] = free
        return ours.hstack(self.columns.rename(renamed))


def own_columns(stored: Sequence[str]) -> dict[str, str]:
    """The user's columns as they are stored, by the names that they had. One named like ours got a `_` after it."""
    own = {name: name for name in stored if name not in OUR_COLUMNS}
    renamed = {name[:-1]: name for name in own if name.endswith("_") and name[:-1].casefold() in OUR_COLUMNS}
    return renamed | own


def _texts(values: Any) -> pl.Series:
    return pl.Series(
        list(map(str, values.tolist() if isinstance(values, np.ndarray) else values)), dtype=pl.String
    )
