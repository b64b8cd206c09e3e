"""What a paper's methods section needs: the examples, the splits, the grid and the final score."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from pipequant.errors import PipequantError
from pipequant.reporting.blocks import Block, Listing, Section, Text, needs
from pipequant.reporting.subject import Subject
from pipequant.table.metadata import DatasetFacts
from pipequant.table.table import Table

_MOST_CLASSES = 40
_FOLDS = {
    "cross_validation": "folds of cross-validation",
    "time_series": "folds in time order, each trained on the rows before it",
    "examples": "examples",
    "repeats": "independent repeats",
    None: "folds",
}
_COUNTS = """
WITH _parts AS (
    SELECT DISTINCT example, part FROM predictions
    WHERE dataset = $dataset AND configuration = (SELECT min(configuration) FROM predictions WHERE dataset = $dataset)
)
SELECT label AS class,
       count(*) FILTER (part IS DISTINCT FROM 'test') AS development,
       nullif(count(DISTINCT "group") FILTER (part IS DISTINCT FROM 'test'), 0) AS development_groups,
       count(*) FILTER (part = 'test') AS test,
       nullif(count(DISTINCT "group") FILTER (part = 'test'), 0) AS test_groups
FROM examples LEFT JOIN _parts USING (example) WHERE dataset = $dataset GROUP BY label ORDER BY label
"""


def methods(subject: Subject) -> Iterator[Section]:
    by_dataset: dict[str | None, list[Block]] = {
        name: list(_blocks(subject, subject.table_of(name), name)) for name in subject.detailed
    }
    yield Section("methods", "Methods", by_dataset=by_dataset, covers=subject.detailed)


def _blocks(subject: Subject, table: Table, dataset: str) -> Iterator[Block]:
    facts = table.metadata.facts(dataset)
    yield Text([*_data(facts), *facts.notes, *_grid(table, facts)])
    if table.predictions is not None and facts.task == "classification":
        yield _counts(table, dataset)
    yield from _final_score(subject, table, facts)


def _data(facts: DatasetFacts) -> Iterator[str]:
    if facts.rows:
        target = f", labelled by the column {facts.target}" if facts.target else ""
        yield f"The data has {facts.rows:,} examples{target}."
    if facts.splits and facts.splits["test_rows"]:
        yield f"{facts.splits['test_rows']:,} were set aside as a test set, and took no part in any choice."
    if facts.group_column:
        yield f"Examples with the same {facts.group_column} stayed on one side of every split."


def _grid(table: Table, facts: DatasetFacts) -> Iterator[str]:
    scored = table.query(f"SELECT count(error) FROM {table.scored}").item()
    score = table.metric
    if table.has_folds:
        folds = table.query("SELECT count(DISTINCT fold) FROM results").item()
        score = f"the mean {table.metric} over {folds:,} {_FOLDS[facts.fold_kind]}"
    yield f"{scored:,} configurations were compared by {score}."
    if versions := table.metadata.versions:
        software = ", ".join(f"{name} {version}" for name, version in versions.items())
        seed = "" if table.metadata.seed is None else f", with the seed {table.metadata.seed}"
        yield f"The table was made by {software}{seed}."


def _final_score(subject: Subject, table: Table, facts: DatasetFacts) -> Iterator[Block]:
    if not (facts.splits and facts.splits["test_rows"]):
        return
    if subject.data is None:
        yield needs("The final score on the test set needs the data: pipequant report TABLE DATA")
        return
    from pipequant.studies.best import predict  # loads scikit-learn

    try:
        scores = predict(table, subject.data, y=subject.y, pipeline=subject.pipeline)
    except PipequantError as obstacle:  # such as a test set that lies apart
        yield needs(str(obstacle))
        return
    yield Listing(
        "The final score",
        scores.filter(pl.col("class").is_null()),
        "The best configuration, fitted once more without the test set and scored on it, with 95% intervals.",
    )


def _counts(table: Table, dataset: str) -> Listing:
    return Listing(
        "Examples by class",
        table.query(_COUNTS, dataset=dataset),
        "The development rows are those that the folds divide.",
        _MOST_CLASSES,
    )
