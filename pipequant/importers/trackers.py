"""The tables that MLflow, Weights & Biases, Ray Tune and Ax export, which do not say what was optimised."""

from __future__ import annotations

import re
from collections.abc import Sequence

import polars as pl

from pipequant.importers import columns, layouts
from pipequant.importers.log import ImportOptions, Log, because, named_columns

MLFLOW, WANDB, RAY, AX = "an MLflow export", "a Weights & Biases export", "Ray Tune's results", "Ax's trials"

_BOOKKEEPING = {
    MLFLOW: "artifact_uri duration end_time experiment_id lifecycle_stage name parent_run_id run_id run_name "
    "run_uuid source_name source_type start_time status user",
    WANDB: "commit created created_timestamp description end_time git_hub github gpu_count gpu_type group "
    "hostname id job_type name notes runtime state sweep tags updated user wandb",
    RAY: "checkpoint_dir_name date done episodes_total error experiment_id experiment_tag hostname "
    "iterations_since_restore logdir node_ip pid should_checkpoint status time_since_restore time_this_iter_s "
    "time_total_s timestamp timesteps_since_restore timesteps_total training_iteration trial_id warmup_time",
    AX: "arm_name fail_reason generation_method generation_node is_feasible status_reason trial_index trial_status",
}
_SETTINGS = {MLFLOW: ("params.",), WANDB: ("config.", "config/"), RAY: ("config/", "config."), AX: ()}


def recognised(header: Sequence[str]) -> str | None:
    """The tracker that wrote a table with these columns."""
    keys = set(map(columns.key, header))
    lowered = [name.lower() for name in header]
    if any(re.match(r"(params|metrics)\.\w", name) for name in lowered) or (
        "run_id" in keys and keys & {"source_type", "source_name"}
    ):
        return MLFLOW
    if keys >= {"trial_index", "arm_name", "trial_status"}:
        return AX
    if keys >= {"summary", "config"} or (len(keys & {"name", "state", "created", "runtime", "sweep"}) > 2):
        return WANDB
    if any(name.startswith(_SETTINGS[RAY]) for name in lowered) or keys >= {"trial_id", "training_iteration"}:
        return RAY
    return None


def from_frame(frame: pl.DataFrame, form: str, options: ImportOptions) -> Log:
    frame = _spread(frame)
    state = columns.find_states(frame, named_columns(options))
    reasons = columns.unfinished(pl.Series([None] * len(frame)) if state is None else state)
    if (feasible := columns.find(frame, "is_feasible")) is not None:
        reasons = because(reasons, columns.as_text(feasible).str.to_lowercase() == "false", "infeasible")
    own, named = _BOOKKEEPING[form].split(), set(named_columns(options)) - {"training_iteration"}
    tags = columns.under(frame, "tags.", "mlflow.")
    kept = frame[
        [name for name in frame.columns if name in named or not (columns.key(name) in own or name in tags)]
    ]
    log = _log(kept.rename({name: f"params.{name}" for name in named & tags.keys()}), form)
    for column, name in tags.items():
        if name in named and name not in log.columns:
            log.settings = log.settings.with_columns(columns.as_text(frame[column]).alias(name))
    log.unfinished = reasons
    for mark, keys in {
        "trial": ("run_id", "run_uuid", "trial_id", "trial_index", "id", "name"),
        "parent": ("tags_mlflow_parent_run_id", "mlflow_parent_run_id", "parent_run_id"),
        "seconds": ("runtime", "time_total_s"),
    }.items():
        if (found := columns.find(frame, *keys)) is not None:
            log.marks[mark] = found
    if form == RAY:
        _add_ray_progress(log, frame, options)
    return log


def _log(frame: pl.DataFrame, form: str) -> Log:
    """A download from a web page marks no settings, and is then read like a sheet."""
    settings = columns.under(frame, *_SETTINGS[form])
    results = {name: name for name in frame.columns if name not in settings}
    results |= columns.under(frame, "metrics.", "summary.")
    log = Log(
        form,
        pl.DataFrame([columns.as_text(frame[old]).alias(new) for old, new in settings.items()]),
        pl.DataFrame({new: frame[old] for old, new in results.items()}),
        [],
        aliases=settings | results,
        unmarked=list((settings or results).values()),
    )
    log.objectives = [name for name in columns.numeric(log.results) if not name.startswith("_")]
    for name in log.objectives:  # `define_metric(summary="min")` nests the value under its statistic
        outer, _, statistic = name.rpartition(".")
        if statistic in ("min", "max") and len(columns.under(log.results, f"{outer.lower()}.")) == 1:
            log.aliases[outer], log.maximize[name] = name, statistic == "max"
    return log


def _spread(frame: pl.DataFrame) -> pl.DataFrame:
    """With a column per key of `config` and `summary`, where those hold dictionaries."""
    for name in ("config", "summary"):
        column = columns.find(frame, name)
        if column is not None and (spread := layouts.spread(column)).width:
            own = [key.alias(f"{name}.{key.name}") for key in spread if not key.name.startswith("_wandb")]
            frame = frame.drop(column.name).hstack(own)
    return frame


def _add_ray_progress(log: Log, frame: pl.DataFrame, options: ImportOptions) -> None:
    """Iterations are the budget, since a scheduler stops poor trials early, unless a setting fixes them.

    `done` proves little: a trial whose function simply returns keeps False. It counts only where iterations
    tell nothing and most trials have it.
    """
    assert log.unfinished is not None
    error, done, iterations = (columns.find(frame, name) for name in ("error", "done", "training_iteration"))
    if error is not None:
        if (measured := columns.as_numbers(error)) is not None:
            log.results = log.results.with_columns(measured)
            log.objectives.append(measured.name)
        else:
            failed = ~columns.as_text(error).str.to_lowercase().is_in(["false", "none"])
            log.unfinished = log.unfinished.set(failed.fill_null(False), "failed")
    spent = None if iterations is None else columns.as_numbers(iterations)
    if iterations is not None and spent is not None and spent.drop_nulls().n_unique() > 1:
        last = log.marks.get("trial", pl.int_range(len(spent), eager=True)).is_last_distinct()
        ended = last & log.unfinished.is_null()
        set_lengths = spent.filter(ended).n_unique() > 1 and any(
            spent.eq_missing(column.cast(pl.Float64, strict=False)).filter(ended).all()
            for column in log.settings
        )
        if options.get("fidelity") or not set_lengths:
            log.marks["budget"] = iterations
        elif not last.all():
            log.unfinished = because(log.unfinished, ~last, "not a trial's last report")
            log.notes.append("Each trial counts at its last report; --fidelity keeps them all.")
    elif done is not None:
        running = (columns.as_text(done).str.to_lowercase() == "false").fill_null(False)
        if 2 * running.sum() < len(running):
            log.unfinished = log.unfinished.set(running & log.unfinished.is_null(), "still running")
