"""Finds a table's predictions, checks that they are its own, and shows them to SQL."""

from __future__ import annotations

import glob
import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import msgspec
import polars as pl

from pipequant.table.metadata import DatasetFacts, Metadata
from pipequant.table.predictions.files import KEY, Contents, keep_rows
from pipequant.table.predictions.outputs import Label

SUFFIX = ".predictions"
ROW = ["dataset", "configuration", "fold"]
STAMPED = [*ROW, "seconds"]
"""A row's `seconds` is never the same twice, so it tells one computation of the row from another."""


def data_digest(facts: DatasetFacts) -> str:
    """Names a dataset's examples and their splits."""
    return hashlib.sha256(json.dumps([facts.fingerprint, facts.splits], sort_keys=True).encode()).hexdigest()


def is_in_store(file: Path) -> bool:
    """Whether a file holds predictions or examples, and so is no table."""
    return file.parent.name.endswith(SUFFIX) and file.name.startswith(
        ("predictions-", "examples-", "dropped")
    )


@dataclass(frozen=True)
class Store:
    """The folder of one table's predictions. It need not exist."""

    folder: Path
    owner: Any = None
    """The temporary directory of a table in memory, which lasts as long as this does."""

    @classmethod
    def beside(cls, table: Path) -> Store:
        return cls(table.with_name(table.name + SUFFIX))

    def files(self, kind: str) -> Iterator[tuple[Path, Contents]]:
        """The `predictions` or `examples` files. One that is damaged counts as absent."""
        for file in sorted(self.folder.glob(f"{kind}-*.parquet")):
            with suppress(OSError, KeyError, pl.exceptions.PolarsError, msgspec.MsgspecError):
                with file.open("rb") as opened:
                    stored = pl.read_parquet_metadata(opened)[KEY]
                yield file, msgspec.json.decode(stored, type=Contents)

    def own(self, kind: str, metadata: Metadata) -> Iterator[tuple[Path, Contents]]:
        """Those of `files` that were made from the table's data and splits."""
        digests = {name: data_digest(facts) for name, facts in metadata.datasets.items()}
        return ((file, each) for file, each in self.files(kind) if digests.get(each.dataset) == each.data)

    def dropped(self, budget_mb: float = 0) -> pl.DataFrame:
        """The rows whose predictions made room for better ones, under this budget or a larger one."""
        with suppress(OSError, pl.exceptions.PolarsError):
            rows = pl.read_parquet(self.folder / "dropped.parquet", glob=False)
            return rows.filter(pl.col("budget_mb") >= budget_mb).select(STAMPED)
        return Contents("", "", []).rows().select(STAMPED)

    def lacking(self, metadata: Metadata, rows: pl.LazyFrame, budget_mb: float = 0) -> pl.LazyFrame:
        """Those of a table's rows that should have predictions, and have none."""
        held = [each.rows().select(STAMPED) for _, each in self.own("predictions", metadata)]
        known = (
            pl.concat([self.dropped(budget_mb), *held]).lazy().cast({"fold": rows.collect_schema()["fold"]})
        )
        return rows.filter(pl.col("failure").is_null()).join(known, on=STAMPED, how="anti")

    def remove(self) -> None:
        """Delete the store's files, and its folder unless that holds others."""
        for file in self.folder.glob("*"):
            if is_in_store(file):
                file.unlink()
        with suppress(OSError):
            self.folder.rmdir()


@dataclass(frozen=True)
class Held:
    """The files that belong to a table's rows."""

    predictions: dict[Path, Contents]
    examples: dict[Path, Contents]
    rows: pl.DataFrame
    """The `dataset`, `configuration` and `fold` of each row that has predictions."""

    @property
    def datasets(self) -> list[str]:
        return [each.dataset for each in self.examples.values()]

    def classes(self, dataset: str) -> list[list[Label]]:
        return next(each.classes for each in self.examples.values() if each.dataset == dataset)


def held_for(stores: Sequence[Store], metadata: Metadata, rows: pl.DataFrame) -> Held:
    """`rows` has the table's `STAMPED` columns. A file with another computation of any of them is left out."""
    rows = rows.cast({"fold": pl.Int64})
    examples = {each.dataset: (file, each) for one in stores for file, each in one.own("examples", metadata)}
    predictions, found = {}, [rows.select(ROW).clear()]
    for file, contents in (pair for store in stores for pair in store.own("predictions", metadata)):
        shared = contents.rows().join(rows, on=ROW)
        if contents.dataset in examples and len(shared) and shared["seconds"].equals(shared["seconds_right"]):
            predictions[file] = contents
            found.append(shared.select(ROW))
    used = {each.dataset for each in predictions.values()}
    return Held(predictions, dict(examples[name] for name in sorted(used)), pl.concat(found))


def create_views(connection: duckdb.DuckDBPyConnection, held: Held) -> None:
    """`predictions` and `examples`, for the rows that `held` was found for."""

    def read(files: Sequence[Path]) -> str:
        names = duckdb.ConstantExpression([glob.escape(str(each)) for each in files])
        return f"read_parquet({names}, union_by_name = true, hive_partitioning = false)"

    stored = f"FROM {read(list(held.predictions))}"
    if len(held.rows) < sum(len(each.entries) for each in held.predictions.values()):
        connection.register("_predicted_rows", held.rows)
        stored += " SEMI JOIN _predicted_rows USING (dataset, configuration, fold)"
    connection.execute(f"CREATE OR REPLACE TEMP VIEW predictions AS {stored}")
    connection.execute(f"CREATE OR REPLACE TEMP VIEW examples AS FROM {read(list(held.examples))}")


def copy_to(held: Held, table: Path) -> None:
    """Give a saved table the predictions of its rows, in place of any that it had."""
    store, files = Store.beside(table), {**held.examples, **held.predictions}
    if any(file.parent.resolve() == store.folder.resolve() for file in files):
        return
    store.remove()
    for file, contents in files.items():
        store.folder.mkdir(exist_ok=True)
        shutil.copyfile(file, store.folder / file.name)
        if contents.entries:
            keep_rows(store.folder / file.name, contents, held.rows)
