"""The run loop and the workers, with no evaluator behind them."""

import os
from contextlib import closing

import psutil
import pytest

from pipequant.run.batches import run_stage
from pipequant.run.evaluator import Batch, Outcome, Stage
from pipequant.workers.jobs import Job, WorkerLost
from pipequant.workers.local import LocalWorkers
from pipequant.workers.parcels import pack


@pytest.fixture(scope="module")
def workers():
    with LocalWorkers(2) as workers:
        yield workers


def test_a_prefix_runs_once_and_fails_only_its_own_children(workers, tmp_path):
    def child(shared, prefix, configurations, fold):
        for each in configurations:
            yield Outcome(each, {"score": shared + prefix + each["b"]})

    def prefix(shared, configurations, fold):
        with (tmp_path / "calls").open("a") as calls:
            calls.write(str(a := configurations[0]["a"]))
        if a == 2:
            os._exit(0)
        yield [Batch(child, [each], parcels=(pack(10 * a),)) for each in configurations]

    batches = [Batch(prefix, [{"a": a, "b": b} for b in range(3)], divisible=False) for a in (1, 2)]
    outcomes = [each for _, _, each in run_stage(Stage(pack(100), batches), workers)]
    assert sorted(each.columns["score"] for each in outcomes if each.configuration["a"] == 1) == [
        110,
        111,
        112,
    ]
    failures = [each.columns["failure"] for each in outcomes if each.configuration["a"] == 2]
    assert failures == ["WorkerDied: its process ended (exit status 0)"] * 3
    assert sorted((tmp_path / "calls").read_text()) == ["1", "2", "2"]


def test_map_raises_what_the_function_raises_and_the_workers_go_on(workers):
    with pytest.raises(FileNotFoundError):
        list(workers.map(lambda name: open(name), ["no such file"]))  # noqa: SIM115
    with pytest.raises(WorkerLost, match="signal 9"):
        list(workers.map(lambda _: os.kill(os.getpid(), 9), [0]))
    assert sorted(workers.map(lambda base, each: base + each, range(3), pack(10))) == [10, 11, 12]


def test_giving_a_job_up_ends_its_process(workers):
    def endless():
        while True:
            yield os.getpid()

    with closing(workers.run([Job(endless)])) as results:
        _, pid = next(results)
    assert not psutil.pid_exists(pid)
