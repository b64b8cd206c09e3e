"""A benchmark's figures, and a page that holds them with its tests."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from pipequant.errors import PipequantError
from pipequant.notes import note
from pipequant.reporting import drawings
from pipequant.reporting.blocks import Facts, Figure, Listing, Section, Text
from pipequant.reporting.page import File, check_page, write_page
from pipequant.studies.benchmarking.benchmark import Benchmark
from pipequant.studies.benchmarking.statistics import ALPHA
from pipequant.table.metadata import Metadata

_MEASURES = {"hypervolume_regret": "hypervolume regret", "regret": "regret", "ec_error": "EC error"}
_ACROSS_DATASETS = {
    "regret": ("scaled_regret", "regret, as a share of best to worst"),
    "ec_error": ("relative_ec_error", "EC error, as a share of the ECs (median)"),
}
_AXES = {"trials": "trials", "seconds": "time"}
_TERMS = {
    "CASH": "A search among all algorithms and their hyperparameters.",
    "HPO": "A search among the hyperparameters of one path, which is one algorithm for each step.",
    "trials": "The configurations evaluated. A part of the folds or epochs counts as that part of a trial.",
    "clock": "The seconds that those evaluations took when the table was filled.",
    "regret": "How far the best error found lies above the grid's best. Scaled, it is a share of best to worst.",
    "found": "The share of the runs that found the grid's best.",
    "trials to best": "The trials by which half of the runs had found the grid's best; empty if they never did.",
    "test": "The score of the configuration found, on a test set that no searcher saw.",
    "EC error": "How far the error contributions from a run's trials lie from the grid's; relative, as a share.",
    "ranked right": "The share of the runs whose error contributions come in the grid's order.",
    "coverage": "The share of the choices that a run tried.",
    "hypervolume regret": "With several objectives, how much of the Pareto front's volume a run missed.",
    "critical difference": "The least difference of two mean ranks that is more than chance, by Nemenyi's test.",
}


def benchmark_figures(result: Benchmark) -> dict[str, Figure]:
    """By name, such as `cash_regret_by_time` or `hpo_ec_error_critical_difference`."""
    figures: list[Figure] = []
    for mode in result.summary["mode"].unique(maintain_order=True):
        for measure in _MEASURES:
            if measure in result.summary and result.summary.filter(mode=mode)[measure].count():
                figures += _curves(result, mode, measure)
                figures += _critical_difference(result, mode, measure)
    return {figure.name: figure for figure in figures}


def _scope(result: Benchmark, mode: str) -> tuple[str, int]:
    datasets = result.outcomes.filter(mode=mode)["dataset"].unique()
    return f"{mode} on {datasets[0] if len(datasets) == 1 else f'{len(datasets):,} datasets'}", len(datasets)


def _curves(result: Benchmark, mode: str, measure: str) -> Iterator[Figure]:
    (scope, datasets), words = _scope(result, mode), _MEASURES[measure]
    shown, title = _ACROSS_DATASETS.get(measure, (measure, words)) if datasets > 1 else (measure, words)
    searchers = result.summary.filter(mode=mode)["searcher"].to_list()
    for axis, name in _AXES.items():
        rows = result.curves.filter(mode=mode, axis=axis)
        along = axis if axis == "trials" or datasets == 1 else "seconds (mean over datasets)"
        if rows[shown].count():
            yield Figure(
                f"{mode.lower()}_{measure}_by_{name}",
                f"{words[0].upper()}{words[1:]} by {name}, {scope}",
                f"Lower is better. Bands are 95% intervals over the {'datasets' if datasets > 1 else 'runs'}, "
                "and the vertical scale is a square root.",
                f"result.curves.filter(mode={mode!r}, axis={axis!r})",
                rows.select("searcher", "at", value=shown, low=f"{shown}_low", high=f"{shown}_high"),
                drawings.curves(along, title, searchers),
            )


def indistinguishable(ranks: Sequence[float], critical: float) -> list[tuple[float, float]]:
    """The longest stretches of ascending mean ranks that lie within the critical difference of one another."""
    groups: list[tuple[float, float]] = []
    reached = 0
    for first, rank in enumerate(ranks):
        last = max(index for index, other in enumerate(ranks) if other - rank <= critical)
        if last > max(first, reached):
            groups.append((rank, ranks[last]))
            reached = last
    return groups


def _critical_difference(result: Benchmark, mode: str, measure: str) -> Iterator[Figure]:
    ranked = result.ranks.filter(mode=mode, measure=measure).sort("mean_rank", maintain_order=True)
    if ranked.is_empty():
        return
    test, count = ranked.row(0, named=True), len(ranked)
    critical, ranks = test["critical_difference"], ranked["mean_rank"].to_list()
    groups = indistinguishable(ranks, critical if test["p_value"] < ALPHA else count)
    top, half = 1.3 + 0.5 * len(groups), (count + 1) // 2
    strokes: list[tuple] = [("line", 1, 0, count, 0, None)]
    for place, (name, rank) in enumerate(zip(ranked["searcher"], ranks, strict=True)):
        side, edge, line = ("left", 1, place) if place < half else ("right", count, count - 1 - place)
        y = top + line
        strokes += [("line", rank, 0, rank, y, None), ("line", rank, y, edge, y, None)]
        strokes.append((side, edge, y, None, None, f"{name} ({rank:.2f})"))
    strokes += [
        ("group", low, 0.6 + at / 2, high, 0.6 + at / 2, None) for at, (low, high) in enumerate(groups)
    ]
    bottom, length = top + half + 0.3, min(critical, count - 1)
    strokes.append(("line", 1, bottom, 1 + length, bottom, None))
    strokes.append(
        ("center", 1 + length / 2, bottom + 0.6, None, None, f"critical difference {critical:.2f}")
    )
    schema = {"kind": pl.String, **dict.fromkeys(("x", "y", "x2", "y2"), pl.Float64), "text": pl.String}
    yield Figure(
        f"{mode.lower()}_{measure}_critical_difference",
        f"Ranks in {_MEASURES[measure]} at the end, {_scope(result, mode)[0]}",
        f"A thick bar joins searchers that Nemenyi's test can't tell apart at 5%. {test['test'].capitalize()} test: "
        f"p = {test['p_value']:.2g} over {test['datasets']:,} datasets.",
        f"result.ranks.filter(mode={mode!r}, measure={measure!r})",
        pl.DataFrame(strokes, schema, orient="row"),
        drawings.critical_difference(count, int(bottom + 2)),
    )


def check_targets(
    report: File | None, folder: File | None, force: bool = False, inputs: Sequence[object] = ()
) -> None:
    if folder is not None and Path(folder).expanduser().is_file():
        raise PipequantError(f"{folder} is a file. Name a folder for the figures.")
    if report is not None:
        check_page(report, force, inputs)


def write_figures(result: Benchmark, folder: File) -> None:
    figures = benchmark_figures(result)
    for name, figure in figures.items():
        for ending in ("pdf", "svg"):
            figure.save(Path(folder, f"{name}.{ending}"))
    note(f"Wrote {len(figures)} figures to {folder}.")


def write_report(result: Benchmark, out: File, *, title: str | None = None, force: bool = False) -> Path:
    """One HTML file without scripts."""
    check_page(out, force, [file for part in result.parts for file in part.table.files])
    verdicts = [verdict.splitlines() for verdict in result.verdict.split("\n\n")]
    answer = [Text(lines, heading.removesuffix("."), "points") for heading, *lines in verdicts]
    frames = {
        "At the end of the runs": result.overview,
        "Tests across datasets": result.ranks,
        "On each dataset": _per_dataset(result),
    }
    listings = [Listing(name, rows, rows_shown=len(rows)) for name, rows in frames.items() if len(rows)]
    settings = Text([_settings(part.metadata) for part in result.parts], style="points")
    sections = [
        Section("answer", "Verdict", answer),
        Section("figures", "Figures", list(benchmark_figures(result).values())),
        Section("tables", "Tables", listings),
        Section("terms", "Terms", [Facts("", _TERMS)]),
        Section("origin", "What was replayed", [settings]),
    ]
    return write_page(
        "benchmark.html", out, title=title, fallback="Benchmark of searchers", sections=sections
    )


def _per_dataset(result: Benchmark) -> pl.DataFrame:
    """Means over the runs, and the median run's trials to reach the grid's best, if half of the runs do."""
    keys = ["mode", "dataset", "searcher"]
    reached = pl.col("trials_to_best").fill_null(math.inf).quantile(0.5, "lower")
    return (
        result.outcomes.group_by(keys, maintain_order=True)
        .agg(
            pl.mean("regret", "found", "ec_error", "trials"),
            trials_to_best=pl.when(reached.is_finite()).then(reached),
        )
        .sort(*keys[:2], "regret", maintain_order=True)
    )


def _settings(metadata: Metadata) -> str:
    runs = metadata.runs
    narrowing = "".join(
        f"; {name} {value}" for name, value in runs.options.items() if name in ("where", "at")
    )
    return (
        f"{runs.table} ({len(runs.first_seeds)} datasets), {f'HPO on {runs.path}' if runs.path else 'CASH'}: "
        f"{'highest' if runs.maximize else 'lowest'} {', with '.join([runs.metric, *runs.objectives])}; "
        f"{runs.runs} runs, budget {runs.budget or 'the number of configurations'}, patience {runs.patience}, "
        f"{runs.workers} simulated workers, seed {metadata.seed}{narrowing}."
    )
