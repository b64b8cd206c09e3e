"""Every class and parameter that a shortcut lists gives the plain fit's results, in seeded random mixtures."""

import inspect
import random
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
from material import needs
from planning import classes, evaluated, fold_of, kept, numbers, scores_in
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.feature_selection import f_regression, mutual_info_classif
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import all_estimators

from pipequant.evaluators.sklearn import planner, private
from pipequant.evaluators.sklearn.shortcuts import family_of
from pipequant.evaluators.sklearn.shortcuts.covered import COVERED

pytestmark = pytest.mark.filterwarnings("ignore")

SCIKIT_LEARN = dict(all_estimators())
LIBRARIES = {"XGB": "xgboost", "LGBM": "lightgbm", "CatBoost": "catboost"}
MOST_DRAWS = 60

# Values other than the default. A key "Start.name" holds for the classes that start, or else end, in that way.
VALUES = {
    **{name: [True] for name in ("binary", "sublinear_tf", "break_ties", "bootstrap_features")},
    **{name: [True] for name in ("early_stopping", "enable_categorical", "silent")},
    **{name: [False] for name in ("fit_intercept", "shrinking", "lowercase", "use_idf", "smooth_idf")},
    **{name: [False] for name in ("allow_writing_files", "ensemble", "CatBoost.verbose")},
    **{name: [0.5] for name in ("subsample", "max_samples", "rsm", "coef0", "bagging_temperature")},
    **{name: [0.4] for name in ("colsample_bytree", "colsample_bylevel", "colsample_bynode", "max_df")},
    **{name: [0.02] for name in ("min_impurity_decrease", "ccp_alpha", "epsilon", "tol")},
    **{name: [0.2] for name in ("min_weight_fraction_leaf", "validation_fraction", "learning_rate")},
    **{name: [1] for name in ("n_jobs", "thread_count", "subsample_freq", "n_iter_no_change", "p")},
    **{
        name: [2] for name in ("max_depth", "depth", "degree", "min_df", "leaf_size", "k", "min_child_weight")
    },
    **{name: [2.0] for name in ("reg_alpha", "reg_lambda", "l2_regularization", "l2_leaf_reg", "XGB.gamma")},
    **{name: [2.0] for name in ("scale_pos_weight", "min_split_gain", "random_strength")},
    **{name: [4] for name in ("max_leaf_nodes", "max_leaves", "num_leaves", "min_child_samples", "max_iter")},
    **{name: [7] for name in ("random_state", "random_seed", "n_estimators", "iterations", "n_neighbors")},
    **{name: [16] for name in ("max_bin", "max_bins", "border_count", "cache_size", "percentile")},
    **{name: [-1] for name in ("LGBM.verbose", "LGBM.verbosity")},
    "XGB.verbosity": [0],
    "C": [0.01, 30.0],
    "nu": [0.3],
    "gamma": ["auto", 0.3, 30.0],
    "kernel": ["linear", "poly", "sigmoid"],
    "alpha": [0.02],
    "solver": ["cholesky"],
    "bootstrap": [False, True],
    "splitter": ["random"],
    "class_weight": ["balanced"],
    "min_samples_split": [9, 0.2],
    "min_samples_leaf": [3, 0.05],
    "max_features": [3, 0.5],
    "Hist.max_features": [0.5],
    "Hist.min_samples_leaf": [3],
    "Vectorizer.max_features": [9],
    "SelectFromModel.max_features": [3],
    "categorical_features": [[0]],
    "Classifier.criterion": ["entropy", "log_loss"],
    "Regressor.criterion": ["absolute_error"],
    "GradientBoostingClassifier.loss": ["exponential"],
    "GradientBoostingRegressor.loss": ["huber", "absolute_error"],
    "HistGradientBoostingClassifier.loss": ["log_loss"],
    "HistGradientBoostingRegressor.loss": ["absolute_error"],
    "AdaBoost.loss": ["square"],
    "XGBClassifier.objective": ["multi:softprob"],
    "XGBRegressor.objective": ["reg:absoluteerror"],
    "LGBMClassifier.objective": ["multiclassova"],
    "LGBMRegressor.objective": ["huber", "regression_l1"],
    "CatBoostClassifier.loss_function": ["MultiClass"],
    "CatBoostRegressor.loss_function": ["MAE"],
    "tree_method": ["exact", "approx"],
    "eval_metric": ["rmse"],
    "Classifier.estimator": [DecisionTreeClassifier(max_depth=3), GaussianNB()],
    "Regressor.estimator": [DecisionTreeRegressor(max_depth=2), Ridge()],
    "Calibrated.estimator": [SVC(kernel="linear"), SVC(class_weight="balanced")],
    "estimator": [ExtraTreesClassifier(3)],
    "weights": ["distance"],
    "algorithm": ["ball_tree", "kd_tree", "brute"],
    "metric": ["euclidean", "manhattan", "chebyshev", "cosine"],
    "score_func": [f_regression],
    "SelectKBest.score_func": [mutual_info_classif],
    "threshold": ["median"],
    "n_features_to_select": [3],
    "analyzer": ["char_wb"],
    "ngram_range": [(1, 2)],
    "strip_accents": ["unicode"],
    "stop_words": [["w1"]],
    "token_pattern": [r"\d+"],
    "tokenizer": [str.split],
    "preprocessor": [str.upper],
    "dtype": [np.float32],
    "norm": ["l1", None],
}
# What is searched beside the drawn values, where the class has it, so that there is a fit to share.
SEARCHED = {
    "trees": {"max_depth": [3, 30, None], "ccp_alpha": [0.0, 0.03]},
    "forests": {"n_estimators": [1, 3], "max_depth": [3, None]},
    "boosting_libraries": {"n_estimators": [3, 12]},
    "ensembles": {"n_estimators": [1, 5], "max_iter": [2, 6]},
    "svm": {"C": [0.1, 3.0], "nu": [0.2, 0.5], "estimator__C": [0.1, 3.0]},
    "neighbors": {"n_neighbors": [1, 4], "weights": ["uniform", "distance"]},
    "ridge": {"alpha": [0.01, 1.0]},
    "selection": {"k": [1, 5], "percentile": [30, 70], "alpha": [0.3, 0.9], "n_features_to_select": [2, 5]},
    "text": {"min_df": [1, 3], "max_features": [20, None]},
}
REQUIRED = {
    "CatBoost": {"learning_rate": 0.3, "depth": 3},
    "Calibrated": {"estimator": SVC(), "ensemble": False},
    "ExtraTrees": {"bootstrap": True},
    "RFE": {"estimator": RidgeClassifier()},
    "SelectFromModel": {"estimator": RidgeClassifier()},
}
KEYWORDS = {"LGBM": {"max_bin", "scale_pos_weight", "verbose", "verbosity"}}


