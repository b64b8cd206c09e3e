"""`study`: the paper's six claims, each tested on full tables of its pipeline."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Unpack

import polars as pl

from pipequant.analysis.contribution import COMPONENT, ec, propagation
from pipequant.analysis.wording import component_name
from pipequant.errors import check_count
from pipequant.opening import Source, open_table
from pipequant.studies.benchmarking.benchmark import Benchmark, benchmark
from pipequant.studies.benchmarking.statistics import averaged
from pipequant.table.reading import TableOptions
from pipequant.table.table import Table

TABLES = ("white-cells-tecom", "white-cells-cellavision", "solar-cells-mono", "solar-cells-poly")
_PATH = "haralick/isomap/random_forest"
_SCOPES = {"CASH": None, "HPO": _PATH}
_SEARCHERS = ("random", "smac")
_RUNS_AVERAGED = 5

# The paper gives no number for "follows" or "far less", so these two are ours.
_FOLLOWS, _FAR_LESS = 0.5, 0.25


class Claim(NamedTuple):
    statement: str
    orders: Sequence[tuple[str | float, str | float]]
    """Pairs of measures or constants. The claim holds if the first of each pair is the larger."""


CLAIMS = {
    "1": Claim(
        "Feature extraction contributes most.",
        [("EC of extraction", "EC of transform"), ("EC of extraction", "EC of learner")],
    ),
    "2a": Claim(
        "ISOMAP and the forest matter more than Haralick.",
        [("EC of isomap", "EC of haralick"), ("EC of random_forest", "EC of haralick")],
    ),
    "2b": Claim(
        "So do their hyperparameters.",
        [
            (f"EC of {name}", "EC of haralick.distance")
            for name in ("isomap.n_neighbors", "random_forest.n_estimators")
        ],
    ),
    "3a": Claim(
        "Random search estimates EC more accurately than SMAC.",
        [(f"smac's miss of ec, {scope}", f"random's miss of ec, {scope}") for scope in _SCOPES],
    ),
    "3b": Claim(
        "Random search follows the grid's propagation.",
        [
            (_FOLLOWS, f"random's miss of {name}, {scope}")
            for scope in _SCOPES
            for name in ("e_propagation", "gamma")
        ],
    ),
    "4": Claim(
        "Both searches cost far less than the grid.",
        [
            (_FAR_LESS, f"{name}'s share of {cost}, {scope}")
            for scope in _SCOPES
            for cost in ("trials", "time")
            for name in _SEARCHERS
        ],
    ),
    "5": Claim(
        "Direct error dominates.",
        [(f"e_direct of {step}", f"size of e_propagation of {step}") for step in ("extraction", "transform")],
    ),
    "6": Claim(
        "Gamma falls along the steps.",
        [("gamma of extraction", "gamma of transform"), ("gamma of transform", "gamma of learner")],
    ),
}


class Measure(NamedTuple):
    value: float | None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Study:
    """With several datasets, the one named `mean` averages them, as the paper's plots do."""

    verdicts: pl.DataFrame
    """Per claim and dataset: the `statement` and its `verdict`."""
    measures: pl.DataFrame
    """Per claim, measure and dataset: the `value`, with a 95% interval from `low` to `high`."""


def study(
    tables: Source | None = None,
    *,
    repeats: int = 10,
    seed: int = 0,
    jobs: int = -1,
    **options: Unpack[TableOptions],
) -> Study:
    """Test each claim on the four shipped tables, or on other full tables of the `paper` pipeline.

    The paper averages five runs of a searcher. That experiment is made `repeats` times, for its uncertainty.
    """
    check_count("repeats", repeats, 1)
    table = open_table(list(TABLES) if tables is None else tables, **options)
    table.space.searched(_PATH)
    rows = pl.concat([*_of_grid(table, seed), *_of_searches(table, repeats, seed, jobs)])
    if len(table.datasets) > 1:
        means = rows.group_by("measure").agg(pl.mean("value"), dataset=pl.lit("mean"))
        rows = pl.concat([rows, means], how="diagonal")
    found: dict[str, dict[str, Measure]] = {name: {} for name in table.datasets}
    for dataset, name, *figures in rows.iter_rows():
        found.setdefault(dataset, {})[name] = Measure(*figures)
    verdicts = [
        (key, claim.statement, dataset, verdict(claim, known))
        for key, claim in CLAIMS.items()
        for dataset, known in found.items()
    ]
    measures = [
        (key, name, dataset, *known.get(name, Measure(None)))
        for key, claim in CLAIMS.items()
        for name in dict.fromkeys(side for pair in claim.orders for side in pair if isinstance(side, str))
        for dataset, known in found.items()
    ]
    schema = dict.fromkeys(("claim", "measure", "dataset"), pl.String) | dict.fromkeys(
        Measure._fields, pl.Float64
    )
    return Study(
        pl.DataFrame(verdicts, ["claim", "statement", "dataset", "verdict"], orient="row"),
        pl.DataFrame(measures, schema, orient="row"),
    )


