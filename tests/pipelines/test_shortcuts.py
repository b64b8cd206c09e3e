"""Each shortcut gives what the plain fit gives, and is really taken."""

import tracemalloc
from dataclasses import replace
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from material import needs
from planning import classes, evaluated, fold_of, kept, numbers, plain_losses, scores_in, unfitted
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    BaggingRegressor,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import (
    RFE,
    SelectFdr,
    SelectFromModel,
    SelectKBest,
    SelectPercentile,
    mutual_info_classif,
)
from sklearn.linear_model import (
    LogisticRegression,
    Ridge,
    RidgeClassifier,
)
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from pipequant.evaluators.sklearn import planner, private
from pipequant.evaluators.sklearn.definitions.reading import load_pipeline
from pipequant.evaluators.sklearn.scores import Scores
from pipequant.evaluators.sklearn.shortcuts import boosting_libraries, ensembles, kernels, trees

pytestmark = [
    pytest.mark.skipif(not private.TESTED, reason="some shortcuts are off on this version of scikit-learn"),
    pytest.mark.filterwarnings("ignore"),
]


def check(steps, X, y, *, within=1e-12, plain=(), scoring=None, weights=None):
    """Compare with the plain path. `plain` names the plain functions that the shortcuts may still call."""
    fold = fold_of(X, y)
    if weights is not None:
        fold = replace(fold, weights=weights[: len(fold.train[1])])
    pipeline, expected = evaluated(steps, fold, scoring, shortcuts=False, predictions=True)
    with pytest.MonkeyPatch.context() as patch:
        for name in {"predict_plainly", "transform_plainly"} - set(plain):
            patch.setattr(planner, name, None)
        _, rows = evaluated(steps, fold, scoring, predictions=True)
    for row, wanted in zip(rows, expected, strict=True):
        assert row["failure"] is None
        assert scores_in(row) == pytest.approx(scores_in(wanted), abs=within)
        for ours, theirs in zip(*(map(kept, each["predictions"]) for each in (row, wanted)), strict=True):
            for name, values in theirs.items():
                np.testing.assert_allclose(ours[name], values, rtol=0, atol=within)
    if rows[-1]["loss"] is not None and weights is None:
        for name, loss in plain_losses(unfitted(pipeline, rows[-1]), fold).items():
            assert rows[-1][name] == pytest.approx(loss, rel=1e-12, abs=within)
    return rows


def check_transformer(transformer, values, X, y):
    """The learner sees every digit, and the order of a sparse row's entries."""
    steps = {"first": {"only": (transformer, values)}} | learner(LogisticRegression(max_iter=3))
    check(steps, X, y, within=0, plain=["predict_plainly"])


def counting(monkeypatch, module):
    """The models that a rule fits."""
    models, fitted = [], module.fitted
    monkeypatch.setattr(module, "fitted", lambda *given: models.append(fitted(*given)) or models[-1])
    return models


def learner(estimator, **values):
    return {"learner": {"only": (estimator, values)}}


def with_holes(X):
    return np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)


@pytest.mark.parametrize("form", [with_holes, lambda X: sparse.csr_matrix(X.clip(0)), pd.DataFrame, np.round])
def test_forests_on_other_forms_of_data(form):
    X, y = classes()
    check(learner(RandomForestClassifier(), n_estimators=[2, 5]), form(X), y, within=0)


@pytest.fixture
def grown(monkeypatch):
    """The limit on depth of each tree that the bare builder makes."""
    depths, growers = [], private.tree_growers

    def counted(*arguments, **keywords):
        for grow in growers(*arguments, **keywords):
            yield lambda depth, grow=grow: depths.append(depth) or grow(depth)

    monkeypatch.setattr(private, "tree_growers", counted)
    return depths


def test_one_forest_serves_all_sizes_and_equal_feature_counts(grown):
    steps = learner(RandomForestClassifier(), n_estimators=[2, 40, 9], max_features=[0.3, 0.33, "sqrt"])
    _, rows = evaluated(steps, fold_of(*classes(seed=11)))
    assert len(grown) == 40
    assert rows[0]["seconds"] < rows[6]["seconds"] < rows[3]["seconds"]


@pytest.mark.parametrize(
    "fixed", [{}, {"class_weight": "balanced"}, {"ccp_alpha": 0.03}, {"max_leaf_nodes": 9}]
)
def test_forests_of_several_depths(fixed):
    values = {"n_estimators": [2, 6], "max_depth": [2, 5, 6, 30, None]}
    check(learner(RandomForestClassifier(**fixed), **values), *classes(), within=0)