def for_class(table, name, default):
    return next((value for start, value in table.items() if name.startswith(start)), default)


def class_named(name):
    if library := for_class(LIBRARIES, name, None):
        needs(library)
        return getattr(import_module(library), name)
    return SCIKIT_LEARN[name]


def parameters_of(kind):
    declared = {
        name for parent in kind.__mro__[:-1] for name in inspect.signature(parent.__init__).parameters
    }
    own = inspect.signature(kind).parameters
    return (declared if "kwargs" in own else set(own)) | for_class(KEYWORDS, kind.__name__, set())


def values_of(name, parameter):
    for matches in (name.startswith, name.endswith):
        for key, values in VALUES.items():
            if key.endswith(f".{parameter}") and matches(key.partition(".")[0]):
                return values
    return VALUES[parameter]


def drawn_fold(name, draw):
    """Of two or three classes; with features that are continuous, coarse or 0 and 1; perhaps with weights."""
    seed = draw.randrange(1000)
    if "Vectorizer" in name:
        words = np.random.default_rng(seed).zipf(1.4, (90, 12))
        texts = [" ".join(f"{'wWé'[word % 3]}{word}" for word in row) for row in words]
        return fold_of(np.array(texts, object), np.arange(90) % 3)
    is_regressor = name.endswith(("Regressor", "SVR", "Ridge"))
    X, y = numbers(90, seed=seed) if is_regressor else classes(draw.choice([2, 3]), 90, seed=seed)
    if not is_regressor:
        y = np.unique(y, return_inverse=True)[1]
    fold = fold_of(draw.choice([X, X.round().clip(0), (X > 0).astype(float)]), y)
    if draw.random() < 0.2:
        return replace(fold, weights=1.0 + np.arange(len(fold.train[1])) % 3)
    return fold


