"""Tables that the full grid might be, given what an `EstimateSearcher` has seen."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from pipequant.searching.estimating.candidates import Candidates
from pipequant.searching.estimating.estimator import Belief, EstimateSearcher, one_thread

_WARM_UP, _MODELS, _PER_MODEL = 2, 16, 12
DRAWS = _MODELS * _PER_MODEL

# Real errors are no Gaussian process, so each draw doubts the model's deviations by a log-normal factor.
# It stays below 1 + _DOUBT_FADING / evaluations, as each evaluation also tests the model.
_DOUBT_MEDIAN, _DOUBT_SHARED, _DOUBT_BY_ALGORITHM = 0.85, 0.6, 0.5
_DOUBT_FADING = 100
_DROPPED_NOISE = 0.5  # of a standard error: similar configurations share their folds' luck
_HOPELESS = 2  # failures without one success, after which a choice is taken to have no error
_PANEL = 1_000  # the most tuples of one algorithm in a draw


class Minima(NamedTuple):
    """Of each draw, the candidates that attain some choice's minimum: no others bear on any figure."""

    draw: np.ndarray
    row: np.ndarray
    error: np.ndarray

    @classmethod
    def repeated(cls, rows: np.ndarray, errors: np.ndarray, draws: Sequence[int]) -> Minima:
        """Draws that all hold the same."""
        return cls(np.repeat(draws, len(rows)), np.tile(rows, len(draws)), np.tile(errors, len(draws)))


def draw_minima(searcher: EstimateSearcher) -> Minima | None:
    """`DRAWS` draws, or None if too little is known for a model. The searcher's later asks stay the same."""
    candidates, (rows, errors) = searcher.candidates, searcher.seen()
    rng = np.random.default_rng([searcher.task.seed, len(rows)])
    scored, standard_errors = np.isfinite(errors), searcher.standard_errors()
    if candidates.whole and len(rows) == len(candidates) and not standard_errors.any():
        leaders = _leaders(candidates, errors[rows.argsort()], {}, rng)
        return Minima.repeated(leaders, errors[rows.argsort()][leaders], range(DRAWS))
    if not searcher.error.possible(errors[scored]):
        return None
    with one_thread():
        asked = np.isin(rows, searcher.asked_rows())
        tables = _tables(searcher.error, rows[scored], errors[scored], asked[scored], rng)
        failures = None if scored.all() else _tables(searcher.failure, rows, 1.0 - scored, asked, rng)
        hopeless, panels = _hopeless(candidates, rows, scored), _panels(candidates)
        floor = 0 if errors.min() >= 0 else -np.inf
        found = []
        for draw, table in enumerate(tables):
            table = np.where(hopeless, np.inf, np.maximum(table, floor))
            if failures:
                table[next(failures) > 0.5] = np.inf
            table[rows] = np.maximum(errors + _DROPPED_NOISE * rng.normal(0, standard_errors), floor)
            leaders = _leaders(candidates, table, panels, rng)
            found.append((np.full(len(leaders), draw), leaders, table[leaders]))
    return Minima(*map(np.concatenate, zip(*found, strict=True)))


def _tables(
    belief: Belief, rows: np.ndarray, values: np.ndarray, asked: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Draws under several plausible parameters, since the likeliest alone would hide their uncertainty.

    Only the rows `asked` for set the parameters. Their siblings are so like them that all errors would seem smooth.
    """
    fitted = np.flatnonzero(asked if asked.any() else ~asked)
    evidence = belief.evidence(rows, values, rng.permutation(fitted))
    walk = evidence.plausible(evidence.likeliest(belief.point, iterations=15), rng)
    steps = [each for each in belief.candidates.algorithms if len(each) > 1]
    for point in islice(walk, _WARM_UP, _WARM_UP + _MODELS):
        doubt = _DOUBT_SHARED * rng.standard_normal((_PER_MODEL, 1))
        for each in steps:
            by_algorithm = rng.standard_normal((_PER_MODEL, len(each))) / np.sqrt(len(steps))
            doubt = doubt + _DOUBT_BY_ALGORITHM * by_algorithm[:, each.made]
        spread = np.minimum(_DOUBT_MEDIAN * np.exp(doubt), 1 + _DOUBT_FADING / len(fitted))
        yield from belief.posterior(point, rows, values).draws(spread, rng)


def _hopeless(candidates: Candidates, rows: np.ndarray, scored: np.ndarray) -> np.ndarray:
    hopeless = np.zeros(len(candidates), bool)
    for each in candidates.components:
        hopeless |= ((each.count(rows) >= _HOPELESS) & (each.count(rows[scored]) == 0))[each.made]
    return hopeless


def _panels(candidates: Candidates) -> dict[int, np.ndarray]:
    """For each step with more tuples than a draw holds, those to pick from."""
    return {
        step: candidates.unbiased(step)
        for step, each in enumerate(candidates.step_choices)
        if candidates.on_path and len(each) > _PANEL
    }


def _leaders(
    candidates: Candidates, table: np.ndarray, panels: dict[int, np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    parts = [each.leaders(table) for each in candidates.step_choices]
    for step, panel in panels.items():
        parts[step] = parts[step][rng.permutation(panel)[:_PANEL]]
    if panels:
        parts += [each.leaders(table) for each in candidates.value_choices]
    leaders = np.unique(np.concatenate(parts))
    return leaders[np.isfinite(table[leaders])]
