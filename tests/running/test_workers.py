"""Local workers: what goes wrong in one stays there, and where they come from changes no score."""

import functools
import importlib
import os
import subprocess
import sys
import threading

import numpy as np
import polars as pl
import pytest
from running_kit import Project, scores, write_images
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

import pipequant as pq
from pipequant.workers import starting


def failures(table):
    failed = table.frame().filter(pl.col("failure").is_not_null())
    assert failed["loss"].null_count() == len(failed)
    return failed.select("learner__probe__level", "failure").rows()


def test_only_the_guilty_configurations_fail_and_they_can_be_retried(tmp_path, cli):
    project = Project(tmp_path)
    project.define(list(range(1, 10)))
    for fault in ("raise-2", "crash-4", "hang-6", "exit-8"):
        project.fault(fault)
    result = cli(*project.words("--timeout", 1, "--jobs", 2))
    assert result.status == 0 and "8 of 18 rows failed" in result.err
    reasons = {2: "learner: RuntimeError", 4: "WorkerDied", 6: "Timeout", 8: "WorkerDied"}
    failed = failures(pq.open_table(project.out))
    assert [level for level, _ in failed] == [2, 2, 4, 4, 6, 6, 8, 8]
    assert all(reasons[level] == reason for level, reason in failed)
    messages = str(pq.open_table(project.out).query("SELECT message FROM failures").rows())
    assert all(
        text in messages for text in ("no luck", "signal 9", "not finished after 1 s", "exit status 3")
    )
    project.mend()
    project.fits()
    assert len(failures(project.grid())) == 8 and project.fits() == []
    assert failures(project.grid(retry=True)) == [] and project.fits() == list("22446688")
    assert scores(project.out) == project.unbroken()


def test_the_command_fails_if_every_row_does(tmp_path, cli):
    project = Project(tmp_path)
    project.define([1])
    project.fault("raise-1")
    result = cli(*project.words("--quiet"))
    assert result.status == 1 and "no luck" in result.err and "Every row failed" in result.err


def test_an_extractor_that_kills_its_worker_fails_alone(tmp_path):
    def crash(image):
        import os

        os._exit(5)

    pipeline = {
        "extract": {"mean": lambda image: [image.mean()], "crash": crash},
        "learn": {"linear": LogisticRegression()},
    }
    rows = pq.grid(pipeline, write_images(tmp_path), cv=2, jobs=2).frame()
    assert rows.filter(extract="mean")["loss"].count() == 2
    assert rows.filter(extract="crash")["failure"].str.ends_with("WorkerDied").to_list() == [True, True]


@pytest.mark.filterwarnings("ignore")
def test_scores_are_the_same_at_any_number_of_jobs_and_without_forking(monkeypatch):
    X, y = make_classification(300, 60, random_state=0)
    learners = {
        "forest": (RandomForestClassifier(), {"n_estimators": [3, 6], "max_features": [0.1, 0.5]}),
        "network": (MLPClassifier(max_iter=3), {"alpha": [0.1, 1.0]}),
        "boosting": HistGradientBoostingClassifier(max_iter=3),
    }
    pipeline = {"noise": {"added": lambda X: X + np.random.normal(size=X.shape)}, "learner": learners}
    expected = scores(pq.grid(pipeline, X, y, cv=2, jobs=1))
    assert all(row["loss"] for row in expected)
    assert scores(pq.grid(pipeline, X, y, cv=2, jobs=3)) == expected
    monkeypatch.setattr(starting, "CAN_FORK", False)
    assert scores(pq.grid(pipeline, X, y, cv=2, jobs=1, timeout=60)) == expected


SCRIPT = """
import polars as pl
from sklearn.datasets import load_iris
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_info
import pipequant as pq

class Mine(HistGradientBoostingClassifier):
    def fit(self, X, y):
        print("noise from an estimator")
        assert {each["num_threads"] for each in threadpool_info()} == {1}
        return super().fit(X, y)

X, y = load_iris(return_X_y=True)
doubled = lambda X: pl.DataFrame(X).lazy().select(pl.all() * 2).collect().to_numpy()
pipeline = {"change": {"doubled": doubled}, "learner": {"mine": Mine(max_iter=2)}}
for _ in range(2):
    print(pq.grid(pipeline, X, y, cv=2, jobs=2).frame()["loss"].drop_nulls().to_list())
    HistGradientBoostingClassifier(max_iter=2).fit(doubled(X), y)  # starts the threads of OpenMP and polars
"""


def test_a_script_with_no_main_guard_runs_before_and_after_threads_have_started(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    (tmp_path / "script.py").write_text(SCRIPT)
    run = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=180
    )
    assert run.returncode == 0, run.stderr
    first, second = run.stdout.splitlines()
    assert first == second and first.count(",") == 1


def test_what_cannot_reach_a_worker_is_named_and_leaves_no_file(tmp_path):
    lock = threading.Lock()
    pipeline = {"change": {"locked": lambda X: lock and X}, "learner": {"linear": LogisticRegression()}}
    with pytest.raises(pq.PipequantError, match="lock"):
        pq.grid(pipeline, *make_classification(40, random_state=0), jobs=2, out=tmp_path / "t.parquet")
    assert not list(tmp_path.glob("*t.parquet*"))


def test_one_job_runs_in_the_calling_process_and_what_it_changes_there_is_no_edit(tmp_path):
    lock, seen = threading.Lock(), []

    def objective(x):
        with lock:
            seen.append(os.getpid())
        return x + np.random.random()

    state = np.random.get_state()[1].copy()
    for values in ([1], [1, 2]):
        table = pq.grid({"x": values}, objective=objective, jobs=1, out=tmp_path / "t.parquet")
    assert len(table) == 2 and set(seen) == {os.getpid()}
    assert (np.random.get_state()[1] == state).all()


MINE = """
import threading
CLIENT = None
class Scale:
    factor = 1
def helper(x):
    return x
def objective(x):
    import late_settings
    return helper(x) * Scale.factor + late_settings.OFFSET + bool(CLIENT)
"""


def test_a_new_worker_sees_the_callers_modules_or_says_why_not(tmp_path, monkeypatch):
    (tmp_path / "late_settings.py").write_text("OFFSET = 0")
    (tmp_path / "edited_later.py").write_text(MINE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(starting, "may_fork", lambda: False)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    mine, settings = importlib.import_module("edited_later"), importlib.import_module("late_settings")

    def loss():
        return pq.grid({"x": [1]}, objective=mine.objective, jobs=1, timeout=60).frame()["loss"].item()

    settings.OFFSET, mine.Scale.factor, mine.helper = 100, 10, functools.cache(lambda x: 2 * x)
    assert loss() == 120
    mine.CLIENT = threading.Lock()
    with pytest.raises(pq.PipequantError, match=r"edited_later\.CLIENT is not what a worker gets"):
        loss()
    mine.CLIENT = None
    (tmp_path / "edited_later.py").write_text(MINE.replace("+ bool", "+ 5 + bool"))
    with pytest.raises(pq.PipequantError, match=r"edited_later\.objective is not what a worker gets"):
        loss()
