"""What works in GridSearchCV works in a grid, and scores the same on the same splits."""

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest
from planning import classes, evaluated, fold_of, numbers
from scipy import sparse, stats
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import accuracy_score, get_scorer, log_loss, make_scorer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

import pipequant as pq
from pipequant.evaluators.sklearn.definitions.reading import load_pipeline
from pipequant.space import Range


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize(
    ("classifier", "form"),
    [
        (SVC(C=0.05), np.asarray),
        (SVC(gamma=2.0, break_ties=True), np.asarray),
        (SVC(kernel="linear", C=0.01, class_weight="balanced"), np.asarray),
        (SVC(class_weight="balanced"), sparse.csr_matrix),
        (SVC(class_weight={"class 1": 5}), np.asarray),
        (RidgeClassifier(class_weight={"class 0": 0.2}), np.asarray),
    ],
)
def test_labels_and_decisions_are_the_classifiers_own(count, classifier, form):
    X, y = classes(count, rows=200)
    fold = fold_of(form(X), y)
    scoring = ["accuracy", "balanced_accuracy", "roc_auc" if count == 2 else "top_k_accuracy"]
    _, [row] = evaluated({"learner": {"only": classifier}}, fold, scoring)
    bare = clone(classifier).fit(*fold.train)
    assert [row[name] for name in scoring] == pytest.approx(
        [get_scorer(name)(bare, *fold.validation) for name in scoring]
    )


def test_a_calibration_of_the_users_own_keeps_its_labels():
    fold = fold_of(*classes(2))
    model = CalibratedClassifierCV(SVC(C=0.001), ensemble=False)
    _, [row] = evaluated({"learner": {"only": model}}, fold, "accuracy")
    assert row["accuracy"] == model.fit(*fold.train).score(*fold.validation)
    assert row["accuracy"] != model.estimator.fit(*fold.train).score(*fold.validation)


def test_class_weights_follow_their_labels_into_the_calibration():
    X, y = classes()
    positions = np.unique(y, return_inverse=True)[1]
    _, [row] = evaluated({"learner": {"svm": SVC(class_weight={1: 9})}}, fold_of(X, positions + 1))
    fold = fold_of(X, positions)
    model = CalibratedClassifierCV(SVC(class_weight={0: 9}), ensemble=False).fit(*fold.train)
    assert row["loss"] == pytest.approx(log_loss(fold.validation[1], model.predict_proba(fold.validation[0])))


