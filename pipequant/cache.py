"""The cache on disk: bytes by key, in one SQLite file that survives kills and concurrent runs."""

import json
import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from pipequant.notes import note

_QUERY = "SELECT key, value FROM cache WHERE section = ? AND key IN (SELECT value FROM json_each(?))"
_reported: set[Path] = set()


def cache_file() -> Path:
    return Path(os.environ.get("PIPEQUANT_CACHE") or user_cache_path("pipequant")) / "images-1.sqlite"


def fetch(section: str, keys: Sequence[str], file: Path | None = None) -> dict[str, bytes]:
    """The stored values among `keys`. Without a `file`, in the cache that all tables share."""
    if keys:
        file = file or cache_file()
        with _tolerant(file), closing(_connect(file)) as database:
            return dict(database.execute(_QUERY, [section, json.dumps(list(keys))]))
    return {}


def keep(entries: Mapping[tuple[str, str], bytes], file: Path | None = None) -> None:
    """Store values by (section, key), all or none."""
    if entries:
        file = file or cache_file()
        with _tolerant(file), closing(_connect(file)) as database, database:
            rows = [(*place, value) for place, value in entries.items()]
            database.executemany("INSERT OR REPLACE INTO cache VALUES (?, ?, ?)", rows)


def _connect(file: Path) -> sqlite3.Connection:
    file.parent.mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(file, timeout=60)
    database.execute(
        "CREATE TABLE IF NOT EXISTS cache (section TEXT, key TEXT, value BLOB, PRIMARY KEY (section, key))"
    )
    return database


@contextmanager
def _tolerant(file: Path) -> Iterator[None]:
    """A cache that is full, read-only or damaged costs time and never the run."""
    try:
        yield
    except (sqlite3.Error, OSError) as problem:
        if file not in _reported:
            _reported.add(file)
            note(
                f"Going on without the image cache {file} ({problem}). "
                "Delete it, or set PIPEQUANT_CACHE to another folder."
            )
