"""`standings`: what a race dropped when, and what its rows still say about EC."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import polars as pl

from pipequant.analysis.contribution import COMPONENT, figures_of
from pipequant.analysis.predictions.intervals import t_quantile
from pipequant.analysis.wording import component_name
from pipequant.errors import PipequantError
from pipequant.opening import Source, open_table
from pipequant.searching.blocks import first_fold_blocks, store_of
from pipequant.searching.folds import MANY_FOLDS, allowed_gaps
from pipequant.searching.lookup import fold_scores
from pipequant.searching.paired import paired_gaps
from pipequant.table.reading import TableOptions
from pipequant.table.table import Table

_GAPS = ("gap", "gap_low", "gap_high")
_ROUNDS_SHOWN = 8


@dataclass(frozen=True, repr=False)
class Standings:
    """It prints as a few sentences."""

    configurations: pl.DataFrame
    """One row per dataset and regular configuration, the winner first: its `status` (finished, dropped or failed),
    the `folds` that it had, and its `gap` to the winner over all folds, with a 95% interval if it was dropped."""
    ec: pl.DataFrame
    """One row per dataset and component: `ec_low` and `ec_high` are its EC with all gaps at one end or the other."""
    unit: str = "fold"

    def __repr__(self) -> str:
        lines = []
        for (dataset,), rows in self.configurations.group_by("dataset", maintain_order=True):
            lines.append(f"{dataset}: {_course(rows, self.unit)}")
            lines += map(_support, self.ec.filter(dataset=dataset).iter_rows(named=True))
        if "dropped" in self.configurations["status"]:
            lines.append("On this table, `ec` sees only those that finished. `grid` computes the rest.")
        return "\n".join(lines)


def standings(table: Source, *, path: str | None = None, **options: Unpack[TableOptions]) -> Standings:
    """Read the table of a race: which configurations were dropped when, and the range that each EC lies in.

    `ec` on such a table sees the finished configurations alone. Here the dropped ones count too, by their paired
    gaps to the winner. The components are the steps or, on one `path`, its algorithms and hyperparameters.
    """
    opened = open_table(table, **options)
    if not opened.has_folds or opened.metadata.is_runs:
        raise PipequantError(
            f"{opened.stored.name} has no race to read. Make one with search --searcher race."
        )
    space = opened.space.searched(path)
    if all(len(step.algorithms) == 1 for step in space.steps):
        path = "/".join(step.algorithms[0].name for step in space.steps)
    inside = (
        pl.col(step.name).is_in([algorithm.name for algorithm in step.algorithms]) for step in space.steps
    )
    searched = opened.errors().filter(*inside).filter(pl.col("error").is_not_null().any().over("dataset"))
    if searched.is_empty():
        raise PipequantError(f"No configuration of {opened.stored.name} has finished. Resume its search.")
    scores = fold_scores(opened, opened.scores)
    rows = pl.concat(_of_dataset(opened, scores, own) for own in searched.partition_by("dataset"))
    names = pl.selectors.by_name("dataset", *opened.configuration_columns)
    ends = pl.concat(rows.select(names, replicate=end, error=gap) for end, gap in enumerate(_GAPS[1:]))
    figures = figures_of(opened, ends, level=None if path else "step", path=path)
    low, high = (figures.filter(replicate=end) for end in (0, 1))  # the same components, in the same order
    ec = low.select("dataset", *COMPONENT, "coverage", ec_low="ec", ec_high=high["ec"])
    is_per_example = opened.metadata.facts(rows["dataset"][0]).fold_kind == "examples"
    return Standings(rows, ec, "example" if is_per_example else "fold")


def _of_dataset(table: Table, scores: pl.DataFrame, configurations: pl.DataFrame) -> pl.DataFrame:
    configurations = configurations.sort("error", nulls_last=True, maintain_order=True)
    dataset, final = configurations["dataset"][0], configurations["error"].to_numpy()
    errors, had = _by_fold(table, scores, configurations)
    folds, blocks = errors.shape[1], None
    if folds < MANY_FOLDS and (store := store_of(table)):
        listed = list(map(table.space.configuration, configurations.iter_rows(named=True)))
        blocks = first_fold_blocks(store, table.metadata, dataset, listed, errors[:, 0])
    gaps = paired_gaps(errors, 0, folds, blocks)
    margin = np.nan_to_num(t_quantile(gaps.degrees_of_freedom) * gaps.standard_error, nan=np.inf)
    failed = had - np.isfinite(errors).sum(axis=1) > allowed_gaps(folds)
    finished = np.isfinite(final)
    gap = np.where(finished, final - final[0], np.where(failed, np.nan, gaps.estimate))
    margin[finished] = 0
    return (
        configurations.drop("error")
        .with_columns(
            status=pl.Series(np.select([finished, failed], ["finished", "failed"], "dropped")),
            folds=had,
            gap=gap.clip(0),
            gap_low=(gap - margin).clip(0),
            gap_high=(gap + margin).clip(0),
        )
        .with_columns(pl.col(_GAPS).fill_nan(None))
        .sort("folds", "gap", descending=[True, False], nulls_last=True, maintain_order=True)
    )


def _by_fold(
    table: Table, scores: pl.DataFrame, configurations: pl.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """Their errors, with a column per fold, and on how many folds each was evaluated."""
    columns = table.configuration_columns
    scores = scores.filter(dataset=configurations["dataset"][0])
    places = configurations.select(pl.selectors.by_name(columns)).with_row_index("__row")
    errors = np.full((len(places), scores["fold"].n_unique()), np.nan)
    scores = scores.join(places, on=columns, nulls_equal=True)
    errors[scores["__row"], scores["fold"]] = scores["error"]
    return np.where(np.isfinite(errors), errors, np.nan), np.bincount(scores["__row"], minlength=len(places))


def _course(rows: pl.DataFrame, unit: str) -> str:
    """Such as: of 81 configurations, 2 finished; 52 were dropped by example 6, 27 more by example 140."""
    dropped = rows.filter(status="dropped")["folds"].sort()
    rounds = dropped.unique()
    if len(rounds) > _ROUNDS_SHOWN:
        rounds = rounds.gather(np.linspace(0, len(rounds) - 1, _ROUNDS_SHOWN).round().astype(int))
    counts = np.diff([(dropped <= folds).sum() for folds in rounds], prepend=0)
    text = f"of {len(rows):,} configurations, {(rows['status'] == 'finished').sum():,} finished"
    if failed := (rows["status"] == "failed").sum():
        text += f" and {failed:,} failed"
    when = ", ".join(f"{count:,} by {unit} {folds:,}" for count, folds in zip(counts, rounds, strict=True))
    return f"{text}. Dropped: {when}." if when else f"{text}."


def _support(row: dict[str, Any]) -> str:
    low, high = row["ec_low"], row["ec_high"]
    if low is None or not np.isfinite(high):
        found = "is not known"
    else:
        found = f"is {low:.3g}" if low == high else f"lies between {low:.3g} and {high:.3g}"
    where = "" if row["level"] == "step" else f" in {row['step']}"
    return f"  The EC of {component_name(row)}{where} {found}."
