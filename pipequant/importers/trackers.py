"""MLflow, Weights & Biases, Ray Tune and Ax's tables, which do not say what was optimised."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from pipequant.importers import columns
from pipequant.importers.log import ImportOptions, Log, given_roles
from pipequant.importers.stores import read_json

MLFLOW, WANDB, RAY, AX = "an MLflow export", "a Weights & Biases export", "Ray Tune's results", "Ax's trials"

_BOOKKEEPING = {
    MLFLOW: "artifact_uri duration end_time experiment_id lifecycle_stage name parent_run_id run_id run_name "
    "run_uuid source_name source_type start_time status user",
    WANDB: "commit created created_timestamp description end_time git_hub github gpu_count gpu_type group "
    "hostname id job_type name notes runtime state sweep tags updated user wandb",
    RAY: "checkpoint_dir_name date done episodes_total experiment_id experiment_tag hostname "
    "iterations_since_restore logdir node_ip pid should_checkpoint status time_since_restore time_this_iter_s "
    "time_total_s timestamp timesteps_since_restore timesteps_total training_iteration trial_id warmup_time",
    AX: "arm_name fail_reason generation_method generation_node is_feasible status_reason trial_index trial_status",
}
_SETTINGS = {MLFLOW: ("params.",), WANDB: ("config.", "config/"), RAY: ("config/", "config."), AX: ()}
_WANDB_PAGE = {"name", "state", "created", "runtime", "sweep"}
_MARKS = {
    "trial": ("run_id", "run_uuid", "trial_id", "trial_index", "id", "name"),
    "parent": ("tags_mlflow_parent_run_id", "mlflow_parent_run_id", "parent_run_id"),
    "seconds": ("runtime", "time_total_s"),
}


def recognised(header: Sequence[str]) -> str | None:
    """The tracker that wrote a table with these columns."""
    keys = set(map(columns.key, header))
    starts = {re.sub(r"([./]).+", r"\1", name.lower()) for name in header}
    signs = {
        MLFLOW: starts & {"params.", "metrics."}
        or ("run_id" in keys and keys & {"source_type", "source_name"}),
        AX: keys >= {"trial_index", "arm_name", "trial_status"},
        WANDB: keys >= {"summary", "config"} or len(keys & _WANDB_PAGE) > 2,
        RAY: starts & set(_SETTINGS[RAY]) or keys >= {"trial_id", "training_iteration"},
    }
    return next(filter(signs.get, signs), None)


def from_frame(frame: pl.DataFrame, form: str, options: ImportOptions) -> Log:
    """A download from a web page marks no settings, and is then read like a sheet."""
    named = dict(given_roles(options)).keys() - {"training_iteration"}
    tags = columns.under(frame, "tags.", "mlflow.", "config._wandb", "summary._wandb")
    own = [name for name in frame.columns if name in tags or columns.key(name) in _BOOKKEEPING[form].split()]
    kept = frame.drop(set(own) - named)
    settings, state = columns.under(kept, *_SETTINGS[form]), columns.find_states(frame, named)
    results = {old: old for old in kept.drop(settings).columns} | columns.under(kept, "metrics.", "summary.")
    log = Log(
        form,
        pl.DataFrame([columns.as_text(frame[old]).alias(new) for old, new in settings.items()]),
        pl.DataFrame({new: frame[old] for old, new in results.items()}),
        [],
        unfinished=columns.unfinished([None] * len(frame) if state is None else state),
        marks={mark: found for mark in _MARKS if (found := columns.find(frame, *_MARKS[mark])) is not None},
        aliases=settings | results,
        unmarked=list((settings or results).values()),
    )
    log.objectives = [name for name in columns.numeric(log.results) if name[0] != "_" and name not in named]
    if (feasible := columns.find(frame, "is_feasible")) is not None:
        log.reject(columns.as_text(feasible).str.to_lowercase() == "false", "infeasible")
    if log.marks.keys() >= {"parent", "trial"}:
        _inherit(log)
    if form == RAY:
        _add_ray_progress(log, frame, options)
    return log


def _inherit(log: Log) -> None:
    """A setting that a parent run logged and none of its children did holds for them all."""
    rows = {name: index for index, name in enumerate(log.marks["trial"])}
    above = pl.Series([rows.get(name) for name in log.marks["parent"]], dtype=pl.UInt32)
    settings = pl.exclude("^best_.*$")  # scikit-learn's autologging repeats the winner there
    is_own = (settings.count().over(above) > 0) | above.is_null()
    log.settings = log.settings.with_columns(pl.when(is_own).then(settings).otherwise(settings.gather(above)))


def _add_ray_progress(log: Log, frame: pl.DataFrame, options: ImportOptions) -> None:
    """Iterations are the budget, since a scheduler stops poor trials early, unless a setting fixes them."""
    if "error" in frame and columns.as_numbers(frame["error"]) is None:
        log.reject(~columns.as_text(frame["error"]).str.to_lowercase().is_in(["false", "none"]), "failed")
    if (iterations := columns.find(frame, "training_iteration")) is None or iterations.n_unique() == 1:
        return
    is_last = log.marks.get("trial", pl.int_range(len(frame), eager=True)).is_last_distinct()
    ended = is_last if log.unfinished is None else is_last & log.unfinished.is_null()
    spent, *settings = (
        log.settings.select(iterations.alias("\0"), pl.all()).cast(pl.Float64, strict=False).filter(ended)
    )
    if spent.n_unique() > 1 and any(map(spent.equals, settings)) and not options.get("fidelity"):
        log.reject(~is_last, "not a trial's last report")
    else:
        log.marks["budget"] = iterations


def from_ray_files(files: Sequence[Path], options: ImportOptions) -> Log:
    """An experiment's folder, where each trial's `result.json` has a line per report."""
    states: dict[str | None, str] = {}
    rows = []
    for folder in {file.parent.parent for file in files}:
        for newest in sorted(folder.glob("experiment_state-*.json"))[-1:]:  # only its plain JSON is read
            trials = (json.loads(state) for state, _ in read_json(newest).get("trial_data", ()))
            states |= {trial["trial_id"]: trial["status"] for trial in trials}
    for file in (file for file in files if file.stat().st_size):
        reports = [columns.flat(report, "/") for report in read_json(file, lines=True)]
        # A trial that starts again repeats its iterations, and the later report stands.
        latest = {report.get("training_iteration", index): report for index, report in enumerate(reports)}
        has_failed = file.with_name("error.txt").exists() and not any(row.get("done") for row in reports)
        otherwise = "error" if has_failed else "terminated"
        rows += [row | {"status": states.get(row.get("trial_id"), otherwise)} for row in latest.values()]
    return from_frame(columns.text_frame(rows), RAY, options)
