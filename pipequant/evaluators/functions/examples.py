"""The examples of a run with `per_example`."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import polars as pl

from pipequant.errors import PipequantError
from pipequant.hashing import code_digest, key_of
from pipequant.table.metadata import DatasetFacts
from pipequant.table.sheets import read_cells
from pipequant.table.text import read_text

_MARK_LENGTH = 12


class Example(NamedTuple):
    name: str
    key: str
    """Of its content alone, so that its calls are found again under another name or at another place."""
    content: bytes


def read_examples(data: Any, stored: DatasetFacts) -> tuple[list[Example], DatasetFacts]:
    """If the stored examples are all among them, those keep their places, and the stored rows still hold."""
    by_mark, copies = {}, Counter[str]()
    for name, value in _by_name(data).items():
        digest = code_digest(value, with_state=True)
        copies[digest] += 1
        example = Example(name, key_of(digest, copies[digest]), cloudpickle.dumps(value))
        by_mark[key_of(name, example.key)[:_MARK_LENGTH]] = example
    if not by_mark:
        raise PipequantError("There are no examples. Give at least one.")
    fingerprint, before = key_of(*by_mark), (stored.example_marks or "").split()
    if before and stored.fingerprint and by_mark.keys() >= set(before):
        fingerprint, by_mark = stored.fingerprint, {mark: by_mark[mark] for mark in before} | by_mark
    facts = DatasetFacts(
        fingerprint, kind="object", rows=len(by_mark), fold_kind="examples", example_marks=" ".join(by_mark)
    )
    return list(by_mark.values()), facts


def _by_name(data: Any) -> dict[str, Any]:
    if isinstance(data, str | os.PathLike):
        data = _read(Path(data).expanduser())
    names: Iterable[object] | None = None
    if isinstance(data, Mapping):
        names, values = data.keys(), list(data.values())
    elif isinstance(data, pl.DataFrame):
        values = data.to_dicts()
    elif hasattr(data, "iloc"):
        names = data.index if data.index.is_unique else None
        values = data.to_dict("records") if hasattr(data, "columns") else data.to_list()
    elif isinstance(data, Iterable):
        values = list(data)
    else:
        raise PipequantError(
            "With per_example, the data is a list of examples, a dict of them, a frame or a file."
        )
    by_name = dict(zip(map(str, range(len(values)) if names is None else names), values, strict=True))
    if len(by_name) < len(values):
        raise PipequantError("Two examples have one name. Give each its own.")
    return by_name


def _read(file: Path) -> Any:
    suffix = file.suffix.lower()
    if suffix not in (".json", ".jsonl", ".ndjson", ".txt"):
        return read_cells(file, header=True).frame
    try:
        text = read_text(file).decode()
        lines = [line.removesuffix("\r") for line in text.split("\n") if line.strip()]
        if suffix == ".txt":
            return lines
        return json.loads(text) if suffix == ".json" else list(map(json.loads, lines))
    except (OSError, json.JSONDecodeError) as problem:
        raise PipequantError(f"Can't read the examples in {file}: {problem}. Mend the file.") from problem
