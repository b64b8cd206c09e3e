"""`grid`: every configuration of a pipeline on every fold."""

import os
import time
from collections.abc import Sequence
from typing import Any, Literal, Unpack, overload

import polars as pl

from pipequant.notes import logger, note, progress
from pipequant.run.backlog import Backlog
from pipequant.run.evaluator import BudgetSpent
from pipequant.run.forecast import Forecast, duration, worker_seconds
from pipequant.run.journal import count
from pipequant.run.session import Session
from pipequant.run.settings import GridKeywords, PipelineOptions
from pipequant.studies.sessions import open_session
from pipequant.table.predictions.store import ROW
from pipequant.table.table import Table

_FAILURES_SHOWN, _FAILURE_WIDTH = 3, 300


@overload
def grid(
    pipeline: Any,
    X: Any = None,
    y: Any = None,
    *,
    dry_run: Literal[False] = False,
    **options: Unpack[PipelineOptions],
) -> Table: ...
@overload
def grid(
    pipeline: Any, X: Any = None, y: Any = None, *, dry_run: Literal[True], **options: Unpack[PipelineOptions]
) -> Forecast: ...
def grid(
    pipeline: Any,
    X: Any = None,
    y: Any = None,
    *,
    cv: Any = None,
    test_size: float | None = None,
    groups: Any = None,
    scoring: Any = None,
    naive: dict[str, Any] | None = None,
    seed: int = 0,
    jobs: int | None = -1,
    out: str | os.PathLike[str] | None = None,
    dry_run: bool = False,
    **options: Unpack[GridKeywords],
) -> Table | Forecast:
    """Evaluate every configuration of a pipeline on every fold, and return the table of scores.

    pipeline    A file, a built-in name, a dict of estimators, a scikit-learn `Pipeline`, or a `GridSearchCV`.
                With `objective`, a dict of steps that are plain functions, or of hyperparameters' values.
    X, y        Features and labels; or, without `y`, a folder, a file or a frame. For several datasets,
                a list of folders and files, or a dict from names to any of these or to `(X, y)`.
    cv          A number of folds (5 by default), a scikit-learn splitter, or pairs of training and validation rows.
    test_size   The share set aside before the folds are made, 0.2 by default. With 0 they are exactly those of `cv`.
    groups      A column's name, a value per row, or a pattern for file names. A group stays on one side of every split.
    scoring     Further scikit-learn scorers: a name, a callable, or a list or dict of them.
    naive       Each step's naive algorithm, for `propagation`.
    seed        Fixes the splits, and every estimator whose `random_state` is not set.
    jobs        Worker processes; -1 is one per core. With 1 and no timeout, all runs in this process.
    out         The Parquet file to fill. Rows that it holds already are kept, so the same call resumes.
    dry_run     Write nothing, and return the counts and an estimate of the time.

    Further keywords:

    param_grid  For a scikit-learn `Pipeline`, as `GridSearchCV` takes it.
    target      The column that holds the labels, or several.
    drop, keep  Columns to leave out of the features, and columns to use whatever they look like.
    missing     Words that stand for a missing value.
    time_order  The rows run from old to new: train on earlier rows, and score on later ones.
    near_copies False looks for exact copies of rows and images only.
    test        A test set of your own, in place of `test_size`.
    sample_weight, fit_params   Each row's weight in fits and scores, and other arguments of `fit`.
    objective   Scores the last output of a pipeline of functions; `maximize` says whether higher is better.
    repeats     Runs a pipeline of functions under so many seeds. They are its folds, unless it has examples.
    per_example Each function gets one example at a time, and each call is kept. `concurrency` is the most calls
                under way at once, `retries` the further tries of one, and `max_cost` what one run may `spend`.
    predictions The megabytes for each dataset's predictions, 1,000 by default. 0 keeps none.
    version     Vouches for your code: its results are never checked, and survive edits. One tag for all,
                or a dict by `step` or `step.algorithm`.
    name        The dataset's name in the table, or one for each dataset.
    timeout     The seconds that one configuration may take on one fold.
    scheduler   A Dask scheduler's address, a cluster or a client, to work in place of local processes.
    retry       Compute failed rows again.
    prune       Drop the rows of `out` that no longer fit the pipeline or the data, and keep the rest.
    force       Replace `out`.
    """
    started = time.monotonic()
    named = PipelineOptions(cv=cv, groups=groups, scoring=scoring, naive=naive, seed=seed, jobs=jobs, out=out)
    if test_size is not None:
        named["test_size"] = test_size
    with open_session(pipeline, X, y, {**named, **options}, read_only=dry_run) as session:
        configurations = session.evaluator.configurations
        backlogs = [
            session.backlog(configurations, name, range(session.folds(name))) for name in session.datasets
        ]
        rows = session.evaluator.size * sum(map(session.folds, session.datasets))
        if dry_run:
            return _forecast(session, backlogs, rows)
        try:
            _fill(session, backlogs, rows)
        except BudgetSpent as stop:
            logger.warning(f"{stop} This run added {session.computed:,} of {rows:,} rows.")
            return session.table()
        _summarise(session, rows, time.monotonic() - started)
        if session.computed and session.evaluator.fits and (sheets := session.evaluator.sheets()):
            from pipequant.studies.diagnosing.importance import store_importance

            store_importance(session, sheets)
        return session.table()


