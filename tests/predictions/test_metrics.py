"""Metrics that are asked for after the run equal scikit-learn's."""

import shutil

import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from predictions_kit import guesses, planted
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.naive_bayes import GaussianNB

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


@pytest.mark.parametrize(
    ("name", "scorer"),
    [
        ("average_precision_score", "average_precision"),
        ("positive_likelihood_ratio",) * 2,
        ("f1_score", "f1"),
    ],
)
def test_the_positive_class_of_labels_1_and_2_is_scikit_learns(tmp_path, name, scorer):
    y, rows = LABELS["two"] + 1, np.arange(0, 60, 2)
    model = Classifier(guesses(y, 0.5, 1))
    model.classes_ = np.unique(y)
    table = planted(tmp_path / "t.parquet", y, {"m": model.values}, folds=2)
    found = pq.open_table(table, metric=name).frame().filter(fold=0)[name].item()
    assert found == pytest.approx(metrics.get_scorer(scorer)(model, rows, y[rows]))


def test_a_function_that_would_ignore_weights_is_refused(tmp_path):
    table, _, _ = case(tmp_path, "three", WEIGHTS)
    with pytest.raises(PipequantError, match="sample_weight"):
        pq.open_table(table, metric=lambda y, predicted: np.mean(y == predicted), maximize=True)


def test_a_stray_copy_of_a_predictions_file_does_not_count(tmp_path):
    case(tmp_path, "two")
    for file in list((tmp_path / "t.parquet.predictions").iterdir()):
        shutil.copy(file, file.with_stem(file.stem + " (1)"))
    assert pq.sql(tmp_path / "t.parquet", "SELECT count(*) FROM predictions").item() == 60


def test_a_database_holds_the_users_rows_only_if_asked(tmp_path):
    table, _, _ = case(tmp_path, "two")
    for examples, names in ((False, {"results"}), (True, {"results", "predictions", "examples"})):
        pq.macros(table, out=tmp_path / "study.duckdb", examples=examples, force=True)
        with duckdb.connect(tmp_path / "study.duckdb") as database:
            assert {name for (name,) in database.sql("SHOW TABLES").fetchall()} == names


def test_by_takes_the_column_of_exactly_that_name(tmp_path):
    y = LABELS["three"]
    columns = pl.DataFrame({"label2": ["p", "q"] * 30, "units": ["ER", "ICU"] * 30, "name": ["x", "y"] * 30})
    table = planted(
        tmp_path / "t.parquet", y, {"a": guesses(y, 1, 1), "b": guesses(y, 1, 2)}, columns=columns
    )
    for by, slices in {"label": set(y), **{column.name: set(column) for column in columns}}.items():
        assert set(pq.ec(table, by=by, level="step", uncertainty=False)["slice"]) == slices


def test_a_corrected_slicing_column_reaches_a_finished_table(tmp_path):
    data = pl.DataFrame({"x": np.random.default_rng(0).normal(size=60), "y": LABELS["two"]})
    steps = {"learner": {"bayes": (GaussianNB(), {"var_smoothing": [0.1, 1]})}}
    for sites in (["A", "B"], ["North", "South"]):
        rows = data.with_columns(site=pl.Series(sites * 30))
        table = pq.grid(steps, rows, target="y", drop=["site"], cv=2, jobs=1, out=tmp_path / "t.parquet")
        assert set(pq.sql(table, "FROM examples")["site"]) == set(sites)


def test_a_rare_class_is_not_suspect_for_being_rare(tmp_path):
    random = np.random.default_rng(0)
    truth = (random.random(2000) < 0.1).astype(int)
    evidence = random.normal(size=2000) + 1.1 * truth
    chance = 1 / (1 + 9 * np.exp(1.1**2 / 2 - 1.1 * evidence))  # the true posterior
    y, flipped = truth.copy(), np.argsort(evidence)[:5]
    y[flipped] = 1
    values = np.column_stack([1 - chance, chance])
    listed = pq.compare(planted(tmp_path / "t.parquet", y, {"a": values, "b": values}), examples=True)
    assert set(flipped) <= set(listed["example"])
    assert len(listed) < y.sum() / 5
