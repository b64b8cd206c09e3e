"""`open_table`: from anything that holds results, another tool's log included, to a `Table`."""

from __future__ import annotations

import copy
import os
from dataclasses import replace
from typing import Any, TypeAlias, Unpack

import polars as pl

from pipequant.errors import unknown
from pipequant.importers.recognition import stored_rows
from pipequant.table.predictions.scoring import Rescored, needs_scoring, rescored
from pipequant.table.reading import TableOptions, open_stored, reopen
from pipequant.table.table import Table

Source: TypeAlias = "str | os.PathLike[str] | Table | pl.DataFrame | Any"
"""A file, glob, folder or shipped name (or a list of them), a Table, a frame, a fitted search or a study."""


def open_table(source: Source, **options: Unpack[TableOptions]) -> Table:
    """Open a table for several analyses, or to query it.

    `metric` names the column to analyse and `maximize` its direction; both default to what the table remembers.
    With stored predictions, `metric` can also be any scikit-learn scorer or its name, or a function of your own.
    `naive` maps steps to their naive algorithms. `dataset` and `where` (an SQL condition) keep some rows only.
    """
    for name in options.keys() - TableOptions.__annotations__.keys():
        raise unknown("keyword", name, TableOptions.__annotations__)
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if isinstance(source, Table):
        return _reopened(source, given) if given else source
    if stored := stored_rows(source):
        if "metric" in given and needs_scoring(stored, given["metric"]):
            return _reopened(open_stored(stored, {}), given)
        return open_stored(stored, given)
    from pipequant.importers.importing import import_results

    understood = {name: given.pop(name) for name in ("metric", "maximize") if name in given}
    table = import_results(source, **understood)
    if isinstance(source, str | os.PathLike):  # so that messages name the log
        table.stored = replace(table.stored, name=os.fspath(source))
    return open_table(table, **given)


def _reopened(table: Table, given: dict[str, Any]) -> Table:
    """The table read in another way. A metric that is no column of it is computed from its predictions."""
    stored, wanted = table.stored, given.get("metric")
    if isinstance(stored, Rescored) and wanted is not None and wanted != stored.metadata.metric:
        stored = stored.original or stored
    if wanted is not None and needs_scoring(stored, wanted):
        whole = table if stored is table.stored and not table.options else open_stored(stored, {})
        stored = rescored(whole, wanted, given.get("maximize"))
        given = given | {"metric": stored.metadata.metric}
    table = copy.copy(table)
    table.stored = stored
    return reopen(table, given)
