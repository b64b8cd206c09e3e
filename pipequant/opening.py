"""`open_table`: from anything that holds results, another tool's log included, to a `Table`."""

from __future__ import annotations

import copy
import os
from dataclasses import replace
from typing import Any, TypeAlias, Unpack, cast

import polars as pl

from pipequant.errors import Question, unknown
from pipequant.importers.recognition import stored_rows
from pipequant.notes import note
from pipequant.table.predictions.scoring import Rescored, needs_scoring, rescored
from pipequant.table.reading import TableOptions, open_stored, reopen
from pipequant.table.sources import PLAIN
from pipequant.table.table import Stored, Table

Source: TypeAlias = "str | os.PathLike[str] | Table | pl.DataFrame | Any"
"""A file, glob, folder or shipped name (or a list of them), a Table, a frame, a fitted search or a study."""


def open_table(source: Source, **options: Unpack[TableOptions]) -> Table:
    """Open a table for several analyses, or to query it.

    `metric` names the column to analyse and `maximize` its direction; both default to what the table remembers.
    With stored predictions, `metric` can also be any scikit-learn scorer or its name, or a function of your own.
    `naive` maps steps to their naive algorithms. `dataset` and `where` (an SQL condition) keep some rows only.
    """
    for keyword in options.keys() - TableOptions.__annotations__.keys():
        raise unknown("keyword", keyword, TableOptions.__annotations__)
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if isinstance(source, Table):
        return _reopened(source, given) if given else source
    if isinstance(source, list | tuple) and len(source) == 1 and isinstance(source[0], str | os.PathLike):
        source = source[0]
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else None
    try:
        rows = stored_rows(source, str(given.get("metric", "loss")))
        if not isinstance(rows, Stored):
            return _imported(source if rows is None else rows, name, given)
    except Question as question:
        question.source = name
        raise
    if "metric" in given and needs_scoring(rows, given["metric"]):
        return _reopened(open_stored(rows, {}), given)
    table = open_stored(rows, given)
    if rows.metadata == PLAIN and not table.has_folds and table.configuration_columns == table.steps:
        _announce(table)
    return table


def _imported(log: Any, name: str | None, given: dict[str, Any]) -> Table:
    from pipequant.importers.importing import ImportOptions, announced, convert, source_path

    understood = {keyword: given.pop(keyword) for keyword in ("metric", "maximize") if keyword in given}
    path = source_path(name)
    table = announced(*convert(log, path, cast(ImportOptions, understood)))
    if name and path:  # so that messages name the log, and no output replaces it
        files = {path: table.frame().schema} if path.is_file() else {}
        table.stored = replace(table.stored, name=name, schemas=files)
    return open_table(table, **given)


def _announce(table: Table) -> None:
    """Says how a sheet's columns were read, since only their order declares that."""
    unused = [name for name in table.columns if name not in ("dataset", table.metric, *table.steps)]
    text = (
        f"Read {', '.join(table.steps)} as {'steps' if len(table.steps) > 1 else 'the step'}, no column as repeats, "
        f"and {table.metric} as the score ({'higher' if table.maximize else 'lower'} is better)."
    )
    if unused:
        text += f" Not used: {', '.join(unused[:12])}{' and more' if len(unused) > 12 else ''}."
    if len(table.steps) > 1:
        text += (
            "\nIf a step only labels repeats or datasets, say so: pipequant import, with --fold or --dataset."
        )
    note(text)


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
