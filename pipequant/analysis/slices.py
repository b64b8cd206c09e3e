"""EC and propagation per slice of the examples, and whether a slice differs from the others."""

from __future__ import annotations

from collections.abc import Callable
from statistics import NormalDist

import polars as pl

from pipequant.analysis.frames import COMPONENT
from pipequant.analysis.parts import PART, rejoined, split
from pipequant.analysis.slice_labels import fold_slices
from pipequant.analysis.verdicts import MATTERS
from pipequant.errors import unknown
from pipequant.table.database import quoted
from pipequant.table.table import Table

_COMPONENT = ["dataset", *COMPONENT]
_ROWS = """
SELECT {columns}, {part} FROM {scores} AS _scores
JOIN _slices ON _dataset IS NOT DISTINCT FROM _scores.dataset AND _fold IS NOT DISTINCT FROM _scores.fold
"""


def by_slice(table: Table, by: str, analyse: Callable[[Table], pl.DataFrame]) -> pl.DataFrame:
    """`analyse` for each value of `by`, with the `slice`, its number of `examples` and, given intervals, `differs`."""
    rows, sizes = _of_results(table, by) if by in table.columns else _of_predictions(table, by)
    sliced, key = split(table, rows)
    figures = rejoined(analyse(sliced), key, "slice")
    figures = figures.join(
        sizes, on=["dataset", "slice"], how="left", nulls_equal=True, maintain_order="left"
    )
    return _with_differs(figures) if "verdict" in figures.columns else figures


def _of_results(table: Table, by: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows of a table whose folds are examples, by a column of facts about them; and each slice's size."""
    facts = fold_slices(table, by)
    table.register("_slices", facts.select(pl.col("slice").alias(PART), _dataset="dataset", _fold="fold"))
    columns = ", ".join(map(quoted, ["dataset", *table.configuration_columns, "fold", table.metric]))
    rows = table.query(_ROWS.format(columns=columns, part=PART, scores=table.scores))
    return rows, facts.group_by("dataset", "slice").agg(examples=pl.len().cast(pl.Int64))


def _of_predictions(table: Table, by: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    if table.predictions is None and ("fold_name" in table.columns or not table.metadata.pipeline):
        raise unknown("column", by, list(table.columns)[len(table.configuration_columns) + 1 :])
    from pipequant.analysis.predictions.slices import slice_scores

    rows = slice_scores(table, by)
    folds = rows.group_by("dataset", "slice", "fold").agg(pl.max("examples"))
    sizes = folds.group_by("dataset", "slice").agg(pl.sum("examples").cast(pl.Int64))
    return rows.drop("examples").rename({"slice": PART}), sizes


def widening(tests: pl.Series) -> pl.Series:
    """The factor by which Bonferroni's rule widens a 95% interval that is one of so many."""
    normal = NormalDist().inv_cdf
    factors = {count: normal(0.025 / count) / normal(0.025) for count in tests.unique()}
    return tests.replace_strict(factors, return_dtype=pl.Float64)


def _with_differs(figures: pl.DataFrame) -> pl.DataFrame:
    """A slice differs if its EC, or the propagated part of it, can be told from that of most other slices.

    Two slices are told apart by the MOVER interval of their difference (Zou and Donner, 2008), widened by
    Bonferroni's rule for the number of slices.
    """
    names = ["ec"] if "ec" in figures.columns else ["delta_e1", "e_propagation"]
    ends = [name + end for name in names for end in ("", "_low", "_high")]
    judged = figures.drop_nulls("verdict").select(*_COMPONENT, "slice", "verdict", *ends)
    pairs = judged.join(judged, on=_COMPONENT, nulls_equal=True, suffix="2")
    pairs = pairs.filter(pl.col("slice") != pl.col("slice2"))
    pairs = pairs.with_columns(tests=pl.col("slice").n_unique().over(_COMPONENT) * len(names))
    pairs = pairs.with_columns(wider=widening(pairs["tests"]))

    def exceeds(name: str, one: str, other: str) -> pl.Expr:
        down = pl.col(name + one) - pl.col(f"{name}_low{one}")
        up = pl.col(f"{name}_high{other}") - pl.col(name + other)
        return pl.col(name + one) - pl.col(name + other) > pl.col("wider") * (down**2 + up**2).sqrt()

    apart = pl.any_horizontal(exceeds(name, *order) for name in names for order in (("", "2"), ("2", "")))
    apart = apart.fill_null(False) & pl.any_horizontal(pl.col("verdict", "verdict2") == MATTERS)
    differs = pairs.group_by(*_COMPONENT, "slice").agg(differs=apart.mean() > 0.5)
    return figures.join(
        differs, on=[*_COMPONENT, "slice"], how="left", nulls_equal=True, maintain_order="left"
    )