def test_limits_that_change_nothing_cost_no_tree(grown):
    forest = RandomForestClassifier(5, min_samples_leaf=3)
    evaluated(learner(forest, max_depth=[1, 30, None], min_samples_split=[2, 6]), fold_of(*classes()))
    assert len(grown) == 10


@given(st.integers(0, 1000), st.sampled_from([None, 3]), st.sampled_from([None, 8]), st.booleans())
@settings(max_examples=5)
def test_decision_trees(seed, features, leaves, classifies):
    kind, data = (DecisionTreeClassifier, classes) if classifies else (DecisionTreeRegressor, numbers)
    X, y = data(seed=seed)
    tree = kind(max_features=features, max_leaf_nodes=leaves)
    check(learner(tree, max_depth=[3, 4, 5, 6, 7, None], ccp_alpha=[0.0, 0.03]), X.round(), y, within=0)


def test_one_tree_serves_every_pruning_and_depth_out_of_reach(monkeypatch):
    models = counting(monkeypatch, trees)
    steps = learner(DecisionTreeClassifier(), max_depth=[1, 30, 40, None], ccp_alpha=[0.01, 0.1])
    evaluated(steps, fold_of(*classes()))
    assert [each.max_depth for each in models] == [None, 1]


@pytest.mark.parametrize("count", [2, 3, 6])
@pytest.mark.parametrize(
    "fixed", [{}, {"class_weight": "balanced", "shrinking": False}, {"kernel": "linear"}]
)
def test_calibrated_svm(count, fixed):
    check(learner(SVC(**fixed), C=[0.1, 30.0], gamma=[0.3, "scale"]), *classes(count), within=1e-6)


@pytest.mark.parametrize(("count", "most_rows"), [(2, 5000), (5, 5000), (3, 10)])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
def test_svm_without_calibration(kernel, most_rows, count, monkeypatch):
    monkeypatch.setattr(kernels, "MAX_ROWS", most_rows)
    monkeypatch.setattr(kernels, "_BLOCK", 1)
    svm = SVC(kernel=kernel, coef0=0.5, class_weight={"class 1": 3})
    check(learner(svm, C=[0.1, 3.0], gamma=[0.01, "scale"]), *classes(count), within=1e-9, scoring="accuracy")


def test_calibrated_svm_on_too_many_rows_for_a_square_matrix(monkeypatch):
    monkeypatch.setattr(kernels, "MAX_ROWS", 10)
    check(learner(SVC(), C=[0.1, 3.0]), *classes(), within=1e-6)


def test_copies_of_a_row_tie_in_the_svms_decisions():
    X, y = classes(2, rows=400)
    check(learner(SVC(), C=[0.1, 3.0]), np.sign(X[:, :3]) / 3, y, within=1e-9, scoring="roc_auc")


def test_rows_that_only_rounding_orders_are_ranked_as_by_the_plain_svm():
    codes = np.random.default_rng(0).integers(0, 3, (400, 3))
    X, y = np.eye(3)[codes].reshape(400, -1), (codes[:, 0] == 0) ^ (np.arange(400) % 5 == 0)
    steps = learner(SVC(kernel="linear"), C=[0.3, 3.0])
    check(steps, X, y, within=1e-9, scoring="roc_auc", plain=["predict_plainly"])


def test_the_svms_memory_does_not_grow_with_pairs_of_classes_times_rows():
    y = np.arange(600) % 100
    X = np.random.default_rng(0).normal(size=(600, 4)) + y[:, None]
    tracemalloc.start()
    try:
        _, rows = evaluated(learner(SVC(), C=[1.0, 2.0, 3.0]), fold_of(X, y), "accuracy")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert rows[0]["accuracy"] > 0
    assert peak < 25e6  # one machine's decisions for all pairs and rows take that much


@pytest.mark.parametrize("offset", [1e4, 1e6])
def test_svm_on_features_far_from_zero(offset):
    X, y = classes()
    check(learner(SVC(), C=[0.1, 10.0]), X + offset, y, within=1e-6, plain=["predict_plainly"])


def test_features_far_from_zero_fail_as_in_the_plain_svm():
    X, y = classes()
    (_, rows), (_, expected) = (
        evaluated(learner(SVC(), C=[0.1, 10.0]), fold_of(X + 1.7e9, y), shortcuts=on) for on in (True, False)
    )
    assert [each["failure"] for each in rows] == [each["failure"] for each in expected] != [None, None]


