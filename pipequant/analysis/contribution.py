"""Error contribution and propagation. The formulas are in `sql/`."""

from __future__ import annotations

from functools import partial
from typing import Unpack

import polars as pl

from pipequant.analysis.curves import along_fidelity
from pipequant.analysis.frames import COMPONENT as COMPONENT
from pipequant.analysis.resampling.uncertainty import with_uncertainty
from pipequant.analysis.slices import by_slice
from pipequant.errors import PipequantError, check_known
from pipequant.opening import Source, open_table
from pipequant.table.database import spilling_early
from pipequant.table.metadata import Imported
from pipequant.table.reading import TableOptions
from pipequant.table.table import Table

LEVELS = ("step", "algorithm", "hyperparameter")

_EC = "FROM ec_of_errors($errors, steps_only := $steps_only, sampled := $sampled, ranges := $ranges)"
_PROPAGATION = "FROM propagation_of_errors($errors, steps_only := $steps_only)"


def ec(
    table: Source,
    *,
    level: str | None = None,
    path: str | None = None,
    uncertainty: bool = True,
    seed: int = 0,
    by: str | None = None,
    curve: bool = False,
    **options: Unpack[TableOptions],
) -> pl.DataFrame:
    """The error contribution of each step, algorithm and hyperparameter, one row per dataset and component.

    `level` and `path` narrow the answer. On replayed runs there is one row per searcher and run as well.
    `by` names a fact about the examples, such as `label`, and gives the rows for each `slice`. `curve` gives them
    for each epoch or other `fidelity`.
    """
    if curve and by is not None:
        raise PipequantError(
            "--curve and --by don't combine. To follow one slice, keep its rows with --where."
        )
    opened, analyse = open_table(table, **options), partial(_answer, False, level, path, uncertainty, seed)
    return along_fidelity(opened, analyse) if curve else by_slice(opened, by, analyse)


def propagation(
    table: Source,
    *,
    level: str | None = None,
    path: str | None = None,
    uncertainty: bool = True,
    seed: int = 0,
    by: str | None = None,
    **options: Unpack[TableOptions],
) -> pl.DataFrame:
    """How much of each component's error is direct and how much travels downstream. Rows as for `ec`."""
    opened = open_table(table, **options)
    if len(opened.steps) > 1 and not opened.naive:
        raise PipequantError(
            f"Propagation compares each step with a naive algorithm, and {opened.stored.name} names none. "
            "Name them with --naive STEP=ALGORITHM, or set `naive = true` in the pipeline file."
        )
    return by_slice(opened, by, partial(_answer, True, level, path, uncertainty, seed))


def figures_of(
    table: Table,
    errors: pl.DataFrame | None = None,
    *,
    propagation: bool = False,
    level: str | None = None,
    path: str | None = None,
) -> pl.DataFrame:
    """EC or propagation per dataset, `replicate` and component.

    `errors` has the shape of the macro `config_errors`, and stands in for the table's own.
    """
    if errors is not None:
        table.register("_given_errors", errors)
    values = {"errors": table.scored if errors is None else "_given_errors", "steps_only": level == "step"}
    if propagation:
        figures = table.query(_PROPAGATION, **values)
    else:
        sampled = isinstance(table.metadata.origin, Imported)
        ranges = (
            [name for name, tuned in table.space.hyperparameters.items() if tuned.range] if sampled else []
        )
        figures = table.query(_EC, **values, sampled=sampled, ranges=ranges)
    figures = figures.filter(level=level) if level else figures
    return figures.filter(path=path) if path else figures


def check_level(level: str | None, path: str | None) -> None:
    check_known("level", LEVELS, level)
    if level == "step" and path:
        raise PipequantError(
            f"Steps are compared over all paths, so {path!r} has no step level. "
            "Leave out the path, or ask for the level algorithm or hyperparameter."
        )


def _answer(
    propagation: bool, level: str | None, path: str | None, uncertainty: bool, seed: int, table: Table
) -> pl.DataFrame:
    if is_runs := table.metadata.is_runs:
        if table.metric != "loss" or table.maximize:
            raise PipequantError(
                "Runs hold the error that was searched. For another metric, replay with --metric."
            )
        # Unless told otherwise, runs answer for what they searched: the steps, or one path's components.
        path = path or table.metadata.runs.path
        level = level or (None if path else "step")
    check_level(level, path)
    with spilling_early(table.connection):
        figures = figures_of(table, propagation=propagation, level=level, path=path)
        if figures.is_empty() and (level != "hyperparameter" or figures_of(table, path=path).is_empty()):
            table.space.searched(path)  # refuses an unknown or naive one
            raise PipequantError(
                f"{table.stored.name} has no regular configuration{f' on the path {path!r}' if path else ''}. "
                "`pipequant info` shows what it holds."
            )
        if len(table.steps) == 1 and figures["path"].drop_nulls().n_unique() == 1 and not path:
            # On a flat space only the hyperparameters have anything to say.
            figures = figures.sort("dataset", pl.col("level") != "hyperparameter", maintain_order=True)
        figures = figures.unnest("replicate") if is_runs else figures.drop("replicate")
        return (
            with_uncertainty(table, figures, propagation=propagation, seed=seed) if uncertainty else figures
        )
