"""Copies among rows of numbers: repeated, rounded, with a little noise, or with one cell changed."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import pdist, squareform

from pipequant.data.copies import neighbors
from pipequant.data.copies.repeats import copied, distinct, mixed

MAX_COLUMNS = 100
"""Of more, those that tell rows apart best are compared."""
_TREES, _WINDOW = 5, 6
_FARTHEST = 0.25
"""Of the usual distance between two rows."""
_MEASURED = 20
"""A column of more values is no category."""
_COARSE, _EXCESS = 6, 5
"""How many columns show what chance gives, and how many times as often rows must meet."""
_GLANCE = 2000


def copies(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two labels per row: one equal for exact copies, and one for near-copies too."""
    X = _without_identifiers(X)
    labels, firsts = distinct(_hashes(X))
    if not X.shape[1] or len(firsts) < 2:
        return np.arange(len(X)), np.arange(len(X))
    values = _filled(X[np.ix_(firsts, _telling(X[firsts[_spread(len(firsts))]]))].T)
    codes = np.array([np.unique(column, return_inverse=True)[1] for column in values], np.int32)
    exact = copied(labels, _without_one_hot(codes))
    near = neighbors.joined(_close(values, codes), _edited(codes))
    return exact, np.where((np.bincount(near) > 1)[near][labels], near[labels], len(firsts) + exact)


