"""`pq.GridSearchCV` gives what scikit-learn's gives, and a table. `benchmarks.scikit_learns_tests` checks more."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planning import classes, numbers
from sklearn import model_selection
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge, SGDClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import pipequant as pq

X, Y = classes(2)
FOREST = RandomForestClassifier(random_state=0)
CHAIN = Pipeline([("reduce", "passthrough"), ("learn", LogisticRegression())])
TEXTS = [f"word{n % 2} other{n % 7} more{n % 5}" for n in range(120)]
FITS = []


class Counted(GaussianNB):
    def fit(self, X, y):
        FITS.append(self.var_smoothing)
        return super().fit(X, y)


def assert_same(estimator, values, X, y, fit_params=None, **options):
    ours, theirs = (
        kind(estimator, values, **{"cv": 3} | options).fit(X, y, **fit_params or {})
        for kind in (pq.GridSearchCV, model_selection.GridSearchCV)
    )
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for name, expected in theirs.cv_results_.items():
        if "_test_" in name or "_train_" in name:
            np.testing.assert_allclose(ours.cv_results_[name], expected, atol=1e-9, err_msg=name)
    assert ours.best_index_ == theirs.best_index_
    assert np.array_equal(ours.predict(X), theirs.predict(X))
    return ours


@pytest.mark.parametrize(
    ("estimator", "values", "data", "options"),
    [
        (FOREST, {"n_estimators": [2, 5], "max_depth": [2, None]}, (X, Y), {"n_jobs": 2}),
        (SVC(), {"C": np.array([0.1, 1.0])}, (pd.DataFrame(X), pd.Series(Y)), {"scoring": "roc_auc"}),
        (SVC(kernel="precomputed"), {"C": [0.1, 1]}, (X @ X.T, Y), {}),
        (KNeighborsClassifier(), {"n_neighbors": [1, 9]}, (X.tolist(), list(Y)), {}),
        (GaussianNB(), {"var_smoothing": [0.1, 9.0]}, (pl.DataFrame(X), Y), {"refit": lambda results: 1}),
        (Ridge(), {"alpha": [0.1, 99.0]}, numbers(rows=900), {"return_train_score": True}),
        (KMeans(random_state=0), {"n_clusters": [2, 3]}, (X, None), {}),
        (
            make_pipeline(TfidfVectorizer(), MultinomialNB()),
            {"tfidfvectorizer__min_df": [1, 14]},
            (TEXTS, Y),
            {},
        ),
        (
            GaussianNB(),
            {},
            (X, Y),
            {"scoring": {"loss": "neg_log_loss", "a__b": "f1_macro"}, "refit": "a__b"},
        ),
        (
            GaussianNB(),
            {},
            (X, Y),
            {"scoring": lambda m, X, y: {"loss": m.score(X, y), "n": len(y)}, "refit": "n"},
        ),
    ],
)
def test_results_are_scikit_learns_and_come_from_the_table(estimator, values, data, options):
    search = assert_same(estimator, values, *data, **options)
    rows = search.table_.frame()
    assert len(rows) == rows[search.table_.metric].count() == 3 * len(search.cv_results_["params"])


def test_groups_and_weights():
    fit_params = {"groups": np.arange(120) % 9, "sample_weight": 1.0 + np.arange(120) % 4}
    assert_same(LogisticRegression(), {"C": [0.01, 1.0]}, X, Y, fit_params, cv=model_selection.GroupKFold(3))


def test_weights_reach_an_estimators_own_score():
    weights = {"sample_weight": 1.0 + np.arange(120) % 4}
    assert_same(PoissonRegressor(), {"alpha": [0.01, 1.0]}, X, np.exp(X[:, 0]).round(), weights)


def test_arguments_that_no_step_takes_are_left_to_scikit_learn():
    weights = 1.0 + np.arange(120) % 4 * 9
    wrapped = TransformedTargetRegressor(make_pipeline(Ridge()))
    assert_same(wrapped, {"regressor__ridge__alpha": [1, 99]}, *numbers(), {"ridge__sample_weight": weights})
    with pytest.raises(ValueError, match="fits failed"):
        pq.GridSearchCV(KNeighborsClassifier(), {"p": [1]}, refit=False).fit(X, Y, sample_weight=weights)


def test_a_step_may_have_the_name_of_a_score():
    assert_same(Pipeline([("accuracy", GaussianNB())]), {}, X, Y)


@settings(max_examples=8)
@given(
    st.lists(
        st.sampled_from(
            [
                {},
                {"learn__C": [0.01, 1, 0.01]},
                {"reduce": [PCA(), PCA(whiten=True)], "reduce__n_components": [1, 3]},
                {"reduce": [SelectKBest(k=1), None], "learn__fit_intercept": [False, True]},
                {"reduce": [PCA(2)], "learn": [GaussianNB(), SVC(C=0.1)]},
            ]
        ),
        min_size=1,
        max_size=3,
    )
)
def test_each_candidate_gets_its_own_row(grids):
    assert_same(CHAIN, grids, X, Y, cv=2)


@pytest.mark.filterwarnings("ignore:One or more")
def test_failures_are_warned_of_or_raised_as_in_scikit_learn():
    with pytest.warns(FitFailedWarning, match="3 fits failed out of a total of 6"):
        assert_same(Ridge(), {"alpha": [-1.0, 1.0]}, *numbers(), error_score=-5)
    with pytest.raises(ValueError, match="'alpha' parameter of Ridge"):
        pq.GridSearchCV(Ridge(), {"alpha": [-1.0, 1.0]}, error_score="raise").fit(*numbers())
    with pytest.raises(ValueError, match="All the 10 fits failed"):
        pq.GridSearchCV(Ridge(), {"alpha": [-1.0, -2.0]}, race=True).fit(*numbers())
    with pytest.warns(UserWarning, match="Scoring failed"):  # nothing gives the hinge loss probabilities
        values = {"loss": ["log_loss", "hinge"]}
        assert_same(SGDClassifier(random_state=0), values, X, Y, scoring="neg_log_loss")


def test_the_table_answers_later_questions_and_nothing_is_printed(capsys):
    search = pq.GridSearchCV(FOREST, {"n_estimators": [1, 9], "max_depth": [1, 4]}, cv=3).fit(X, Y)
    assert capsys.readouterr() == ("", "")
    assert pq.compare(search.table_)["score"][0] == pytest.approx(search.best_score_)
    assert pq.ec(search.table_, metric="roc_auc", level="algorithm")["ec"][0] > 0
    assert pq.best(search.table_, X, Y).predict(X).tolist() == search.predict(X).tolist()
    assert "differ" not in capsys.readouterr().err
    assert search.table_.frame()["train_accuracy"].count() == 0


def test_out_resumes(tmp_path):
    out = tmp_path / "table.parquet"
    pq.GridSearchCV(Counted(), {"var_smoothing": [0.1]}, cv=4, out=out).fit(X, Y)
    FITS.clear()
    search = pq.GridSearchCV(Counted(), {"var_smoothing": [0.1, 0.2]}, cv=4, out=out, refit=False).fit(X, Y)
    assert FITS.count(0.2) == 4 and FITS.count(0.1) <= 1  # a stored row is checked against the code
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    with pytest.raises(pq.PipequantError, match="another out="):
        search.fit(X + 1, Y)


def test_cloning_pickling_and_nesting():
    search = pq.GridSearchCV(SVC(), {"C": [0.1, 1.0]}, cv=2)
    plain = model_selection.GridSearchCV(SVC(), {"C": [0.1, 1.0]}, cv=2)
    ours, theirs = (model_selection.cross_val_score(inner, X, Y, cv=2) for inner in (search, plain))
    assert ours.tolist() == theirs.tolist()
    copy = pickle.loads(pickle.dumps(search.fit(X, Y)))
    assert copy.score(X, Y) == search.score(X, Y)
    assert copy.table_.frame().equals(search.table_.frame())
    assert not hasattr(clone(search), "table_")


def test_a_search_that_fits_no_table_still_runs_and_says_so(tmp_path, capsys):
    values = {"steps": [[("only", GaussianNB())], [("only", SVC())]]}
    assert not hasattr(assert_same(CHAIN, values, X, Y), "table_")
    assert "without shared fits" in capsys.readouterr().err
    with pytest.raises(pq.PipequantError, match="need a table"):
        pq.GridSearchCV(CHAIN, values, out=tmp_path / "table.parquet").fit(X, Y)


def test_a_race_drops_the_hopeless_and_a_full_search_then_adds_the_rest(tmp_path):
    data, values = classes(3, rows=1500), {"min_samples_leaf": [5, 10, *range(300, 500, 20)]}
    search = pq.GridSearchCV(
        DecisionTreeClassifier(random_state=0), values, out=tmp_path / "t.parquet", race=True
    )
    raced = search.fit(*data).cv_results_["mean_test_score"]
    rows, winner = search.table_.frame(), search.best_index_
    assert len(rows) < 30 and np.isnan(raced[2:]).all()
    whole = search.set_params(race=False).fit(*data).cv_results_["mean_test_score"]
    standard_error = search.cv_results_["std_test_score"][search.best_index_] / 2
    assert raced[winner] == whole[winner] >= whole.max() - standard_error
    assert set(rows["seconds"]) < set(search.table_.frame()["seconds"])
    with pytest.raises(pq.PipequantError, match="one score to race by"):
        search.set_params(race=True, refit=lambda results: 0).fit(*data)


def test_a_grid_scores_a_sample_of_many_training_rows():
    X, y = classes(2, rows=2000)
    y[:20] = "rare"
    sizes = {"rows": lambda model, X, y: len(y), "rare": lambda model, X, y: np.sum(y == "rare")}
    table = pq.grid(
        GaussianNB(), X, y, scoring=sizes, cv=model_selection.StratifiedKFold(2), test_size=0, jobs=1
    )
    assert table.frame().select("rows", "train_rows", "train_rare").rows() == [(1000, 200, 2)] * 2
