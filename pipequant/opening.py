"""`open_table`: from anything that holds results, another tool's log included, to a `Table`."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any, TypeAlias, Unpack, cast

import polars as pl

from pipequant.errors import Question, check_known
from pipequant.importers.recognition import stored_rows
from pipequant.notes import note
from pipequant.table.predictions.scoring import Rescored, needs_scoring, rescored
from pipequant.table.reading import TableOptions, open_stored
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
    check_known("keyword", TableOptions.__annotations__, *options)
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
        note(  # only the order of its columns declares how a sheet is read
            f"Steps: {', '.join(table.steps)}. Score: {table.metric} ({'higher' if table.maximize else 'lower'} is "
            "better). No other column is used. For repeats or datasets, use pipequant import with --fold or --dataset."
        )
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


def _reopened(table: Table, given: dict[str, Any]) -> Table:
    """The table read in another way. A metric that is no column of it is computed from its predictions."""
    stored, wanted = table.stored, given.get("metric")
    if isinstance(stored, Rescored) and wanted is not None and wanted != stored.metadata.metric:
        stored = stored.original or stored
    if wanted is not None and needs_scoring(stored, wanted):
        whole = table if stored is table.stored and not table.options else open_stored(stored, {})
        stored = rescored(whole, wanted, given.get("maximize"))
        given = given | {"metric": stored.metadata.metric}
    options = table.options | given
    if "maximize" not in given and given.get("metric", table.metric) != table.metric:
        options.pop("maximize", None)
    if "where" in given and "where" in table.options:
        options["where"] = f"({table.options['where']}) AND ({given['where']})"
    reopened = open_stored(stored, options)
    reopened.live_pipeline = table.live_pipeline
    return reopened
