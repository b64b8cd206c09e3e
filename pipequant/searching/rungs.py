"""The resource that multi-fidelity searchers ration: the table's epochs or, without any, its folds."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence

from pipequant.errors import PipequantError
from pipequant.searching.curves import origin
from pipequant.searching.searcher import Partial, Task
from pipequant.space import Configuration


class Resource:
    """`levels` are the points at which a trial can stop, and `amounts` what it takes to reach each."""

    def __init__(self, task: Task) -> None:
        self._epochs = bool(task.fidelities)
        self.levels: tuple[float, ...] = task.fidelities or tuple(range(1, task.folds + 1))
        if len(self.levels) < 2:
            raise PipequantError(
                "A searcher that stops trials early has nothing to halve: each configuration has one score, with "
                "no folds or epochs to stop at. Use another searcher, or replay a table with learning curves "
                "(`pipequant import FILE --fidelity COLUMN`, or the grid of an objective that yields)."
            )
        self.amounts = [level - origin(self.levels) for level in self.levels]
        self._shares = task.shares or [amount / self.amounts[-1] for amount in self.amounts]

    def rungs(self, factor: float, most: int | None = None) -> list[int]:
        """Positions among the levels: each takes `factor` times as much as the one before, the last takes all.

        With `most`, the first is late enough to leave that many rungs.
        """
        if not factor > 1:
            raise PipequantError(f"The factor of successive halving must be above 1, not {factor!r}.")
        amount = max(self.amounts[0], self.amounts[-1] / factor ** (most - 1) if most else 0)
        positions = []
        while amount < self.amounts[-1]:
            positions.append(self.position(amount))
            amount *= factor
        return sorted({*positions, len(self.levels) - 1})

    def cost(
        self, rungs: Sequence[int], size: int, survivors: Callable[[int], int], paid: int | None = None
    ) -> float:
        """The trials that it takes on average to bring `size` configurations, or their survivors, up the rungs.

        `paid` is the position that they have reached already.
        """
        total, before = 0.0, 0.0 if paid is None else self._shares[paid]
        for share in (self._shares[rung] for rung in rungs):
            total, before, size = total + size * (share - before), share, survivors(size)
        return total

    def position(self, amount: float) -> int:
        """Of the first level that takes at least this much."""
        return min(bisect_left(self.amounts, amount * (1 - 1e-9)), len(self.levels) - 1)

    def partial(self, configuration: Configuration, position: int) -> Partial:
        level = self.levels[position]
        return Partial(configuration, fidelity=level) if self._epochs else Partial(configuration, int(level))
