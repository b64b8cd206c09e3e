"""`estimate`: a grid's figures from a part of its configurations."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from numbers import Real
from typing import Any, NamedTuple, Unpack, cast

import numpy as np
import polars as pl

from pipequant.analysis.contribution import COMPONENT, ec
from pipequant.errors import PipequantError, check_count
from pipequant.notes import note, progress
from pipequant.opening import open_table
from pipequant.run.settings import PipelineOptions, RunOptions
from pipequant.searching.estimating.estimator import EstimateSearcher
from pipequant.searching.lookup import Lookup, lookups
from pipequant.searching.runner import check_counts, run_search, run_seed
from pipequant.space import Space
from pipequant.studies.estimate_figures import estimated_figures, half_width
from pipequant.studies.live import Live, live_pools
from pipequant.studies.sessions import open_session
from pipequant.table.metadata import Evaluated, Metadata
from pipequant.table.reading import TableOptions, open_frame
from pipequant.table.table import Table
from pipequant.table.writing import check_output, configuration_frame

DEFAULT_BUDGET, MOST_EVALUATIONS = 100, 20_000
_MINIMUM_BUDGET = 8  # the default for a pool of which only the least error counts
_FIRST_CHECK, _CHECK_GROWTH = 30, 1.25  # after how many evaluations the precision is checked


class Plan(NamedTuple):
    """`estimate` describes each."""

    budget: int | None
    precision: float | None
    minutes: float | None
    path: str | None
    propagation: bool
    workers: int | None
    weigh_cost: bool | None
    seed: int


class EstimateOptions(RunOptions, total=False):
    """The keywords of `grid` for a pipeline, and those of `open_table` for a table."""

    metric: str | None
    maximize: bool | None
    dataset: str | list[str] | None
    where: str | None
    at: float | None


def estimate(
    source: Any,
    X: Any = None,
    y: Any = None,
    *,
    budget: int | None = None,
    precision: float | None = None,
    minutes: float | None = None,
    path: str | None = None,
    propagation: bool = False,
    workers: int | None = None,
    weigh_cost: bool | None = None,
    **options: Unpack[EstimateOptions],
) -> pl.DataFrame:
    """Estimate the ECs that the full grid would give, with 95% intervals: one row per dataset and component.

    source       A table to replay, with the keywords of `open_table`; or a pipeline to evaluate, as for `grid`.
    budget       The most evaluations per dataset and pool. A configuration that is dropped early costs its share.
                 The default is 100, unless `precision` or `minutes` is given.
    precision    Stop once no interval is wider than twice this.
    minutes      Stop after this long. On a table it is simulated from the column `seconds`.
    path         Estimate this path's algorithms and hyperparameters, and not the steps.
    propagation  Also search the pools with naive algorithms.
    workers      The configurations chosen at a time, by default 6.
    weigh_cost   Prefer what is quick to evaluate. On by default for a pipeline, and with `minutes`.
    out          Receives the rows evaluated. With a pipeline, the same call resumes it and `grid` completes it.
    """
    started = time.monotonic()
    for name, amount in {"precision": precision, "minutes": minutes}.items():
        if amount is not None and not (isinstance(amount, Real) and amount > 0):
            raise PipequantError(f"--{name} must be a number above 0, not {amount!r}.")
    check_counts(budget=budget, workers=workers)
    check_count("seed", seed := options.get("seed", 0), 0)
    plan = Plan(budget, precision, minutes, path, propagation, workers, weigh_cost, int(seed))
    is_file = isinstance(source, str | os.PathLike) and os.fspath(source).lower().endswith(".toml")
    if X is not None or is_file or options.get("objective"):
        return _live(source, X, y, plan, options, started)
    options.pop("seed", None)
    out, force = options.pop("out", None), options.pop("force", False)
    return _replayed(open_table(source, **cast(TableOptions, options)), plan, out, force)


def _replayed(table: Table, plan: Plan, out: str | os.PathLike[str] | None, force: bool) -> pl.DataFrame:
    if out is not None:
        check_output(out, force=force, inputs=[*table.files, table.stored.name])
    plan = _narrowed(plan, table.metadata)
    found = lookups(table, plan.path, propagation=plan.propagation, by_fold=True)
    if (plan.minutes or plan.weigh_cost) and any(lookup.seconds is None for lookup in found):
        raise PipequantError(
            f"{table.stored.name} does not say how long its rows took. Give a --budget alone."
        )
    seeded = [lookup.for_run(run_seed(plan.seed, lookup.dataset)) for lookup in found]
    figures, asked = _estimated(seeded, table.space_of, plan, 0)
    metadata = replace(table.metadata, space=table.space, maximized=tuple(table.layout["maximized"]))
    rows = table.frame() if table.at is None else table.query("FROM query_table($rows)", rows=table.scores)
    evaluated = _evaluated(rows.lazy(), asked, metadata, table.metric, table.maximize)
    if out is not None:
        evaluated.save(out, force=force)
    return _with_noise_floor(figures, evaluated, plan)


def _live(
    pipeline: Any, X: Any, y: Any, plan: Plan, options: EstimateOptions, started: float
) -> pl.DataFrame:
    metric = options.pop("metric", None)
    given = cast(PipelineOptions, {name: value for name, value in options.items() if value is not None})
    with open_session(pipeline, X, y, given, searcher="estimate") as session:
        plan = _narrowed(plan, session.metadata)
        pools = live_pools(session, plan.path, plan.propagation, metric, options.get("maximize"))
        if ranges := [
            name for pool in pools for name, values in pool.space.hyperparameters.items() if values.range
        ]:
            raise PipequantError(
                f"{ranges[0]} is a range, so there is no grid whose figures could be estimated. "
                "Add `count` to the range, or use `pipequant search`."
            )
        figures, asked = _estimated(pools, lambda _: session.space, plan, time.monotonic() - started)
        evaluated = _evaluated(session.rows(), asked, session.metadata, pools[0].metric, pools[0].maximize)
    return _with_noise_floor(figures, evaluated, plan)


def _narrowed(plan: Plan, metadata: Metadata) -> Plan:
    """A flat space has one step with one algorithm, so only its hyperparameters have figures."""
    space = metadata.space
    if plan.path or not space or "functions" not in metadata.pipeline or metadata.pipeline["objective"]:
        return plan
    return plan._replace(path=space.steps[0].algorithms[0].name)


def _evaluated(
    rows: pl.LazyFrame, asked: pl.DataFrame, metadata: Metadata, metric: str, maximize: bool
) -> Table:
    """The rows of the configurations and folds asked for, as a table."""
    schema = rows.collect_schema()
    key = asked.drop("__folds").columns
    wanted = asked.lazy().cast({name: schema[name] for name in key}, strict=False)
    fold = pl.col("fold").rank("dense").over("dataset") - 1 if "fold" in schema else pl.lit(0)
    rows = rows.with_columns(__fold=fold).join(wanted, on=key, nulls_equal=True, maintain_order="left")
    had = pl.col("__folds").list.contains(pl.col("__fold")).fill_null(True)
    own = rows.filter(had).drop("__fold", "__folds").collect()
    if own.is_empty():
        raise PipequantError("None of the configurations asked for is in the table. Raise --budget.")
    origin = metadata.origin if isinstance(metadata.origin, Evaluated) else Evaluated()
    metadata = replace(metadata, origin=replace(origin, searcher="estimate"), metric=metric)
    return open_table(open_frame(own, metadata), maximize=maximize)


def _with_noise_floor(figures: pl.DataFrame, evaluated: Table, plan: Plan) -> pl.DataFrame:
    """The floor is that of `ec_seen`: what `ec` gives on the rows evaluated."""
    floors = ec(evaluated, level=None if plan.path else "step", path=plan.path, seed=plan.seed)
    key = ["dataset", *COMPONENT]
    floor = figures.join(floors, on=key, how="left", nulls_equal=True, maintain_order="left")["noise_floor"]
    return figures.insert_column(figures.columns.index("ec_seen") + 1, floor)


class _Pool:
    """The estimator's run on one pool, which is played a round at a time."""

    def __init__(self, source: Lookup | Live, plan: Plan) -> None:
        steps, is_live = _compared_steps(source), isinstance(source, Live)
        usual = (
            MOST_EVALUATIONS
            if plan.precision or plan.minutes
            else DEFAULT_BUDGET
            if steps
            else _MINIMUM_BUDGET
        )
        self.source, self.budget = source, min(int(plan.budget or usual), source.space.size)
        if self.budget > MOST_EVALUATIONS:
            raise PipequantError(
                f"A budget of {self.budget:,} is over the limit of {MOST_EVALUATIONS:,}. "
                "Lower it, or run `pipequant grid`."
            )
        weighs = bool(is_live or plan.minutes) if plan.weigh_cost is None else plan.weigh_cost
        task, seconds = source.task(source.space.size, 0, plan.path), source.seconds_of if weighs else None
        self.searcher = EstimateSearcher(task, steps, self.budget, plan.workers, seconds)
        self._trials, self._workers = run_search(self.searcher, source, 1, source.hooks), plan.workers or 1
        self.seconds = 0.0
        """By the clock or, on a table, as its `seconds` add up."""

    def play_round(self) -> bool:
        """False once the run is over."""
        started = time.monotonic()
        for trial in self._trials:
            self.seconds += (trial.seconds or 0) / self._workers
            if self.searcher.is_between_rounds:
                self.seconds += time.monotonic() - started if isinstance(self.source, Live) else 0
                return True
        return False

    def asked(self, space: Space) -> pl.DataFrame:
        """The configurations, with the `__folds` that they had, or NULL for all."""
        order, reached = self.source.order, self.searcher.reached
        folds = [None if had == len(order) else order[:had].tolist() for had in reached]
        return configuration_frame(space, self.searcher.entrants).with_columns(
            dataset=pl.lit(self.source.dataset), __folds=pl.Series(folds, dtype=pl.List(pl.Int64))
        )


