"""Every command beside its Python function, on a small input and on one ten times larger.

Each line has the seconds of all four, and the larger's peak memory. The other modules time the peers.
"""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.harness import cli, measure, python, run_cases
from benchmarks.uncertainty import NAIVE, STEPS, write_grid

PAPER = "white-cells-tecom"
BAYES = '[learner.bayes]\nuse = "sklearn.naive_bayes.GaussianNB"\n'
PIPELINE = f"""
[scale.standard]
use = "sklearn.preprocessing.StandardScaler"
[scale.none]
use = "passthrough"
naive = true
[learner.logistic]
use = "sklearn.linear_model.LogisticRegression"
C = [0.001, 0.01, 0.1, 1.0]
{BAYES}var_smoothing = {np.logspace(-4, 1, 16).tolist()}
"""


class Call(NamedTuple):
    name: str
    words: str
    """After `pipequant`."""
    code: str
    """After `pq.`."""


def _write_rows(count: int) -> None:
    """Three classes, a column of ids, and a twentieth of the rows repeated after rounding."""
    from sklearn.datasets import make_classification

    X, y = make_classification(count, 12, n_informative=6, n_classes=3, random_state=0)
    X[-count // 20 :], y[-count // 20 :] = X[: count // 20].round(2), y[: count // 20]
    pl.DataFrame(X).with_columns(id=pl.format("r{}", pl.int_range(count)), label=y).write_csv("data.csv")


def leaks(scale: int) -> Iterator[Call]:
    _write_rows(10_000 * scale)
    Path("bayes.toml").write_text(BAYES)
    yield Call(
        "grid of one fit, with leak checks: 10,000 rows",
        "grid bayes.toml data.csv --target label -o t.parquet --force",
        "grid('bayes.toml', 'data.csv', target='label', out='t.parquet', force=True)",
    )


def predictions(scale: int) -> Iterator[Call]:
    _write_rows(2000 * scale)
    Path("p.toml").write_text(PIPELINE)
    yield Call(
        "grid: 40 configurations, 2,000 rows",
        "grid p.toml data.csv --target label -o t.parquet --force",
        "grid('p.toml', 'data.csv', target='label', out='t.parquet', force=True)",
    )
    for words, code in {
        "ec --metric roc_auc": "ec(metric='roc_auc'",
        "ec --by label": "ec(by='label'",
        "choices": "choices(",
        "compare": "compare(",
        "compare --ensemble": "compare(ensemble=True",
        "compare --examples": "compare(examples=True",
        "predict data.csv data.csv": "predict('data.csv', 'data.csv'",
        "diagnose data.csv": "diagnose('data.csv'",
    }.items():
        command, _, rest = words.partition(" ")
        yield Call(
            f"{words}: the same", f"{command} t.parquet {rest}", code.replace("(", "('t.parquet', ") + ")"
        )


def tabular(scale: int) -> Iterator[Call]:
    _write_rows(1000 * scale)
    pl.read_csv("data.csv").with_columns(pl.col("label") % 2).write_csv("data.csv")
    yield Call(
        "grid tabular: 1,000 rows",
        "grid tabular data.csv --target label -o t.parquet --force",
        "grid('tabular', 'data.csv', target='label', out='t.parquet', force=True)",
    )
    yield Call("its threshold", "compare t.parquet --threshold f1", "compare('t.parquet', threshold='f1')")
    yield Call(
        "search tabular by a race: the same",
        "search tabular data.csv --target label --searcher race -o s.parquet --force",
        "search('tabular', 'data.csv', target='label', searcher='race')",
    )


def tables(scale: int) -> Iterator[Call]:
    write_grid(Path("t.parquet"), (7, 7, 7, 6) if scale == 1 else (12, 12, 12, 12))
    table, naive = f"t.parquet {' '.join(NAIVE)}", f"'t.parquet', naive={dict.fromkeys(STEPS, 'plain')}"
    for name in ("choices", "propagation", "importance", "compare", "diagnose"):
        yield Call(f"{name}: 2,058 configurations", f"{name} {table}", f"{name}({naive})")
    yield Call("report: the same", f"report {table} -o r.html", f"report({naive}, out='r.html')")


def importing(scale: int) -> Iterator[Call]:
    model, prompt, shots, question = np.indices((5, 4, 5, 200 * scale)).reshape(4, -1)
    columns = {"model": model, "prompt": prompt, "question": question}
    texts = pl.DataFrame(columns).select(pl.format(f"{name} {{}}", name).alias(name) for name in columns)
    texts.with_columns(shots=shots, loss=np.random.default_rng(0).random(len(shots))).write_csv("log.csv")
    yield Call(
        "import: a sheet of 20,000 scores",
        "import log.csv --metric loss --fold question --step model --step prompt --step shots -o t.parquet --force",
        "import_results('log.csv', metric='loss', fold='question', steps=['model', 'prompt', 'shots'])",
    )


def functions(scale: int) -> Iterator[Call]:
    Path("mine.py").write_text("def error(x, y):\n    return (x - 3) ** 2 + y\n")
    Path("f.toml").write_text(
        f'objective = "mine.error"\nx = {list(range(20 * scale))}\ny = {list(range(100))}'
    )
    yield Call(
        "grid: 2,000 calls of a function",
        "grid f.toml -o t.parquet --force",
        "grid('f.toml', out='t.parquet', force=True)",
    )
    yield Call(
        "search: 100 trials of it",
        f"search f.toml --searcher evolution --budget {100 * scale} --patience 0 -o s.parquet --force",
        f"search('f.toml', searcher='evolution', budget={100 * scale}, patience=0)",
    )


def per_example(scale: int) -> Iterator[Call]:
    Path("mine.py").write_text(
        "def ask(text, model):\n    return f'{text} {model}'\ndef judge(text):\n    return len(text) % 2\n"
    )
    steps = "".join(f'[{step}.llm]\nuse = "mine.ask"\nmodel = [1, 22, 333]\n' for step in ("plan", "solve"))
    Path("f.toml").write_text(f'objective = "mine.judge"\n{steps}')
    Path("questions.txt").write_text("".join(f"question {number}\n" for number in range(200 * scale)))
    yield Call(
        "grid per example: 4,200 calls",
        "grid f.toml questions.txt --per-example -o t.parquet --force",
        "grid('f.toml', 'questions.txt', per_example=True, out='t.parquet', force=True)",
    )
    yield Call(
        "replay of a race: 10 runs",
        f"replay agent-hotpotqa --searcher race --runs {10 * scale} -o r.parquet",
        f"replay('agent-hotpotqa', 'race', runs={10 * scale})",
    )


def searchers(scale: int) -> Iterator[Call]:
    for searcher, runs in (("random", 2000), ("smac", 1)):
        yield Call(
            f"replay {searcher}: {runs:,} × 100 trials",
            f"replay {PAPER} --searcher {searcher} --runs {runs * scale} --budget 100 --patience 0 -o r.parquet",
            f"replay({PAPER!r}, {searcher!r}, runs={runs * scale}, budget=100, patience=0)",
        )
    yield Call(
        "benchmark of 2 searchers: 5 × 100 trials",
        f"benchmark {PAPER} --searcher random --searcher evolution --runs {5 * scale} --budget 100",
        f"benchmark({PAPER!r}, ['random', 'evolution'], runs={5 * scale}, budget=100)",
    )
    yield Call(
        "estimate on a table: 50 evaluations",
        f"estimate {PAPER} --budget {50 * scale}",
        f"estimate({PAPER!r}, budget={50 * scale})",
    )


def demo(scale: int) -> Iterator[Call]:
    if scale == 1:
        yield Call(
            "report of the paper's table", f"report {PAPER} -o r.html", f"report({PAPER!r}, out='r.html')"
        )
        yield Call("demo", "demo -o first", "demo('second')")


def _timed(calls: Callable[[int], Iterator[Call]], scratch: Path) -> None:
    rows: dict[str, dict[str, object]] = {}
    for scale in (1, 10):
        (scratch / str(scale)).mkdir()
        with chdir(scratch / str(scale)):
            for name, words, code in calls(scale):
                row = rows.setdefault(name, {"case": name})
                for way, command in (
                    ("cli", cli(*words.split())),
                    ("api", python(f"import pipequant as pq; pq.{code}")),
                ):
                    shutil.rmtree(os.environ["PIPEQUANT_CACHE"], ignore_errors=True)
                    timing = measure(command)
                    row[f"{way}_x{scale}"] = round(timing.wall, 1)
                row["peak_mb"] = round(timing.peak_mb)
    for row in rows.values():
        print(json.dumps(row, ensure_ascii=False), flush=True)


if __name__ == "__main__":
    cases = (leaks, predictions, tabular, tables, importing, functions, per_example, searchers, demo)
    run_cases({each.__name__: partial(_timed, each) for each in cases})
