"""A table of format version 1, which every later release must open. Never write the file again.

It is a two-fold grid on scikit-learn's copy of Fisher's iris data.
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
