"""Text vectorisers: a text is tokenised once for all folds, limits on a term's frequency and weightings."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from numbers import Integral
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import get_config
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

from pipequant.evaluators.sklearn.fitting import Inputs, Transformed, for_parts, identity
from pipequant.evaluators.sklearn.shortcuts import Declined, parameters_except

_LIMITS = ("max_df", "min_df", "max_features", "binary")
_WEIGHTING = ("norm", "use_idf", "smooth_idf", "sublinear_tf")
_TYPES = ("int64", "float32", "float64")
_KEPT_TOKENS = 20_000_000
"""For later folds, over all ways to tokenise. A distinct term takes the memory of about 25 tokens."""


def shared(vectorizer: Any) -> dict[str, Any]:
    return parameters_except(vectorizer, *_LIMITS, *_WEIGHTING)


def run(vectorizers: Sequence[Any], inputs: Inputs) -> Iterator[tuple[int, Transformed]]:
    if get_config()["transform_output"] != "default" or np.dtype(vectorizers[0].dtype).name not in _TYPES:
        raise Declined("frames are wanted, or a type in which a total may overflow")
    start = perf_counter()
    counted = _counted(CountVectorizer(**shared(vectorizers[0])), inputs)
    in_common = perf_counter() - start
    for index, vectorizer in enumerate(vectorizers):
        start = perf_counter()
        yield index, Transformed(_vectorized(vectorizer, counted), in_common + perf_counter() - start)


class _Tokens:
    """Texts as the numbers of their terms."""

    def __init__(self, analyze: Callable[[Any], Iterable[str]]) -> None:
        self._analyze = analyze
        self.numbers: dict[str, int] = defaultdict(count().__next__)
        self._texts: dict[str, np.ndarray] = {}

    def of(self, texts: Iterable[str]) -> list[np.ndarray]:
        texts = list(texts)
        for text in texts:
            if text not in self._texts:
                self._texts[text] = np.fromiter(map(self.numbers.__getitem__, self._analyze(text)), np.int32)
        return [self._texts[text] for text in texts]

    def size(self) -> int:
        return sum(map(len, self._texts.values())) + 25 * len(self.numbers)


def _counted(counter: Any, inputs: Inputs) -> Inputs:
    """What the counter's `fit_transform` and `transform` would give, down to the order of a row's entries."""
    shortest, longest = counter.ngram_range
    if shortest > longest or get_config().get("sparse_interface") == "sparray":
        raise Declined("no range, or another type of matrix")
    key, known = identity(counter), inputs.memo.setdefault(__name__, {})
    tokens = known[key] = known.pop(key) if key in known else _Tokens(counter.build_analyzer())
    training, parts = tokens.of(inputs.X), for_parts(tokens.of, inputs.parts)
    while sum(kept.size() for kept in known.values()) > _KEPT_TOKENS:
        del known[next(iter(known))]

    as_met, words = pd.unique(np.concatenate(training)), list(tokens.numbers)
    alphabetical = np.array(sorted(as_met.tolist(), key=words.__getitem__), int)

    def columns(terms: np.ndarray) -> np.ndarray:
        """By a term's number, its place among these. All other terms share a further column."""
        places = np.full(len(words), len(terms), np.int32)
        places[terms] = np.arange(len(terms))
        return places

    def counts(texts: list[np.ndarray], places: np.ndarray) -> Any:
        ends = np.cumsum([0, *map(len, texts)])
        entries = np.ones(ends[-1], counter.dtype), places[np.concatenate(texts)], ends
        matrix = sparse.csr_matrix(entries, shape=(len(texts), len(as_met) + 1))
        matrix.sum_duplicates()
        return matrix[:, :-1]

    places = columns(alphabetical)
    X = counts(training, columns(as_met))
    X.indices, X.has_sorted_indices = places[as_met][X.indices], False
    return replace(
        inputs, X=X, parts={name: counts(texts, places) for name, texts in parts.items()}, arguments={}
    )


def _vectorized(vectorizer: Any, counted: Inputs) -> Inputs:
    kept = _kept_terms(vectorizer, counted.X)

    def narrowed(counts: Any) -> Any:
        counts = counts[:, kept]
        if vectorizer.binary:
            counts.data.fill(1)
        return counts

    X = narrowed(counted.X)
    if not hasattr(vectorizer, "use_idf"):
        return counted.then(X, narrowed)
    weighting = TfidfTransformer(**{name: getattr(vectorizer, name) for name in _WEIGHTING}).fit(X)
    return counted.then(
        weighting.transform(X, copy=False), lambda rows: weighting.transform(narrowed(rows), copy=False)
    )


def _kept_terms(vectorizer: Any, counts: Any) -> np.ndarray:
    texts = np.bincount(counts.indices, minlength=counts.shape[1])
    low, high = (
        int(limit) if isinstance(limit, Integral) else limit * counts.shape[0]
        for limit in (vectorizer.min_df, vectorizer.max_df)
    )
    kept = np.flatnonzero((low <= texts) & (texts <= high))
    if not len(kept):
        raise ValueError("no term remains")
    if vectorizer.max_features is None or len(kept) <= vectorizer.max_features:
        return kept
    totals = texts if vectorizer.binary else np.bincount(counts.indices, counts.data)
    # The same sort of the same type of number as scikit-learn's, so that ties fall the same way.
    totals = totals.astype(counts.data[:0].sum().dtype)
    return np.sort(kept[(-totals[kept]).argsort()[: vectorizer.max_features]])
