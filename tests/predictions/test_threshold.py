"""The decision threshold by look-up, and the model as it is handed over."""

import pickle

import numpy as np
import pandas as pd
import pytest
from predictions_kit import planted
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import StandardScaler

import pipequant as pq
from pipequant import PipequantError
from pipequant.features import Encode


def calibrated(path, rows, strength):
    random = np.random.default_rng(0)
    chance = 1 / (1 + np.exp(2 - random.normal(size=rows) * 1.5))
    y = np.where(random.random(rows) < (chance if strength else 0.5), "yes", "no")
    return planted(path / "t.parquet", y, {"a": np.column_stack([1 - chance, chance])}), y, chance


def test_costs_give_bayes_threshold(tmp_path):
    table, y, chance = calibrated(tmp_path, 6000, strength=1)
    found = pq.compare(table, threshold={"no": 1, "yes": 4}).row(0, named=True)
    assert found["positive"] == "yes" and found["threshold"] == pytest.approx(1 / 5, abs=0.05)
    wrong = (chance >= 0.5) != (y == "yes")
    assert found["score"] < found["usual_score"] == pytest.approx((wrong * np.where(y == "yes", 4, 1)).mean())
    assert pq.compare(table, threshold="no=1, yes=4")["threshold"][0] == found["threshold"]


def test_the_estimate_is_not_flattered_by_the_choice(tmp_path):
    table, y, chance = calibrated(tmp_path, 100, strength=0)
    found = pq.compare(table, threshold="accuracy").row(0, named=True)
    assert found["score"] < np.mean((chance >= found["threshold"]) == (y == "yes"))

    def hits(y_true, y_pred):
        return np.mean(np.asarray(y_true) == np.asarray(y_pred))

    own = pq.compare(table, metric=hits, maximize=True, threshold=hits).row(0, named=True)
    assert (own["threshold"], own["score"]) == pytest.approx((found["threshold"], found["score"]))


@pytest.mark.parametrize(
    ("goal", "message"),
    [("roc_auc", "same at every threshold"), ("no=1", "Each of the two"), ("no=1,yes=much", "cost above 0")],
)
def test_a_goal_that_chooses_nothing_is_refused(tmp_path, goal, message):
    with pytest.raises(PipequantError, match=message):
        pq.compare(calibrated(tmp_path, 100, strength=1)[0], threshold=goal)


@pytest.fixture(scope="module")
def customers(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("customers"), np.random.default_rng(0)
    frame = pd.DataFrame({"id": np.arange(400), "age": random.normal(size=400).round(3)})
    frame["since"] = pd.date_range("2020-01-01", periods=400, freq="7h")[random.permutation(400)].astype(str)
    frame["town"] = random.choice(["north", "south"], 400)
    frame["left"] = np.where(frame.age + random.normal(size=400) > 1.7, "yes", "no")
    frame.to_csv(folder / "data.csv", index=False)
    new = frame.drop(columns="left").assign(id=frame.id + 400, code=[f"{n:05}" for n in range(400)])
    new.to_csv(folder / "new.csv", index=False)
    learners = {"logistic": LogisticRegression(), "bayes": GaussianNB()}
    steps = {"encode": {"scaled": [Encode(), StandardScaler()]}, "learner": learners}
    pq.grid(steps, folder / "data.csv", target="left", cv=2, jobs=1, out=folder / "t.parquet")
    return folder, frame


@pytest.mark.parametrize("ensemble", [False, True])
def test_predict_decides_by_the_threshold_and_saves_that_model(customers, tmp_path, ensemble):
    folder, frame = customers
    files = [folder / name for name in ("t.parquet", "data.csv", "new.csv")]
    found = pq.predict(*files, threshold="f1", ensemble=ensemble, save=tmp_path / "model.pkl")
    model = pickle.loads((tmp_path / "model.pkl").read_bytes())
    called = found["prediction"].to_numpy()
    assert model.threshold < 0.5 and np.array_equal(
        called == "yes", found["probability_yes"] >= model.threshold
    )
    assert np.array_equal(model.predict(pd.read_csv(files[2])), called)
    assert f1_score(frame.left, called, pos_label="yes") > f1_score(
        frame.left == "yes", found["probability_yes"] > 0.5
    )
    with pytest.raises(PipequantError, match="force"):
        pq.predict(*files, save=tmp_path / "model.pkl")


def test_an_id_column_is_carried_through_as_it_was_written(customers, cli):
    files = [customers[0] / name for name in ("t.parquet", "data.csv", "new.csv")]
    assert cli("predict", *files, "--format", "csv").out.startswith("name,id,prediction,")
    assert "\nrow 8,00007," in cli("predict", *files, "--id", "code", "--format", "csv").out
    assert "no column 'number'" in cli("predict", *files, "--id", "number").err


def test_the_best_model_names_its_features(customers):
    model = pq.best(customers[0] / "t.parquet", customers[0] / "data.csv", configuration="logistic")
    names = model[:-1].get_feature_names_out()
    assert {"age", "town_north", "since_hour", "since_weekday"} < set(names)
    assert names[model[-1].coef_.argmax()] == "age"
