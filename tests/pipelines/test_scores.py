"""Scores equal sklearn.metrics."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planning import classes, evaluated, fold_of, kept, numbers, plain_losses, unfitted
from sklearn import metrics
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from pipequant.evaluators.sklearn.answers import Answers
from pipequant.evaluators.sklearn.arguments import FitArguments
from pipequant.evaluators.sklearn.folds import Subset
from pipequant.evaluators.sklearn.metrics import built_in_scores
from pipequant.evaluators.sklearn.scores import Scores

pytestmark = pytest.mark.filterwarnings("ignore")


@given(
    st.integers(0, 10_000), st.integers(2, 5), st.integers(1, 30), st.booleans(), st.booleans(), st.booleans()
)
def test_classification_scores(seed, count, rows, is_certain, lacks_a_class, is_weighted):
    generator = np.random.default_rng(seed)
    names = np.array(list("abcde"[:count]))
    y = generator.choice(names, rows)
    known = names[1:] if lacks_a_class else names
    probabilities = generator.dirichlet(np.ones(len(known)), rows)
    if is_certain:
        probabilities = np.eye(len(known))[probabilities.argmax(axis=1)]
    weights = generator.permutation(rows) % 4 + (rows == 1) if is_weighted else None
    weighted = {"sample_weight": weights}
    scores = built_in_scores(Subset(None, y, FitArguments(weights)), Answers(probabilities, known))
    labels = np.union1d(known, y)
    if len(labels) == 1:
        labels = names
    full = np.zeros((rows, len(labels)))
    full[:, np.searchsorted(labels, known)] = probabilities
    predicted = known[probabilities.argmax(axis=1)]
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        y, predicted, average="macro", **weighted
    )
    assert scores == pytest.approx(
        {
            "loss": metrics.log_loss(y, full, labels=labels, **weighted),
            "misclassification": metrics.zero_one_loss(y, predicted, **weighted),
            "accuracy": metrics.accuracy_score(y, predicted, **weighted),
            "brier": metrics.brier_score_loss(y, full, labels=labels, **weighted),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted, **weighted),
            "precision_macro": precision,
            "recall_macro": recall,
            "f1_macro": f1,
        },
        abs=1e-12,
    )


@given(st.integers(0, 10_000), st.sampled_from([(20,), (20, 1), (20, 3)]), st.booleans(), st.booleans())
def test_regression_scores(seed, shape, is_constant, is_weighted):
    generator = np.random.default_rng(seed)
    y = np.ones(shape) if is_constant else generator.normal(size=shape)
    predictions = np.stack([y, generator.normal(size=shape)])
    weights = generator.permutation(20) % 4 if is_weighted else None
    for predicted in predictions:
        assert built_in_scores(Subset(None, y, FitArguments(weights)), Answers(predicted)) == pytest.approx(
            {
                "loss": metrics.mean_squared_error(y, predicted, sample_weight=weights),
                "rmse": metrics.root_mean_squared_error(y, predicted, sample_weight=weights),
                "mae": metrics.mean_absolute_error(y, predicted, sample_weight=weights),
                "r2": metrics.r2_score(y, predicted, sample_weight=weights),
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
        (
            [RandomForestRegressor(5)],
            numbers(),
            {
                "median": "neg_median_absolute_error",
                "mse": "neg_mean_squared_error",
                "l1": "neg_mean_absolute_error",
            },
        ),
    ],
)
def test_any_scorer_equals_its_call_on_the_plain_pipeline(learners, data, scoring):
    fold = fold_of(*data)
    pipeline, rows = evaluated({"scale": StandardScaler(), "learner": learners}, fold, scoring)
    for row in rows:
        model = unfitted(pipeline, row).fit(*fold.train)
        for name, scorer in scoring.items():
            for prefix, part in {"": fold.validation, "train_": fold.train, "test_": fold.test}.items():
                assert row[prefix + name] == pytest.approx(metrics.get_scorer(scorer)(model, *part))


def test_a_classifiers_own_threshold_counts():
    fold = fold_of(*classes(2))
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.99)
    _, (row,) = evaluated({"learner": model}, fold)
    assert row["misclassification"] == pytest.approx(1 - model.fit(*fold.train).score(*fold.validation))


@pytest.mark.parametrize(
    ("scoring", "is_calibrated"),
    [
        (None, True),
        ("accuracy", False),
        (["roc_auc", "f1_macro"], False),
        (["accuracy", "loss"], True),
        ("neg_brier_score", True),
    ],
)
def test_a_classifier_is_calibrated_only_where_a_score_needs_it(scoring, is_calibrated):
    X, y = classes(2)
    fold = fold_of(X, y == "class 1")
    pipeline, (row,) = evaluated(LinearSVC(), fold, scoring)
    assert row["loss"] == (
        pytest.approx(plain_losses(unfitted(pipeline, row), fold)["loss"]) if is_calibrated else None
    )
    assert row["misclassification"] == pytest.approx(1 - LinearSVC().fit(*fold.train).score(*fold.validation))


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    "model",
    [LogisticRegression(), SVC(), GaussianNB(), FixedThresholdClassifier(GaussianNB(), threshold=0.9)],
)
def test_the_kept_predictions_are_the_fitted_models(model, count):
    if count > 2 and isinstance(model, FixedThresholdClassifier):
        model = RidgeClassifier()
    fold = fold_of(*classes(count))
    _, (row,) = evaluated(model, fold, "accuracy", predictions=True)
    model = clone(model).fit(*fold.train)
    assert [each.part for each in row["predictions"]] == ["validation", "test"]
    for output, (X, _) in zip(row["predictions"], (fold.validation, fold.test), strict=True):
        arrays = kept(output)
        assert np.array(output.classes)[arrays["labels"]].tolist() == model.predict(X).tolist()
        for name, method in {"probabilities": "predict_proba", "decisions": "decision_function"}.items():
            expected = getattr(model, method)(X).ravel() if hasattr(model, method) else []
            assert arrays[name] == pytest.approx(expected, abs=1e-9)


def test_a_score_whose_name_the_table_uses_gets_a_prefix():
    fold = fold_of(*numbers())
    scoring = {"mae": "neg_mean_absolute_error", "test_r2": "r2"}
    _, (row,) = evaluated(RandomForestRegressor(2), fold, scoring)
    assert (row["score_mae"], row["score_test_r2"]) == pytest.approx((-row["mae"], row["r2"]))
    assert Scores("regression", scoring).metric == "score_mae"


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
        (metrics.accuracy_score, "make_scorer"),
        (3, "Got 3"),
    ],
)
def test_bad_scoring_is_refused(scoring, message):
    with pytest.raises(ValueError, match=message):
        Scores("classification", scoring)
