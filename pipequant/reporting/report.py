"""`report`, one HTML file that opens offline, and `figures`, its charts one by one."""

from __future__ import annotations

import gzip
import json
import os
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Unpack

import polars as pl
from vl_convert import javascript_bundle

from pipequant import cache
from pipequant.errors import option_words, unknown
from pipequant.notes import each_note_once, progress
from pipequant.opening import Source
from pipequant.reporting.benchmark_report import benchmark_figures, write_report
from pipequant.reporting.blocks import PATH, VIEW, Figure, Listing, Section, path_literals
from pipequant.reporting.drawings import LINE_HEIGHT, NARROW_LABELS, WIDE_LABELS, styled
from pipequant.reporting.page import cell, check_page, write_page
from pipequant.reporting.sections import SECTIONS, WITH_FIGURES
from pipequant.reporting.subject import ReportOptions, Subject, subject_of
from pipequant.studies.benchmarking.benchmark import Benchmark

_DIGITS = 5


@each_note_once()
def report(
    table: Source | Benchmark,
    data: Any = None,
    y: Any = None,
    *,
    out: str | os.PathLike[str] = "report.html",
    title: str | None = None,
    force: bool = False,
    **options: Unpack[ReportOptions],
) -> Path:
    """Write a table's findings and figures as one HTML file, and return its path.

    `table` may also be the result of `benchmark`.

    data, y       What filled the table. It adds a learning curve, and the worst mistakes with their images or rows.
    pipeline      With the data, the pipeline that filled the table, if it uses your own code.
    out           An earlier report is replaced; any other file only with `force`.
    path          The path to open with (by default the best) and to replay searches on (the largest).
    by            A column of the examples to slice by. By default, up to three that have few values.
    searchers     Those to compare with the grid, by default random, with 5 `runs` each (0 for none).
    target_error  The value of the metric that is good enough, for the diagnosis.
    """
    if isinstance(table, Benchmark):
        return write_report(table, out, title=title, force=force)
    subject = subject_of(table, data, y, options)
    check_page(out, force, [*subject.table.files, data, subject.options["pipeline"]])
    sections: list[Section] = []
    with progress(len(SECTIONS), "report", "section") as bar:
        for build in SECTIONS:
            sections.append(build(subject))
            bar.update()
    blocks = [block for section in sections for block in section.all_blocks]
    figures = [block for block in blocks if isinstance(block, Figure)]
    boards = [block for block in blocks if isinstance(block, Listing) and block.searchable]
    numbers = {id(block): number for some in (figures, boards) for number, block in enumerate(some)}
    payload = _picks(subject) | {
        "covers": {section.name: section.covers for section in sections},
        "figures": list(map(_drawn, figures)),
        "boards": list(map(_listed, boards)),
    }
    return write_page(
        "report.html",
        out,
        title=title,
        fallback=subject.opening or f"{len(subject.table.datasets):,} datasets",
        subject=subject,
        sections=[section for section in sections if section.all_blocks],
        number_of=lambda block: numbers[id(block)],
        # Compressed, which also keeps markup in names inert.
        payload=gzip.compress(json.dumps(payload).encode(), 6, mtime=0),
        vega=_vega(),
    )


def _vega() -> str:
    """The script that draws charts. Bundling it takes two seconds, so it is cached."""
    key = version("vl-convert-python")
    script = cache.fetch("vega", [key]).get(key)
    if script is None:
        script = javascript_bundle().encode()  # type: ignore[call-arg]
        cache.keep({("vega", key): script})
    return script.decode()


def _picks(subject: Subject) -> dict[str, object]:
    """The datasets and paths that the reader can pick, each with what it puts into a query."""
    ranked = subject.path_errors.select("dataset", "path")
    best = dict(ranked.unique("dataset", keep="first").rows())
    tuned = dict(ranked.filter(pl.col("path").is_in(subject.paths)).unique("dataset", keep="first").rows())
    return {
        "datasets": [
            {
                "name": name,
                "scope": subject.scope(name),
                "bestPath": best.get(name),
                "openingPath": subject.options["path"] or tuned.get(name),
                **_openings(subject, name if subject.several else None),
            }
            for name in subject.scopes
        ],
        "detailed": {
            "scope": subject.scope(None, len(subject.detailed)),
            **_openings(subject, list(subject.detailed)),
        },
        "paths": [{"name": path, **path_literals(path)} for path in subject.offered_paths],
        "pathMark": PATH,
        "viewMark": VIEW,
        "lineHeight": LINE_HEIGHT,
    }


def _openings(subject: Subject, dataset: str | list[str] | None) -> dict[str, str]:
    """The lines that open the table again ahead of a query, in Python and in SQL."""
    options: dict[str, Any] = {**subject.table.options}
    options |= {"metric": subject.table.metric} if "metric" in options else {}
    options |= {"dataset": dataset} if dataset else {}
    keywords = "".join(f", {name}={value!r}" for name, value in options.items())
    flags = options | {
        "naive": list(map("=".join, options.get("naive", {}).items())),
        "at": str(options["at"]) if "at" in options else [],
    }
    command = shlex.join(["pipequant", "sql", subject.name, *option_words(flags)])
    return {
        "python": f"import pipequant as pq, polars as pl\ntable = pq.open_table({subject.name!r}{keywords})",
        "sql": "\n-- ".join(f"-- {command} QUERY".splitlines()),
    }


def _drawn(figure: Figure) -> dict[str, object]:
    return {
        "spec": styled(figure.drawing).to_dict(validate=False),
        "leastWidth": figure.least_width,
        "mostWidth": figure.most_width,
        "wideLabels": list(figure.wrapped(WIDE_LABELS).items()),
        "narrowLabels": list(figure.wrapped(NARROW_LABELS).items()),
        "views": list(figure.views.items()),
        "rows": figure.frame.with_columns(pl.col(pl.Float64).round_sig_figs(_DIGITS)).write_json(),
        **{name: getattr(figure, name) for name in ("title", "query", "mean", "sql")},
    }


def _listed(board: Listing) -> dict[str, object]:
    """Ranks stand in for the values, as they sort alike and are shorter."""
    return {
        "values": board.frame.select(pl.all().rank("dense")).rows(),
        "texts": [list(map(cell, row)) for row in board.frame.rows()],
    }


class Figures(Mapping[str, Figure]):
    """Figures by name. Each analysis runs when a figure first needs it, the slow ones last."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._pending = list(WITH_FIGURES)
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
    return Figures(subject_of(table, data, y, options))
