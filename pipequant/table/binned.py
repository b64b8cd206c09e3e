"""A table as the analyses compare it, with its ranges in bins. A live search and curves keep every value."""

from __future__ import annotations

from dataclasses import replace

from pipequant.table.metadata import Evaluated, Imported
from pipequant.table.reading import open_stored
from pipequant.table.table import Table


def binned(table: Table) -> Table:
    """The table as if its trials had been imported, if it searched a range; else the table itself."""
    metadata = table.metadata
    unbinned = isinstance(metadata.origin, Evaluated) or (
        isinstance(metadata.origin, Imported) and metadata.fidelity
    )
    if not (unbinned and metadata.space and metadata.space.continuous):
        return table
    from pipequant.table.bins import bin_ranges

    rows, space = bin_ranges(
        table.query(f"FROM {table.scores}"), table.space, metric=table.metric, maximize=table.maximize
    )
    maximized = tuple(table.layout["maximized"])
    metadata = replace(
        metadata,
        origin=Imported(),
        space=space,
        metric=table.metric,
        maximized=maximized,
        fidelity=None,
        datasets={name: replace(facts, steps=()) for name, facts in metadata.datasets.items()},
    )
    return open_stored(
        replace(table.stored, rows=rows, metadata=metadata, schemas={}, predictions=table.stored.stores),
        {"fold_kind": table.options.get("fold_kind")},
    )
