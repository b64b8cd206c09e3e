"""No model is scored on a copy of a row that it was trained on, on its groups, or on its past."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier

import pipequant as pq
from pipequant.analysis.predictions.final_score import wilson
from pipequant.data.splits import may_train
from pipequant.errors import Question
from pipequant.features import Numbers

STEPS = {"prepare": {"numbers": Numbers()}, "learner": {"nearest": KNeighborsClassifier(1)}}
RANDOM = np.random.default_rng(0)
NOISE = pd.DataFrame(RANDOM.normal(size=(200, 5))).add_prefix("f").assign(y=RANDOM.choice(["a", "b"], 200))
COPIES = NOISE[::4]


def grid(data, **options):
    return pq.grid(STEPS, data, target="y", cv=2, jobs=1, **options)


def accuracy(scores):
    return scores.filter(metric="accuracy")["score"].item()


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1), st.integers(1, 3))
def test_a_row_may_train_unless_it_is_tied_to_a_scored_one(pairs, count):
    copies, groups = np.array([*pairs, (10, 10), (11, 11), (12, 12)]).T
    scored, rows = np.arange(min(count, len(pairs))), np.arange(len(copies))
    expected = [
        row for row in rows if copies[row] not in copies[scored] and groups[row] not in groups[scored]
    ]
    assert may_train(rows, scored, copies, groups).tolist() == expected


def test_the_final_score_of_noise_is_chance_although_the_test_rows_have_copies():
    own = pd.concat([NOISE.assign(part="train"), COPIES.assign(part="test")], ignore_index=True)
    table = grid(own)
    assert accuracy(pq.predict(table, own)) < 0.7
    assert any("50 of 250 examples are copies" in sentence for sentence in table.metadata.facts("data").notes)
    timed = pd.concat([NOISE, COPIES], ignore_index=True)
    assert accuracy(pq.predict(grid(timed, time_order=True), timed)) < 0.7


def test_further_data_is_scored_by_a_model_without_its_copies(capsys):
    table = grid(NOISE)
    assert accuracy(pq.predict(table, NOISE, COPIES, score=True)) < 0.7
    assert "50 examples are left out of training" in capsys.readouterr().err
    assert pq.predict(table, NOISE, COPIES)["prediction"].to_list() == COPIES.y.tolist()
    assert "accuracy" not in capsys.readouterr().err
    with pytest.raises(pq.PipequantError, match="nothing is left to train on"):
        pq.predict(table, NOISE, NOISE, score=True)


def test_a_patient_on_both_sides_of_the_users_split_is_not_trained_on():
    patients = np.arange(400) % 100
    visits = NOISE.iloc[patients].reset_index(drop=True).assign(patient=patients)
    visits.iloc[:, :5] += np.random.default_rng(1).normal(0, 0.05, (400, 5))
    visits["part"] = np.where(visits.index < 50, "test", "train")
    table = grid(visits, groups="patient", near_copies=False)
    assert table.frame()["test_misclassification"].min() > 0.25 and accuracy(pq.predict(table, visits)) < 0.75


@pytest.mark.parametrize(("known", "new"), [("{}", "{}.0"), ("{}.0", "{}"), ("P{}", "p{}"), ("{:03}", "{}")])
def test_a_patient_of_further_data_is_known_however_the_files_spell_the_id(tmp_path, capsys, known, new):
    training, further = tmp_path / "training.csv", tmp_path / "further.csv"
    NOISE[:180].assign(patient=[known.format(row // 3) for row in range(180)]).to_csv(training, index=False)
    NOISE[180:].assign(patient=list(map(new.format, range(20)))).to_csv(further, index=False)
    table = grid(training, groups="patient")
    pq.predict(table, training, further, score=True)
    assert "60 examples are left out of training" in capsys.readouterr().err


def test_further_data_without_groups_is_warned_of(capsys):
    visits = NOISE[:180].assign(patient=np.arange(180) // 3)
    pq.predict(grid(visits, groups="patient"), visits, NOISE[180:], score=True)
    assert "names no groups" in capsys.readouterr().err


def test_an_interval_over_groups_is_never_narrower_than_over_independent_rows():
    """Each test patient has one right and one wrong prediction, so the patients agree exactly."""
    train = pd.DataFrame({"x": np.arange(40.0) - 19.5, "patient": np.arange(40), "part": "train"})
    test = pd.DataFrame({"x": np.arange(20) + 5.25, "patient": 100 + np.arange(20) // 2, "part": "test"})
    data = pd.concat([train.assign(y=train.x > 0), test.assign(y=np.arange(20) % 2 == 0)], ignore_index=True)
    data.loc[len(data)] = [7.1, 100, "test", True]
    row = pq.predict(grid(data, groups="patient"), data).filter(metric="accuracy").row(0, named=True)
    low, high = wilson(11 / 21, 21)
    assert row["low"] <= low + 1e-9 and high - 1e-9 <= row["high"]


@pytest.mark.parametrize(
    ("order", "said"), [(slice(None, None, -1), "from new to old"), (np.r_[:200:2, 1:200:2], "not sorted")]
)
def test_time_order_needs_rows_from_old_to_new(order, said):
    days = NOISE.assign(day=pd.date_range("2022-01-01", periods=200))
    with pytest.raises(Question, match=f"'day'.*{said}"):
        grid(days.iloc[order], time_order=True)
    assert grid(days, time_order=True).metadata.facts("data").fold_kind == "time_series"
