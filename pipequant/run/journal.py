"""Keeps a table's rows safe while they are computed.

Each outcome is appended to a journal beside the table, as one line of JSON. Now and then, and at the end,
table and journal are merged into a new table, which replaces the old one in a single step.
"""

import base64
import glob
import hashlib
import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
from filelock import FileLock, Timeout

from pipequant.errors import PipequantError
from pipequant.table.metadata import KEY, Metadata
from pipequant.table.predictions.store import ROW
from pipequant.table.writing import disk_errors, write_table

Entry = dict[str, Any]
"""One row's values. If `fold` is an array, that many rows: any column may then be an array or a list."""

REPLACES = "__replaces"
"""Marks an entry that takes the place of an earlier run's row."""

_LOOSE_ROWS = 1000
_MERGE_ROWS, _MERGE_SECONDS, _SYNC_SECONDS = 3_000_000, 60.0, 2.0
_SORTED_ROWS = 100_000  # sorting holds a whole table in memory


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other runs off this table. The system releases the lock however the process ends."""
    lock_path = path.with_name(f".{path.name}.lock")
    lock = FileLock(lock_path, blocking=False, thread_local=False)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise PipequantError(
            f"Another run is writing {path}. Wait for it to end, or name another file."
        ) from None
    except OSError as problem:
        raise PipequantError(f"Can't write {path}: {problem.strerror}. Name another file.") from None
    try:
        for scratch in path.parent.glob(f".{glob.escape(path.name)}.[0-9]*.tmp"):  # of a run that was killed
            if scratch.name.removeprefix(f".{path.name}.").removesuffix(".tmp").isdigit():
                scratch.unlink()
        yield
    finally:
        with suppress(OSError):  # filelock does not grant a lock on a file that was unlinked meanwhile
            lock_path.unlink()
        lock.release()


class JournaledTable:
    """The rows of one table. Opening changes nothing on disk; whoever adds rows holds `locked(path)`."""

    def __init__(self, path: Path, force: bool = False) -> None:
        """With `force`, metadata that can't be understood counts as none."""
        self.path = path
        self.metadata = Metadata()
        """Empty until there is a table, or if the file is none of ours."""
        self._journal_path = path.with_name(f"{path.name}.journal")
        self._journal: IO[bytes] | None = None
        self._start_from(pl.LazyFrame())
        self._changed = False
        self._next_merge = self._next_sync = 0.0
        with suppress(OSError, KeyError, pl.exceptions.PolarsError, *([PipequantError] if force else [])):
            stored = Metadata.from_json(pl.read_parquet_metadata(path)[KEY], str(path))
            self._start_from(pl.scan_parquet(path, glob=False))
            self.metadata = stored
        if self.schema:
            for entry in self._read_journal():
                self._hold(entry)

    def check_readable(self) -> None:
        try:
            self._on_disk.select(pl.all().hash().max()).collect(engine="streaming")
        except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as problem:
            raise PipequantError(
                f"{self.path} is damaged ({problem}). Restore it from a copy, or replace it with --force."
            ) from None

    def rows(self) -> pl.LazyFrame:
        """Every row so far."""
        self._pack_loose()
        earlier = self._on_disk
        if self._replaced:
            keys = pl.LazyFrame(self._replaced, {name: self.schema[name] for name in ROW})
            earlier = earlier.join(keys, ROW, how="anti", maintain_order="left")
        return pl.concat([earlier, *(frame.lazy() for frame in self._held)])

    def ordered(self) -> pl.LazyFrame:
        """The rows by dataset, configuration and fold or, in a very large table, as they came."""
        rows, keys = self.rows(), self.schema.names().index("fold") + 1
        if count(rows) > _SORTED_ROWS:
            return rows
        return rows.sort(pl.nth(range(keys)), nulls_last=True, maintain_order=True)

    def restate(self, metadata: Metadata, rows: pl.LazyFrame | None = None) -> None:
        """Say what the table holds from now on. The file follows with the next entry or `save`."""
        if rows is not None or metadata != self.metadata:
            self._changed, self._next_merge = True, 0.0
        self.metadata = metadata
        if rows is not None:
            self._start_from(rows)

    def add(self, entry: Entry) -> None:
        now = time.monotonic()
        if self._journal is None or now > self._next_merge or self._held_rows > _MERGE_ROWS:
            self.save()
            self._next_merge = now + max(_MERGE_SECONDS, 50 * (time.monotonic() - now))
        self._hold(entry)
        with disk_errors(self.path):
            if self._journal is None:
                self._journal = self._journal_path.open("wb")
                self._journal.write(_line(self._stamp()))
            self._journal.write(_line(entry))
            self._journal.flush()
            if now > self._next_sync:
                os.fsync(self._journal.fileno())
                self._next_sync = now + _SYNC_SECONDS

    def save(self) -> None:
        """Merge the journal into the table."""
        self.close()
        if self._changed:
            before = _identity(self.path)
            try:
                with disk_errors(self.path):
                    write_table(self.ordered(), self.metadata, self.path)
            finally:  # Ctrl-C may come just after the file was replaced
                if _identity(self.path) != before:
                    self._start_from(pl.scan_parquet(self.path, glob=False))
                    self._changed = False
                    self._journal_path.unlink(missing_ok=True)

    def close(self) -> None:
        journal, self._journal = self._journal, None
        if journal:
            with suppress(OSError):
                journal.close()

    def _start_from(self, rows: pl.LazyFrame) -> None:
        self.schema: pl.Schema = rows.collect_schema()
        self._on_disk, self._held_rows = rows, 0
        self._held: list[pl.DataFrame] = []
        self._loose: list[Entry] = []
        self._replaced: list[Entry] = []

    def _hold(self, entry: Entry) -> None:
        self._changed = True
        if REPLACES in entry:
            self._replaced.append({name: entry[name] for name in ROW})
        if isinstance(entry["fold"], np.ndarray):
            self._held.append(as_frame(entry, self.schema))
            self._held_rows += len(entry["fold"])
        else:
            self._loose.append(entry)
            self._held_rows += 1
        if len(self._loose) >= _LOOSE_ROWS:
            self._pack_loose()

    def _pack_loose(self) -> None:
        """Dicts take ten times the memory of a frame. Short frames are joined, to keep frames few."""
        if self._loose:
            columns = {name: [row.get(name) for row in self._loose] for name in self.schema}
            self._held, self._loose = [*self._held, pl.DataFrame(columns, self.schema, strict=False)], []
        if len(short := [frame for frame in self._held if len(frame) < _LOOSE_ROWS]) > 1:
            full = [frame for frame in self._held if len(frame) >= _LOOSE_ROWS]
            self._held = [*full, pl.concat(short, rechunk=True)]

    def _stamp(self) -> Mapping[str, Any]:
        """Names the state of the file that a journal continues. Merging the journal changes it."""
        text = json.dumps(json.loads(pl.read_parquet_metadata(self.path)[KEY]), sort_keys=True)
        return {"table": hashlib.sha256(text.encode()).hexdigest(), "rows": count(self._on_disk)}

    def _read_journal(self) -> Iterator[Entry]:
        """The journal's entries, up to a line that was cut short."""
        with suppress(FileNotFoundError, ValueError), self._journal_path.open("rb") as lines:
            if json.loads(lines.readline()) == self._stamp():
                for line in lines:
                    yield {name: _decoded(value) for name, value in json.loads(line).items()}


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray | list | tuple)


