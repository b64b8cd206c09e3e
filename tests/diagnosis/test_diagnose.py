import io
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pictures import class_folders, picture, save
from PIL import Image
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import KFold, cross_val_predict, cross_validate
from sklearn.preprocessing import PolynomialFeatures
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

import pipequant as pq
from pipequant import PipequantError
from pipequant.data.datasets import load_dataset
from pipequant.data.splits import stored_splits
from pipequant.features import Haralick
from pipequant.studies.diagnosing.refits import _growing
from pipequant.table.reading import open_frame

EXAMPLE = Path(__file__).parents[1] / "files/example/table.csv"


def diagnosed(learner, values, X, y, *, run=None, **options):
    table = pq.grid({"learner": {"model": (learner, values)}}, X, y, jobs=1, **run or {})
    return pq.diagnose(table, X, y, jobs=1, **options)


def advice(found, action):
    return " ".join(found.advice.filter(action=action)["advice"])


def noisy_line(rows, columns):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, columns))
    return X, X[:, :5].sum(axis=1) + random.normal(size=rows) / 2


def test_a_line_through_a_parabola_is_biased_and_the_advice_mends_it(tmp_path):
    X = np.random.default_rng(0).uniform(-2, 2, (200, 2))
    y, file = X[:, 0] ** 2 + X[:, 1] / 2, tmp_path / "p.toml"
    file.write_text('[learner.line]\nuse = "sklearn.linear_model.Ridge"\nalpha = [0.1, 1.0]\n')
    table = pq.grid(file, X, y, cv=3, jobs=1)
    found = pq.diagnose(table, X, y, jobs=1)
    assert (found.verdict, pq.diagnose(table).verdict) == ("high bias", "high bias")
    assert found.advice["action"][0] == "add learner"
    file.write_text(file.read_text() + found.advice["how"][0])
    assert pq.grid(file, X, y, cv=3, jobs=1).errors()["error"].min() < found.errors["validation"][0] / 5


def scored(train, validation, metric="loss"):
    return pl.DataFrame({"learner": ["a"], metric: [validation], f"train_{metric}": [train]})


@pytest.mark.parametrize(
    ("train", "validation", "options", "verdict", "sentence"),
    [
        (0.25, 0.99, {}, "high variance", "by 0.25, and the gap from there to validation is 0.74."),
        (0.6, 0.7, {}, "high bias", "by 0.6, and the gap from there to validation is 0.1."),
        (0.6, 0.7, {"target_error": 0.65}, "high variance", "Training meets your target of 0.65"),
        (0.6, 0.7, {"target_error": 0.7}, "neither", "Validation meets your target of 0.7."),
        (0.9, 0.6, {"metric": "r2"}, "high variance", "misses a perfect 1 by 0.1, and the gap"),
        (30.0, 20.0, {"metric": "profit", "maximize": True}, "unknown", "A perfect profit is not known."),
    ],
)
def test_the_verdict_is_the_larger_of_the_training_error_and_the_gap(
    train, validation, options, verdict, sentence
):
    found = pq.diagnose(scored(train, validation, options.get("metric", "loss")), **options)
    assert found.verdict == verdict
    assert sentence in " ".join(found.summary) and "noise" not in str(found)


def test_more_rows_are_advised_by_what_the_last_doubling_brought():
    X, y = noisy_line(150, 100)
    found = diagnosed(Ridge(), {"alpha": [1.0, 3.0]}, X, y)
    curve = dict(found.learning_curve["rows", "validation"].rows())
    assert max(curve) == 96 and found.verdict == "high variance" and advice(found, "more data")
    assert found.summary[-1] == (
        f"Going from 48 to 96 training rows took loss from {curve[48]:.4g} to {curve[96]:.4g}, "
        "and helped on 5 of 5 folds."
    )
    assert [sentence.split()[0] for sentence in found.summary[1:3]] == ["RMSE", "R²"]


def test_a_level_curve_is_no_reason_for_more_rows():
    X = np.random.default_rng(0).uniform(-2, 2, (400, 1))
    assert not advice(diagnosed(Ridge(), {"alpha": [1.0]}, X, X[:, 0] ** 2), "more data")


def test_an_advised_command_keeps_the_metric():
    table = pq.open_table("suite-classification", dataset="sonar", metric="misclassification")
    how = pq.diagnose(table, configuration={"learner": "neighbors"}).advice.filter(action="switch")["how"]
    assert how.item().endswith("DATA NEW --dataset sonar --metric misclassification")


