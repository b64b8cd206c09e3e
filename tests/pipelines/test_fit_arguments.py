"""Weights, other arguments of `fit`, kernels, several targets, clusterers: the scores are GridSearchCV's."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from material import needs
from planning import classes, numbers, planned_rows, scores_in
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.cluster import DBSCAN, KMeans
from sklearn.datasets import make_multilabel_classification
from sklearn.decomposition import PCA, KernelPCA
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, IsolationForest, RandomForestClassifier
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer, pairwise_distances, silhouette_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KernelDensity, KNeighborsClassifier, RadiusNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import pipequant as pq
from pipequant.evaluators.sklearn.arguments import FitArguments
from pipequant.evaluators.sklearn.definitions.reading import load_pipeline
from pipequant.evaluators.sklearn.folds import Fold, Subset
from pipequant.evaluators.sklearn.planner import Planner
from pipequant.evaluators.sklearn.scores import Scores

pytestmark = pytest.mark.filterwarnings("ignore")

TRAIN, VALIDATION = np.flatnonzero(np.arange(120) % 3), np.arange(0, 120, 3)
X, WORDS = classes(2)
Y, WEIGHTS = (WORDS == "class 1").astype(int), 1.0 + np.arange(120) % 7
LABELS = make_multilabel_classification(120, 8, n_classes=3, random_state=0)
TWO_TARGETS = np.column_stack([Y, classes(3)[1]])
SCALED = Pipeline([("scale", StandardScaler()), ("learner", LogisticRegression())])


class NoMixin(BaseEstimator):
    def __init__(self, cut=0.0):
        self.cut = cut

    def fit(self, X, y):
        self.column_ = np.argmax(y @ X)
        return self

    def predict(self, X):
        return (X[:, self.column_] > self.cut).astype(int)

    def score(self, X, y):
        return np.mean(self.predict(X) == y)


def rows_of(source, X, y, scoring=None, **fit_params):
    pipeline = load_pipeline(source)
    planner = Planner(pipeline, Scores(pipeline.task, scoring), predictions=True)
    fold = Fold.cut(
        Subset(X, y, FitArguments(None, fit_params)), TRAIN, {"validation": VALIDATION, "train": TRAIN}
    )
    configurations = list(pipeline.configurations())
    rows = sorted(
        planned_rows(planner, configurations, fold),
        key=lambda row: configurations.index(pipeline.space.configuration(row)),
    )
    assert [row["failure"] for row in rows] == [None] * len(rows)
    return pipeline, rows


def check(model, values, X, y, scoring, **fit_params):
    search = GridSearchCV(
        model, values, cv=[(TRAIN, VALIDATION)], scoring=scoring, refit=False, return_train_score=True
    )
    theirs = search.fit(X, y, **fit_params).cv_results_
    pipeline, rows = rows_of(search, X, y, scoring, **fit_params)
    for name in [each.removeprefix("mean_test_") for each in theirs if each.startswith("mean_test_")]:
        column, sign = ("loss", -1) if scoring is None else (scoring if isinstance(scoring, str) else name, 1)
        for ours, part in (("", "test"), ("train_", "train")):
            assert [sign * row[ours + column] for row in rows] == pytest.approx(theirs[f"mean_{part}_{name}"])
    return pipeline, rows


@pytest.mark.parametrize(
    ("model", "values", "data", "scoring"),
    [
        (
            LogisticRegression(),
            {"C": [0.01, 1.0]},
            (X, Y),
            ["accuracy", "f1_macro", "roc_auc", "neg_log_loss"],
        ),
        (SVC(), {"C": [0.1, 1.0]}, (X, Y), ["accuracy", "average_precision"]),
        (RandomForestClassifier(random_state=0), {"n_estimators": [2, 4]}, (X, Y), "balanced_accuracy"),
        (Ridge(), {"alpha": [1.0, 50.0]}, numbers(), ["r2", "neg_mean_absolute_error", "neg_max_error"]),
        (
            Ridge(),
            {"alpha": [1.0]},
            numbers(),
            lambda model, X, y, sample_weight: sample_weight @ y + model.intercept_,
        ),
        (KMeans(random_state=0), {"n_clusters": [2, 3]}, (X, None), None),
    ],
)
def test_weights(model, values, data, scoring):
    check(model, values, *data, scoring, sample_weight=WEIGHTS)


def test_arguments_go_to_the_step_that_they_name_and_the_refit_is_the_same():
    arguments = {"scale__sample_weight": WEIGHTS[::-1], "learner__sample_weight": list(WEIGHTS)}
    pipeline, rows = check(SCALED, {"learner__C": [0.1, 1.0]}, X, Y, "neg_log_loss", **arguments)
    refitted = pipeline.fit(rows[1], X, Y, arguments=FitArguments(None, arguments))
    assert refitted.predict_proba(X) == pytest.approx(clone(SCALED).fit(X, Y, **arguments).predict_proba(X))


def test_an_argument_that_is_not_per_row_stays_whole():
    model = HistGradientBoostingClassifier(early_stopping=True, n_iter_no_change=1, min_samples_leaf=3)
    check(model, {"max_iter": [2, 30]}, X, Y, "neg_log_loss", X_val=-X[:20], y_val=Y[:20])


def test_metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        model = clone(SCALED)
        model["scale"].set_fit_request(sample_weight="other")
        model["learner"].set_fit_request(sample_weight=True)
        scorer = sklearn.metrics.get_scorer("neg_log_loss").set_score_request(sample_weight="other")
        check(model, {"learner__C": [0.1]}, X, Y, {"own": scorer}, sample_weight=WEIGHTS, other=WEIGHTS[::-1])


def test_weights_follow_the_rows_that_a_sampler_picks():
    needs("imblearn")
    from imblearn.over_sampling import SMOTE, RandomOverSampler

    sampler, y = RandomOverSampler(random_state=0), (X[:, 0] > 1).astype(int)
    pipeline, (row,) = rows_of(
        {"sample": sampler, "learner": LogisticRegression()}, X, y, sample_weight=WEIGHTS
    )
    picked = sampler.fit_resample(X[TRAIN], y[TRAIN])
    model = LogisticRegression().fit(*picked, WEIGHTS[TRAIN][sampler.sample_indices_])
    assert np.frombuffer(row["predictions"][0].decisions) == pytest.approx(
        model.decision_function(X[VALIDATION])
    )
    assert pipeline.fit(row, X[TRAIN], y[TRAIN], 0, FitArguments(WEIGHTS[TRAIN]))[-1].coef_ == pytest.approx(
        model.coef_
    )
    with pytest.raises(pq.PipequantError, match="no weights"):
        pq.grid({"sample": SMOTE(), "learner": SVC()}, X, y, sample_weight=WEIGHTS, jobs=1)


def test_a_learner_that_takes_no_weights_is_still_scored_with_them():
    _, (row,) = rows_of(KNeighborsClassifier(), X, Y, sample_weight=WEIGHTS)
    model = KNeighborsClassifier().fit(X[TRAIN], Y[TRAIN])
    assert 1 - row["misclassification"] == pytest.approx(
        model.score(X[VALIDATION], Y[VALIDATION], WEIGHTS[VALIDATION])
    )


@pytest.mark.parametrize(
    ("model", "values", "matrix"),
    [
        (SVC(kernel="precomputed"), {"C": [0.1, 1.0]}, X @ X.T),
        (KernelRidge(), {"kernel": ["precomputed"]}, X @ X.T),
        (KNeighborsClassifier(metric="precomputed"), {"n_neighbors": [1, 5]}, pairwise_distances(X)),
        (Pipeline([("a", KernelPCA(3, kernel="precomputed")), ("b", SVC())]), {"b__C": [1.0]}, X @ X.T),
        (SVC(), {"C": [1.0]}, X @ X.T),
    ],
)
def test_square_matrices(model, values, matrix):
    if isinstance(model, KernelRidge):
        model.set_params(kernel="precomputed")  # GridSearchCV cuts by the estimator as it is given
    check(model, values, matrix, Y, "accuracy" if is_classifier(model) else "r2")


@pytest.mark.parametrize(
    ("model", "data", "scoring"),
    [
        (
            RandomForestClassifier(3, random_state=0),
            LABELS,
            ["accuracy", "f1_macro", "recall_macro", "f1_samples"],
        ),
        (OneVsRestClassifier(LogisticRegression()), LABELS, ["precision_macro", "roc_auc"]),
        (OneVsRestClassifier(LinearSVC()), LABELS, ["f1_macro", "average_precision"]),
        (
            KNeighborsClassifier(),
            (X, TWO_TARGETS.astype(str)),
            lambda model, X, y: (model.predict(X) == y).mean(),
        ),
        (
            Ridge(),
            (X[:, 2:], pd.DataFrame(X[:, :2])),
            ["r2", "neg_root_mean_squared_error", "explained_variance"],
        ),
    ],
)
def test_several_targets(model, data, scoring):
    _, (row,) = check(model, {}, *data, scoring)
    assert [each.target for each in row["predictions"]] == list(range(data[1].shape[1]))
    if hasattr(model, "decision_function"):
        expected = clone(model).fit(data[0][TRAIN], data[1][TRAIN]).decision_function(data[0][VALIDATION])
        assert np.frombuffer(row["predictions"][1].decisions) == pytest.approx(expected[:, 1])


@pytest.mark.parametrize(
    ("model", "values", "y", "scoring"),
    [
        (KMeans(random_state=0), {"n_clusters": [2, 4]}, WORDS, "adjusted_rand_score"),
        (GaussianMixture(random_state=0), {"n_components": [1, 2]}, None, lambda model, X: -model.bic(X)),
        (
            DBSCAN(min_samples=2),
            {"eps": [2.5, 3.0]},
            None,
            lambda m, X: silhouette_score(X, m.fit_predict(X)),
        ),
        (KernelDensity(), {"bandwidth": [0.5, 2.0]}, None, None),
        (NoMixin(), {"cut": [0.0, 1.0]}, Y, None),
        (NoMixin(), {"cut": [0.0, 1.0]}, Y, "neg_mean_absolute_error"),
        (PCA(), {"n_components": [2, 4]}, None, None),
        (IsolationForest(random_state=0), {"n_estimators": [3]}, Y, "roc_auc"),
    ],
)
def test_unsupervised_learners(model, values, y, scoring):
    check(model, values, X, y, scoring)


@pytest.mark.parametrize(
    "model",
    [RadiusNeighborsClassifier(2.0, outlier_label=-1), DummyClassifier(strategy="uniform", random_state=0)],
)
def test_labels_that_are_not_the_likeliest_class(model):
    check(model, {}, X, Y, ["accuracy", "f1_macro", "balanced_accuracy"])


def test_a_grid_with_weights_and_a_scorer_that_returns_a_dict(tmp_path):
    def scorer(model, X, y, sample_weight):
        return {"size": float(len(model.support_)), "right": model.score(X, y, sample_weight)}

    search = GridSearchCV(SVC(), {"C": [0.1, 1.0]}, cv=KFold(2), scoring=scorer, refit="right")
    options = {"test_size": 0, "jobs": 1, "out": tmp_path / "table.parquet", "sample_weight": WEIGHTS}
    pq.grid(search, X, Y, **options)
    table = pq.grid(search, X, Y, **options)
    search.fit(X, Y, sample_weight=WEIGHTS)
    assert table.metric == "right" and {"size", "test_right"} <= set(table.metadata.maximized)
    for name in ("size", "right"):
        assert table.frame().filter(fold=1)[name].to_list() == pytest.approx(
            search.cv_results_[f"split1_test_{name}"]
        )
    with pytest.raises(pq.PipequantError, match="--force"):
        pq.grid(search, X, Y, **options, fit_params={"other": 1})


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (SCALED, {"fit_params": {"lerner__sample_weight": WEIGHTS}}, "Did you mean 'learner'"),
        (SCALED, {"fit_params": {"groups": Y}}, "groups="),
        (SCALED, {"sample_weight": WEIGHTS, "scoring": lambda model, X, y: 1.0}, "would ignore them"),
        (
            SCALED,
            {"sample_weight": WEIGHTS, "scoring": make_scorer(lambda y, labels: 1.0)},
            "would ignore them",
        ),
        (GridSearchCV(SVC(), {"C": [1, 2]}, refit=lambda results: 0), {}, "refit is a function"),
        (
            Pipeline(SCALED.steps, transform_input=["X_val"]),
            {"fit_params": {"X_val": X}},
            "transform_input asks",
        ),
        (DBSCAN(), {}, "lacks the method that the scoring calls"),
    ],
)
def test_what_cannot_work_is_refused_at_once(model, options, message):
    with pytest.raises(pq.PipequantError, match=message):
        pq.grid(model, X, Y, jobs=1, **options)


@pytest.mark.parametrize("labels", [WORDS, Y + 1, Y == 1])
def test_xgboost_takes_any_labels(labels):
    needs("xgboost")
    from xgboost import XGBClassifier

    source = XGBClassifier(early_stopping_rounds=2), {"n_estimators": [3]}
    pipeline, (row,) = rows_of(source, X, labels)
    assert scores_in(row) == scores_in(rows_of(source, X, Y)[1][0])
    refitted = pipeline.fit(row, X[TRAIN], labels[TRAIN])
    assert refitted.score(X[VALIDATION], labels[VALIDATION]) == pytest.approx(1 - row["misclassification"])


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "lightgbm with a callback"])
def test_boosters_stop_early_on_rows_of_their_own(library):
    needs(library.split()[0])
    arguments, settings = {"sample_weight": WEIGHTS}, {"n_estimators": 500, "learning_rate": 0.5}
    if library == "xgboost":
        from xgboost import XGBClassifier

        model = XGBClassifier(early_stopping_rounds=2, **settings)
    else:
        from lightgbm import LGBMClassifier, early_stopping

        model = LGBMClassifier(min_child_samples=3, **settings)
        if "callback" in library:
            arguments["callbacks"] = [early_stopping(2, verbose=False)]
        else:
            model.set_params(early_stopping_round=2)
    pipeline, (row,) = rows_of(model, X, Y, **arguments)
    flipped = np.where(np.isin(np.arange(120), VALIDATION), 1 - Y, Y)
    assert rows_of(model, X, flipped, **arguments)[1][0]["train_loss"] == row["train_loss"]
    refitted = pipeline.fit(row, X[TRAIN], Y[TRAIN], arguments=FitArguments(None, arguments).at(TRAIN, 120))
    assert getattr(refitted[-1], "best_iteration" if library == "xgboost" else "best_iteration_") < 50
    loss = sklearn.metrics.log_loss(Y[TRAIN], refitted.predict_proba(X[TRAIN]), sample_weight=WEIGHTS[TRAIN])
    assert loss == pytest.approx(row["train_loss"], abs=1e-6)