@pytest.mark.parametrize("most_rows", [5000, 10])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_svm_on_sparse_rows(kernel, most_rows, monkeypatch):
    monkeypatch.setattr(kernels, "MAX_ROWS", most_rows)
    values = {"C": [0.1, 3.0], "gamma": [0.05, "scale"]}
    for count, scoring in ((2, "roc_auc"), (3, None)):
        X, y = classes(count)
        X = sparse.csr_matrix(X.clip(0.5).round(1) - 0.5)  # with empty rows and copies
        check(
            learner(SVC(kernel=kernel, class_weight="balanced"), **values), X, y, within=1e-6, scoring=scoring
        )
    check(learner(SVR(kernel=kernel), **values), X, numbers()[1], within=1e-9)


def test_svm_whose_kernel_is_nearly_the_identity():
    X, y = classes(width=60)
    check(learner(SVC(), C=[0.1, 25.0], gamma=[0.05, 0.7, "auto"]), X.astype(np.float32), y, within=1e-6)


def test_svm_with_a_class_smaller_than_the_inner_folds():
    X, y = classes()
    y[:3], y[-30:-28], y[-2:] = "rare", "rare", "rare"
    check(learner(SVC(), C=[1.0, 10.0]), X, y, within=1e-6)


def test_support_vector_regression():
    check(learner(SVR(), C=[0.5, 20.0], epsilon=[0.01, 0.3], gamma=[0.1, "scale"]), *numbers(), within=1e-9)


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


@pytest.mark.parametrize("kind", [GradientBoostingClassifier, HistGradientBoostingClassifier])
def test_a_boosters_tie_goes_to_its_own_class(kind):
    X, _ = classes()
    values = {"n_estimators" if kind is GradientBoostingClassifier else "max_iter": [1, 3]}
    check(learner(kind(min_samples_leaf=50), **values), X, np.arange(120) % 2, within=0, scoring="f1")


@pytest.mark.parametrize("data", [classes(2), classes(3), numbers()])
@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "catboost"])
def test_boosting_libraries(library, data, monkeypatch):
    needs(library)
    stem, fixed = {
        "xgboost": ("XGB", {"subsample": 0.7, "colsample_bynode": 0.5}),
        "lightgbm": ("LGBM", {"min_child_samples": 4, "subsample": 0.7, "subsample_freq": 1}),
        "catboost": ("CatBoost", {"learning_rate": 0.2, "depth": 2}),
    }[library]
    is_regression = data[1].dtype == float
    kind = getattr(import_module(library), stem + ("Regressor" if is_regression else "Classifier"))
    models = counting(monkeypatch, boosting_libraries)
    sizes = [2, 7, 200, 210] if library == "catboost" else [2, 7]
    check(learner(kind(**fixed), n_estimators=sizes), *data, within=0, weights=1.0 + np.arange(120) % 3)
    assert len(models) == len(sizes) / 2


@pytest.mark.parametrize("width", [8, 100])
@pytest.mark.parametrize("has_intercept", [True, False])
def test_ridge(width, has_intercept):
    X, y = numbers(width=width)
    steps = learner(Ridge(fit_intercept=has_intercept), alpha=[1e-3, 1.0, 100.0])
    check(steps, X + 3, y, within=1e-9)
    check(steps, X + 3, np.column_stack([y, X[:, 0] ** 2]), within=1e-9)


@pytest.mark.parametrize(
    ("selector", "values"),
    [
        (SelectKBest(mutual_info_classif), {"k": [1, 5, 20, "all"]}),
        (SelectPercentile(), {"percentile": [20, 70]}),
        (SelectFdr(), {"alpha": [0.01, 0.9]}),
        (SelectFromModel(ExtraTreesClassifier(3)), {"threshold": ["mean", 0.0], "max_features": [2, None]}),
        (RFE(RidgeClassifier()), {"n_features_to_select": [2, 3, 7, 20]}),
    ],
)
def test_feature_selection(selector, values):
    check_transformer(selector, values, *classes())


@pytest.mark.parametrize("kind", [CountVectorizer, TfidfVectorizer])
def test_text_vectorizers(kind):
    generator = np.random.default_rng(0)
    X = np.array([" ".join(f"w{each}" for each in generator.zipf(1.4, 12)) for _ in range(120)], object)
    values = {"min_df": [1, 3], "max_features": [20, None]}
    values |= {"norm": ["l1", None]} if kind is TfidfVectorizer else {"binary": [False, True]}
    check_transformer(kind(ngram_range=(1, 2), max_df=0.5), values, X, np.arange(120) % 3)


