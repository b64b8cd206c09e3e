"""Adds predictions to a store while a run goes on, within a budget for disk."""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import polars as pl

from pipequant.notes import note
from pipequant.table.metadata import Metadata
from pipequant.table.metrics import sign_of
from pipequant.table.predictions.examples import Examples
from pipequant.table.predictions.files import Contents, Entry, keep_rows, write_file
from pipequant.table.predictions.journal import Header, append, convert
from pipequant.table.predictions.outputs import Outputs
from pipequant.table.predictions.store import CONFIGURATION, STAMPED, Store, data_digest, dataset_tag
from pipequant.table.writing import disk_errors, replacing

BUDGET_MB = 1000.0
"""For each dataset."""
_JOURNAL_BYTES = 8_000_000
_KEPT_SHARE = 0.7


class PredictionWriter:
    """Whoever makes one holds the table's lock. It takes over what a killed run left in the journal."""

    def __init__(self, store: Store, budget_mb: float = BUDGET_MB) -> None:
        self.store, self._budget_mb = store, float(budget_mb)
        self._headers: dict[str, Header] = {}
        self._journal: IO[bytes] | None = None
        self._dataset, self._metadata = "", Metadata()
        self._dropped = set(store.dropped(budget_mb).rows())
        with disk_errors(self.store.folder):
            for scratch in store.folder.glob(".*.parquet.*.tmp"):
                scratch.unlink()
            for journal in store.folder.glob("predictions-*.journal"):
                convert(journal)

    def start(self, metadata: Metadata, rows: pl.LazyFrame, examples: Mapping[str, Examples]) -> None:
        """Drop all that does not belong to the table's `rows`, and store the examples of this run's datasets."""
        self._metadata = metadata
        self.keep(rows)
        with disk_errors(self.store.folder):
            for dataset, own in examples.items():
                contents = Contents(dataset, data_digest(metadata.facts(dataset)), own.classes)
                self._headers[dataset] = Header.of(contents, own)
                file = self.store.folder / f"examples-{dataset_tag(dataset)}.parquet"
                write_file(own.frame(dataset), contents, file)

    def keep(self, rows: pl.LazyFrame) -> None:
        """Drop the predictions of all but these rows, as they were computed."""
        self.flush()
        kept = rows.select(STAMPED).cast({"fold": pl.Int64, "seconds": pl.Float64}).collect()
        with disk_errors(self.store.folder):
            for kind in ("predictions", "examples"):
                own = self.store.own(kind, self._metadata)
                for file in list(self.store.folder.glob(f"{kind}-*.parquet")):
                    if file not in own:
                        file.unlink()
                    elif kind == "predictions":
                        keep_rows(file, own[file], kept)
            self._drop(self._dropped.intersection(kept.select(CONFIGURATION).unique().rows()))

    def add(self, row: Mapping[str, Any], outputs: Outputs) -> None:
        """Call this before the row joins the table: a kill in between then loses nothing."""
        dataset, metadata = row["dataset"], self._metadata
        if (dataset, row["configuration"]) in self._dropped:
            return
        error = row.get(metadata.metric)
        if error is not None:
            error = sign_of(metadata.metric in metadata.maximized) * float(error)
        path = "/".join(row[step] for step in metadata.space.step_names) if metadata.space else ""
        if dataset != self._dataset:
            self.flush()
        with disk_errors(self.store.folder):
            if self._journal is None:
                file = (
                    self.store.folder / f"predictions-{dataset_tag(dataset)}-{uuid.uuid4().hex[:12]}.journal"
                )
                self._journal, self._dataset = file.open("wb"), dataset
                append(self._journal, self._headers[dataset])
            entry = Entry(row["configuration"], int(row["fold"]), float(row["seconds"]), error, path)
            append(self._journal, (entry, outputs))
        if self._journal.tell() > min(_JOURNAL_BYTES, self._budget_mb * 1e6 / 4):
            self.flush()

    def flush(self) -> None:
        """Make all that was added readable. Call it when the run ends, however it ends."""
        if self._journal:
            journal, self._journal = self._journal, None
            with suppress(OSError):
                journal.close()
            with disk_errors(self.store.folder):
                convert(Path(journal.name))
                files = self.store.folder.glob(f"predictions-{dataset_tag(self._dataset)}-*.parquet")
                if (megabytes := sum(file.stat().st_size for file in files) / 1e6) > self._budget_mb:
                    self._make_room(_KEPT_SHARE * self._budget_mb / megabytes)

    def _make_room(self, share: float) -> None:
        files = dict(self.store.files("predictions", [self._dataset]))
        rows = pl.concat([contents.rows() for contents in files.values()])
        count = max(1, int(share * len(rows) / len(self._headers[self._dataset].validation)))
        ranked = _by_promise(rows)
        if not any(dataset == self._dataset for dataset, _ in self._dropped):
            note(
                f"The predictions for {self._dataset} have reached their budget of {self._budget_mb:g} MB. "
                f"Keeping those of the best {count:,} configurations or so, each path's best among them. "
                "The table keeps every score. --predictions MB (predictions= in Python) sets the budget."
            )
        self._drop(self._dropped | {(self._dataset, name) for name in ranked["configuration"][count:]})
        for file, contents in files.items():
            keep_rows(file, contents, ranked.head(count))

    def _drop(self, configurations: set[tuple[str, str]]) -> None:
        """Remember that these have no predictions on purpose, so that no later run computes them again."""
        self._dropped, file = configurations, self.store.folder / "dropped.parquet"
        if not configurations:
            file.unlink(missing_ok=True)
            return
        rows = pl.DataFrame(list(configurations), CONFIGURATION, orient="row")
        with replacing(file) as scratch:
            rows.with_columns(budget_mb=self._budget_mb).write_parquet(scratch)


def _by_promise(rows: pl.DataFrame) -> pl.DataFrame:
    """Configurations in the order in which they can matter: by turns the next best, and the next best of a path."""
    gaps = rows.with_columns(gap=pl.col("error") - pl.col("error").median().over("fold"))
    ranked = gaps.group_by("configuration", "path").agg(pl.col("gap").mean())
    ranked = ranked.sort("gap", "configuration", nulls_last=True).with_row_index("rank")
    on_paths = ranked.with_columns(turn=pl.int_range(pl.len()).over("path")).sort("turn", "rank")
    return on_paths.sort(pl.min_horizontal("rank", pl.int_range(pl.len())), "rank").select("configuration")
