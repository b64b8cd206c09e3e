"""Decides which rows of an earlier run still hold, so that old and new are never mixed."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import islice, product
from operator import or_
from pathlib import Path
from typing import Any

import polars as pl

from pipequant.errors import PipequantError
from pipequant.notes import note
from pipequant.run.evaluator import IN_BFLOAT16, Evaluator
from pipequant.run.journal import JournaledTable, count
from pipequant.run.provenance import evaluated
from pipequant.space import (
    Algorithm,
    Configuration,
    Hyperparameter,
    Space,
    Value,
    column_name,
    configuration_id,
    split_column,
)
from pipequant.table.metadata import Metadata

Misfit = tuple[str, pl.Expr]
"""What has changed, and the rows that it makes void."""

_REASONS_SHOWN = 5
_GUESSES = 1000


def carry_over(
    table: JournaledTable, new: Metadata, schema: pl.Schema, evaluator: Evaluator, *, prune: bool
) -> dict[str, str] | None:
    """Restate the table as the rows that still hold, in the new layout.

    Returns the new id of each configuration whose id has changed, or None if no row can hold.
    """
    rows, old, present = table.rows(), table.metadata, table.schema
    assert old and old.space and new.space
    if reason := _whole_change(old, new, evaluator.fits):
        drop(rows, [(reason, pl.repeat(True, pl.len()))], table.path, prune)
        return None
    translations = {
        column: _translation(rows, column, now)
        for column, now in new.space.hyperparameters.items()
        if old.space.hyperparameters.get(column, now) != now
    }
    changed, formerly_fixed = _compare_algorithms(old, new, evaluator)
    misfits = [*_changed_datasets(old, new), *changed, *_removed_values(rows, new.space, translations)]
    if not misfits and present == schema and not translations:
        table.restate(_merged(old, new))
        return {}

    def converted(name: str, kind: pl.DataType) -> pl.Expr:
        if name in formerly_fixed:
            step, algorithm, _ = split_column(name)
            return pl.when(pl.col(step) == algorithm).then(pl.lit(formerly_fixed[name], kind)).alias(name)
        if name not in present or (name in translations and not translations[name]):
            return pl.lit(None, kind).alias(name)
        if name in translations and present[name] != kind:
            return pl.col(name).replace_strict(translations[name], default=None, return_dtype=kind)
        return pl.col(name).cast(kind, strict=False)

    rows = drop(rows, misfits, table.path, prune).with_columns(
        converted(*column) for column in schema.items()
    )
    renamed = {}
    if formerly_fixed:
        ids = _new_ids(rows, new.space)
        renamed = dict(ids.select("__before", "configuration").rows())
        rows = rows.drop("configuration").join(
            ids.lazy(), new.space.columns, nulls_equal=True, maintain_order="left"
        )
    table.restate(_merged(old, new), rows.select(schema.names()))
    return renamed


def _new_ids(rows: pl.LazyFrame, space: Space) -> pl.DataFrame:
    distinct = rows.select(*space.columns, __before="configuration").unique().collect(engine="streaming")
    keys = [configuration_id(space.configuration(row)) for row in distinct.iter_rows(named=True)]
    return distinct.with_columns(configuration=pl.Series(keys, dtype=pl.String))


def _whole_change(old: Metadata, new: Metadata, fits: bool) -> str | None:
    assert old.space and new.space
    if old.seed != new.seed:
        return f"the seed was {old.seed} and is now {new.seed}"
    if old.space.step_names != new.space.step_names:
        return f"the steps were {', '.join(old.space.step_names)}"
    if evaluated(old).scores != evaluated(new).scores:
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


def _compare_algorithms(
    old: Metadata, new: Metadata, evaluator: Evaluator
) -> tuple[list[Misfit], Configuration]:
    """The algorithms that are gone or changed, and by column the old values of what is newly searched."""
    assert old.space
    misfits: list[Misfit] = []
    formerly_fixed: Configuration = {}
    for step, definitions in evaluated(old).definitions.items():
        for name, definition in definitions.items():
            now, rows = evaluated(new).definitions[step].get(name), pl.col(step) == name
            if now is None:
                misfits.append((f"{step}.{name} is no longer in the pipeline", rows))
            elif (tag := _tag(old, step, name)) not in (None, _tag(new, step, name) or tag):
                misfits.append((f"the version of {step}.{name} was {tag!r}", rows))
            elif now.endswith(IN_BFLOAT16) != definition.endswith(IN_BFLOAT16):
                stored = "bfloat16" if definition.endswith(IN_BFLOAT16) else "float32"
                remedy = f"PIPEQUANT_PRECISION={stored} continues rows that ran in {stored}"
                misfits.append((f"{step}.{name} would run in another precision here ({remedy})", rows))
            elif now != definition and not _differs_only_in_code(old, new, step, name):
                fixed = _formerly_fixed(old.space.step(step).algorithm(name), definition, evaluator, step)
                formerly_fixed |= {column_name(step, name, key): value for key, value in fixed.items()}
                if not fixed:
                    misfits.append((f"the definition of {step}.{name} has changed", rows))
    return misfits, formerly_fixed


def _tag(metadata: Metadata, step: str, algorithm: str) -> str | None:
    return evaluated(metadata).vouched.get(step, {}).get(algorithm)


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


def _formerly_fixed(old: Algorithm, definition: str, evaluator: Evaluator, step: str) -> dict[str, Value]:
    """The values at which the newly searched hyperparameters give the old definition, if there are any."""
    known = {searched.name for searched in old.hyperparameters}
    now = evaluator.space.step(step).algorithm(old.name).hyperparameters
    added = {searched.name: searched.values for searched in now if searched.name not in known}
    for values in islice(product(*added.values()), _GUESSES):
        fixed = dict(zip(added, values, strict=True))
        if evaluator.fingerprint_with(step, old.name, fixed) == definition:
            return fixed
    return {}


def _translation(rows: pl.LazyFrame, column: str, now: Hyperparameter) -> dict[Value, Value]:
    """The new cell of each stored value that is still searched. Adding 0.5 to [1, 10] turns 1 into "1"."""
    stored = rows.select(pl.col(column).drop_nulls().unique()).collect(engine="streaming").to_series()
    if now.range:
        kind, low, high = int if now.range.integer else float, now.range.low, now.range.high
        return {cell: cell for cell in stored if type(cell) is kind and low <= cell <= high}
    cells = {str(cell): cell for cell in now.values if cell is not None}
    return {cell: cells[str(cell)] for cell in stored if str(cell) in cells}


def _removed_values(
    rows: pl.LazyFrame, space: Space, translations: dict[str, dict[Value, Value]]
) -> Iterator[Misfit]:
    for column, kept in translations.items():
        step, algorithm, name = split_column(column)
        chosen = pl.col(step) == algorithm
        stored = rows.filter(chosen).select(pl.col(column).unique().sort()).collect(engine="streaming")
        allowed = {*kept, None} if None in space.hyperparameters[column].values else set(kept)
        if gone := [cell for cell in stored.to_series() if cell not in allowed]:
            values = pl.Series(gone, dtype=stored.dtypes[0]).implode()
            shown = ", ".join(map(str, gone[:_REASONS_SHOWN]))
            void = chosen & pl.col(column).is_in(values, nulls_equal=True)
            yield f"{step}.{algorithm} no longer searches {name} = {shown}", void


def drop(rows: pl.LazyFrame, misfits: list[Misfit], path: Path, prune: bool) -> pl.LazyFrame:
    """The other rows. It refuses to drop scores that the user has not asked to have dropped."""
    if not misfits:
        return rows
    voids = [void.fill_null(False) for _, void in misfits]
    sums = (void.sum().alias(str(number)) for number, void in enumerate([reduce(or_, voids), *voids]))
    total, *counts = rows.select(sums).collect(engine="streaming").row(0)
    if not total:
        return rows
    reasons = "; ".join(
        [reason for (reason, _), n in zip(misfits, counts, strict=True) if n][:_REASONS_SHOWN]
    )
    scored = rows.filter(reduce(or_, voids), pl.col("failure").is_null())
    if not prune and count(scored):
        raise PipequantError(
            f"{total:,} rows of {path} don't fit this run: {reasons}. Name another file, "
            "drop only those rows with --prune, or replace the whole table with --force."
        )
    note(f"Dropping {total:,} rows of {path}: {reasons}.")
    return rows.filter(~reduce(or_, voids))


def _merged(old: Metadata, new: Metadata) -> Metadata:
    before, now = evaluated(old), evaluated(new)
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
