"""The searcher behind `estimate`: it spends its trials on the minima that EC is made of."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from copy import copy
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from pipequant.searching.estimating.candidates import Candidates, Choices
from pipequant.searching.estimating.costs import NEGLIGIBLE, expected_seconds
from pipequant.searching.estimating.model import SPARE, Evidence, Posterior, Prior, Scale
from pipequant.searching.paired import paired_gaps
from pipequant.searching.searcher import Searcher, Task
from pipequant.space import Configuration

_OPENING = 10
_LEAST_SCORED = 4
_LATELY = 4
_REFIT_GROWTH = 1.15
_FITTED, _REMEMBERED = 200, 600  # the most errors that set the parameters, and that a posterior holds
_CURIOSITY = 1.3  # fitted parameters make a process too sure of itself


class Outlook(NamedTuple):
    """What a configuration's first folds say of its error on all of them."""

    error: float
    standard_error: float
    chance: float
    """That it is the best of some choice."""


class Belief:
    """A process for one quantity, refitted from where it last stood."""

    def __init__(self, candidates: Candidates, warped: bool) -> None:
        self.candidates, self.warped = candidates, warped
        self.prior = Prior(candidates.columns)
        self.point = self.prior.centre
        self.current: Posterior | None = None

    def possible(self, values: np.ndarray) -> bool:
        return len(values) >= _LEAST_SCORED and values.min() < values.max()

    def evidence(self, rows: np.ndarray, values: np.ndarray, shuffled: np.ndarray) -> Evidence:
        some = shuffled[:_FITTED]
        features = self.candidates.features[rows[some]]
        return Evidence(self.prior, Scale(values, self.warped), features, values[some])

    def posterior(self, point: np.ndarray, rows: np.ndarray, values: np.ndarray) -> Posterior:
        scale = Scale(values, self.warped)
        if len(rows) > _REMEMBERED:
            # Half are those nearest to a minimum that matters, and half an even spread of the rest.
            known = np.full(len(self.candidates), np.inf)
            known[rows] = values
            gaps = [values - each.minima(known)[each.made[rows]] for each in self.candidates.value_choices]
            order, half = np.argsort(np.min(gaps, axis=0), kind="stable"), _REMEMBERED // 2
            kept = order[np.r_[:half, np.linspace(half, len(rows) - 1, half).astype(int)]]
            rows, values = rows[kept], values[kept]
        return Posterior(self.prior.parameters(point), scale, self.candidates.features, rows, values)

    def refit(self, rows: np.ndarray, values: np.ndarray, rng: np.random.Generator) -> None:
        if self.possible(values):
            evidence = self.evidence(rows, values, rng.permutation(len(rows)))
            self.point = evidence.likeliest(self.point, iterations=8)
            self.current = self.posterior(self.point, rows, values)


