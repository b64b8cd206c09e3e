"""What the permutation importance of a table's columns says."""

from __future__ import annotations

import shlex

import polars as pl

from pipequant.analysis.wording import listed
from pipequant.table.metadata import ColumnImportance, DatasetFacts

_NEARLY_ALL = 0.9
_LEAST_R2 = 0.2
"""Below this a model explains too little for its columns to be worth a warning."""


def importance_frame(importance: ColumnImportance) -> pl.DataFrame:
    """Per `column`, the largest first: its `importance`, and its `share` of all that is above 0."""
    frame = pl.DataFrame(list(importance.columns.items()), ["column", "importance"], orient="row")
    positive = pl.col("importance").clip(0)
    return frame.with_columns(share=(positive / positive.sum()).fill_nan(0))


def carriers(facts: DatasetFacts, least_r2: float = _LEAST_R2) -> list[str]:
    """The one or two columns, of more, that hold nearly all of the importance, less those that the user vouched for."""
    if facts.importance is None or facts.importance.r2 < least_r2:
        return []
    frame = importance_frame(facts.importance)
    for count in (1, 2):
        if count < len(frame) and frame["share"].head(count).sum() > _NEARLY_ALL:
            return [name for name in frame["column"].head(count) if name not in facts.keep]
    return []


def carrier_sentences(facts: DatasetFacts) -> list[str]:
    if not (names := carriers(facts)):
        return []
    options = " ".join(f"--drop {shlex.quote(name)}" for name in names)
    return [
        f"Nearly all of the score rests on {listed(list(map(repr, names)))}. Any column that won't be known when "
        f"you predict must go: run the grid again with {options}."
    ]
