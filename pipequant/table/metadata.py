"""What a table says about itself, as one JSON value in the Parquet file's key-value metadata."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, fields
from typing import Any

from pipequant.errors import PipequantError
from pipequant.space import Space

KEY = "pipequant"
FORMAT_VERSION = 1
_TYPES = {"kind": str, "metric": str, "maximized": list, "pipeline": dict, "datasets": dict, "origin": dict}


@dataclass(frozen=True)
class Metadata:
    """Plain data only: reading it never imports or runs anything that it names."""

    kind: str = "grid"
    """`grid`, `search` (part of a space, evaluated for real), `import`, `runs` (replays),
    `plain` (no metadata of its own) or `saved` (a plain table that was then saved)."""
    space: Space | None = None
    metric: str = "loss"
    """The column that analyses use unless told otherwise."""
    maximized: tuple[str, ...] = ()
    """The columns in which higher is better."""
    pipeline: dict[str, Any] = field(default_factory=dict)
    """How each algorithm is built."""
    datasets: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Per dataset, what makes its rows repeatable: fingerprint, splits, task, credit."""
    origin: dict[str, Any] = field(default_factory=dict)
    """Where the rows came from: seed, library versions, the imported file, a replay's settings."""

    def to_json(self) -> str:
        stored = {each.name: getattr(self, each.name) for each in fields(self)}
        stored["space"] = self.space and self.space.to_json()
        return json.dumps({"format_version": FORMAT_VERSION, **stored})

    @classmethod
    def from_json(cls, text: str | bytes, source: str) -> Metadata:
        try:
            stored = json.loads(text)
            version = stored.pop("format_version")
            if version <= FORMAT_VERSION:
                _check_types(stored)
                space, maximized = stored.pop("space"), tuple(stored.pop("maximized"))
                return cls(space=Space.from_json(space) if space else None, maximized=maximized, **stored)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as problem:
            raise PipequantError(
                f"The pipequant metadata of {source} is damaged ({problem!r}). Restore or rebuild the file."
            ) from problem
        raise PipequantError(
            f"{source} has table format {version}, and this pipequant reads up to {FORMAT_VERSION}. "
            "Upgrade pipequant."
        )


def _check_types(stored: dict[str, Any]) -> None:
    for name, kind in _TYPES.items():
        if not isinstance(stored[name], kind):
            raise TypeError(f"{name} is no {kind.__name__}")
    if not all(isinstance(facts, dict) for facts in stored["datasets"].values()):
        raise TypeError("a dataset's facts are no dict")