def test_an_svm_that_memorises_is_variance_though_calibration_spoils_its_training_loss():
    found = diagnosed(SVC(), {"gamma": [10.0]}, *make_classification(150, 20, random_state=0))
    assert found.verdict == "high variance"


@pytest.fixture(scope="module")
def polynomials():
    random = np.random.default_rng(1)
    X = random.uniform(-1, 1, (70, 2))
    y = 3 * X[:, 0] ** 2 + random.normal(size=70) / 4
    steps = {
        "expand": {"poly": (PolynomialFeatures(), {"degree": [1, 2, 9]})},
        "learner": {"ridge": Ridge(1e-9)},
    }
    return pq.grid(steps, X, y, jobs=1), X, y


@pytest.mark.parametrize("metric", ["r2"])
def test_each_degree_gets_its_own_verdict_and_way_out(polynomials, metric):
    table, X, y = polynomials
    low, right, high = (
        pq.diagnose(table, X, y, configuration={"degree": each}, metric=metric, jobs=1) for each in (1, 2, 9)
    )
    assert [each.verdict for each in (low, high)] == ["high bias", "high variance"]
    assert "poly(degree=2)" in advice(high, "switch")
    assert low.advice["action"][0] == "switch" and "switch" not in right.advice["action"]


def test_the_users_target_decides(polynomials):
    table, *_ = polynomials
    assert pq.diagnose(table, target_error=0.001).verdict == "high bias"
    assert pq.diagnose(table, target_error=5, configuration={"degree": 1}).verdict == "neither"
    assert pq.diagnose(table, target_error=0.999, metric="r2").verdict != "neither"
    with pytest.raises(PipequantError, match="not in percent"):
        pq.diagnose(table, target_error=95, metric="r2")


def test_test_scores_change_no_choice_verdict_or_advice(polynomials):
    table, *_ = polynomials
    spoilt = open_frame(table.frame().with_columns(test_loss=1 / pl.col("test_loss")), table.metadata)
    before, after = pq.diagnose(table, target_error=0.2), pq.diagnose(spoilt, target_error=0.2)
    assert (before.configuration, before.verdict) == (after.configuration, after.verdict)
    assert before.advice.equals(after.advice) and before.errors["test"][0] != after.errors["test"][0]


def test_other_data_is_refused(polynomials):
    table, X, y = polynomials
    with pytest.raises(PipequantError, match="not what the table was made from"):
        pq.diagnose(table, X[1:], y[1:])


def test_figures_equal_scikit_learns():
    X, y = make_classification(120, 8, n_informative=4, n_classes=3, random_state=0)
    folds, model = KFold(4), LogisticRegression()
    found = diagnosed(model, {"C": [1.0]}, X, y, run={"cv": folds, "test_size": 0})
    scores, constant = (
        cross_validate(each, X, y, cv=folds, scoring="neg_log_loss", return_train_score=True)
        for each in (model, DummyClassifier())
    )
    expected = [-scores["train_score"].mean(), -scores["test_score"].mean()]
    assert found.errors.select("train", "validation").row(0) == pytest.approx(expected)
    assert found.learning_curve.filter(rows=90).select("train", "validation").row(0) == pytest.approx(
        expected
    )
    assert found.errors["constant"][0] == pytest.approx(-constant["test_score"].mean())
    chances = cross_val_predict(model, X, y, cv=folds, method="predict_proba")
    matrix = confusion_matrix(y, chances.argmax(axis=1))
    assert found.confusion["rows"].to_list() == matrix.ravel().tolist()
    assert found.classes.sort("class")["error_rate"].to_numpy() == pytest.approx(
        1 - matrix.diagonal() / matrix.sum(axis=1)
    )
    assert found.mistakes["row"][0] == chances[np.arange(120), y].argmin()


