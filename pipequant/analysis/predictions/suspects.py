"""Examples that nearly every good configuration gets wrong. Their labels are the first to check."""

from __future__ import annotations

import polars as pl

from pipequant.analysis.predictions.examples import predicted
from pipequant.analysis.predictions.selection import matching
from pipequant.analysis.resampling.samples import of_folds
from pipequant.table.predictions.scoring import labelled, required
from pipequant.table.table import Table

_PURPOSE = "A list of suspect labels"
_GOOD, _PER_PATH = 10, 2


def suspect_labels(table: Table) -> pl.DataFrame:
    """One row per suspect example, the most suspect first, with its `label` and the one `suggested`."""
    held, frames = required(table, _PURPOSE), []
    for rows in predicted(table, matching(table), _PURPOSE).partition_by("dataset"):
        dataset = rows["dataset"][0]
        classes, good = held.classes(dataset), _good(table, rows)["configuration"]
        macro = "suspect_classes" if classes else "suspect_values"
        for part in ("validation", "test"):
            view = labelled(table, dataset, good, part=part)
            frames.append(
                table.query(
                    f"SELECT dataset, example, name, $part AS part, _found.* EXCLUDE (dataset, example) "
                    f"FROM {macro}('{view}') AS _found JOIN _own_examples USING (dataset, example)",
                    part=part,
                )
            )
    found = pl.concat(frames).sort("dataset", "suspicion", "example", descending=[False, True, False])
    return found if found["target"].max() else found.drop("target")


def hardest_examples(table: Table) -> pl.DataFrame:
    """For a table of scores per example: each one's mean `score` over the good configurations, the worst first."""
    frames = []
    for rows in matching(table).partition_by("dataset"):
        (sample,) = of_folds(table, _good(table, rows))
        error = pl.DataFrame(sample.values.T).fill_nan(None).mean_horizontal()
        frame = pl.select(dataset=pl.lit(rows["dataset"][0]), name=pl.Series(sample.names), score=error)
        frames.append(frame.sort("score", descending=True, nulls_last=True, maintain_order=True))
    return pl.concat(frames).with_columns(pl.col("score") * table.sign + 0.0)


def _good(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """The best few, of several paths, from the better half."""
    better = rows.head(max(2, len(rows) // 2))
    return better.filter(pl.int_range(pl.len()).over(table.steps) < _PER_PATH).head(_GOOD)
