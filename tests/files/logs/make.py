"""Has each tool write a small log of one planted search: `python make.py [TOOL ...]`, with the tools installed.

The loss is 0.1 for `tree` and 0.3 for `linear`, plus a hundredth of `depth` (tree) or of `alpha` (linear).
FLAML tunes its own learners on iris. Ray's files come from its logger, which needs no cluster.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

HERE = Path(__file__).resolve().parent
GRID = [{"family": "tree", "depth": each} for each in (2, 4, 8)] + [
    {"family": "linear", "alpha": each} for each in (1, 5)
]


def loss(values):
    return (0.1 + values["depth"] / 100) if values["family"] == "tree" else (0.3 + values["alpha"] / 100)


def keras_tuner():
    import keras_tuner as kt

    class Planted(kt.RandomSearch):
        def run_trial(self, trial):
            hp = trial.hyperparameters
            return {"quality": 1 - loss(hp.values)}

    hp = kt.HyperParameters()
    hp.Choice("family", ["tree", "linear"])
    hp.Choice("depth", [2, 4, 8], parent_name="family", parent_values=["tree"])
    hp.Choice("alpha", [1, 5], parent_name="family", parent_values=["linear"])
    objective = kt.Objective("quality", "max")
    Planted(
        hyperparameters=hp, objective=objective, max_trials=5, seed=1, project_name="keras_tuner"
    ).search()
    shutil.copytree("keras_tuner", HERE / "keras_tuner", dirs_exist_ok=True)


def flaml():
    from flaml import AutoML
    from sklearn.datasets import load_iris

    options = {"estimator_list": ["rf", "kneighbor"], "metric": "log_loss", "n_jobs": 1, "n_splits": 2}
    AutoML().fit(*load_iris(return_X_y=True), max_iter=12, log_file_name="a.log", log_type="all", **options)
    shutil.copy("a.log", HERE / "flaml.jsonl")


def hyperopt():
    import numpy as np
    from hyperopt import Trials, fmin, hp, rand

    branches = [
        {"family": "tree", "depth": hp.choice("depth", [2, 4, 8])},
        {"family": "linear", "alpha": hp.choice("alpha", [1, 5])},
    ]
    trials = Trials()
    fmin(
        loss, hp.choice("family", branches), rand.suggest, 20, trials=trials, rstate=np.random.default_rng(0)
    )
    plain = json.dumps(trials.trials, default=lambda each: getattr(each, "item", each.__str__)())
    (HERE / "hyperopt.json").write_text(plain)


def ax():
    from ax.api.client import Client
    from ax.api.configs import ChoiceParameterConfig as Choice

    client = Client(random_seed=0)
    dependents = {"tree": ["depth"], "linear": ["alpha"]}
    client.configure_experiment(
        [
            Choice("family", ["tree", "linear"], "str", is_ordered=False, dependent_parameters=dependents),
            Choice("depth", [2, 4, 8], "int", is_ordered=True),
            Choice("alpha", [1, 5], "int", is_ordered=True),
        ]
    )
    client.configure_optimization("-regret", outcome_constraints=["size <= 7"])
    client.configure_generation_strategy(method="random_search")
    for _ in range(10):
        [(index, values)] = client.get_next_trials(1).items()
        if index == 3:
            client.mark_trial_failed(index)
        else:
            client.complete_trial(index, {"regret": loss(values), "size": float(values.get("depth", 0))})
    client.save_to_json_file(str(HERE / "ax.json"))
    client.summarize().to_csv(HERE / "ax.csv", index=False)


def ray():
    from ray.tune.logger import JsonLoggerCallback

    class Trial(SimpleNamespace):
        __hash__ = object.__hash__

    logger = JsonLoggerCallback()
    for number, values in enumerate(GRID):
        folder = HERE / "ray" / f"train_{number}"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        trial = Trial(local_path=str(folder), config=values, checkpoint=None, init_local_path=lambda: None)
        logger.log_trial_start(trial)
        for step in (1, 2, 3):
            report = {"loss": loss(values) * 3 / step, "training_iteration": step, "done": False}
            report |= {"trial_id": f"t{number}", "date": f"2026-01-01_10-00-0{2 * step}", "config": values}
            logger.log_trial_result(step, trial, report)
        logger.log_trial_end(trial)
        (folder / "params.pkl").unlink()


if __name__ == "__main__":
    tools = {each.__name__: each for each in (keras_tuner, flaml, hyperopt, ax, ray)}
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in sys.argv[1:] or tools:
            tools[name]()
