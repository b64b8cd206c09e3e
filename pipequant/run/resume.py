"""Decides which rows of an earlier run still hold, so that old and new are never mixed."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from pipequant.errors import PipequantError
from pipequant.notes import note
from pipequant.run.evaluator import IN_BFLOAT16
from pipequant.run.journal import JournaledTable, count
from pipequant.space import Hyperparameter, Value, split_column
from pipequant.table.metadata import Metadata

Misfit = tuple[str, pl.Expr]
"""What has changed, and the rows that it makes void."""

_REASONS_SHOWN = 5


def carry_over(table: JournaledTable, new: Metadata, schema: pl.Schema, *, fits: bool, prune: bool) -> bool:
    """Restate the table as the rows that still hold, in the new layout. False if no row can hold."""
    rows, old, present = table.rows(), table.metadata, table.schema
    assert old.space and new.space
    if reason := _whole_change(old, new, fits):
        drop(rows, [(reason, pl.lit(True))], table.path, prune)
        return False
    misfits = [*_changed_datasets(old, new), *_changed_algorithms(old, new)]
    converted = {
        name: (pl.col(name) if name in present else pl.lit(None)).cast(kind, strict=False).alias(name)
        for name, kind in schema.items()
    }
    for column, now in new.space.hyperparameters.items():
        if old.space.hyperparameters.get(column, now) != now:
            converted[column], removed = _translated(rows, column, now, schema[column])
            misfits += removed
    is_unchanged = not misfits and present == schema
    table.restate(
        _merged(old, new),
        None if is_unchanged else drop(rows, misfits, table.path, prune).select(converted.values()),
    )
    return True


def _whole_change(old: Metadata, new: Metadata, fits: bool) -> str | None:
    assert old.space and new.space
    if old.seed != new.seed:
        return f"the seed was {old.seed} and is now {new.seed}"
    if old.space.step_names != new.space.step_names:
        return f"the steps were {', '.join(old.space.step_names)}"
    if old.evaluated.scores != new.evaluated.scores:
        kept = "the objective has changed (only --prune uses the steps' kept outputs again)"
        return "the task or the scoring has changed" if fits else kept
    return None


def _changed_datasets(old: Metadata, new: Metadata) -> Iterator[Misfit]:
    for name in new.datasets.keys() & old.datasets.keys():
        before, now, rows = old.datasets[name], new.datasets[name], pl.col("dataset") == name
        if before.fingerprint != now.fingerprint:
            yield f"the data of {name!r} has changed (--name stores it as another dataset)", rows
        elif before.column_types not in (None, now.column_types):
            yield f"the types of the columns of {name!r} have changed", rows
        elif before.splits != now.splits:
            yield f"the splits of {name!r} have changed", rows
        elif before.seeds not in (None, now.seeds):
            yield f"the scores of {name!r} are means over {before.seeds} seeds", rows


def _changed_algorithms(old: Metadata, new: Metadata) -> Iterator[Misfit]:
    for step, definitions in old.evaluated.definitions.items():
        for name, definition in definitions.items():
            now, rows = new.evaluated.definitions[step].get(name), pl.col(step) == name
            if now is None:
                yield f"{step}.{name} is no longer in the pipeline", rows
            elif (tag := _tag(old, step, name)) not in (None, _tag(new, step, name) or tag):
                yield f"the version of {step}.{name} was {tag!r}", rows
            elif now.endswith(IN_BFLOAT16) != definition.endswith(IN_BFLOAT16):
                stored = "bfloat16" if definition.endswith(IN_BFLOAT16) else "float32"
                remedy = f"PIPEQUANT_PRECISION={stored} continues rows that ran in {stored}"
                yield f"{step}.{name} would run in another precision here ({remedy})", rows
            elif now != definition and not _differs_only_in_code(old, new, step, name):
                yield f"the definition of {step}.{name} has changed", rows


def _tag(metadata: Metadata, step: str, algorithm: str) -> str | None:
    return metadata.evaluated.vouched.get(step, {}).get(algorithm)


def _differs_only_in_code(old: Metadata, new: Metadata, step: str, algorithm: str) -> bool:
    """Whether an estimator that has a version has the same classes and fixed parameters."""

    def stripped(stored: Any) -> Any:
        if isinstance(stored, dict):
            is_reference = "ref" in stored or "unnamed" in stored
            return {key: stripped(part) for key, part in stored.items() if key != "code" or not is_reference}
        return list(map(stripped, stored)) if isinstance(stored, list | tuple) else stored

    def entries(metadata: Metadata) -> list[Any]:
        return [
            (stripped(entry["estimator"]), sorted(entry["searched"]))
            for listed in metadata.pipeline.get("steps", ())
            for entry in listed["algorithms"]
            if (listed["name"], entry["name"]) == (step, algorithm)
        ]

    return bool(_tag(new, step, algorithm) and entries(old)) and entries(old) == entries(new)


def _translated(
    rows: pl.LazyFrame, column: str, now: Hyperparameter, kind: pl.DataType
) -> tuple[pl.Expr, list[Misfit]]:
    """The column's new cells, and the values that are no longer searched. Adding 0.5 to [1, 10] turns 1 into "1"."""
    step, algorithm, name = split_column(column)
    chosen = pl.col(step) == algorithm
    stored = rows.filter(chosen).select(pl.col(column).unique().sort()).collect(engine="streaming")[column]
    kept = _still_searched(stored, now)
    gone = pl.Series([cell for cell in stored if cell not in kept], dtype=stored.dtype)
    cells = pl.col(column).replace_strict(
        pl.Series(list(kept), dtype=stored.dtype), pl.Series(list(kept.values()), dtype=kind), default=None
    )
    reason = f"{step}.{algorithm} no longer searches {name} = {', '.join(map(str, gone[:_REASONS_SHOWN]))}"
    void = chosen & pl.col(column).is_in(gone.implode(), nulls_equal=True)
    return cells.cast(kind), [(reason, void)] if len(gone) else []


