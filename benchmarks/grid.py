"""`grid` beside GridSearchCV(n_jobs=2, Pipeline(memory=...), return_train_score=True) on the same folds.

Both run as whole processes. pipequant does more: it also scores the test rows, with seven metrics to one.
"""

import pickle
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn import datasets, decomposition, ensemble, linear_model, naive_bayes, preprocessing, svm
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.manifold import Isomap
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.tree import DecisionTreeClassifier

import pipequant as pq
from benchmarks.harness import cli, measure, python, run_cases, show
from pipequant.data.splits import Splits
from pipequant.evaluators.serialization import digest
from pipequant.evaluators.sklearn.definitions.pipeline import load_pipeline
from pipequant.evaluators.sklearn.definitions.syntax import links
from pipequant.resources import shipped
from pipequant.seeding import seeded

TOLERANCE = 1e-6

OURS = """
import pickle, sys, pipequant as pq
pipeline, param_grid, X, y, cv = pickle.load(open(sys.argv[1], "rb"))
pq.grid(pipeline, X, y, param_grid=param_grid, cv=cv, jobs=2, out=sys.argv[2])
"""
PEER = """
import pickle, sys
from sklearn.model_selection import GridSearchCV
pipeline, candidates, X, y, folds, scoring = pickle.load(open(sys.argv[1], "rb"))
search = GridSearchCV(
    pipeline.set_params(memory=sys.argv[2]), candidates, scoring=scoring, cv=folds,
    n_jobs=2, return_train_score=True, refit=False,
)
search.fit(X, y)
losses = [-search.cv_results_[f"split{fold}_test_score"] for fold in range(len(folds))]
pickle.dump(losses, open(sys.argv[3], "wb"))
"""


@dataclass(frozen=True)
class Problem:
    steps: dict[str, list[dict[str, list[Any]]]]
    """Each step's alternatives, as pieces of a param_grid in which "" stands for the estimator itself."""
    X: Any
    y: np.ndarray
    cv: int = 5
    runs: int = 1

    @property
    def pipeline(self) -> Pipeline:
        return Pipeline([(step, options[0][""][0]) for step, options in self.steps.items()])

    @property
    def param_grid(self) -> list[dict[str, list[Any]]]:
        return [
            {
                f"{step}__{name}".removesuffix("__"): values
                for step, option in chosen.items()
                for name, values in option.items()
            }
            for chosen in ParameterGrid(self.steps)
        ]


def option(estimator: Any, **values: list[Any]) -> dict[str, list[Any]]:
    return {"": [seeded(estimator, 0)], **values}


def compare(case: str, problem: Problem, scratch: Path, pipeline_file: Path | None = None) -> None:
    inputs, table = scratch / "inputs.pickle", scratch / "table.parquet"
    inputs.write_bytes(pickle.dumps((problem.pipeline, problem.param_grid, problem.X, problem.y, problem.cv)))
    ours = measure(python(OURS, inputs, table), problem.runs, lambda: table.unlink(missing_ok=True))
    splits = Splits.from_json(next(iter(pq.open_table(table).metadata.datasets.values())).splits)

    candidates = list(ParameterGrid(problem.param_grid))
    scoring = "neg_log_loss" if is_classifier(problem.pipeline) else "neg_mean_squared_error"
    as_grids = [{name: [value] for name, value in each.items()} for each in candidates]
    inputs.write_bytes(
        pickle.dumps((problem.pipeline, as_grids, problem.X, problem.y, splits.folds, scoring))
    )
    peer = measure(python(PEER, inputs, scratch / "memory", scratch / "losses.pickle"))
    losses = pickle.loads((scratch / "losses.pickle").read_bytes())
    expected = {
        (key(clone(problem.pipeline).set_params(**clone(each, safe=False))), fold): loss
        for fold, of_fold in enumerate(losses)
        for each, loss in zip(candidates, of_fold, strict=True)
    }

    facts = {"rows": len(problem.y), "configurations": len(candidates)}
    source = problem.pipeline, problem.param_grid
    show(
        f"{case}, API",
        ours,
        peer,
        "GridSearchCV",
        **facts,
        loss_difference=difference(table, source, expected),
    )
    if pipeline_file:
        data, table = scratch / "data.parquet", scratch / "cli.parquet"
        pl.DataFrame(problem.X, orient="row").with_columns(label=problem.y).write_parquet(data)
        command = cli("grid", pipeline_file, data, "--target", "label", "--jobs", 2, "-o", table)
        ours = measure(command, problem.runs, lambda: table.unlink(missing_ok=True))
        worst = difference(table, pipeline_file, expected)
        show(f"{case}, CLI", ours, peer, "GridSearchCV", **facts, loss_difference=worst)


def key(model: Pipeline) -> str:
    """Equal for the same estimators, whether the user or pipequant asked for the calibration."""
    *earlier, last = links(model)
    return digest([*earlier, last.estimator if isinstance(last, CalibratedClassifierCV) else last])


def difference(table: Path, source: Any, expected: dict[tuple[str, int], float]) -> float:
    """The largest difference from the peer's validation losses."""
    pipeline = load_pipeline(source)
    rows = pq.open_table(table).frame().iter_rows(named=True)
    losses = {(key(pipeline.build(row)), row["fold"]): row["loss"] for row in rows}
    worst = float(np.max([abs(losses[each] - loss) for each, loss in expected.items()]))
    if not worst <= TOLERANCE:
        raise RuntimeError(f"A loss differs from scikit-learn's by {worst}.")
    return float(f"{worst:.1e}")


