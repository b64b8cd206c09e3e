"""The first step of the tabular pipelines."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

import pipequant as pq
from pipequant.features import Encode

FRAME = pd.DataFrame(
    {
        "size": [1.0, None, 3.0] * 20,
        "colour": ["red", "blue", None] * 20,
        "product": [f"{kind} no. {number}" for number in range(30) for kind in ("steel bolt", "paper cup")],
        "when": pd.date_range("2024-01-01", periods=60, freq="5h").where(np.arange(60) != 3),
    }
)


@pytest.mark.parametrize("categories", ["one_hot", "target", "ordinal"])
def test_gaps_and_unseen_values_become_named_numbers(categories):
    encode = Encode(categories).fit(FRAME, np.arange(60) % 2)
    numbers = encode.transform(FRAME.assign(colour="green", product=[None, "tin can"] * 30))
    assert np.isfinite(numbers).all() and numbers.shape == (60, len(encode.get_feature_names_out()))
    assert "missingindicator_size" in encode.get_feature_names_out()


def test_short_texts_that_share_words_lie_close():
    encode = Encode().fit(FRAME[["product"]])
    bolt, other_bolt, cup = encode.transform(
        pd.DataFrame({"product": ["steel bolt", "bolt 99", "paper cup"]})
    )
    assert bolt @ other_bolt > 3 * abs(bolt @ cup)


def test_a_timestamp_in_a_file_gives_its_hour_and_weekday(tmp_path):
    when = pd.date_range("2024-01-01", periods=1500, freq="h")
    load = 100 * (when.hour > 15) + 40 * (when.weekday < 5)
    pd.DataFrame({"when": when, "load": load}).to_csv(tmp_path / "d.csv", index=False)
    steps = {"encode": Encode(), "learner": DecisionTreeRegressor(max_depth=2)}
    table = pq.grid(steps, tmp_path / "d.csv", target="load", time_order=True, cv=2, jobs=1)
    assert table.frame()["r2"].min() > 0.99


@pytest.mark.parametrize("quantity", [np.arange(60) % 4 / 2, np.arange(60) % 9], ids=["halves", "counts"])
def test_tabular_on_a_quantity_names_the_pipeline_for_it(quantity):
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=60), "y": quantity})
    with pytest.raises(pq.PipequantError, match="tabular-regression"):
        pq.grid("tabular", frame, target="y", jobs=1)
