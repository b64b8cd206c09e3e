"""`open_table`: from anything that holds results, another tool's log included, to a `Table`."""

from __future__ import annotations

import os
from typing import Any, TypeAlias, Unpack

import polars as pl

from pipequant.errors import unknown
from pipequant.importers.recognition import stored_rows
from pipequant.notes import note
from pipequant.table.reading import TableOptions, open_stored, reopen
from pipequant.table.sources import PLAIN
from pipequant.table.table import Table

Source: TypeAlias = "str | os.PathLike[str] | Table | pl.DataFrame | Any"
"""A file, glob, folder or shipped name (or a list of them), a Table, a frame, a fitted search or a study."""


def open_table(source: Source, **options: Unpack[TableOptions]) -> Table:
    """Open a table for several analyses, or to query it.

    `metric` names the column to analyse and `maximize` its direction; both default to what the table remembers.
    `naive` maps steps to their naive algorithms. `dataset` and `where` (an SQL condition) keep some rows only.
    """
    for name in options.keys() - TableOptions.__annotations__.keys():
        raise unknown("keyword", name, TableOptions.__annotations__)
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if isinstance(source, Table):
        return reopen(source, given) if given else source
    if stored := stored_rows(source):
        table = open_stored(stored, given)
        if stored.metadata == PLAIN and table.metric != "loss" and "maximize" not in given:
            note(f"Taking a lower {table.metric!r} as better. If a higher one is, add --maximize.")
        return table
    from pipequant.importers.importing import import_results

    understood = {name: given.pop(name) for name in ("metric", "maximize") if name in given}
    return open_table(import_results(source, **understood), **given)
