import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB

import pipequant as pq
from pipequant import PipequantError
from pipequant.data.datasets import load_dataset
from pipequant.data.fingerprints import fingerprint
from pipequant.data.splits import make_splits

PARTS = np.repeat(["Train", "val", "test"], [60, 20, 20])


@pytest.fixture
def frame():
    made = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 5))).add_prefix("f")
    return made.assign(y=np.where(made.f0 > 0, "01", "02"))


def test_a_column_of_parts_is_the_split_whatever_its_name(frame):
    found = load_dataset(frame.assign(Teil=PARTS))
    pooled, given = (make_splits(found, "classification", cv) for cv in (5, 1))
    assert "Teil" not in found.X and pooled.test.tolist() == given.test.tolist() == list(range(80, 100))
    assert len(pooled.folds) == 5 and pooled.development.tolist() == list(range(80))
    assert [each.tolist() for each in given.folds[0]] == [list(range(60)), list(range(60, 80))]
    assert load_dataset(frame.assign(Teil=PARTS), drop="Teil").split is None
    assert len(make_splits(found, "classification", KFold(2), 0).development) == 100


def test_without_test_rows_the_validation_rows_are_held_out(frame):
    splits = make_splits(load_dataset(frame.assign(split=PARTS)[:80]), "classification")
    assert splits.test.tolist() == list(range(60, 80))


def test_copies_across_the_split_are_named_and_not_trained_on(frame, capsys):
    frame.iloc[90, :5] = frame.iloc[7, :5].astype(float).round(3)
    splits = make_splits(load_dataset(frame.assign(split=PARTS)), "classification")
    assert "row 90 is a copy or near-copy of row 7" in capsys.readouterr().err
    assert splits.test.tolist() == list(range(80, 100)) and set(range(80)) - set(splits.development) == {7}


@pytest.mark.parametrize("form", ["file", "frame", "pair"])
def test_a_test_set_is_read_by_the_types_of_training(frame, tmp_path, form):
    frame = frame.assign(day=pd.date_range("2020-01-13", periods=100).strftime("%d/%m/%Y"))
    frame[:80].to_csv(tmp_path / "train.csv", index=False)
    frame[80:85].iloc[:, ::-1].to_csv(path := tmp_path / "test.csv", index=False)
    read = pd.read_csv(path)
    test = {"file": path, "frame": read, "pair": (read.drop(columns="y"), read.y)}[form]
    found, whole = load_dataset(tmp_path / "train.csv", test=test), load_dataset(frame[:85])
    assert found.X.day.tolist() == whole.X.day.tolist() and found.y.tolist() == whole.y.tolist()
    assert make_splits(found, "classification").test.tolist() == list(range(80, 85))
    assert load_dataset(tmp_path / "train.csv").matches(found.fingerprint)


@pytest.mark.parametrize(
    "shape", [np.asarray, sparse.csr_matrix, lambda X: [f"a note on {row}" for row in X]]
)
def test_arrays_and_texts_take_a_test_set(frame, shape):
    X, y = frame.drop(columns="y").to_numpy(), frame.y.to_numpy()
    found = load_dataset(shape(X[:80]), y[:80], test=(shape(X[80:]), y[80:]))
    assert fingerprint(found.X, found.y, None) == load_dataset(shape(X), y).fingerprint


def test_the_test_scores_are_those_of_the_users_test_set(frame):
    wrong = frame[80:].assign(y=frame.y[80:].map({"01": "02", "02": "01"}))
    table = pq.grid({"learner": {"bayes": GaussianNB()}}, frame[:80], test=wrong, cv=2, jobs=1)
    assert (
        table.frame()["misclassification"].mean() < 0.3 < 0.7 < table.frame()["test_misclassification"].mean()
    )
    assert len(pq.predict(table, frame[:80], frame[:3])) == 3


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda f: load_dataset(f.assign(part=PARTS), test=f), "test rows of its own"),
        (lambda f: load_dataset(f.assign(part=[None, *PARTS[1:]])), "'part' splits the rows, but row 1"),
        (lambda f: load_dataset(f, test=f.drop(columns="f1")), "'f1'"),
        (lambda f: load_dataset(f, test=f.drop(columns="y")), "test set has no column 'y'"),
        (
            lambda f: make_splits(load_dataset(f[:80], test=f[80:].assign(y="03")), "classification"),
            "class 03",
        ),
    ],
)
def test_a_split_that_does_not_fit_is_refused(frame, call, cause):
    with pytest.raises(PipequantError, match=cause):
        call(frame)


def test_a_folder_takes_a_folder_as_its_test_set(tmp_path):
    for number in range(24):
        folder = tmp_path / ("new" if number >= 20 else "old") / "ab"[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.txt").write_text(f"word{number} and word{number + 50}")
    found = load_dataset(tmp_path / "old", test=tmp_path / "new")
    names = [found.row_names[row] for row in make_splits(found, "classification").test]
    assert names == ["test: a/20.txt", "test: a/22.txt", "test: b/21.txt", "test: b/23.txt"]


def test_a_test_sets_labels_may_be_spelled_otherwise_and_so_may_the_parts():
    frame = pd.DataFrame({"x": np.random.default_rng(0).random(40), "y": ["<=50K", ">50K"] * 20})
    found = load_dataset(frame[:30], test=frame[30:].assign(y=frame.y[30:] + "."))
    assert found.y.tolist() == frame.y.tolist()
    found = load_dataset(frame.assign(part=["Train set"] * 30 + ["hold-out"] * 10))
    assert found.split.tolist() == ["train"] * 30 + ["test"] * 10
