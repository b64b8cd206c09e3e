"""The texts that belong to a table's rows: what each step said, and why a row failed.

They may quote the user's data or keys, so they lie with the predictions and never in the table.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import duckdb
import msgspec
import polars as pl

from pipequant.table.database import parquet_source
from pipequant.table.predictions.store import ROW, Store
from pipequant.table.writing import disk_errors, replacing

_KEY = {"dataset": pl.String, "configuration": pl.String, "fold": pl.Int64}
_TEXTS = {"outputs": {"step": pl.String, "output": pl.String}, "failures": {"message": pl.String}}
"""By the name of the file and of its view, the columns after the row's key."""


def failure_kind(message: str, steps: Iterable[str]) -> str:
    """`step: Type` of `step: Type: text`, which is all that a table may say."""
    place = next((f"{step}: " for step in (*steps, "objective") if message.startswith(f"{step}: ")), "")
    kind = re.match(r"[^\W\d]\w*(?=:( |$)|$)", message.removeprefix(place))
    return place + (kind[0] if kind else "Error")


def write_outputs(store: Store, rows: pl.DataFrame | None) -> None:
    """Give a table that replaces another these outputs, or none."""
    schema = pl.Schema(_KEY | _TEXTS["outputs"])
    Texts(store, "outputs").replace(None if rows is None else rows.lazy().select(schema.names()).cast(schema))
    Texts(store, "failures").replace(None)


def create_text_views(connection: duckdb.DuckDBPyConnection, stores: Sequence[Store]) -> None:
    """`outputs` and `failures`, for the rows of `results`. Where nothing is stored they are empty."""
    for kind, columns in _TEXTS.items():
        if files := [file for store in stores if (file := store.folder / f"{kind}.parquet").exists()]:
            source = f"{parquet_source(files)} SEMI JOIN results USING (dataset, configuration, fold)"
        else:
            source = f"_no_{kind}"
            connection.register(source, pl.DataFrame(schema=_KEY | columns))
        connection.execute(f"CREATE TEMP VIEW IF NOT EXISTS {kind} AS FROM {source}")


def copy_texts(stores: Sequence[Store], rows: pl.DataFrame, target: Store) -> None:
    """Give a saved table the texts of its rows, in place of any that it had."""
    for kind in _TEXTS:
        texts = None
        if stores and set(ROW) <= set(rows.columns):
            found = pl.concat([Texts(store, kind).read() for store in stores])
            texts = found.join(rows.lazy().cast({"fold": pl.Int64}), ROW, how="semi")
        Texts(target, kind).replace(texts)


class Texts:
    """One Parquet file, and a journal that takes a line for each row while a run goes on."""

    def __init__(self, store: Store, kind: str) -> None:
        self._folder, self._columns = store.folder, _TEXTS[kind]
        self._file, self._journal = store.folder / f"{kind}.parquet", store.folder / f"{kind}.journal"

    def read(self) -> pl.LazyFrame:
        """What has been merged. A damaged file counts as absent."""
        with suppress(OSError, pl.exceptions.PolarsError):
            pl.read_parquet_metadata(self._file)
            return pl.scan_parquet(self._file, glob=False)
        return pl.LazyFrame(schema=_KEY | self._columns)

    def add(self, dataset: str, configuration: str, fold: int, **texts: Sequence[str]) -> None:
        """A row's texts, in place of earlier ones. Call it before the row joins the table, and after a `merge`."""
        line = {"dataset": dataset, "configuration": configuration, "fold": fold, **texts}
        with disk_errors(self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)
            with self._journal.open("ab") as journal:
                journal.write(msgspec.json.encode(line) + b"\n")

    def merge(self, rows: pl.LazyFrame) -> None:
        """Take in the journal, and keep the texts of these rows alone."""
        keys = rows.select(ROW)
        has_strays = self._file.exists() and not _is_empty(
            self.read().select(ROW).join(keys, ROW, how="anti")
        )
        if has_strays or self._journal.exists():
            self.replace(self._with_journal().join(keys, ROW, how="semi"))

    def replace(self, texts: pl.LazyFrame | None) -> None:
        with disk_errors(self._folder):
            if texts is None or _is_empty(texts.select(ROW)):
                self._file.unlink(missing_ok=True)
            else:
                with replacing(self._file) as scratch:
                    texts.sink_parquet(scratch, row_group_size=20_000)
            self._journal.unlink(missing_ok=True)

    def _with_journal(self) -> pl.LazyFrame:
        """A row's last line counts. One that a kill has cut short is dropped."""
        if not self._journal.exists():
            return self.read()
        with disk_errors(self._folder), self._journal.open("r+b") as journal:
            if not journal.truncate(sum(len(line) for line in journal if line.endswith(b"\n"))):
                return self.read()
            schema = _KEY | {name: pl.List(kind) for name, kind in self._columns.items()}
            journal.seek(0)
            lines = pl.scan_ndjson(journal, schema=schema).with_row_index()
        last = lines.group_by(ROW).agg(pl.col("index").max()).collect(engine="streaming")
        added = lines.filter(pl.col("index").is_in(last["index"].implode())).drop("index")
        older = self.read().join(last.lazy(), ROW, how="anti")
        return pl.concat([older, added.explode(list(self._columns))])


def _is_empty(rows: pl.LazyFrame) -> bool:
    return rows.head(1).collect(engine="streaming").is_empty()
