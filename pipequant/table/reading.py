"""Opens rows in our layout as a checked `Table`."""

from __future__ import annotations

import os
import re
from itertools import takewhile
from typing import Any, TypedDict, get_args

import duckdb
import polars as pl

from pipequant.errors import PipequantError, as_list, check_known, unknown
from pipequant.space import Space, Step, own_spelling
from pipequant.table.database import connect, explained, parquet_source, quoted
from pipequant.table.metadata import FoldKind, Metadata
from pipequant.table.metrics import direction, is_undeclared
from pipequant.table.sources import PLAIN, locate
from pipequant.table.table import Stored, Table

_NUMERIC = re.compile(r"\w*INT|U?INTEGER|DOUBLE|FLOAT|DECIMAL\(.*\)|BOOLEAN")
_IMPORT = "If this is a search log or a table of factors, convert it with `pipequant import`."
_QUOTING = (
    "(In SQL, text stands in single quotes, as in learner = 'svm'. Double quotes name a column. "
    "Values of several types, such as 0.1 and 1, are stored as text: compare TRY_CAST(column AS DOUBLE).)"
)
_REPEATED_RUN = """
    SELECT COLUMNS('^(dataset|searcher|run|pool|trial)$') FROM results GROUP BY ALL HAVING count(*) > 1
    ORDER BY ALL LIMIT 1
"""


class TableOptions(TypedDict, total=False):
    """How to read a table. Every function that reads one takes these keywords."""

    metric: str | None
    maximize: bool | None
    naive: dict[str, str] | None
    dataset: str | list[str] | None
    where: str | None
    at: float | None
    fold_kind: FoldKind | None


def open_frame(frame: pl.DataFrame, metadata: Metadata) -> Table:
    """A table that lives in memory."""
    return open_stored(Stored("in memory", frame, metadata), {})


def open_file(path: str | os.PathLike[str]) -> Table:
    """A table that has just been written."""
    return open_stored(locate([os.fspath(path)]), {})


def open_stored(stored: Stored, options: dict[str, Any]) -> Table:
    connection, metadata = connect(), stored.metadata
    if metadata.is_runs and metadata.runs.parts:
        raise PipequantError(
            f"{stored.name} holds the runs of a benchmark of several tables or modes. Read it with "
            "`pipequant benchmark`, whose `--show figures` gives each run's ECs."
        )
    check_known("kind of fold", get_args(FoldKind), options.get("fold_kind"))
    rows = _rows_of(connection, stored)
    columns = _column_types(rows)
    if not metadata.metric and "failure" in columns:
        why = rows.aggregate("mode(failure)").fetchall()[0][0]
        raise PipequantError(
            f"Every configuration of {stored.name} failed, so there are no scores: {why}"
            if why
            else f"{stored.name} has no rows yet. Run the same command again to go on."
        )
    metric = _metric(options.get("metric", metadata.metric), rows, stored.name)
    steps = _steps(stored, columns, metric)
    _check_files(stored, steps, metric)
    check_known("step", steps, *options.get("naive", {}))
    rows.create_view("_all_rows")
    _filtered(rows, options).create_view("results")
    stored_naive = metadata.space.naive if metadata.space else metadata.naive
    table = Table(
        stored,
        connection,
        options,
        columns=columns,
        steps=steps,
        metric=metric,
        maximize=_maximize(rows, metric, metadata, options.get("maximize")),
        naive={**stored_naive, **options.get("naive", {})},
    )
    _check_rows(table)
    return table


def _rows_of(connection: duckdb.DuckDBPyConnection, stored: Stored) -> duckdb.DuckDBPyRelation:
    """The rows with `dataset` as text, named after the file where it is absent, and with numbered folds."""
    with explained(f"Can't read {stored.name}:"):
        if isinstance(stored.rows, pl.DataFrame):
            connection.register("_frame", stored.rows)
            rows, stem = connection.table("_frame"), "'data'"
        else:
            rows = connection.sql(f"FROM {parquet_source(stored.rows, len(stored.rows) > 1, '_file')}")
            stem = "parse_filename(_file, true)"
        kinds = {name: kind for name, kind in _column_types(rows).items() if name != "_file"}
        present = {name.lower() for name in kinds}
        selected = [] if "dataset" in present else [f"{stem} AS dataset"]
        for name, kind in kinds.items():
            column = f"{quoted(name)}::VARCHAR" if kind.startswith("ENUM") else quoted(name)
            if name.lower() == "fold" and "INT" not in kind:
                selected.append("dense_rank() OVER (ORDER BY fold) - 1 AS fold")
                if "fold_name" not in present:
                    selected.append(f"{column}::VARCHAR AS fold_name")
            elif name.lower() == "dataset" and (len(stored.files) > 1 or kind != "VARCHAR"):
                selected.append(f"coalesce({column}::VARCHAR, {stem}) AS dataset")
            else:
                selected.append(f"{column} AS {quoted(own_spelling(name))}")
        return rows.select(", ".join(selected))


def _column_types(rows: duckdb.DuckDBPyRelation) -> dict[str, str]:
    return {name: str(kind) for name, kind in zip(rows.columns, rows.types, strict=True)}


