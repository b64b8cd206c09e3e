"""What each shortcut gains: the CPU seconds of one fold of a grid that it serves, without and with it.

A shortcut that saves under a tenth is not worth its risk. Run it with OMP_NUM_THREADS=1.
"""

import json
import time

import numpy as np

from benchmarks import grids
from pipequant.evaluators.sklearn.definitions.reading import load_pipeline
from pipequant.evaluators.sklearn.folds import VALIDATION, Fold, Subset
from pipequant.evaluators.sklearn.planner import Planner
from pipequant.evaluators.sklearn.scores import Scores

ROWS = 1000
SERVED = {
    "trees": grids.tree,
    "forests": grids.forest,
    "boosting_libraries": grids.lightgbm,
    "ensembles": grids.histogram_boosting,
    "svm": grids.rbf_svm,
    "neighbors": grids.neighbors,
    "ridge": grids.polynomial_ridge,
    "selection": grids.reductions,
    "text": grids.tfidf_bayes,
}


def cpu_seconds(grid: grids.Grid, shortcuts: bool) -> float:
    pipeline = load_pipeline(grid.estimator, param_grid=grid.values)
    scores = Scores(pipeline.task, "accuracy" if pipeline.task == "classification" else "r2")
    planner = Planner(pipeline, scores, shortcuts=shortcuts)
    rows = np.random.default_rng(0).permutation(len(grid.data[1]))[:ROWS]
    fold = Fold.cut(Subset(*grid.data), rows[ROWS // 5 :], {VALIDATION: rows[: ROWS // 5]})
    start = time.process_time()
    for batch in planner.batches(pipeline.configurations()):
        for outcome in planner.evaluate(batch, fold):
            if outcome.columns["failure"]:
                raise RuntimeError(outcome.columns["failure"])
    return time.process_time() - start


if __name__ == "__main__":
    for rule, make in SERVED.items():
        on, off = cpu_seconds(make(), shortcuts=True), cpu_seconds(make(), shortcuts=False)
        print(json.dumps({"case": rule, "cpu": round(on, 2), "speedup": round(off / on, 1)}), flush=True)
