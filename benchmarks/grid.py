"""`grid` beside GridSearchCV(n_jobs=2), as whole processes on the same five folds, with equal scores.

On the everyday grids of `benchmarks/grids.py`, the peer computes accuracy or r2 on the validation rows and
nothing else. pipequant also scores a sample of the training rows, has six or three further scores, and stores its table
and predictions. On the paper's grid, the peer caches its transformers and scores the training rows too.
"""

import compileall
import json
import pickle
import re
import statistics
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn import datasets, decomposition, ensemble, preprocessing, svm
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.manifold import Isomap
from sklearn.model_selection import KFold, ParameterGrid, StratifiedKFold
from sklearn.pipeline import make_pipeline

import pipequant as pq
from benchmarks.grids import LARGE, TUNED, Grid, bagged_neighbors, chain, linear_svm, pca_logistic
from benchmarks.harness import Timing, cli, measure, python, run_cases, show
from benchmarks.held_out_grids import HELD_OUT, logistic_penalties, perceptron_layers
from pipequant.data.splits import Splits
from pipequant.evaluators.serialization import digest
from pipequant.evaluators.sklearn.definitions.definition import links
from pipequant.evaluators.sklearn.definitions.reading import load_pipeline
from pipequant.resources import shipped
from pipequant.seeding import seeded

TOLERANCE = 1e-6

OURS = """
import pickle, sys, pipequant as pq
estimator, values, data, options = pickle.load(open(sys.argv[1], "rb"))
pq.grid(estimator, *data, param_grid=values, jobs=2, out=sys.argv[2], force=True, **options)
"""
PEER = """
import pickle, sys
from sklearn.model_selection import GridSearchCV
estimator, values, data, options = pickle.load(open(sys.argv[1], "rb"))
search = GridSearchCV(estimator, values, n_jobs=2, refit=False, **options).fit(*data)
scores = [search.cv_results_[f"split{fold}_test_score"] for fold in range(search.n_splits_)]
pickle.dump(scores, open(sys.argv[2], "wb"))
"""
FIRST_AND_SECOND = """
import time
from sklearn import datasets, svm
for _ in range(2):
    start = time.perf_counter()
    import pipequant as pq
    pq.grid(svm.LinearSVC(), *datasets.load_iris(return_X_y=True), param_grid={"C": [1, 2]}, scoring="accuracy", jobs=1)
    print(time.perf_counter() - start)
"""

Scores = dict[tuple[str, int], float]
"""By configuration and fold."""


def run_ours(grid: Grid, options: dict[str, Any], scratch: Path, runs: int = 1) -> tuple[Timing, Path]:
    inputs, table = scratch / "ours.pickle", scratch / "table.parquet"
    inputs.write_bytes(pickle.dumps((grid.estimator, grid.values, grid.data, options)))
    return measure(python(OURS, inputs, table), runs, lambda: table.unlink(missing_ok=True)), table


def run_peer(grid: Grid, options: dict[str, Any], scratch: Path) -> tuple[Timing, Scores]:
    inputs, outputs = scratch / "peer.pickle", scratch / "scores.pickle"
    inputs.write_bytes(pickle.dumps((grid.estimator, grid.values, grid.data, options)))
    timing = measure(python(PEER, inputs, outputs))
    keys = [
        key(clone(grid.estimator).set_params(**clone(each, safe=False)))
        for each in ParameterGrid(grid.values)
    ]
    by_fold = enumerate(pickle.loads(outputs.read_bytes()))
    return timing, {
        (k, fold): score for fold, scores in by_fold for k, score in zip(keys, scores, strict=True)
    }


def key(model: Any) -> str:
    """Equal for the same estimators, whether the user or pipequant asked for the calibration."""
    *earlier, last = links(model)
    return digest([*earlier, last.estimator if isinstance(last, CalibratedClassifierCV) else last])


def difference(table: Path, source: Any, expected: Scores) -> float:
    """The largest difference from the peer's validation scores, in which higher is better."""
    pipeline, opened = load_pipeline(source), pq.open_table(table)
    rows = opened.frame().iter_rows(named=True)
    scores = {}
    for row in rows:
        model = make_pipeline(*(pipeline.build_step(step, row) for step in pipeline.steps))
        scores[key(model), row["fold"]] = -opened.sign * row[opened.metric]
    worst = float(np.max([abs(scores[each] - score) for each, score in expected.items()]))
    if not worst <= TOLERANCE:
        raise RuntimeError(f"A score differs from scikit-learn's by {worst}.")
    return float(f"{worst:.1e}")