def verdict(claim: Claim, known: Mapping[str, Measure]) -> str:
    """`holds` or `fails` by the values, `clearly` if the intervals say so too, or else `no figure`."""

    def measure(side: str | float) -> Measure:
        return known.get(side, Measure(None)) if isinstance(side, str) else Measure(side, side, side)

    def above(first: float | None, second: float | None) -> bool:
        return first is not None and second is not None and first > second

    pairs = [(measure(larger), measure(smaller)) for larger, smaller in claim.orders]
    if any(above(smaller.low, larger.high) for larger, smaller in pairs):
        return "clearly fails"
    given = [(larger, smaller) for larger, smaller in pairs if None not in (larger.value, smaller.value)]
    if not all(above(larger.value, smaller.value) for larger, smaller in given):
        return "fails"
    if len(given) < len(pairs):
        return "no figure"
    return "clearly holds" if all(above(larger.low, smaller.high) for larger, smaller in pairs) else "holds"


def _measures(rows: pl.DataFrame, figure: str, names: pl.Expr | pl.Series) -> pl.DataFrame:
    """A figure with its interval, as the columns of `Measure` after the dataset and the measure's name."""
    return rows.select("dataset", measure=names, value=figure, low=f"{figure}_low", high=f"{figure}_high")


def _of_grid(table: Table, seed: int) -> Iterator[pl.DataFrame]:
    ecs = ec(table, seed=seed).filter(pl.col("path").is_null() | (pl.col("path") == _PATH))
    yield _measures(ecs, "ec", pl.Series([f"EC of {component_name(row)}" for row in ecs.to_dicts()]))
    steps, low, high = propagation(table, level="step", seed=seed), pl.col("low"), pl.col("high")
    for figure in ("e_direct", "gamma"):
        yield _measures(steps, figure, f"{figure} of " + pl.col("step"))
    yield _measures(steps, "e_propagation", "size of e_propagation of " + pl.col("step")).with_columns(
        pl.col("value").abs(), low=pl.max_horizontal(low, -high).clip(0), high=pl.max_horizontal(-low, high)
    )


def _of_searches(table: Table, repeats: int, seed: int, jobs: int) -> Iterator[pl.DataFrame]:
    for scope, path in _SCOPES.items():
        for name in _SEARCHERS:
            follows = name == "random"  # the paper compares no other's propagation
            runs = repeats * _RUNS_AVERAGED
            played = benchmark(table, name, path=path, runs=runs, seed=seed, propagation=follows, jobs=jobs)
            samples = {
                f"miss of {figure}": _misses(played, figure)
                for figure in (("ec", "e_propagation", "gamma") if follows else ("ec",))
            }
            samples["share of trials"] = played.outcomes.select("dataset", value="cost")
            samples["share of time"] = played.outcomes.select("dataset", value="time_cost")
            for what, sample in samples.items():
                means = averaged(
                    sample.filter(pl.col("value").is_finite()), ["dataset"], ["value"], ["value"]
                )
                yield _measures(means, "value", pl.lit(f"{name}'s {what}, {scope}"))


def _misses(played: Benchmark, figure: str) -> pl.DataFrame:
    """Per dataset and repeat: how far its runs' means lie from the grid's figures, over the size of those."""
    found, truth = pl.col(figure), pl.col(f"grid_{figure}")
    return (
        played.figures.group_by(
            "dataset", *COMPONENT, repeat=pl.col("run") // _RUNS_AVERAGED, maintain_order=True
        )
        .agg(found.mean().fill_null(0), truth.first())
        .group_by("dataset", "repeat", maintain_order=True)
        .agg(value=(found - truth).abs().sum() / truth.abs().sum())
    )
