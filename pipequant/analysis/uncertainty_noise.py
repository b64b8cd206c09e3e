"""Learns the noise of one comparison from its folds, and draws tables in which the choices are equally good."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np

from pipequant.analysis.uncertainty_groups import (
    Grouping,
    distinct_groupings,
    moderated,
    positive,
    stratified,
    surprise,
)

_LEADERS = 8  # a choice's best configurations, which set the scale of its noise
_WITNESSES = 16  # per choice, configurations that are kept for what they say about noise, however far behind
_REACH = 12  # standard errors; a configuration further behind its choice's best can't overtake it
_EVIDENCE = 2.5  # standard deviations by which shared noise, or a real effect, must stand out
_OUTLIER, _TRIMMED = 2.6, 1.7  # a fold this many standard deviations out, and where it is moved to
_BEHIND = 2  # standard errors
_PROBES = 32
_STRATUM = 8  # a grouping with at most this many groups may have a noise level for each


@dataclass(frozen=True)
class Resamples:
    minima: np.ndarray
    """Per choice and resample: the least error, in a table where every choice's true least error is 0."""
    standing: np.ndarray
    """Per choice: its least error with the noise taken out, above that of the best choice."""

    @property
    def calm(self) -> np.ndarray:
        """Per choice: the share of its noise that it would keep if it were as good as the best.

        Bad configurations are noisy because they are bad. One that is clearly behind gets no more than the leader's.
        """
        sizes = self.minima.std(1)
        leading = sizes[self.standing.argmin()]
        behind = (self.standing > _BEHIND * np.hypot(sizes, leading)) & (sizes > leading)
        return np.divide(leading, sizes, out=np.ones(len(sizes)), where=behind)


@dataclass(frozen=True)
class _Part:
    """What one grouping explains, after the coarser ones; without a grouping, what is left."""

    grouping: Grouping | None
    errors: np.ndarray
    signal: float
    noise: float
    freedom: float


def resample(
    scores: np.ndarray,
    rows: np.ndarray,
    choices: np.ndarray,
    kinships: Callable[[np.ndarray], Iterable[np.ndarray]],
    rng: np.random.Generator,
    *,
    count: int,
    most: int,
) -> Resamples:
    """Draw `count` no-effect tables from some `rows` of `scores`, given best first, each with its choice.

    `kinships(rows)` labels those rows in each of the ways in which they may share noise. About `most`
    configurations are drawn, so the cost does not grow with the table.
    """
    choice, stretch = Grouping(choices), 1.0
    if choice.count > 2 * most:
        # An even sample of the choices stands in, with its noise stretched to the extremes that all would reach.
        sampled = choice.first.argsort()[:: math.ceil(choice.count / most)]
        stretch = float(np.divide(*_luck(np.array([choice.count, len(sampled)]))))
        kept = np.isin(choice.codes, sampled)
        rows, choices = rows[kept], choices[kept]
        choice = Grouping(choices)
    kept, left_out = _contenders(scores[rows], choice, most)
    rows, choice = rows[kept], Grouping(choices[kept])
    scores = scores[rows]
    unit = math.sqrt(_fold_variances(scores).mean())
    if unit <= 1e-13 * np.abs(scores).max():
        least = choice.minima(scores.mean(1))
        return Resamples(np.zeros((choice.count, count)), least - least.min())
    scores = (scores - scores[0]) / unit

    groupings = distinct_groupings([choice.codes, *kinships(rows)])
    strata = [choice, *(each for each in groupings if each.count <= _STRATUM)]
    scores, errors, freaks = _without_outliers(scores, strata)
    freedom = scores.shape[1] - 1
    weights = 1 / stratified(_fold_variances(scores), freedom, strata)
    residuals = (scores - scores.mean(1, keepdims=True)) / math.sqrt(freedom * (freedom + 1))
    probes = np.eye(len(rows)) if len(rows) <= 2 * _PROBES else _signs(len(rows), rng)
    probes /= np.sqrt(weights)[:, None]

    parts = _parts(errors, residuals, probes, weights, groupings)
    shared, truth = _judged(parts, freedom)
    noise = _noise(residuals, probes, weights, shared, strata, rng, count)

    # Losses have long upper tails: a wide scatter does not put scores far below the best fold within reach.
    sizes = choice.medians(np.sqrt(np.einsum("ij,ij->i", noise, noise) / count))
    levelled = scores - _column_medians(scores - errors[:, None])
    limits = levelled.min(1) - errors - 2 * math.sqrt(1 + 8 / freedom**2) * sizes[choice.codes]
    np.maximum(noise, limits[:, None].astype(np.float32), out=noise)

    least = choice.minima(truth)
    noise += (truth - least[choice.codes] + freaks)[:, None].astype(np.float32)
    missed = sizes * (_luck(choice.sizes + left_out) - _luck(choice.sizes))
    return Resamples(
        (choice.minima(noise) - missed[:, None]) * (unit * stretch), (least - least.min()) * unit
    )


