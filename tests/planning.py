"""What the tests of pipelines, the planner and its shortcuts have in common."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.datasets import make_classification, make_regression
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.pipeline import Pipeline

from pipequant.evaluators.sklearn.arguments import FitArguments
from pipequant.evaluators.sklearn.calibration import WithProbabilities
from pipequant.evaluators.sklearn.definitions.reading import load_pipeline
from pipequant.evaluators.sklearn.folds import Fold, Subset
from pipequant.evaluators.sklearn.learners import lacks_probabilities
from pipequant.evaluators.sklearn.planner import Planner
from pipequant.evaluators.sklearn.scores import Scores


@dataclass
class Parts:
    """Pairs (X, y), and the training rows' weights."""

    train: tuple
    validation: tuple
    test: tuple
    weights: np.ndarray | None = None

    @cached_property
    def fold(self):
        train = Subset(*self.train, FitArguments(self.weights))
        return Fold(
            train, {"validation": Subset(*self.validation), "train": train, "test": Subset(*self.test)}
        )


def planned_rows(planner, batch, fold):
    return [
        {**outcome.configuration, **outcome.columns, "predictions": outcome.predictions}
        for outcome in planner.evaluate(batch, fold)
    ]


def fold_of(X, y):
    train, validation = int(0.6 * len(y)), int(0.8 * len(y))
    return Parts(
        (X[:train], y[:train]), (X[train:validation], y[train:validation]), (X[validation:], y[validation:])
    )


def classes(count=3, rows=120, width=8, seed=0):
    X, y = make_classification(
        rows, width, n_informative=5, n_classes=count, n_clusters_per_class=1, flip_y=0.05, random_state=seed
    )
    return X, np.array([f"class {each}" for each in y], dtype=object)


def numbers(rows=120, width=8, seed=0):
    X, y = make_regression(rows, width, noise=10, random_state=seed)
    return X, y / y.std()


def evaluated(source, fold, scoring=None, shortcuts=True, seed=0, predictions=False):
    """The pipeline, and its rows in the order of its configurations."""
    pipeline = load_pipeline(source)
    planner = Planner(pipeline, Scores(pipeline.task, scoring), seed, shortcuts, predictions)
    configurations = list(pipeline.configurations())
    rows = [
        row for batch in planner.batches(configurations) for row in planned_rows(planner, batch, fold.fold)
    ]
    assert len(rows) == len(configurations)
    return pipeline, sorted(rows, key=lambda row: configurations.index(pipeline.space.configuration(row)))


def unfitted(pipeline, configuration, seed=0):
    """The scikit-learn Pipeline whose scores a row should hold."""
    steps = [(step, pipeline.build_step(step, configuration, seed)) for step in pipeline.steps]
    step, learner = steps[-1]
    return Pipeline(
        [
            *steps[:-1],
            (step, WithProbabilities(learner, ensemble=False) if lacks_probabilities(learner) else learner),
        ]
    )


def scores_in(row):
    return {name: value for name, value in row.items() if not name.startswith(("seconds", "predictions"))}


def kept(output):
    """A stored output's arrays, with the labels that they imply."""
    arrays = {name: np.frombuffer(getattr(output, name)) for name in ("values", "probabilities", "decisions")}
    if output.classes:
        likeliest = arrays["probabilities"].reshape(-1, len(output.classes)).argmax(axis=1)
        arrays["labels"] = np.frombuffer(output.labels, "<i4") if output.labels else likeliest
    return arrays


def plain_losses(model, fold):
    """The losses of an ordinary scikit-learn fit, under their columns' names."""
    model.fit(*fold.train)
    parts = {"loss": fold.validation, "train_loss": fold.train, "test_loss": fold.test}
    if hasattr(model, "predict_proba"):
        return {
            name: log_loss(y, model.predict_proba(X).astype(float), labels=model.classes_)
            for name, (X, y) in parts.items()
        }
    return {name: mean_squared_error(y, model.predict(X)) for name, (X, y) in parts.items()}
