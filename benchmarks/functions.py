"""The overhead of a pipeline of functions, beside Optuna's `GridSampler` with journal storage,
and what a grid of 480 calls pays when its service fails."""

import json
import logging
import random
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pipequant as pq
from benchmarks.harness import cli, measure, python, run_cases, show

FLAT = """
import sys, pipequant as pq
side = int(sys.argv[1])
pq.grid({"x": range(side), "y": range(side)}, objective=lambda x, y: (x - 3) ** 2 + y, out=sys.argv[2], force=True)
"""
OPTUNA = """
import sys, optuna
from optuna.storages.journal import JournalFileBackend
optuna.logging.set_verbosity(optuna.logging.ERROR)
side = int(sys.argv[1])
study = optuna.create_study(
    sampler=optuna.samplers.GridSampler({"x": range(side), "y": range(side)}),
    storage=optuna.storages.JournalStorage(JournalFileBackend(sys.argv[2])),
)
study.optimize(lambda trial: (trial.suggest_int("x", 0, side) - 3) ** 2 + trial.suggest_int("y", 0, side))
"""
EXAMPLES = """
import sys, numpy as np, pipequant as pq
def judge(x, y):
    return np.random.default_rng([x, y]).random(10_000) + x / 100
pq.grid({"x": range(20), "y": range(10)}, objective=judge, out=sys.argv[1], force=True)
"""
CALLS = """
import sys, pipequant as pq
def step(text, model):
    pq.spend(0.001)
    return f"{text} {model}"
steps = {name: (step, {"model": range(3)}) for name in ("planner", "solver")}
options = dict(per_example=True, concurrency=int(sys.argv[2]), out=sys.argv[3], force=True)
pq.grid(steps, range(int(sys.argv[1])), objective=lambda answer: len(answer), **options)
"""
CALLS_PER_EXAMPLE = 3 + 9 + 9
SERVICE = {"failing": 0.0, "credit": 0}
TRIES, PAID, LUCK = Counter[str](), Counter[str](), random.Random(0)


def ask(text: object, model: int) -> str:
    TRIES[call := f"{text} {model}"] += 1
    if LUCK.random() < SERVICE["failing"]:
        raise ConnectionError("server error")
    if PAID.total() >= SERVICE["credit"]:
        raise PermissionError("out of credit")
    PAID[call] += 1
    time.sleep(0.02)
    return call


def paid(folder: Path) -> None:
    """Three planners and three solvers on 40 questions."""
    logging.getLogger("pipequant").setLevel(logging.ERROR)
    steps = {name: (ask, {"model": range(3)}) for name in ("planner", "solver")}
    for case, table, questions, failing, credit in (
        ("2% of the calls fail", "a", 40, 0.02, 1000),
        ("20 more questions", "a", 60, 0, 1000),
        ("out of credit after 200 calls", "b", 40, 0, 200),
        ("the same call with credit", "b", 40, 0, 1000),
    ):
        SERVICE.update(failing=failing, credit=credit)
        TRIES.clear()
        PAID.clear()
        out = folder / f"{table}.parquet"
        with suppress(pq.PipequantError):
            pq.grid(steps, range(questions), objective=len, per_example=True, concurrency=8, out=out)
        rows = pq.open_table(out).frame()["loss"].count()
        print(json.dumps({"case": case, "paid": PAID.total(), "tries": TRIES.total(), "scored rows": rows}))


def calls(folder: Path) -> None:
    """Of functions that do nothing, so that all the time is overhead."""
    for count, concurrency in ((100_000, 1), (100_000, 50), (1_000_000, 50)):
        timing = measure(python(CALLS, count // CALLS_PER_EXAMPLE, concurrency, folder / f"{count}.parquet"))
        show(
            f"{count:,} calls, {concurrency} at once",
            timing,
            cpu_ms_per_call=round(1000 * timing.cpu / count, 3),
        )


def flat(folder: Path) -> None:
    ours = {side: measure(python(FLAT, side, folder / f"{side}.parquet"), runs=3) for side in (45, 141)}
    show("2,025 configurations", ours[45], measure(python(OPTUNA, 45, folder / "journal")), "Optuna")
    each = (ours[141].wall - ours[45].wall) / (141**2 - 45**2)
    show("19,881 configurations", ours[141], ms_per_further_configuration=round(1000 * each, 3))


def examples(folder: Path) -> None:
    show("200 configurations × 10,000 examples", measure(python(EXAMPLES, folder / "t.parquet")))
    show("ec of that, with intervals", measure(cli("ec", folder / "t.parquet")))


if __name__ == "__main__":
    run_cases({"flat": flat, "examples": examples, "calls": calls, "paid": paid})
