"""Finds a table's predictions, checks that they are its own, and shows them to SQL."""

from __future__ import annotations

import hashlib
import json
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import duckdb
import msgspec
import polars as pl

from pipequant.table.database import parquet_source
from pipequant.table.metadata import DatasetFacts, Metadata
from pipequant.table.predictions.files import KEY, Contents, keep_rows
from pipequant.table.predictions.outputs import Label

SUFFIX = ".predictions"
CONFIGURATION = ["dataset", "configuration"]
ROW = [*CONFIGURATION, "fold"]
STAMPED = [*ROW, "seconds"]
"""A row's `seconds` is never the same twice, so it tells one computation of the row from another."""
_KINDS = ("predictions-", "examples-", "dropped")
_FILE_NAME = re.compile(r"(?:predictions|examples)-([0-9a-f]{8})(?:-[0-9a-f]{12})?\.parquet")
"""Exactly as the writer names them, so that a stray copy such as `... (1).parquet` never counts."""


def dataset_tag(dataset: str) -> str:
    """The part of a file's name that stands for its dataset."""
    return hashlib.sha256(dataset.encode()).hexdigest()[:8]


def data_digest(facts: DatasetFacts) -> str:
    """Names a dataset's examples and their splits."""
    return hashlib.sha256(json.dumps([facts.fingerprint, facts.splits], sort_keys=True).encode()).hexdigest()


def is_in_store(file: Path) -> bool:
    """Whether a file holds a table's predictions, examples or texts, and so is no table."""
    return file.parent.name.endswith(SUFFIX) and file.name.startswith((*_KINDS, "outputs", "failures"))


@dataclass(frozen=True)
class Store:
    """The folder of one table's predictions. It need not exist."""

    folder: Path

    @classmethod
    def beside(cls, table: Path) -> Store:
        return cls(table.with_name(table.name + SUFFIX))

    def files(self, kind: str, datasets: Iterable[str] | None = None) -> Iterator[tuple[Path, Contents]]:
        """The `predictions` or `examples` files, of all datasets or of these. One that is damaged counts as absent."""
        tags = None if datasets is None else set(map(dataset_tag, datasets))
        for file in sorted(self.folder.glob(f"{kind}-*.parquet")):
            named = _FILE_NAME.fullmatch(file.name)
            if named is None or (tags is not None and named[1] not in tags):
                continue
            with suppress(OSError, KeyError, pl.exceptions.PolarsError, msgspec.MsgspecError):
                stored = pl.read_parquet_metadata(file)[KEY]
                yield file, msgspec.json.decode(stored, type=Contents)

    def own(
        self, kind: str, metadata: Metadata, datasets: Iterable[str] | None = None
    ) -> dict[Path, Contents]:
        """Those of `files` that were made from the table's data and splits."""
        wanted = metadata.datasets.keys() if datasets is None else metadata.datasets.keys() & datasets
        digests = {name: data_digest(metadata.facts(name)) for name in wanted}
        return {
            file: said for file, said in self.files(kind, digests) if digests.get(said.dataset) == said.data
        }

    def dropped(self, budget_mb: float = 0) -> pl.DataFrame:
        """The configurations whose predictions made room for better ones, under this budget or a larger one."""
        with suppress(OSError, pl.exceptions.PolarsError):
            rows = pl.read_parquet(self.folder / "dropped.parquet", glob=False)
            return rows.filter(pl.col("budget_mb") >= budget_mb).select(CONFIGURATION)
        return pl.DataFrame(schema=dict.fromkeys(CONFIGURATION, pl.String))

    def lacking(self, metadata: Metadata, rows: pl.LazyFrame, budget_mb: float = 0) -> pl.LazyFrame:
        """Those of a table's rows that should have predictions, and have none."""
        files = [Contents("", "", []), *self.own("predictions", metadata).values()]
        held = pl.concat([said.rows() for said in files]).lazy().cast({"fold": rows.collect_schema()["fold"]})
        wanted = rows.filter(pl.col("failure").is_null()).join(
            self.dropped(budget_mb).lazy(), CONFIGURATION, "anti"
        )
        return wanted.join(held, STAMPED, "anti")

    def remove(self) -> None:
        """Delete the predictions and examples, and the folder unless that holds others."""
        for file in self.folder.glob("*"):
            if file.name.startswith(_KINDS):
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
        return list(self._by_dataset)

    def classes(self, dataset: str) -> list[list[Label]]:
        [contents] = self._by_dataset[dataset].examples.values()
        return contents.classes

    def of(self, dataset: str, configurations: pl.Series | None = None) -> Held:
        """One dataset's part, or that of some of its configurations. A query on it opens no other files."""
        own = self._by_dataset[dataset]
        if configurations is None:
            return own
        wanted = set(configurations)
        files = {
            file: contents
            for file, contents in own.predictions.items()
            if any(entry.configuration in wanted for entry in contents.entries)
        }
        rows = own.rows.filter(pl.col("configuration").is_in(configurations.implode()))
        return Held(files or own.predictions, own.examples, rows)

    @cached_property
    def _by_dataset(self) -> dict[str, Held]:
        predictions: dict[str, dict[Path, Contents]] = defaultdict(dict)
        for file, contents in self.predictions.items():
            predictions[contents.dataset][file] = contents
        rows = self.rows.partition_by("dataset", as_dict=True)
        return {
            said.dataset: Held(predictions[said.dataset], {file: said}, rows[said.dataset,])
            for file, said in self.examples.items()
        }


def held_for(stores: Sequence[Store], metadata: Metadata, rows: pl.DataFrame) -> Held:
    """`rows` has the table's `STAMPED` columns. A file with another computation of any of them is left out."""
    by_dataset = rows.cast({"fold": pl.Int64}).partition_by("dataset", as_dict=True)
    datasets = [name for (name,) in by_dataset]
    examples = {
        contents.dataset: (file, contents)
        for store in stores
        for file, contents in store.own("examples", metadata, datasets).items()
    }
    predictions, found = {}, [rows.select(ROW).cast({"fold": pl.Int64}).clear()]
    for store in stores:
        for file, contents in store.own("predictions", metadata, examples).items():
            shared = contents.rows().join(by_dataset[contents.dataset,], on=ROW)
            if len(shared) and shared["seconds"].equals(shared["seconds_right"]):
                predictions[file] = contents
                found.append(shared.select(ROW))
    used = {contents.dataset for contents in predictions.values()}
    return Held(predictions, dict(examples[name] for name in sorted(used)), pl.concat(found))


def create_views(connection: duckdb.DuckDBPyConnection, held: Held, prefix: str = "") -> None:
    """`predictions` and `examples`, after this prefix, for the rows that `held` was found for."""
    stored = f"FROM {parquet_source(held.predictions, len(held.examples) > 1)}"
    if len(held.rows) < sum(len(contents.entries) for contents in held.predictions.values()):
        connection.register(f"{prefix}_predicted_rows", held.rows)
        stored += f" SEMI JOIN {prefix}_predicted_rows USING (dataset, configuration, fold)"
    connection.execute(f"CREATE OR REPLACE TEMP VIEW {prefix}predictions AS {stored}")
    connection.execute(
        f"CREATE OR REPLACE TEMP VIEW {prefix}examples AS FROM {parquet_source(held.examples, True)}"
    )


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
