"""`estimate` and `search`: accuracy beside the paper's random search, and timings.

SEEDS in the environment sets the seeds per table (default 5). The cases that read PIPEQUANT_SHARED print
nothing without it.
"""

import json
import logging
import os
from collections.abc import Callable
from pathlib import Path

import polars as pl

import pipequant as pq
from benchmarks.harness import cli, measure, python, run_cases, show
from pipequant.analysis.contribution import COMPONENT
from pipequant.table.table import Table

PATH = "haralick/isomap/random_forest"
NAIVE = {"extraction": "inception_v3", "transform": "none", "learner": "nearest_neighbor"}
KEY = ["dataset", *COMPONENT]
SEEDS = int(os.environ.get("SEEDS", "5"))
SHARED = os.environ.get("PIPEQUANT_SHARED")
TABLES = sorted((Path(__file__).parents[1] / "tables").glob("*-cells-*.parquet"))


def estimates(table: Table, path: str | None, budgets: tuple[int, ...], seeds: int) -> pl.DataFrame:
    return pl.concat(
        pq.estimate(table, path=path, budget=budget, seed=seed).with_columns(budget=budget)
        for budget in budgets
        for seed in range(seeds)
    )


def accuracy(
    name: str, table: Table, path: str | None = None, budgets: tuple[int, ...] = (50, 100), seeds: int = SEEDS
) -> None:
    """Mean absolute error against the grid's ECs, beside that of four times (on a path, twice) the trials."""
    grid = pq.ec(table, level=None if path else "step", path=path, uncertainty=False).select(*KEY, grid="ec")
    missed = (pl.col("ec") - pl.col("grid")).abs().mean()
    trials = budgets[-1] * (2 if path else 4)
    runs = pq.replay(table, "random", path=path, runs=200, budget=trials, patience=0, jobs=1)
    random = pq.ec(runs, uncertainty=False).join(grid, on=KEY, nulls_equal=True).select(missed).item()
    row = {
        "case": f"accuracy {name} {path or 'steps'}",
        "mean_ec": grid["grid"].mean(),
        f"random_{trials}": random,
    }
    found = estimates(table, path, budgets, seeds).join(grid, on=KEY, nulls_equal=True)
    for budget in budgets:
        error, share = found.filter(budget=budget).select(missed, covered("ec")).row(0)
        row |= {f"estimate_{budget}": error, f"ratio_{budget}": error / random, f"covered_{budget}": share}
    report(row)


def covered(name: str) -> pl.Expr:
    return pl.col("grid").is_between(pl.col(f"{name}_low") - 1e-12, pl.col(f"{name}_high") + 1e-12).mean()


def report(row: dict[str, object]) -> None:
    rounded = {name: float(f"{each:.3g}") if isinstance(each, float) else each for name, each in row.items()}
    print(json.dumps(rounded), flush=True)


def shipped(_: Path) -> None:
    for file in TABLES:
        for path in (None, PATH):
            accuracy(file.stem, pq.open_table(file), path)


def suite(_: Path) -> None:
    """The steps' ECs on each half of the tabular datasets, beside 400 random trials and beside as many as ours."""
    tables = [pq.open_table(f"suite-{task}") for task in ("classification", "regression")]
    for half, first in (("tuning", 0), ("held out", 1)):
        if os.environ.get("HALF", half) != half:
            continue
        rows = pl.concat(_errors(pq.open_table(each, dataset=each.datasets[first::2])) for each in tables)
        errors = rows.pivot("method", index="dataset", values="error", aggregate_function="mean")
        for method, own in rows.group_by("method", maintain_order=True):
            ratios = errors[method[0]] / errors["random 400"]
            row = {"case": f"accuracy on the suite, {half}: {method[0]}", "median_ratio": ratios.median()}
            row |= {"datasets_at_most_1": (ratios <= 1).sum(), "covered": own["covered"].mean()}
            report(
                row
                | {
                    "relative_error": own.group_by("dataset")
                    .agg(share=pl.sum("error") / pl.sum("grid"))["share"]
                    .median()
                }
            )


def _errors(table: Table) -> pl.DataFrame:
    found = estimates(table, None, (50, 100), SEEDS).with_columns(method=pl.format("estimate {}", "budget"))
    for trials in (50, 100, 200, 400):
        runs = pq.replay(table, "random", runs=50, budget=trials, patience=0, jobs=1)
        random = pq.ec(runs, uncertainty=False).with_columns(method=pl.lit(f"random {trials}"))
        found = pl.concat([found, random.select(*KEY, "ec", "method")], how="diagonal")
    grid = pq.ec(table, level="step", uncertainty=False).select(*KEY, grid="ec")
    return found.join(grid, on=KEY, nulls_equal=True, maintain_order="left").select(
        "dataset",
        "method",
        "grid",
        error=(pl.col("ec") - pl.col("grid")).abs(),
        covered=pl.col("grid").is_between(pl.col("ec_low") - 1e-12, pl.col("ec_high") + 1e-12),
    )


def development(_: Path) -> None:
    for file in sorted(Path(SHARED, "tables").glob("prototype-*.parquet")) if SHARED else ():
        for path in (None, PATH):
            accuracy(file.stem, pq.open_table(file, naive=NAIVE), path)


