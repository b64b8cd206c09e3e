"""ASHA in Syne Tune's simulator. It runs in Syne Tune's own environment, and imports nothing of ours.

Arguments: a .npy file of losses by a, b and epoch; the epochs to spend; the workers. It prints the wall and CPU
seconds of the run alone, and the epochs that it trained.
"""

import contextlib
import io
import sys
import time

import numpy as np
import pandas as pd
from syne_tune import StoppingCriterion, Tuner
from syne_tune.backend.simulator_backend.simulator_callback import SimulatorCallback
from syne_tune.blackbox_repository.blackbox_tabular import BlackboxTabular
from syne_tune.blackbox_repository.simulated_tabular_backend import UserBlackboxBackend
from syne_tune.config_space import randint
from syne_tune.optimizer.schedulers.asha import AsynchronousSuccessiveHalving

losses, budget, workers = np.load(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
size, _, epochs = losses.shape
space = {"a": randint(0, size - 1), "b": randint(0, size - 1)}
seconds = np.broadcast_to(10.0 * np.arange(1, epochs + 1), losses.shape)
blackbox = BlackboxTabular(
    pd.DataFrame(list(np.ndindex(size, size)), columns=list(space)),
    space,
    {"epoch": randint(1, epochs)},
    np.stack([losses, seconds], axis=-1).reshape(size * size, 1, epochs, 2),
    np.arange(1, epochs + 1),
    ["loss", "seconds"],
)
wall, cpu = time.perf_counter(), time.process_time()
tuner = Tuner(
    trial_backend=UserBlackboxBackend(blackbox, "seconds", tuner_sleep_time=10.0),
    scheduler=AsynchronousSuccessiveHalving(space, "loss", time_attr="epoch", max_t=epochs, random_seed=0),
    stop_criterion=StoppingCriterion(max_num_evaluations=budget),
    n_workers=workers,
    sleep_time=0,
    callbacks=[SimulatorCallback()],
    save_tuner=False,
)
with contextlib.redirect_stdout(io.StringIO()):
    tuner.run()
print(
    time.perf_counter() - wall, time.process_time() - cpu, tuner.tuning_status.overall_metric_statistics.count
)
