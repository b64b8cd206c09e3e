"""What noise floors and intervals cost beside `--no-uncertainty`, and `importance` beside fANOVA on a surrogate."""

import math
import sys
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

from benchmarks.calibration import PATH, SPACE, Case, Planter
from benchmarks.harness import cli, measure, python, run_cases, show

STEPS = ("extraction", "scaling", "transform", "learner")
NAIVE = [word for step in STEPS for word in ("--naive", f"{step}=plain")]
PAPER = "white-cells-tecom"
PAPER_PATH = "haralick/isomap/random_forest"

# Only a checksum leaves DuckDB, so the peer pays for the GROUP BY and nothing else.
AVERAGE_FOLDS = """
import duckdb, sys
duckdb.execute(
    "SELECT sum(error) FROM (SELECT * EXCLUDE (fold, loss), avg(loss) AS error FROM read_parquet(?) GROUP BY ALL)",
    [sys.argv[1]],
).fetchall()
"""
# Optuna's fANOVA gives main effects only, from a forest fitted to the same configurations.
FANOVA = """
import sys, optuna, polars as pl
optuna.logging.disable_default_handler()
rows = pl.read_parquet(sys.argv[1])
names = [name for name in rows.columns if name != "error"]
choices = {name: optuna.distributions.CategoricalDistribution(rows[name].unique().to_list()) for name in names}
study = optuna.create_study()
study.add_trials(
    optuna.trial.create_trial(value=row.pop("error"), params=row, distributions=choices) for row in rows.to_dicts()
)
optuna.importance.get_param_importances(study, evaluator=optuna.importance.FanovaImportanceEvaluator(seed=0))
"""


def write_grid(file: Path, sizes: tuple[int, ...]) -> Path:
    """Five folds of four steps. Each has `size` settings: a naive algorithm, and three with two hyperparameters."""
    columns, places = ["'synthetic' AS dataset"], ["range % 5 AS fold"]
    for at, (step, size) in enumerate(zip(STEPS, sizes, strict=True)):
        places.append(f"range // {5 * math.prod(sizes[at + 1 :])} % {size} AS {step}_at")
        columns.append(f"if({step}_at = 0, 'plain', 'algorithm' || ({step}_at % 3)) AS {step}")
        for algorithm in range(3):
            chosen = f"{step}_at > 0 AND {step}_at % 3 = {algorithm}"
            columns.append(f"if({chosen}, {step}_at // 12, NULL) AS {step}__algorithm{algorithm}__size")
            columns.append(
                f"if({chosen}, ({step}_at // 3 % 4 / 4)::DOUBLE, NULL) AS {step}__algorithm{algorithm}__rate"
            )
    duckdb.execute("SET enable_progress_bar = false")
    duckdb.sql(
        f"SELECT {', '.join(columns)}, fold, hash(hash(range)) / 2 ** 64 AS loss "
        f"FROM (SELECT range, {', '.join(places)} FROM range({5 * math.prod(sizes)}))"
    ).write_parquet(str(file))
    return file


def _beside_plain(case: str, *words: str | Path, runs: int = 1) -> None:
    plain = measure(cli(*words, "--no-uncertainty"), runs)
    ours = measure(cli(*words), runs)
    show(case, ours, plain, "--no-uncertainty", times_as_long=round(ours.wall / plain.wall, 2))


def paper(scratch: Path) -> None:
    for command in ("ec", "propagation"):
        _beside_plain(f"{command}, paper's table", command, PAPER, runs=3)


def large(scratch: Path) -> None:
    """Pure noise is the dearest case, as every configuration could be its choice's best."""
    for rows, sizes in (("1 million", (25, 13, 25, 25)), ("10 million", (37, 37, 37, 40))):
        file = write_grid(scratch / "grid.parquet", sizes)
        _beside_plain(f"ec, {rows} rows", "ec", file, *NAIVE)
        _beside_plain(f"choices, {rows} rows", "choices", file, *NAIVE)
        show(f"DuckDB's own mean over the folds, {rows} rows", measure(python(AVERAGE_FOLDS, file)))


def hundred_million(scratch: Path) -> None:
    """Takes minutes, and runs only when it is named."""
    file = write_grid(scratch / "grid.parquet", (73, 61, 61, 74))
    _beside_plain("ec, 100 million rows", "ec", file, *NAIVE)


def examples(scratch: Path) -> None:
    """Right or wrong on each of 10,000 examples, for 288 configurations."""
    first, second, size, fold = np.indices((6, 6, 8, 10_000)).reshape(4, -1)
    wrong = np.random.default_rng(0).random(len(fold)) < 0.3 + 0.01 * first + 0.003 * size
    columns = {"retriever": first.astype(str), "reranker": second.astype(str), "reader": "model"}
    facts = {"reader__model__size": size, "fold": fold, "kind": fold % 4, "loss": wrong.astype(float)}
    pl.DataFrame(columns | facts).write_parquet(scratch / "examples.parquet")
    _beside_plain("ec, 10,000 examples", "ec", scratch / "examples.parquet", runs=3)
    _beside_plain("ec in 4 slices, 10,000 examples", "ec", scratch / "examples.parquet", "--by=kind")


def many_datasets(scratch: Path) -> None:
    planter = Planter(SPACE.searched(PATH), Case(), 0)
    for count in (30, 300):
        scores = [planter.landscape(4, steps=3)[:, None] + planter.noise() for _ in range(count)]
        planter.table(scores).write_parquet(scratch / "many.parquet")
        _beside_plain(f"ec, {count} datasets", "ec", scratch / "many.parquet")


def many_paths(scratch: Path) -> None:
    *choices, folds = np.indices((3,) * 9).reshape(9, -1)
    loss = np.dot(range(8), choices) + np.random.default_rng(0).standard_normal(len(folds))
    steps = {f"layer{at}": each.astype(str) for at, each in enumerate(choices)}
    pl.DataFrame(steps | {"fold": folds, "loss": loss}).write_parquet(scratch / "paths.parquet")
    _beside_plain("ec, 6,561 paths", "ec", scratch / "paths.parquet", runs=3)
    show("importance, 6,561 paths", measure(cli("importance", scratch / "paths.parquet"), runs=3))


def importance(scratch: Path) -> None:
    import pipequant as pq

    table = pq.open_table(PAPER)
    space = table.space.searched(PAPER_PATH)
    on_path = table.errors().filter(**dict(zip(space.step_names, PAPER_PATH.split("/"), strict=True)))
    on_path.select(*space.hyperparameters, "error").drop_nulls().write_parquet(scratch / "path.parquet")
    peer = measure(python(FANOVA, scratch / "path.parquet"))
    ours = measure(cli("importance", PAPER, "--path", PAPER_PATH), runs=3)
    show("importance, 900 configurations", ours, peer, "Optuna's fANOVA")


CASES = {case.__name__: case for case in (paper, large, examples, many_datasets, many_paths, importance)}

if __name__ == "__main__":
    run_cases(CASES | {"hundred_million": hundred_million} if sys.argv[1:] else CASES)
