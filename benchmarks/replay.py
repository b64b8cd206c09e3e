"""Replay on the paper's table, beside Optuna's `RandomSampler` and stock SMAC3, and ASHA
beside Optuna's pruner and, if SYNE_TUNE_PYTHON names an interpreter that has it, Syne Tune's simulator.

A peer makes a few runs, one after another, on the same look-up. `speedup` compares the time per run: ours with
start-up and writing, the peer's without either.
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

import pipequant as pq
from benchmarks.harness import Timing, cli, measure, run_cases, show
from pipequant.space import Configuration, Space

TABLE = "white-cells-tecom"
Error = Callable[[Configuration], float]


def _optuna(space: Space, error: Error, seed: int) -> None:
    import optuna

    def objective(trial: optuna.Trial) -> float:
        configuration: Configuration = {}
        for step, algorithms in choices.items():
            name = configuration[step] = trial.suggest_categorical(step, list(algorithms))
            for column, each in algorithms[name].items():
                configuration[column] = trial.suggest_categorical(column, each.values)
        return error(configuration)

    choices = {step.name: {each.name: step.columns(each) for each in step.algorithms} for step in space.steps}
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    optuna.create_study(sampler=optuna.samplers.RandomSampler(seed)).optimize(objective, n_trials=200)


def _smac(space: Space, error: Error, seed: int) -> None:
    from smac import HyperparameterOptimizationFacade, Scenario
    from smac.runhistory import TrialValue

    from pipequant.searching.smac_searcher import configuration_space

    with tempfile.TemporaryDirectory() as folder:
        scenario = Scenario(
            configuration_space(space),
            output_directory=Path(folder),
            deterministic=True,
            n_trials=100,
            seed=seed,
        )
        facade = HyperparameterOptimizationFacade(scenario, logging_level=False)
        for _ in range(100):
            trial = facade.ask()
            facade.tell(trial, TrialValue(error(dict(trial.config))), save=False)


def _time_peer(name: str, runs: int) -> None:
    """Print the wall and CPU seconds of one run."""
    __import__(name)
    table = pq.open_table(TABLE)
    space, columns = table.space.regular(), table.space.columns
    errors = {
        row[:-1]: row[-1] for row in table.errors().drop_nulls("error").select(*columns, "error").rows()
    }
    worst = max(errors.values())
    wall, cpu = time.perf_counter(), time.process_time()
    for seed in range(runs):
        {"optuna": _optuna, "smac": _smac}[name](
            space, lambda each: errors.get(tuple(map(each.get, columns)), worst), seed
        )
    print((time.perf_counter() - wall) / runs, (time.process_time() - cpu) / runs)


def _peer(name: str, timed: int) -> Callable[[int], Timing]:
    """The peer's time for any number of runs, from `timed` of them."""
    code = f"from benchmarks.replay import _time_peer; _time_peer({name!r}, {timed})"
    wall, cpu = map(
        float, subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.split()
    )
    return lambda runs: Timing(wall * runs, cpu * runs, 0)


def _replay(searcher: str, runs: int, budget: int, out: Path) -> tuple:
    words = ("--searcher", searcher, "--runs", runs, "--budget", budget, "--patience", 0, "-o", out)
    return tuple(cli("replay", TABLE, *words))


def random_search(scratch: Path) -> None:
    peer, out = _peer("optuna", 60), scratch / "runs.parquet"
    for runs in (2_000, 20_000):
        ours = measure(_replay("random", runs, 200, out), runs=3)
        show(f"replay random, {runs} runs of 200, CLI", ours, peer(runs), "RandomSampler")
        ec = measure(cli("ec", out, "--format", "csv"))
        show(f"step ECs of {runs} runs, CLI", ec, times_the_replay=round(ec.wall / ours.wall, 2))


def smac(scratch: Path) -> None:
    peer = _peer("smac", 1)
    ours = measure(_replay("smac", 32, 100, scratch / "runs.parquet"))
    show("replay smac, 32 runs of 100, CLI", ours, peer(32), "stock SMAC3")


def _optuna_asha(losses: np.ndarray, epochs: int) -> None:
    import optuna

    def objective(trial: optuna.Trial) -> float:
        curve = losses[tuple(trial.suggest_int(name, 0, len(losses) - 1) for name in "ab")]
        for epoch, loss in enumerate(curve, 1):
            if next(spent) >= epochs:
                trial.study.stop()
            trial.report(loss, epoch)
            if trial.should_prune():
                raise optuna.TrialPruned
        return curve[-1]

    spent, pruner = itertools.count(1), optuna.pruners.SuccessiveHalvingPruner(1, reduction_factor=3)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    optuna.create_study(sampler=optuna.samplers.RandomSampler(0), pruner=pruner).optimize(objective)


def asha(scratch: Path) -> None:
    """1,600 drawn curves of 81 epochs. Each run spends the epochs of 20 whole trials, on four workers."""
    rng, runs, budget, epochs = np.random.default_rng(0), 500, 20, 81
    losses = rng.uniform(size=(40, 40, 1)) + rng.uniform(size=(40, 40, epochs)) / np.arange(1, epochs + 1)
    np.save(scratch / "losses.npy", losses)
    a, b, epoch = np.indices(losses.shape).reshape(3, -1)
    rows = pl.DataFrame(
        {"a": a, "b": b, "epoch": epoch + 1, "loss": losses.ravel(), "seconds": 10.0 * (epoch + 1)}
    )
    table = pq.import_results(rows, metric="loss", hyperparameters=["a", "b"], fidelity="epoch")
    table.save(scratch / "curves.parquet")
    words = ("--searcher", "asha", "--runs", runs, "--budget", budget, "--workers", 4, "--jobs", 1)
    ours = measure(cli("replay", scratch / "curves.parquet", *words, "-o", scratch / "runs.parquet"))
    __import__("optuna")
    wall, cpu = time.perf_counter(), time.process_time()
    _optuna_asha(losses, budget * epochs)
    peers = {"Optuna's SuccessiveHalvingPruner": (time.perf_counter() - wall, time.process_time() - cpu)}
    if interpreter := os.environ.get("SYNE_TUNE_PYTHON"):
        script, spent = Path(__file__).with_name("syne_tune_peer.py"), budget * epochs
        command = [interpreter, "-P", script, scratch / "losses.npy", str(spent), "4"]
        environment = os.environ | {"SYNETUNE_FOLDER": str(scratch)}
        printed = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=environment).stdout
        wall, cpu, trained = map(float, printed.split()[-3:])
        peers["Syne Tune's simulator"] = wall * spent / trained, cpu * spent / trained
    for name, (wall, cpu) in peers.items():
        show(f"replay asha, {runs} runs of {budget}, CLI", ours, Timing(wall * runs, cpu * runs, 0), name)


CASES = {"random": random_search, "smac": smac, "asha": asha}

if __name__ == "__main__":
    run_cases(CASES)
