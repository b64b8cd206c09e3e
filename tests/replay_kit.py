"""A small space with awkward values, and tables over it, for the tests of replay and benchmark."""

import numpy as np
import polars as pl

from pipequant.space import Algorithm, Hyperparameter, Space, Step
from pipequant.table.metadata import Metadata
from pipequant.table.reading import open_frame
from pipequant.table.writing import configuration_frame

SPACE = Space(
    (
        Step(
            "prepare",
            (
                Algorithm(
                    "pca", (Hyperparameter("whiten", (True, False)), Hyperparameter("keep", (9, 3, 6)))
                ),
                Algorithm("scale"),
                Algorithm("none", naive=True),
            ),
        ),
        Step(
            "learner",
            (
                Algorithm(
                    "forest",
                    (Hyperparameter("depth", (2, 4, None)), Hyperparameter("share", ("sqrt", "1", "1.0"))),
                ),
                Algorithm("svm", (Hyperparameter("C", (0.1, 1.0, 10.0)), Hyperparameter("degree", (3,)))),
                Algorithm("guess", naive=True),
            ),
        ),
    )
)
REGULAR = SPACE.regular()


def grid_rows(dataset="a", folds=3, seed=0, space=SPACE):
    rng = np.random.default_rng(seed)
    rows = configuration_frame(space, list(space.configurations()))
    rows = rows.with_columns(level=rng.uniform(1, 2, len(rows)), seconds=rng.uniform(1, 9, len(rows)))
    rows = rows.join(pl.DataFrame({"fold": range(folds)}), how="cross", maintain_order="left_right")
    loss = pl.col("level") + pl.Series(rng.normal(0, 0.02, len(rows)))
    return rows.select(
        pl.lit(dataset).alias("dataset"), *space.columns, "fold", "seconds", loss=loss, test_loss=loss + 10
    )


def table_of(*rows, space=SPACE):
    return open_frame(pl.concat(rows or [grid_rows()]), Metadata(space=space))
