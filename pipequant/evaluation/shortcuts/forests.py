"""Random forests and extra trees: a smaller forest is the first trees of a larger one with the same seed.

Values of `max_features` that come to the same count are one fit.
"""

import math
from collections.abc import Iterator, Sequence
from numbers import Integral
from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.utils import check_array

from pipequant.evaluation import private
from pipequant.evaluation.fitting import Inputs, Predicted, copied, for_parts
from pipequant.evaluation.shortcuts import parameters_except


def shared(forest: Any) -> dict[str, Any] | None:
    if not isinstance(forest.random_state, Integral) or forest.oob_score:
        return None
    return parameters_except(forest, "n_estimators", "max_features")


def run(forests: Sequence[Any], inputs: Inputs) -> Iterator[dict[int, Predicted]]:
    if inputs.y.ndim != 1:
        raise ValueError("several targets")
    start = perf_counter()
    X = _as_float32(inputs.X, "csc")
    parts = for_parts(lambda rows: _as_float32(rows, "csr", X.shape[1]), inputs.parts)
    rows = (
        sparse.vstack(list(parts.values()), "csr") if sparse.issparse(X) else np.vstack(list(parts.values()))
    )
    ends = np.cumsum([each.shape[0] for each in parts.values()])[:-1]
    classes = inputs.encoded[0] if is_classifier(forests[0]) else None
    set_up = perf_counter() - start

    by_count: dict[int, dict[int, list[int]]] = {}
    for index, forest in enumerate(forests):
        count = _feature_count(forest.max_features, X.shape[1])
        by_count.setdefault(count, {}).setdefault(forest.n_estimators, []).append(index)
    for count, by_size in by_count.items():
        results = {}
        total = np.zeros((rows.shape[0], 1 if classes is None else len(classes)))
        start = perf_counter()
        trees, growing = _trees(forests[0], X, inputs, count, max(by_size)), perf_counter() - start
        start = perf_counter()
        for size, tree in enumerate(trees, 1):
            total += tree.value[:, 0].take(tree.apply(rows), axis=0)
            if size in by_size:
                mean = (total[:, 0] if classes is None else total) / size
                seconds = set_up + growing * size / max(by_size) + perf_counter() - start
                predicted = Predicted(dict(zip(parts, np.split(mean, ends), strict=True)), seconds, classes)
                results |= dict.fromkeys(by_size[size], predicted)
        yield results


def _trees(forest: Any, X: Any, inputs: Inputs, features: int, size: int) -> Iterator[Any]:
    if not _suits_bare_builder(forest, X, inputs.y):
        largest = clone(forest).set_params(n_estimators=size, max_features=features)
        return (each.tree_ for each in largest.fit(copied(X), copied(inputs.y)).estimators_)
    rows = X.shape[0]
    classes, y = inputs.encoded if is_classifier(forest) else (None, inputs.y)
    leaf, split = (
        each if isinstance(each, Integral) else math.ceil(each * rows)
        for each in (forest.min_samples_leaf, forest.min_samples_split)
    )
    return private.grow_trees(
        forest,
        X,
        np.array(y, dtype=np.float64).reshape(-1, 1),
        trees=size,
        classes=None if classes is None else len(classes),
        features=features,
        leaf=int(leaf),
        split=max(int(split), 2 * int(leaf)),
        sample=rows if forest.bootstrap else None,
        random_splits=type(forest).__name__.startswith("ExtraTrees"),
    )


def _suits_bare_builder(forest: Any, X: Any, y: np.ndarray) -> bool:
    """Anything that needs weights, pruning or further checks goes through the forest's own `fit`."""
    whole_labels = y.dtype.kind != "f" or (y == np.round(y)).all()
    return (
        forest.criterion in ("gini", "entropy", "log_loss", "squared_error")
        and getattr(forest, "class_weight", None) is None
        and forest.max_samples is None
        and forest.monotonic_cst is None
        and not forest.ccp_alpha
        and not forest.min_weight_fraction_leaf
        and _is_finite(X)
        and X.shape[0] == len(y)
        and (whole_labels if is_classifier(forest) else y.dtype.kind in "iuf" and _is_finite(y))
    )


def _feature_count(max_features: Any, width: int) -> int:
    if max_features is None:
        return width
    if isinstance(max_features, Integral):
        return int(max_features)
    if isinstance(max_features, str):
        return max(1, int(np.sqrt(width) if max_features == "sqrt" else np.log2(width)))
    return max(1, int(max_features * width))


def _as_float32(X: Any, layout: str, width: int | None = None) -> Any:
    finite = True if sparse.issparse(X) else "allow-nan"
    X = check_array(
        X, accept_sparse=layout, accept_large_sparse=False, dtype=np.float32, ensure_all_finite=finite
    )
    if width not in (None, X.shape[1]):
        raise ValueError("the parts differ in width")
    return X.sorted_indices() if sparse.issparse(X) else X


def _is_finite(X: Any) -> bool:
    return bool(np.isfinite(X.data if sparse.issparse(X) else X).all())
