"""`import_results`: from the log of a finished search, or any sheet of results, to a table."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, get_args

import polars as pl

from pipequant import __version__
from pipequant.errors import PipequantError, Question, unknown
from pipequant.importers import assembly, selection, summary
from pipequant.importers.log import ImportOptions, Log, listed
from pipequant.importers.repeats import TREATMENTS, treat_repeats
from pipequant.importers.roles import Roles, apply_roles, roles_of
from pipequant.importers.sources import read_log, source_path
from pipequant.importers.structure import Part, StepFinder
from pipequant.importers.values import tidy_settings
from pipequant.notes import note
from pipequant.table.bins import bin_ranges
from pipequant.table.metadata import DatasetFacts, FoldKind, Imported, Metadata
from pipequant.table.outputs import write_outputs
from pipequant.table.predictions.store import Store
from pipequant.table.reading import open_file, open_frame
from pipequant.table.writing import check_output, write_table

if TYPE_CHECKING:
    from pipequant.table.table import Table

_MOST_BINS = 100


def import_results(
    source: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    force: bool = False,
    **options: Unpack[ImportOptions],
) -> Table:
    """Make a table of a search log, say what was understood, and write it to `out` if that is given.

    `source` is a file or folder from scikit-learn, Optuna, SMAC, MLflow, Weights & Biases, Ray Tune, Keras Tuner,
    FLAML, Hyperopt, Ax, Inspect, lm-evaluation-harness or promptfoo; a sheet of results; a data frame; or a live
    search, study or `Trials`. What it leaves open
    raises a `PipequantError` that lists the columns, and the keywords to fill in. These are:

    - `metric`, `maximize`: the result to analyse, and whether higher is better.
    - `steps`: the columns that choose algorithms, in pipeline order. `naive` maps steps to naive algorithms.
    - `hyperparameters`, `ignore`: columns that are settings but no steps, and columns to leave out.
    - `fold`, `dataset`: the columns that hold these. `name` names the dataset where no column does.
    - `fold_kind`: `"cross_validation"`, `"time_series"`, `"examples"` or independent `"repeats"`.
    - `wide`: the step (or `"fold"`) whose choices have a column of results each.
    - `long`: `"NAMES=VALUES"`, the columns of a table that has a row per metric.
    - `fidelity`: the column of epochs or sample sizes, or True for the log's own. Every row is kept.
    - `budget`: the one to compare at, `"all"`, or for any column `"epochs"` or `"epochs=10"`.
    - `repeats`: `"mean"`, `"best"` or `"last"`, for a configuration that was run again; `"folds"` keeps them all.
    - `bins`: how many for a continuous hyperparameter; 0 keeps every value.
    - `study`, `sheet`: which one, where a file holds several.
    - `unpickle`: load a pickled search, which can run any code.
    """
    return announced(*convert(source, source_path(source), options, out, force=force), out)


def announced(frame: pl.DataFrame, metadata: Metadata, out: str | os.PathLike[str] | None = None) -> Table:
    assert isinstance(metadata.origin, Imported)
    note("\n".join(metadata.origin.summary))
    return open_frame(frame, metadata) if out is None else open_file(out)


def convert(
    source: Any,
    path: Path | None,
    options: ImportOptions,
    out: str | os.PathLike[str] | None = None,
    *,
    force: bool = False,
) -> tuple[pl.DataFrame, Metadata]:
    """All of an import but opening the result. `path` is where `source` lies, or was read from."""
    _check(options)
    if out is not None:
        check_output(out, force=force, replaces=Imported, inputs=[path])
    with _naming(path):
        log = read_log(source, options)
        frame, metadata = _tabulate(log, path, options)
    frame, answers = assembly.with_answers(log, frame, metadata)
    if out is not None:
        write_table(frame, metadata, out)
        write_outputs(Store.beside(Path(out)), answers)
    return frame, metadata


@contextmanager
def _naming(path: Path | None) -> Iterator[None]:
    """Every message names its file."""
    try:
        yield
    except Question as question:
        question.source = os.fspath(path) if path else None
        if path and path.name not in question.doubt:
            question.doubt = f"{path}: {question.doubt}"
        raise
    except PipequantError as problem:
        if path is None or path.name in str(problem):
            raise
        raise PipequantError(f"{path}: {problem}") from problem.__cause__


def _check(options: ImportOptions) -> None:
    for name in options.keys() - ImportOptions.__annotations__.keys():
        raise unknown("keyword", name, ImportOptions.__annotations__)
    if (how := options.get("repeats")) not in (None, *TREATMENTS):
        raise unknown("treatment of repeats", how, TREATMENTS)
    if (kind := options.get("fold_kind")) not in (None, *get_args(FoldKind)):
        raise unknown("kind of fold", kind, get_args(FoldKind))
    if (bins := options.get("bins")) and not 2 <= bins <= _MOST_BINS:
        raise PipequantError(f"--bins takes 2 to {_MOST_BINS}, or 0 to keep every value, not {bins}.")
    if options.get("fidelity") and (options.get("budget") is not None or bins):
        raise PipequantError("--fidelity keeps every row, which --budget and --bins do not. Leave one out.")


def _tabulate(log: Log, path: Path | None, options: ImportOptions) -> tuple[pl.DataFrame, Metadata]:
    if log.results.is_empty():
        raise PipequantError("The log holds no results. Import it once the search has run.")
    roles = roles_of(log, options)
    apply_roles(log, roles, options)
    [source] = listed(roles.metric)
    maximize, evidence = selection.read_metric(log, source, options)
    tidy_settings(log)
    reasons = selection.leave_out(log, source, curves=bool(options.get("fidelity")))
    usable = reasons.is_null()
    parts = _parts(log, roles, usable, options)
    reasons = selection.choose_budget(log, source, reasons, [part.choice for part in parts], options)
    kept, bins = reasons.is_null(), options.get("bins")
    layout = assembly.lay_out(log, parts, usable, kept, binned=bins != 0)
    fidelity = log.marks["budget"].name.replace("__", "_") if options.get("fidelity") else None
    frame = assembly.with_places(log, layout, kept, options.get("name") or _dataset_name(path), fidelity)
    frame, names = assembly.with_results(log, frame, layout.space, kept, source)
    metric, space = names[source], layout.space
    frame = treat_repeats(log, frame, space, metric, maximize, options.get("repeats"), fidelity)
    if fidelity:
        log.notes.append(summary.fidelity_line(frame[fidelity]))
    else:
        unbinned = frame
        frame, space = bin_ranges(frame, space, metric=metric, maximize=maximize, bins=bins or None)
        log.notes += summary.bin_lines(unbinned, frame, space)
    space = space.with_naive(options.get("naive") or {})
    frame = assembly.with_loss(frame, metric, maximize)
    kind = options.get("fold_kind") or log.fold_kind
    lines = [
        f"Read {path.resolve().name if path else 'the results'} as {log.format}.",
        f"Metric: {metric}; {'higher' if maximize else 'lower'} is better, {evidence}.",
        summary.trial_line(reasons),
        *log.notes,
        *summary.row_lines(frame, space),
        *summary.ranking_lines(frame, space, metric, maximize, kind),
        *summary.space_lines(space, frame.columns, is_sheet=log.is_sheet),
        *summary.column_lines(log, layout, source),
    ]
    higher = {new: selection.known_direction(log, old) for old, new in names.items()} | {metric: maximize}
    ratio = log.validation_to_training if kind in ("cross_validation", "time_series") else None
    return frame, Metadata(
        space=space,
        metric=metric,
        maximized=tuple(name for name in higher if higher[name]),
        minimized=tuple(name for name in higher if higher[name] is False and name != metric),
        fidelity=fidelity,
        datasets={
            name: DatasetFacts(steps=steps, fold_kind=kind, validation_to_training=ratio)
            for name, steps in assembly.own_spaces(frame, space).items()
        },
        origin=Imported(log.format, path.name if path else None, tuple(lines)),
        versions={"pipequant": __version__},
    )


def _parts(log: Log, roles: Roles, usable: pl.Series, options: ImportOptions) -> list[Part]:
    parts = StepFinder(log, usable, roles.steps, roles.hyperparameters).parts() if log.settings.width else []
    if not parts:
        raise PipequantError(
            "No setting varies between the finished trials, so there is nothing to compare. "
            "If a column was taken for a result or a label, name it with --step or --hyperparameter."
        )
    if len(parts) > 1 and not (roles.steps or log.is_sheet or log.estimators):
        cause = "The log does not record the order of the steps. Only propagation needs it; --step sets it."
        if options.get("naive"):
            raise Question(f"{cause} The steps are: {', '.join(part.name for part in parts)}.")
        log.notes.append(cause)
    return parts


def _dataset_name(path: Path | None) -> str:
    if path is None:
        return "data"
    return (
        path.resolve().parent.name if path.name in ("runhistory.json", "result.json") else path.resolve().stem
    )
