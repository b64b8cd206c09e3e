"""Tables with predictions that a test makes up, so that it knows the answers and fits nothing."""

import numpy as np
import polars as pl
from sklearn.metrics import log_loss, mean_squared_error

import pipequant as pq
from pipequant.data.splits import Splits
from pipequant.space import Algorithm, Hyperparameter, Space, Step
from pipequant.table.metadata import DatasetFacts, Metadata
from pipequant.table.predictions.examples import Examples
from pipequant.table.predictions.outputs import classification_output, regression_outputs
from pipequant.table.predictions.store import Store
from pipequant.table.predictions.writer import PredictionWriter
from pipequant.table.writing import write_table


def planted(path, y, predicted, *, folds=5, test=0, units=None, weights=None, columns=None, seconds=None):
    """`predicted[name]` holds a learner's probabilities or values for every example. The last `test` are set aside."""
    y, size = np.asarray(y), len(y) - test
    units = np.arange(len(y)) if units is None else units
    validation = [np.flatnonzero(units[:size] % folds == fold) for fold in range(folds)]
    splits = Splits(
        np.arange(size, len(y)), tuple((np.setdiff1d(np.arange(size), each), each) for each in validation)
    )
    classes = np.unique(y) if np.ndim(next(iter(predicted.values()))) > y.ndim else None
    space = Space((Step("learner", (Algorithm("model", (Hyperparameter("name", tuple(predicted)),)),)),))
    metadata = Metadata(space=space, datasets={"d": DatasetFacts("f", splits=splits.to_json())})
    names = [f"e{number}" for number in range(len(y))]
    examples = Examples(names, y, classes is not None, validation, splits.test, None, units, weights, columns)
    writer, rows = PredictionWriter(Store.beside(path)), []
    writer.start(
        metadata,
        pl.LazyFrame(schema={"dataset": str, "configuration": str, "fold": int, "seconds": float}),
        {"d": examples},
    )
    for name, values in predicted.items():
        for fold, own in enumerate(validation):
            parts = {"validation": own} | ({"test": splits.test} if test else {})
            weight = {"sample_weight": None if weights is None else weights[own]}
            if classes is None:
                loss = mean_squared_error(y[own], values[own], **weight)
                outputs = sum((regression_outputs(part, values[at]) for part, at in parts.items()), ())
            else:
                loss = log_loss(y[own], values[own], labels=classes, **weight)
                outputs = tuple(
                    classification_output(k, classes, probabilities=values[at]) for k, at in parts.items()
                )
            row = {"dataset": "d", "learner": "model", "learner__model__name": name, "fold": fold}
            rows.append(
                row | {"configuration": f"id-{name}", "loss": loss, "seconds": (seconds or {}).get(name, 1.0)}
            )
            writer.add(rows[-1], outputs)
    writer.flush()
    write_table(pl.DataFrame(rows).with_columns(failure=pl.lit(None, pl.String)), metadata, path)
    return pq.open_table(path)


def guesses(y, skill, seed, digits=None):
    """Probabilities that lean toward the true class by `skill`, which may differ between examples."""
    _, truth = np.unique(y, return_inverse=True)
    lean = np.eye(truth.max() + 1)[truth] * np.reshape(skill, (-1, 1))
    odds = np.exp(lean + np.random.default_rng(seed).normal(size=lean.shape))
    odds = odds if digits is None else odds.round(digits) + 0.5
    return odds / odds.sum(axis=1, keepdims=True)
