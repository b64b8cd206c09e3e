"""Random forests and extra trees: a smaller forest is the first trees of a larger one with the same seed.

Values of `max_features` that come to the same count are one fit, and a tree is grown again for a smaller
`max_depth` only if it had reached that depth.
"""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from numbers import Integral
from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.utils import check_array

from pipequant.evaluators.sklearn import private
from pipequant.evaluators.sklearn.answers import Answers
from pipequant.evaluators.sklearn.fitting import Inputs, Predicted, fitted, for_parts
from pipequant.evaluators.sklearn.private import Grow
from pipequant.evaluators.sklearn.shortcuts import positions_by, require_one_target
from pipequant.evaluators.sklearn.shortcuts.trees import in_effect

TAKES_ARGUMENTS = True
APART = ("max_features",)
FREE = {"n_estimators": True}

_UNLIMITED = np.iinfo(np.int32).max


def shared(forest: Any) -> dict[str, Any] | None:
    if not isinstance(forest.random_state, Integral) or (forest.max_samples and not forest.bootstrap):
        return None
    hides_depth = forest.ccp_alpha > 0  # a pruned tree does not tell how deep it grew
    return in_effect(forest, "n_estimators", "max_features", *(() if hides_depth else ("max_depth",)))


def run(forests: Sequence[Any], inputs: Inputs) -> Iterator[tuple[int, Predicted]]:
    require_one_target(inputs)
    start = perf_counter()
    X = _as_float32(inputs.X, "csc")
    parts = for_parts(lambda rows: _as_float32(rows, "csr", X.shape[1]), inputs.parts)
    rows = (
        sparse.vstack(list(parts.values()), "csr") if sparse.issparse(X) else np.vstack(list(parts.values()))
    )
    ends = np.cumsum([part.shape[0] for part in parts.values()])[:-1]
    classes = inputs.encoded[0] if is_classifier(forests[0]) else None
    set_up = perf_counter() - start

    counts = (_feature_count(forest.max_features, X.shape[1]) for forest in forests)
    for count, members in positions_by(counts).items():
        wanted = {
            index: (forests[index].max_depth or _UNLIMITED, forests[index].n_estimators) for index in members
        }
        sizes = dict(sorted(wanted.values()))  # by depth, the largest
        if _suits_bare_builder(forests[0], X, inputs):
            y = inputs.y if classes is None else inputs.encoded[1]
            trees = private.tree_growers(forests[0], X, y, max(sizes.values()), classes, count)
        else:
            trees = _fitted_trees(forests[0], inputs, count, sizes)
        for key, mean, seconds in _means(trees, rows, sizes, set(wanted.values())):
            pieces = np.split(mean[:, 0] if classes is None else mean, ends)
            answers = {name: Answers(values, classes) for name, values in zip(parts, pieces, strict=True)}
            yield from ((at, Predicted(answers, set_up + seconds)) for at in members if wanted[at] == key)


def _means(
    trees: Iterator[Grow], rows: Any, sizes: dict[int, int], wanted: set[tuple[int, int]]
) -> Iterator[tuple[tuple[int, int], np.ndarray, float]]:
    """For each wanted depth and size, the mean of the trees' predictions, and the seconds for them."""
    totals: dict[int, Any] = dict.fromkeys(sizes, 0.0)
    seconds = dict.fromkeys(sizes, 0.0)
    for size, grow in enumerate(trees, 1):
        reached = _UNLIMITED
        for depth in reversed(sizes):
            if size > sizes[depth]:
                continue
            if reached >= depth:
                tree, spent = grow(depth)
                start = perf_counter()
                reached, values = tree.max_depth, tree.value[:, 0].take(tree.apply(rows), axis=0)
                spent += perf_counter() - start
            totals[depth] += values
            seconds[depth] += spent
            if (depth, size) in wanted:
                yield (depth, size), totals[depth] / size, seconds[depth]


def _fitted_trees(forest: Any, inputs: Inputs, features: int, sizes: dict[int, int]) -> Iterator[Grow]:
    @cache
    def fit(depth: int) -> tuple[list[Any], float]:
        start = perf_counter()
        model = clone(forest).set_params(n_estimators=sizes[depth], max_features=features, max_depth=depth)
        return fitted(model, inputs).estimators_, (perf_counter() - start) / sizes[depth]

    def grow(index: int, depth: int) -> tuple[Any, float]:
        trees, seconds = fit(depth)
        return trees[index].tree_, seconds

    return (partial(grow, index) for index in range(max(sizes.values())))


def _suits_bare_builder(forest: Any, X: Any, inputs: Inputs) -> bool:
    """Anything that needs weights, pruning or further checks goes through the forest's own `fit`."""
    y = inputs.y
    whole_labels = y.dtype.kind != "f" or (y == np.round(y)).all()
    return (
        private.TESTED
        and forest.criterion in ("gini", "entropy", "log_loss", "squared_error")
        and not inputs.arguments
        and getattr(forest, "class_weight", None) is None
        and forest.max_samples is None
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