def test_a_mislabelled_image_is_the_worst_mistake_and_no_test_image_is_shown(tmp_path):
    folder = class_folders(tmp_path / "cells", 12)
    for seed in range(5):
        save(picture(seed, width=4), folder / f"fine/wrong{seed}.png")
    table = pq.grid(
        {"extraction": Haralick(), "learner": RandomForestClassifier(10, max_depth=1)}, folder, jobs=1
    )
    found, dataset = pq.diagnose(table, folder), load_dataset(folder)
    test = stored_splits(table.metadata, dataset).test
    assert any("wrong" in dataset.row_names[row] for row in test)
    assert not set(found.mistakes["row"]) & set(test)
    assert found.confusion["rows"].sum() == len(dataset) - len(test)
    worst = found.mistakes.row(0, named=True)
    assert worst["name"].startswith("fine/wrong")
    assert np.array_equal(Image.open(io.BytesIO(worst["thumbnail"])), Image.open(folder / worst["name"]))


def test_learning_curves_grow_by_whole_groups():
    dataset = load_dataset(np.zeros((80, 1)), np.arange(80) % 2, groups=np.arange(80) // 5)
    parts = list(_growing(dataset, np.arange(80), "classification", 0))
    assert [len(each) for each in parts] == [10, 20, 40, 60, 80]
    assert all(len(each) == 5 * len(set(dataset.groups[each])) for each in parts)
    shares = _growing(replace(dataset, groups=None), np.arange(80), "classification", 0)
    assert {dataset.y[each].mean() for each in shares} == {0.5}


def test_a_plain_table_gets_what_it_can_and_says_what_it_lacks():
    found = pq.diagnose(EXAMPLE)
    assert (found.verdict, found.learning_curve) == ("unknown", None)
    assert "need a table" in found.needs["mistakes"] and "training scores" in found.summary[1]
    assert "add learner" not in found.advice["action"]
    assert (
        pq.diagnose(pl.DataFrame({"learner": ["a", "b"], "loss": [0.2, 0.1]}), target_error=0.1).verdict
        == "neither"
    )


@pytest.mark.parametrize(
    ("name", "values", "advised"),
    [
        ("C", [1.0, 10.0], True),
        ("n_layers", [1, 2], False),
        ("max_features", [1.0, 0.5], False),
        ("depth", [None, 4], False),
    ],
)
def test_no_grid_is_extended_past_what_is_possible(name, values, advised):
    table = pl.DataFrame({"learner": "model", f"learner__model__{name}": values, "loss": [0.1, 0.2]})
    assert ("extend range" in pq.diagnose(table).advice["action"]) == advised


def test_folders_named_by_numbers_serve_a_regression(tmp_path):
    for seed in range(20):
        save(picture(seed, noise=5 + seed % 2 * 40), tmp_path / f"{seed % 2 + 0.5}/{seed}.png")
    table = pq.grid({"extraction": Haralick(), "learner": DecisionTreeRegressor()}, tmp_path, cv=2, jobs=1)
    assert pq.diagnose(table, tmp_path, target_error=0.1).verdict == "neither"
    assert pq.predict(table, tmp_path, [picture(99, noise=45)])["prediction"].to_list() == [1.5]


def test_the_command_line_prints_every_format(tmp_path, cli):
    X, y = make_classification(80, 4, random_state=0)
    pd.DataFrame(X).add_prefix("x").assign(kind=np.where(y, "=1+1", "actual")).to_csv(tmp_path / "d.csv")
    steps = {"learner": {"logistic": (LogisticRegression(), {"C": [0.1, 1.0]})}}
    pq.grid(steps, tmp_path / "d.csv", target="kind", jobs=1, out=tmp_path / "t.parquet")
    both = (tmp_path / "t.parquet", tmp_path / "d.csv")
    text = cli("diagnose", *both, "--set", "C=0.1").out
    for part in (
        "logistic(C=0.1)",
        "is the larger part",
        "Advice",
        "0.1 *",
        "Learning curve",
        "Confusion",
        "Worst mistakes",
        "x0=",
    ):
        assert part in text
    [whole] = json.loads(cli("diagnose", *both, "--format", "json").out)
    assert sum(each["rows"] for each in whole["confusion"]) == 64
    assert "\n'=1+1," in cli("diagnose", *both, "--show", "classes", "--format", "csv").out
    assert "need the data" in cli("diagnose", both[0], "--show", "mistakes").err


def test_without_data_scikit_learn_is_not_imported():
    code = f"import sys, pipequant as pq; pq.diagnose({str(EXAMPLE)!r}); sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_images_without_a_modern_backbone_are_told_so_first():
    first = pq.diagnose("white-cells-tecom").advice.row(0, named=True)
    assert first["how"].startswith("pipequant grid pretrained ")
