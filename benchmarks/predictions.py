"""What keeping predictions costs a grid, and how long the look-ups take.

`python -m benchmarks.predictions storing`, or `lookups`, which first fills a grid of the paper's size.
"""

from pathlib import Path

from benchmarks.harness import cli, measure, python, run_cases, show

# Learners that take a millisecond or so, beside which the store weighs most.
CHEAP = """
import sys, numpy as np, pipequant as pq
from sklearn import datasets, linear_model, naive_bayes
out, task, rows, count, budget = sys.argv[1:3] + list(map(int, sys.argv[3:]))
values = np.logspace(-6, 0, count).tolist()
if task == "classes":
    X, y = datasets.make_classification(rows, 10, n_informative=5, n_classes=4, random_state=0)
    learner = (naive_bayes.GaussianNB(), {"var_smoothing": values})
else:
    X, y = datasets.make_regression(rows, 10, noise=9, random_state=0)
    learner = (linear_model.Ridge(), {"alpha": values})
pq.grid({"learner": {"cheap": learner}}, X, y, out=out, force=True, predictions=budget)
"""
OWN_METRIC = "def hits(y_true, y_pred):\n    return (y_true == y_pred).mean()\n"


def storing(folder: Path) -> None:
    measure(python(CHEAP, folder / "warm.parquet", "classes", 100, 2, 1000))  # warms the file cache
    for task, rows, count in (("classes", 300, 300), ("classes", 20_000, 30), ("values", 50_000, 60)):
        kept, bare = (
            measure(python(CHEAP, folder / f"{budget}.parquet", task, rows, count, budget))
            for budget in (1000, 0)
        )
        name = f"grid with predictions: {task}, {rows:,} rows, {count} configurations"
        extra = {"extra_wall": kept.wall / bare.wall - 1, "extra_cpu": kept.cpu / bare.cpu - 1}
        show(name, kept, bare, "without", **{key: round(value, 3) for key, value in extra.items()})


def lookups(folder: Path) -> None:
    """On a grid of the paper's size: 3,348 configurations and 5 folds on 299 examples of 4 classes."""
    table = folder / "t.parquet"
    grid = measure(python(CHEAP, table, "classes", 299, 3348, 1000))
    own = f"import sys, pipequant as pq\n{OWN_METRIC}pq.compare(sys.argv[1], metric=hits, maximize=True)"
    for name, command in {
        "ec by ROC AUC": cli("ec", table, "--metric", "roc_auc"),
        "ec by MCC": cli("ec", table, "--metric", "mcc"),
        "ec per class": cli("ec", table, "--by", "label"),
        "leaderboard": cli("compare", table),
        "leaderboard by ROC AUC": cli("compare", table, "--metric", "roc_auc"),
        "leaderboard by a function": python(own, table),
        "leaderboard per class": cli("compare", table, "--by", "label"),
        "A against B": cli("compare", table, "var_smoothing=1", "var_smoothing=1e-6"),
        "two tables": cli("compare", table, "--with", table),
        "ensemble": cli("compare", table, "--ensemble"),
        "suspect labels": cli("compare", table, "--examples"),
    }.items():
        show(name, measure(command), grid, "the grid again")


if __name__ == "__main__":
    run_cases({"storing": storing, "lookups": lookups})