def _spread(count: int) -> slice:
    return slice(None, None, -(-count // _GLANCE))


def _without_identifiers(X: np.ndarray) -> np.ndarray:
    """A copy may have got a new row number. Whole numbers that never repeat are taken for such."""
    glance = X[_spread(len(X))]
    ordered = np.sort(glance, axis=0)
    likely = (glance == np.round(glance)).all(axis=0) & (ordered[1:] != ordered[:-1]).all(axis=0)
    unique = [column for column in np.flatnonzero(likely)[:3] if len(np.unique(X[:, column])) == len(X)]
    return np.delete(X, unique, axis=1) if 0 < len(unique) < 3 else X


def _hashes(X: np.ndarray) -> np.ndarray:
    salts, step = mixed(np.arange(1, X.shape[1] + 1)), 1 + (1 << 18) // (X.shape[1] + 1)
    blocks = (X[start : start + step].astype(float, order="C") + 0.0 for start in range(0, len(X), step))
    return np.concatenate([mixed(block.view(np.uint64) ^ salts).sum(axis=1) for block in blocks])


def _telling(glance: np.ndarray) -> np.ndarray:
    """The columns in which sorted rows that are 1%, 10% and half of the rows apart differ most often."""
    ordered = np.sort(glance, axis=0)
    steps = [max(1, len(glance) // parts) for parts in (100, 10, 2)]
    variety = sum((ordered[step:] > ordered[:-step]).mean(axis=0) for step in steps)
    return np.sort(np.argsort(-variety, kind="stable")[:MAX_COLUMNS])


def _filled(values: np.ndarray) -> np.ndarray:
    values = values.astype(float, order="C")
    for column in values:
        if (lacking := ~np.isfinite(column)).any():
            column[lacking] = 0 if lacking.all() else column[~lacking].mean()
    return values


def _without_one_hot(codes: np.ndarray) -> np.ndarray:
    """Neighbouring flags of which no two are ever set are one variable."""
    variables: list[np.ndarray] = []
    in_flags = False
    for code in codes:
        is_flag = code.max() == 1
        if is_flag and in_flags and not variables[-1][code > 0].any():
            variables[-1] = variables[-1] + code * (variables[-1].max() + 1)
        else:
            variables.append(code)
        in_flags = is_flag
    return np.array(variables)


def _close(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Labels for distinct rows that are far closer to each other than to any third."""
    count = values.shape[1]
    varying = codes.any(axis=1)
    if not varying.any():
        return np.arange(count)
    codes = codes[varying]
    points = np.empty((count, len(codes)), np.float32)
    for place, (column, code) in enumerate(zip(np.flatnonzero(varying), codes, strict=True)):
        scaled = values[column] / np.abs(values[column]).max()
        # The second bound keeps a rare flag from outweighing every measurement.
        points[:, place] = (scaled - scaled.mean()) / max(scaled.std(), np.ptp(scaled) / code.max() / 2)
    if count <= neighbors.EXACT_UP_TO:
        found, distances = neighbors.nearest(squareform(pdist(points)))
    else:
        window = _WINDOW if count > neighbors.THOROUGH_UP_TO else 4 * _WINDOW
        found, distances = neighbors.nearest_in_orders(points, _trees(points), window, _distance)
    inside, chances = neighbors.gaps(distances, np.full(count, 1e-7), len(codes))
    rows = np.flatnonzero(chances <= neighbors.LENIENT_RATE)
    farthest, beyond = found[rows, inside[rows] - 1], found[rows, inside[rows]]
    volumes = _volume_ratios(codes, rows, farthest, beyond)
    chances[rows] = np.maximum(chances[rows], volumes ** np.minimum(inside[rows], 2))
    usual = np.sqrt(2 * points.var(axis=0).sum())
    chances[rows[distances[rows, inside[rows] - 1] > _FARTHEST * usual]] = 1
    return neighbors.linked(found, inside, neighbors.beyond_chance(chances))


def _distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    apart = first - second
    return np.sqrt(np.einsum("ij,ij->i", apart, apart))


def _trees(points: np.ndarray) -> Iterator[np.ndarray]:
    """The rows in the order of the leaves of random projection trees (Dasgupta and Freund, 2008)."""
    random = np.random.default_rng(0)
    depth = int(np.log2(len(points) / 4))
    for _ in range(_TREES):
        order = np.arange(len(points))
        padded = np.concatenate([order, random.choice(order, -len(order) % 2**depth, replace=False)])
        order = np.arange(len(padded))
        sides = random.standard_normal((depth, points.shape[1]), np.float32) @ points.T
        for level, side in enumerate(sides):
            nodes = order.reshape(2**level, -1)
            halves = np.argpartition(side[padded][nodes], nodes.shape[1] // 2, axis=1)
            order = np.take_along_axis(nodes, halves, 1).ravel()
        yield order[order < len(points)]


def _volume_ratios(codes: np.ndarray, rows: np.ndarray, inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """How much less likely a row is to fall as near as `inner` than as near as `outer`, column by column.

    Distances mislead where values are few or mostly alike, and the share of rows between two values does not.
    """
    logs = np.zeros(len(rows))
    for code in codes if len(rows) else ():
        below = np.r_[0, np.bincount(code).cumsum()]
        own = code[rows]
        near, far = (
            below[np.maximum(own, code[others]) + 1] - below[np.minimum(own, code[others])]
            for others in (inner, outer)
        )
        logs += np.log(near / far)
    return np.exp(np.minimum(logs, 0))


def _edited(codes: np.ndarray) -> np.ndarray:
    """Labels for rows that differ in one cell, and share measurements that would hardly meet by chance."""
    count = codes.shape[1]
    surprise, greatest, alone = np.zeros((3, count))
    for code in codes:
        tally = np.bincount(code)
        alone += tally[code] == 1
        if len(tally) > _MEASURED:
            own = np.log(count / tally)[code]
            surprise, greatest = surprise + own, np.maximum(greatest, own)
    rows = np.flatnonzero((surprise - greatest > 2 * np.log(count) + 2) & (alone <= 1))
    labelings = [np.arange(count)]
    cells = mixed(codes[:, rows] + (np.arange(len(codes))[:, None] << 32))
    whole = cells.sum(axis=0)
    agreement = np.array([np.square(np.bincount(code) / count).sum() for code in codes])
    coarse = [column for column in np.argsort(-agreement) if agreement[column] < 0.9][:_COARSE]
    for changed, cell in enumerate(cells):
        alike, firsts = distinct(whole - cell)
        met = len(rows) - len(firsts)
        # Where columns depend on each other, rows meet by chance, and then many more differ in a second cell.
        chance = (
            (len(firsts) - len(distinct(whole - cell - cells[other])[1]))
            * min(1, 1 / (1 / agreement[other] - 1))
            for other in coarse
            if other != changed
        )
        if met and (met < count / 100 or all(_EXCESS * expected < met for expected in chance)):
            labelings.append(np.arange(count))
            labelings[-1][rows] = rows[firsts[alike]]
    return neighbors.joined(*labelings)
