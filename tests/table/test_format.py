"""A table of each format version, which every later release must open. Never write the files again.

Format 1 is a two-fold grid on scikit-learn's copy of Fisher's iris data, and format 2 two examples over two epochs.
Format 3 is a grid on 30 of the irises, with its predictions and one configuration that failed.
"""

from pathlib import Path

import pytest
from sklearn.datasets import load_iris

import pipequant as pq

TABLE = Path(__file__).parents[1] / "files" / "format-1.parquet"


def test_it_describes_itself():
    table = pq.open_table(TABLE, metric="f1_macro")
    assert (table.steps, table.naive) == (["scaling", "learner"], {"scaling": "none", "learner": "nearest"})
    assert table.maximize
    assert table.space.hyperparameters["learner__tree__max_features"].values == ("1", "1.0")
    assert pq.info(TABLE).datasets.select("dataset", "rows", "completeness").row(0) == ("iris", 30, 1)


def test_its_figures_stay():
    assert pq.propagation(TABLE, level="step")["delta_e1"].to_list() == pytest.approx([0, 0.3863257041])


def test_its_pipeline_can_be_rebuilt():
    X, y = load_iris(return_X_y=True)
    assert pq.best(TABLE, X, y).score(X, y) > 0.9


def test_format_2_keeps_examples_and_epochs():
    table = pq.open_table(TABLE.with_name("format-2.parquet"))
    assert (table.metric, table.maximize, table.fidelity, len(table)) == ("recall", True, "epoch", 8)
    assert set(table.frame()["fold_name"]) == {"first", "second"}
    assert [pq.ec(table, level="hyperparameter", at=at)["ec"].item() for at in (1, 2)] == [0.0625, 0.125]


def test_format_3_keeps_its_facts_predictions_and_failures():
    table = pq.open_table(TABLE.with_name("format-3.parquet"))
    facts = table.metadata.facts("iris")
    assert (table.steps, len(table), facts.rows, facts.fold_kind) == (["learner"], 8, 30, "cross_validation")
    assert table.query("SELECT count(*) FROM predictions JOIN examples USING (example)").item() == 108
    assert set(table.frame()["failure"]) == {None, "learner: ValueError"}
    assert table.query("FROM failures")["message"].str.contains("n_neighbors = 99").to_list() == [True, True]
    rows = pq.open_table(table, metric="accuracy").frame().drop_nulls("loss")
    assert rows["accuracy"].to_list() == pytest.approx((1 - rows["misclassification"]).to_list())
