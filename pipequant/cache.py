"""The image cache on disk: bytes by key, in one SQLite file that survives kills and concurrent runs."""

import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from pipequant.notes import note

_KEYS_PER_QUERY = 900
_reported: set[Path] = set()


def cache_file() -> Path:
    return Path(os.environ.get("PIPEQUANT_CACHE") or user_cache_path("pipequant")) / "images-1.sqlite"


def fetch(section: str, keys: Sequence[str]) -> dict[str, bytes]:
    """The stored values among `keys`."""
    found: dict[str, bytes] = {}
    if keys:
        with _tolerant(), closing(_connect()) as database:
            for start in range(0, len(keys), _KEYS_PER_QUERY):
                some = keys[start : start + _KEYS_PER_QUERY]
                marks = ",".join("?" * len(some))
                query = f"SELECT key, value FROM cache WHERE section = ? AND key IN ({marks})"
                found.update(database.execute(query, [section, *some]))
    return found


def keep(entries: Mapping[tuple[str, str], bytes]) -> None:
    """Store values by (section, key), all or none."""
    if entries:
        with _tolerant(), closing(_connect()) as database, database:
            rows = [(*place, value) for place, value in entries.items()]
            database.executemany("INSERT OR REPLACE INTO cache VALUES (?, ?, ?)", rows)


def _connect() -> sqlite3.Connection:
    cache_file().parent.mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(cache_file(), timeout=60)
    database.execute(
        "CREATE TABLE IF NOT EXISTS cache (section TEXT, key TEXT, value BLOB, PRIMARY KEY (section, key))"
    )
    return database


@contextmanager
def _tolerant() -> Iterator[None]:
    """A cache that is full, read-only or damaged costs time and never the run."""
    try:
        yield
    except (sqlite3.Error, OSError) as problem:
        if cache_file() not in _reported:
            _reported.add(cache_file())
            note(
                f"Going on without the image cache {cache_file()} ({problem}). "
                "Delete it, or set PIPEQUANT_CACHE to another folder."
            )
