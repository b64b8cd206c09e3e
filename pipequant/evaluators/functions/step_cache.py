"""Keeps the outputs of costly steps on disk, one file each."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from pipequant.cache import cache_file
from pipequant.evaluators.functions.dependencies import stamp
from pipequant.table.writing import replacing

BUDGET_BYTES = 10 * 2**30
_COSTLY_SECONDS = 0.02
_BYTES_PER_SECOND = 200e6  # an output is not kept if computing it is quicker than reading it
_BYTES_BETWEEN_CHECKS = 256 * 2**20

_unchecked = _BYTES_BETWEEN_CHECKS


@dataclass(frozen=True)
class Header:
    """What an output was computed from, beyond what its key says."""

    seconds: float
    version: str | None
    state: str
    input: str | None
    dependencies: dict[str, str]

    def holds(self, version: str | None, state: str) -> bool:
        if version is not None and self.version is not None:
            return version == self.version
        return state == self.state and all(stamp(name) == then for name, then in self.dependencies.items())


def is_costly(seconds: float, size: int = 0) -> bool:
    return seconds > max(_COSTLY_SECONDS, size / _BYTES_PER_SECOND) and size < BUDGET_BYTES / 2


def fetch(key: str) -> tuple[Header, bytes] | None:
    """A cache that is unreadable or damaged costs time and never the run."""
    path = _folder() / key
    with suppress(OSError, ValueError, TypeError), path.open("rb") as file:
        size, header = json.loads(file.readline())
        if len(content := file.read()) == size:
            path.touch()
            return Header(**header), content
    return None


def keep(key: str, header: Header, content: bytes) -> None:
    global _unchecked
    with suppress(OSError):
        with replacing(_folder() / key) as scratch, scratch.open("wb") as file:
            file.write(json.dumps([len(content), asdict(header)]).encode() + b"\n")
            file.write(content)
        _unchecked += len(content)
        if _unchecked >= _BYTES_BETWEEN_CHECKS:
            _unchecked = 0
            _trim()


def _trim() -> None:
    """Drop the outputs that were used longest ago, down to the budget."""
    total = 0
    for each in sorted(os.scandir(_folder()), key=lambda each: -each.stat().st_mtime_ns):
        if (total := total + each.stat().st_size) > BUDGET_BYTES:
            os.unlink(each)


def _folder() -> Path:
    return cache_file().with_name("steps")
