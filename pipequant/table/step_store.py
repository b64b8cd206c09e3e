"""The pickled outputs of a pipeline's steps, which spare a resumed or extended run the calls that it has made."""

from __future__ import annotations

import json
import math
import sqlite3
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

# With a write-ahead log, a commit outlives the process without waiting for the disk.
_SET_UP = """
    PRAGMA journal_mode = wal; PRAGMA synchronous = normal;
    CREATE TABLE IF NOT EXISTS outputs (key PRIMARY KEY, algorithm, input, seconds, cost, files, content);
    CREATE TABLE IF NOT EXISTS writers (file PRIMARY KEY, key, algorithm);
"""


class Kept(NamedTuple):
    """One call of a step."""

    algorithm: str
    """As `step.algorithm`."""
    input: str
    """A digest of what it was called on."""
    seconds: float
    cost: float
    files: dict[str, str]
    """Those that it wrote and named, each with its size and time of change."""
    content: bytes


class StepStore:
    """One SQLite file, made on the first write. Each process opens its own connection, which its threads share."""

    def __init__(self, folder: Path) -> None:
        self.file = folder.absolute() / "steps.sqlite"
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type[StepStore], tuple[Path]]:
        return StepStore, (self.file.parent,)

    def fetch(self, key: str) -> Kept | None:
        with suppress(sqlite3.DatabaseError):  # a damaged file shows itself at the next write
            for _, algorithm, given, seconds, cost, files, content in self._read(
                "outputs WHERE key = ?", key
            ):
                return Kept(algorithm, given, seconds, cost, json.loads(files), content)
        return None

    def keep(self, key: str, call: Kept, budget_bytes: float = math.inf) -> None:
        if budget_bytes == math.inf or not self.file.exists() or self.file.stat().st_size < budget_bytes:
            values = (key, *call[:4], json.dumps(call.files), call.content)
            self._run("INSERT OR REPLACE INTO outputs VALUES (?, ?, ?, ?, ?, ?, ?)", values)

    def forget(self, algorithm: str, quicker_than: float | None = None) -> bool:
        """Drop an algorithm's outputs, or only the unpaid and quick ones. Says whether it still has some."""
        if self.file.exists():
            self._run(
                "DELETE FROM outputs WHERE algorithm = :name AND (:limit IS NULL OR seconds < :limit AND NOT cost)",
                {"name": algorithm, "limit": quicker_than},
            )
        return bool(self._read("outputs WHERE algorithm = ? LIMIT 1", algorithm))

    def clear_claims(self) -> None:
        if self._read("writers LIMIT 1"):
            self._run("DELETE FROM writers")

    def claim(self, file: str, key: str, algorithm: str) -> str | None:
        """Note that a call has written a file. If another call of this run wrote it too, returns its algorithm."""
        self._run("INSERT OR IGNORE INTO writers VALUES (?, ?, ?)", (file, key, algorithm))
        [(_, first_key, first_algorithm)] = self._read("writers WHERE file = ?", file)
        return None if first_key == key else first_algorithm

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def _read(self, source: str, *values: str) -> list[Any]:
        return self._run(f"SELECT * FROM {source}", values) if self._connection or self.file.exists() else []

    def _run(self, statement: str, values: Any = ()) -> list[Any]:
        with self._lock:
            if self._connection is None:
                self.file.parent.mkdir(parents=True, exist_ok=True)
                # Two processes that turn on the log at the same moment would not wait for each other.
                with FileLock(self.file.with_suffix(".lock")):
                    connection = sqlite3.connect(
                        self.file, timeout=60, isolation_level=None, check_same_thread=False
                    )
                    connection.executescript(_SET_UP)
                self._connection = connection
            return self._connection.execute(statement, values).fetchall()
