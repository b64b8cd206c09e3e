"""Takes over a table in format 1, whose digests of the user's code were made in another way."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Any

import polars as pl

from pipequant.run.journal import JournaledTable
from pipequant.run.provenance import evaluated, with_origin
from pipequant.space import Hyperparameter, split_column
from pipequant.table.metadata import Metadata

_DIGEST_IN_CELL = re.compile(r"#[0-9a-f]{6}\b")


def is_format_1(table: JournaledTable) -> bool:
    return "configuration" not in table.schema


def adopt_digests(table: JournaledTable, new: Metadata) -> set[tuple[str, str]]:
    """Give the table today's digests wherever nothing but code can differ.

    Returns the steps and algorithms for which only computing rows again can now tell whether it does.
    """
    old = table.metadata
    assert old and old.space and new.space
    before, now = _without_code(old), _without_code(new)
    definitions = {step: dict(each) for step, each in evaluated(old).definitions.items()}
    doubtful = set()
    for step, algorithm in before.keys() & now.keys():
        digest = evaluated(new).definitions[step][algorithm]
        if before[step, algorithm] == now[step, algorithm] and definitions[step][algorithm] != digest:
            definitions[step][algorithm] = digest
            doubtful.add((step, algorithm))
        elif ".Tidy'" in repr(before[step, algorithm]):  # it now parses amounts, and keeps `Aa` from `AA`
            doubtful.add((step, algorithm))
    scores = evaluated(old).scores
    if scores != evaluated(new).scores and (old.metric, old.maximized) == (new.metric, new.maximized):
        scores = evaluated(new).scores
        doubtful.update(sorted(now)[:1])
    rows = table.rows()
    for column, each in old.space.hyperparameters.items():
        if cells := _renamed_cells(each, new.space.hyperparameters.get(column, each)):
            rows = rows.with_columns(pl.col(column).replace(cells))
            step, algorithm, _ = split_column(column)
            doubtful.add((step, algorithm))
    table.restate(with_origin(old, definitions=definitions, scores=scores), rows)
    return doubtful


def _without_code(metadata: Metadata) -> dict[tuple[str, str], Any]:
    """By step and algorithm, the stored estimator and what is searched in it."""

    def stripped(stored: Any) -> Any:
        if isinstance(stored, dict):
            is_reference = "ref" in stored or "unnamed" in stored
            return {key: stripped(each) for key, each in stored.items() if key != "code" or not is_reference}
        return list(map(stripped, stored)) if isinstance(stored, list | tuple) else stored

    return {
        (step["name"], each["name"]): (
            stripped(each["estimator"]),
            {name: searched["path"] for name, searched in each["searched"].items()},
        )
        for step in metadata.pipeline.get("steps", ())
        for each in step["algorithms"]
        if "estimator" in each
    }


def _renamed_cells(old: Hyperparameter, new: Hyperparameter) -> dict[str, str]:
    """A function's cell holds its name and a digest. Those of one name are paired in the order listed."""
    waiting = defaultdict(list)
    for cell in new.values:
        waiting[_DIGEST_IN_CELL.sub("#", str(cell))].append(str(cell))
    return {
        cell: waiting[name].pop(0)
        for cell in map(str, old.values)
        if cell != (name := _DIGEST_IN_CELL.sub("#", cell)) and waiting[name]
    }