class SiteRate(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        self.rates_ = X.join(y.eq("class 0")).groupby("site")["outcome"].mean()
        return self

    def transform(self, X):
        return X.assign(site=X["site"].map(self.rates_))


def test_estimators_and_scorers_get_a_series_and_the_step_names():
    X, y = classes(2)
    X = pd.DataFrame({"size": X[:, 0], "site": np.where(X[:, 1] > 0, "north", "south")}, range(240, 0, -2))
    y, worth = pd.Series(y, X.index, name="outcome"), X["size"].abs()
    scoring = {
        "steepness": lambda model, X, y: model["learner"].coef_.sum() + model["rate"].rates_.sum(),
        "worth": make_scorer(lambda y, labels: accuracy_score(y, labels, sample_weight=worth[y.index])),
    }
    pipeline = Pipeline([("rate", SiteRate()), ("learner", LogisticRegression())])
    values = {"learner__C": [0.01, 1.0]}
    search = GridSearchCV(pipeline, values, cv=StratifiedKFold(2), scoring=scoring, refit="worth")
    table = pq.grid(search, X, y, test_size=0, jobs=1)
    search.fit(X, y)
    assert table.metric == "worth"
    for name in scoring:
        second = table.frame().filter(fold=1)[name]
        assert second.to_list() == pytest.approx(search.cv_results_[f"split1_test_{name}"])
    assert pq.best(table, X, y).predict_proba(X) == pytest.approx(search.predict_proba(X))


def test_estimators_swapped_inside_a_step_each_have_their_own_parameters():
    X, y = classes(2)
    X[::7, 0] = X[::5, 3] = np.nan
    pipeline = Pipeline(
        [
            ("prep", ColumnTransformer([("fill", SimpleImputer(), slice(4))])),
            ("learner", LogisticRegression()),
        ]
    )
    values = [
        {"prep__fill__strategy": ["mean", "median"]},
        {"prep__fill": [KNNImputer()], "prep__fill__n_neighbors": [1, 3]},
        {"prep__fill": [SimpleImputer(strategy="most_frequent")]},
    ]
    search = GridSearchCV(pipeline, values, cv=StratifiedKFold(2), scoring="neg_log_loss").fit(X, y)
    rows = pq.grid(search, X, y, test_size=0, jobs=1).frame().filter(fold=0)
    assert sorted(-rows["loss"]) == pytest.approx(sorted(search.cv_results_["split0_test_score"]))
    assert rows.filter(prep="columntransformer_knnimputer").height == 2


class Switch(BaseEstimator):
    def __init__(self, estimator=None):
        self.estimator = estimator

    def fit(self, X, y):
        self.fitted_ = clone(self.estimator).fit(X, y)
        return self

    def predict(self, X):
        return self.fitted_.predict(X)


def test_a_wrapper_with_no_mixin_has_the_task_of_what_it_wraps():
    fold = fold_of(*classes())
    _, [row] = evaluated((Switch(), {"estimator": [RidgeClassifier()]}), fold, "accuracy")
    assert row["accuracy"] == RidgeClassifier().fit(*fold.train).score(*fold.validation)
    assert load_pipeline(Switch(Ridge())).task == "regression"


def test_a_randomised_search_gives_its_lists_and_says_that_n_iter_is_not_used(capsys):
    search = RandomizedSearchCV(Ridge(), {"alpha": [1, 2, 3]}, n_iter=2, cv=2)
    assert len(pq.grid(search, *numbers(), jobs=1)) == 3 * 2
    assert "n_iter=2 is not used" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("distribution", "expected"),
    [
        (stats.loguniform(0.01, 100), Range(0.01, 100, log=True)),
        (stats.uniform(1, 2), Range(1, 3)),
        (stats.randint(2, 9), Range(2, 8, integer=True)),
        (stats.norm(10, 1), Range(*stats.norm(10, 1).ppf([0.005, 0.995]))),
        (stats.expon(), Range(*stats.expon().ppf([0.005, 0.995]), log=True)),
        (stats.poisson(3), Range(0, 8, integer=True)),
    ],
)
def test_a_distribution_becomes_a_range(distribution, expected):
    for source in (
        RandomizedSearchCV(SVC(), {"C": distribution}),
        {"learner": {"svc": (SVC(), {"C": distribution})}},
    ):
        assert load_pipeline(source).space.hyperparameters["learner__svc__C"].range == expected


def test_a_search_draws_from_distributions_in_several_dictionaries():
    values = [{"alpha": stats.loguniform(0.1, 10)}, {"alpha": stats.loguniform(1, 100), "tol": [0.1]}]
    table = pq.search(
        RandomizedSearchCV(Ridge(), values, cv=2), *numbers(), searcher="random", budget=8, jobs=1
    )
    alphas = table.frame()["learner__ridge__alpha"]
    assert alphas.n_unique() == 8 and alphas.is_between(0.1, 100).all()


def test_a_scorer_that_fails_on_the_training_rows_alone_fails_no_row():
    X = np.arange(20.0)[:, None]
    fold = fold_of(X, (X[:, 0] - 5).clip(0) ** 2 + 1)  # the line is negative at first
    _, [row] = evaluated(Ridge(), fold, "neg_mean_squared_log_error")
    expected = get_scorer("neg_mean_squared_log_error")(Ridge().fit(*fold.train), *fold.validation)
    assert row["neg_mean_squared_log_error"] == pytest.approx(expected)
    assert row["train_neg_mean_squared_log_error"] is None


NOTEBOOK = """
import sys
sys.modules["ipywidgets"] = None  # many kernels lack it

import pipequant as pq
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB

steps = {"keep": {"first": lambda X: X[:, :1], "all": "passthrough"}, "learner": {"bayes": GaussianNB()}}
table = pq.grid(steps, *load_iris(return_X_y=True), cv=2, jobs=1)
print(pq.ec(table, level="step")["ec"][0])
"""


def test_in_a_notebook(tmp_path):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(NOTEBOOK)])
    nbclient.execute(notebook, cwd=str(tmp_path))
    printed = "".join(each.text for each in notebook.cells[0].outputs if each.get("name") == "stdout")
    assert float(printed) > 0.1
