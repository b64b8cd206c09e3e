"""MLflow's own stores, an `mlruns` folder or a database, read by MLflow from a copy."""

import logging
import os
import shutil
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

from pipequant.errors import PipequantError
from pipequant.importers import columns, trackers
from pipequant.importers.log import ImportOptions, Log
from pipequant.importers.stores import chosen_study

_ENVIRONMENT = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_ALLOW_FILE_STORE": "true"}


def from_folder(folder: Path, options: ImportOptions) -> Log:
    """From a file store, or one experiment's folder in it."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "mlruns")
        target = copy / folder.resolve().name if (folder / "meta.yaml").is_file() else copy
        shutil.copytree(folder, target, ignore=_bulk, copy_function=shutil.copyfile)
        for inner in (copy, *copy.rglob("*/")):
            inner.chmod(0o700)
        return from_store(copy.as_uri(), options)


def _bulk(folder: str, names: list[str]) -> list[str]:
    """MLflow wants each run's `artifacts` folder to exist, and reads nothing in it."""
    inside = Path(folder).name == "artifacts" and Path(folder).with_name("meta.yaml").is_file()
    return names if inside else []


def from_store(url: str, options: ImportOptions) -> Log:
    if find_spec("mlflow") is None:
        raise PipequantError(
            "This is a store of MLflow, which reads it. Run: pip install 'pipequant[mlflow]'"
        )
    with patch.dict(os.environ, _ENVIRONMENT):
        from mlflow import MlflowClient, MlflowException

        logger = logging.getLogger("mlflow")
        level, wanted = logger.level, options.get("study")
        logger.setLevel(logging.ERROR)
        try:
            if url.startswith("sqlite"):
                from mlflow.db import upgrade

                upgrade.callback(url)  # type: ignore[misc]
            client = MlflowClient(url, registry_uri=url)
            runs = {
                found.name: _runs(client, found.experiment_id) if wanted in (None, found.name) else []
                for found in client.search_experiments()
            }
            name = chosen_study({name: len(own) for name, own in runs.items()}, wanted, "experiment")
            records = [record for run in reversed(runs[name]) for record in _records(client, run, options)]
        except MlflowException as problem:
            raise PipequantError(
                f"MLflow can't read it ({problem.message:.200}). Copy it again."
            ) from problem
        finally:
            logger.setLevel(level)
    log = trackers.from_frame(columns.text_frame(records), trackers.MLFLOW, options)
    log.format = f"an MLflow store (experiment {name!r})"
    if options.get("fidelity") is True and "step" in log.results:
        log.marks["budget"] = log.take("step")
        log.objectives.remove("step")
    return log


def _runs(client: Any, experiment: str, token: str | None = None) -> list[Any]:
    page = client.search_runs([experiment], max_results=50_000, page_token=token)
    return [*page, *(_runs(client, experiment, page.token) if page.token else ())]


def _records(client: Any, run: Any, options: ImportOptions) -> list[dict[str, Any]]:
    """A run as `search_runs` lays it out or, with `fidelity`, a row per step of the metric's history."""
    record = {"run_id": run.info.run_id, "status": run.info.status}
    for kind in ("params", "metrics", "tags"):
        record |= {f"{kind}.{name}": value for name, value in sorted(getattr(run.data, kind).items())}
    metric = (options.get("metric") or next(iter(run.data.metrics), "")).removeprefix("metrics.")
    if options.get("fidelity") not in (True, "step") or metric not in run.data.metrics:
        return [record]
    history = sorted(client.get_metric_history(run.info.run_id, metric), key=lambda point: point.timestamp)
    last = {point.step: point.value for point in history}
    return [record | {f"metrics.{metric}": last[step], "metrics.step": step} for step in sorted(last)]