def _compared_steps(pool: Lookup | Live) -> list[str]:
    """The steps whose choices a pool compares: all for ΔE1, the last regular one for ΔE2, and none for ΔE3."""
    names, first = pool.space.step_names, pool.pool.find("n")
    if first < 0:
        return names
    return [] if "r" in pool.pool[first:] else names[:first][-1:]


def _estimated(
    sources: Sequence[Lookup | Live], space_of: Callable[[str], Space], plan: Plan, elapsed: float
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The figures, and the configurations evaluated. The datasets share the time that is left evenly."""
    datasets = {name: list(own) for name, own in groupby(sources, lambda source: source.dataset)}
    allowed, figures, asked = (60 * (plan.minutes or math.inf) - elapsed) / len(datasets), [], []
    for name, own in datasets.items():
        pools, space = [_Pool(source, plan) for source in own], space_of(name)
        for _ in _checkpoints(pools, plan, allowed):
            rows = estimated_figures(name, space, [pool.searcher for pool in pools], plan.propagation)
            if not plan.precision or half_width(rows) <= plan.precision:
                break
        else:
            note(f"The evaluations ended before {name} reached a precision of {plan.precision:g}.")
        for pool in pools:
            if isinstance(pool.source, Live) and np.isinf(pool.searcher.means).all():
                pool.source.report_no_error()
        figures.append(rows)
        asked += [pool.asked(space) for pool in pools]
    return pl.concat(figures, how="vertical_relaxed"), pl.concat(asked, how="diagonal_relaxed")


def _checkpoints(pools: list[_Pool], plan: Plan, seconds: float) -> Iterator[None]:
    """Play a round of each pool in turn. Pause whenever the precision is to be checked, and at the end."""
    running, check = pools, _FIRST_CHECK if plan.precision else math.inf
    total = 0 if plan.precision or plan.minutes else sum(pool.budget for pool in pools)
    with progress(total, pools[0].source.dataset, " evaluations") as bar:
        while running := [pool for pool in running if pool.play_round()]:
            bar.update(sum(pool.searcher.evaluations for pool in pools) - bar.n)
            is_opening = not any(pool.searcher.finished.any() for pool in pools)
            if sum(pool.seconds for pool in pools) >= seconds and not is_opening:
                break
            if (most := max(pool.searcher.evaluations for pool in pools)) >= check:
                check = most * _CHECK_GROWTH
                yield
    yield
