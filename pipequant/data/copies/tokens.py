"""Copies among texts and among the rows of a wide sparse matrix, both taken as sets of tokens."""

from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

from pipequant.data.copies import neighbors
from pipequant.data.copies.repeats import copied, distinct, mixed

# A word, or one character of a script that is written without spaces.
_TOKEN = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]+"
_LONGEST = 2000  # tokens of a text that are compared
_POSITIONS = 32
_HASHES, _BAND, _WINDOW = 64, 3, 2
_UNRELATED = 0.85
_FEWEST_TEXTS = 14
"""Fewer distinct texts are categories, which rightly repeat."""


def text_copies(texts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two labels per text: one equal for the same words in the same order, and one for near-copies too."""
    written, firsts = distinct(texts)
    plain = pl.Series(texts[firsts].tolist(), dtype=pl.String)
    words = plain.str.normalize("NFKC").str.to_lowercase().str.extract_all(_TOKEN)
    alike, firsts = distinct(words.list.join(" ").replace("", None).fill_null(plain).to_numpy())
    labels, words = alike[written], words[firsts].list.head(_LONGEST)
    if len(firsts) < _FEWEST_TEXTS:
        return np.arange(len(texts)), np.arange(len(texts))
    starts = np.r_[0, words.list.len().to_numpy().cumsum(dtype=np.int64)]
    flat = words.filter(words.list.len() > 0).explode()
    codes, vocabulary = pd.factorize(flat.hash().to_numpy())
    # With more texts than words, they may be combinations of a few categories.
    exact = copied(labels, _by_position(codes, starts)) if len(vocabulary) < len(firsts) else labels
    return exact, _with_near(labels, exact, _words_and_pairs(codes, starts))


def sparse_copies(X: Any) -> tuple[np.ndarray, np.ndarray]:
    """As `text_copies`. Near-copies fill nearly the same columns."""
    X = sparse.csr_array(X, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    cells = mixed(X.data.astype(float).view(np.uint64) ^ mixed(X.indices.astype(np.int64)))
    labels, firsts = distinct(np.diff(np.r_[np.uint64(0), cells.cumsum()][X.indptr]))
    rows = sparse.csr_array((pd.factorize(cells)[0], X.indices, X.indptr), X.shape)[firsts]
    exact = copied(labels, _by_position(rows.data, rows.indptr))
    return exact, _with_near(labels, exact, rows)


def _by_position(tokens: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The first tokens of each row, as the variables of `copied`."""
    places = (np.minimum(starts[:-1] + each, starts[1:]) for each in range(_POSITIONS))
    padded = np.r_[tokens, -1]
    return np.array(
        [pd.factorize(padded[np.where(each < starts[1:], each, -1)])[0] for each in places], np.int32
    )


def _words_and_pairs(codes: np.ndarray, starts: np.ndarray) -> sparse.csr_array:
    following = np.roll(codes, -1) + 1
    following[starts[1:][np.diff(starts) > 0] - 1] = 0
    pairs, kinds = pd.factorize(codes << 32 | following)
    tokens = np.column_stack([codes + len(kinds), pairs]).ravel()
    shape = (len(starts) - 1, 2 * len(kinds) + 1)
    rows = sparse.csr_array((np.ones(len(tokens), bool), tokens, 2 * starts), shape)
    rows.sum_duplicates()
    return rows


def _with_near(labels: np.ndarray, exact: np.ndarray, rows: sparse.csr_array) -> np.ndarray:
    """`exact`, with the rows joined whose Jaccard distance is far below that to any third.

    A token weighs as its inverse document frequency, so the words of a template count for little.
    """
    count, sizes = rows.shape[0], np.diff(rows.indptr)
    if count < 2:
        return exact
    weights = np.log((count + 1) / np.bincount(rows.indices, minlength=rows.shape[1]).clip(1))
    if count <= neighbors.EXACT_UP_TO:
        roots = sparse.csr_array((np.sqrt(weights)[rows.indices], rows.indices, rows.indptr), rows.shape)
        shared = (roots @ roots.T).toarray()
        union = np.add.outer(shared.diagonal(), shared.diagonal()) - shared
        found, distances = neighbors.nearest(1 - shared / union.clip(1e-9))
    else:
        signatures = _min_hashes(rows, weights)
        bands = np.arange(_HASHES - _HASHES % _BAND).reshape(-1, _BAND)
        keys = (np.roll(signatures, -band[0], axis=1)[:, :4].copy().view(">u8") for band in bands)
        orders = (np.argsort(key.ravel().astype(np.uint64), kind="stable") for key in keys)
        found, distances = neighbors.nearest_in_orders(signatures, orders, _WINDOW, _disagreement)
    inside, chances = neighbors.gaps(distances, 1 / (sizes + 1), _HASHES, widest=0.65)
    # A narrow gap counts only where unrelated rows lie beyond it, and not the same template's next step.
    inner, outer = (distances[np.arange(count), each] for each in (inside - 1, inside))
    chances[(outer < _UNRELATED) & (np.maximum(inner, 1 / (sizes + 1)) > outer / 2)] = 1
    near = neighbors.linked(found, inside, neighbors.beyond_chance(chances))
    return np.where((np.bincount(near) > 1)[near][labels], near[labels], count + exact)


def _min_hashes(rows: sparse.csr_array, weights: np.ndarray) -> np.ndarray:
    """Weighted MinHash (Moulton and Jiang, 2018): two rows agree in about their Jaccard index's share."""
    random = np.random.default_rng(0)
    filled = np.flatnonzero(np.diff(rows.indptr))
    signatures = random.integers(1 << 16, size=(_HASHES, rows.shape[0]), dtype=np.uint16)
    inverse = (1 / weights).astype(np.float32)
    for signature in signatures if len(filled) else ():
        draws = random.standard_exponential(len(weights), np.float32) * inverse
        least = np.minimum.reduceat(draws.take(rows.indices), rows.indptr[filled])
        signature[filled] = least.view(np.uint32) & 0xFFFF
    return np.ascontiguousarray(signatures.T)


def _disagreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.bitwise_count((first != second).view(np.uint64)).sum(axis=1) / _HASHES
