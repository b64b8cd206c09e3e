"""The exports of MLflow, Weights & Biases and Ray Tune, which do not say what was optimised."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from pipequant.importers import columns, factors, names
from pipequant.importers.log import MAX_LOG_BYTES, ImportOptions, Log, parse_json_lines, text_frame
from pipequant.importers.reprs import entries
from pipequant.table.text import read_text

MLFLOW, WANDB, RAY = "an MLflow export", "a Weights & Biases export", "Ray Tune's results"

_BOOKKEEPING = {
    MLFLOW: "artifact_uri duration end_time experiment_id lifecycle_stage name parent_run_id run_id run_name "
    "run_uuid source_name source_type start_time status user",
    WANDB: "commit created created_timestamp description end_time git_hub github gpu_count gpu_type group "
    "hostname id job_type name notes runtime state sweep tags updated user wandb",
    RAY: "checkpoint_dir_name date done episodes_total error experiment_id experiment_tag hostname "
    "iterations_since_restore logdir node_ip pid should_checkpoint status time_since_restore time_this_iter_s "
    "time_total_s timestamp timesteps_since_restore timesteps_total training_iteration trial_id warmup_time",
}
_SETTINGS = {MLFLOW: ("params.",), WANDB: ("config.", "config/"), RAY: ("config/", "config.")}


def recognised(header: Sequence[str]) -> str | None:
    """The tracker that wrote a table with these columns."""
    keys = set(map(names.key, header))
    lowered = [name.lower() for name in header]
    if any(name.startswith(("params.", "metrics.")) for name in lowered) or (
        "run_id" in keys and keys & {"source_type", "source_name"}
    ):
        return MLFLOW
    if keys >= {"summary", "config"} or (len(keys & {"name", "state", "created", "runtime", "sweep"}) > 2):
        return WANDB
    if any(name.startswith(_SETTINGS[RAY]) for name in lowered) or keys >= {"trial_id", "training_iteration"}:
        return RAY
    return None


def from_frame(frame: pl.DataFrame, form: str, options: ImportOptions) -> Log:
    frame = _spread(frame)
    own = _BOOKKEEPING[form].split()
    kept = pl.DataFrame(
        [
            each
            for each in frame
            if each.name in factors.named_settings(options)
            or (names.key(each.name) not in own and not each.name.lower().startswith(("tags.", "mlflow.")))
        ]
    )
    if settings := columns.under(kept, *_SETTINGS[form]):
        results = {name: name for name in kept.columns if name not in settings}
        results |= columns.under(kept, "metrics.", "summary.")
        log = Log(form, pl.DataFrame(), pl.DataFrame(), [], aliases=settings | results)
        log.settings = pl.DataFrame([columns.as_text(kept[old]).alias(new) for old, new in settings.items()])
        log.results = pl.DataFrame({new: kept[old] for old, new in results.items()})
        log.objectives = factors.objectives(log.results)
        tags = columns.under(frame, "tags.")
        for wanted in factors.named_settings(options):
            tag = next((old for old, new in tags.items() if wanted in (old, new)), None)
            if tag and wanted not in log.settings.columns:
                log.settings = log.settings.with_columns(columns.as_text(frame[tag]).alias(wanted))
    else:
        log = factors.from_unmarked(kept, form, options, exported=True)
    state = columns.find(frame, "status", "state")
    log.unfinished = columns.unfinished(pl.Series([None] * len(frame)) if state is None else state)
    for mark, keys in {
        "trial": ("run_id", "run_uuid", "trial_id", "id", "name"),
        "parent": ("tags_mlflow_parent_run_id", "mlflow_parent_run_id", "parent_run_id"),
        "seconds": ("runtime", "time_total_s"),
    }.items():
        if (found := columns.find(frame, *keys)) is not None:
            log.marks[mark] = found
    if form == RAY:
        _add_ray_progress(log, frame)
    factors.take_replicates(log, options)
    return log


def _spread(frame: pl.DataFrame) -> pl.DataFrame:
    """With a column per key of `config` and `summary`, where those hold printed dictionaries."""
    for name in ("config", "summary"):
        column = columns.find(frame, name)
        if column is not None and (text := columns.as_text(column)).str.starts_with("{").all():
            spread = text_frame([entries(each or "") for each in text])
            frame = frame.drop(column.name).hstack([each.alias(f"{name}.{each.name}") for each in spread])
    return frame


def _add_ray_progress(log: Log, frame: pl.DataFrame) -> None:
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
        if not any(
            (spent == each.cast(pl.Float64, strict=False)).fill_null(False).all() for each in log.settings
        ):
            log.marks["budget"] = iterations
        elif "trial" in log.marks:
            log.unfinished = log.unfinished.set(
                ~log.marks["trial"].is_last_distinct(), "not a trial's last report"
            )
    elif done is not None:
        running = (columns.as_text(done).str.to_lowercase() == "false").fill_null(False)
        if 2 * running.sum() < len(running):
            log.unfinished = log.unfinished.set(running & log.unfinished.is_null(), "still running")


def from_ray_files(files: Sequence[Path], options: ImportOptions) -> Log:
    """From each trial's `result.json`, which has a line per report."""
    reports = []
    for file in files:
        if file.stat().st_size:
            failed = {"status": "error"} if file.with_name("error.txt").exists() else {}
            lines = [_flat(each) | failed for each in parse_json_lines(read_text(file, MAX_LOG_BYTES), file)]
            fixed = lines and any(
                name.startswith("config/") and "epoch" in name and value == len(lines)
                for name, value in lines[-1].items()
            )
            reports += lines[-1:] if fixed else lines
    return from_frame(text_frame(reports), RAY, options)


def _flat(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        flat |= _flat(value, f"{prefix}{name}/") if isinstance(value, dict) else {f"{prefix}{name}": value}
    return flat
