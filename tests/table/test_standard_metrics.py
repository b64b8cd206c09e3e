import math

import polars as pl
import pytest
from sklearn.metrics import get_scorer_names

import pipequant as pq
from pipequant.table.metrics import Metric, standard_metric
from pipequant.table.predictions.metrics import NAMES


def test_every_formula_is_a_standard_metric_and_every_scorer_among_them_is_maximised():
    assert all(map(standard_metric, NAMES))
    assert all(standard_metric(name).maximize for name in set(NAMES) & set(get_scorer_names()))


@pytest.mark.parametrize(
    ("name", "maximize", "ends", "perfect"),
    [
        ("val_accuracy", True, (0, 1), 1),
        ("recall:cat", True, (0, 1), 1),
        ("r2", True, (-math.inf, 1), 1),
        ("neg_log_loss", True, (-math.inf, 0), 0),
        ("rmse", False, (0, math.inf), 0),
        ("accuracy", False, (-math.inf, math.inf), None),
        ("profit", True, (-math.inf, math.inf), None),
    ],
)
def test_ranges(name, maximize, ends, perfect):
    metric = Metric.named(name, maximize)
    assert ((metric.low, metric.high), metric.perfect) == (ends, perfect)


@pytest.mark.parametrize(("scores", "perfect"), [([0.8, 0.9], 1), ([80.0, 90.0], None)])
def test_a_tables_scores_can_refute_a_range(tmp_path, scores, perfect):
    pl.DataFrame({"model": ["a", "b"], "accuracy": scores}).write_parquet(tmp_path / "t.parquet")
    assert pq.open_table(tmp_path / "t.parquet", metric="accuracy", maximize=True).scale.perfect == perfect
