"""The store's Parquet files: what they say about themselves, and how they are written."""

from __future__ import annotations

from pathlib import Path

import msgspec
import polars as pl

from pipequant.table.predictions.outputs import Label
from pipequant.table.writing import replacing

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


def write_file(rows: pl.DataFrame, contents: Contents, file: Path) -> None:
    """Floats hardly compress, so the quickest compression serves."""
    with replacing(file) as scratch:
        metadata = {KEY: msgspec.json.encode(contents).decode()}
        rows.write_parquet(
            scratch, compression="lz4", statistics=False, row_group_size=250_000, metadata=metadata
        )


def keep_rows(file: Path, contents: Contents, rows: pl.DataFrame) -> None:
    """Drop from a file the predictions of all but these rows of the table, which match on the columns given."""
    kept = contents.rows().join(rows, on=rows.columns, how="semi", maintain_order="left")
    entries = [Entry(*entry) for entry in kept.drop("dataset").rows()]
    if not entries:
        file.unlink()
    elif entries != contents.entries:
        stored = pl.read_parquet(file, glob=False)
        wanted = kept.cast({"fold": pl.Int32})
        stored = stored.join(wanted, on=["configuration", "fold"], how="semi", maintain_order="left")
        write_file(stored, msgspec.structs.replace(contents, entries=entries), file)
