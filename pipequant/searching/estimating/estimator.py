"""The searcher behind `estimate`: it spends its folds on the minima that EC is made of."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from itertools import islice

import numpy as np
from threadpoolctl import ThreadpoolController

from pipequant.searching.estimating.candidates import Candidates, Choices
from pipequant.searching.estimating.model import Observed, Process
from pipequant.searching.rounds import RoundSearcher
from pipequant.searching.searcher import Task
from pipequant.space import Configuration

_RUNGS = (0.2, 0.4, 1.0)  # the shares of the folds after which a configuration is judged
_SMALL = 100  # a space up to this size, if the budget covers it, gets all folds at once
_OPENING, _LEAST_SCORED, _MOST_SIBLINGS = 14, 4, 10
_AT_ONCE, _ROUND_GROWTH, _REFIT_GROWTH = 6, 0.04, 1.15
_SHIFT = 0.2  # of the errors' median excess over the least: added to each excess before its logarithm
_PLANNING_DRAWS, _SHORTLIST = 64, 200
_CURIOSITY = 1.1  # fitted parameters make a process too sure of itself
_DOUBT = 0.5  # the log-normal spread of a factor on each final draw, and of one on each algorithm in it
_DOUBT_FADING = 200  # the factor stays below 1 + this / trials, as each trial tests the model
_NEWCOMER = 0.6  # an improvement that is expected of an untried configuration counts for this much
_HOPELESS = 2  # failures without one success, after which a choice is taken to have no error
_NEGLIGIBLE = 0.25  # seconds: quicker evaluations count alike, so the clock steers no quick pipeline
_ONE_THREAD = ThreadpoolController().wrap(limits=1, user_api="blas")  # no ask may depend on the machine


class EstimateSearcher(RoundSearcher):
    """Each round gives further folds to those with the greatest expected improvement of the choices' minima.

    steps    Those whose choices count, by default all. The overall minimum always does.
    limit    The evaluations to spend, where the task's budget is larger so that siblings are free.
    at_once  The least number of configurations in a round.
    seconds  Given a configuration and the folds that it has had, its time on all. With it, the quick are preferred.
    """

    def __init__(
        self,
        task: Task,
        steps: Collection[str] | None = None,
        limit: int | None = None,
        at_once: int | None = None,
        seconds: Callable[[Configuration, int], float] | None = None,
    ) -> None:
        super().__init__(task)
        self.candidates = Candidates(task.space, task.path is not None, self.rng)
        self.chosen: set[int] = set()
        """The entrants that it has spent folds on. The others are their siblings."""
        self.spent = 0
        """In folds."""
        self._steps = task.space.step_names if steps is None else steps
        self._limit, self._at_once, self._seconds = limit or task.budget, at_once or _AT_ONCE, seconds
        self._process, self._fitted = Process(self.candidates.columns), 0
        shares = (1.0,) if self._distinct <= min(self._limit, _SMALL) else _RUNGS
        self._rungs = np.unique([math.ceil(share * task.folds) for share in shares])

    @property
    def has_model(self) -> bool:
        errors = self.means[np.isfinite(self.means)]
        return len(errors) >= _LEAST_SCORED and errors.min() < errors.max() and bool(self.finished.any())

    @_ONE_THREAD
    def next_round(self) -> dict[int, int]:
        folds, planned = self.task.folds, dict[int, int]()
        if (left := self._limit * folds - self.spent) < self._rungs[0]:
            return planned
        if self.has_model:
            wanted = self._promising()
        elif np.isfinite(self.means).any() and not self.finished.any():
            wanted = [(self.entrants[self.means.argmin()], folds)]
        else:
            first = self._rungs[0] if left >= _OPENING * self._rungs[0] + folds else folds
            wanted = [(configuration, first) for configuration in self._spread_out()]
        for configuration, target in wanted:
            row = self.row(configuration)
            if (cost := int(target - (0 if row is None else self.reached[row]))) <= left:
                served = islice(self.siblings(configuration), _MOST_SIBLINGS if row is None else 0)
                planned[self.enter([configuration, *served])[0]] = target
                left, self.spent = left - cost, self.spent + cost
        self.chosen.update(planned)
        return planned

    def _spread_out(self) -> list[Configuration]:
        """Before there is a model: candidates whose choices and paths have been tried least."""
        candidates, rows = self.candidates, self.candidates.rows(self.entrants).tolist()
        novelty = self.rng.random(len(candidates))
        groups = [candidates.paths, *(choices for _, choices in candidates.components)]
        for _ in range(min(max(_OPENING, *map(len, candidates.algorithms)), len(candidates) - len(rows))):
            novelty[rows] = -np.inf
            rows.append((novelty - sum(choices.count(rows) for choices in groups)).argmax())
        return list(map(candidates.configuration, rows[len(self.entrants) :]))

    def _promising(self) -> list[tuple[Configuration, int]]:
        """The round's configurations with their next rungs. Each is chosen as if those before it had finished."""
        candidates, folds = self.candidates, self.task.folds
        if len(self.chosen) >= self._fitted * _REFIT_GROWTH:
            self._fitted = len(self.chosen)
            if not candidates.whole:
                candidates.renew(self._tables(np.empty((0, 1)), self.rng)[0], self.rng)
            # Siblings are so alike that all errors would seem smooth.
            seen, entrants, *_ = self._observed()
            self._process.fit(
                seen.only(self.rng.permutation(np.flatnonzero(np.isin(entrants, list(self.chosen)))))
            )
        predicted, drawn = np.split(self._tables(np.full((_PLANNING_DRAWS, 1), _CURIOSITY), self.rng), [1])
        reached = np.zeros(len(candidates), int)
        reached[candidates.rows(self.entrants)] = np.where(np.isfinite(self.means), self.reached, folds)
        known = np.where(reached == folds, predicted[0], np.inf).clip(
            max=predicted[np.isfinite(predicted)].max()
        )
        components = [choices for step, choices in candidates.components if step in self._steps]
        # The overall minimum is a term of every component's EC.
        terms = [(max(len(components), 1.0), Choices(np.zeros((len(candidates), 1))))]
        terms += [(1 / len(choices), choices) for choices in components]
        bars = [np.tile(choices.minima(known), (len(drawn), 1)) for _, choices in terms]
        # In replays the square of the time saved more of it than the time itself, at the same accuracy.
        value = np.where(reached > 0, 1, _NEWCOMER) / self._expected_seconds() ** 2

        def improvement(rows: np.ndarray) -> np.ndarray:
            errors = drawn[:, rows]
            return value[rows] * sum(
                weight * (bar[:, choices.made[rows]] - errors).clip(0).mean(axis=0)
                for (weight, choices), bar in zip(terms, bars, strict=True)
            )

        size, wanted = max(self._at_once, int(_ROUND_GROWTH * len(self.chosen))), []
        rows = np.flatnonzero(reached < folds)
        rows = rows[np.lexsort((predicted[0, rows], -improvement(rows)))[: size + _SHORTLIST]]
        for _ in range(min(size, len(rows))):
            row = rows[improvement(rows).argmax()]
            rows = rows[rows != row]
            wanted.append((candidates.configuration(row), int(self._rungs[self._rungs > reached[row]][0])))
            for (_, choices), bar in zip(terms, bars, strict=True):
                bar[:, choices.made[row]] = np.minimum(bar[:, choices.made[row]], drawn[:, row])
        return wanted

    def _expected_seconds(self) -> np.ndarray | float:
        if self._seconds is None:
            return 1.0
        logs = np.log(np.fmax(list(map(self._seconds, self.entrants, self.reached.tolist())), _NEGLIGIBLE))
        rows, features = self.candidates.rows(self.entrants), self.candidates.features
        seen = Observed(features, rows, logs - logs.mean(), np.zeros(len(rows)))
        expected = (
            Process(self.candidates.columns).predict(seen, 0, np.random.default_rng(0))[0] + logs.mean()
        )
        return np.exp(expected.clip(logs.min(), logs.max()))

    def _observed(self) -> tuple[Observed, np.ndarray, float, float]:
        """The logarithms of the errors after the first rung and after the latest, each one's entrant, and their scale.

        Folds differ in difficulty, which the finished show. A failure counts as the worst error.
        """
        folds, first, scored = self.task.folds, self._rungs[0], np.isfinite(self.means)
        finished = np.ma.masked_invalid(self.errors[self.finished])
        easiness = np.ma.median(self.means[self.finished, None] - finished, axis=0).filled(0)
        by_fold = np.ma.masked_invalid(self.errors) + easiness
        latest = np.where(self.finished | ~scored, self.means, by_fold.mean(axis=1).filled(np.inf))
        early = np.flatnonzero(
            scored & (self.reached > first) & by_fold[:, :first].count(axis=1).astype(bool)
        )
        entrants = np.r_[np.arange(len(latest)), early]
        errors = np.r_[latest, by_fold[early, :first].mean(axis=1).data]
        errors = errors.clip(max=errors[np.isfinite(errors)].max())
        had = np.r_[np.where(scored, self.reached, folds), np.full(len(early), first)]
        excess = errors - errors.min()
        unit = np.median(excess[excess > 0]) if excess.any() else 1.0
        logs = np.log((excess / unit + _SHIFT) / (1 + _SHIFT))
        luck = (folds / had - 1) / max(folds / first - 1, 1)
        rows = self.candidates.rows(self.entrants)[entrants]
        return Observed(self.candidates.features, rows, logs, luck), entrants, errors.min(), unit

    def _tables(self, doubt: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Every candidate's error: first as predicted, then one draw per row of `doubt`, which scales deviations."""
        seen, _, least, unit = self._observed()
        rows = seen.rows[: len(self.entrants)]
        mean, deviations = self._process.predict(seen, len(doubt), rng)
        logs = np.vstack([mean, mean + doubt * deviations]).clip(max=seen.values.max()) - seen.values.min()
        tables = least + _SHIFT * unit * (np.expm1(logs.clip(0)) + logs.clip(max=0))  # linear below the least
        tables, scored = tables.clip(0 if least >= 0 else -np.inf), np.isfinite(self.means)
        for _, choices in self.candidates.components:
            tables[:, (choices.count(rows) >= _HOPELESS) & (choices.count(rows[scored]) == 0)] = np.inf
        tables[:, rows[self.finished | ~scored]] = self.means[self.finished | ~scored]
        return tables

    @_ONE_THREAD
    def plausible_tables(self, draws: int) -> np.ndarray:
        """The predicted errors of all candidates, and so many draws of what they might be. No later ask changes.

        Real errors are no Gaussian process, so each draw doubts the model's deviations by random factors.
        """
        rng = np.random.default_rng([self.task.seed, self.spent])
        self.candidates.rows(self.entrants)  # siblings may be new to a sample
        steps = [choices for choices in self.candidates.algorithms if len(choices) > 1]
        doubt = rng.standard_normal((draws, 1))
        for choices in steps:
            doubt = doubt + rng.standard_normal((draws, len(choices)))[:, choices.made] / np.sqrt(len(steps))
        return self._tables(np.exp(_DOUBT * doubt).clip(max=1 + _DOUBT_FADING / len(self.chosen)), rng)
