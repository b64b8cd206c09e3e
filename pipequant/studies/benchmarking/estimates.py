"""How well the trials made so far give the grid's EC and propagation. The figures come from the SQL macros."""

from __future__ import annotations

import polars as pl

from pipequant.analysis.contribution import COMPONENT, figures_of
from pipequant.space import Space
from pipequant.studies.benchmarking.states import POSITIONS, RUN, latest_by_then
from pipequant.table.table import Table

SPLIT = ("e_direct", "e_propagation", "gamma")
_PROPAGATION = ("delta_e2", "delta_e3", *SPLIT)
_TIE = 1e-12
_STATES_AT_ONCE = 10_000


def estimates(table: Table, runs: Table, trials: pl.DataFrame, states: pl.DataFrame) -> pl.DataFrame:
    """One row per state and component: each figure, and the grid's as `grid_<figure>`.

    A run without any error yet has seen no difference, so its EC is 0.
    """
    path, propagation = runs.metadata.runs.path, runs.metadata.runs.propagation
    names = ["ec", "coverage", *(_PROPAGATION if propagation else ())]
    keys = ["dataset", *COMPONENT]

    def figures(errors: pl.DataFrame) -> pl.DataFrame:
        found = figures_of(runs, errors, propagation=propagation, level=None if path else "step", path=path)
        return found.rename({"delta_e1": "ec"}, strict=False).select("replicate", *keys, *names)

    truth = figures(table.errors()).drop("replicate").rename({name: f"grid_{name}" for name in names})
    records = _records(trials, runs.space, path)
    states = _alike(states.select("replicate", *RUN, "axis", "at"), records)
    distinct = states.filter(pl.col("replicate") == pl.col("like"))
    seen = pl.concat(
        figures(_known_by_then(records, part, runs.space)) for part in distinct.iter_slices(_STATES_AT_ONCE)
    ).rename({"replicate": "like"})
    rows = states.join(truth, on="dataset", maintain_order="left_right")
    return (
        rows.join(seen, on=["like", *keys], how="left", nulls_equal=True, maintain_order="left")
        .with_columns(pl.col("ec").fill_null(0), pl.col("coverage").fill_null(0) / pl.col("grid_coverage"))
        .drop("grid_coverage", "like")
    )


def _records(trials: pl.DataFrame, space: Space, path: str | None) -> pl.DataFrame:
    """The trials that lowered the minimum of some choice. No other can change a figure."""
    scored = trials.drop_nulls("loss")
    lowest = pl.col("loss").cum_min().shift().fill_null(float("inf"))
    choices = [Space((step,)).columns if path else [step.name] for step in space.steps]
    return scored.filter(
        pl.any_horizontal((pl.col("loss") < lowest).over(*RUN, "pool", *columns) for columns in choices)
    )


def _alike(states: pl.DataFrame, records: pl.DataFrame) -> pl.DataFrame:
    """Each state with `like`: the first on its axis that has the same records behind it, and so the same figures."""
    numbered = records.select(*RUN, "spent", "clock")
    counted = latest_by_then(states, numbered.with_row_index("latest"))
    like = pl.col("replicate").min().over(*RUN, "axis", "latest")
    return counted.select(*states.columns, like=like)


def _known_by_then(records: pl.DataFrame, states: pl.DataFrame, space: Space) -> pl.DataFrame:
    return pl.concat(
        part.lazy()
        .select("replicate", *RUN, __="at")
        .join(records.lazy(), on=RUN)
        .filter(pl.col(POSITIONS[str(axis)]) <= pl.col("__"))
        .select("dataset", "replicate", pl.selectors.by_name(space.columns), error="loss")
        for (axis,), part in states.group_by("axis")
    ).collect()


def accuracy(figures: pl.DataFrame, last_step: str) -> pl.DataFrame:
    """Per state: mean absolute errors over its components, its coverage, and whether it ranks them rightly."""

    def miss(name: str) -> pl.Expr:
        return (pl.col(name) - pl.col(f"grid_{name}")).abs()

    size = pl.col("grid_ec").sum()
    measures = {
        "ec_error": miss("ec").mean(),
        "relative_ec_error": pl.when(size > _TIE).then(miss("ec").sum() / size),
        "coverage": pl.col("coverage").mean(),
    }
    if "gamma" in figures.columns:
        # Nothing follows the last step, so its split is right by definition and would flatter every searcher.
        judged = (pl.col("step") != last_step) & pl.col("grid_gamma").is_not_null()
        measures |= {f"{name}_error": miss(name).filter(judged).mean() for name in SPLIT}
        measures["propagation_defined"] = pl.col("gamma").is_not_null().filter(judged).mean()
    return figures.group_by("replicate").agg(**measures).join(_order(figures), on="replicate", how="left")


def _order(figures: pl.DataFrame) -> pl.DataFrame:
    """Over the pairs of components of one level that the grid sets apart: all in order, and the share that is."""
    components = figures.lazy().select("replicate", "level", "ec", "grid_ec")
    right = pl.col("ec") > pl.col("ec_right") + _TIE
    return (
        components.join(components, on=["replicate", "level"])
        .filter(pl.col("grid_ec") > pl.col("grid_ec_right") + _TIE)
        .group_by("replicate")
        .agg(ranked_right=right.all().cast(pl.Float64), pairs_right=right.mean())
        .collect()
    )
