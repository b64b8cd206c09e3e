"""`estimate`: a grid's figures from a part of its configurations."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from numbers import Real
from typing import Any, Unpack, cast

import polars as pl

from pipequant.analysis.contribution import COMPONENT, ec
from pipequant.errors import PipequantError
from pipequant.notes import note, progress
from pipequant.opening import open_table
from pipequant.run.settings import PipelineOptions, RunOptions
from pipequant.searching.lookup import Lookup, lookups
from pipequant.searching.runner import check_count
from pipequant.space import Space
from pipequant.studies.estimate_figures import Figures, half_width
from pipequant.studies.estimate_rounds import DEFAULT_BUDGET, Plan, Rounds
from pipequant.studies.live import Live, live_pools
from pipequant.studies.sessions import open_session
from pipequant.table.metadata import Evaluated, Metadata
from pipequant.table.reading import TableOptions, open_frame
from pipequant.table.table import Table
from pipequant.table.writing import check_output, configuration_frame

MOST_EVALUATIONS = 20_000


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
                 With no budget, `precision` or `minutes`, it tries 100 configurations, or fewer in a pool whose
                 cost is weighed once more time promises little.
    precision    Stop once no interval is wider than twice this.
    minutes      Stop after this long. On a table it is simulated from the column `seconds`.
    path         Estimate this path's algorithms and hyperparameters, and not the steps.
    propagation  Also search the pools with naive algorithms.
    workers      The evaluations chosen at a time in each pool. The default does not depend on the machine.
    weigh_cost   Prefer what is quick to evaluate. On by default for a pipeline, and with `minutes`.
    out          Receives the rows evaluated. With a pipeline, the same call resumes it and `grid` completes it.
    """
    started = time.monotonic()
    for name, amount in {"precision": precision, "minutes": minutes}.items():
        if amount is not None and not (isinstance(amount, Real) and amount > 0):
            raise PipequantError(f"--{name} must be a number above 0, not {amount!r}.")
    unlimited = budget is None and precision is None and minutes is None
    if budget is None:
        budget = DEFAULT_BUDGET if unlimited else MOST_EVALUATIONS
    check_count("budget", budget)
    check_count("workers", 1 if workers is None else workers)
    check_count("seed", seed := options.get("seed", 0), 0)
    plan = Plan(int(budget), precision, minutes, path, propagation, workers, weigh_cost, int(seed), unlimited)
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
    spaces = {lookup.dataset: table.space_of(lookup.dataset) for lookup in found}
    figures, asked = _estimated(found, spaces, plan, lambda _: 60 * (plan.minutes or math.inf) / len(spaces))
    metadata = replace(table.metadata, space=table.space, maximized=tuple(table.layout["maximized"]))
    rows = table.frame() if table.at is None else table.query("FROM query_table($rows)", rows=table.scores)
    evaluated = _evaluated(rows.lazy(), asked, metadata, table.metric, table.maximize)
    if out is not None:
        evaluated.save(out, force=force)
    return _with_noise_floor(figures, evaluated, plan)


def _live(
    pipeline: Any, X: Any, y: Any, plan: Plan, options: EstimateOptions, started: float
) -> pl.DataFrame:
    metric, deadline = options.pop("metric", None), started + 60 * (plan.minutes or math.inf)
    given = cast(PipelineOptions, {name: value for name, value in options.items() if value is not None})
    with open_session(pipeline, X, y, given, searcher="estimate") as session:
        plan = _narrowed(plan, session.metadata)
        pools = list(live_pools(session, plan.path, plan.propagation, metric, options.get("maximize")))
        if ranges := [
            name for pool in pools for name, values in pool.space.hyperparameters.items() if values.range
        ]:
            raise PipequantError(
                f"{ranges[0]} is a range, so there is no grid whose figures could be estimated. "
                "Add `count` to the range, or use `pipequant search`."
            )
        if not plan.workers:
            pools[0].note_idle_workers()
        spaces = dict.fromkeys(session.datasets, session.space)
        figures, asked = _estimated(pools, spaces, plan, lambda left: (deadline - time.monotonic()) / left)
        scorer = pools[-1].scorer
        evaluated = _evaluated(session.rows(), asked, session.metadata, scorer.metric, scorer.maximize)
    return _with_noise_floor(figures, evaluated, plan)


def _narrowed(plan: Plan, metadata: Metadata) -> Plan:
    """A flat space has one step with one algorithm, so only its hyperparameters have figures."""
    space = metadata.space
    if plan.path or not space or "functions" not in metadata.pipeline or metadata.pipeline["objective"]:
        return plan
    return replace(plan, path=space.steps[0].algorithms[0].name)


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


def _estimated(
    pools: Sequence[Lookup | Live], spaces: dict[str, Space], plan: Plan, seconds: Callable[[int], float]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The figures, and the configurations evaluated. `seconds(n)` is the time for the next of n datasets left."""
    if (most := min(plan.budget, max(pool.space.size for pool in pools))) > MOST_EVALUATIONS:
        raise PipequantError(
            f"A budget of {most:,} is over the limit of {MOST_EVALUATIONS:,}. Lower it, or run `pipequant grid`."
        )
    figures: list[pl.DataFrame] = []
    asked = []
    total = 0 if plan.precision or plan.minutes else sum(min(plan.budget, pool.space.size) for pool in pools)
    with progress(total, "estimate", " evaluations") as bar:
        for dataset, own in groupby(pools, lambda pool: pool.dataset):
            rounds = Rounds(list(own), plan, seconds(len(spaces) - len(figures)))
            figures.append(_of_dataset(rounds, spaces[dataset], plan, bar.update))
            evaluated = configuration_frame(
                spaces[dataset], [configuration for configuration, _ in rounds.evaluated]
            )
            folds = pl.Series([had for _, had in rounds.evaluated], dtype=pl.List(pl.Int64))
            asked.append(evaluated.with_columns(dataset=pl.lit(dataset), __folds=folds))
    short = [rows for rows in figures if plan.precision and half_width(rows) > plan.precision]
    if short:
        note(
            f"The evaluations ended before {short[0]['dataset'][0]} reached a precision of {plan.precision:g}"
            + (f", as they did for {len(short) - 1:,} more datasets." if len(short) > 1 else ".")
        )
    return pl.concat(figures, how="vertical_relaxed"), pl.concat(asked, how="diagonal_relaxed")


def _of_dataset(rounds: Rounds, space: Space, plan: Plan, advance: Callable[[int], object]) -> pl.DataFrame:
    summary, done = Figures(rounds.pools[0].source.dataset, space, plan.path, plan.propagation), 0
    for stop in plan.stops():
        for count in rounds.until(stop):
            advance(count)
        if len(rounds.evaluated) == done:
            continue
        done, figures = len(rounds.evaluated), summary.of(rounds.searchers, rounds.evaluations)
        if plan.precision is not None and half_width(figures) <= plan.precision:
            break
    for pool in rounds.pools:
        if isinstance(pool.source, Live) and pool.searcher.seen()[1].min() == math.inf:
            pool.source.report_no_error()
    return figures
