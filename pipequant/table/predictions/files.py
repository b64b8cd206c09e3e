"""The store's Parquet files: what they say about themselves, and how they are written."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import polars as pl

from pipequant.table.predictions.outputs import Label
from pipequant.table.writing import replacing

if TYPE_CHECKING:
    import pyarrow as pa

KEY = "pipequant.predictions"


class Entry(msgspec.Struct, array_like=True, frozen=True):
    """The table's row that some predictions belong to."""

    configuration: str
    fold: int
    seconds: float
    error: float | None
    path: str


class Contents(msgspec.Struct, frozen=True):
    """What a file of the store says about itself, in its key-value metadata."""

    dataset: str
    data: str
    """The `data_digest` of the dataset."""
    classes: list[list[Label]]
    """For each target, in the order of `probabilities`. Empty for regression."""
    entries: list[Entry] = []

    def rows(self) -> pl.DataFrame:
        schema = dict(zip(Entry.__struct_fields__, (str, int, float, float, str), strict=True))
        rows = pl.DataFrame(list(map(msgspec.structs.astuple, self.entries)), schema, orient="row")
        return rows.with_columns(dataset=pl.lit(self.dataset))


def write_examples(rows: pl.DataFrame, contents: Contents, file: Path) -> None:
    with replacing(file) as scratch:
        rows.write_parquet(scratch, metadata={KEY: msgspec.json.encode(contents).decode()})


def write_predictions(rows: pa.Table, contents: Contents, file: Path) -> None:
    """Floats hardly compress, and the other columns come in runs, so nothing is spent on compression."""
    import pyarrow.parquet as parquet

    coded = [field.name for field in rows.schema if hasattr(field.type, "index_type")]
    with (
        replacing(file) as scratch,
        parquet.ParquetWriter(
            scratch,
            rows.schema,
            compression="none",
            use_dictionary=[*coded, "fold", "target"],
            column_encoding={"example": "DELTA_BINARY_PACKED"},
            write_statistics=["dataset"],
            store_schema=False,
        ) as writer,
    ):
        writer.write_table(rows, row_group_size=250_000)
        writer.add_key_value_metadata({KEY: msgspec.json.encode(contents)})


def keep_rows(file: Path, contents: Contents, rows: pl.DataFrame) -> None:
    """Drop from a file the predictions of all but these rows of the table. They match on the columns given."""
    kept = contents.rows().with_row_index().join(rows, on=rows.columns, how="semi", maintain_order="left")
    if kept.is_empty():
        file.unlink()
    elif len(kept) < len(contents.entries):
        stored = _read(file)
        entries = pl.DataFrame(stored.select(["configuration", "fold"])).select(pl.struct(pl.all()).rle_id())
        wanted = entries.to_series().is_in(kept["index"].implode())
        left = msgspec.structs.replace(contents, entries=[contents.entries[place] for place in kept["index"]])
        write_predictions(stored.filter(wanted.to_arrow()), left, file)


def rename_configurations(file: Path, contents: Contents, ids: Mapping[str, str]) -> None:
    import pyarrow as pa

    def renamed(old: str) -> str:
        return ids.get(old, old)

    stored = _read(file)
    column = stored["configuration"].combine_chunks()
    column = pa.DictionaryArray.from_arrays(column.indices, list(map(renamed, column.dictionary.to_pylist())))
    entries = [
        msgspec.structs.replace(entry, configuration=renamed(entry.configuration))
        for entry in contents.entries
    ]
    write_predictions(
        stored.set_column(stored.column_names.index("configuration"), "configuration", column),
        msgspec.structs.replace(contents, entries=entries),
        file,
    )


def _read(file: Path) -> pa.Table:
    import pyarrow.parquet as parquet

    with file.open("rb") as opened:
        coded = ["dataset", "configuration", "part", "prediction"]
        return parquet.ParquetFile(opened, read_dictionary=coded).read().replace_schema_metadata()
