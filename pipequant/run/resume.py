"""Decides which rows of an earlier run still hold, so that old and new are never mixed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import islice, product
from operator import or_
from pathlib import Path

import numpy as np
import polars as pl

from pipequant.data.splits import Splits
from pipequant.errors import PipequantError
from pipequant.evaluators.sklearn.definitions.pipeline import Pipeline
from pipequant.notes import note
from pipequant.run.provenance import evaluated
from pipequant.space import Algorithm, Configuration, Hyperparameter, Space, Value, column_name
from pipequant.table.metadata import Metadata
from pipequant.table.writing import configuration_frame

Misfit = tuple[str, pl.Expr]
"""What has changed, and the rows that it makes void."""

_REASONS_SHOWN = 5
_GUESSES = 1000


def carry_over(
    rows: pl.LazyFrame,
    old: Metadata,
    new: Metadata,
    schema: pl.Schema,
    pipeline: Pipeline,
    *,
    path: Path,
    prune: bool,
) -> tuple[Metadata, pl.LazyFrame | None]:
    """The table's metadata from now on, and its rows in the new layout (None if they stay as they are)."""
    assert old.space and new.space
    if reason := _whole_change(old, new):
        _report(rows, [(reason, pl.repeat(True, pl.len()))], path, prune)
        return new, pl.LazyFrame(schema=schema)
    translations = {
        column: _translation(rows, column, each)
        for column, each in new.space.hyperparameters.items()
        if old.space.hyperparameters.get(column, each) != each
    }
    changed, formerly_fixed = _compare_algorithms(old, pipeline)
    misfits = [
        *_changed_datasets(old, new),
        *changed,
        *_removed_values(rows, new.space, translations),
    ]
    metadata = _merged(old, new)
    present = rows.collect_schema()
    if not misfits and present == schema and not translations:
        return metadata, None
    if misfits:
        _report(rows, misfits, path, prune)
        rows = rows.filter(~reduce(or_, (void.fill_null(False) for _, void in misfits)))

    def converted(name: str, kind: pl.DataType) -> pl.Expr:
        if name in formerly_fixed:
            step, algorithm, _ = name.split("__", 2)
            return pl.when(pl.col(step) == algorithm).then(pl.lit(formerly_fixed[name], kind)).alias(name)
        if name not in present or (name in translations and not translations[name]):
            return pl.lit(None, kind).alias(name)
        if name in translations and present[name] != kind:
            return pl.col(name).replace_strict(translations[name], default=None, return_dtype=kind)
        return pl.col(name).cast(kind, strict=False)

    return metadata, rows.with_columns(converted(*each) for each in schema.items()).select(schema.names())


class StoredRows:
    """Which configurations and folds of one dataset have a row, in eight bytes each."""

    def __init__(self, rows: pl.LazyFrame, space: Space, dataset: str) -> None:
        self._space = space
        self._key = pl.struct(*space.columns, "fold").hash()
        keys = rows.filter(pl.col("dataset") == dataset).select(self._key).collect(engine="streaming")
        self._keys = np.sort(keys.to_series().to_numpy())

    def lacking(self, configurations: Sequence[Configuration], folds: Sequence[int]) -> np.ndarray:
        """True for each configuration and fold that has no row."""
        if not len(self._keys):
            return np.ones((len(configurations), len(folds)), bool)
        wanted = crossed(self._space, configurations, folds).select(self._key).to_series().to_numpy()
        nearest = self._keys[np.searchsorted(self._keys, wanted).clip(max=len(self._keys) - 1)]
        return (nearest != wanted).reshape(len(configurations), len(folds))


def crossed(space: Space, configurations: Sequence[Configuration], folds: Sequence[int]) -> pl.DataFrame:
    """Each configuration with each fold."""
    numbers = pl.DataFrame({"fold": list(folds)}, {"fold": pl.Int64})
    return configuration_frame(space, configurations).join(numbers, how="cross", maintain_order="left_right")


def _whole_change(old: Metadata, new: Metadata) -> str | None:
    assert old.space and new.space
    if old.seed != new.seed:
        return f"the seed was {old.seed} and is now {new.seed}"
    if old.space.step_names != new.space.step_names:
        return f"the steps were {', '.join(old.space.step_names)}"
    if evaluated(old).scores != evaluated(new).scores:
        return "the task or the scoring has changed"
    return None


