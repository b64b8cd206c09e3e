"""Reads a tool's files. A store is copied before the tool opens it, which may upgrade it or create files in it."""

import json
import re
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from pipequant.errors import Blank, PipequantError, Question, check_known
from pipequant.table.text import read_text

MAX_LOG_BYTES = 1 << 30


def read_json(file: Path, *, lines: bool = False) -> Any:
    """A file's value or, if it has one per line, their list."""
    content = read_text(file, MAX_LOG_BYTES)
    if lines or re.match(rb"\s*\{[^\n]*\}\s*\n\s*\{", content):
        content = b"[%s]" % b",\n".join(line for line in content.splitlines() if line.strip())
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as problem:
        raise PipequantError(
            f"{file} is damaged or cut off ({problem}). If the search is still writing it, try again; "
            "if it was killed, remove its last line."
        ) from problem


@contextmanager
def database_copy(file: Path) -> Iterator[tuple[str, set[str]]]:
    """The URL of a snapshot of an SQLite file, and the names of its tables."""
    # Opened as immutable, SQLite creates no file beside the database, but it overlooks a write-ahead log.
    logged = any(file.with_name(file.name + suffix).exists() for suffix in ("-wal", "-journal"))
    uri = f"{file.resolve().as_uri()}?{'mode=ro' if logged else 'immutable=1'}"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        copy = Path(scratch, "copy.db")
        try:
            with closing(sqlite3.connect(uri, uri=True)) as source, closing(sqlite3.connect(copy)) as target:
                source.backup(target)
                tables = target.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        except sqlite3.Error as problem:
            raise PipequantError(f"{file} is damaged or locked ({problem}). Copy it again.") from problem
        yield f"sqlite:///{copy}", {name for (name,) in tables}


def chosen_study(trials: Mapping[str, int], wanted: str | None, kind: str) -> str:
    """The one that is wanted, or the only one with trials. `trials` counts them by name."""
    check_known(kind, trials, wanted)
    used = {name: f"{count:,} trials" for name, count in trials.items() if count and wanted in (None, name)}
    if not used:
        raise PipequantError(f"The {kind} holds no trials. Import it once the search has run.")
    if len(used) > 1:
        raise Question(f"There is more than one {kind}.", blanks=[Blank("study", f"Which {kind}?", used)])
    return next(iter(used))
