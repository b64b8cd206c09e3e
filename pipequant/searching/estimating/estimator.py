"""The searcher behind `estimate`: it spends its folds on the minima that EC is made of."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from itertools import islice

import numpy as np
from scipy.special import ndtr
from threadpoolctl import ThreadpoolController

from pipequant.searching.estimating.candidates import Candidates, Choices
from pipequant.searching.estimating.model import Observed, Process
from pipequant.searching.rounds import RoundSearcher
from pipequant.searching.searcher import Task
from pipequant.space import Configuration

_FIRST_SHARE = 1 / 3  # of the folds, after which a configuration is judged
_SMALL = 100  # a space up to this size, if the budget covers it, gets all folds at once
_OPENING, _LEAST_SCORED, _MOST_SIBLINGS = 14, 4, 10
_OPENING_SHARE = 0.04  # of a large space, as far as the cost of `_OPENING` evaluations covers it
_AT_ONCE, _ROUND_GROWTH, _REFIT_GROWTH = 6, 0.04, 1.15
_SHIFT = 0.2  # of the errors' median excess over the least: added to each excess before its logarithm
_PLANNING_DRAWS, _SHORTLIST = 64, 200
_CURIOSITY = 2.0  # a process that is fitted to trials of its own choice is too sure of itself
_DOUBT = 0.75  # the log-normal spread of a factor on each final draw, and of one on each algorithm in it
_DOUBT_FADING = 200  # the factor stays below 1 + this / trials, as each trial tests the model
_NEWCOMER = 0.6  # an improvement that is expected of an untried configuration counts for this much
_HOPELESS = 2  # failures without one success, after which a choice is taken to have no error
_NEGLIGIBLE = 0.25  # seconds: quicker evaluations count alike, so the clock steers no quick pipeline
_TINY = 1e-12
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
        is_small = self._distinct <= min(self._limit, _SMALL)
        self._first_folds = task.folds if is_small else math.ceil(_FIRST_SHARE * task.folds)

    @property
    def evaluations(self) -> int:
        return math.ceil(self.spent / self.task.folds)

    @property
    def has_model(self) -> bool:
        errors = self.means[np.isfinite(self.means)]
        return len(errors) >= _LEAST_SCORED and errors.min() < errors.max() and bool(self.finished.any())

    @_ONE_THREAD
    def next_round(self) -> dict[int, int]:
        folds, planned = self.task.folds, dict[int, int]()
        if (left := self._limit * folds - self.spent) < self._first_folds:
            return planned
        if self.has_model:
            wanted = self._promising()
        elif np.isfinite(self.means).any() and not self.finished.any():
            wanted = [(self.entrants[self.means.argmin()], folds)]
        else:
            first = self._first_folds if left >= _OPENING * self._first_folds + folds else folds
            # Trials that the model has not chosen show it how much each column matters.
            affordable = min(_OPENING * folds, left // 3) // first
            count = max(min(affordable, int(_OPENING_SHARE * len(self.candidates))), _OPENING)
            wanted = [(configuration, first) for configuration in self._spread_out(count)]
        for configuration, target in wanted:
            row = self.row(configuration)
            if (cost := int(target - (0 if row is None else self.reached[row]))) <= left:
                served = islice(self.siblings(configuration), _MOST_SIBLINGS if row is None else 0)
                planned[self.enter([configuration, *served])[0]] = target
                left, self.spent = left - cost, self.spent + cost
        self.chosen.update(planned)
        return planned

    def _spread_out(self, count: int) -> list[Configuration]:
        """Before there is a model: candidates whose choices and paths have been tried least."""
        candidates, rows = self.candidates, self.candidates.rows(self.entrants).tolist()
        novelty = self.rng.random(len(candidates))
        groups = [candidates.paths, *(choices for _, choices in candidates.components)]
        for _ in range(min(max(count, *map(len, candidates.algorithms)), len(candidates) - len(rows))):
            novelty[rows] = -np.inf
            rows.append((novelty - sum(choices.count(rows) for choices in groups)).argmax())
        return list(map(candidates.configuration, rows[len(self.entrants) :]))

    def _refit(self) -> None:
        self._fitted = len(self.chosen)
        if not self.candidates.whole:
            predicted = self._process.predict(self._observed()[0], 0, self.rng)[0]
            self.candidates.renew(np.where(self._hopeless(), np.inf, predicted), self.rng)
        # Siblings are so alike that all errors would seem smooth.
        seen, entrants, *_ = self._observed()
        self._process.fit(
            seen.only(self.rng.permutation(np.flatnonzero(np.isin(entrants, list(self.chosen)))))
        )

    def _promising(self) -> list[tuple[Configuration, int]]:
        """The round's configurations with their folds. Each is chosen as if those before it were known."""
        if len(self.chosen) >= self._fitted * _REFIT_GROWTH:
            self._refit()
        candidates, folds, seen = self.candidates, self.task.folds, self._observed()[0]
        mean, deviations = self._process.predict(seen, _PLANNING_DRAWS, self.rng)
        reached = np.zeros(len(candidates), int)
        reached[candidates.rows(self.entrants)] = np.where(np.isfinite(self.means), self.reached, folds)
        components = [choices for step, choices in candidates.components if step in self._steps]
        # The overall minimum is a term of every component's EC.
        terms = [Choices(np.zeros((len(candidates), 1))), *components]
        shares = np.array([max(len(components), 1), *(1 / len(choices) for choices in components)])
        bars = np.array([choices.minima(mean)[choices.made] for choices in terms])
        value = np.where(reached > 0, 1, _NEWCOMER) * ~self._hopeless() / self._expected_seconds()
        weights = shares[:, None] * value * np.exp(bars.clip(seen.values.min()))  # the error per logarithm

        def improvement(rows: np.ndarray) -> np.ndarray:
            """From the normal formula, since a count of draws would find none where it is unlikely."""
            spread = _CURIOSITY * np.sqrt((deviations[:, rows] ** 2).mean(axis=0) + _TINY)
            lead = (bars[:, rows] - mean[rows]) / spread
            gains = spread * (lead * ndtr(lead) + np.exp(-(lead**2) / 2) / math.sqrt(math.tau))
            return (weights[:, rows] * gains).sum(axis=0)

        size, wanted = max(self._at_once, int(_ROUND_GROWTH * len(self.chosen))), []
        rows = np.flatnonzero(reached < folds)
        rows = rows[np.argsort(-improvement(rows), kind="stable")[: size + _SHORTLIST]]
        for _ in range(min(size, len(rows))):
            row = rows[improvement(rows).argmax()]
            rows, own = rows[rows != row], deviations[:, row]
            wanted.append((candidates.configuration(row), folds if reached[row] else self._first_folds))
            # What this one will show of the others is no longer worth a trial.
            deviations[:, rows] -= np.outer(own, own @ deviations[:, rows]) / (own @ own + _TINY)
        return wanted

    def _hopeless(self) -> np.ndarray:
        rows, hopeless = self.candidates.rows(self.entrants), np.zeros(len(self.candidates), bool)
        for _, choices in self.candidates.components:
            hopeless |= (choices.count(rows) >= _HOPELESS) & (
                choices.count(rows[np.isfinite(self.means)]) == 0
            )
        return hopeless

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
        """The logarithms of the errors after the first folds and after all, each one's entrant, and their scale.

        Folds differ in difficulty, which the finished show. A failure counts as the worst error.
        """
        rows = self.candidates.rows(self.entrants)  # first, as siblings may be new to a sample
        folds, first, scored = self.task.folds, self._first_folds, np.isfinite(self.means)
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
        excess = errors - errors.min()
        unit = np.median(excess[excess > 0]) if excess.any() else 1.0
        logs = np.log((excess / unit + _SHIFT) / (1 + _SHIFT))
        luck = np.r_[scored & (self.reached < folds), np.ones(len(early))]
        return Observed(self.candidates.features, rows[entrants], logs, luck), entrants, errors.min(), unit

    @_ONE_THREAD
    def plausible_tables(self, draws: int) -> np.ndarray:
        """A central table of all candidates' errors, and so many draws of what they might be. No later ask changes.

        The least of many unknown errors lies below the least prediction, so the central table is made of
        each choice's median minimum over the draws.
        Real errors are no Gaussian process, so each draw doubts the model's deviations by random factors.
        """
        rng = np.random.default_rng([self.task.seed, self.spent])
        seen, _, least, unit = self._observed()
        steps = [choices for choices in self.candidates.algorithms if len(choices) > 1]
        doubt = rng.standard_normal((draws, 1))
        for choices in steps:
            doubt = doubt + rng.standard_normal((draws, len(choices)))[:, choices.made] / np.sqrt(len(steps))
        mean, deviations = self._process.predict(seen, draws, rng)
        deviations *= np.exp(_DOUBT * doubt).clip(max=1 + _DOUBT_FADING / len(self.chosen))
        logs = (mean + deviations).clip(max=seen.values.max()) - seen.values.min()
        tables = least + _SHIFT * unit * (np.expm1(logs.clip(0)) + logs.clip(max=0))  # linear below the least
        tables = np.where(self._hopeless(), np.inf, tables.clip(0 if least >= 0 else -np.inf))
        tables[:, self.candidates.rows(self.entrants)[self.settled]] = self.means[self.settled]
        medians = [
            np.median([choices.minima(table) for table in tables], axis=0)[choices.made]
            for choices in self.candidates.settings
        ]
        return np.vstack([np.max(medians, axis=0), tables])
