"""`figures`: the report's charts, one by one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Unpack

import polars as pl

from pipequant.errors import unknown
from pipequant.opening import Source
from pipequant.reporting.benchmark_report import benchmark_figures
from pipequant.reporting.blocks import PATH, VIEW, Figure, Section, path_literals
from pipequant.reporting.sections import (
    choices,
    contribution,
    diagnosis,
    epochs,
    examples,
    pipeline,
    searchers,
)
from pipequant.reporting.subject import ReportOptions, Subject, subject_of
from pipequant.studies.benchmarking.benchmark import Benchmark


class Figures(Mapping[str, Figure]):
    """Figures by name. Each analysis runs when a figure first needs it, the slow ones last."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._pending = [
            choices.choices,
            pipeline.pipeline,
            contribution.contribution,
            contribution.propagation,
            examples.examples,
            epochs.epochs,
            diagnosis.diagnosis,
            searchers.searchers,
        ]
        self._found: dict[str, Figure] = {}

    def __getitem__(self, name: str) -> Figure:
        self._look_for(name)
        if name not in self._found:
            raise KeyError(
                f"{unknown('figure', name, self._found)} The report says what a missing one needs."
            )
        return self._found[name]

    def __iter__(self) -> Iterator[str]:
        self._look_for(None)
        return iter(self._found)

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __repr__(self) -> str:
        return f"<pipequant figures: {', '.join(self)}>"

    def _look_for(self, name: str | None) -> None:
        while self._pending and name not in self._found:
            section = self._pending[0](self._subject)
            for block in [*section.blocks, *next(iter(section.by_dataset.values()), ())]:
                if isinstance(block, Figure):
                    views = _views(self._narrowed(block, section))
                    self._found |= {figure.name: figure for figure in views if len(figure.frame)}
            del self._pending[0]

    def _narrowed(self, figure: Figure, section: Section) -> Figure:
        """For the dataset and path that the report opens with or, in a section without a mean, its first dataset."""
        subject, covers = self._subject, section.covers or [self._subject.opening]
        picks, path = {"dataset": covers[0], "path": subject.path}, path_literals(subject.path or "")
        kept = [
            pl.col(name).eq_missing(value) for name, value in picks.items() if name in figure.frame.columns
        ]
        query = figure.query.replace(PATH, path["python"])
        if subject.several and covers[0] is not None:
            query = query.replace("(table", f"(pq.open_table(table, dataset={covers[0]!r})", 1)
        return replace(
            figure,
            title=f"{figure.title} on {subject.path}" if "path" in figure.frame.columns else figure.title,
            scope=subject.scope(covers[0], len(covers) - 1),
            frame=figure.frame.filter(True, *kept),
            query=query + figure.mean if covers[0] is None else query,
            sql=figure.sql and figure.sql.replace(PATH, path["sql"]),
        )


def _views(figure: Figure) -> Iterator[Figure]:
    """One figure for each view. The first keeps the plain name, and the others are like `slices by site`."""
    if not figure.views:
        yield figure
    for number, (view, literal) in enumerate(figure.views.items()):
        yield replace(
            figure,
            name=f"{figure.name} {view}" if number else figure.name,
            title=f"{figure.title}: {view}",
            frame=figure.frame.filter(view=view),
            query=figure.query.replace(VIEW, literal),
        )


def figures(
    table: Source | Benchmark, data: Any = None, y: Any = None, **options: Unpack[ReportOptions]
) -> Mapping[str, Figure]:
    """The report's figures by name, such as `choices`, `pipeline` and `ec_steps`. The arguments are those of `report`.

    They show the best path unless `path` names another, and all datasets together unless `dataset` names one.
    Given the result of `benchmark`, they are its curves and critical-difference diagrams.
    """
    if isinstance(table, Benchmark):
        return benchmark_figures(table)
    return Figures(subject_of(table, data, y, **options))
