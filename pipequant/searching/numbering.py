"""Numbers a space's configurations in the order of `Space.configurations`, without listing them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from pipequant.space import Configuration, Space, Step, cells
from pipequant.table.writing import configuration_frame

NUMBERED = 2**40
"""The largest space whose numbers are kept in arrays."""


class _Places:
    """Numbers the settings of one step. The later steps have `stride` configurations for each of them."""

    def __init__(self, step: Step, stride: int) -> None:
        self.step, self.size = step, 0
        self.stride = stride
        self.algorithms: dict[str, tuple[int, list[tuple[str, tuple, dict]]]] = {}
        for algorithm in step.algorithms:
            self.algorithms[algorithm.name] = (
                self.size,
                [
                    (column, searched.values, {value: index for index, value in enumerate(searched.values)})
                    for column, searched in step.columns(algorithm).items()
                ],
            )
            self.size += algorithm.size

    def place(self, row: Mapping[str, Any]) -> int:
        first, columns = self.algorithms[row[self.step.name]]
        within = 0
        for column, values, indices in columns:
            index = indices.get(row[column])
            if index is None:  # a space holds dates, decimals and values of mixed types as text
                index = indices[str(cells([row[column]])[0])]
            within = within * len(values) + index
        return first + within

    def setting(self, place: int) -> Configuration:
        name = next(name for name, (first, _) in reversed(self.algorithms.items()) if first <= place)
        first, columns = self.algorithms[name]
        within, chosen = place - first, []
        for column, values, _ in reversed(columns):
            within, index = divmod(within, len(values))
            chosen.append((column, values[index]))
        return {self.step.name: name, **dict(reversed(chosen))}


class Numbering:
    """From configurations to numbers and back, one at a time or as frames. The space has no ranges."""

    def __init__(self, space: Space) -> None:
        self._steps = [
            _Places(step, Space(space.steps[at + 1 :]).size) for at, step in enumerate(space.steps)
        ]
        self.space, self.size = space, space.size

    def number(self, configuration: Configuration) -> int:
        return sum(step.place(configuration) * step.stride for step in self._steps)

    def configuration(self, number: int) -> Configuration:
        configuration: Configuration = {}
        for step in self._steps:
            configuration |= step.setting(number // step.stride % step.size)
        return configuration

    def numbers(self, rows: pl.DataFrame) -> np.ndarray:
        """Each row's number, or -1 if it lies outside the space."""
        numbers = np.zeros(len(rows), np.int64)
        for step in self._steps:
            own = rows.select(pl.selectors.by_name(Space((step.step,)).columns))
            distinct = own.unique()
            places = []
            for row in distinct.iter_rows(named=True):
                try:
                    places.append(step.place(row))
                except KeyError:
                    places.append(-1)
            known = distinct.with_columns(pl.Series("__", places, pl.Int64))
            found = own.join(known, on=own.columns, nulls_equal=True, maintain_order="left")["__"].to_numpy()
            numbers = np.where((numbers < 0) | (found < 0), -1, numbers + found * step.stride)
        return numbers

    def frame(self, numbers: np.ndarray) -> pl.DataFrame:
        """The configurations with these numbers, as a table's columns."""
        columns: list[pl.Series] = []
        for step in self._steps:
            places, which = np.unique(numbers // step.stride % step.size, return_inverse=True)
            settings = [step.setting(place) for place in places.tolist()]
            columns += configuration_frame(Space((step.step,)), settings)[which].get_columns()
        return pl.DataFrame(columns)
