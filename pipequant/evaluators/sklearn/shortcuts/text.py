"""Text vectorisers: one count of all terms serves every limit on a term's frequency, and every weighting."""

from collections.abc import Iterator, Sequence
from numbers import Integral
from time import perf_counter
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

from pipequant.evaluators.sklearn.fitting import Inputs, Transformed
from pipequant.evaluators.sklearn.shortcuts import Declined, parameters_except

_LIMITS = ("max_df", "min_df", "max_features", "binary")
_WEIGHTING = ("norm", "use_idf", "smooth_idf", "sublinear_tf")
_TYPES = ("int64", "float32", "float64")


def shared(vectorizer: Any) -> dict[str, Any]:
    return parameters_except(vectorizer, *_LIMITS, *_WEIGHTING)


def run(vectorizers: Sequence[Any], inputs: Inputs) -> Iterator[dict[int, Transformed]]:
    if get_config()["transform_output"] != "default" or np.dtype(vectorizers[0].dtype).name not in _TYPES:
        raise Declined("frames are wanted, or a type in which a total may overflow")
    start = perf_counter()
    counter = CountVectorizer(**shared(vectorizers[0]))
    counted = inputs.then(counter.fit_transform(inputs.X), counter.transform)
    in_common = perf_counter() - start
    for index, vectorizer in enumerate(vectorizers):
        start = perf_counter()
        outputs = _vectorized(vectorizer, counted)
        yield {index: Transformed(outputs, in_common + perf_counter() - start)}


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
