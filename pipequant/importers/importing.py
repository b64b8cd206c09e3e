"""`import_results`: from the log of a finished search, or any sheet of results, to a table."""

import os
from pathlib import Path
from typing import Any, Unpack, get_args

import polars as pl

from pipequant import __version__
from pipequant.errors import PipequantError, Question, check_known
from pipequant.importers import assembly, selection, summary
from pipequant.importers.log import ImportOptions, Log
from pipequant.importers.repeats import TREATMENTS, treat_repeats
from pipequant.importers.roles import apply_roles, roles_of
from pipequant.importers.sources import read_log, source_path
from pipequant.importers.structure import StepFinder
from pipequant.importers.values import tidy_settings
from pipequant.notes import note
from pipequant.space import Space
from pipequant.table.bins import bin_ranges
from pipequant.table.metadata import FoldKind, Imported, Metadata
from pipequant.table.outputs import write_outputs
from pipequant.table.predictions.store import Store
from pipequant.table.reading import open_file, open_frame
from pipequant.table.table import Table
from pipequant.table.writing import check_output, write_table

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
    search, study or `Trials`. What it leaves open raises a `PipequantError` that lists the columns, and the
    keywords to fill in. These are:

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
    """All of an import but opening the result. Every message names `path`, where `source` was read from."""
    _check(options)
    if out is not None:
        check_output(out, force=force, replaces=Imported, inputs=[path])
    try:
        frame, metadata, answers = _tabulate(read_log(source, options), path, options)
    except Question as question:
        question.source = os.fspath(path) if path else None
        question.doubt = _naming(path, question.doubt)
        raise
    except PipequantError as problem:
        problem.args = (_naming(path, str(problem)),)
        raise
    if out is not None:
        write_table(frame, metadata, out)
        write_outputs(Store.beside(Path(out).expanduser()), answers)
    return frame, metadata


def _naming(path: Path | None, message: str) -> str:
    """A folder's name, such as `logs`, may be a mere word of the message."""
    is_named = not path or message.startswith(str(path)) or (path.suffix and path.name in message)
    return message if is_named else f"{path}: {message}"


def _check(options: ImportOptions) -> None:
    check_known("keyword", ImportOptions.__annotations__, *options)
    check_known("repeats", TREATMENTS, options.get("repeats"))
    check_known("fold_kind", get_args(FoldKind), options.get("fold_kind"))
    if (bins := options.get("bins")) and not 2 <= bins <= _MOST_BINS:
        raise PipequantError(f"--bins takes 2 to {_MOST_BINS}, or 0 to keep every value, not {bins}.")
    if options.get("fidelity") and (options.get("budget") is not None or bins):
        raise PipequantError("--fidelity keeps every row, which --budget and --bins do not. Leave one out.")


def _tabulate(
    log: Log, path: Path | None, options: ImportOptions
) -> tuple[pl.DataFrame, Metadata, pl.DataFrame | None]:
    """The table's rows and metadata, and the models' answers that go beside them."""
    source, maximize, space = _choose(log, options)
    fidelity = log.marks["budget"].name.replace("__", "_") if options.get("fidelity") else None
    stem = path and (path.resolve().parent.name if path.name == "runhistory.json" else path.resolve().stem)
    frame = assembly.with_places(log, space, options.get("name") or stem or "data", fidelity)
    frame, names = assembly.with_results(log, frame, source)
    frame, answers = assembly.with_answers(log, frame, space)
    metric = names[source]
    frame = treat_repeats(log, frame, space, metric, maximize, fidelity)
    if not fidelity:
        frame, space = bin_ranges(frame, space, metric=metric, maximize=maximize, bins=options.get("bins"))
    frame = assembly.with_loss(frame, metric, maximize)
    lines = (
        f"Read {path.resolve().name if path else 'the results'} as {log.format}.",
        *summary.lines(log, frame, space, source),
        *(() if fidelity else summary.ranking_lines(log, frame, space, metric, maximize)),
    )
    higher = {names[old]: log.maximize[old] for old in names if old in log.maximize} | {metric: maximize}
    metadata = Metadata(
        space=space,
        metric=metric,
        maximized=tuple(name for name in higher if higher[name]),
        minimized=tuple(name for name in higher if not higher[name] and name != metric),
        fidelity=fidelity,
        datasets=assembly.dataset_facts(log, frame, space),
        origin=Imported(log.format, path.name if path else None, lines),
        versions={"pipequant": __version__},
    )
    return frame, metadata, answers


def _choose(log: Log, options: ImportOptions) -> tuple[str, bool, Space]:
    """The metric, whether it is maximised, and the space. The log keeps the trials that can be compared."""
    if log.results.is_empty():
        raise PipequantError("The log holds no results. Import it once the search has run.")
    log.fold_kind, log.repeats = (
        options.get("fold_kind") or log.fold_kind,
        options.get("repeats") or log.repeats,
    )
    log.marks.setdefault("trial", pl.int_range(log.results.height, eager=True))
    roles = roles_of(log, options)
    apply_roles(log, roles)
    [metric] = roles.named("metric")
    maximize = selection.read_metric(log, metric, options.get("maximize"))
    selection.leave_out(log, metric, curves=bool(options.get("fidelity")))
    tidy_settings(log)
    parts = StepFinder(log, roles.named("step"), roles.named("hyperparameter")).parts()
    if len(parts) > 1 and not (roles.named("step") or log.is_sheet or log.estimators):
        cause = "The log does not record the order of the steps. Only propagation needs it; --step sets it."
        if options.get("naive"):
            raise Question(f"{cause} The steps are: {', '.join(part.name for part in parts)}.")
        log.notes.append(cause)
    # Values are judged at every budget, since the few that survive to the last can't show a grid.
    log.settings, space = assembly.lay_out(log, parts, binned=options.get("bins") != 0)
    selection.choose_budget(log, metric, space.step_names, options)
    return metric, maximize, assembly.narrowed(space, log.settings).with_naive(options.get("naive") or {})
