"""`estimate`: a grid's figures from a part of its configurations."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from numbers import Real
from typing import TYPE_CHECKING, Any

import polars as pl

from pipequant.analysis.contribution import COMPONENT, ec
from pipequant.errors import PipequantError
from pipequant.notes import note, progress
from pipequant.opening import open_table
from pipequant.searching.estimating.estimator import EstimateSearcher
from pipequant.searching.lookup import Lookup, lookups
from pipequant.searching.runner import check_count, run_search, run_seed
from pipequant.searching.searcher import Task
from pipequant.space import Configuration, Space
from pipequant.studies.estimate_figures import Figures, half_width
from pipequant.table.metadata import Evaluated, Metadata
from pipequant.table.reading import open_frame
from pipequant.table.table import Table
from pipequant.table.writing import check_output, configuration_frame

if TYPE_CHECKING:
    from pipequant.studies.live import Live

DEFAULT_BUDGET = 100
MOST_EVALUATIONS = 20_000
_FIRST_CHECK, _CHECK_GROWTH = 30, 1.25


@dataclass(frozen=True)
class _Plan:
    budget: int
    precision: float | None
    path: str | None
    propagation: bool
    seed: int

    def stops(self) -> Iterator[int]:
        """After how many evaluations of each pool the figures are worked out."""
        stop = _FIRST_CHECK
        while self.precision is not None and stop < self.budget:
            yield stop
            stop = int(stop * _CHECK_GROWTH)
        yield self.budget


def estimate(
    source: Any,
    X: Any = None,
    y: Any = None,
    *,
    budget: int | None = None,
    precision: float | None = None,
    path: str | None = None,
    propagation: bool = False,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    **options: Any,
) -> pl.DataFrame:
    """Estimate the ECs that the full grid would give, with 95% intervals: one row per dataset and component.

    `source` is a table to replay, with the keywords of `open_table`; or a pipeline to evaluate on `X` and `y`,
    with those of `grid`, and `metric` and `maximize`. The rows are the steps, or else the algorithms and
    hyperparameters of `path`. `budget` limits the evaluations per dataset and, with `propagation`, per pool;
    it is 100 unless `precision` is given, which stops once no interval is wider than twice that value.
    `out` receives the rows evaluated. With a pipeline, the same call resumes it and `grid` completes it.
    """
    plan = _checked(budget, precision, path, propagation, seed)
    if X is None:
        return _replayed(open_table(source, **options), plan, out, force)
    return _live(source, X, y, plan, options | {"seed": seed, "out": out, "force": force})


def _checked(
    budget: int | None, precision: float | None, path: str | None, propagation: bool, seed: int
) -> _Plan:
    check_count("seed", seed, 0)
    if precision is not None and not (isinstance(precision, Real) and precision > 0):
        raise PipequantError(
            f"--precision must be a number above 0, in the metric's units, not {precision!r}."
        )
    if budget is None:
        budget = DEFAULT_BUDGET if precision is None else MOST_EVALUATIONS
    check_count("budget", budget)
    return _Plan(int(budget), precision, path, propagation, int(seed))


def _replayed(table: Table, plan: _Plan, out: str | os.PathLike[str] | None, force: bool) -> pl.DataFrame:
    if out is not None:
        check_output(out, force=force)
    found = lookups(table, plan.path, propagation=plan.propagation)
    spaces = {each.dataset: table.space_of(each.dataset) for each in found}
    figures, asked = _estimated(found, spaces, plan)
    metadata = replace(table.metadata, space=table.space, maximized=tuple(table.layout["maximized"]))
    evaluated = _evaluated(table.frame().lazy(), asked, metadata, table.metric, table.maximize)
    if out is not None:
        evaluated.save(out, force=force)
    return _with_noise_floor(figures, evaluated, plan)


def _live(pipeline: Any, X: Any, y: Any, plan: _Plan, options: dict[str, Any]) -> pl.DataFrame:
    from pipequant.studies.live import live_pools
    from pipequant.studies.sessions import open_session

    metric, maximize = options.pop("metric", None), options.pop("maximize", None)
    with open_session(pipeline, X, y, {**options, "maximize": maximize}, searcher="estimate") as session:
        pools = live_pools(session, plan.path, plan.propagation, metric, maximize)
        if ranges := [
            name for each in pools for name, one in each.space.hyperparameters.items() if one.range
        ]:
            raise PipequantError(
                f"{ranges[0]} is a range, so there is no grid whose figures could be estimated. "
                "Add `count` to the range, or use `pipequant search`."
            )
        figures, asked = _estimated(pools, dict.fromkeys(session.datasets, session.space), plan)
        evaluated = _evaluated(session.rows(), asked, session.metadata, pools[0].metric, pools[0].sign < 0)
    return _with_noise_floor(figures, evaluated, plan)


def _evaluated(
    rows: pl.LazyFrame, asked: pl.DataFrame, metadata: Metadata, metric: str, maximize: bool
) -> Table:
    """The rows of the configurations asked for, as a table."""
    schema = rows.collect_schema()
    keys = asked.lazy().cast({name: schema[name] for name in asked.columns}, strict=False)
    own = rows.join(keys, on=asked.columns, how="semi", nulls_equal=True, maintain_order="left").collect()
    if own.is_empty():
        raise PipequantError("None of the configurations asked for is in the table. Raise --budget.")
    origin = metadata.origin if isinstance(metadata.origin, Evaluated) else Evaluated()
    metadata = replace(metadata, origin=replace(origin, searcher="estimate"), metric=metric)
    return open_table(open_frame(own, metadata), maximize=maximize)


def _with_noise_floor(figures: pl.DataFrame, evaluated: Table, plan: _Plan) -> pl.DataFrame:
    """The floor is that of `ec_seen`: what `ec` gives on the rows evaluated."""
    floors = ec(evaluated, level=None if plan.path else "step", path=plan.path, seed=plan.seed)
    key = ["dataset", *COMPONENT]
    floor = figures.join(floors, on=key, how="left", nulls_equal=True, maintain_order="left")["noise_floor"]
    return figures.insert_column(figures.columns.index("ec_seen") + 1, floor)


def _estimated(
    pools: Sequence[Lookup | Live], spaces: dict[str, Space], plan: _Plan
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The figures, and the configurations that were asked for."""
    if (most := min(plan.budget, max(each.space.size for each in pools))) > MOST_EVALUATIONS:
        raise PipequantError(
            f"A budget of {most:,} is over the limit of {MOST_EVALUATIONS:,}. Lower it, or run `pipequant grid`."
        )
    figures, asked = [], []
    total = 0 if plan.precision else sum(min(plan.budget, each.space.size) for each in pools)
    with progress(total, "estimate", " evaluations") as bar:
        for dataset, own in groupby(pools, lambda each: each.dataset):
            answer, configurations = _of_dataset(list(own), spaces[dataset], plan, bar)
            figures.append(answer)
            asked.append(
                configuration_frame(spaces[dataset], configurations).with_columns(dataset=pl.lit(dataset))
            )
    short = [each for each in figures if plan.precision and half_width(each) > plan.precision]
    if short:
        note(
            f"The budget ran out before {short[0]['dataset'][0]} reached a precision of {plan.precision:g}"
            + (f", as it did for {len(short) - 1:,} more datasets." if len(short) > 1 else ".")
        )
    return pl.concat(figures, how="vertical_relaxed"), pl.concat(asked, how="diagonal_relaxed")


def _of_dataset(
    pools: Sequence[Lookup | Live], space: Space, plan: _Plan, bar: Any
) -> tuple[pl.DataFrame, list[Configuration]]:
    dataset = pools[0].dataset
    seed = run_seed(plan.seed, dataset)
    searchers = [
        EstimateSearcher(Task(each.space, plan.budget, seed, 0, each.folds, plan.path)) for each in pools
    ]
    runs = [run_search(*pair) for pair in zip(searchers, pools, strict=True)]
    summary, done = Figures(dataset, space, plan.path, plan.propagation), 0
    asked: list[Configuration] = []
    for stop in plan.stops():
        before = len(asked)
        for run in runs:
            for trial in islice(run, stop - done):
                asked.append(trial.configuration)
                bar.update()
        if done and len(asked) == before:
            break
        done, figures = stop, summary.of(searchers)
        if plan.precision is not None and half_width(figures) <= plan.precision:
            break
    for pool, searcher in zip(pools, searchers, strict=True):
        if not isinstance(pool, Lookup) and searcher.seen()[1].min() == float("inf"):
            pool.report_no_error()
    return figures, asked
