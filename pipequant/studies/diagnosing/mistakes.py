"""Error analysis on validation predictions: confusion, errors by class and the worst rows."""

from __future__ import annotations

import io
from typing import Any

import numpy as np
import polars as pl
from PIL import Image

from pipequant.data.datasets import Dataset
from pipequant.table.predictions.outputs import Output, plain_labels

_MISTAKES = 24
_CONTENT_LENGTH = 300
_THUMBNAIL = (128, 128)


def analyse(dataset: Dataset, folds: list[tuple[np.ndarray, Output]]) -> dict[str, pl.DataFrame]:
    """`folds` has each one's validation rows and their predictions.

    A row that several folds validate counts in each, and stands once among the mistakes.
    """
    predictions = pl.concat(_predictions(rows, dataset.y[rows], output) for rows, output in folds)
    wrong = predictions.filter(pl.col("actual") != pl.col("predicted"))
    worst = wrong.sort("loss", "row", descending=[True, False]).unique(
        "row", keep="first", maintain_order=True
    )
    rows = worst["row"].head(_MISTAKES).to_list()
    mistakes = worst.head(_MISTAKES).select(
        "row",
        pl.Series("name", [dataset.row_names[row] for row in rows], pl.String),
        pl.exclude("row"),
        pl.Series("content", [_content(dataset, row) for row in rows], pl.String),
        pl.Series("thumbnail", [_thumbnail(dataset, row) for row in rows], pl.Binary),
    )
    if not folds[0][1].classes:
        return {"mistakes": mistakes}
    return {"mistakes": mistakes, "confusion": _confusion(predictions), "classes": _classes(predictions)}


def _predictions(rows: np.ndarray, y: np.ndarray, output: Output) -> pl.DataFrame:
    confidence: Any = None
    if not output.classes:
        y, predicted = y.astype(float), np.frombuffer(output.values)
        loss = (predicted - y) ** 2
    else:
        classes, chances = np.array(output.classes), np.frombuffer(output.probabilities).reshape(len(y), -1)
        places = np.frombuffer(output.labels, "<i4") if output.labels else chances.argmax(axis=1)
        y, predicted = np.array(plain_labels(y)), np.array(output.classes + output.other_labels)[places]
        confidence, of_truth = ((chances * (each[:, None] == classes)).sum(axis=1) for each in (predicted, y))
        loss = -np.log(np.maximum(of_truth, np.finfo(float).eps))
    columns = {
        "row": rows,
        "actual": y.tolist(),
        "predicted": predicted.tolist(),
        "confidence": confidence,
        "loss": loss,
    }
    return pl.DataFrame(columns).cast({"row": pl.Int64, "confidence": pl.Float64, "loss": pl.Float64})


def _confusion(predictions: pl.DataFrame) -> pl.DataFrame:
    classes = pl.concat([predictions["actual"], predictions["predicted"]]).unique()
    pairs = classes.to_frame("actual").join(classes.to_frame("predicted"), how="cross")
    counts = predictions.group_by("actual", "predicted").agg(rows=pl.len().cast(pl.Int64))
    filled = pairs.join(counts, on=["actual", "predicted"], how="left").with_columns(
        pl.col("rows").fill_null(0)
    )
    return filled.sort("actual", "predicted").with_columns(pl.col("actual", "predicted").cast(pl.String))


def _classes(predictions: pl.DataFrame) -> pl.DataFrame:
    is_wrong = pl.col("actual") != pl.col("predicted")
    by_class = predictions.group_by(pl.col("actual").alias("class")).agg(
        rows=pl.len().cast(pl.Int64),
        errors=is_wrong.sum().cast(pl.Int64),
        error_rate=is_wrong.mean(),
        confused_with=pl.col("predicted").filter(is_wrong).mode().sort().first().cast(pl.String),
    )
    return by_class.sort("error_rate", "class", descending=[True, False]).cast({"class": pl.String})


def _content(dataset: Dataset, row: int) -> str | None:
    if dataset.kind == "text":
        text = dataset.X[row]
    elif dataset.kind == "table":
        text = ", ".join(
            f"{name}={_cell(column.iloc[row])}" for name, column in dataset.X.iloc[:, :40].items()
        )
    elif isinstance(dataset.X, np.ndarray) and dataset.X.ndim == 2:
        text = ", ".join(map(_cell, dataset.X[row, :40]))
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
