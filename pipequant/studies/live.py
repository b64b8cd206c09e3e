"""A pipeline and its data as an `evaluate` function: the live counterpart of a look-up."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import polars as pl

from pipequant.errors import PipequantError, unknown
from pipequant.notes import note
from pipequant.run.session import Session
from pipequant.seeding import unchanged_globals
from pipequant.space import Configuration, Space


@dataclass
class Live:
    """One pool of one dataset."""

    session: Session
    dataset: str
    pool: str
    space: Space
    metric: str
    sign: int
    listed: frozenset[frozenset] | None
    """The configurations that a list of param_grids names, where those are fewer than the space's."""
    _failure: str | None = None
    _results: dict[tuple[frozenset, int], float | None] = field(default_factory=dict)

    @property
    def folds(self) -> int:
        return self.session.folds(self.dataset)

    @property
    def label(self) -> str:
        return f"{self.dataset} (pool {self.pool})" if "n" in self.pool else self.dataset

    def __call__(self, configuration: Configuration, folds: range) -> tuple[float | None, None]:
        key = frozenset(configuration.items()), folds.stop
        if key not in self._results and (self.listed is None or key[0] in self.listed):
            with unchanged_globals():  # a searcher that draws on them must ask the same when it resumes
                rows = self.session.evaluate([configuration], self.dataset, range(folds.stop))
            self._failure = self._failure or next(iter(rows["failure"].drop_nulls()), None)
            error = self.sign * sum(rows[self.metric].fill_null(math.nan)) / folds.stop
            self._results[key] = error if math.isfinite(error) else None
        return self._results.get(key), None

    def report_no_error(self) -> None:
        """Say why no trial gave an error. Only in a pool with naive algorithms can a run do without one."""
        if self._failure is None:
            note(f"{self.label}: no trial has a {self.metric} on every fold.")
            return
        problem = f"{self.label}: every trial failed, the first with: {self._failure.strip()}"
        if "n" not in self.pool and len(self.session.datasets) == 1:
            raise PipequantError(f"{problem}\nMend the cause, and run again with --retry.")
        note(problem)


def live_pools(
    session: Session, path: str | None, propagation: bool, metric: str | None, maximize: bool | None
) -> list[Live]:
    """What a search covers, per dataset: its regular pool or, for `propagation`, each of its pools."""
    space, pipeline = session.space, session.evaluator
    if propagation and len(space.steps) > 1 and not space.naive:
        raise PipequantError(
            "--propagation searches the pools with naive algorithms, and the pipeline names none. "
            "Set `naive = true` in the pipeline file, or name them with --naive STEP=ALGORITHM."
        )
    schema = session.rows().collect_schema()
    scores = [name for name, kind in schema.items() if kind == pl.Float64 and name not in space.columns]
    wanted = metric or session.metadata.metric
    if (column := next((name for name in scores if name.lower() == wanted.lower()), None)) is None:
        raise unknown("metric", wanted, scores)
    sign = -1 if (column in session.metadata.maximized if maximize is None else maximize) else 1
    listed = None
    if pipeline.size != space.size:
        listed = frozenset(frozenset(each.items()) for each in pipeline.configurations())
    pools = {name: each for name, each in space.pools(path).items() if propagation or "n" not in name}
    return [
        Live(session, dataset, name, narrowed, column, sign, listed)
        for dataset in session.datasets
        for name, narrowed in pools.items()
    ]