def _forecast(session: Session, backlogs: Sequence[Backlog], rows: int) -> Forecast:
    remaining, workers = sum(map(len, backlogs)), session.options.get("concurrency") or session.workers.size
    seconds, at_least = None, False
    if session.evaluator.fits:
        samples = [
            worker_seconds(session.evaluator, backlog, session.workers) for backlog in backlogs if backlog
        ]
        seconds, at_least = sum(spent for spent, _ in samples), any(is_cut for _, is_cut in samples)
    elif remaining < rows:
        own = session.rows().filter(pl.col("dataset").is_in(session.datasets))
        spent = own.group_by(ROW).agg(pl.max("seconds")).select(pl.sum("seconds")).collect().item()
        seconds = spent / (rows - remaining) * remaining
    seconds = seconds and seconds / max(1, min(workers, remaining))
    return Forecast(session.evaluator.size, rows, remaining, seconds, workers, at_least)


def _fill(session: Session, backlogs: Sequence[Backlog], rows: int) -> None:
    stored, unit = rows - sum(map(len, backlogs)), session.unit
    if 0 < stored < rows:
        note(f"Resuming: {stored:,} of {rows:,} {unit}s are stored already.")
    if again := len(session.recorder.incomplete):
        note(
            f"Computing {again:,} stored rows again, to add their predictions (--predictions 0 skips this) "
            "or a score that they lack."
        )
    try:
        for backlog in filter(None, backlogs):
            _fill_dataset(session, backlog)
    except KeyboardInterrupt:
        if session.options.get("out"):
            note(
                f"{min(stored + session.computed, rows):,} of {rows:,} {unit}s are saved. The same command resumes."
            )
        raise


def _fill_dataset(session: Session, backlog: Backlog) -> None:
    name, folds, size = backlog.dataset, len(backlog.folds), session.evaluator.size
    total, examples = size * folds, session.metadata.facts(name).rows
    note(
        f"{name}: {size:,} configurations"
        + (f" × {folds} folds" if folds > 1 and not session.options.get("per_example") else "")
        + (f" on {examples:,} examples." if examples else ".")
    )
    with progress(total, name, session.unit, initial=total - len(backlog)) as bar:

        def advance(folds: int) -> None:
            if bar.n == total - len(backlog):  # the time left would be misjudged if the preparation counted
                bar.unpause()
            if session.evaluator.spent:
                bar.set_postfix_str(f"spent {session.evaluator.spent:,.6g}", refresh=False)
            bar.update(folds)

        session.fill(backlog, advance)


def _summarise(session: Session, rows: int, seconds: float) -> None:
    place = f" in {out}" if (out := session.options.get("out")) else ""
    done = f"Computed {session.computed:,} {session.unit}s in {duration(seconds)};"
    note(f"{done if session.computed else 'Nothing to do:'} all {rows:,} are done{place}.")
    if failures := session.failure_texts():
        lines = [
            f"  {times:,} × {text[:_FAILURE_WIDTH]}" for text, times in failures.most_common(_FAILURES_SHOWN)
        ]
        headline = (
            f"{failures.total():,} of {count(session.rows()):,} rows failed. In SQL, `failures` has each message, "
            "and --retry runs them again."
        )
        logger.warning("\n".join([headline, *lines]))