@pytest.mark.parametrize(
    ("metric", "form", "width"),
    [
        ("minkowski", np.array, 8),
        ("minkowski", np.round, 8),
        ("minkowski", np.round, 30),
        ("euclidean", sparse.csr_matrix, 30),
        ("manhattan", np.round, 30),
        ("cosine", np.array, 8),
    ],
)
@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor])
def test_neighbors(kind, width, form, metric):
    X, y = (classes if kind is KNeighborsClassifier else numbers)(width=width)
    if metric == "manhattan":  # there scikit-learn 1.7 fails on labels that are words
        y = np.unique(y, return_inverse=True)[1]
    check(learner(kind(metric=metric), n_neighbors=[1, 4, 11], weights=["uniform", "distance"]), form(X), y)


@pytest.mark.parametrize("p", [1, 2, 3])
def test_neighbors_tie_as_each_search_has_them(p):
    X, y = numbers(width=4)
    values = {"algorithm": ["auto", "ball_tree", "kd_tree", "brute"], "leaf_size": [2, 30]}
    rows = check(learner(KNeighborsRegressor(p=p), n_neighbors=[1, 4], **values), X.round(), y)
    assert len({row["loss"] for row in rows}) > 4


@pytest.mark.parametrize(
    ("estimator", "values"),
    [
        (RandomForestClassifier(), {"n_estimators": [0, 3], "max_features": [-1.0, 0.5]}),
        (RandomForestClassifier(bootstrap=False, max_samples=0.5), {"n_estimators": [2, 3]}),
        (SVC(), {"C": [-1.0, 1.0], "kernel": ["rbf", "poly", "wrong"]}),
        (DecisionTreeClassifier(), {"max_depth": [0, 3], "ccp_alpha": [-1.0, 0.0]}),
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


def test_a_new_version_turns_off_only_what_needs_private_names(monkeypatch, grown):
    monkeypatch.setattr(private, "TESTED", False)
    check(learner(RandomForestClassifier(), n_estimators=[2, 3]), *classes(), within=0)
    check(learner(Ridge(), alpha=[1.0, 2.0]), *numbers(), within=1e-9)
    assert not grown
    assert planner.family_of(SVC()) is None


def test_a_shortcut_that_raises_is_logged_and_one_that_declines_is_not(monkeypatch, capsys):
    X, y = numbers()
    check(learner(Ridge(), alpha=[1.0, 2.0]), sparse.csr_matrix(X), y, plain=["predict_plainly"])
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(ensembles, "fitted", lambda *given: 1 / 0)
    check(learner(BaggingRegressor(), n_estimators=[1, 2]), X, y, plain=["predict_plainly"])
    assert capsys.readouterr().err.count("The shortcut for BaggingRegressor raised ZeroDivisionError") == 1


@pytest.mark.parametrize("seed", range(4))
def test_svms_on_features_of_0_and_1(seed):
    for svm, values, count, scoring in [
        (SVC(), {"C": [0.01, 1.0], "gamma": [3.0, 30.0]}, 2, "roc_auc"),
        (SVC(kernel="linear"), {"C": [0.01, 0.1, 1.0]}, 3, "roc_auc_ovr"),
        (CalibratedClassifierCV(SVC(kernel="linear"), ensemble=False), {"estimator__C": [0.1, 1.0]}, 3, None),
    ]:
        X, y = classes(count, rows=150, seed=seed)
        check(
            learner(svm, **values), 1.0 * (X > 0), y, within=1e-6, scoring=scoring, plain=["predict_plainly"]
        )


def test_lightgbm_rounds_that_find_no_split():
    needs("lightgbm")
    booster = import_module("lightgbm").LGBMClassifier(subsample=0.5, subsample_freq=1)
    X, y = classes(2, rows=140)
    assert booster.set_params(n_estimators=50, verbose=-1).fit(X[:84], y[:84]).booster_.num_trees() < 50
    check(learner(booster, n_estimators=[10, 50, 200]), X, y, within=0)


def test_texts_are_tokenised_once_for_all_folds_of_a_run_and_afresh_in_the_next():
    X, y = np.array([f"w{n % 7} w{n % 11} v{n}" for n in range(60)], object), np.arange(60) % 3
    pipeline = load_pipeline(
        {"count": CountVectorizer(analyzer=recorded_words)} | learner(LogisticRegression())
    )
    for _ in range(2):
        SEEN.clear()
        run = planner.Planner(pipeline, Scores(pipeline.task))
        for fold in (fold_of(X, y), fold_of(X[::-1], y[::-1])):
            assert next(run.evaluate(pipeline.configurations(), fold.fold)).columns["failure"] is None
        assert sorted(SEEN) == sorted(X)


SEEN = []


def recorded_words(text):
    SEEN.append(text)
    return text.split()
