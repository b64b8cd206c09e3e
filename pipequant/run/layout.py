"""The columns of a run's table, and how an outcome becomes its rows."""

import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import count
from typing import Any

import numpy as np
import polars as pl

from pipequant.errors import PipequantError
from pipequant.run.evaluator import SPENT, Outcome
from pipequant.run.journal import Entry, is_array
from pipequant.space import Space
from pipequant.table.writing import configuration_schema


def table_schema(space: Space, results: dict[str, Any]) -> pl.Schema:
    """`results` has the types of the columns that the evaluator adds."""
    for step in space.steps:
        if step.name == "*" or re.fullmatch(r"\^.*\$", step.name):
            raise PipequantError(
                f"A step named {step.name!r} would be taken for a pattern of columns. Rename it."
            )
        tuned = [algorithm.name for algorithm in step.algorithms if algorithm.hyperparameters]
        for name in (step.name, *tuned) if tuned else ():
            if name.endswith("_"):
                raise PipequantError(
                    f"The name {name!r} ends in '_', which runs into the '__' that follows it in columns. Rename it."
                )
    columns = [
        ("dataset", pl.String),
        *configuration_schema(space).items(),
        ("fold", pl.Int64),
        ("configuration", pl.String),
        *sorted(results.items(), key=lambda column: column[0] != "fold_name"),
        *((name, pl.Float64) for name in ("seconds", *(f"seconds_{step}" for step in space.step_names))),
        ("failure", pl.String),
    ]
    seen: dict[str, str] = {}
    for name, _ in columns:
        if name.casefold() in seen:
            raise PipequantError(
                f"The table would have two columns named {seen[name.casefold()]!r}: the names of steps, "
                "hyperparameters and scores must differ in more than letter case. Rename one."
            )
        seen[name.casefold()] = name
    return pl.Schema(columns)


def result_columns(schema: pl.Schema) -> dict[str, Any]:
    """The types of the columns that the evaluator has added."""
    names = schema.names()
    between = names[names.index("fold") + 1 : names.index("seconds")]
    return {name: schema[name] for name in between if name != "configuration"}


def new_columns(entry: Entry, schema: pl.Schema) -> dict[str, Any]:
    """The types of the entry's columns that have a value, and that the table lacks."""
    kinds = {
        name: pl.Series(value if is_array(value) else [value], strict=False).dtype
        for name, value in entry.items()
        if name not in schema
    }
    return {name: kind for name, kind in kinds.items() if kind != pl.Null}


def fold_numbers(rows: pl.LazyFrame) -> Mapping[str, int]:
    """Those of one dataset's named folds. A new name gets the next."""
    known: dict[str, int] = {}
    if "fold_name" in rows.collect_schema():
        known.update(
            rows.select("fold_name", "fold").drop_nulls().unique().collect(engine="streaming").rows()
        )
    return defaultdict(count(max(known.values(), default=-1) + 1).__next__, known)


def as_entry(
    dataset: str, key: str, fold: int, outcome: Outcome, numbers: Mapping[str, int], has_cost: bool
) -> Entry:
    for name in outcome.columns.keys() & outcome.configuration.keys():
        raise PipequantError(
            f"A result is named {name!r}, and so is a step's column in the table. Give the result another name."
        )
    entry = {
        "dataset": dataset,
        **outcome.configuration,
        "fold": fold,
        "configuration": key,
        **outcome.columns,
    }
    if (spent := entry.pop(SPENT, None)) is not None and (has_cost or np.any(spent)):
        entry.setdefault("cost", spent)
    if failure := entry.get("failure"):
        entry["failure"] = failure.encode(errors="backslashreplace").decode()
    if is_array(entry.get("fold_name")):
        entry["fold"] = np.fromiter(map(numbers.__getitem__, entry["fold_name"]), np.int32)
    elif (array := next(filter(is_array, outcome.columns.values()), None)) is not None:
        entry["fold"] = np.broadcast_to(entry["fold"], len(array))
    return entry
