"""A real `dask scheduler` and two `dask worker` processes on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from distributed import Client
from running_kit import Project, agrees_with_predictions, scores, wait_for, write_images

import pipequant as pq
from pipequant.workers import cluster as cluster_module
from pipequant.workers.jobs import Job


@pytest.fixture
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    file = folder / "scheduler.json"
    environment = os.environ | {
        "PIPEQUANT_CACHE": str(folder / "cache"),
        "PYTHONPATH": str(Path(pq.__file__).parents[1]),
    }

    def dask(*words):
        command = [sys.executable, "-m", "dask", *words, "--scheduler-file", file, "--host", "127.0.0.1"]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        return subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL)

    processes = [dask("scheduler", "--port", "0")]
    processes += [dask("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
    try:
        wait_for(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield SimpleNamespace(address=address, client=client, workers=processes[1:])
    finally:
        for each in processes:
            each.kill()
            each.wait()


def test_a_cluster_gives_the_local_scores_whatever_happens_to_its_workers(
    cluster, tmp_path, cli, monkeypatch
):
    """One test, since the cluster takes longer to start than all of this."""
    check_images_need_no_shared_disk(cluster, tmp_path, monkeypatch)
    project = Project(tmp_path / "project")
    project.define(list(range(1, 25)))
    project.fault("crash-20")
    expected = project.unbroken(jobs=2)
    assert sum(bool(row["failure"]) for row in expected) == 2

    project.fault("hang-2")
    with ThreadPoolExecutor(1) as threads:
        try:
            run = threads.submit(cli, *project.words("--scheduler", cluster.address))
            hanging = wait_for(project.waiting)[0]
            ancestors = {each.pid for each in psutil.Process(hanging).parents()}
            [victim] = [each for each in cluster.workers if each.pid in ancestors]
            victim.kill()
            wait_for(lambda: len(cluster.client.nthreads()) == 1)
        finally:
            (project.control / "hang-2").unlink()
        assert run.result(120).status == 0
    assert scores(project.out) == expected
    assert agrees_with_predictions(pq.open_table(project.out))
    check_giving_up_stops_the_job(cluster, tmp_path / "pid")

    monkeypatch.setattr(cluster_module, "_versions", lambda: {"pipequant": "0.0.0"})
    with pytest.raises(pq.PipequantError, match="Install one version everywhere"):
        project.grid(scheduler=cluster.client, retry=True)


def check_giving_up_stops_the_job(cluster, file):
    """As Ctrl-C does."""

    def endless():
        file.write_text(str(os.getpid()))
        yield time.sleep(600)

    def jobs():
        yield from (Job(endless), None)
        wait_for(lambda: file.exists() and file.read_text())
        raise KeyboardInterrupt

    with cluster_module.ClusterWorkers(cluster.client) as workers, pytest.raises(KeyboardInterrupt):
        list(workers.run(jobs()))
    wait_for(lambda: not psutil.pid_exists(int(file.read_text())))


def check_images_need_no_shared_disk(cluster, folder, monkeypatch):
    """The image files vanish before any worker gets a task."""
    from sklearn.linear_model import LogisticRegression

    images = write_images(folder / "images")
    pipeline = {
        "extract": {"rows": lambda image: image.mean(axis=0)},
        "learn": {"linear": LogisticRegression()},
    }
    run = cluster_module.ClusterWorkers.run

    def run_without_the_files(self, jobs):
        ready = list(iter(jobs.__next__, None))
        if images.exists():
            images.rename(folder / "hidden")
        return run(self, chain(ready, jobs))

    with monkeypatch.context() as patch:
        patch.setenv("PIPEQUANT_CACHE", str(folder / "another cache"))
        expected = scores(pq.grid(pipeline, images, cv=2, jobs=1))
        patch.setenv("PIPEQUANT_CACHE", str(folder / "empty cache"))
        patch.setattr(cluster_module.ClusterWorkers, "run", run_without_the_files)
        assert scores(pq.grid(pipeline, images, cv=2, scheduler=cluster.client)) == expected
    assert all(row["loss"] for row in expected)


def test_an_absent_scheduler_is_named(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        result = cli(*Project(tmp_path).words("--scheduler", f"tcp://127.0.0.1:{unused.getsockname()[1]}"))
    assert result.status == 1 and "No Dask scheduler answers" in result.err
