"""Variance shares, joint EC, Shapley shares and the ablation path. The formulas are in `sql/`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Unpack

import polars as pl

from pipequant.analysis.frames import Figures
from pipequant.analysis.overview import BEST_ON_PATH
from pipequant.analysis.predictions.selection import algorithms_of, column_for, fixed_by
from pipequant.errors import PipequantError, as_list, check_known
from pipequant.notes import note
from pipequant.opening import Source, open_table
from pipequant.space import describe
from pipequant.table.bins import binned
from pipequant.table.reading import TableOptions
from pipequant.table.table import Table

MEASURES = ("variance", "joint_ec", "shapley", "ablation")

_SCHEMA: dict[str, Any] = {
    **dict.fromkeys(["dataset", "path", "measure", "component"], pl.String),
    "size": pl.Int64,
    **dict.fromkeys(["value", "share"], pl.Float64),
    **dict.fromkeys(["before", "after"], pl.String),
    **dict.fromkeys(["score", "coverage"], pl.Float64),
    "reason": pl.String,
}
_MOST_GROUPS = 50_000_000
_MOST_NUMBERS = 2**53  # cells are numbered through products of doubles

_SIZES = """
WITH _components AS (SELECT DISTINCT dataset, place, choices FROM component_choices('_cells')),
_shapes AS (SELECT dataset, count(*) AS places, product(choices + 1) AS numbers FROM _components GROUP BY dataset),
_counts AS (SELECT dataset AS _dataset, count(error) AS cells FROM _cells GROUP BY dataset)
SELECT max(places), max(numbers), sum(least(numbers, cells * 2 ** places))
FROM _shapes JOIN _counts ON _dataset IS NOT DISTINCT FROM dataset AND cells > 0
"""
_COMPLETENESS = """
SELECT dataset, cells / possible AS coverage,
    format('{:,} of {:,} {} failed or were not tried', (possible - cells)::BIGINT, possible::BIGINT, $noun) AS reason
