"""Scores equal sklearn.metrics."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planning import classes, evaluated, fold_of, numbers
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from pipequant import PipequantError
from pipequant.evaluators.sklearn.scores import Scores, classification_scores, regression_scores

pytestmark = pytest.mark.filterwarnings("ignore")


@given(st.integers(0, 10_000), st.integers(2, 5), st.integers(1, 30), st.booleans(), st.booleans())
def test_classification_scores(seed, count, rows, is_certain, lacks_a_class):
    generator = np.random.default_rng(seed)
    names = np.array(list("abcde"[:count]))
    y = generator.choice(names, rows)
    known = names[1:] if lacks_a_class else names
    probabilities = generator.dirichlet(np.ones(len(known)), (2, rows))
    if is_certain:
        probabilities = np.eye(len(known))[probabilities.argmax(axis=2)]
    scores = classification_scores(y, probabilities, known, [None, None])
    labels = np.union1d(known, y)
    if len(labels) == 1:
        labels = names
    full = np.zeros((rows, len(labels)))
    full[:, np.searchsorted(labels, known)] = probabilities[1]
    predicted = known[probabilities[1].argmax(axis=1)]
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(y, predicted, average="macro")
    assert {name: each[1] for name, each in scores.items()} == pytest.approx(
        {
            "loss": metrics.log_loss(y, full, labels=labels),
            "misclassification": metrics.zero_one_loss(y, predicted),
            "brier": metrics.brier_score_loss(y, full, labels=labels),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted),
            "precision_macro": precision,
            "recall_macro": recall,
            "f1_macro": f1,
        },
        abs=1e-12,
    )


@given(st.integers(0, 10_000), st.sampled_from([(20,), (20, 1), (20, 3)]), st.booleans())
def test_regression_scores(seed, shape, is_constant):
    generator = np.random.default_rng(seed)
    y = np.ones(shape) if is_constant else generator.normal(size=shape)
    predictions = np.stack([y, generator.normal(size=shape)])
    scores = regression_scores(y, predictions)
    for index, predicted in enumerate(predictions):
        assert {name: each[index] for name, each in scores.items()} == pytest.approx(
            {
                "loss": metrics.mean_squared_error(y, predicted),
                "rmse": metrics.root_mean_squared_error(y, predicted),
                "mae": metrics.mean_absolute_error(y, predicted),
                "r2": metrics.r2_score(y, predicted),
            }
        )


def width_seen(model, X, y):
    return X.sum() + len(model.predict(X))


@pytest.mark.parametrize(
    ("learners", "data", "scoring"),
    [
        (
            [LogisticRegression(), RandomForestClassifier(5), SVC()],
            classes(2),
            {
                "auc": "roc_auc",
                "accuracy": "accuracy",
                "f1": metrics.make_scorer(metrics.f1_score, pos_label="class 0"),
            },
        ),
        ([RandomForestClassifier(5)], classes(3), {"auc": "roc_auc_ovr", "own": width_seen}),
        ([RandomForestRegressor(5)], numbers(), {"median": "neg_median_absolute_error"}),
    ],
)
def test_any_scorer_equals_its_call_on_the_plain_pipeline(learners, data, scoring):
    fold = fold_of(*data)
    pipeline, rows = evaluated({"scale": StandardScaler(), "learner": learners}, fold, scoring)
    for row in rows:
        model = pipeline.build(row).fit(*fold.train)
        for name, scorer in scoring.items():
            for prefix, part in {"": fold.validation, "train_": fold.train, "test_": fold.test}.items():
                assert row[prefix + name] == pytest.approx(metrics.get_scorer(scorer)(model, *part))


def test_a_classifiers_own_threshold_counts():
    fold = fold_of(*classes(2))
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.99)
    _, (row,) = evaluated({"learner": model}, fold)
    assert row["misclassification"] == pytest.approx(1 - model.fit(*fold.train).score(*fold.validation))


def test_scorers_become_maximised_columns_and_the_first_is_the_metric():
    scores = Scores("classification", ["balanced_accuracy", "roc_auc"])
    assert scores.metric == "balanced_accuracy"
    assert len(scores.columns) == len(set(scores.columns)) == 24
    assert {"roc_auc", "test_roc_auc", "train_f1_macro"} <= set(scores.maximized)
    assert "loss" not in scores.maximized


@pytest.mark.parametrize(
    ("scoring", "message"),
    [
        ("acuracy", "Did you mean 'accuracy'"),
        ({"loss": "accuracy"}, "can't be named 'loss'"),
        (metrics.accuracy_score, "make_scorer"),
        (3, "no scorer"),
    ],
)
def test_bad_scoring_is_refused(scoring, message):
    with pytest.raises(PipequantError, match=message):
        Scores("classification", scoring)
