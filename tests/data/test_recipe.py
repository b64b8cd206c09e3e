"""A table keeps the recipe of its data."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import pipequant as pq
from pipequant.data import applying
from pipequant.data.columns import Sheet
from pipequant.data.datasets import load_dataset
from pipequant.features import Numbers
from pipequant.table.column_types import ColumnType

STEPS = {"prepare": {"numbers": Numbers()}, "learner": {"logistic": LogisticRegression()}}


@pytest.fixture
def path(tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"n": range(60), "x": random.normal(size=60).round(3), "y": ["Smith", "Jones"] * 30})
    frame["city"], frame["junk"] = random.choice(["Oslo", "Rome"], 60), random.normal(size=60).round(2)
    frame.to_csv(tmp_path / "a.csv", index=False)
    return tmp_path / "a.csv"


def grid(path, **options):
    return pq.grid(STEPS, path, cv=2, jobs=1, out=path.with_name("t.parquet"), **options)


def test_the_recipe_serves_resuming_and_holds_no_cell(path):
    first = grid(path, drop="junk")
    facts = first.metadata.facts("a")
    assert facts.notes == ("Left the column 'n' out of the features: it only numbers the rows.",)
    assert not any(cell in json.dumps(facts.recipe) for cell in ("Smith", "Oslo"))
    assert grid(path).frame().equals(first.frame())
    with pytest.raises(pq.PipequantError, match="has changed"):
        grid(path, drop="city")


def test_a_file_that_is_saved_again_is_the_same_data_and_one_with_a_new_column_is_not(path):
    first, frame = grid(path), pd.read_csv(path)
    frame.to_csv(path, sep=";", decimal=",", index=False)
    assert grid(path).frame().equals(first.frame())
    frame.assign(more=frame.x**2).to_csv(path, index=False)
    with pytest.raises(pq.PipequantError, match="has changed"):
        grid(path)


def test_another_parser_does_not_make_the_same_file_other_data(path, monkeypatch):
    facts, features = grid(path).metadata.facts("a"), applying._features
    monkeypatch.setattr(applying, "_features", lambda *given: features(*given).round(1))
    assert load_dataset(path).fingerprint != facts.fingerprint
    assert load_dataset(path, stored={"a": facts}).fingerprint == facts.fingerprint


def test_a_dataset_without_a_recipe_is_read_by_its_options_or_told_what_to_do(path, capsys):
    facts = replace(grid(path, drop="junk").metadata.facts("a"), recipe=None, source_digest=None)
    assert load_dataset(path, stored={"a": facts}).fingerprint == facts.fingerprint
    assert "earlier release" not in capsys.readouterr().err
    load_dataset(path, stored={"a": replace(facts, fingerprint="other")})
    assert "fill a new table" in capsys.readouterr().err


def test_a_row_of_units_is_skipped_in_new_rows_as_in_training(path):
    path.with_name("new.csv").write_text("x,city,junk\n(kg),-,(cm)\n1,Oslo,2\n3,Rome,4\n5,Oslo,6\n")
    assert len(pq.predict(grid(path), path, path.with_name("new.csv"))) == 3


def test_a_plain_file_has_the_fingerprint_that_tables_of_format_2_hold(path):
    path.write_text("size,count,city,ward,label\n1.5,3,Oslo,1,a\n,4,,1,b\n2.25,3,Rome,2,a\n0.5,9,Oslo,2,b\n")
    # What release 0.2 stores. A gap among texts is None in pandas 2, and NaN in pandas 3.
    stored = (
        "a2348158cf78d9e0e163e7b0bdc39026" if pd.__version__ < "3" else "c0069884d1a833fa5d5b0ba13fa5e068"
    )
    assert load_dataset(path, groups="ward").fingerprint == stored


def test_recipes_that_keep_equally_many_rows_each_get_their_own():
    sheet, number = Sheet(pd.DataFrame({"x": ["1.5", "2.5", "3.5"]})), ColumnType("number", ".")
    assert sheet.values("x", number, np.array([True, True, False])).tolist() == [1.5, 2.5]
    assert sheet.values("x", number, np.array([False, True, True])).tolist() == [2.5, 3.5]
