"""Copies a tool's store before the tool opens it: opening may upgrade it, or create files in it."""

from __future__ import annotations

import os
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from pipequant.errors import Blank, PipequantError, Question, unknown


@contextmanager
def database_copy(file: Path) -> Iterator[tuple[str, set[str]]]:
    """The URL of a snapshot of an SQLite file, and the names of its tables."""
    # Opened as immutable, SQLite creates no file beside the database, but it overlooks a write-ahead log.
    logged = any(file.with_name(file.name + suffix).exists() for suffix in ("-wal", "-journal"))
    uri = f"{file.resolve().as_uri()}?{'mode=ro' if logged else 'immutable=1'}"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        copy = os.path.join(scratch, "copy.db")
        try:
            with closing(sqlite3.connect(uri, uri=True)) as source, closing(sqlite3.connect(copy)) as target:
                source.backup(target)
                tables = target.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        except sqlite3.Error as problem:
            raise PipequantError(f"{file} is damaged or locked ({problem}). Copy it again.") from problem
        yield f"sqlite:///{copy}", {name for (name,) in tables}


def chosen_study(trials: Mapping[str, int], wanted: str | None, store: Path, kind: str) -> str:
    """The one that is wanted, or the only one with trials. `trials` counts them by name."""
    if wanted is not None:
        if wanted not in trials:
            raise unknown(kind, wanted, trials)
        return wanted
    used = [name for name, count in trials.items() if count]
    if not used:
        raise PipequantError(f"{store} holds no {kind} with trials. Name the store of a search that has run.")
    if len(used) > 1:
        sizes = {name: f"{trials[name]:,} trials" for name in used}
        raise Question(
            f"{store} holds more than one {kind}.", blanks=[Blank("study", f"Which {kind}?", sizes)]
        )
    return used[0]