def _still_searched(stored: pl.Series, now: Hyperparameter) -> dict[Value, Value]:
    """The new cell of each stored value that has one."""
    if now.range:
        kind, low, high = int if now.range.integer else float, now.range.low, now.range.high
        return {cell: cell for cell in stored if type(cell) is kind and low <= cell <= high}
    cells = {(cell is None, str(cell)): cell for cell in now.values}
    return {cell: cells[cell is None, str(cell)] for cell in stored if (cell is None, str(cell)) in cells}


def drop(rows: pl.LazyFrame, misfits: list[Misfit], path: Path, prune: bool) -> pl.LazyFrame:
    """The other rows. It refuses to drop scores that the user has not asked to have dropped."""
    counts = {reason: count(rows.filter(void)) for reason, void in misfits}
    if not (reasons := "; ".join([reason for reason in counts if counts[reason]][:_REASONS_SHOWN])):
        return rows
    is_void = pl.any_horizontal(void for _, void in misfits).fill_null(False)
    total = count(rows.filter(is_void))
    if not prune and count(rows.filter(is_void, pl.col("failure").is_null())):
        raise PipequantError(
            f"{total:,} rows of {path} don't fit this run: {reasons}. Name another file, "
            "drop only those rows with --prune, or replace the whole table with --force."
        )
    note(f"Dropping {total:,} rows of {path}: {reasons}.")
    return rows.filter(~is_void)


def _merged(old: Metadata, new: Metadata) -> Metadata:
    before, now = old.evaluated, new.evaluated
    tags = {
        step: before.vouched.get(step, {}) | now.vouched.get(step, {})
        for step in before.vouched | now.vouched
    }
    origin = replace(
        now,
        searcher=before.searcher and now.searcher,
        earlier_versions=before.earlier_versions,
        vouched=tags,
    )
    return replace(new, origin=origin, datasets=old.datasets | new.datasets, versions=old.versions)
