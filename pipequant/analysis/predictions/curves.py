"""ROC curves of one configuration."""

from __future__ import annotations

from typing import Unpack

import polars as pl

from pipequant.analysis.predictions.examples import with_predictions
from pipequant.analysis.predictions.selection import Named, matching
from pipequant.opening import Source, open_table
from pipequant.table.predictions.scoring import labelled, required
from pipequant.table.reading import TableOptions

_SCHEMA = {
    "dataset": str,
    "class": str,
    "threshold": float,
    "false_positive_rate": float,
    "true_positive_rate": float,
    "roc_auc": float,
}
_POINTS = 200


def roc_curves(table: Source, configuration: Named = None, **options: Unpack[TableOptions]) -> pl.DataFrame:
    """Per dataset and class, the points of the best configuration's curve on the validation folds taken together.

    Two classes have one curve. A curve starts at (0, 0) and has about 200 points at most; regression has none.
    """
    opened, frames = open_table(table, **options), [pl.DataFrame(schema=_SCHEMA)]
    held = required(opened, "A ROC curve")
    best = with_predictions(opened, matching(opened, configuration)).unique("dataset", maintain_order=True)
    for dataset, chosen in best.select("dataset", "configuration").iter_rows():
        if len(classes := held.classes(dataset)) != 1:
            continue
        view, names = labelled(opened, dataset, pl.Series([chosen]), pooled=True), list(map(str, classes[0]))
        for position in range(2 if len(names) == 2 else 1, len(names) + 1):
            points = opened.query(f"FROM roc_curve('{view}', {position})")
            along = (pl.col("false_positive_rate") + pl.col("true_positive_rate")) * _POINTS // 2
            points = points.filter(along.is_first_distinct())
            named = points.with_columns(pl.lit(names[position - 1]).alias("class"), dataset=pl.lit(dataset))
            frames.append(named.select(*_SCHEMA))
    return pl.concat(frames)
