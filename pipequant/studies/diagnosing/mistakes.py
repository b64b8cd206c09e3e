"""Error analysis on validation predictions: confusion, errors by class and the worst rows."""

from __future__ import annotations

import io
from collections.abc import Sequence

import numpy as np
import polars as pl
from PIL import Image

from pipequant.data.datasets import Dataset
from pipequant.table.predictions.scoring import labelled, required
from pipequant.table.table import Table

_MISTAKES = 24
_CONTENT_CELLS, _CONTENT_LENGTH = 40, 300
_THUMBNAIL = (128, 128)
_OF_VALUES = "NULL::DOUBLE AS confidence, (prediction - label) ** 2 AS loss"
_OF_CLASSES = """
    probabilities[list_position($names, prediction)] AS confidence,
    -ln(greatest(probabilities[position], 2 ** -52)) AS loss
"""


def analyse(table: Table, dataset: Dataset, folds: Sequence[int]) -> dict[str, pl.DataFrame]:
    """`table` holds one configuration. A row that several folds validate counts in each, and is listed once."""
    classes = {str(label): label for own in required(table, "This").classes(dataset.name) for label in own}
    predictions = table.query(
        f"""SELECT example::BIGINT AS row, label AS actual, prediction AS predicted,
            {_OF_CLASSES if classes else _OF_VALUES}
        FROM {labelled(table, dataset.name)} WHERE fold IN $folds ORDER BY loss DESC, row""",
        folds=list(folds),
        **{"names": list(classes)} if classes else {},
    )
    is_wrong = pl.col("actual") != pl.col("predicted")
    worst = predictions.filter(is_wrong).unique("row", keep="first", maintain_order=True).head(_MISTAKES)
    mistakes = worst.select(
        "row",
        pl.Series("name", [dataset.row_names[row] for row in worst["row"]], pl.String),
        pl.exclude("row"),
        pl.Series("content", [_content(dataset, row) for row in worst["row"]], pl.String),
        pl.Series("thumbnail", [_thumbnail(dataset, row) for row in worst["row"]], pl.Binary),
    )
    if not classes:
        return {"mistakes": mistakes}
    labels = pl.Series(list(classes))
    pairs = labels.to_frame("actual").join(labels.to_frame("predicted"), how="cross")
    counts = predictions.group_by("actual", "predicted").agg(rows=pl.len().cast(pl.Int64))
    by_class = predictions.group_by(pl.col("actual").alias("class")).agg(
        rows=pl.len().cast(pl.Int64),
        errors=is_wrong.sum().cast(pl.Int64),
        error_rate=is_wrong.mean(),
        confused_with=pl.col("predicted").filter(is_wrong).mode().sort().first(),
    )
    return {
        "mistakes": mistakes.with_columns(
            pl.col("actual", "predicted").replace_strict(classes, default=None)
        ),
        "confusion": pairs.join(counts, on=pairs.columns, how="left", maintain_order="left").fill_null(0),
        "classes": by_class.sort("error_rate", "class", descending=[True, False]),
    }


def _content(dataset: Dataset, row: int) -> str | None:
    if dataset.kind == "text":
        text = dataset.X[row]
    elif dataset.kind == "table":
        columns = dataset.X.iloc[:, :_CONTENT_CELLS].items()
        text = ", ".join(f"{name}={_cell(column.iloc[row])}" for name, column in columns)
    elif isinstance(dataset.X, np.ndarray) and dataset.X.ndim == 2:
        text = ", ".join(map(_cell, dataset.X[row, :_CONTENT_CELLS]))
    else:
        return None
    return " ".join(text.split())[:_CONTENT_LENGTH]


def _cell(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float | np.floating) else str(value)


def _thumbnail(dataset: Dataset, row: int) -> bytes | None:
    if dataset.kind != "images":
        return None
    image, encoded = Image.fromarray(dataset.X[row].pixels()), io.BytesIO()
    image.thumbnail(_THUMBNAIL)
    image.save(encoded, "PNG")
    return encoded.getvalue()
