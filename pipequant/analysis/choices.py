"""Which choice to take, and what each of the others loses. The formulas are in `sql/`."""

from __future__ import annotations

from functools import partial
from typing import Unpack

import polars as pl

from pipequant.analysis.contribution import LEVELS, check_level
from pipequant.analysis.frames import COMPONENT
from pipequant.analysis.predictions.selection import algorithms_of, column_for
from pipequant.analysis.resampling.gaps import with_intervals
from pipequant.analysis.slices import by_slice, widening
from pipequant.opening import Source, open_table
from pipequant.space import split_column
from pipequant.table.database import quoted, spilling_early
from pipequant.table.reading import TableOptions
from pipequant.table.table import Table

_CHOICES = """
WITH _chosen AS NOT MATERIALIZED (FROM rows_on_path($errors, $path) WHERE {condition})
FROM choices_of_errors('_chosen', levels := $levels, given_column := $given, maximize := $maximize)
"""


def choices(
    table: Source,
    *,
    level: str | None = None,
    path: str | None = None,
    given: str | None = None,
    by: str | None = None,
    uncertainty: bool = True,
    **options: Unpack[TableOptions],
) -> pl.DataFrame:
    """One row per dataset, component and `choice`, the best first.

    `best` is the score of the best configuration that makes the choice, and `gap` how far that lies behind the best
    choice's. `typical_gap` is the mean gap over the `settings` of everything else. Both have paired 95% intervals.

    `level` and `path` narrow the answer. `given` names a step or a hyperparameter, and gives the rows within each of
    its choices. `by` names a fact about the examples, and gives them for each `slice`.
    """
    opened = open_table(table, **options)
    opened.refuse_runs()
    check_level(level, path)
    algorithms = algorithms_of(opened, path)  # refuses an unknown path
    column = column_for(opened, given, algorithms) if given else None
    levels = [level] if level else [name for name in LEVELS if name != "step" or not path]
    figures = by_slice(opened, by, partial(_figures, levels, path, column, uncertainty))
    return figures if given else figures.drop("given")


def step_gaps(table: Table) -> pl.DataFrame:
    """The steps' rows of `choices` without typical gaps, for which each path's least error is enough."""
    query = "FROM choices_of_errors($errors, levels := ['step'], maximize := $maximize)"
    figures = table.query(query, errors=table.path_minima, maximize=table.maximize)
    return figures.drop("given").with_columns(typical_gap=pl.lit(None, pl.Float64))


def reversals(figures: pl.DataFrame) -> pl.DataFrame:
    """From `choices` with `given`: each two of its values whose winners beat each other there by more than chance.

    At `given`, `winner` leads `other_winner` by `lead`; at `other_given` it trails by `other_lead`. The leads are
    typical gaps where there are any, and their intervals are widened by Bonferroni's rule for the number of values.
    """
    key = [name for name in ("dataset", "slice", *COMPONENT) if name in figures.columns]
    lead = pl.coalesce("typical_gap", "gap")
    low = pl.when(pl.col("typical_gap").is_null()).then("gap_low").otherwise("typical_gap_low")
    rows = pl.DataFrame(figures).with_columns(lead=lead, tests=pl.col("given").n_unique().over(key))
    rows = rows.with_columns(
        winner=pl.col("choice").sort_by("lead", nulls_last=True).first().over(*key, "given")
    )
    beaten = rows.filter(lead > (lead - low) * widening(rows["tests"]))
    here = beaten.select(*key, "given", "winner", "lead", other_winner="choice")
    there = beaten.select(
        *key, other_given="given", other_winner="winner", winner="choice", other_lead="lead"
    )
    pairs = here.join(there, on=[*key, "winner", "other_winner"], nulls_equal=True)
    pairs = pairs.filter(pl.col("given") < pl.col("other_given"))
    pairs = pairs.sort(-pl.min_horizontal("lead", "other_lead"), "given", "other_given")
    return pairs.select(*key, "given", "winner", "other_given", "other_winner", "lead", "other_lead")


def _figures(
    levels: list[str], path: str | None, given: str | None, uncertainty: bool, table: Table
) -> pl.DataFrame:
    values = {
        "errors": table.scored,
        "path": path,
        "levels": levels,
        "given": given,
        "maximize": table.maximize,
    }
    condition = "true"
    if given and given not in table.steps:
        step, values["algorithm"], _ = split_column(given)
        condition = f"{quoted(step)} = $algorithm"
    with spilling_early(table.connection):
        figures = table.query(_CHOICES.format(condition=condition), **values)
    column = pl.concat_str("step", "algorithm", "hyperparameter", separator="__", ignore_nulls=True)
    figures = figures.filter(column.ne_missing(given))
    return with_intervals(table, figures, given) if uncertainty else figures