def _metric(wanted: str, rows: duckdb.DuckDBPyRelation, source: str) -> str:
    columns = _column_types(rows)
    numeric = [name for name, kind in columns.items() if _NUMERIC.fullmatch(kind)]
    metric = next((name for name in columns if name.lower() == wanted.lower()), None)
    if metric in numeric:
        return metric
    if metric:
        texts = rows.select(f"{quoted(metric)}::VARCHAR AS cell").filter("cell IS NOT NULL")
        with explained():
            found = texts.order("try_cast(cell AS DOUBLE) IS NOT NULL").limit(1).fetchall()
        raise PipequantError(
            f"The column {metric!r} of {source} holds {f'the text {found[0][0][:80]!r}' if found else 'nothing'}, "
            "and a metric must be numbers. Mend the column, or name another with --metric."
        )
    problem = unknown(
        "metric column", wanted, [name for name in numeric if "__" not in name and name != "fold"]
    )
    raise PipequantError(f"{source}: {problem} Name one with --metric. {_IMPORT}")


def _maximize(rows: duckdb.DuckDBPyRelation, metric: str, metadata: Metadata, given: bool | None) -> bool:
    if given is not None or not is_undeclared(metric, metadata):
        return direction(metric, given, metric in metadata.maximized)
    values = rows.select(f"{quoted(metric)}::DOUBLE AS value").filter("isfinite(value)")
    [(negative,)] = values.aggregate("max(value) <= 0 AND min(value) < 0").fetchall()
    return direction(metric, None, negative=bool(negative))


def _steps(stored: Stored, columns: dict[str, str], metric: str) -> list[str]:
    metadata = stored.metadata
    if metadata.space:
        if missing := [name for name in metadata.space.columns if name not in columns]:
            raise PipequantError(
                f"{stored.name} lacks the column {missing[0]!r} that its metadata names. Rebuild it."
            )
        return metadata.space.step_names
    texts = {name: kind == "VARCHAR" for name, kind in columns.items()}
    steps = list(metadata.steps) or plain_steps(texts, metric)
    if not steps:
        end = "fold" if "fold" in columns else metric
        raise PipequantError(
            f"{stored.name} has no steps: no text column that names an algorithm stands before {end!r}. "
            f"Put the steps' columns first, in pipeline order. {_IMPORT}"
        )
    Space(tuple(Step(name, ()) for name in steps))  # refuses reserved names
    return steps


def plain_steps(is_text: dict[str, bool], metric: str) -> list[str]:
    """The text columns that stand before `fold` or, without one, before the metric."""
    end = "fold" if "fold" in map(str.lower, is_text) else metric.lower()
    before = takewhile(lambda name: name.lower() != end, is_text)
    return [name for name in before if is_text[name] and name.lower() != "dataset" and "__" not in name]


def _check_files(stored: Stored, steps: list[str], metric: str) -> None:
    """Refuse many files if one lacks the metric or has other steps, which their union would hide."""
    for file, schema in stored.schemas.items():
        texts = {name: kind in (pl.String, pl.Categorical, pl.Enum) for name, kind in schema.items()}
        own = (
            plain_steps(texts, metric)
            if stored.metadata == PLAIN
            else [name for name in steps if name in schema]
        )
        if own != steps or metric.lower() not in map(str.lower, schema):
            raise PipequantError(
                f"The files of {stored.name} don't all have the steps {', '.join(steps)} and the metric {metric!r}: "
                f"{file} has {', '.join(list(schema)[:12])}. Name files that belong together."
            )


def _filtered(rows: duckdb.DuckDBPyRelation, options: dict[str, Any]) -> duckdb.DuckDBPyRelation:
    if wanted := as_list(options.get("dataset") or []):
        present = pl.DataFrame(rows.select("dataset").distinct())["dataset"].drop_nulls().sort()
        check_known("dataset", present.to_list(), *wanted)
        rows = rows.filter(duckdb.ColumnExpression("dataset").isin(*map(duckdb.ConstantExpression, wanted)))
    if where := options.get("where"):
        with explained(f"Can't filter by {where!r}:", _QUOTING):
            rows = rows.filter(where)
    return rows


def _check_rows(table: Table) -> None:
    where = table.options.get("where")
    if table.query("SELECT 1 FROM results LIMIT 1").is_empty():
        raise PipequantError(
            f"No row of {table.stored.name} meets {where!r}. Loosen the condition."
            if where
            else f"{table.stored.name} has no rows. Name a table with results in it."
        )
    filled = f"SELECT 1 FROM results WHERE {quoted(table.metric)} IS NOT NULL LIMIT 1"
    if table.metric != table.metadata.metric and table.query(filled).is_empty():
        raise PipequantError(
            f"No row of {table.stored.name} has a {table.metric}. Name another --metric or, for a score of "
            "probabilities, run the grid again with loss among its scores (scoring=)."
        )
    if table.metadata.is_runs and table.stored.schemas:
        for dataset, searcher, run in table.query(_REPEATED_RUN).select("dataset", "searcher", "run").rows():
            raise PipequantError(
                f"Several files of {table.stored.name} hold run {run} of {searcher} on {dataset}, and would be "
                "taken for one run. Read them one at a time, or replay once with more --runs."
            )
    for step, algorithm in table.options.get("naive", {}).items():
        if table.query(
            f"SELECT 1 FROM _all_rows WHERE {quoted(step)} = $name LIMIT 1", name=algorithm
        ).is_empty():
            table.space.step(step).algorithm(algorithm)