def _contenders(scores: np.ndarray, choice: Grouping, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that could be their choice's best or are as noisy, and per choice how many more could be."""
    ranks, freedom = choice.ranks(), scores.shape[1] - 1
    rows = (ranks < max(most // choice.count, min(_LEADERS, 4 * most // choice.count))).nonzero()[0]
    leading, codes = ranks[rows] < _LEADERS, choice.codes[rows]
    variances = _fold_variances(scores[rows], leading)
    typical = Grouping(codes[leading]).medians(variances[leading])
    typical = np.maximum(
        np.maximum(typical, _column_medians(typical)), variances[rows.searchsorted(choice.first)] / 4
    )
    errors = scores @ np.full(freedom + 1, 1 / (freedom + 1))
    gaps = errors - errors[choice.first][choice.codes]
    scales = np.sqrt(typical * (1 + 2 / freedom))[choice.codes]
    alike = variances <= typical[codes] * (8 + 40 / freedom**2)
    near = gaps[rows] <= scales[rows] * np.where(alike, _REACH, _REACH / 2)
    kept = rows[near | (alike & (ranks[rows] < _WITNESSES))]
    beyond = gaps <= scales * _REACH / 2
    beyond[rows] = False
    return kept, choice.sums(beyond)


def _without_outliers(
    scores: np.ndarray, strata: Sequence[Grouping]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scores with a freak fold pulled in, errors without it, and what it added: noise whose size is known."""
    count, folds = scores.shape
    errors = scores.mean(1)
    if folds < 3:
        return scores, errors, np.zeros(count)
    deviations = _deviations(scores)
    squares = positive((deviations**2).sum(1))
    typical = stratified(squares, folds - 1, strata)
    typical *= np.minimum(squares / typical, 4).mean() / (folds - 1)
    worst = np.arange(count), np.abs(deviations).argmax(1)
    stretch = folds / (folds - 1)
    distances = deviations[worst] * stretch  # from the mean of the other folds
    scales = np.sqrt(np.maximum((squares - distances**2 / stretch) / (folds - 2), typical) * stretch)
    freaks = np.where(np.abs(distances) > _OUTLIER * scales, distances, 0)
    scores = scores.copy()
    scores[worst] -= freaks - np.sign(freaks) * _TRIMMED * scales
    return scores, errors - freaks / folds, freaks / folds


def _parts(
    errors: np.ndarray,
    residuals: np.ndarray,
    probes: np.ndarray,
    weights: np.ndarray,
    groupings: Sequence[Grouping],
) -> list[_Part]:
    """An analysis of variance. Probes of white noise go through it too, to count each part's degrees of freedom."""
    folds = residuals.shape[1]

    def squares(columns: np.ndarray, masses: np.ndarray) -> list[float]:
        return np.add.reduceat(masses @ columns**2, [0, 1, 1 + folds]).tolist()

    left = np.column_stack([errors, residuals, probes])
    left -= weights @ left / weights.sum()
    parts, spare = [], squares(left, weights)[2]
    for grouping in groupings:
        means = grouping.means(left, weights)
        part = _Part(grouping, means[grouping.codes, 0], *squares(means, grouping.sums(weights)))
        if part.freedom > 0.2 and spare - part.freedom > max(0.5, len(errors) / 16):
            parts.append(part)
            left -= means[grouping.codes]
            spare -= part.freedom
    return [*parts, _Part(None, left[:, 0], *squares(left, weights))]


def _judged(parts: Sequence[_Part], freedom: int) -> tuple[list[Grouping], np.ndarray]:
    """The groupings whose members share noise, the coarsest first, and the errors with their noise shrunk away."""
    *grouped, rest = parts
    pools: dict[Grouping | None, list[_Part]] = {None: [rest]}

    levels: dict[Grouping | None, tuple[float, float]] = {
        None: (rest.noise / rest.freedom + 1e-30, rest.freedom)
    }
    for part in reversed(grouped):
        assert part.grouping
        finer = max(
            (key for key in pools if key is None or key.refines(part.grouping)), key=levels.__getitem__
        )
        noise, size = levels[finer]
        if surprise(part.noise / part.freedom / noise, part.freedom * freedom, size * freedom) > _EVIDENCE:
            pools[part.grouping], levels[part.grouping] = [part], (part.noise / part.freedom, part.freedom)
        else:
            pools[finer].append(part)
            levels[finer] = (noise * size + part.noise) / (size + part.freedom), size + part.freedom

    truth = np.zeros(len(rest.errors))
    for key, members in pools.items():
        noise, size = levels[key]
        for part in members:
            ratio = part.signal / part.freedom / noise
            if ratio > 1 and surprise(ratio, part.freedom, size * freedom) > _EVIDENCE:
                truth += part.errors * (1 - 1 / ratio)
    return [key for key in reversed(pools) if key], truth


def _noise(
    residuals: np.ndarray,
    probes: np.ndarray,
    weights: np.ndarray,
    shared: Sequence[Grouping],
    strata: Sequence[Grouping],
    rng: np.random.Generator,
    count: int,
) -> np.ndarray:
    """Per configuration and resample, noise with as much variance in each shared layer as the residuals have."""
    folds = residuals.shape[1]
    choice, freedom = strata[0], folds - 1
    left = np.column_stack([residuals, probes])
    left -= weights @ left / weights.sum()
    layers = []
    for layer in [*shared, None]:
        found = layer.means(left, weights) if layer else left
        masses = layer.sums(weights) if layer else weights
        if layer:
            left = left - found[layer.codes]
        found = found**2 * masses[:, None]
        seen, white = found[:, :folds].sum(1), np.maximum(found[:, folds:].sum(1), 1e-12)
        ratios = positive(np.where(white > 1e-6, seen / white, seen.sum() / white.sum()))
        typical = stratified(ratios, freedom, strata if shared and not layer else [])
        ratios, own_freedom = moderated(ratios, freedom, typical)
        sizes = np.sqrt(ratios * (seen.sum() / (ratios @ white)) / masses, dtype=np.float32)
        # Variances are estimates, so each resample gets its own, as in Student's t.
        drawn = _normal(len(sizes), count, rng) * sizes[:, None]
        drawn *= _student(min(white.sum() * freedom, own_freedom * choice.count), (count,), rng)
        if not layer and sizes.max() > 1.2 * sizes.min() and choice.sizes.min() < _LEADERS:
            drawn *= _student(2 + freedom * choice.sizes[:, None], (choice.count, count), rng)[choice.codes]
        layers.append(drawn)

    noise = layers.pop()
    for layer, drawn in zip(reversed(shared), reversed(layers), strict=True):
        noise += (drawn - layer.means(noise, weights))[layer.codes]
    return noise


@cache
def _bank() -> np.ndarray:
    return np.random.default_rng(0).standard_normal(2**20, np.float32)


def _normal(rows: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Standard normal values, as a random stretch of a stock: drawing them afresh would double the whole cost."""
    start = rng.integers(len(_bank()) - rows * count)
    return _bank()[start : start + rows * count].reshape(rows, count)


def _student(freedom: float | np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    freedom = np.maximum(freedom, 1)
    return np.sqrt(freedom / rng.chisquare(freedom, shape), dtype=np.float32)


def _signs(rows: int, rng: np.random.Generator) -> np.ndarray:
    return (rng.integers(2, size=(rows, _PROBES)) * 2 - 1) / math.sqrt(_PROBES)


def _deviations(scores: np.ndarray, reference: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Scores less their configuration's mean and their fold's difficulty, as the reference rows show it."""
    centred = scores - scores.mean(1, keepdims=True)
    difficulty = _column_medians(centred[reference])
    return centred - (difficulty - difficulty.mean())


def _fold_variances(scores: np.ndarray, reference: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Each configuration's squared standard error."""
    folds = scores.shape[1]
    return positive((_deviations(scores, reference) ** 2).sum(1) / (folds * (folds - 1)))


def _column_medians(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values, axis=0)  # on short columns, several times faster than np.median
    return (ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


def _luck(counts: np.ndarray) -> np.ndarray:
    """The expected greatest of so many standard normal values (Blom's formula)."""
    quantile = NormalDist().inv_cdf
    return np.array([quantile((each - 0.375) / (each + 0.25)) for each in counts])
