"""The files that a step has written and names in its output. Another call must not write over them."""

import os
from collections.abc import Iterator, Mapping
from itertools import islice

_ENTRIES_READ, _DEEPEST, _LONGEST_PATH = 32, 2, 1024
_CLOCK_LAG_NS = 10_000_000  # a file's time comes from a coarser clock


def written_files(output: object, since_ns: int) -> dict[str, str]:
    """By path, the `stamp` of each that has changed since that time."""
    paths = map(os.path.abspath, filter(os.path.exists, _paths_in(output, _DEEPEST)))
    return {path: stamp(path) for path in paths if _state(path)[0] >= since_ns - _CLOCK_LAG_NS}


def stamp(path: str) -> str:
    return str(_state(path))


def _state(path: str) -> tuple[int, int]:
    """The time of the last change and the size; of a folder, by its first few entries."""
    try:
        if not os.path.isdir(path):
            return (status := os.stat(path)).st_mtime_ns, status.st_size
        with os.scandir(path) as entries:
            inside = [entry.stat() for entry in islice(entries, _ENTRIES_READ) if entry.is_file()]
        return max(((status.st_mtime_ns, status.st_size) for status in inside), default=(0, 0))
    except OSError:
        return 0, 0


def _paths_in(value: object, depth: int) -> Iterator[str]:
    if isinstance(value, str | os.PathLike):
        if len(text := os.fsdecode(value)) < _LONGEST_PATH and text.strip("./"):
            yield text
    elif depth and isinstance(value, Mapping | list | tuple):
        for part in islice(value.values() if isinstance(value, Mapping) else value, _ENTRIES_READ):
            yield from _paths_in(part, depth - 1)
