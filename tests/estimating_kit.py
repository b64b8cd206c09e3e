"""A planted table, and a quick pipeline with its data."""

import numpy as np

from pipequant.space import Algorithm, Hyperparameter, Space, Step
from pipequant.table.metadata import Metadata
from pipequant.table.reading import open_frame
from pipequant.table.writing import configuration_frame

PATH = "wide/deep"
LEVELS = {"wide": 0.0, "narrow": 0.06, "raw": 0.2, "deep": 0.3, "flat": 0.4, "guess": 1.0}


def listed(*names, count=4):
    return tuple(Hyperparameter(name, tuple(range(count))) for name in names)


SPACE = Space(
    (
        Step(
            "first",
            (
                Algorithm("wide", listed("a", "b")),
                Algorithm("narrow", listed("c")),
                Algorithm("raw", naive=True),
            ),
        ),
        Step(
            "second",
            (
                Algorithm("deep", listed("d", "e")),
                Algorithm("flat", listed("f", "g", count=3)),
                Algorithm("guess", naive=True),
            ),
        ),
    )
)


def bowl(configuration):
    """Least where every value is 1. A naive second step doubles what the first one costs."""
    cost = {"first": 0.0, "second": 0.0}
    for column, value in configuration.items():
        cost[column.split("__")[0]] += LEVELS[value] if isinstance(value, str) else 0.02 * (value - 1) ** 2
    return cost["first"] * (2 if configuration["second"] == "guess" else 1) + cost["second"]


def planted(error=bowl, noise=0.02, folds=1):
    configurations, rng = list(SPACE.configurations()), np.random.default_rng(0)
    losses = np.array([error(each) for each in configurations], float).repeat(folds)
    rows = configuration_frame(SPACE, configurations)[np.arange(len(configurations)).repeat(folds)]
    rows = rows.with_columns(
        fold=np.tile(np.arange(folds), len(configurations)),
        loss=losses * rng.lognormal(0, noise, len(losses)),
    )
    return open_frame(rows, Metadata(space=SPACE))


PIPELINE = """
[scale.standard]
use = "sklearn.preprocessing.StandardScaler"
[scale.none]
use = "passthrough"
naive = true
[learner.ridge]
use = "sklearn.linear_model.Ridge"
alpha = {alpha}
[learner.tree]
use = "sklearn.tree.DecisionTreeRegressor"
max_depth = [1, 2, "None"]
[learner.mean]
use = "sklearn.dummy.DummyRegressor"
naive = true
"""
LISTED = "[0.01, 0.1, 1.0, 10.0, 100.0, 1000.0]"
RANGE = "{ low = 0.01, high = 1000.0, log = true }"
QUICK = {"target": "y", "cv": 2, "jobs": 1}
QUICK_WORDS = ("--target", "y", "--cv", 2, "--jobs", 1)


def files(folder, alpha=LISTED):
    """The pipeline's file and the data's."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 2))
    rows = np.c_[X, X @ [1.0, 2.0] + rng.normal(0, 0.3, 60)]
    np.savetxt(folder / "data.csv", rows, delimiter=",", header="a,b,y", comments="")
    (folder / "pipeline.toml").write_text(PIPELINE.format(alpha=alpha))
    return folder / "pipeline.toml", folder / "data.csv"
