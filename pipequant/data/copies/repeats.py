"""Tells rows that were entered twice from rows that agree by chance."""

import numpy as np
import pandas as pd
from scipy import special

_STRATA, _SAMPLE = 4, 24
_EXCESS = 20
"""How many times as often as by chance rows must repeat."""
_SIGNIFICANCE = 1e-3


def mixed(values: np.ndarray) -> np.ndarray:
    """Each 64-bit value's hash."""
    return pd.util.hash_array(values.view(np.uint64).ravel()).reshape(values.shape)


def distinct(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A label from 0 for each row, and the first row of each label."""
    labels = pd.factorize(hashes)[0]
    return labels, np.flatnonzero(np.diff(np.maximum.accumulate(labels), prepend=-1))


def copied(labels: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """`labels`, but with a label of its own for each row that repeats by chance.

    `codes` has a row for each variable and a column for each label. Chance repeats a row where its near
    misses occur too. So if m rows differ from a row in h variables and none in fewer, it should repeat
    m times P(no difference) / P(h at most). Rows of common values and rows of rare ones are judged apart.
    """
    repeated = np.bincount(labels) > 1
    if not repeated.any():
        return labels
    count = codes.shape[1]
    tallies = [np.bincount(each) / count for each in codes]
    commonness = sum(np.log(tally[each]) for tally, each in zip(tallies, codes, strict=True))
    by_chance = np.zeros(count, bool)
    for rows in np.array_split(np.argsort(commonness, kind="stable"), min(_STRATA, 1 + count // 100)):
        if observed := repeated[rows].sum():
            sample = rows[np.linspace(0, len(rows) - 1, min(_SAMPLE, len(rows))).astype(int)]
            expected = len(rows) * np.mean([_chance(row, codes, tallies) for row in sample])
            by_chance[rows] = (
                observed < _EXCESS * expected or special.gammainc(observed, expected) > _SIGNIFICANCE
            )
    return np.where(by_chance[labels], count + np.arange(len(labels)), labels)


def _chance(row: int, codes: np.ndarray, tallies: list[np.ndarray]) -> float:
    differences = (codes != codes[:, row, None]).sum(axis=0, dtype=np.uint8)
    differences[row] = len(codes) + 1
    odds = np.array([1 / tally[code] - 1 for tally, code in zip(tallies, codes[:, row], strict=True)])
    # The coefficient of x^h in the product of (1 + odds x) is P(h differences) / P(none).
    fewest = int(differences.min())
    return float((differences == fewest).sum() / np.poly(-np.minimum(odds, 1e3))[: fewest + 1].sum())