def _changed_datasets(old: Metadata, new: Metadata) -> Iterator[Misfit]:
    for name in new.datasets.keys() & old.datasets.keys():
        before, now = old.datasets[name], new.datasets[name]
        if before.fingerprint != now.fingerprint:
            yield (
                f"the data of {name!r} has changed (--name stores it as another dataset)",
                pl.col("dataset") == name,
            )
        elif Splits.from_json(before.splits or {}) != Splits.from_json(now.splits or {}):
            yield f"the splits of {name!r} have changed", pl.col("dataset") == name


def _compare_algorithms(old: Metadata, pipeline: Pipeline) -> tuple[list[Misfit], Configuration]:
    """The algorithms that are gone or changed, and by column the old values of what is newly searched."""
    assert old.space
    misfits: list[Misfit] = []
    formerly_fixed: Configuration = {}
    for step, definitions in evaluated(old).definitions.items():
        for name, definition in definitions.items():
            now, rows = pipeline.fingerprints()[step].get(name), pl.col(step) == name
            if now is None:
                misfits.append((f"{step}.{name} is no longer in the pipeline", rows))
            elif now != definition:
                fixed = _formerly_fixed(old.space.step(step).algorithm(name), definition, pipeline, step)
                formerly_fixed |= {column_name(step, name, each): value for each, value in fixed.items()}
                if not fixed:
                    misfits.append((f"the definition of {step}.{name} has changed", rows))
    return misfits, formerly_fixed


def _formerly_fixed(old: Algorithm, definition: str, pipeline: Pipeline, step: str) -> dict[str, Value]:
    """The values at which the newly searched hyperparameters give the old definition, if there are any."""
    known = {each.name for each in old.hyperparameters}
    added = [
        each
        for each in pipeline.space.step(step).algorithm(old.name).hyperparameters
        if each.name not in known
    ]
    for values in islice(product(*(each.values for each in added)), _GUESSES):
        fixed = {each.name: value for each, value in zip(added, values, strict=True)}
        if pipeline.fingerprint_with(step, old.name, fixed) == definition:
            return fixed
    return {}


def _translation(rows: pl.LazyFrame, column: str, now: Hyperparameter) -> dict[Value, Value]:
    """The new cell of each stored value that is still searched. Adding 0.5 to [1, 10] turns 1 into "1"."""
    stored = rows.select(pl.col(column).drop_nulls().unique()).collect(engine="streaming").to_series()
    if now.range:
        kind, low, high = int if now.range.integer else float, now.range.low, now.range.high
        return {each: each for each in stored if type(each) is kind and low <= each <= high}
    cells = {str(each): each for each in now.values if each is not None}
    return {each: cells[str(each)] for each in stored if str(each) in cells}


def _removed_values(
    rows: pl.LazyFrame, space: Space, translations: dict[str, dict[Value, Value]]
) -> Iterator[Misfit]:
    for column, kept in translations.items():
        step, algorithm, name = column.split("__", 2)
        chosen = pl.col(step) == algorithm
        stored = rows.filter(chosen).select(pl.col(column).unique().sort()).collect(engine="streaming")
        allowed = {*kept, None} if None in space.hyperparameters[column].values else set(kept)
        if gone := [each for each in stored.to_series() if each not in allowed]:
            values = pl.Series(gone, dtype=stored.dtypes[0]).implode()
            shown = ", ".join(map(str, gone[:_REASONS_SHOWN]))
            void = chosen & pl.col(column).is_in(values, nulls_equal=True)
            yield f"{step}.{algorithm} no longer searches {name} = {shown}", void


def _report(rows: pl.LazyFrame, misfits: list[Misfit], path: Path, prune: bool) -> None:
    """Refuse to drop any row that the user has not asked to have dropped."""
    voids = [void.fill_null(False) for _, void in misfits]
    sums = (void.sum().alias(str(number)) for number, void in enumerate([reduce(or_, voids), *voids]))
    total, *counts = rows.select(sums).collect(engine="streaming").row(0)
    if not total:
        return
    reasons = "; ".join(
        [reason for (reason, _), n in zip(misfits, counts, strict=True) if n][:_REASONS_SHOWN]
    )
    if not prune:
        raise PipequantError(
            f"{total:,} rows of {path} don't fit this run: {reasons}. Name another file, "
            "drop only those rows with --prune, or replace the whole table with --force."
        )
    note(f"Dropping {total:,} rows of {path}: {reasons}.")


def _merged(old: Metadata, new: Metadata) -> Metadata:
    before, now = evaluated(old), evaluated(new)
    origin = replace(now, searcher=before.searcher and now.searcher, earlier_versions=before.earlier_versions)
    return replace(new, origin=origin, datasets=old.datasets | new.datasets, versions=old.versions)
