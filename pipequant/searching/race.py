"""Racing (Maron and Moore, 1994; Birattari and others, 2002), in which a dropped configuration can return."""

from __future__ import annotations

import math
from itertools import islice

import numpy as np

from pipequant.errors import PipequantError
from pipequant.searching.folds import MANY_FOLDS
from pipequant.searching.paired import Gaps, paired_gaps
from pipequant.searching.rounds import RoundSearcher
from pipequant.searching.searcher import Task
from pipequant.space import Configuration

MOST_ENTRANTS = 100_000
_MOST_FIRST_FOLDS = 4
_GROWTH = 1.2
_RISK_OVER_FEW, _RISK_OVER_MANY = 0.15, 0.1  # over many folds, a configuration is judged more often
_FIRST_RIVALS = 0.1
"""The share of the field that takes a second fold while nothing is known of the noise."""
_INDIFFERENCE = 0.75
"""Over few folds, a rival must win by this many standard errors of the leader's mean (Bechhofer, 1954).

Near ties take the most folds to part, and other folds would part them otherwise.
"""


class RaceSearcher(RoundSearcher):
    """Round by round, the leader and all that may still beat it are scored on further folds or examples.

    To go on, a configuration needs a chance of `risk` times the square root of the share of folds that it has had.
    The first rounds are cheap and easily misled, so they drop only what is far behind.
    """

    ends_by_itself = True

    def __init__(self, task: Task, risk: float | None = None) -> None:
        super().__init__(task)
        if task.folds < 2:
            raise PipequantError(
                "race has nothing to race on: each configuration has one score, or gets all its scores in one "
                "call. Give it folds, or examples with per_example=True, or use another searcher."
            )
        if risk is None:
            risk = _RISK_OVER_MANY if task.folds >= MANY_FOLDS else _RISK_OVER_FEW
        if not 0 <= risk < 0.5:
            raise PipequantError(f"The risk of a race must be at least 0 and below 0.5, not {risk!r}.")
        self._risk, self._first = risk, min(max(task.folds // MANY_FOLDS, 1), _MOST_FIRST_FOLDS)
        self._budget = task.budget * task.folds
        self._blocks: np.ndarray | None = None
        self.enter(self._entrants())

    def _entrants(self) -> list[Configuration]:
        """The whole grid or, on a small budget, as many as leave half of it for the later rounds."""
        room = max(min(self._budget // 2, self._budget - self.task.folds) // self._first, 1)
        if min(room, self._distinct) > MOST_ENTRANTS:
            raise PipequantError(f"A race takes at most {MOST_ENTRANTS:,} configurations. Lower --budget.")
        if not self.space.continuous and self.space.size <= room:
            return list(self.space.configurations())
        return list(islice(iter(self.draw_new, None), room))

    def next_round(self) -> dict[int, int]:
        reached, folds = self.reached, self.task.folds
        if not reached.any():
            return dict.fromkeys(range(len(reached)), self._first)
        if self.failed.all():
            return {}
        if self.task.first_fold_blocks and folds < MANY_FOLDS and reached.max() == 1:
            self._blocks = self.task.first_fold_blocks(self.entrants, self.errors[:, 0])
        front = reached[~self.failed].max()
        candidates = np.flatnonzero(~self.failed & (reached == front))
        leader = int(candidates[self.means[candidates].argmin()])
        rivals = self._rivals(leader, paired_gaps(self.errors[:, :front], leader, folds, self._blocks))
        if returning := [row for row in rivals if reached[row] < front]:
            going = returning  # they catch up first, as one of them may be the true leader
        else:
            going = [leader, *rivals] if front < folds else []
        targets = np.minimum(np.ceil(reached * _GROWTH), folds).astype(int)
        planned = self._within_budget({row: int(targets[row]) for row in going}, folds - front)
        if (
            front < folds
            and planned.keys() <= {leader}
            and (front > 1 or len(candidates) == 1 or not planned)
        ):
            planned = {leader: folds}
        return planned

    def _rivals(self, leader: int, gaps: Gaps) -> list[int]:
        """Those that are unfinished and may yet beat the leader, the likeliest first."""
        open_to = ~self.failed & (self.reached < self.task.folds)
        open_to[leader] = False
        rows = np.flatnonzero(open_to)
        if np.isnan(gaps.standard_error).all():
            count = math.ceil(_FIRST_RIVALS * len(rows)) + 1
            return rows[self.means[rows].argsort(kind="stable")[:count]].tolist()
        needed = self._risk * np.sqrt(self.reached / self.task.folds)
        chance = gaps._replace(estimate=gaps.estimate + self._margin(leader)).chance_of_winning()
        rows = rows[chance[rows] >= needed[rows]]
        return rows[(-chance[rows]).argsort(kind="stable")].tolist()

    def _margin(self, leader: int) -> float:
        """By how much a rival has to win. Without the first fold's predictions, by anything."""
        if self._blocks is None:
            return 0.0
        variance = self._blocks[leader].var(ddof=1) / self._blocks.shape[1] / self.task.folds
        return _INDIFFERENCE * float(np.nan_to_num(np.sqrt(variance)))

    def _within_budget(self, planned: dict[int, int], reserve: int) -> dict[int, int]:
        """If not all of them could finish, the first ones, for half of what is left after the leader's `reserve`."""
        left, rows = self._budget - self.reached.sum(), list(planned)
        if self._budget >= self.errors.size:
            return planned
        costs = np.cumsum([planned[row] - self.reached[row] for row in rows])
        affordable = costs <= math.ceil((left - reserve) / 2)
        return {row: planned[row] for row, fits in zip(rows, affordable, strict=True) if fits}
