"""Finds the images that show the same thing: shot again, rescaled, recompressed, flipped or turned.

Coarse patterns propose neighbours, and fine detail decides. docs/images.md gives the method and its figures.
"""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from joblib import cpu_count
from scipy.fft import dctn, ifft, irfft, irfft2, rfft2
from scipy.ndimage import gaussian_filter1d
from threadpoolctl import threadpool_limits

from pipequant import cache
from pipequant.data.copies.repeats import distinct
from pipequant.data.scanning import THUMBNAIL_SIDE as _SIDE
from pipequant.data.scanning import thumbnails
from pipequant.notes import progress

_SECTION = "near-copies 1"
"""In the cache: raise its number when the method changes."""
_NEIGHBOURS = 32
"""How many look-alikes of each image are examined."""
_SECOND_LOOKS = 3
_OFFSETS, _LONGEST_SHIFT = np.arange(_SIDE, dtype=np.float32) - (_SIDE - 1) / 2, 8
_STRETCHES = np.stack(  # matrices that resample a side about its middle
    [np.sinc(factor * _OFFSETS[:, None] - _OFFSETS) for factor in (0.84, 0.89, 0.945, 1, 1.06, 1.12, 1.19)]
)
_SMALL_SET = 8
_LEAST_GAP, _GAP_IN_SPREADS = 0.25, 7.0
"""How far a copy stands out from the look-alikes, in Fisher's z and in spreads of that among unrelated images."""
_CERTAIN = float(np.arctanh(0.98))
_SAMPLE = 256
_CHUNK = 512
_THREADS = 4
_CELL, _PROBES = 1000, 3
"""Past a few cells' worth of images, each is compared with those of the nearest k-means cells alone."""
_FREQUENCIES = 16


def near_copies(X: np.ndarray) -> np.ndarray:
    """A label per image, equal for copies and near-copies."""
    originals, firsts = distinct(np.array([image.digest for image in X], object))
    images = thumbnails(X[firsts])
    key = hashlib.sha256(images.data).hexdigest()
    if not (labels := cache.fetch(_SECTION, [key]).get(key)):
        labels = copy_labels(images).astype("<i8").tobytes()
        cache.keep({(_SECTION, key): labels})
    return np.frombuffer(labels, "<i8")[originals]


def copy_labels(images: np.ndarray) -> np.ndarray:
    """A label per thumbnail, from 0."""
    count = len(images)
    if count < 2:
        return np.arange(count)
    sample = np.random.default_rng(0).permutation(count)[:_SAMPLE]
    neighbours = _neighbours(_coarse_patterns(images), min(_NEIGHBOURS, count - 1))
    detail = _fine_detail(images, sample)
    spreads = _spreads(detail, sample)
    gaps = np.maximum(_LEAST_GAP, _GAP_IN_SPREADS * spreads)
    scores, levels = np.empty(neighbours.shape), np.empty(count)

    def examine(row: int) -> None:
        others = neighbours[row]
        scores[row] = _similarity(detail[row], detail[others])
        levels[row] = np.median(scores[row])  # what mere look-alikes reach
        above = scores[row] - levels[row]
        doubtful = np.flatnonzero((above > 1.5 * spreads[row]) & (above < gaps[row]))
        if len(again := doubtful[np.argsort(-above[doubtful])[:_SECOND_LOOKS]]):
            recropped = _recropped(detail[row], detail[others[again]])
            scores[row, again] = np.maximum(scores[row, again], recropped)

    with (
        progress(count, "Looking for near-copies", "image") as bar,
        threadpool_limits(1),  # the products are too small to share
        ThreadPoolExecutor(min(_THREADS, cpu_count())) as pool,
    ):
        for rows in _chunks(np.arange(count)):
            bar.update(len(list(pool.map(examine, rows))))
    needed = np.minimum(levels + gaps, _CERTAIN)
    rows, places = np.nonzero(scores >= np.maximum(needed[:, None], needed[neighbours]))
    order = np.argsort(-scores[rows, places], kind="stable")
    links = np.column_stack([rows, neighbours[rows, places]])[order]
    return _joined(links, detail, np.minimum(levels + gaps / 2, _CERTAIN / 2))


