"""What the best model rests on, by the user's own columns."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier

import pipequant as pq
from pipequant.analysis.summary import summary
from pipequant.features import Numbers

RUN = {"cv": 2, "jobs": 1}
LINE = {"prepare": Numbers(), "learner": {"ridge": (Ridge(), {"alpha": [0.001, 300.0]})}}
RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame(RANDOM.normal(size=(1200, 3)), columns=["a", "b", "noise"])
ROWS["town"] = RANDOM.choice(["x", "y"], len(ROWS))
SUM = 2 * ROWS.a + ROWS.b + 2 * (ROWS.town == "x")


def test_importance_is_twice_a_columns_share_of_the_variance_and_is_stored():
    frame = ROWS.assign(y=SUM)
    table = pq.grid(LINE, frame, target="y", **RUN)
    found = pq.diagnose(table)
    planted = {"a": 2 * 4 / 6, "b": 2 / 6, "town": 2 / 6, "noise": 0}
    assert dict(found.importance["column", "importance"].rows()) == pytest.approx(planted, rel=0.15, abs=0.01)
    assert found.importance["column"][0] == "a" and found.importance["share"].sum() == pytest.approx(1)
    assert "rests on" not in str(found) and "check columns" not in found.advice["action"]

    other = {"configuration": {"alpha": 300.0}}
    assert "the data" in pq.diagnose(table, **other).needs["importance"]
    shrunk = pq.diagnose(table, frame, jobs=1, **other).importance
    assert 0.3 < shrunk["importance"][0] < found.importance["importance"][0]


def test_features_that_come_with_their_own_labels_cost_no_further_fit_until_diagnosed():
    table = pq.grid(LINE, ROWS, SUM, **RUN)
    assert pq.diagnose(table).importance is None
    assert pq.diagnose(table, ROWS, SUM, jobs=1).importance["column"][0] == "a"


def test_a_column_that_gives_the_target_away_is_named_until_it_is_vouched_for(tmp_path, cli, capsys):
    file, out = tmp_path / "market.csv", tmp_path / "t.parquet"
    market = ROWS[:300].rename(columns={"a": "the change"})
    market.assign(direction=np.where(market["the change"] > 0, "up", "down")).to_csv(file, index=False)
    learners = {"logistic": LogisticRegression(), "stump": DecisionTreeClassifier(max_depth=1)}
    steps, run = {"prepare": Numbers(), "learner": learners}, {"target": "direction", "out": out, **RUN}
    pq.grid(steps, file, scoring="accuracy", **run)
    assert "--drop 'the change'" in capsys.readouterr().err

    written = out.read_bytes()
    opening = summary(pq.grid(steps, file, scoring="accuracy", **run))
    assert out.read_bytes() == written
    assert "rests on 'the change'" in opening.best[-1] and opening.next[0].startswith("Before you tune")
    assert "\nthe change," in cli("diagnose", out, "--show", "importance", "--format", "csv").out

    vouched = pq.diagnose(pq.grid(steps, file, scoring="accuracy", keep=["the change"], **run))
    assert "the change" not in str(vouched) and vouched.importance["column"][0] == "the change"
