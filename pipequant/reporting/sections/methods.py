"""Where the figures come from: the examples, splits, grid and final score for a paper, and the table itself."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from pipequant.analysis.overview import info
from pipequant.analysis.resampling.samples import fold_kind
from pipequant.errors import PipequantError
from pipequant.reporting.blocks import Block, Facts, Listing, Section, Text, needs
from pipequant.reporting.subject import Subject, for_each_dataset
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


def origin(subject: Subject) -> Section:
    found = info(subject.table)
    datasets = found.datasets.sort("completeness", maintain_order=True)
    coverage = Listing(
        "Coverage",
        datasets.with_columns(pl.format("{}%", (pl.col("completeness") * 1000).floor() / 10)),
        "Completeness is the share of the possible configurations that have an error; the lowest comes first. "
        "Those that failed or lack a fold take no part in any figure.",
    )
    space = found.space.with_columns(naive=pl.when("naive").then(pl.lit("naive")))
    listings = (
        coverage,
        Listing("Failures", found.failures),
        Listing("The space searched", space, rows_shown=60),
    )
    filled = [listing for listing in listings if len(listing.frame)]
    return Section("origin", "The whole table", [*filled, Facts("Origin", found.origin)])


@for_each_dataset("methods", "Methods")
def methods(subject: Subject, table: Table) -> Iterator[Block]:
    (dataset,) = table.datasets
    facts = table.metadata.facts(dataset)
    yield Text([*_data(facts), *facts.notes, *_grid(table, dataset)])
    if table.predictions is not None and facts.task == "classification":
        reading = "The development rows are those that the folds divide."
        yield Listing("Examples by class", table.query(_COUNTS, dataset=dataset), reading, _MOST_CLASSES)
    if facts.splits and facts.splits["test_rows"]:
        yield _final_score(subject, table)


def _data(facts: DatasetFacts) -> Iterator[str]:
    if facts.rows:
        target = f", labelled by the column {facts.target}" if facts.target else ""
        yield f"The data has {facts.rows:,} examples{target}."
    if facts.splits and facts.splits["test_rows"]:
        yield f"{facts.splits['test_rows']:,} were set aside as a test set, and took no part in any choice."
    if facts.group_column:
        yield f"Examples with the same {facts.group_column} stayed on one side of every split."


def _grid(table: Table, dataset: str) -> Iterator[str]:
    scored = table.query(f"SELECT count(error) FROM {table.scored}").item()
    score = table.metric
    if table.has_folds:
        folds = table.query("SELECT count(DISTINCT fold) FROM results").item()
        score = f"the mean {table.metric} over {folds:,} {_FOLDS[fold_kind(table, dataset)]}"
    yield f"{scored:,} configurations were compared by {score}."
    if versions := table.metadata.versions:
        software = ", ".join(f"{name} {version}" for name, version in versions.items())
        seed = "" if table.metadata.seed is None else f", with the seed {table.metadata.seed}"
        yield f"The table was made by {software}{seed}."


def _final_score(subject: Subject, table: Table) -> Block:
    if subject.data is None:
        return needs("The final score on the test set needs the data: pipequant report TABLE DATA")
    from pipequant.studies.best import predict  # loads scikit-learn

    try:
        scores = predict(table, subject.data, y=subject.y, pipeline=subject.options["pipeline"])
    except PipequantError as obstacle:  # such as a test set that lies apart
        return needs(str(obstacle))
    return Listing(
        "The final score",
        scores.filter(pl.col("class").is_null()),
        "The best configuration, fitted once more without the test set and scored on it, with 95% intervals.",
    )
