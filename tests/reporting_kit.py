"""Small tables with a planted answer, for the report's tests."""

from itertools import product

import numpy as np
import polars as pl

NAIVE = {"features": "raw", "model": "nearest"}


def planted(datasets=("one",), folds=4, rename=None):
    """Two steps. `features` matters most, and the best path is texture/forest on all but the dataset `other`."""
    rng = np.random.default_rng(0)
    name = (rename or {}).get
    features = [("texture", 1, 0.1), ("texture", 2, 0.0), ("colour", None, 0.8), ("raw", None, 1.0)]
    models = [
        ("forest", 2, 0.3),
        ("forest", 4, 0.0),
        ("forest", 8, 0.1),
        ("linear", None, 0.2),
        ("nearest", None, 0.5),
    ]
    step, algorithm = name("features", "features"), name("texture", "texture")
    rows = []
    for dataset, (first, distance, early), (second, depth, late), fold in product(
        datasets, features, models, range(folds)
    ):
        late -= 0.35 * (dataset == "other" and second == "linear")
        loss = 0.5 + early * (1.5 if second == "nearest" else 1) + late + rng.normal(0, 0.005)
        rows.append(
            {
                "dataset": dataset,
                step: name(first, first),
                f"{step}__{algorithm}__{name('distance', 'distance')}": distance,
                "model": second,
                "model__forest__depth": depth,
                "fold": fold,
                name("loss", "loss"): loss,
                "seconds": 1.0,
            }
        )
    return pl.DataFrame(rows, infer_schema_length=None)