def papers_steps() -> dict[str, list[dict[str, list[Any]]]]:
    """The paper's regular learners after 8 of its transform settings: 240 configurations."""
    isomap = make_pipeline(Isomap(eigen_solver="dense"), preprocessing.StandardScaler())
    return {
        "scale": [option(preprocessing.StandardScaler())],
        "transform": [
            option(decomposition.PCA(0.95), whiten=[True, False]),
            option(isomap, isomap__n_neighbors=[3, 5], isomap__n_components=[2, 3, 4]),
        ],
        "learner": [
            option(
                ensemble.RandomForestClassifier(),
                n_estimators=[8, 81, 154, 227, 300],
                max_features=[0.3, 0.5, 0.7],
            ),
            option(
                CalibratedClassifierCV(svm.SVC(), ensemble=False),
                estimator__C=[0.1, 25.075, 50.05, 75.025, 100.0],
                estimator__gamma=[0.3, 0.5, 0.7],
            ),
        ],
    }


def paper(scratch: Path) -> None:
    """Thirty features of cell nuclei in 569 micrographs."""
    tables = (shipped("data") / "paper.toml").read_text().split("\n\n")
    kept = [each for each in tables if re.search(r"\[(transform|learner)\.", each) and "naive" not in each]
    text = "\n\n".join(['[scale.standard]\nuse = "sklearn.preprocessing.StandardScaler"', *kept])
    (scratch / "paper.toml").write_text(text.replace("[3, 4, 5, 6, 7]", "[3, 5]"))
    X, y = datasets.load_breast_cancer(return_X_y=True)
    compare("paper", Problem(papers_steps(), X, y, runs=3), scratch, scratch / "paper.toml")


def ten_classes(scratch: Path) -> None:
    X, y = datasets.load_digits(return_X_y=True)
    compare("ten classes", Problem(papers_steps(), X[:600], y[:600], cv=3), scratch)


def ten_times_the_rows(scratch: Path) -> None:
    """The first case's rows ten times over, with noise. Two folds and half the grid keep it short."""
    X, y = datasets.load_breast_cancer(return_X_y=True)
    X = np.tile(X, (10, 1)) + np.random.default_rng(0).normal(
        0, 0.3 * X.std(axis=0), (10 * len(X), X.shape[1])
    )
    steps = papers_steps()
    steps["transform"][1] |= {"isomap__n_neighbors": [5], "isomap__n_components": [2, 3]}
    compare("ten times the rows", Problem(steps, X, np.tile(y, 10), cv=2), scratch)


def regression(scratch: Path) -> None:
    steps = {
        "scale": [option(preprocessing.StandardScaler()), option(preprocessing.MinMaxScaler())],
        "reduce": [option(decomposition.PCA(), n_components=[5, 8])],
        "learner": [
            option(
                ensemble.RandomForestRegressor(), n_estimators=[25, 50, 100, 200], max_features=[0.3, 0.6]
            ),
            option(ensemble.GradientBoostingRegressor(), n_estimators=[25, 50, 100, 200], max_depth=[2, 3]),
            option(svm.SVR(), C=[1.0, 10.0, 100.0], gamma=[0.1, 0.5]),
            option(linear_model.Ridge(), alpha=[0.1, 1.0, 10.0]),
        ],
    }
    compare("regression", Problem(steps, *datasets.load_diabetes(return_X_y=True)), scratch)


def sparse_text(scratch: Path) -> None:
    """Documents of 60 words, drawn from four topics that tilt a Zipf distribution."""
    generator = np.random.default_rng(0)
    topics = generator.lognormal(0, 0.5, (4, 5000)) / np.arange(1, 5001)
    y = generator.integers(0, 4, 1500)
    words = [generator.choice(5000, 60, p=topics[each] / topics[each].sum()) for each in y]
    X = np.array([" ".join(f"w{word}" for word in each) for each in words], dtype=object)
    steps = {
        "words": [option(TfidfVectorizer(), ngram_range=[(1, 1), (1, 2)], min_df=[2])],
        "select": [option(SelectKBest(chi2), k=[300, 1500])],
        "learner": [
            option(naive_bayes.MultinomialNB(), alpha=[0.01, 0.1, 0.5, 1.0]),
            option(linear_model.LogisticRegression(), C=[0.1, 1.0, 10.0]),
            option(CalibratedClassifierCV(svm.LinearSVC(), ensemble=False), estimator__C=[0.1, 1.0]),
        ],
    }
    compare("sparse text", Problem(steps, X, y), scratch)


def no_shortcut(scratch: Path) -> None:
    """One step, so there is no prefix to share either."""
    X, y = datasets.load_digits(return_X_y=True)
    learners = [
        option(linear_model.LogisticRegression(), C=[0.001, 0.01, 0.1, 1.0, 10.0]),
        option(DecisionTreeClassifier(), max_depth=[3, 5, 8, 12, None], min_samples_leaf=[1, 3, 10, 30]),
        option(LinearDiscriminantAnalysis(solver="lsqr"), shrinkage=[0.01, 0.1, 0.5]),
        option(ensemble.AdaBoostClassifier(), learning_rate=[0.1, 0.3, 1.0]),
    ]
    compare("no shortcut", Problem({"learner": learners}, X / 16, y), scratch)


CASES: dict[str, Callable[[Path], None]] = {
    each.__name__: each
    for each in (paper, ten_classes, regression, sparse_text, no_shortcut, ten_times_the_rows)
}

if __name__ == "__main__":
    run_cases(CASES)