def is_served(steps, fold, scoring, monkeypatch):
    """Whether the shortcut gave results. Served or not, they must be those of the plain fits."""
    _, expected = evaluated(steps, fold, scoring, shortcuts=False, predictions=True)
    plain, alone = [], planner._alone
    with monkeypatch.context() as patch:
        patch.setattr(planner, "_alone", lambda head, *rest: plain.append(head.step) or alone(head, *rest))
        patch.setattr(planner, "_report", lambda *fault: pytest.fail(str(fault)))
        _, rows = evaluated(steps, fold, scoring, predictions=True)
    for row, wanted in zip(rows, expected, strict=True):
        assert scores_in(row) == pytest.approx(scores_in(wanted), abs=1e-6), steps
        for ours, theirs in zip(row["predictions"] or (), wanted["predictions"] or (), strict=True):
            for part, values in kept(theirs).items():
                np.testing.assert_allclose(kept(ours)[part], values, rtol=0, atol=1e-6, err_msg=str(steps))
    return "tested" not in plain and all(row["failure"] is None for row in rows)


@pytest.mark.parametrize(
    ("covered", "name"),
    [pytest.param(covered, name, id=name) for covered in COVERED for name in covered.classes.split()],
)
def test_each_listed_parameter_gives_the_plain_result(covered, name, monkeypatch):
    if covered.rule in ("svm", "trees", "ensembles") and not private.TESTED:
        pytest.skip("it needs private names of scikit-learn")
    kind, draw = class_named(name), random.Random(name)
    own = parameters_of(kind) | ({"estimator__C"} if name.startswith("Calibrated") else set())
    listed = [parameter for parameter in covered.parameters.split() if parameter in own]
    untested = [(parameter, value) for parameter in listed for value in values_of(name, parameter)]
    for _ in range(MOST_DRAWS):
        if not untested:
            return
        mixed = {parameter: draw.choice(values_of(name, parameter)) for parameter in draw.sample(listed, 2)}
        mixed |= draw.sample(untested, min(4, len(untested)))
        if "random_seed" in mixed:  # CatBoost takes one of the two names
            mixed.pop("random_state", None)
        searched = {
            parameter: [*values, mixed[parameter]] if parameter in mixed else values
            for parameter, values in SEARCHED[covered.rule].items()
            if parameter in own
        }
        if "iterations" in mixed:
            searched["iterations"] = searched.pop("n_estimators")
        fixed = {parameter: value for parameter, value in mixed.items() if parameter not in searched}
        steps = {"tested": {"only": (kind(**for_class(REQUIRED, name, {}) | fixed), searched)}}
        if covered.rule in ("selection", "text"):
            steps["learner"] = LogisticRegression(max_iter=3)
        fold = drawn_fold(name, draw)
        scoring = draw.choice([None, "roc_auc"]) if len(set(fold.train[1])) == 2 else None
        if is_served(steps, fold, scoring, monkeypatch):
            untested = [
                (key, value) for key, value in untested if key not in mixed or mixed[key] is not value
            ]
    pytest.fail(f"The shortcut never ran with {untested}.")


@pytest.mark.parametrize("covered", COVERED, ids=lambda covered: covered.classes.split()[0])
def test_each_listed_parameter_belongs_to_a_listed_class(covered):
    known = set().union(*(parameters_of(class_named(name)) for name in covered.classes.split()))
    assert set(covered.parameters.split()) <= known


def test_a_parameter_that_is_not_listed_turns_the_shortcut_off():
    assert family_of(RandomForestClassifier(random_state=0))
    assert not family_of(RandomForestClassifier(random_state=0, monotonic_cst=[1, 0]))
    catboost, lightgbm = class_named("CatBoostRegressor"), class_named("LGBMRegressor")
    assert family_of(catboost(iterations=9, learning_rate=0.1))
    assert not family_of(catboost(iterations=9, learning_rate=0.1, monotone_constraints="0:1"))
    assert not family_of(lightgbm(boosting_type="dart"))
    assert not family_of(lightgbm(a_keyword_of_next_year=1))
