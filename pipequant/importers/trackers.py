"""The tables that MLflow, Weights & Biases, Ray Tune and Ax export, which do not say what was optimised."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import dropwhile

import polars as pl

from pipequant.importers import columns, factors, hints, layouts
from pipequant.importers.doubts import Doubt
from pipequant.importers.evidence import Column, distinct
from pipequant.importers.log import ImportOptions, Log, because, listed, named_columns
from pipequant.table.direction import higher_is_better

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
    if any(name.startswith(("params.", "metrics.")) for name in lowered) or (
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
    state = columns.find(frame, "status", "state", "trial_status")
    reasons = columns.unfinished(pl.Series([None] * len(frame)) if state is None else state)
    if (feasible := columns.find(frame, "is_feasible")) is not None:
        reasons = because(reasons, columns.as_text(feasible).str.to_lowercase() == "false", "infeasible")
    own = _BOOKKEEPING[form].split()
    kept = pl.DataFrame(
        [
            each
            for each in frame
            if (each.name in named_columns(options) and columns.key(each.name) != "training_iteration")
            or (columns.key(each.name) not in own and not each.name.lower().startswith(("tags.", "mlflow.")))
        ]
    )
    if settings := columns.under(kept, *_SETTINGS[form]):
        results = {name: name for name in kept.columns if name not in settings}
        results |= columns.under(kept, "metrics.", "summary.")
        log = Log(form, pl.DataFrame(), pl.DataFrame(), [], aliases=settings | results)
        log.settings = pl.DataFrame([columns.as_text(kept[old]).alias(new) for old, new in settings.items()])
        log.results = pl.DataFrame({new: kept[old] for old, new in results.items()})
        log.objectives = factors.objectives(log.results)
        for name in log.objectives:  # `define_metric(summary="min")` nests the value under its statistic
            outer, _, statistic = name.rpartition(".")
            if statistic in ("min", "max") and len(columns.under(log.results, f"{outer.lower()}.")) == 1:
                log.aliases[outer], log.maximize[name] = name, statistic == "max"
        tags = columns.under(frame, "tags.")
        for wanted in named_columns(options):
            tag = next((old for old, new in tags.items() if wanted in (old, new)), None)
            if tag and wanted not in log.settings.columns:
                log.settings = log.settings.with_columns(columns.as_text(frame[tag]).alias(wanted))
    else:
        log = _from_download(kept, form, options, reasons)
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
    factors.take_replicates(log, options)
    _check_settings(log, options)
    return log


def _check_settings(log: Log, options: ImportOptions) -> None:
    """A run's settings also hold its own name or folder, and may say on what or for which repeat it ran."""
    named = {
        columns.key(log.aliases.get(each, each))
        for each in (*named_columns(options), *listed(options.get("ignore")))
    }
    varied = [each for each in map(Column, log.settings) if each.choices > 1]
    likely: ImportOptions = {}
    doubtful = []
    for column in varied if len(varied) > 1 else ():
        if columns.key(column.name) in named:
            continue
        role, given = hints.role(column.name), options | likely
        own_name = (
            column.identifiers
            and len(column.levels) == log.settings.height > 8
            and column.levels[0][0] not in "([{"
        )
        if own_name and 2 * distinct(each for each in varied if each is not column) > log.settings.height:
            log.ignored.append(log.settings.drop_in_place(column.name).name)
            continue
        if role == "dataset" and not column.numeric:
            likely["dataset"] = [*listed(given.get("dataset")), column.name]
        elif role != "fold" or (column.numeric and not column.whole):
            continue
        elif column.balanced and not given.get("fold") and "fold" not in log.marks:
            likely["fold"] = column.name
        else:
            likely["ignore"] = [*listed(given.get("ignore")), column.name]
        doubtful.append(repr(column.name))
    if doubtful:
        raise Doubt(
            f"{', '.join(doubtful)} may name datasets or repeats. If it is a setting, say so with --hyperparameter.",
            likely,
        )


