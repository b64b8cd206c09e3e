"""The private names of scikit-learn that grids use. What could give wrong results is called only if `TESTED`."""

import copy
import math
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from numbers import Integral
from time import perf_counter
from typing import Any

import numpy as np
import sklearn
from sklearn.base import clone

_VERSION = tuple(int(each) for each in sklearn.__version__.split(".")[:2])
TESTED = (1, 7) <= _VERSION <= (1, 10)

Grow = Callable[[int], tuple[Any, float]]
"""From a limit on depth to one of a forest's trees, and the seconds that it takes to grow."""

_LARGEST_SEED = np.iinfo(np.int32).max
_SVM_PARAMETERS = ("C", "nu", "epsilon", "tol", "shrinking", "cache_size", "max_iter", "degree", "coef0")
_KEPT_WEIGHTS = 2**21
"""Bootstrap samples are kept for the next forest while they hold no more numbers than this."""


def parts_of_scorer(scorer: Any) -> tuple[Any, tuple[str, ...] | None]:
    """The metric inside a scorer from `make_scorer`, and the model's methods that it tries; None if unknown."""
    methods = getattr(scorer, "_response_method", None)
    if methods is not None:
        methods = (methods,) if isinstance(methods, str) else tuple(methods)
    return getattr(scorer, "_score_func", scorer), methods


def has_valid_parameters(estimator: Any) -> bool:
    try:
        estimator._validate_params()
    except (ValueError, AttributeError):
        return False
    return True


def word_options(estimator: Any, parameter: str) -> list[str] | None:
    """The words that a parameter takes; None if it may take any."""
    from sklearn.utils._param_validation import Hidden, StrOptions

    allowed = getattr(estimator, "_parameter_constraints", {}).get(parameter, [])
    allowed = [allowed] if isinstance(allowed, str) else allowed
    allowed = [each.constraint if isinstance(each, Hidden) else each for each in allowed]
    is_open = not allowed or any(each in (str, object) or each == "no_validation" for each in allowed)
    if is_open or not type(estimator).__module__.startswith("sklearn."):
        return None
    return sorted(word for each in allowed if isinstance(each, StrOptions) for word in each.options)


class _Draw:
    """Takes the place of a tree's generator, which is asked for one number only."""

    number = 0

    def randint(self, low: int, high: int) -> int:
        return self.number


def _draws(seed: int, trees: int, rows: int, sample: int | None) -> Iterator[tuple[int, np.ndarray | None]]:
    """For each tree of a forest, the seed of its splitter and how often it drew each row."""
    generator = np.random.RandomState(seed)
    for tree_seed in generator.randint(_LARGEST_SEED, size=trees).tolist():
        weights = None
        if sample is not None:
            generator.seed(tree_seed)
            weights = np.bincount(generator.randint(0, rows, sample), minlength=rows).astype(np.float64)
        generator.seed(tree_seed)
        yield generator.randint(0, _LARGEST_SEED), weights


@lru_cache(maxsize=4)
def _kept_draws(seed: int, trees: int, rows: int, sample: int | None) -> list[tuple[int, np.ndarray | None]]:
    return list(_draws(seed, trees, rows, sample))


def tree_growers(
    forest: Any, X: Any, y: np.ndarray, trees: int, classes: int | None, features: int
) -> Iterator[Grow]:
    """The forest's trees, from the bare builder. X is float32 and finite, and y a float64 column."""
    from sklearn.tree import _classes, _tree

    rows, width = X.shape
    leaf, split = (
        int(least) if isinstance(least, Integral) else math.ceil(least * rows)
        for least in (forest.min_samples_leaf, forest.min_samples_split)
    )
    outputs = np.array([classes or 1], dtype=np.intp)
    if classes:
        criterion = _classes.CRITERIA_CLF[forest.criterion](1, outputs)
    else:
        criterion = _classes.CRITERIA_REG[forest.criterion](1, rows)
    splitters = _classes.DENSE_SPLITTERS if isinstance(X, np.ndarray) else _classes.SPARSE_SPLITTERS
    layout = [width, outputs, 1]
    if _VERSION >= (1, 10):
        layout.append(np.full(width, -1, np.intp))  # no feature is categorical
    draw = _Draw()
    kind = "random" if type(forest).__name__.startswith("ExtraTrees") else "best"
    splitter = splitters[kind](criterion, features, leaf, 0.0, draw, None)

    @cache
    def builder(depth: int) -> Any:
        limits = splitter, max(split, 2 * leaf), leaf, 0.0, depth
        if forest.max_leaf_nodes is None:
            return _tree.DepthFirstTreeBuilder(*limits, forest.min_impurity_decrease)
        return _tree.BestFirstTreeBuilder(*limits, forest.max_leaf_nodes, forest.min_impurity_decrease)

    def grow(seed: int, weights: np.ndarray | None, depth: int) -> tuple[Any, float]:
        start, draw.number = perf_counter(), seed
        tree = _tree.Tree(*layout)
        builder(depth).build(tree, X, y, weights, None)
        return tree, perf_counter() - start

    draws = _kept_draws if trees * rows <= _KEPT_WEIGHTS else _draws
    sample = rows if forest.bootstrap else None
    return (partial(grow, *drawn) for drawn in draws(forest.random_state, trees, rows, sample))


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
