"""The diagnosis of each dataset's best configuration."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from pipequant.analysis import wording
from pipequant.reporting import drawings
from pipequant.reporting.blocks import Block, Figure, Listing, Text, needs
from pipequant.reporting.subject import Subject, for_each_dataset
from pipequant.studies.diagnosing.diagnosis import Diagnosis
from pipequant.table.table import Table

_MOST_CLASSES, _MOST_COLUMNS = 24, 20


@for_each_dataset("diagnosis", "Diagnosis")
def diagnosis(subject: Subject, table: Table) -> Iterator[Block]:
    found = subject.diagnoses[table.datasets[0]]
    has_data = subject.data is not None
    query = "pq.diagnose(table, data)" if has_data else "pq.diagnose(table)"
    yield Text(found.summary, title=found.description, style="points")
    yield Text(
        found.advice["advice"].to_list(),
        "What to try, in this order",
        "ranked",
        found.advice["how"].to_list(),
    )
    yield Listing(
        "Scores side by side",
        found.errors.rename({"validation_se": "± standard error", "constant": "constant predictor"}),
        "Only the validation score took part in choosing the configuration.",
    )
    if found.importance is not None:
        yield _importance(found.importance, query)
    if len(found.validation_curves):
        yield _validation_curves(subject, found, query)
    if found.learning_curve is not None:
        yield _learning_curve(found.learning_curve, found.metric, query)
    if found.confusion is not None and found.classes is not None:
        yield _confusion(found.confusion, found.classes, query)
        yield Listing(
            "Errors by class", found.classes, "Validation rows, the worst class first.", _MOST_CLASSES
        )
    if found.mistakes is not None:
        yield Listing(
            "The worst mistakes",
            found.mistakes,
            "Look for wrong labels, and for what these share.",
            len(found.mistakes),
        )
    if has_data:
        yield from map(
            needs, dict.fromkeys(text for name, text in found.needs.items() if name != "importance")
        )
    elif table.metadata.pipeline.get("steps"):
        yield needs("Learning curves and error analysis need the data: pipequant report TABLE DATA.")


def _importance(columns: pl.DataFrame, query: str) -> Figure:
    return Figure(
        "column_importance",
        "The columns that matter",
        "What the model rests on: its permutation importance, on validation rows. "
        f"This shows the largest {min(len(columns), _MOST_COLUMNS)} of {len(columns):,}.",
        f"{query}.importance",
        columns.head(_MOST_COLUMNS).rename({"column": "label"}),
        drawings.importances(),
    )


def _by_part(curve: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """The training and validation scores as rows of their own; the band belongs to the latter."""
    train = curve.select(*keys, part=pl.lit("train"), value="train").drop_nulls("value")
    validation = curve.select(*keys, "low", "high", part=pl.lit("validation"), value="validation")
    return pl.concat([validation, train], how="diagonal")


def _validation_curves(subject: Subject, found: Diagnosis, query: str) -> Figure:
    score, spread = pl.col("validation"), pl.col("validation_se")
    bounds = subject.table.scale.low, subject.table.scale.high
    on_path = pl.col("chosen").any().over("step", "algorithm", "hyperparameter")
    curves = wording.labelled(
        subject.table,
        found.validation_curves.sort(~on_path, maintain_order=True)
        .rename({"label": "tick"})
        .with_columns(level=pl.lit("hyperparameter"), path=pl.lit(None, pl.String)),
    ).with_columns(
        hyperparameter="label",
        label="tick",
        place=pl.int_range(pl.len()),
        low=(score - spread).clip(*bounds),
        high=(score + spread).clip(*bounds),
    )
    return Figure(
        "validation_curves",
        "Validation curves",
        "The score as one hyperparameter moves, with one standard error; the chosen value is shaded. "
        "A wide gap to the training score means overfitting. A best value at an edge asks for a wider grid.",
        f"{query}.validation_curves",
        _by_part(curves, "hyperparameter", "label", "place", "chosen"),
        drawings.validation_curves(found.metric),
        sql="FROM validation_curves('results')",
        wide=True,
    )


def _learning_curve(curve: pl.DataFrame, metric: str, query: str) -> Figure:
    rows = curve.filter(metric=metric).with_columns(label=pl.format("{} rows", "rows"))
    return Figure(
        "learning_curve",
        "Learning curve",
        "If the validation score still improves at the right, more data should help.",
        f"{query}.learning_curve",
        _by_part(rows, "rows", "label"),
        drawings.learning_curve(metric),
    )


def _confusion(pairs: pl.DataFrame, classes: pl.DataFrame, query: str) -> Figure:
    worst = classes["class"].head(_MOST_CLASSES).implode()
    rows = pairs.with_columns(share=pl.col("rows") / pl.sum("rows").over("actual")).filter(
        pl.col("actual").is_in(worst), pl.col("predicted").is_in(worst)
    )
    part = f" These are the {_MOST_CLASSES} worst classes." if len(classes) > _MOST_CLASSES else ""
    return Figure(
        "confusion",
        "Confusion matrix",
        f"Validation rows by their true and their predicted class. Counts off the diagonal are mistakes.{part}",
        f"{query}.confusion",
        rows,
        drawings.confusion(min(len(classes), _MOST_CLASSES)),
    )
