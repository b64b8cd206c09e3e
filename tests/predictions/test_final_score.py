"""The final score and the fitted ensemble, from real grids."""

import pickle

import numpy as np
import pandas as pd
import pytest
from predictions_kit import guesses, planted
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import PredefinedSplit
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, RadiusNeighborsClassifier
from sklearn.svm import SVC

import pipequant as pq
from pipequant import PipequantError
from pipequant.analysis.predictions.final_score import final_score
from pipequant.data.splits import Splits
from pipequant.table.predictions.examples import Examples
from pipequant.table.predictions.outputs import classification_output

X, y = make_classification(200, 6, n_informative=4, n_classes=3, flip_y=0.1, random_state=0)
DATA = pd.DataFrame(X, columns=list("abcdef")).assign(kind=np.array(["ant", "bee", "cow"])[y])
STEPS = {
    "learner": {"logistic": LogisticRegression(), "near": (KNeighborsClassifier(), {"n_neighbors": [3, 9]})}
}


@pytest.fixture(scope="module")
def table():
    return pq.grid(STEPS, DATA, target="kind", cv=3, jobs=1)


def test_the_final_score_is_the_winners_on_the_test_rows(table):
    test = Splits.from_json(table.metadata.facts("data").splits).test
    train, truth = np.setdiff1d(np.arange(200), test), DATA["kind"][test]
    model = LogisticRegression().fit(X[train], DATA["kind"][train])
    called = model.predict(X[test])
    found = pq.predict(table, DATA, configuration="logistic")
    area = metrics.roc_auc_score(truth, model.predict_proba(X[test]), multi_class="ovr")
    assert found.filter(metric="roc_auc")["score"][0] == pytest.approx(area)
    assert (found["low"] <= found["score"]).all() and (found["score"] <= found["high"]).all()
    for name, right in (
        ("sensitivity", called[truth == "bee"] == "bee"),
        ("specificity", called[truth != "bee"] != "bee"),
    ):
        row = found.filter(metric=name, **{"class": "bee"}).select("score", "low", "high", "examples").row(0)
        wilson = binomtest(int(right.sum()), len(right)).proportion_ci(method="wilson")
        assert row == pytest.approx((right.mean(), *wilson, len(right)))
    again = pq.predict(table, DATA.iloc[train], DATA.iloc[test], score=True, configuration="logistic")
    assert again["score"].to_list() == pytest.approx(found["score"].to_list())


def test_labelled_new_data_gets_its_predictions_or_its_score(table, tmp_path, cli):
    table.save(tmp_path / "t.parquet")
    DATA.to_parquet(tmp_path / "data.parquet")
    new = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 6)), columns=list("abcdef"))
    new.assign(kind=DATA.kind[:30]).to_csv(tmp_path / "new.csv", index=False)
    command = [
        "predict",
        tmp_path / "t.parquet",
        tmp_path / "data.parquet",
        tmp_path / "new.csv",
        "--ensemble",
    ]
    done = cli(*command, "--format", "csv")
    assert done.out.count("\n") == 31
    assert "| sensitivity" in cli(*command, "--score", "--format", "markdown").out


def test_the_test_rows_decide_nothing():
    """Two tables that differ in their test set alone pick the same winner and the same ensemble."""
    test = DATA[150:]
    spoilt = test.assign(kind=np.roll(test["kind"], 7), a=-test["a"])
    tables = [pq.grid(STEPS, DATA[:150], target="kind", test=each, cv=3, jobs=1) for each in (test, spoilt)]
    assert not tables[0].frame()["test_loss"].equals(tables[1].frame()["test_loss"])
    members = [pq.compare(each, ensemble=True).select("description", "weight") for each in tables]
    assert len(members[0]) > 1 and members[0].equals(members[1])
    for ensemble in (False, True):
        first, second = (
            pq.best(each, DATA[:150], ensemble=ensemble).predict_proba(test.iloc[:, :6]) for each in tables
        )
        assert np.array_equal(first, second)
    with pytest.raises(PipequantError, match="validation scores alone"):
        pq.best(tables[0], DATA[:150], ensemble=True, metric="test_loss")


def test_an_ensemble_of_several_targets_is_its_members_weighted_mean():
    rows, values = make_regression(120, 3, n_targets=2, noise=1, random_state=0)
    values += 150 * np.sin(3 * rows[:, :1])
    table = pq.grid(
        {"learner": {"ridge": Ridge(), "near": KNeighborsRegressor(2)}}, rows, values, cv=3, jobs=1
    )
    model = pickle.loads(pickle.dumps(pq.best(table, rows, values, ensemble=True)))
    learners = {"ridge": Ridge(), "near": KNeighborsRegressor(2)}
    members = pq.compare(table, ensemble=True).select("description", "weight").rows()
    expected = sum(weight * learners[name].fit(rows, values).predict(rows[:5]) for name, weight in members)
    assert len(members) == 2 and model.predict(rows[:5]) == pytest.approx(expected)
    found = pq.predict(table, (rows, values), rows[:5], ensemble=True)
    assert found["prediction_1"].to_list() == pytest.approx(expected[:, 1])


def test_the_winner_is_fitted_as_the_grid_did():
    weights, two = np.arange(200) % 3 + 0.5, y == 1
    folds = PredefinedSplit(np.arange(200) % 2)
    table = pq.grid(
        {"learner": SVC()}, X, two, scoring="accuracy", sample_weight=weights, cv=folds, test_size=0, jobs=1
    )
    with pytest.raises(PipequantError, match="sample_weight="):
        pq.best(table, X, two)
    expected = SVC().fit(X, two, sample_weight=weights).decision_function(X)
    assert pq.best(table, X, two, sample_weight=weights).decision_function(X) == pytest.approx(expected)
    decided = SVC().fit(X[1::2], two[1::2], sample_weight=weights[1::2].copy()).decision_function(X[::2])
    area = metrics.roc_auc_score(two[::2], decided, sample_weight=weights[::2])
    assert pq.open_table(table, metric="roc_auc").frame()["roc_auc"][0] == pytest.approx(area)


@pytest.mark.filterwarnings("ignore")
def test_a_label_for_outliers_is_stored_as_it_is():
    learner = RadiusNeighborsClassifier(1.5, outlier_label=-1)
    table = pq.grid({"learner": learner}, X, y, cv=PredefinedSplit(np.arange(200) % 2), test_size=0, jobs=1)
    called = learner.fit(X[1::2], y[1::2]).predict(X[::2])
    assert -1 in called
    for metric, expected in (("mcc", metrics.matthews_corrcoef), ("rand_score", metrics.rand_score)):
        assert pq.open_table(table, metric=metric).frame()[metric][0] == pytest.approx(
            expected(y[::2], called)
        )


def test_a_metric_of_one_class_names_it_and_keeps_to_its_range(tmp_path):
    y = np.where(np.arange(100) % 6, "well", "ill")
    chances = guesses(y, 2.5, 0)
    planted(tmp_path / "t.parquet", y, {"a": chances})
    found = final_score(
        pq.open_table(tmp_path / "t.parquet", metric="recall:ill"),
        Examples([""] * 100, y, True, [np.arange(100)], np.arange(0)),
        (classification_output("validation", ["ill", "well"], probabilities=chances),),
    )
    assert found.row(0)[:2] == ("recall", "ill") and found["high"][0] <= 1
    assert dict(found.filter(metric="average_precision").select("class", "score").rows()) == {
        name: pytest.approx(metrics.average_precision_score(y == name, chances[:, at]))
        for at, name in enumerate(["ill", "well"])
    }