class EstimateSearcher(Searcher):
    """Asks for the configuration with the greatest expected improvement, summed over every choice's minimum.

    It never repeats itself, and its asks do not depend on the budget. A range is tried at eight values.
    `steps` are those whose choices count, by default all; the overall minimum always does.
    """

    ranges = True
    patient = True

    def __init__(self, task: Task, steps: Collection[str] | None = None) -> None:
        super().__init__(task)
        self.steps = task.space.step_names if steps is None else steps
        self.candidates = Candidates(task.space, task.path is not None, self.rng)
        self.error = Belief(self.candidates, warped=True)
        self.failure = Belief(self.candidates, warped=False)
        self.rows: list[int] = []
        """The candidate behind each trial."""
        self._errors: list[float] = []  # NaN while pending, infinite if failed
        self._standard_errors: list[float] = []  # 0 unless the error is a guess from the first folds
        self._by_fold: dict[int, np.ndarray] = {}  # by trial, of those that had all folds
        self._pending: dict[int, tuple[int, Configuration]] = {}
        self._opening = max(_OPENING, *(len(each) for each in self.candidates.algorithms))
        self._told = self._refit_at = 0
        self._seconds: dict[int, Sequence[float]] = {}  # by trial
        self._cost: np.ndarray | None = None
        self.enough = 0.0
        """It asks for nothing while as much time again promises to lower the minima by less than this."""
        self._rates: dict[int, float] = {}  # by trial asked for, the best improvement per second then

    @property
    def asks(self) -> int:
        return len(self._rates)

    def ask(self) -> Configuration | None:
        if self.candidates.whole and len(self.rows) == len(self.candidates):
            return None
        with one_thread():
            if self.asks >= self._opening and self._told >= self._refit_at:
                self._refit()
            worth = self._improvement(self.error.current) if self.error.current else self._novelty()
        worth[self.rows] = -np.inf
        cost = self._cost if self.error.current else None
        rate = np.inf if cost is None else (worth / cost).max()
        if self.enough and self._prospect(rate) < self.enough:
            return None
        self._rates[len(self.rows)] = rate
        # In replays the square of the cost saved more time than the cost itself, at the same accuracy.
        return self._asked(int((worth if cost is None else worth / cost**2).argmax()))

    def also(self, configuration: Configuration) -> Configuration | None:
        """Expect the result of one that comes for free: the object to `tell`, or None if it is of no use."""
        row = self.candidates.row(configuration)
        return None if row is None or row in self.rows else self._asked(row)

    def took(self, configuration: Configuration, seconds: Sequence[float]) -> None:
        """Before `tell`: the seconds of each step. Improvements are from then on weighed against time."""
        self._seconds[self._pending[id(configuration)][0]] = seconds

    def _asked(self, row: int) -> Configuration:
        configuration = self.candidates.configuration(row)
        self._pending[id(configuration)] = len(self.rows), configuration
        self.rows.append(row)
        self._errors.append(np.nan)
        self._standard_errors.append(0.0)
        return configuration

    def outlook(self, configuration: Configuration, errors: np.ndarray) -> Outlook:
        """From a pending configuration's first folds, paired with the best finished one of the same last algorithm."""
        trials = np.array(list(self._by_fold), int)
        rows, finals = np.array(self.rows)[trials], np.array(self._errors)[trials]
        row = self.rows[self._pending[id(configuration)][0]]
        last = self.candidates.algorithms[-1].made
        alike = last[rows] == last[row]
        if not alike.any() or len(trials) < _LEAST_SCORED:
            return Outlook(np.nan, np.nan, 1.0)
        leader = np.flatnonzero(alike)[finals[alike].argmin()]
        field = np.flatnonzero(alike) if alike.sum() >= _LEAST_SCORED else np.arange(len(trials))
        own = np.append(errors, np.full(self.task.folds - len(errors), np.nan))
        scores = np.array([own, *(self._by_fold[trial] for trial in trials[field])])
        gaps = paired_gaps(scores, 1 + int(field.searchsorted(leader)), self.task.folds)
        # It matters if it beats the best of any of its choices, and so the worst of those.
        choices = (choice.made for choice in self.candidates.components_of(self.steps))
        bar = max(
            (finals[made[rows] == made[row]].min(initial=np.inf) for made in choices), default=finals.min()
        )
        expected = finals[leader] + gaps.estimate
        chance = gaps._replace(estimate=expected - bar).chance_of_winning()
        return Outlook(expected[0], gaps.standard_error[0], chance[0])

    def finish(self, configuration: Configuration, error: float | None, by_fold: np.ndarray) -> None:
        """As `tell`, with the errors against which later first folds are paired."""
        if error is not None:
            self._by_fold[self._pending[id(configuration)][0]] = by_fold
        self.tell(configuration, error)

    def drop(self, configuration: Configuration, outlook: Outlook) -> None:
        """As `tell`, for a configuration that gets no further folds."""
        self._standard_errors[self._pending[id(configuration)][0]] = outlook.standard_error
        self.tell(configuration, outlook.error)

    def tell(self, configuration: Configuration, error: float | None) -> None:
        trial, _ = self._pending.pop(id(configuration))
        self._errors[trial] = np.inf if error is None else error
        self._told += 1
        if error is None and not self.failure.current:
            self._refit_at = 0
        if self._told < self._refit_at:
            with one_thread():
                if self.error.current and error is not None:
                    self.error.current.observe(self.rows[trial], error)
                if self.failure.current:
                    self.failure.current.observe(self.rows[trial], float(error is None))

    def seen(self) -> tuple[np.ndarray, np.ndarray]:
        """The candidates whose result is in, and their errors: infinite where they failed."""
        errors = np.array(self._errors)
        return np.array(self.rows, int)[~np.isnan(errors)], errors[~np.isnan(errors)]

    def standard_errors(self) -> np.ndarray:
        """Of the errors `seen`."""
        return np.array(self._standard_errors)[~np.isnan(self._errors)]

    def asked_rows(self) -> list[int]:
        """`rows` without the siblings."""
        return [self.rows[trial] for trial in self._rates]

    def contributions(self) -> float:
        """The sum of the ECs that count, among the results that are in."""
        known, (rows, errors) = np.full(len(self.candidates), np.inf), self.seen()
        known[rows] = errors
        minima = (each.minima(known) for each in self.candidates.components_of(self.steps))
        return sum(np.mean(each[np.isfinite(each)] - each.min()) for each in minima if each.min() < np.inf)

    def _prospect(self, rate: float) -> float:
        """How far as much time again would lower the minima, at the best rate that was lately expected."""
        lately = list(self._rates.values())[-_LATELY:] if self.steps else []
        spent = sum(max(self._seconds[each][-1], NEGLIGIBLE) for each in self._rates if each in self._seconds)
        return spent * max(rate, *lately, 0) if spent else np.inf

    def _refit(self) -> None:
        if not self.candidates.whole:
            predicted = self._expected(self.error.current) if self.error.current else -self._novelty()
            self.candidates.renew(np.array(self.rows), predicted, self.rng)
            self.rows = list(range(len(self.rows)))
        rows, errors = self.seen()
        failed = np.isinf(errors)
        self.error.refit(rows[~failed], errors[~failed], self.rng)
        self.failure.refit(rows, failed.astype(float), self.rng)
        if self._seconds:
            timed = np.array(self.rows)[list(self._seconds)]
            self._cost = expected_seconds(self.candidates, timed, list(self._seconds.values()))
        self._refit_at = self._told + min(max(2, int(self._told * (_REFIT_GROWTH - 1))), SPARE // 2)

    def _novelty(self) -> np.ndarray:
        """Before there is a model: favour choices and paths not yet tried, far from all that was."""
        candidates, rows = self.candidates, np.array(self.rows, int)
        novelty = self.rng.random(len(candidates)) / 2
        for each in (*candidates.components, Choices(candidates.codes[:, candidates.steps])):
            novelty -= each.count(rows)[each.made]
        if len(rows):
            features, decay = candidates.features, self.error.prior.parameters(self.error.point).decay
            latest = features[rows[-_OPENING:]]
            apart = (latest**2 @ decay)[:, None] - 2 * (latest * decay) @ features.T + features**2 @ decay
            novelty += 2 * apart.min(axis=0)
        return novelty

    def _chance(self) -> np.ndarray | None:
        """That each candidate has an error at all; None while nothing has failed."""
        from scipy.special import ndtr

        if not (failure := self.failure.current):
            return None
        return ndtr((failure.warp(np.array(0.5)) - failure.mean) / failure.deviation)

    def _expected(self, posterior: Posterior) -> np.ndarray:
        """Each candidate's warped error: as seen, as predicted, or infinite if it is likely to fail."""
        chance = self._chance()
        expected = posterior.mean.copy() if chance is None else np.where(chance > 0.5, posterior.mean, np.inf)
        rows, errors = self.seen()
        expected[rows] = posterior.warp(errors)
        return expected

    def _improvement(self, posterior: Posterior) -> np.ndarray:
        from scipy.special import ndtr

        ahead = copy(posterior)
        for trial, _ in list(self._pending.values())[-SPARE // 2 :]:
            ahead.observe(self.rows[trial])
        mean, deviation, expected = ahead.mean, _CURIOSITY * ahead.deviation, self._expected(ahead)

        def gain(bars: np.ndarray, made: np.ndarray | int) -> np.ndarray:
            """In the metric's own units, as a share of the mean over these choices."""
            lead = (bars[made] - mean) / deviation
            improvement = lead * ndtr(lead) + np.exp(-(lead**2) / 2) / np.sqrt(2 * np.pi)
            return improvement * (ahead.scale.slope(bars, ahead.given.shift) / len(bars))[made]

        # The overall minimum is a term of every component's EC.
        components = self.candidates.components_of(self.steps)
        worth = max(len(components), 1) * gain(expected.min(keepdims=True), 0)
        for each in components:
            bars = each.minima(expected)
            if np.isinf(bars).any():
                bars = np.where(np.isinf(bars), each.minima(mean), bars)
            worth += gain(bars, each.made)
        chance = self._chance()
        return worth * deviation * (1 if chance is None else chance**2)


def one_thread() -> AbstractContextManager[Any]:
    """The matrices are small, and the asks must not depend on how many cores summed them."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  (the controller knows only the libraries loaded before it)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
