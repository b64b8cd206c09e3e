"""How complete the table is, what failed, and where it came from."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from pipequant.analysis.overview import info
from pipequant.reporting.blocks import Block, Facts, Listing, Section, Text
from pipequant.reporting.subject import Subject


def origin(subject: Subject) -> Iterator[Section]:
    found = info(subject.table)
    datasets = found.datasets.sort("completeness", maintain_order=True)
    blocks: list[Block] = [
        Listing(
            "Coverage",
            datasets.with_columns(pl.format("{}%", (pl.col("completeness") * 1000).floor() / 10)),
            "Completeness is the share of the possible configurations that have an error; the lowest comes first.",
        )
    ]
    failed, total = datasets["failed"].sum(), datasets["configurations"].sum()
    lacking = f"{failed:,} of {total:,} configurations failed or lack a fold, and take no part in any figure."
    blocks.append(Text([lacking if failed else "No configuration failed."], title="Failures"))
    if len(found.failures):
        blocks.append(Listing("", found.failures))
    space = found.space.with_columns(naive=pl.when("naive").then(pl.lit("naive")))
    blocks += [Listing("The space searched", space, rows_shown=60), Facts("Origin", found.origin)]
    yield Section("origin", "The whole table", blocks)