def _spread(frame: pl.DataFrame) -> pl.DataFrame:
    """With a column per key of `config` and `summary`, where those hold dictionaries."""
    for name in ("config", "summary"):
        column = columns.find(frame, name)
        if column is not None and (spread := layouts.spread(column)) is not None:
            own = [each.alias(f"{name}.{each.name}") for each in spread if not each.name.startswith("_wandb")]
            frame = frame.drop(column.name).hstack(own)
    return frame


def _from_download(frame: pl.DataFrame, form: str, options: ImportOptions, reasons: pl.Series) -> Log:
    """A download marks no column, but has its settings in one block and its results in another."""
    if not (wanted := options.get("metric")):
        raise factors.ask_for_metric(frame)
    metric = columns.named(frame.columns, wanted, "metric")
    named = options.get("steps") or options.get("hyperparameters")
    if form == RAY or named:
        return factors.with_roles(form, frame, metric, [], {**options, "repeats": "mean"}, reasons)
    place, cells = frame.get_column_index(metric), frame.get_columns()
    every = [Column(each) for each in (cells[place + 1 :] if form == AX else cells[:place]) if each.count()]
    if form == AX:  # the results come first
        failed = Column(frame[metric]).cells.is_null()
        settings = list(dropwhile(lambda each: failed.any() and each.cells.is_null().equals(failed), every))
        doubtful = [each for each in settings[:1] if each.numeric and not each.round and len(settings) > 1]
    else:
        settings, doubtful = _leading_settings(every)
    taken = {*named_columns(options), *listed(options.get("ignore"))}
    if doubtful := [each for each in doubtful if each.name not in taken]:
        likely = [
            each.name
            for each in every
            if each.choices > 1
            and each.name not in taken
            and (_is_likely_setting(each) if each in doubtful else each in settings)
            and hints.role(each.name) not in ("dataset", "fold")
        ]
        datasets = [each.name for each in settings if hints.role(each.name) == "dataset" and not each.numeric]
        raise Doubt(
            f"The export does not mark its settings, and {', '.join(repr(each.name) for each in doubtful)} "
            "may be a setting or a result. Naming the settings settles it.",
            {"hyperparameters": likely, "dataset": options.get("dataset") or datasets},
        )
    return factors.with_roles(form, frame, metric, [each.name for each in settings], options, reasons)


def _is_likely_setting(column: Column) -> bool:
    measured = column.scattered and higher_is_better(column.name) is not None
    return (
        not measured
        and hints.role(column.name) not in ("fidelity", "summary")
        and (column.round or hints.is_setting(column.name))
    )


def _leading_settings(before: Sequence[Column]) -> tuple[list[Column], list[Column]]:
    """The settings among the columns before the metric, and those that may lie on either side of their end.

    Both blocks are sorted by name, so the results start where the alphabet does, or with a known metric.
    """
    words = [index for index, each in enumerate(before) if not each.numeric]
    start = max(words, default=0)
    restarts = [
        index
        for index in range(start + 1, len(before))
        if before[index].name.lower() < before[index - 1].name.lower()
    ]
    known = [
        index
        for index in range(start, len(before))
        if before[index].numeric
        and not before[index].round
        and higher_is_better(before[index].name) is not None
    ]
    end = min([*restarts, *known], default=len(before))
    settings, results = list(before[:end]), before[end:]
    doubtful = [
        each
        for each in results
        if each.round and each.choices > 1 and not each.scattered and "/" not in each.name
    ]
    if (
        end in restarts
        and end > 2
        and all(each.name.lower() >= settings[index].name.lower() for index, each in enumerate(settings[1:]))
    ):
        return settings, doubtful
    doubtful += [
        each
        for each in results
        if hints.is_setting(each.name) and each.choices > 1 and "/" not in each.name and each not in doubtful
    ]
    for column in reversed(settings):
        if not column.numeric or (
            column.round and column.choices > 1 and hints.role(column.name) not in ("fidelity", "summary")
        ):
            break
        if column.choices > 1:
            doubtful.append(column)
    return settings, doubtful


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
        if options.get("fidelity") or not any(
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
