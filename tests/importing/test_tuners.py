"""Logs that the tools wrote themselves. `tests/files/logs/make.py` has the planted losses."""

import json
import pickle
import shutil
from pathlib import Path

import polars as pl
import pytest
from logs import ec, outline, said
from material import needs

import pipequant as pq

LOGS = Path(__file__).parents[1] / "files" / "logs"


@pytest.mark.parametrize(
    ("log", "options", "maximize"),
    [
        ("keras_tuner", {}, True),
        ("hyperopt.json", {}, False),
        ("ax.json", {}, False),
        (
            "ax.csv",
            {"metric": "regret", "maximize": False, "hyperparameters": ["depth", "alpha"], "steps": "family"},
            False,
        ),
        ("ray", {"metric": "loss"}, False),
    ],
)
def test_the_planted_search(log, options, maximize):
    table = pq.import_results(LOGS / log, **options)
    assert sorted(map(sorted, outline(table)["family"].values())) == [["alpha"], ["depth"]]
    assert table.maximize is maximize
    assert ec(table)["family", None, None] == pytest.approx((0.31 - 0.12) / 2)


def test_ax_leaves_out_what_breaks_a_constraint():
    assert "1 infeasible" in said(pq.import_results(LOGS / "ax.json"))


def test_flaml():
    trials = pl.read_ndjson(LOGS / "flaml.jsonl").drop_nulls("learner")
    best = trials.group_by("learner").agg(pl.col("validation_loss").min())["validation_loss"]
    table = pq.import_results(LOGS / "flaml.jsonl")
    assert outline(table)["learner"]["kneighbor"] == {"n_neighbors"}
    assert ec(table)["learner", None, None] == pytest.approx(best.mean() - best.min())


def test_ray_iterations_are_curves():
    table = pq.import_results(LOGS / "ray", metric="loss", fidelity="training_iteration")
    assert (table.metadata.fidelity, len(table)) == ("training_iteration", 15)
    assert ec(pq.open_table(table, at=1))["family", None, None] == pytest.approx(3 * 0.095)


@pytest.mark.parametrize(("state", "kept"), [(None, 4), ("TERMINATED", 5), ("ERROR", 4)])
def test_a_ray_trial_counts_if_its_retry_succeeded(tmp_path, state, kept):
    folder = shutil.copytree(LOGS / "ray", tmp_path / "ray")
    (folder / "train_0/error.txt").write_text("Failure # 1\n")
    if state:
        trials = [[json.dumps({"trial_id": "t0", "status": state}), "{}"]]
        (folder / "experiment_state-1.json").write_text(json.dumps({"trial_data": trials}))
    assert len(pq.import_results(folder, metric="loss")) == kept


def test_a_pickle_is_loaded_on_request(tmp_path):
    (tmp_path / "trials.pkl").write_bytes(pickle.dumps(json.loads((LOGS / "hyperopt.json").read_text())))
    assert pq.import_results(tmp_path / "trials.pkl", unpickle=True).steps == ["family"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("store", ["mlruns", "mlflow.db"])
def test_mlflow_stores_are_read_and_left_alone(tmp_path, monkeypatch, store):
    needs("mlflow")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.chdir(tmp_path)
    from mlflow import MlflowClient

    client = MlflowClient(
        (tmp_path / store).as_uri() if store == "mlruns" else f"sqlite:///{tmp_path / store}"
    )
    experiment = client.create_experiment("solvers")
    for solver, rmse, status in (("a", 0.5, "FINISHED"), ("b", 0.7, "FINISHED"), ("c", 0.1, "FAILED")):
        run = client.create_run(experiment).info.run_id
        client.log_param(run, "solver", solver)
        for step in (1, 2):
            client.log_metric(run, "rmse", 2 * rmse / step, step=step)
        client.set_terminated(run, status)
    monkeypatch.delenv("MLFLOW_ALLOW_FILE_STORE")
    before = {each: each.is_file() and each.read_bytes() for each in tmp_path.rglob("*")}
    assert pq.import_results(tmp_path / store).frame()["rmse"].sort().to_list() == [0.5, 0.7]
    curves = pq.import_results(tmp_path / store, fidelity=True)
    assert sorted(curves.frame()["step", "rmse"].rows()) == [(1, 1), (1, 1.4), (2, 0.5), (2, 0.7)]
    assert {each: each.is_file() and each.read_bytes() for each in tmp_path.rglob("*")} == before


def test_hyperopt_choices_that_were_saved_as_text():
    trials = json.loads((LOGS / "hyperopt.json").read_text())
    expected = pq.import_results(trials).frame()
    for trial in trials:
        trial["misc"]["vals"] = {name: list(map(str, held)) for name, held in trial["misc"]["vals"].items()}
    assert pq.import_results(trials).frame().equals(expected)
