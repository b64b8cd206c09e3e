"""Metrics that are asked for after the run equal scikit-learn's."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from predictions_kit import guesses, planted
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

import pipequant as pq
from pipequant import PipequantError
from pipequant.table.predictions.scoring import labelled, metric_for, score

RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.integers(1, 4, 60) / 2
LABELS = {"two": RANDOM.integers(0, 2, 60), "three": RANDOM.choice(["ant", "bee", "cow"], 60)}


class Replay(BaseEstimator):
    def __init__(self, values):
        self.values = values


class Regressor(RegressorMixin, Replay):
    def predict(self, rows):
        return self.values[rows]


class Classifier(ClassifierMixin, Replay):
    def predict_proba(self, rows):
        return self.values[rows]

    def predict(self, rows):
        return self.classes_[self.values[rows].argmax(axis=1)]


def case(path, kind, weights=None):
    if kind in LABELS:
        y = LABELS[kind]
        model = Classifier(guesses(y, 0.5, 1, digits=0))  # rounded, for ties
        model.classes_ = np.unique(y)
    else:
        y = np.random.default_rng(2).random((60, 2) if kind == "targets" else 60) + 1
        model = Regressor(y + np.random.default_rng(3).random(y.shape) - 0.4)
    return planted(path / "t.parquet", y, {"m": model.values}, folds=2, weights=weights), model, y


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("kind", "weights"), [("two", None), ("three", WEIGHTS), ("value", None), ("targets", WEIGHTS)]
)
def test_every_scorer_that_suits_the_task_is_matched(tmp_path, kind, weights):
    table, model, y = case(tmp_path, kind, weights)
    rows, classes, compared = np.arange(0, 60, 2), table.predictions.classes("d"), 0
    view = labelled(table, "d")
    for name in metrics.get_scorer_names():
        try:
            more = {} if weights is None else {"sample_weight": weights[rows]}
            expected = metrics.get_scorer(name)(model, rows, y[rows], **more)
        except (ValueError, TypeError, AttributeError):
            continue
        metric = metric_for(name, classes)
        assert score(table, view, metric, classes).filter(fold=0)["score"].item() == pytest.approx(
            expected
        ), name
        assert metric.maximize
        compared += 1
    assert compared >= 10


def test_a_class_a_function_and_their_directions(tmp_path):
    table, model, y = case(tmp_path, "three")
    truth, called, chances = y[::2], model.predict(np.arange(0, 60, 2)), model.values[::2]

    def first_fold(metric, **options):
        opened = pq.open_table(table, metric=metric, **options)
        return opened.frame()[opened.metric][0], opened.maximize

    def bees(y_true, y_pred):
        return np.sum(y_pred == "bee")

    assert first_fold("recall:bee") == (
        pytest.approx(metrics.recall_score(truth == "bee", called == "bee")),
        True,
    )
    assert first_fold("roc_auc:cow")[0] == pytest.approx(metrics.roc_auc_score(truth == "cow", chances[:, 2]))
    assert first_fold("cohen_kappa") == (pytest.approx(metrics.cohen_kappa_score(truth, called)), True)
    assert first_fold(metrics.hamming_loss) == (pytest.approx(np.mean(truth != called)), False)
    assert first_fold(bees, maximize=False) == (np.sum(called == "bee"), False)
    assert first_fold(lambda y_true, y_score: y_score[:, 0].sum(), maximize=True)[0] == pytest.approx(
        chances[:, 0].sum()
    )
    for metric, cause in (
        (bees, "--maximize"),
        ("f1", "recall:cow"),
        ("recall:be", "'bee'"),
        ("rocauc", "'roc_auc'"),
    ):
        with pytest.raises(PipequantError, match=cause):
            first_fold(metric)


def test_a_fold_without_the_rare_class_is_left_out_for_that_metric_only(tmp_path):
    y = np.isin(np.arange(30), [0, 1, 3, 4]).astype(int)
    table = planted(tmp_path / "t.parquet", y, {"m": guesses(y, 1, 0)}, folds=3)
    ranked = pq.open_table(table, metric="roc_auc")
    assert ranked.frame()["fold"].to_list() == [0, 1]
    assert ranked.errors()["error"].null_count() == 0
    assert len(pq.open_table(ranked, metric="loss")) == 3


def test_a_table_without_predictions_names_the_command():
    for ask in (
        lambda: pq.ec("white-cells-tecom", metric="roc_auc"),
        lambda: pq.sql("white-cells-tecom", "FROM examples"),
    ):
        with pytest.raises(PipequantError, match="pipequant grid PIPELINE DATA"):
            ask()


def test_a_saved_table_and_a_database_take_the_predictions_of_their_rows(tmp_path):
    y = LABELS["two"]
    planted(tmp_path / "t.parquet", y, {name: guesses(y, 1, seed) for seed, name in enumerate("ab")})
    pq.open_table(tmp_path / "t.parquet", where="learner__model__name = 'b'").save(tmp_path / "b/b.parquet")
    stored = pl.read_parquet(tmp_path / "b/b.parquet.predictions/predictions-*.parquet")
    assert stored["configuration"].value_counts().rows() == [("id-b", 60)]
    assert pq.sql(str(tmp_path / "b/**/*.parquet"), "SELECT count(*) FROM predictions").item() == 60


@pytest.fixture(scope="module")
def any_table():
    return pq.open_table(pl.DataFrame({"learner": ["a"], "loss": [1.0]}))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.booleans(), st.integers(-2, 2), st.integers(0, 3)), max_size=12))
def test_ranking_metrics_hold_for_any_ties_and_weights(any_table, cases):
    truth, values, weights = zip((True, 0, 1), (False, 0, 1), *cases, strict=True)
    rows = pl.DataFrame({"label": truth, "decisions": [[float(each)] for each in values], "weight": weights})
    rows = rows.with_columns(
        **dict.fromkeys(("dataset", "configuration", "fold", "slice", "target"), 0),
        position=pl.col("label").cast(int) + 1,
        probabilities=pl.lit(None, pl.List(float)),
    )
    any_table.register("cases", rows)
    found = any_table.query("SELECT roc_auc, average_precision FROM ranking_metrics('cases') WHERE class")
    expected = [
        each(truth, values, sample_weight=weights)
        for each in (metrics.roc_auc_score, metrics.average_precision_score)
    ]
    assert found.row(0) == pytest.approx(expected)
