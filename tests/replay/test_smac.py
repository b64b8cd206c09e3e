"""The quick SMAC against the stock facade, which repeats itself only under a fixed PYTHONHASHSEED."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from zlib import crc32

import numpy as np
import pytest
from replay_kit import REGULAR

from pipequant.searching.runner import run_search
from pipequant.searching.searcher import Task
from pipequant.searching.smac_searcher import SmacSearcher, configuration_space, initial_size
from pipequant.space import Algorithm, Hyperparameter, Range, Space, Step

WIDE = Step(
    "tune", (Algorithm("knobs", (Hyperparameter("a", tuple(range(7))), Hyperparameter("b", (1.5, 2.5)))),)
)
RANGED = Step(
    "tune", (Algorithm("on", (Hyperparameter("rate", range=Range(0.01, 1, log=True)),)), Algorithm("off"))
)
TASKS = {
    "cash": Task(Space((*REGULAR.steps, WIDE)), 34, seed=3, patience=50),
    "hpo": Task(Space((*REGULAR.on_path("pca/svm").steps, WIDE)), 20, seed=2**31),
    "range": Task(Space((*REGULAR.steps, RANGED)), 10, seed=5),
}


def searched(task, values):
    """The values that SMAC chooses, as text."""
    return [str(values.get(name, "")) for name in configuration_space(task.space) if name in values]


def error(chosen):
    return 1 + sum(crc32(each.encode()) % 7 for each in chosen) / 10


def ours(task):
    trials = run_search(SmacSearcher(task), lambda each, folds: (error(searched(task, each)), None))
    return [searched(task, trial.configuration) for trial in trials]


def stock(task):
    from smac import HyperparameterOptimizationFacade, Scenario
    from smac.runhistory import TrialValue

    space, asked = configuration_space(task.space), []
    with tempfile.TemporaryDirectory() as folder:
        scenario = Scenario(
            space, output_directory=Path(folder), deterministic=True, n_trials=task.budget, seed=task.seed
        )
        design = HyperparameterOptimizationFacade.get_initial_design(
            scenario, n_configs=initial_size(task, len(space))
        )
        facade = HyperparameterOptimizationFacade(scenario, initial_design=design, logging_level=False)
        for _ in range(task.budget):
            trial = facade.ask()
            asked.append(searched(task, dict(trial.config)))
            facade.tell(trial, TrialValue(error(asked[-1])))
    return asked


def in_new_process(function, hash_seed):
    variables = {**os.environ, "PYTHONHASHSEED": hash_seed, "PYTHONPATH": str(Path(__file__).parents[1])}
    variables["LOKY_MAX_CPU_COUNT"] = "1"  # the stock forest spends most of its time waiting for threads
    done = subprocess.run(
        [sys.executable, __file__, function], env=variables, capture_output=True, check=True
    )
    return json.loads(done.stdout)


def test_the_trials_are_those_of_stock_smac_in_any_process():
    expected = in_new_process("stock", "0")
    assert {name: len(each) for name, each in expected.items()} == {"cash": 34, "hpo": 20, "range": 10}
    assert {name: ours(task) for name, task in TASKS.items()} == expected
    assert in_new_process("ours", "12345") == expected


@pytest.mark.parametrize("name", ["cash", "hpo"])
def test_vectors_are_drawn_as_configspace_draws_them(name):
    from pipequant.searching.smac_speedups import quick_space

    plain, quick = configuration_space(TASKS[name].space), quick_space(configuration_space(TASKS[name].space))
    plain.seed(4), quick.seed(4)
    expected = [each.get_array() for each in plain.sample_configuration(503)]
    np.testing.assert_array_equal(quick.sample_vectors(503), expected)
    assert plain.random.rand() == quick.random.rand()


def test_the_model_takes_part_well_before_patience_runs_out():
    assert initial_size(Task(REGULAR, 2550, patience=50), 11) == 10
    assert initial_size(Task(REGULAR, 100), 11) == 25


def test_nothing_is_left_on_disk_or_printed(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    ours(TASKS["hpo"])
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


if __name__ == "__main__":
    print(json.dumps({name: globals()[sys.argv[1]](task) for name, task in TASKS.items()}))
