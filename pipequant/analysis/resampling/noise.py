"""The one model of noise, behind every interval of `ec`, `propagation`, `choices` and `compare`.

docs/uncertainty.md gives the method. Rows are configurations, and a list of rows always has the best first.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from pipequant.analysis.predictions.intervals import beyond_rounding, t_quantile

RESAMPLES = 399  # a count that ends in 9 makes the 95th percentile an exact one in twenty
CONTENDERS = 256  # per comparison, shared among its choices
_FEWEST_CONTENDERS = 8
_MOST_CHOICES = 1024
_TIED = 1  # standard errors
_ERRATIC = 2  # times the usual standard error
_STOCK = 2**18


@dataclass(frozen=True, eq=False)
class Minima:
    """What noise does to the least error of each choice."""

    shifts: np.ndarray
    """Per choice and resample: its least error less its true least error, measured from the best configuration."""
    null_shifts: np.ndarray
    """The same if all choices are equally good."""
    deficits: np.ndarray
    """Per choice: how far it lies behind the best choice."""


@dataclass(frozen=True, eq=False)
class Prior:
    """What all configurations together say about the variance of each, if their noise is alike and independent."""

    freedom: int
    variance: float
    identities: np.ndarray
    """A number per row. Rows with equal scores throughout have one number, and so one noise."""


@dataclass(frozen=True, eq=False)
class Noise:
    errors: np.ndarray
    deviations: np.ndarray
    """Rows by blocks. The product of two rows is the covariance of their errors."""
    ungrouped: np.ndarray | None = None
    """Where blocks keep groups whole: the same for blocks that don't, which sets the least width of an interval."""
    prior: Prior | None = None
    thinning: float = 1.0
    """How many of the table's configurations one row stands for."""

    @property
    def freedom(self) -> int:
        return self.deviations.shape[1] - 1 + (self.prior.freedom if self.prior else 0)

    def standard_errors(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Of the difference between each row's error and its counterpart's."""
        variances = _squares(self.deviations[rows] - self.deviations[others])
        if self.ungrouped is not None:
            variances = np.maximum(variances, _squares(self.ungrouped[rows] - self.ungrouped[others]))
        if self.prior:
            differ = self.prior.identities[rows] != self.prior.identities[others]
            variances += (2 * self.prior.variance * differ - variances) * self.prior.freedom / self.freedom
        return np.sqrt(variances)

    def gap_margins(
        self, rows: np.ndarray, labels: np.ndarray, comparisons: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Per label in sorted order: how far below and above its gap to the best row the 95% interval reaches.

        Each end is a paired t-interval's, moved out by the luck that picking a best of many gives that side.
        """
        _, firsts, codes = np.unique(labels, return_index=True, return_inverse=True)
        margins = t_quantile(self.freedom, comparisons) * self.standard_errors(rows[firsts], rows[:1])
        margins = beyond_rounding(margins, self.errors[rows[firsts]])
        below = np.minimum(self._rivals_luck(rows, codes), margins)
        above = np.minimum(self.luck(rows, codes), margins)
        return margins + below, margins + above

    def luck(self, rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Per code from 0 up: by how much the best of its rows is expected to look better than it is."""
        luck, several = np.zeros(codes.max() + 1), np.bincount(codes) > 1
        several &= several.cumsum() <= _MOST_CHOICES
        if several.any():
            kept = several[codes]
            luck[several] = self._luck(rows[kept], codes[kept])
        return luck

    def minima(self, rows: np.ndarray, labels: np.ndarray, seed: int) -> Minima:
        """Resample the least error of each label, in sorted order."""
        _, firsts, codes = np.unique(labels, return_index=True, return_inverse=True)
        if len(firsts) > _MOST_CHOICES:
            # An even sample of the choices stands in, with its noise stretched to the extremes that all would reach.
            sampled = firsts.argsort()[:: -(-len(firsts) // _MOST_CHOICES)]
            kept = np.isin(codes, sampled)
            part = self.minima(rows[kept], codes[kept], seed)
            stretch = _expected_maximum(len(firsts)) / _expected_maximum(len(sampled))
            return Minima(part.shifts * stretch, part.null_shifts * stretch, part.deficits)
        scales, leaders = _student_scales(self.freedom, seed), rows[firsts]
        spreads = self.standard_errors(leaders, rows[:1])
        between = self._draws(leaders, rows[:1], spreads, seed) * scales
        contenders, bests, starts = _contenders(rows, codes)
        behind_best, within = self._contest(contenders, bests, seed)
        within = _minima(behind_best[:, None] + within * scales, starts)
        gaps = self.errors[leaders] - self.errors[rows[0]]
        null = between - self.luck(rows, codes)[:, None]
        # Poor choices are noisy because they are poor. One that trails adds 1/J of its noise to the EC, where it would
        # add (J − 1)/J by leading, so it may lead no further than the others could, or than evens that out.
        usual = np.sort(spreads)[len(spreads) // 2]
        shares = np.divide(usual, spreads, out=np.ones(len(gaps)), where=spreads > usual)[:, None]
        null = np.where(null < 0, null * np.maximum(shares, 1 / (len(gaps) - 1)), null)
        return Minima(between + within, null, gaps)

    def _rivals_luck(self, rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Per code: the luck of the best row, had it been picked from the rows of all other codes."""
        luck = np.zeros(codes.max() + 1)
        rows, codes = rows[:CONTENDERS], codes[:CONTENDERS]
        deficits, draws = self._contest(rows, np.repeat(rows[0], len(rows)), tied=_TIED)
        errors = deficits[:, None] + draws
        winners, least = codes[errors.argmin(0)], errors.min(0)
        runners_up = np.where(codes[:, None] == winners, 0, errors).min(0)
        luck += np.bincount(winners, least - runners_up, len(luck)) / RESAMPLES - least.mean()
        return luck.clip(0)

    def _luck(self, rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
        contenders, bests, starts = _contenders(rows, codes)
        deficits, draws = self._contest(contenders, bests, tied=_TIED)
        luck = -_minima(deficits[:, None] + draws, starts).mean(1)
        # As far as the contenders tie, so may those that were left out, and a best of more has more luck.
        counts, sizes = np.diff(starts, append=len(contenders)), np.unique(codes, return_counts=True)[1]
        for choice in (sizes > counts).nonzero()[0]:
            more = _expected_maximum(sizes[choice] * self.thinning) / _expected_maximum(counts[choice]) - 1
            luck[choice] *= 1 + more * np.mean(deficits[starts[choice] :][: counts[choice]] == 0)
        return luck.clip(0)

    def _contest(
        self, rows: np.ndarray, leaders: np.ndarray, seed: int = 0, tied: float = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """How far each row lies behind its leader, and draws of the noise between the two.

        Each is moved `tied` standard errors nearer (moment selection; Andrews and Soares, 2010). Losses have long
        upper tails only, so a row gets no chance to lead from being erratic.
        """
        spreads = self.standard_errors(rows, leaders)
        usual = np.maximum(
            np.sqrt(_squares(self.deviations[leaders])), np.sort(spreads)[(len(rows) - 1) // 2]
        )
        spreads = np.minimum(spreads, _ERRATIC * usual)
        gaps = self.errors[rows] - self.errors[leaders]
        return (gaps - tied * spreads).clip(0), self._draws(rows, leaders, spreads, seed)

    def _draws(self, rows: np.ndarray, others: np.ndarray, spreads: np.ndarray, seed: int) -> np.ndarray:
        """Gaussian noise in each row's error less its counterpart's, with these standard deviations."""
        blocks = self.deviations.shape[1]
        draws = (self.deviations[rows] - self.deviations[others]) @ _multipliers(blocks, seed)
        if self.prior:
            stock, starts = _stock(seed), self.prior.identities % _STOCK
            weight = np.sqrt(self.prior.variance * self.prior.freedom / (blocks - 1))
            draws += weight * (stock[starts[rows]] - stock[starts[others]])
        draws -= draws.mean(1, keepdims=True)
        sizes = np.sqrt(_squares(draws) / RESAMPLES)
        return draws * np.divide(spreads, sizes, out=np.zeros(len(rows)), where=sizes > 0)[:, None]


def deviations_of(values: np.ndarray, inflation: float) -> np.ndarray:
    """From scores by row and block. A missing score deviates as its block does on the whole."""
    seen, blocks = np.isfinite(values), values.shape[1]
    if not seen.all():
        masked = np.ma.array(values, mask=~seen)
        difficulties = (masked - masked.mean(1, keepdims=True)).mean(0).filled(0)
        own = masked - difficulties
        own = (own - own.mean(1, keepdims=True)).filled(0)
        values = difficulties + own * blocks / seen.sum(1, keepdims=True).clip(1)
    return (values - values.mean(1, keepdims=True)) * np.sqrt(inflation / (blocks * (blocks - 1)))


def _contenders(rows: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best rows of each code in turn, the very best of its code for each of them, and where each code starts."""
    order = codes.argsort(kind="stable")
    _, starts, sizes = np.unique(codes[order], return_index=True, return_counts=True)
    most = max(CONTENDERS // len(sizes), _FEWEST_CONTENDERS)
    leading, counts = np.arange(len(rows)) - starts.repeat(sizes) < most, np.minimum(sizes, most)
    return rows[order[leading]], rows[order[starts]].repeat(counts), counts.cumsum() - counts


def _minima(errors: np.ndarray, starts: np.ndarray) -> np.ndarray:
    # Several times faster than reduceat.
    return np.array([part.min(0) for part in np.split(errors, starts[1:])])


def _squares(values: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", values, values)


@lru_cache(16)
def _multipliers(blocks: int, seed: int) -> np.ndarray:
    """Per block and resample, a standard normal weight: the evenly spaced quantiles, in a random order."""
    quantiles = [NormalDist().inv_cdf((place + 0.5) / RESAMPLES) for place in range(RESAMPLES)]
    return np.random.default_rng([seed, 0]).permuted(np.tile(quantiles, (blocks, 1)), axis=1)


@lru_cache(64)
def _student_scales(freedom: int, seed: int) -> np.ndarray:
    """Per resample, the factor that turns normal noise into Student's t, as the variances are estimates."""
    generator = np.random.default_rng([seed, 1])
    quantiles = np.sort(generator.chisquare(freedom, RESAMPLES * 101))[50::101]  # spares importing SciPy
    return np.sqrt(freedom / generator.permutation(quantiles))


@lru_cache(2)
def _stock(seed: int) -> np.ndarray:
    """Overlapping runs of normal values, so that a row has the same noise whichever others are drawn with it."""
    values = np.random.default_rng([seed, 2]).standard_normal(_STOCK + RESAMPLES)
    return np.lib.stride_tricks.sliding_window_view(values, RESAMPLES)


def _expected_maximum(count: float) -> float:
    """The expected greatest of so many standard normal values (Blom, 1958)."""
    return NormalDist().inv_cdf((count - 0.375) / (count + 0.25))
