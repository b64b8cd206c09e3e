"""Random forests and extra trees: a smaller forest is the first trees of a larger one with the same seed.

Values of `max_features` that come to the same count are one fit.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.utils import check_array

from pipequant.evaluators.sklearn import private
from pipequant.evaluators.sklearn.fitting import Inputs, Predicted, copied, for_parts
from pipequant.evaluators.sklearn.shortcuts import identity, parameters_except, rescaling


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
        results: dict[int, Predicted] = {}
        total = np.zeros((rows.shape[0], 1 if classes is None else len(classes)))
        seconds = set_up
        for size, (tree, its_rows, growing) in enumerate(
            _trees(forests[0], X, rows, inputs, count, max(by_size)), 1
        ):
            start = perf_counter()
            total += tree.value[:, 0].take(tree.apply(its_rows), axis=0)
            seconds += growing + perf_counter() - start
            if size in by_size:
                mean = (total[:, 0] if classes is None else total) / size
                predicted = Predicted(dict(zip(parts, np.split(mean, ends), strict=True)), seconds, classes)
                results |= dict.fromkeys(by_size[size], predicted)
        yield results


def _trees(
    forest: Any, X: Any, rows: Any, inputs: Inputs, features: int, size: int
) -> Iterator[tuple[Any, Any, float]]:
    """Each tree, the rows to apply it to, and the seconds that it takes to grow."""
    start = perf_counter()
    if not _suits_bare_builder(forest, X, inputs.y):
        largest = clone(forest).set_params(n_estimators=size, max_features=features)
        largest.fit(copied(X), copied(inputs.y))
        seconds = (perf_counter() - start) / size
        yield from ((each.tree_, rows, seconds) for each in largest.estimators_)
        return
    key = identity((type(forest).__name__, shared(forest), features))
    keeps = (
        not sparse.issparse(X) and not _splits_at_random(forest) and rescaling.fits_in_memory(size, X, rows)
    )
    old, reusable = rescaling.recall(key, X, inputs.y, rows) if keeps else (None, set())
    new = rescaling.Grown(X, inputs.y, rows, [], [])
    start = perf_counter()
    for index, tree in enumerate(_grow(forest, X, inputs, features, size, reusable)):
        if old and tree is None:
            yield old.trees[index], old.rows, old.seconds[index]
        else:
            seconds = perf_counter() - start
            if keeps:
                new.trees.append(tree)
                new.seconds.append(seconds)
            yield tree, rows, seconds
        start = perf_counter()
    if len(new.trees) == size:
        rescaling.remember(key, replace(new, X=X.copy(), y=inputs.y.copy()))


def _splits_at_random(forest: Any) -> bool:
    return type(forest).__name__.startswith("ExtraTrees")


def _grow(forest: Any, X: Any, inputs: Inputs, features: int, size: int, skip: set[int]) -> Iterator[Any]:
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
        random_splits=_splits_at_random(forest),
        skip=skip,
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
