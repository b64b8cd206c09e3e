"""Keeps a table's rows safe while they are computed.

Each finished row is appended to a journal beside the table. Now and then, and at the end, table and journal
are merged into a new table, which replaces the old one in a single step.
"""

from __future__ import annotations

import glob
import hashlib
import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import polars as pl
from filelock import FileLock, Timeout

from pipequant.errors import PipequantError
from pipequant.table.metadata import KEY, Metadata
from pipequant.table.writing import write_table

Row = dict[str, Any]

_LOOSE_ROWS = 1000
_MERGE_ROWS = 50_000
_MERGE_SECONDS = 60.0
_SYNC_SECONDS = 2.0
_SORTED_ROWS = 100_000  # sorting holds a whole table in memory


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other runs off this table. The system releases the lock however the process ends."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock_path = path.with_name(f".{path.name}.lock")
    lock = FileLock(lock_path, blocking=False, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise PipequantError(
            f"Another run is writing {path}. Wait for it to end, or name another file."
        ) from None
    try:
        for scratch in path.parent.glob(f".{glob.escape(path.name)}.[0-9]*.tmp"):
            if scratch.name.removeprefix(f".{path.name}.").removesuffix(".tmp").isdigit():
                scratch.unlink()
        yield
    finally:
        with suppress(OSError):  # filelock does not grant a lock on a file that was unlinked meanwhile
            lock_path.unlink()
        lock.release()


class JournaledTable:
    """The rows of one table. Opening changes nothing on disk; whoever adds rows holds `locked(path)`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.metadata: Metadata | None = None
        """None until there is a table, or if the file is none of ours."""
        self._journal_path = path.with_name(f"{path.name}.journal")
        self._journal: IO[bytes] | None = None
        self._base = pl.LazyFrame()
        self._schema = pl.Schema()
        self._recent: list[pl.DataFrame] = []
        self._loose: list[Row] = []
        self._changed = False
        self._next_merge = self._next_sync = 0.0
        with suppress(OSError, KeyError, pl.exceptions.PolarsError):
            stored = pl.read_parquet_metadata(path)[KEY]
            self._base = pl.scan_parquet(path, glob=False)
            self._schema = self._base.collect_schema()
            self.metadata = Metadata.from_json(stored, str(path))
        if self.metadata:
            self._loose = list(self._read_journal())
            self._changed = bool(self._loose)

    def rows(self) -> pl.LazyFrame:
        """Every row so far."""
        self._pack_loose()
        return pl.concat([self._base, *(each.lazy() for each in self._recent)])

    def ordered(self) -> pl.LazyFrame:
        """The rows by dataset, configuration and fold or, in a very large table, as they came."""
        rows, keys = self.rows(), self._schema.names().index("fold") + 1
        return rows.sort(pl.nth(range(keys)), nulls_last=True) if count(rows) <= _SORTED_ROWS else rows

    def restate(self, metadata: Metadata, rows: pl.LazyFrame | None = None) -> None:
        """Say what the table holds from now on. The file follows with the next row or `save`."""
        self._changed |= rows is not None or self.metadata is None or _text(metadata) != _text(self.metadata)
        self.metadata = metadata
        if rows is not None:
            self._base, self._schema, self._recent, self._loose = rows, rows.collect_schema(), [], []

    def add(self, row: Row) -> None:
        now = time.monotonic()
        if self._journal is None or now > self._next_merge or sum(map(len, self._recent)) >= _MERGE_ROWS:
            self.save()
            self._next_merge = now + max(_MERGE_SECONDS, 50 * (time.monotonic() - now))
        self._changed = True
        self._loose.append(row)
        if len(self._loose) >= _LOOSE_ROWS:
            self._pack_loose()
        with self._writing():
            if self._journal is None:
                self._journal = self._journal_path.open("wb")
                self._journal.write(_line(self._stamp()))
            self._journal.write(_line(row))
            self._journal.flush()
            if now > self._next_sync:
                os.fsync(self._journal.fileno())
                self._next_sync = now + _SYNC_SECONDS

    def save(self) -> None:
        """Merge the journal into the table."""
        assert self.metadata
        if self._journal:
            journal, self._journal = self._journal, None
            with suppress(OSError):
                journal.close()
        if self._changed:
            before = _identity(self.path)
            try:
                with self._writing():
                    write_table(self.ordered(), self.metadata, self.path)
            finally:  # Ctrl-C may come just after the file was replaced
                if _identity(self.path) != before:
                    self._base, self._recent, self._changed = (
                        pl.scan_parquet(self.path, glob=False),
                        [],
                        False,
                    )
                    self._journal_path.unlink(missing_ok=True)

    def _pack_loose(self) -> None:
        """Dicts take ten times the memory of a frame. A short last frame is topped up, to keep frames few."""
        if self._loose:
            columns = {name: [row.get(name) for row in self._loose] for name in self._schema}
            frames = [*self._recent, pl.DataFrame(columns, self._schema)]
            if len(frames) > 1 and len(frames[-2]) < _LOOSE_ROWS:
                frames[-2:] = [pl.concat(frames[-2:], rechunk=True)]
            self._recent, self._loose = frames, []

    def _stamp(self) -> Mapping[str, Any]:
        """Names the state of the table that a journal continues. Merging the journal changes it."""
        assert self.metadata
        return {"table": hashlib.sha256(_text(self.metadata).encode()).hexdigest(), "rows": count(self._base)}

    def _read_journal(self) -> Iterator[Row]:
        """The journal's rows, up to a line that was cut short."""
        with suppress(FileNotFoundError, ValueError), self._journal_path.open("rb") as lines:
            if json.loads(lines.readline()) == self._stamp():
                yield from map(json.loads, lines)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pl.exceptions.PolarsError) as problem:
            raise PipequantError(
                f"Could not write {self.path}: {problem}. The rows saved so far are safe. "
                "Make room on the disk and run the same command again."
            ) from problem


def count(rows: pl.LazyFrame) -> int:
    return rows.select(pl.len()).collect(engine="streaming").item()


def _identity(path: Path) -> int | None:
    return path.stat().st_ino if path.exists() else None


def _text(metadata: Metadata) -> str:
    return json.dumps(json.loads(metadata.to_json()), sort_keys=True)


def _line(value: Mapping[str, Any]) -> bytes:
    return json.dumps(value).encode() + b"\n"
