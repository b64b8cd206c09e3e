"""Each shortcut gives what the plain fit gives, and is really taken."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planning import classes, evaluated, fold_of, numbers, plain_losses, scores_in
from scipy import sparse
from scipy.special import expit
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.manifold import Isomap
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC, SVR

from pipequant.evaluators.sklearn import planner, private
from pipequant.evaluators.sklearn.shortcuts import rescaling, sigmoid

pytestmark = [
    pytest.mark.skipif(not private.TESTED, reason="shortcuts are off on this version of scikit-learn"),
    pytest.mark.filterwarnings("ignore"),
]


def check(steps, X, y, *, within=1e-12, plain=(), scoring=None):
    """Compare with the plain path. `plain` names the plain functions that the shortcuts may still call."""
    fold = fold_of(X, y)
    pipeline, expected = evaluated(steps, fold, scoring, shortcuts=False)
    with pytest.MonkeyPatch.context() as patch:
        for name in {"predict_plainly", "transform_plainly"} - set(plain):
            patch.setattr(planner, name, None)
        _, rows = evaluated(steps, fold, scoring)
    for row, wanted in zip(rows, expected, strict=True):
        assert row["failure"] is None
        assert scores_in(row) == pytest.approx(scores_in(wanted), abs=within)
    for name, loss in plain_losses(pipeline.build(rows[-1]), fold).items():
        assert rows[-1][name] == pytest.approx(loss, rel=1e-12, abs=within)
    return rows


def learner(estimator, **values):
    return {"learner": {"only": (estimator, values)}}


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
@pytest.mark.parametrize(
    "fixed",
    [
        {},
        {"criterion": "entropy", "max_depth": 3, "min_samples_leaf": 0.04},
        {"bootstrap": True, "max_leaf_nodes": 6, "min_samples_split": 0.2, "min_impurity_decrease": 0.01},
        {"bootstrap": False, "random_state": 7},
        {"bootstrap": True, "class_weight": "balanced_subsample", "max_samples": 0.7},
        {"ccp_alpha": 0.02, "class_weight": "balanced"},
    ],
)
def test_classification_forests(kind, fixed):
    check(learner(kind(**fixed), n_estimators=[1, 5], max_features=[0.3, "sqrt", None]), *classes(), within=0)


@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor])
@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
def test_regression_forests(kind, criterion):
    check(
        learner(kind(criterion=criterion), n_estimators=[2, 5], max_features=["log2", 1]),
        *numbers(),
        within=0,
    )


def with_holes(X):
    return np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)


@pytest.mark.parametrize("form", [with_holes, lambda X: sparse.csr_matrix(X.clip(0)), pd.DataFrame, np.round])
def test_forests_on_other_forms_of_data(form):
    X, y = classes()
    check(learner(RandomForestClassifier(), n_estimators=[2, 5]), form(X), y, within=0)


@pytest.fixture
def grown(monkeypatch):
    """The trees that the bare builder makes."""
    trees, grow = [], private.grow_trees

    def counted(*arguments, **keywords):
        for tree in grow(*arguments, **keywords):
            trees.extend([] if tree is None else [tree])
            yield tree

    monkeypatch.setattr(private, "grow_trees", counted)
    monkeypatch.setattr(rescaling, "_forests", {})
    return trees


def test_one_forest_serves_all_sizes_and_equal_feature_counts(grown):
    steps = learner(RandomForestClassifier(), n_estimators=[2, 40, 9], max_features=[0.3, 0.33, "sqrt"])
    _, rows = evaluated(steps, fold_of(*classes(seed=11)))
    assert len(grown) == 40
    assert rows[0]["seconds"] < rows[6]["seconds"] < rows[3]["seconds"]


def test_whitened_features_reuse_the_trees_and_their_seconds(grown):
    steps = {"reduce": {"pca": (PCA(5), {"whiten": [True, False]})}} | learner(RandomForestClassifier(30))
    first, second = check(steps, *classes(), within=0, plain=["transform_plainly"])
    assert 30 <= len(grown) < 35
    assert second["seconds_learner"] > first["seconds_learner"] / 100


@given(
    st.integers(0, 1000),
    st.sampled_from([None, 0, 1]),
    st.sampled_from([1e-7, 1e-5, 1 / 3, 1, 7.1, -2]),
    st.sampled_from([0, 0.1, 1e5]),
    st.sampled_from([(RandomForestClassifier, classes), (RandomForestRegressor, numbers)]),
)
def test_rescaled_features_give_the_plain_result_where_rounding_matters(seed, digits, scale, shift, task):
    X, y = task[1](seed=seed, rows=60)
    rescale = FunctionTransformer(lambda X: X * scale + shift)
    steps = {"scale": ["passthrough", rescale]} | learner(task[0](4))
    check(steps, X if digits is None else X.round(digits), y, within=0, plain=["transform_plainly"])


@pytest.mark.parametrize("count", [2, 3, 6])
@pytest.mark.parametrize(
    "fixed", [{}, {"class_weight": "balanced", "shrinking": False}, {"kernel": "linear"}]
)
def test_calibrated_svm(count, fixed):
    check(learner(SVC(**fixed), C=[0.1, 30.0], gamma=[0.3, "scale"]), *classes(count), within=1e-6)


def test_svm_whose_kernel_is_nearly_the_identity():
    X, y = classes(width=60)
    check(learner(SVC(), C=[0.1, 25.0], gamma=[0.05, 0.7, "auto"]), X.astype(np.float32), y, within=1e-6)


def test_svm_with_a_class_smaller_than_the_inner_folds():
    X, y = classes()
    y[:3], y[-30:-28], y[-2:] = "rare", "rare", "rare"
    check(learner(SVC(), C=[1.0, 10.0]), X, y, within=1e-6)


def test_support_vector_regression():
    check(learner(SVR(), C=[0.5, 20.0], epsilon=[0.01, 0.3], gamma=[0.1, "scale"]), *numbers(), within=1e-9)


@given(st.integers(0, 10_000), st.floats(0, 8), st.floats(1e-6, 100), st.floats(0.03, 0.5))
def test_newton_finds_scikit_learns_sigmoid(seed, separation, scale, share):
    generator = np.random.default_rng(seed)
    is_positive = np.arange(200) < 200 * share
    decisions = scale * (generator.normal(size=200) + separation * is_positive)
    ((slope, offset),) = sigmoid.calibrate(decisions[None], is_positive[None], decisions[None])
    a, b = private.fit_sigmoid(decisions, is_positive)
    assert expit(slope * decisions + offset) == pytest.approx(expit(-a * decisions - b), abs=1e-6)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("solver", ["dense", "arpack"])
def test_isomap(dtype, solver):
    X, y = classes()
    X[::2] += 50  # the graph falls into pieces
    steps = {
        "embed": {"isomap": (Isomap(eigen_solver=solver), {"n_neighbors": [3, 6], "n_components": [2, 4]})}
    }
    steps |= learner(KNeighborsClassifier(weights="distance"))
    fold = fold_of(X.astype(dtype), y)
    _, expected = evaluated(steps, fold, shortcuts=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planner, "transform_plainly", None)
        _, rows = evaluated(steps, fold)
    assert [row["failure"] for row in rows] == [None] * 4
    assert list(map(scores_in, rows)) == list(map(scores_in, expected))


@pytest.mark.parametrize(
    ("estimator", "name", "data"),
    [
        (GradientBoostingClassifier(subsample=0.7, max_features=2), "n_estimators", classes(2)),
        (GradientBoostingClassifier(n_iter_no_change=1, tol=0.2), "n_estimators", classes(3)),
        (GradientBoostingRegressor(loss="huber"), "n_estimators", numbers()),
        (HistGradientBoostingClassifier(min_samples_leaf=5, max_features=0.5), "max_iter", classes(2)),
        (HistGradientBoostingClassifier(min_samples_leaf=5), "max_iter", classes(3)),
        (HistGradientBoostingRegressor(early_stopping=True, n_iter_no_change=1), "max_iter", numbers()),
    ],
)
def test_boosting(estimator, name, data):
    scoring = "roc_auc" if len(set(data[1])) == 2 else None
    check(learner(estimator, **{name: [1, 3, 8]}), *data, within=0, scoring=scoring)


@pytest.mark.parametrize("form", [np.array, np.round, sparse.csr_matrix])
@pytest.mark.parametrize("width", [8, 30])
@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor])
def test_neighbors(kind, width, form):
    X, y = (classes if kind is KNeighborsClassifier else numbers)(width=width)
    check(learner(kind(), n_neighbors=[1, 4, 11], weights=["uniform", "distance"]), form(X), y, within=0)


@pytest.mark.parametrize(
    ("estimator", "values"),
    [
        (RandomForestClassifier(), {"n_estimators": [0, 3], "max_features": [-1.0, 0.5]}),
        (RandomForestClassifier(bootstrap=False, max_samples=0.5), {"n_estimators": [2, 3]}),
        (SVC(), {"C": [-1.0, 1.0], "kernel": ["rbf", "poly", "wrong"]}),
        (KNeighborsClassifier(), {"n_neighbors": [3, 50, 500]}),
    ],
)
def test_what_a_shortcut_does_not_cover_ends_as_on_the_plain_path(estimator, values):
    fold = fold_of(*classes())
    (_, rows), (_, expected) = (
        evaluated(learner(estimator, **values), fold, shortcuts=on) for on in (True, False)
    )
    assert any(row["failure"] for row in rows)
    for row, wanted in zip(rows, expected, strict=True):
        assert scores_in(row) == pytest.approx(scores_in(wanted), abs=1e-6)


def test_an_untested_version_takes_the_plain_path(monkeypatch, grown):
    monkeypatch.setattr(private, "TESTED", False)
    _, rows = evaluated(learner(RandomForestClassifier(), n_estimators=[2, 3]), fold_of(*classes()))
    assert not grown
    assert all(row["loss"] > 0 for row in rows)