FROM _sets WHERE members = 0
"""
_QUERIES = {
    "variance": "SELECT dataset, components, variance AS value, share FROM variance_shares('_sets')",
    "shapley": "SELECT dataset, components, shapley AS value, share FROM shapley_shares('_sets')",
    "joint_ec": """
        SELECT dataset, components, joint_ec AS value, joint_ec / nullif(total_ec, 0) AS share
        FROM _sets
        WHERE members > 0 AND CASE
            WHEN len($joint::VARCHAR[]) > 0 THEN list_has_all($joint::VARCHAR[], components)
            ELSE len(components) <= 2 OR members = (SELECT bit_or(members) FROM _sets AS _all
                WHERE _all.dataset IS NOT DISTINCT FROM _sets.dataset)
        END
        QUALIFY len($joint::VARCHAR[]) = 0 OR members = max(members) OVER (PARTITION BY dataset)
        ORDER BY dataset, len(components), members
    """,
}
SEPARATOR = " + "
_STARTS = """
CREATE OR REPLACE TEMP TABLE _starts AS FROM baseline_configs($errors, fixed := map($columns, $texts))
"""
_MOVES: dict[str, Any] = {
    "dataset": pl.String,
    "components": pl.List(pl.String),
    **dict.fromkeys(["value", "score"], pl.Float64),
    **dict.fromkeys(["before", "after"], pl.String),
}


def importance(
    table: Source,
    *,
    path: str | None = None,
    measure: str | Sequence[str] | None = None,
    joint: str | Sequence[str] | None = None,
    baseline: Mapping[str, Any] | None = None,
    **options: Unpack[TableOptions],
) -> pl.DataFrame:
    """Exact importance of the steps, or of the hyperparameters on `path`: one row per dataset, measure and set.

    `measure` picks among `variance`, `joint_ec`, `shapley` and `ablation`. `joint` names the components whose joint
    EC is wanted, in place of every single one and pair. `baseline` fixes values of the ablation's start, as in
    `{"learner": "svm", "svm.C": 1}`.
    """
    opened = binned(open_table(table, **options))
    opened.refuse_runs()
    asked = as_list(measure)
    check_known("measure", MEASURES, *asked)
    wanted = [name for name in MEASURES if name in asked or not asked]
    path = _only_path(opened) if path is None else path
    opened.space.searched(path)  # refuses an unknown or naive path
    members = [column_for(opened, name, algorithms_of(opened, path)) for name in as_list(joint)]
    frames = [pl.DataFrame(schema=_SCHEMA | {"components": pl.List(pl.String)})]
    if shares := [name for name in wanted if name != "ablation"]:
        frames += _shares(opened, path, shares, members, insist="shapley" in asked)
    if "ablation" in wanted:
        frames.append(_ablation(opened, path, baseline or {}))
    joined = pl.concat(frames, how="diagonal_relaxed")
    if joined.is_empty():
        raise _nothing(opened, path)
    components = pl.col("components")
    joined = joined.with_columns(
        path=pl.lit(path, pl.String),
        component=components.list.join(SEPARATOR).replace("", None),
        size=components.list.len(),
    )
    return Figures(joined.select(list(_SCHEMA)).cast(pl.Schema(_SCHEMA)).sort("dataset", maintain_order=True))


def _only_path(table: Table) -> str | None:
    """With one regular path there are no steps to compare, so its hyperparameters are meant."""
    paths = table.query("SELECT DISTINCT choices FROM component_cells($errors) LIMIT 2", errors=table.scored)
    return "/".join(paths.item()) if len(paths) == 1 else None


def _shares(
    table: Table, path: str | None, measures: list[str], joint: list[str], *, insist: bool
) -> Iterator[pl.DataFrame]:
    """The measures that come from sets of components, each row with how complete its dataset is."""
    table.query(
        "CREATE OR REPLACE TEMP TABLE _cells AS FROM component_cells($errors, on_path := $path)",
        errors=table.scored,
        path=path,
    )
    places, numbers, groups = table.query(_SIZES).row(0)
    if places is None:
        raise _nothing(table, path)
    varied = table.query("SELECT DISTINCT component FROM component_choices('_cells') ORDER BY 1")["component"]
    check_known("component with several choices:", varied.to_list(), *joint)
    if numbers > _MOST_NUMBERS:
        raise PipequantError(
            f"{places} components with this many choices are more than importance can combine, and more than a "
            "complete table could hold. Hold some fixed with --where, or use `pipequant ec`."
        )
    if "shapley" in measures and groups > _MOST_GROUPS:
        problem = (
            f"Shapley shares of {places} components need {groups:,.0f} groups, and the limit is {_MOST_GROUPS:,}. "
            "Hold some fixed with --where, or pick one --dataset."
        )
        if insist:
            raise PipequantError(problem)
        note(f"Left out: {problem}")
        measures.remove("shapley")
    table.query(
        "CREATE OR REPLACE TEMP TABLE _sets AS FROM component_sets('_cells', largest := $largest)",
        largest=places if "shapley" in measures else max(2, len(joint)),
    )
    completeness = table.query(_COMPLETENESS, noun="paths" if path is None else "configurations")
    for name in measures:
        rows = table.query(_QUERIES[name], **({"joint": joint} if name == "joint_ec" else {}))
        rows = rows.join(completeness, on="dataset", how="left", nulls_equal=True, maintain_order="left")
        yield rows.with_columns(
            measure=pl.lit(name), reason=pl.when(pl.col("value").is_null()).then("reason")
        )


def _ablation(table: Table, path: str | None, baseline: Mapping[str, Any]) -> pl.DataFrame:
    """Per dataset, a row for the start and one for each move, with its gain and the score that it reaches."""
    fixed = fixed_by(table, baseline, path)
    table.query(_STARTS, errors=table.scored, columns=list(fixed), texts=list(fixed.values()))
    table.query(f"CREATE OR REPLACE TEMP TABLE _goals AS {BEST_ON_PATH}", errors=table.scored, path=path)
    starts, goals = (table.query(f"SELECT count(*) FROM {name}").item() for name in ("_starts", "_goals"))
    if starts < goals:
        problem = f"No configuration with an error has {', '.join(f'{name}={text}' for name, text in fixed.items())}"
        if not starts:
            raise PipequantError(f"{problem}. Fix fewer values of the baseline, or others.")
        note(f"{problem} in {goals - starts:,} of {goals:,} datasets, so they have no ablation path.")

    rows, earlier = [], dict[str, Any]()
    moves = table.query("FROM ablation_path($errors, '_starts', '_goals')", errors=table.scored)
    for move in moves.to_dicts():
        reached = {
            name: text.title() if text and table.columns[name] == "BOOLEAN" else text
            for name, text in zip(move["names"], move["choices"], strict=True)
        }
        before, after = (_named(side, move["components"]) for side in (earlier, reached))
        if not move["move"]:
            before, after = None, describe(table.steps, reached)
        score = table.sign * move["error"]
        rows.append((move["dataset"], move["components"], move["gain"], score, before, after))
        earlier = reached
    total = pl.col("value").sum().over("dataset")
    return pl.DataFrame(rows, _MOVES, orient="row").with_columns(
        measure=pl.lit("ablation"), share=pl.when(total != 0).then(pl.col("value") / total)
    )


def _named(configuration: Mapping[str, Any], components: list[str]) -> str | None:
    return SEPARATOR.join(
        str(configuration[name]) if "__" in name else describe([name], configuration) for name in components
    )


def _nothing(table: Table, path: str | None) -> PipequantError:
    example = "/".join(step.algorithms[0].name for step in table.space.regular().steps if step.algorithms)
    return PipequantError(
        f"No hyperparameter takes several values with an error on the path {path!r}. Name another path."
        if path
        else f"No step has several regular algorithms with an error. For the hyperparameters, add --path {example}."
    )
