"""Replayed searches beside the grid: their EC, and their regret curves."""

from __future__ import annotations

import polars as pl

from pipequant.analysis import wording
from pipequant.analysis.contribution import COMPONENT
from pipequant.opening import open_table
from pipequant.reporting import drawings
from pipequant.reporting.blocks import Block, Figure, Section, Text, needs
from pipequant.reporting.subject import Subject
from pipequant.studies.benchmarking.benchmark import Benchmark, benchmark
from pipequant.table.metadata import Imported

_GRID = "full grid"
_LEAST_FILLED, _FEW = 0.5, 30
_TITLE = "Searchers"
_INTRODUCTION = (
    "Each run is replayed from the table, and ends when it stops improving. "
    "CASH searches all paths at once, and HPO the hyperparameters of one."
)


def searchers(subject: Subject) -> Section:
    if obstacle := _obstacle(subject):
        return Section("searchers", _TITLE, [needs(obstacle)])
    table = open_table(subject.table, dataset=list(subject.detailed) if subject.several else None)
    paths: list[str | None] = [None] if _has_paths(subject) else []
    if subject.paths:  # the largest path, as a search saves nothing on a small one
        paths.append(
            subject.options["path"] or max(subject.paths, key=lambda path: table.space.on_path(path).size)
        )
    compared: list[Block] = []
    verdicts: list[Block] = [Text([_INTRODUCTION])]
    for path in paths:
        settings = {
            "path": path,
            "runs": subject.options["runs"],
            "seed": subject.options["seed"],
            "propagation": False,
        }
        result = benchmark(table, subject.options["searchers"], jobs=subject.options["jobs"], **settings)  # type: ignore[arg-type]
        keywords = ", ".join(f"{name}={value!r}" for name, value in settings.items())
        query = f"pq.benchmark(table, {result.summary['searcher'].to_list()!r}, {keywords})"
        heading, *verdict = result.verdict.splitlines()
        verdicts.append(Text(verdict, title=heading.removesuffix("."), style="points"))
        compared += [_regret(subject, path, result, query), _estimates(subject, path, result, query)]
    covers = [None, *subject.detailed] if subject.several else None
    return Section("searchers", _TITLE, compared, {subject.opening: verdicts}, covers)


def _has_paths(subject: Subject) -> bool:
    return any(len(step.algorithms) > 1 for step in subject.table.space.regular().steps)


def _obstacle(subject: Subject) -> str | None:
    if not (subject.options["runs"] and subject.options["searchers"]):
        return "This needs replayed searches, which were turned off. Use --runs 1 or more."
    space = subject.table.space.regular()
    if not subject.ec["ec"].count() or not (_has_paths(subject) or (subject.paths and space.size != 1)):
        return "A search needs two regular configurations or more that have an error."
    if isinstance(subject.table.metadata.origin, Imported) and not space.continuous and space.size < _FEW:
        return f"A search saves little on {space.size} configurations. `pipequant benchmark` replays some anyway."
    by_lookup = "Searches are replayed by look-up, which needs a grid that is mostly filled"
    if space.continuous:
        return f"{by_lookup}. This table searched ranges; list their values and run `pipequant grid`."
    steps = subject.ec.filter(pl.col("dataset").is_in(list(subject.detailed)), level="step")
    counts = steps.select("dataset", pl.col("configurations") + pl.col("failed")).unique(maintain_order=True)
    for name, held in counts.rows():
        if held < _LEAST_FILLED * (possible := subject.table.space_of(name).regular().size):
            return f"{by_lookup}, and {name} has {held:,} of {possible:,} configurations. `pipequant grid` fills one."
    return None


def _estimates(subject: Subject, path: str | None, result: Benchmark, query: str) -> Figure:
    rows = wording.labelled(subject.table, result.figures)
    grid = rows.unique(["dataset", *COMPONENT], maintain_order=True)
    runs = rows.group_by("dataset", "searcher", "label", maintain_order=True).agg(
        value=pl.mean("ec"), low=pl.min("ec"), high=pl.max("ec")
    )
    whole = grid.select("dataset", "label", searcher=pl.lit(_GRID), value="grid_ec")
    return Figure(
        f"searched_ec_{'path' if path else 'steps'}",
        f"EC, searching {path or 'all paths'}",
        "The closer a searcher's bar is to the grid's, the better it stands in for the grid. Bars are means over "
        "the runs, and lines span the runs.",
        f"{query}.figures",
        pl.concat([whole, runs], how="diagonal_relaxed"),
        drawings.compared(f"EC ({subject.table.metric})", _GRID, result.summary["searcher"].to_list()),
    )


def _regret(subject: Subject, path: str | None, result: Benchmark, query: str) -> Figure:
    reading = (
        "How far the best error so far lies above the grid's best. Lines are means over the runs in 95% bands, "
        "on a square-root scale."
    )
    shown, curves = "regret", [result.dataset_curves]
    if subject.several:
        shown, curves = "scaled_regret", [result.curves, *curves]
        reading += " It is a share of the span from a dataset's best error to its worst."
    rows = pl.concat(curves, how="diagonal_relaxed").filter(axis="trials")
    return Figure(
        f"regret_{'path' if path else 'steps'}",
        f"Regret, searching {path or 'all paths'}",
        reading,
        f"{query}.dataset_curves",
        rows.select(
            "dataset",
            "searcher",
            "at",
            value=shown,
            low=pl.col(f"{shown}_low").clip(0),
            high=f"{shown}_high",
        ),
        drawings.curves("trials", shown.replace("_", " "), result.summary["searcher"].to_list()),
    )
