"""The private names of scikit-learn that grids use. What could give wrong results is called only if `TESTED`."""

import copy
import inspect
import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from numbers import Integral
from time import perf_counter
from typing import Any

import numpy as np
import sklearn
from sklearn.base import clone

_VERSION = tuple(int(part) for part in sklearn.__version__.split(".")[:2])
TESTED = (1, 7) <= _VERSION <= (1, 10)
HISTOGRAM_TREES = "_predictors"
"""Where histogram boosting keeps its trees, by round."""

Grow = Callable[[int], tuple[Any, float]]
"""From a limit on depth to one of a forest's trees, and the seconds that it takes to grow."""

_LARGEST_SEED = np.iinfo(np.int32).max
_SVM_PARAMETERS = ("C", "nu", "epsilon", "tol", "shrinking", "cache_size", "max_iter", "degree", "coef0")


def methods_of(scorer: Any) -> tuple[str, ...]:
    """The model's methods that a scorer from `make_scorer` tries, if known."""
    methods = getattr(scorer, "_response_method", ())
    return (methods,) if isinstance(methods, str) else tuple(methods)


def takes_weights(scorer: Any) -> bool:
    """As GridSearchCV decides it. scikit-learn's own scorers answer for the metric or `score` behind them."""
    if hasattr(scorer, "_accept_sample_weight"):
        return scorer._accept_sample_weight()
    return "sample_weight" in inspect.signature(scorer).parameters


def has_valid_parameters(estimator: Any) -> bool:
    try:
        estimator._validate_params()
    except (ValueError, AttributeError):
        return False
    return True


def tree_growers(
    forest: Any, X: Any, y: np.ndarray, trees: int, classes: np.ndarray | None, features: int
) -> Iterator[Grow]:
    """The forest's trees, from the bare builder. X is float32 and finite, and y numbers the `classes`."""
    from sklearn.tree import _classes, _tree

    rows, width = X.shape
    leaf, split = (
        int(least) if isinstance(least, Integral) else math.ceil(least * rows)
        for least in (forest.min_samples_leaf, forest.min_samples_split)
    )
    column = np.array(y, np.float64).reshape(-1, 1)
    outputs = np.array([1 if classes is None else len(classes)], np.intp)
    criterion = (_classes.CRITERIA_CLF | _classes.CRITERIA_REG)[forest.criterion](
        1, rows if classes is None else outputs
    )
    splitters = _classes.DENSE_SPLITTERS if isinstance(X, np.ndarray) else _classes.SPARSE_SPLITTERS
    layout = [width, outputs, 1]
    if _VERSION >= (1, 10):
        layout.append(np.full(width, -1, np.intp))  # no feature is categorical
    generator = np.random.RandomState(forest.random_state)
    kind = "random" if type(forest).__name__.startswith("ExtraTrees") else "best"
    splitter = splitters[kind](criterion, features, leaf, 0.0, generator, None)

    @cache
    def builder(depth: int) -> Any:
        limits = splitter, max(split, 2 * leaf), leaf, 0.0, depth
        if forest.max_leaf_nodes is None:
            return _tree.DepthFirstTreeBuilder(*limits, forest.min_impurity_decrease)
        return _tree.BestFirstTreeBuilder(*limits, forest.max_leaf_nodes, forest.min_impurity_decrease)

    def grow(seed: int, weights: np.ndarray | None, depth: int) -> tuple[Any, float]:
        start, tree = perf_counter(), _tree.Tree(*layout)
        generator.seed(seed)
        builder(depth).build(tree, X, column, weights, None)
        return tree, perf_counter() - start

    for seed in generator.randint(_LARGEST_SEED, size=trees).tolist():
        generator.seed(seed)
        drawn = np.bincount(generator.randint(0, rows, rows), minlength=rows) if forest.bootstrap else None
        yield partial(grow, seed, None if drawn is None else drawn.astype(np.float64))


def pruned(tree: Any, alpha: float) -> Any:
    """A fitted decision tree, as it would be with this `ccp_alpha`."""
    if alpha:
        tree = copy.copy(tree).set_params(ccp_alpha=alpha)
        tree._prune_tree()
    return tree


def solve_svm(
    svm: Any, X: Any, y: np.ndarray, class_weight: np.ndarray | None, gamma: float | None
) -> tuple[Any, ...]:
    """libsvm's support rows, their count by class, coefficients and intercepts.

    Without `class_weight` it is a regression, and without `gamma` X is the kernel.
    """
    from sklearn.svm import _base, _libsvm

    if not isinstance(X, np.ndarray):
        weights = {} if class_weight is None else {"class_weight": dict(enumerate(class_weight))}
        model = (
            clone(svm).set_params(gamma=gamma, **weights).fit(X, y if class_weight is None else y.astype(int))
        )
        return model.support_, model.n_support_, model._dual_coef_.toarray(), model._intercept_
    _libsvm.set_verbosity_wrap(0)
    support, _, counts, coefficients, intercepts, *_ = _libsvm.fit(
        X,
        y,
        svm_type=_base.LIBSVM_IMPL.index(svm._impl),
        kernel="precomputed" if gamma is None else svm.kernel,
        gamma=gamma or 0.0,
        class_weight=np.empty(0) if class_weight is None else class_weight,
        **{name: getattr(svm, name) for name in _SVM_PARAMETERS},
    )
    if not (np.isfinite(coefficients).all() and np.isfinite(intercepts).all()):
        raise ValueError("the solution is not finite")
    return support, counts, coefficients, intercepts


def fit_sigmoid(decisions: np.ndarray, is_positive: np.ndarray) -> tuple[float, float]:
    """scikit-learn's own slope and offset: the probability is 1 / (1 + exp(slope * decision + offset))."""
    from sklearn.calibration import _sigmoid_calibration

    return _sigmoid_calibration(decisions, is_positive.astype(np.int64))
