"""Where the error lies: in which slices, classes and examples."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from pipequant.analysis import wording
from pipequant.analysis.choices import choices
from pipequant.analysis.predictions.curves import roc_curves
from pipequant.analysis.predictions.suspects import hardest_examples, suspect_labels
from pipequant.errors import PipequantError
from pipequant.reporting import drawings
from pipequant.reporting.blocks import VIEW, Block, Figure, Listing, needs
from pipequant.reporting.subject import MOST_CHOICES, Subject, for_each_dataset
from pipequant.table.database import quoted
from pipequant.table.predictions.examples import OUR_COLUMNS
from pipequant.table.table import Table

_MOST_COLUMNS, _MOST_SLICES, _MOST_LINES, _MOST_EXAMPLES = 3, 12, 8, 20


@for_each_dataset("examples", "Slices and examples")
def examples(subject: Subject, table: Table) -> Iterator[Block]:
    if subject.options["by"]:
        yield _slices(subject, table, [subject.options["by"]])
    elif columns := _slicing_columns(table):
        try:
            yield _slices(subject, table, columns)
        except PipequantError as obstacle:  # a metric such as ROC AUC does not exist within one class
            yield needs(str(obstacle).replace(table.stored.name, subject.name))
    if "fold_name" in table.columns and table.metadata.facts(table.datasets[0]).fold_kind == "examples":
        reading = f"The good configurations' mean {table.metric}. What all get wrong may be labelled wrongly."
        yield Listing("The worst examples", hardest_examples(table).drop("dataset"), reading, _MOST_EXAMPLES)
    if table.predictions is None:
        return
    if len(curves := roc_curves(table)):
        yield _roc(curves)
    if len(suspects := suspect_labels(table)):
        reading = "Nearly every good configuration gets these wrong, so check their labels first."
        yield Listing("Suspect labels", suspects.drop("dataset", "example"), reading, _MOST_EXAMPLES)


def _slicing_columns(table: Table) -> list[str]:
    """The facts about the examples that divide them into a few slices, the class first."""
    if table.predictions is not None:
        facts = table.query("FROM examples WHERE dataset = $dataset", dataset=table.datasets[0])
        facts = facts.drop(set(OUR_COLUMNS) - {"label"}, strict=False)
    elif table.has_folds:
        others = [name for name in table.columns if name not in (*table.configuration_columns, "fold")]
        single = ", ".join(f"min({name}) = max({name}) AS {name}" for name in map(quoted, others))
        is_single = table.query(f"SELECT {single} FROM {table.scores} GROUP BY fold")
        names = ", ".join(quoted(column.name) for column in is_single if column.all())
        facts = table.query(f"SELECT DISTINCT fold, {names} FROM {table.scores}").drop("fold")
    else:
        return []
    most = min(_MOST_SLICES, len(facts) // 2)
    return [column.name for column in facts if 1 < column.n_unique() <= most][:_MOST_COLUMNS]


def _slices(subject: Subject, table: Table, columns: list[str]) -> Figure:
    frames = []
    for column in columns:
        rows = wording.labelled(
            subject.table, choices(table, level=subject.level, by=column, uncertainty=False)
        )
        rows = rows.filter(pl.len().over("slice", "label") > 1)
        largest = rows.sort("examples", "slice", descending=[True, False])["slice"].unique(
            maintain_order=True
        )
        rows = rows.filter(
            pl.col("slice").is_in(largest.head(_MOST_SLICES).implode()),
            pl.min("gap").over("label", "choice").rank("dense").over("label") <= MOST_CHOICES,
        )
        frames.append(
            rows.select(
                "gap",
                view=pl.lit(f"by {column}"),
                label=pl.format("{}: {}", "label", "choice"),
                column=pl.format("{} ({})", "slice", "examples"),
                score="best",
            )
        )
    return Figure(
        "slices",
        "The choices in each slice",
        f"Each cell is a choice's best {table.metric} on those examples alone, whose number is in brackets. The "
        "darkest cell of a step wins the slice. Small slices differ by chance: pipequant choices --by tests that.",
        f"pq.choices(table, level={subject.level!r}, by={VIEW}, uncertainty=False)",
        pl.concat(frames),
        drawings.heat_map(),
        views={f"by {column}": repr(column) for column in columns},
        wide=True,
    )


def _roc(curves: pl.DataFrame) -> Figure:
    worst = curves.unique("class").sort("roc_auc", "class")["class"].head(_MOST_LINES).implode()
    rows = curves.filter(pl.col("class").is_in(worst)).select(
        at="false_positive_rate",
        value="true_positive_rate",
        curve=pl.format("{} (AUC {})", "class", pl.col("roc_auc").round(3)),
    )
    return Figure(
        "roc",
        "ROC curves of the best configuration",
        "Each class against the others, on the validation rows. The nearer to the top left, the better. "
        f"Of many classes, the worst {_MOST_LINES} are drawn.",
        "pq.roc_curves(table)",
        rows,
        drawings.lines(
            "false positive rate", "true positive rate", rows["curve"].unique(maintain_order=True).to_list()
        ),
    )
