"""EC along the epochs (or any other fidelity), and from which one on the ranking of the components holds."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import polars as pl

from pipequant.analysis import wording
from pipequant.analysis.frames import KEY, Figures
from pipequant.analysis.parts import PART, rejoined, split
from pipequant.analysis.verdicts import least_useful
from pipequant.errors import PipequantError
from pipequant.table.bins import binned
from pipequant.table.database import quoted
from pipequant.table.table import Table

_MOST_POINTS = 200
_RANKING = ["dataset", "level", "path"]
_FIDELITIES = """
SELECT DISTINCT dataset, {fidelity} AS point FROM results WHERE {fidelity} <= coalesce($at, 'inf'::DOUBLE) ORDER BY ALL
"""


def along_fidelity(table: Table, analyse: Callable[[Table], pl.DataFrame]) -> pl.DataFrame:
    """`analyse` at each `fidelity`, with whether the ranking has `settled` there."""
    if not table.fidelity:
        raise PipequantError(
            f"{table.stored.name} has no epochs or other fidelity to follow. Leave out --curve, or name that "
            "column with `pipequant import FILE --fidelity COLUMN`."
        )
    points = table.query(_FIDELITIES.format(fidelity=quoted(table.fidelity)), at=table.at)
    table.register("_points", pl.concat(map(_thinned, points.partition_by("dataset"))))
    columns = ", ".join(map(quoted, ["dataset", *table.configuration_columns, "fold", table.metric]))
    rows = table.query(f"SELECT {columns}, _point AS {PART} FROM along_fidelity('results', '_points')")
    parts, key = split(table, rows)
    return Figures(_with_settled(rejoined(analyse(binned(parts)), key, "fidelity"), least_useful(table)))


def _thinned(points: pl.DataFrame) -> pl.DataFrame:
    return points[np.unique(np.linspace(0, len(points) - 1, _MOST_POINTS).round().astype(int))]


def _with_settled(figures: pl.DataFrame, useful: pl.Expr) -> pl.DataFrame:
    """A ranking has settled once every two components that end apart stand in their final order, and stay so.

    Two end apart if their last intervals (or else ECs) are more than negligibly so. If none do, `settled` is NULL.
    """
    final = figures.filter(pl.col("fidelity") == pl.max("fidelity").over("dataset"))
    low, high = (pl.coalesce(f"^ec_{end}$", "ec") for end in ("low", "high"))
    numbered = final.select(*KEY, low=low, high=high).with_row_index("one")
    others = numbered.select(*_RANKING, other="one", others_high="high")
    pairs = numbered.join(others, on=_RANKING, nulls_equal=True).filter(
        pl.col("low") - pl.col("others_high") > useful
    )
    ecs = figures.join(numbered, on=KEY, nulls_equal=True).select("one", "fidelity", "ec")
    ordered = (
        pairs.select(*_RANKING, "one", "other")
        .join(ecs, on="one")
        .join(ecs.rename({"one": "other", "ec": "less"}), on=["other", "fidelity"], how="left")
        .group_by(*_RANKING, "fidelity")
        .agg(holds=(pl.col("ec") > pl.col("less")).fill_null(False).all())
        .sort("fidelity")
    )
    settled = ordered.select(
        *_RANKING, "fidelity", settled=pl.col("holds").cum_min(reverse=True).over(_RANKING)
    )
    return figures.join(
        settled, on=[*_RANKING, "fidelity"], how="left", nulls_equal=True, maintain_order="left"
    )


def curve_sentences(table: Table, figures: pl.DataFrame) -> list[str]:
    """From rows of `ec` with `curve`: when the order of the `headline` components settles, in every dataset."""
    rows, name = wording.headline(figures), table.fidelity
    starts = rows.filter("settled").group_by("dataset").agg(pl.min("fidelity"))
    start, end = max(starts["fidelity"], default=None), max(rows["fidelity"])
    if start is None:
        return ["No two components end far enough apart to be ranked."]
    last = wording.averaged(rows).filter(fidelity=end).sort("ec", descending=True, nulls_last=True)
    when = f"still changes at the last {name}," if start == end else f"has settled by {name} {start:g} of"
    return [
        f"The ranking {when} {end:g}. At the end it is {', '.join(map(wording.component_name, last.to_dicts()))}."
    ]
