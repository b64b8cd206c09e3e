"""The planner shares work, and nothing else passes between configurations or from the test rows."""

import tomllib
from collections import Counter
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planning import Parts, classes, evaluated, fold_of, plain_losses, planned_rows, scores_in, unfitted
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.manifold import Isomap
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.svm import SVC

from pipequant import PipequantError, grid
from pipequant.evaluators.sklearn import planner as planner_module
from pipequant.evaluators.sklearn.definitions.reading import load_pipeline
from pipequant.evaluators.sklearn.planner import Planner
from pipequant.evaluators.sklearn.scores import Scores
from pipequant.resources import shipped

pytestmark = pytest.mark.filterwarnings("ignore")

FITS = Counter()


class Counted(TransformerMixin, BaseEstimator):
    def __init__(self, name=""):
        self.name = name

    def fit(self, X, y=None):
        FITS[self.name] += 1
        self.is_fitted_ = True
        return self

    def transform(self, X):
        return X + ord(self.name) if self.name.islower() else X


class Noise(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.mixing_ = np.random.normal(size=(X.shape[1], 3))
        return self

    def transform(self, X):
        return X @ self.mixing_


class Vandal(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.label_ = y[0]
        X[:], y[:] = 0, y[0]
        return self

    def predict(self, X):
        X[:] = 0
        return np.full(len(X), self.label_)


def zeroed(X):
    X *= 0
    return X


@pytest.fixture(scope="module")
def paper():
    """The paper's transforms and learners, with fewer values, on a table of features."""
    steps = tomllib.loads((shipped("data") / "paper.toml").read_text())
    steps["extraction"] = {"scaled": StandardScaler()}
    steps["transform"]["isomap"] |= {"n_neighbors": [4], "n_components": [2, 3]}
    steps["learner"]["random_forest"]["n_estimators"] = [3, 8]
    steps["learner"]["svm"] |= {"C": [0.1, 100.0], "gamma": [0.3, 0.7]}
    fold = fold_of(*classes(4, rows=150, width=13))
    return (*evaluated(steps, fold, seed=3), fold)


def test_a_sample_of_rows_equals_the_built_pipeline(paper):
    pipeline, rows, fold = paper
    for row in rows[::4]:
        expected = plain_losses(unfitted(pipeline, row, seed=3), fold)
        assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_rows_equal_pipelines_written_out_in_full(paper):
    pipeline, rows, fold = paper
    written = {
        "scaled / isomap(n_neighbors=4, n_components=3) / svm(C=100.0, gamma=0.3)": [
            Isomap(n_neighbors=4, n_components=3, eigen_solver="dense"),
            StandardScaler(),
            CalibratedClassifierCV(SVC(C=100, gamma=0.3), ensemble=False),
        ],
        "scaled / pca(whiten=False) / random_forest(n_estimators=3, max_features=0.5)": [
            PCA(0.95),
            RandomForestClassifier(3, max_features=0.5, random_state=3),
        ],
    }
    by_name = {pipeline.space.describe(row): row for row in rows}
    for name, estimators in written.items():
        expected = plain_losses(make_pipeline(StandardScaler(), *estimators), fold)
        assert {column: by_name[name][column] for column in expected} == pytest.approx(expected, abs=1e-6)


@settings(max_examples=8)
@given(st.data())
def test_a_row_does_not_depend_on_its_batch(paper, data):
    pipeline, rows, fold = paper
    some = data.draw(st.permutations(rows))[: data.draw(st.integers(1, 8))]
    planner = Planner(pipeline, Scores(pipeline.task), seed=3)
    again = planned_rows(planner, map(pipeline.space.configuration, some), fold.fold)
    assert sorted(str(scores_in(row)) for row in again) == sorted(str(scores_in(row)) for row in some)


@pytest.mark.parametrize("spoil", [lambda X: 100 * X[::-1], lambda X: X * np.nan, lambda X: X[:, :2]])
def test_test_rows_influence_no_other_score(paper, spoil):
    pipeline, rows, fold = paper
    X, y = fold.test
    _, again = evaluated(pipeline, Parts(fold.train, fold.validation, (spoil(X), y[::-1])), seed=3)
    for row, other in zip(rows, again, strict=True):
        assert row["test_loss"] != other["test_loss"] or row["learner"] == "nearest_neighbor"
        assert all(other[name] == value for name, value in scores_in(row).items() if "test_" not in name)


def test_a_category_that_only_the_test_rows_have_costs_only_the_test_scores():
    X = pd.DataFrame({"colour": ["red", "blue"] * 19 + ["red", "green"]})
    _, (row,) = evaluated(
        {"encode": OneHotEncoder(), "learner": LogisticRegression()}, fold_of(X, np.arange(40) % 2)
    )
    assert (row["failure"], row["misclassification"], row["test_loss"]) == (None, 0, None)


def test_training_scores_come_from_transform_not_fit_transform():
    X, y = classes(2)
    fold = fold_of(X.round(), y)
    pipeline, (row,) = evaluated({"encode": TargetEncoder(), "learner": LogisticRegression()}, fold)
    np.random.seed(0)
    assert row["train_loss"] == pytest.approx(plain_losses(unfitted(pipeline, row), fold)["train_loss"])


class EverySecond(BaseEstimator):
    def fit(self, X, y):
        return self

    def fit_resample(self, X, y):
        return X[::2], y[::2]


def test_a_sampler_changes_the_training_rows_only():
    fold = fold_of(*classes())
    pipeline, (row,) = evaluated({"sample": EverySecond(), "learner": GaussianNB()}, fold)
    X, y = fold.train
    expected = plain_losses(GaussianNB(), Parts((X[::2], y[::2]), fold.validation, fold.test))
    assert (row["loss"], row["test_loss"]) == pytest.approx((expected["loss"], expected["test_loss"]))
    assert pipeline.fit(row, X, y).score(X, y) == pytest.approx(1 - row["train_misclassification"])


def test_a_refitted_chain_keeps_its_calibrated_learner_and_drops_its_sampler():
    fold = fold_of(*classes())
    pipeline, (row,) = evaluated({"learner": {"svm": [EverySecond(), StandardScaler(), SVC()]}}, fold)
    model, (X, y) = pipeline.fit(row, *fold.train), fold.validation
    assert len(model["learner"]) == 2 and log_loss(y, model.predict_proba(X)) == pytest.approx(row["loss"])


def counted_steps():
    return {
        "first": {"a": Counted("a"), "b": Counted("b")},
        "second": {"c": Counted("c"), "cd": [Counted("c"), Counted("d")], "none": "passthrough"},
        "learner": {"bayes": (GaussianNB(), {"var_smoothing": [1e-9, 1e-3]})},
    }


def test_each_prefix_is_fitted_once_across_batches():
    FITS.clear()
    _, rows = evaluated(counted_steps(), fold_of(*classes()))
    assert FITS == {"a": 1, "b": 1, "c": 2, "d": 2}
    assert len({row["seconds_first"] for row in rows}) == 2
    for row in rows:
        assert row["seconds_first"] > 0
        assert (row["seconds_second"] == 0) == (row["second"] == "none")
        assert row["seconds"] == pytest.approx(
            row["seconds_first"] + row["seconds_second"] + row["seconds_learner"]
        )


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_branches_with_equal_outputs_join(form):
    FITS.clear()
    steps = counted_steps() | {"first": {"a": Counted("A"), "b": Counted("B"), "other": Counted("b")}}
    fold = fold_of(form(classes()[0]), classes()[1])
    pipeline, rows = evaluated(steps, fold)
    assert FITS == {"A": 1, "B": 1, "b": 1, "c": 2, "d": 2}
    for row in rows:
        assert row["loss"] == pytest.approx(plain_losses(unfitted(pipeline, row), fold)["loss"])


def test_outputs_that_differ_only_on_validation_rows_stay_apart():
    X, y = classes()
    X[80, 0] = np.nan
    steps = {"fill": {"constant": (SimpleImputer(strategy="constant"), {"fill_value": [0, 9]})}}
    _, (first, second) = evaluated(steps | {"learner": GaussianNB()}, fold_of(X, y))
    assert first["train_loss"] == second["train_loss"] and first["loss"] != second["loss"]


def test_the_cache_of_prefixes_is_bounded(monkeypatch):
    fold = fold_of(*classes())
    _, expected = evaluated(counted_steps(), fold)
    monkeypatch.setattr(planner_module, "CACHE_BYTES", 20_000)
    FITS.clear()
    _, rows = evaluated(counted_steps(), fold)
    assert FITS["a"] > 1
    assert list(map(scores_in, rows)) == list(map(scores_in, expected))


def test_folds_share_nothing():
    pipeline = load_pipeline({"scale": StandardScaler(), "learner": GaussianNB()})
    planner = Planner(pipeline, Scores(pipeline.task))
    for fold in (fold_of(*classes(seed=1)), fold_of(*classes(seed=2))):
        (row,) = planned_rows(planner, pipeline.configurations(), fold.fold)
        assert row["loss"] == pytest.approx(plain_losses(unfitted(pipeline, row), fold)["loss"])


def test_batches_are_made_lazily_and_keep_families_whole():
    steps = {f"step{n}": {"count": (Counted(), {"name": list("abcdefghij")})} for n in range(9)}
    pipeline = load_pipeline(steps | {"learner": {"svm": (SVC(), {"C": [1, 2, 3], "tol": [0.1, 0.2]})}})
    batches = Planner(pipeline, Scores(pipeline.task)).batches(pipeline.configurations(), size=2)
    assert [len(each) for each in islice(batches, 4)] == [3, 3, 3, 3]


def test_shared_work_is_cut_only_where_a_batch_would_be_too_large():
    def sizes(steps, most):
        pipeline = load_pipeline(steps)
        planner = Planner(pipeline, Scores(pipeline.task))
        return list(map(len, planner.batches(pipeline.configurations(), 1, most)))

    svms = {"learner": {"svm": (SVC(), {"C": [1, 2, 3], "gamma": [0.1, 0.2]})}}
    assert (sizes(svms, 6), sizes(svms, 1)) == ([6], [3, 3])
    reduced = {"reduce": {"best": (SelectKBest(), {"k": [1, 2, 3, 4]})}, "learner": GaussianNB()}
    assert (sizes(reduced, 4), sizes(reduced, 2)) == ([4], [2, 2])


def test_siblings_are_the_configurations_that_need_no_further_fit():
    learners = {
        "forest": (RandomForestClassifier(), {"n_estimators": [2, 4, 8], "max_features": [1, 2]}),
        "near": (KNeighborsClassifier(), {"n_neighbors": [1, 3], "p": [1, 2]}),
        "svm": (SVC(), {"C": [1, 2]}),
    }
    pipeline = load_pipeline({"learner": learners})
    planner, describe = Planner(pipeline, Scores(pipeline.task, "accuracy")), pipeline.space.describe
    found = {
        describe(each): list(map(describe, planner.siblings(each))) for each in pipeline.configurations()
    }
    assert found["forest(n_estimators=4, max_features=2)"] == ["forest(n_estimators=2, max_features=2)"]
    assert found["near(n_neighbors=1, p=2)"] == ["near(n_neighbors=3, p=2)"]
    assert found["svm(C=2)"] == []


def test_no_estimator_can_change_what_others_see():
    X, y = classes()
    fold = fold_of(X.copy(), y.copy())
    steps = {
        "first": {"zeroed": zeroed, "scaled": StandardScaler(copy=False), "none": "passthrough"},
        "learner": {"vandal": Vandal(), "bayes": GaussianNB()},
    }
    _, rows = evaluated(steps, fold)
    assert rows[-1]["loss"] == pytest.approx(plain_losses(GaussianNB(), fold_of(X, y))["loss"])
    assert rows[-2]["failure"] is None
    assert (fold.train[0] == X[:72]).all() and (fold.train[1] == y[:72]).all()


def test_a_raising_estimator_fails_its_own_rows_only():
    steps = {
        "reduce": {"pca": (PCA(), {"n_components": [2, 99]})},
        "learner": {"ridge": (RidgeClassifier(), {"alpha": [-1.0, 1.0]})},
    }
    _, rows = evaluated(steps, fold_of(*classes()))
    assert [row["loss"] is None for row in rows] == [True, False, True, True]
    assert rows[0]["failure"].startswith("learner: InvalidParameterError: The 'alpha' parameter")
    assert rows[1]["failure"] is None
    assert rows[3]["failure"].startswith("reduce: ValueError: n_components=99")


def test_predictions_that_are_not_numbers_are_a_failure():
    _, (row,) = evaluated({"first": zeroed, "learner": GaussianNB()}, fold_of(*classes()))
    assert "NaN" in row["failure"]


def test_global_generators_are_seeded_for_each_fit_and_handed_back():
    steps, fold = {"mix": Noise(), "learner": GaussianNB()}, fold_of(*classes())
    np.random.seed(5)
    pipeline, (first,) = evaluated(steps, fold)
    assert np.random.random() == np.random.RandomState(5).random()
    assert (
        evaluated(steps, fold)[1][0]["loss"] == first["loss"] != evaluated(steps, fold, seed=1)[1][0]["loss"]
    )
    assert pipeline.fit(first, *fold.train).score(*fold.validation) == pytest.approx(
        1 - first["misclassification"]
    )


def test_a_step_named_like_a_score_is_refused():
    with pytest.raises(PipequantError, match="two columns named 'brier'"):
        grid({"brier": GaussianNB()}, *classes(), jobs=1)