def other_fields(_: Path) -> None:
    if SHARED:
        folder = Path(SHARED, "tables")
        accuracy("nas-bench-macro", pq.open_table(folder / "nas-bench-macro.parquet"))
        yields = pq.import_results(folder / "direct-arylation.csv", metric="yield", maximize=True)
        accuracy("direct-arylation", yields)
        oboe = pq.open_table(folder / "oboe.parquet")
        accuracy("oboe", pq.open_table(oboe, dataset=oboe.datasets[::14]), budgets=(25, 50), seeds=1)


def stopping_and_propagation(_: Path) -> None:
    """On the shipped tables' steps, with a quarter of the seeds. The last step has nothing to propagate."""
    runs = [(pq.open_table(file), seed) for file in TABLES for seed in range(max(1, SEEDS // 4))]
    for name, options in (("ec", {"precision": 0.01}), ("e_propagation", {"propagation": True})):
        rows = pl.concat(
            pq.estimate(table, seed=seed, **options).join(
                pq.propagation(table, level="step", uncertainty=False).select(
                    *KEY, grid="delta_e1" if name == "ec" else name
                ),
                on=KEY,
                nulls_equal=True,
            )
            for table, seed in runs
        ).filter((pl.col("step") != "learner") | (name == "ec"))
        summary = rows.select(
            evaluations=pl.col("evaluations").median(),
            most_evaluations=pl.col("evaluations").max(),
            mean_size=pl.col("grid").abs().mean(),
            error=(pl.col(name) - pl.col("grid")).abs().mean(),
            covered=covered(name),
        )
        report({"case": f"accuracy of {name} with {options}", **summary.row(0, named=True)})


PIPELINE = """
[scale.standard]
use = "sklearn.preprocessing.StandardScaler"
[learner.logistic]
use = "sklearn.linear_model.LogisticRegression"
C = { low = 0.001, high = 100.0, log = true }
"""
OURS = """
import sys, pandas, pipequant as pq
X = pandas.read_csv(sys.argv[2])
pq.search(sys.argv[1], X, target="target", budget=int(sys.argv[3]), patience=0)
"""
PEER = """
import sys, pandas
from scipy.stats import loguniform
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RandomizedSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
X = pandas.read_csv(sys.argv[1])
X, _ = train_test_split(X, test_size=0.2, stratify=X["target"], random_state=0)
y = X.pop("target")
RandomizedSearchCV(
    make_pipeline(StandardScaler(), LogisticRegression()), {"logisticregression__C": loguniform(0.001, 100)},
    n_iter=int(sys.argv[2]), scoring=["neg_log_loss", "accuracy"], return_train_score=True, refit=False,
).fit(X, y)
"""


def live(scratch: Path) -> None:
    """Fits of a few milliseconds, so that bookkeeping shows. On those the peer is fastest in one process."""
    from sklearn.datasets import load_breast_cancer

    pipeline, data, out = scratch / "pipeline.toml", scratch / "data.csv", scratch / "out.parquet"
    pipeline.write_text(PIPELINE)
    load_breast_cancer(as_frame=True).frame.to_csv(data, index=False)
    for budget in (30, 300):
        peer = measure(python(PEER, data, budget))
        words = ("--target", "target", "--budget", budget, "--patience", 0, "--force", "-o", out)
        show(
            f"search CLI, {budget} trials",
            measure(cli("search", pipeline, data, *words)),
            peer,
            "RandomizedSearchCV",
        )
        show(
            f"search API, {budget} trials",
            measure(python(OURS, pipeline, data, budget)),
            peer,
            "RandomizedSearchCV",
        )


def white_cells(scratch: Path) -> None:
    """`estimate` beside the paper's grid, with the features cached. It takes ten minutes.

    It needs the extra `cnn`, and the images in PIPEQUANT_SHARED.
    """
    if not SHARED:
        return
    images, out = Path(SHARED, "images", "white_cells_tecom"), scratch / "grid.parquet"
    pq.search("paper", images, budget=40, propagation=True)  # fills the cache of features
    grid = measure(cli("grid", "paper", images, "-o", out))
    truth = pq.ec(out, level="step", uncertainty=False)["ec"]
    for words in ((), ("--propagation",)):
        part = scratch / f"part{len(words)}.parquet"
        ours = measure(cli("estimate", "paper", images, *words, "-o", part))
        found = pq.estimate("paper", images, propagation=bool(words), out=part)  # resumed, so the same
        error = round((found["ec"] - truth).abs().mean(), 5)
        show(" ".join(["estimate of the white cells", *words]), ours, grid, "the whole grid", ec_error=error)


def busy_workers(scratch: Path) -> None:
    """Trials that sleep for a quarter of a second, on eight workers and on one."""
    code = (
        "import sys, time, pipequant as pq; space = {'a': list(range(20)), 'b': list(range(20))}; "
        "pq.search(space, objective=lambda a, b: time.sleep(0.25) or (a - 7) ** 2 + b, "
        "searcher=sys.argv[1], budget=48, jobs=int(sys.argv[2]))"
    )
    for searcher in ("random", "tpe"):
        many, one = (measure(python(code, searcher, jobs)) for jobs in (8, 1))
        show(f"search with {searcher}, 48 trials on 8 workers", many, one, "1 worker")


CASES: dict[str, Callable[[Path], None]] = {
    "live": live,
    "busy_workers": busy_workers,
    "white_cells": white_cells,
    "suite": suite,
    "shipped": shipped,
    "stopping_and_propagation": stopping_and_propagation,
    "development": development,
    "other_fields": other_fields,
}

if __name__ == "__main__":
    logging.getLogger("pipequant").setLevel(logging.WARNING)
    run_cases(CASES)
