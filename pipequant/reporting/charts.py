"""`figures`: the report's charts, one by one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Unpack

from pipequant.errors import unknown
from pipequant.opening import Source
from pipequant.reporting.benchmark_report import benchmark_figures
from pipequant.reporting.blocks import Figure, Section, Text
from pipequant.reporting.sections.contribution import contribution, propagation
from pipequant.reporting.sections.diagnosis import diagnosis
from pipequant.reporting.sections.pipeline import pipeline
from pipequant.reporting.sections.searchers import searchers
from pipequant.reporting.subject import ReportOptions, Subject, subject_of
from pipequant.studies.benchmarking.benchmark import Benchmark


class Figures(Mapping[str, Figure]):
    """Figures by name. Each analysis runs when a figure first needs it, the slow ones last."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._pending = [pipeline, contribution, propagation, diagnosis, searchers]
        self._found: dict[str, Figure] = {}
        self._needs: list[str] = []

    def __getitem__(self, name: str) -> Figure:
        self._look_for(name)
        if name not in self._found:
            raise KeyError(" ".join([str(unknown("figure", name, self._found)), *dict.fromkeys(self._needs)]))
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
            for section in self._pending[0](self._subject):
                self._add(section)
            del self._pending[0]

    def _add(self, section: Section) -> None:
        for block in [*section.blocks, *next(iter(section.by_dataset.values()), ())]:
            if isinstance(block, Figure):
                self._found[block.name] = block.narrowed(self._subject.opening, self._subject.path)
            elif isinstance(block, Text) and block.style == "needs":
                self._needs += block.sentences


def figures(
    table: Source | Benchmark, data: Any = None, y: Any = None, **options: Unpack[ReportOptions]
) -> Mapping[str, Figure]:
    """The report's figures by name, such as `pipeline` and `ec_steps`. The arguments are those of `report`.

    They show the best path unless `path` names another, and the mean over datasets unless `dataset` names one.
    Given the result of `benchmark`, they are its curves, ranks and critical-difference diagrams.
    """
    if isinstance(table, Benchmark):
        return benchmark_figures(table)
    return Figures(subject_of(table, data, y, **options))
