"""Nearest neighbours in near-linear time, and the gap between a row's copies and its other neighbours."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

EXACT_UP_TO = 2000
"""Rows. Up to here every pair is compared."""
THOROUGH_UP_TO = 50_000
_KEPT, _KEPT_OF_MANY = 64, 20
_STRICT_RATE, LENIENT_RATE = 0.01, 0.1
"""Rates of false discoveries: before and after the data is known to hold many copies."""
_MANY = 0.1
_HIGHEST_DIMENSION = 16
_BEYOND = 5  # neighbours past a gap, at the least, to tell the dimension by
_CERTAIN = 1e-5
_CHUNK = 1 << 14

Distance = Callable[[np.ndarray, np.ndarray], np.ndarray]


def nearest(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest others and its distances to them, in order, from a square matrix."""
    count = min(_KEPT, len(distances) - 1)
    np.fill_diagonal(distances, np.inf)
    found = np.argpartition(distances, count - 1, axis=1)[:, :count]
    found = np.take_along_axis(found, np.argsort(np.take_along_axis(distances, found, 1)), 1)
    return found, np.take_along_axis(distances, found, 1)


def nearest_in_orders(
    points: np.ndarray, orders: Iterable[np.ndarray], window: int, distance: Distance
) -> tuple[np.ndarray, np.ndarray]:
    """As `nearest`, among the rows that lie within `window` places in any of the orders.

    This is the sorted neighbourhood method (Hernández and Stolfo, 1995).
    """
    count = len(points)
    kept = _KEPT if count <= THOROUGH_UP_TO else _KEPT_OF_MANY
    found, distances = np.zeros((count, kept), np.int32), np.full((count, kept), np.inf, np.float32)
    for order in orders:
        ring = np.concatenate([order[-window:], order, order[:window]]).astype(np.int32)
        for start in range(0, count, _CHUNK):
            block = ring[start : start + _CHUNK + 2 * window]
            values, rows = points[block], block[window:-window]
            others, gaps = [], []
            for step in range(1, window + 1):
                apart = distance(values[step:], values[:-step])
                for first in (window - step, window + step):
                    others.append(block[first : first + len(rows)])
                    gaps.append(apart[min(first, window) :][: len(rows)])
            # A distance's bits order as it does, so one sort of (distance, row) also brings repeats together.
            keys = np.hstack([distances[rows], np.array(gaps, np.float32).T]).view(np.int32).astype(np.int64)
            keys = np.sort(keys << 32 | np.hstack([found[rows], np.array(others).T]), axis=1)
            keys[:, 1:][keys[:, 1:] == keys[:, :-1]] = np.int64(np.float32(np.inf).view(np.int32)) << 32
            keys = np.sort(keys, axis=1)[:, :kept]
            found[rows], distances[rows] = keys & 0xFFFFFFFF, (keys >> 32).astype(np.int32).view(np.float32)
    return found, distances


def gaps(
    distances: np.ndarray, resolution: np.ndarray, dimensions: int, widest: float = 0.5
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, how many neighbours lie inside its gap, and the chance of so wide a gap.

    Where rows are scattered evenly in D dimensions, the ratio of the j-th distance to the next falls below r
    with the probability r^(jD); j counts up to 2. D is estimated from the neighbours beyond the gap (Levina
    and Bickel, 2004). A distance below a row's `resolution` counts as that; a ratio above `widest` is no gap.
    """
    count, kept = distances.shape
    inside, chances = np.zeros(count, np.intp), np.ones(count)
    most = min(kept - _BEYOND, max(2, count // 15))
    for start in range(0, count if most > 0 else 0, _CHUNK):
        part = slice(start, start + _CHUNK)
        farthest = distances[part].max(axis=1, where=np.isfinite(distances[part]), initial=0, keepdims=True)
        logs = np.log(np.maximum(np.minimum(distances[part], farthest), resolution[part, None]))
        ratios = logs[:, :most] - logs[:, 1 : most + 1]
        rows = np.flatnonzero(ratios.min(axis=1) <= np.log(widest))
        logs, ratios = logs[rows], ratios[rows]
        spread = np.cumsum((logs[:, -1:] - logs)[:, ::-1], axis=1)[:, ::-1][:, 1 : most + 1]
        dimension = (kept - 2 - np.arange(most)) / np.maximum(spread, 1e-9)
        dimension = np.minimum(dimension, min(dimensions, _HIGHEST_DIMENSION))
        chance = np.exp(ratios * dimension * np.minimum(np.arange(1, most + 1), 2))
        chance[ratios > np.log(widest)] = 1
        # Of nested gaps, as between a row rounded to four digits and to two, the outer one.
        clear = chance <= np.maximum(chance.min(axis=1, keepdims=True), _CERTAIN)
        last = most - 1 - clear[:, ::-1].argmax(axis=1)
        inside[start + rows], chances[start + rows] = last + 1, chance[np.arange(len(rows)), last]
    return inside, chances


def beyond_chance(chances: np.ndarray) -> np.ndarray:
    """The rows that the Benjamini-Hochberg procedure picks."""
    ordered, shares = np.sort(chances), np.arange(1, len(chances) + 1) / len(chances)

    def picked(rate: float) -> np.ndarray:
        return np.flatnonzero(chances <= ordered[ordered <= rate * shares].max(initial=-1))

    sure = picked(_STRICT_RATE)
    return picked(LENIENT_RATE) if len(sure) >= _MANY * len(chances) else sure


def linked(found: np.ndarray, inside: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Labels that join each of `rows` with the neighbours inside its gap."""
    which, place = np.nonzero(np.arange(found.shape[1]) < inside[rows, None])
    return _components(len(found), rows[which], found[rows[which], place])


def joined(*labelings: np.ndarray) -> np.ndarray:
    """Labels from 0 that are equal wherever those of any labeling are, directly or through other rows."""
    count = len(labelings[0])
    firsts = [np.unique(labels, return_index=True, return_inverse=True)[1:] for labels in labelings]
    ends = np.concatenate([first[inverse] for first, inverse in firsts])
    return _components(count, np.tile(np.arange(count), len(labelings)), ends)


def _components(count: int, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    links = coo_array((np.ones(len(starts), bool), (starts, ends)), shape=(count, count))
    return connected_components(links, directed=False)[1]