def _joined(links: np.ndarray, detail: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Follows the links, strongest first. Large sets merge only if their roots are alike, so no chain grows."""
    from scipy.cluster.hierarchy import DisjointSet

    sets = DisjointSet(range(len(detail)))
    for pair in links.tolist():
        first, second = sorted(sets[row] for row in pair)
        if first == second:
            continue
        is_small = sets.subset_size(first) + sets.subset_size(second) <= _SMALL_SET
        if is_small or _similarity(detail[first], detail[[second]])[0] >= max(least[first], least[second]):
            sets.merge(first, second)
    labels = np.array([sets[row] for row in range(len(detail))])
    # So many images of one pattern are a kind of image, such as a drawn shape, and not one specimen.
    is_kind = np.bincount(labels)[labels] > max(_NEIGHBOURS, len(labels) / 10)
    return np.unique(np.where(is_kind, np.arange(len(labels)), labels), return_inverse=True)[1]


def _band(images: np.ndarray, finest: float, coarsest: float) -> np.ndarray:
    """A difference of Gaussians over its local amplitude, which cancels exposure and uneven light."""

    def blurred(values: np.ndarray, sigma: float) -> np.ndarray:
        weights = gaussian_filter1d(np.eye(_SIDE, dtype=np.float32), sigma, axis=0)
        return weights @ values @ weights.T

    values = images.astype(np.float32)
    band = blurred(values, finest) - blurred(values, coarsest)
    amplitude = np.sqrt(blurred(band * band, 3))
    return band / (amplitude + 0.2 * amplitude.mean((1, 2), keepdims=True) + 0.01)


def _chunks(images: np.ndarray) -> list[np.ndarray]:
    return np.split(images, range(_CHUNK, len(images), _CHUNK))


def _coarse_patterns(images: np.ndarray) -> np.ndarray:
    """The lowest cosine coefficients, each over its usual size, so that what all images share counts little."""
    low = np.concatenate(
        [
            dctn(_band(chunk, 1, 4), axes=(1, 2), norm="ortho")[:, :_FREQUENCIES, :_FREQUENCIES].copy()
            for chunk in _chunks(images)
        ]
    )
    power = np.mean(low**2, axis=0)
    return _unit(low / np.sqrt(power + power.T + 0.3 * power.mean() + 1e-9)).reshape(low.shape)


def _neighbours(patterns: np.ndarray, wanted: int) -> np.ndarray:
    """For each image, the others whose patterns are nearest to any of its eight orientations."""
    count = len(patterns)
    flat = patterns.reshape(count, -1)
    odd = (-1) ** np.arange(_FREQUENCIES)  # a flip changes the signs of the odd cosines
    signs = [np.outer(down, across).astype(np.float32) for down in (odd, odd**2) for across in (odd, odd**2)]
    centres, cells = _cells(flat)
    best, found = np.full((count, wanted), -2, np.float32), np.tile(np.arange(wanted), (count, 1))
    for turned in (patterns, patterns.transpose(0, 2, 1)):
        for queries in ((turned * sign).reshape(count, -1) for sign in signs):
            probes = np.argsort(-queries @ centres.T, axis=1)[:, :_PROBES]
            for number, members in enumerate(cells):
                for rows in _chunks(np.flatnonzero((probes == number).any(axis=1))):
                    scores = queries[rows] @ flat[members].T
                    scores[rows[:, None] == members] = -3
                    best[rows], found[rows] = _merged(best[rows], found[rows], scores, members)
    return found


def _merged(
    best: np.ndarray, found: np.ndarray, scores: np.ndarray, members: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The best of the neighbours so far and of a cell's members, none of them twice."""
    places = np.searchsorted(members, found).clip(max=len(members) - 1)
    again = np.nonzero((members[places] == found) & (best > -2))
    best[again] = np.maximum(best[again], scores[again[0], places[again]])
    scores[again[0], places[again]] = -3
    wanted, both = best.shape[1], np.hstack([best, scores])
    kept = np.argpartition(both, -wanted, axis=1)[:, -wanted:]
    old = np.take_along_axis(found, kept.clip(max=wanted - 1), axis=1)
    return np.take_along_axis(both, kept, axis=1), np.where(
        kept < wanted, old, members[(kept - wanted).clip(0)]
    )


def _cells(vectors: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Centres, and the rows that are nearest to each."""
    if len(vectors) <= _CELL * _PROBES:
        return vectors[:1], [np.arange(len(vectors))]
    from sklearn.cluster import MiniBatchKMeans

    means = MiniBatchKMeans(len(vectors) // _CELL, random_state=0).fit(vectors)
    centres = _unit(means.cluster_centers_)
    used, nearest = np.unique((vectors @ centres.T).argmax(axis=1), return_inverse=True)
    return centres[used], [np.flatnonzero(nearest == cell) for cell in range(len(used))]


def _fine_detail(images: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """The finest band, whitened by the dataset's spectrum: stripes and grids that all images have fade."""
    power = np.mean(np.abs(rfft2(_band(images[sample], 0.6, 2))) ** 2, axis=0)
    weights = 1 / np.sqrt(power + 0.3 * power.mean() + 1e-9)
    parts = []
    for chunk in _chunks(images):
        whitened = irfft2(rfft2(_band(chunk, 0.6, 2)) * weights)
        parts.append(
            (whitened * (127 / (np.abs(whitened).max((1, 2), keepdims=True) + 1e-9))).astype(np.int8)
        )
    return np.concatenate(parts)


def _similarity(image: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Fisher's z of the best correlation with each of `others`, over eight orientations and shifts of a pixel."""
    turns = np.stack([np.rot90(side, times) for side in (image, image.T) for times in range(4)])
    shifted = np.lib.stride_tricks.sliding_window_view(turns[:, 2:-2, 2:-2], (_SIDE - 6,) * 2, axis=(1, 2))
    correlations = _unit(shifted.reshape(72, -1)) @ _unit(others[:, 3:-3, 3:-3]).T
    return np.arctanh(correlations.max(axis=0).clip(max=0.9999))


def _recropped(image: np.ndarray, others: np.ndarray) -> np.ndarray:
    """As `_similarity`, for a frame that was cut differently: each side stretched, and shifted further."""
    stretched = (_STRETCHES @ image)[:, None] @ _STRETCHES.transpose(0, 2, 1)
    own, theirs = (
        rfft2(_unit(stack.reshape(-1, _SIDE, _SIDE)).reshape(-1, _SIDE, _SIDE))
        for stack in (stretched, others)
    )
    shifts = np.arange(-_LONGEST_SHIFT, _LONGEST_SHIFT + 1)
    correlations = irfft(ifft(theirs[:, None] * own.conj(), axis=2)[:, :, shifts], axis=3)[..., shifts]
    return np.arctanh(correlations.max(axis=(1, 2, 3)).clip(max=0.9999))


def _spreads(detail: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Each image's standard deviation of correlation with the others, from its quartiles."""
    others = _unit(detail[sample])
    quartiles = np.hstack(
        [np.quantile(_unit(chunk) @ others.T, (0.25, 0.75), axis=1) for chunk in _chunks(detail)]
    )
    return (quartiles[1] - quartiles[0]) / 1.349


def _unit(images: np.ndarray) -> np.ndarray:
    rows = images.reshape(len(images), -1).astype(np.float32)
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None] + 1e-9
    return rows
