"""What a run's table says about itself. Tables get shared, so none of it names a path or a host."""

import platform
import sys
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from pipequant import __version__
from pipequant.notes import note
from pipequant.table.metadata import Evaluated, Metadata

_LIBRARIES = {"scikit-learn": "sklearn", "pillow": "PIL"} | {
    name: name for name in ("numpy", "scipy", "pandas", "mahotas", "tensorflow")
}
_IF_IMPORTED = ("xgboost", "lightgbm", "catboost", "imblearn")


def with_origin(metadata: Metadata, **changes: Any) -> Metadata:
    return replace(metadata, origin=replace(metadata.evaluated, **changes))


def with_versions(metadata: Metadata, now: dict[str, str]) -> Metadata:
    """The metadata of a table that gets more rows from these versions."""
    before = metadata.versions
    if changed := [name for name in now if before.get(name, now[name]) != now[name]]:
        note(
            f"The stored rows come from another version of {', '.join(changed)}. --force computes them again."
        )
    earlier = (*metadata.evaluated.earlier_versions, before)
    return with_origin(replace(metadata, versions=now), earlier_versions=earlier)


def is_resumable(metadata: Metadata) -> bool:
    """Whether a table was made by evaluating a pipeline, so that it can be told which of its rows still hold."""
    return isinstance(metadata.origin, Evaluated) and bool(metadata.origin.definitions)


def versions() -> dict[str, str]:
    """Of those that are installed."""
    found = {"python": platform.python_version(), "pipequant": __version__}
    for name, module in _LIBRARIES.items():
        with suppress(PackageNotFoundError):  # reading a package's metadata is slow
            found[name] = getattr(sys.modules.get(module), "__version__", None) or version(name)
    return found | {name: sys.modules[name].__version__ for name in _IF_IMPORTED if name in sys.modules}