def as_frame(entry: Entry, schema: pl.Schema) -> pl.DataFrame:
    values = {name: entry.get(name) for name in schema} | {"fold": np.atleast_1d(entry["fold"])}
    arrays = [
        pl.Series(name, value, schema[name], strict=False)
        for name, value in values.items()
        if is_array(value)
    ]
    scalars = (
        pl.lit(value).cast(schema[name], strict=False).alias(name)
        for name, value in values.items()
        if not is_array(value)
    )
    return pl.DataFrame(arrays).with_columns(scalars).select(schema.names())


def count(rows: pl.LazyFrame) -> int:
    return rows.select(pl.len()).collect(engine="streaming").item()


def _identity(path: Path) -> int | None:
    return path.stat().st_ino if path.exists() else None


def _line(value: Mapping[str, Any]) -> bytes:
    return json.dumps(value, default=_encoded).encode() + b"\n"


def _encoded(value: np.ndarray | np.generic) -> Any:
    """Arrays of numbers go as their bytes: as digits they would take fifty times as long."""
    if isinstance(value, np.generic) or value.dtype.kind not in "biuf":
        return value.tolist()
    return {"type": value.dtype.str, "bytes": base64.b64encode(value.tobytes()).decode()}


def _decoded(value: Any) -> Any:
    return np.frombuffer(base64.b64decode(value["bytes"]), value["type"]) if type(value) is dict else value
