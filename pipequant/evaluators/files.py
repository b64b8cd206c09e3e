"""Finds and reads pipeline files."""

import tomllib
from pathlib import Path
from typing import Any

from pipequant.errors import PipequantError, unknown
from pipequant.resources import shipped
from pipequant.table.text import as_utf8

MAX_BYTES = 2**20


def find_file(source: str | Path) -> Path:
    """A path, or the name of a pipeline that ships with the package."""
    path = Path(source).expanduser()
    built_in = {file.stem: file for file in sorted(shipped("data").glob("*.toml"))}
    if path.is_file():
        return path.resolve()
    if str(source).casefold() in built_in:
        return built_in[str(source).casefold()]
    if path.is_dir():
        raise PipequantError(f"{path} is a folder. Name the pipeline first and the data second.")
    beside = map(str, sorted(path.parent.glob("*.toml")))
    raise unknown("pipeline file or built-in pipeline", str(source), [*built_in, *beside])


def read_file(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as problem:
        raise PipequantError(f"Can't read {path}: {problem.strerror}. Check its permissions.") from problem
    if len(raw) > MAX_BYTES:
        raise PipequantError(f"{path} is over 1 MB, the limit for a pipeline file. Name the pipeline first.")
    if (content := as_utf8(raw)) is None:
        raise PipequantError(f"{path} is not text. A pipeline file is TOML: save it as UTF-8.")
    try:
        return tomllib.loads("\n".join(content.decode("utf-8-sig").splitlines()))
    except (tomllib.TOMLDecodeError, RecursionError) as problem:
        hint = 'Text and "None" stand in straight quotes; true and false are in lower case.'
        if "\N{NO-BREAK SPACE}" in content.decode():
            hint = "It holds no-break spaces, as text copied from a page often does: retype them."
        raise PipequantError(f"{path} is not valid TOML: {problem}. {hint}") from problem