def everyday(make: Callable[[], Grid], scratch: Path) -> tuple[Timing, Timing]:
    grid = make()
    seeded(grid.estimator, 0)
    splitter, scoring = (StratifiedKFold, "accuracy") if is_classifier(grid.estimator) else (KFold, "r2")
    options = {"cv": splitter(5, shuffle=True, random_state=0), "scoring": scoring}
    ours, table = run_ours(grid, options | {"test_size": 0, "groups": "none"}, scratch)
    peer, expected = run_peer(grid, options, scratch)
    worst = difference(table, (grid.estimator, grid.values), expected)
    facts = {"rows": len(grid.data[1]), "configurations": len(expected) // 5, "difference": worst}
    show(make.__name__, ours, peer, "GridSearchCV", **facts)
    return ours, peer


def several(name: str, grids: list[Callable[[], Grid]], scratch: Path) -> None:
    ratios = []
    for make in grids:
        (folder := scratch / make.__name__).mkdir()
        ours, peer = everyday(make, folder)
        ratios.append(peer.wall / ours.wall)
    figures = {"geometric_mean": statistics.geometric_mean(ratios), "least": min(ratios), "most": max(ratios)}
    print(json.dumps({"case": name, "grids": len(ratios), **{k: round(v, 2) for k, v in figures.items()}}))


def least_shared(scratch: Path) -> None:
    """The grids that gain least, also through `pq.GridSearchCV`, and what a process's first grid costs more."""
    for make in (pca_logistic, linear_svm, bagged_neighbors, logistic_penalties, perceptron_layers):
        (folder := scratch / make.__name__).mkdir()
        peer = everyday(make, folder)[1]
        code = PEER.replace("sklearn.model_selection", "pipequant")
        ours = measure(python(code, folder / "peer.pickle", folder / "ours_scores.pickle"))
        show(f"{make.__name__}, pq.GridSearchCV", ours, peer, "GridSearchCV")
    first, second = map(
        float, subprocess.check_output(python(FIRST_AND_SECOND), stderr=subprocess.DEVNULL).split()
    )
    print(json.dumps({"case": "first grid", "first": round(first, 2), "second": round(second, 2)}))


def papers_grid() -> Grid:
    """The paper's regular learners after 8 of its transform settings, on the cell nuclei of 569 micrographs."""
    isomap = make_pipeline(Isomap(eigen_solver="dense"), preprocessing.StandardScaler())
    transforms = [
        {"transform": [decomposition.PCA(0.95, random_state=0)], "transform__whiten": [True, False]},
        {
            "transform": [isomap],
            "transform__isomap__n_neighbors": [3, 5],
            "transform__isomap__n_components": [2, 3, 4],
        },
    ]
    learners = [
        {
            "learner": [ensemble.RandomForestClassifier(random_state=0)],
            "learner__n_estimators": [8, 81, 154, 227, 300],
            "learner__max_features": [0.3, 0.5, 0.7],
        },
        {
            "learner": [CalibratedClassifierCV(svm.SVC(random_state=0), ensemble=False)],
            "learner__estimator__C": [0.1, 25.075, 50.05, 75.025, 100.0],
            "learner__estimator__gamma": [0.3, 0.5, 0.7],
        },
    ]
    model = chain(
        scale=preprocessing.StandardScaler(), transform="passthrough", learner=learners[0]["learner"][0]
    )
    values = [transform | learner for transform in transforms for learner in learners]
    return Grid(model, values, datasets.load_breast_cancer(return_X_y=True))


def paper(scratch: Path) -> None:
    grid = papers_grid()
    ours, table = run_ours(grid, {}, scratch, runs=3)
    folds = Splits.from_json(next(iter(pq.open_table(table).metadata.datasets.values())).splits).folds
    cached = Grid(clone(grid.estimator).set_params(memory=str(scratch / "memory")), grid.values, grid.data)
    peer, expected = run_peer(
        cached, {"cv": folds, "scoring": "neg_log_loss", "return_train_score": True}, scratch
    )
    facts = {"rows": len(grid.data[1]), "configurations": len(expected) // len(folds)}
    worst = difference(table, (grid.estimator, grid.values), expected)
    show("paper, API", ours, peer, "GridSearchCV", **facts, difference=worst)

    tables = (shipped("data") / "paper.toml").read_text().split("\n\n")
    kept = [each for each in tables if re.search(r"\[(transform|learner)\.", each) and "naive" not in each]
    text = "\n\n".join(['[scale.standard]\nuse = "sklearn.preprocessing.StandardScaler"', *kept])
    file, data, table = scratch / "paper.toml", scratch / "data.parquet", scratch / "cli.parquet"
    file.write_text(text.replace("[3, 4, 5, 6, 7]", "[3, 5]"))
    pl.DataFrame(grid.data[0], orient="row").with_columns(label=grid.data[1]).write_parquet(data)
    command = cli("grid", file, data, "--target", "label", "--jobs", 2, "-o", table, "--force")
    ours = measure(command, 3, lambda: table.unlink(missing_ok=True))
    show("paper, CLI", ours, peer, "GridSearchCV", **facts, difference=difference(table, file, expected))


CASES: dict[str, Callable[[Path], object]] = {
    "tuned": partial(several, "tuned", TUNED),
    "held_out": partial(several, "held out", HELD_OUT),
    "large": partial(several, "large", LARGE),
    "least_shared": least_shared,
    "paper": paper,
}

if __name__ == "__main__":
    compileall.compile_dir(Path(pq.__file__).parent, quiet=1)  # as pip does, and has done for the peer
    run_cases(
        CASES | {each.__name__: partial(everyday, each) for each in TUNED + HELD_OUT + LARGE if sys.argv[1:]}
    )
