"""Turns a frame from any origin into columns of text and of numbers, and finds columns by name."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import polars as pl

from pipequant.errors import PipequantError, unknown
from pipequant.importers.reprs import text_of
from pipequant.table.cells import MISSING, starts_with_words, typed

_STATES = {
    None: "complete,completed,done,finished,ok,succeeded,success,terminated",
    "failed": "crashed,error,errored,invalid,fail,failed,failure,killed,memout,memoryout",
    "pruned": "pruned,stopped,early_stopped,abandoned,preempted",
    "still running": "candidate,staged,new,paused,pending,queued,running,scheduled,waiting",
    "timed out": "timeout,timed out",
}
_REASONS = {state: reason for reason, states in _STATES.items() for state in states.split(",")}


@cache
def words(name: str) -> tuple[str, ...]:
    """`valLoss/top1` gives val, loss, top1."""
    return tuple(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name).casefold()))


def key(name: str) -> str:
    """A name whatever its letter case and punctuation: `Run ID` gives run_id."""
    return "_".join(words(name)) or name.strip("()")


def named(valid: Sequence[str], wanted: str, kind: str = "column", aliases: Mapping[str, str] = {}) -> str:
    """A column by its name or an alias; failing that, in any letter case and punctuation."""
    known = {name: name for name in valid} | {alias: name for alias, name in aliases.items() if name in valid}
    for spelling in (str, str.casefold, key):
        for alias, name in known.items():
            if spelling(alias) == spelling(wanted):
                return name
    raise unknown(kind, wanted, valid)


def live_frame(source: Any) -> pl.DataFrame:
    """A pandas frame or a dict of columns, whose cells may be any objects, as floats and text."""
    columns = []
    for name, values in source.items():
        name = "_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)
        if getattr(getattr(values, "dtype", None), "kind", "") == "f":
            columns.append(pl.Series(name, values.tolist(), pl.Float64, strict=False))
        else:
            cells = [None if cell is None else text_of(cell) for cell in _listed(values, name)]
            columns.append(pl.Series(name, cells, pl.String).replace(["nan", "<NA>", "NaT"], None))
    if len(set(map(len, columns))) != 1:
        raise PipequantError(
            "The columns given differ in length, or there are none. Pass one cell per trial."
        )
    return pl.DataFrame(columns)


def _listed(values: Any, name: str) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise PipequantError(f"{name!r} holds no column of values. Pass a table such as `cv_results_`.")
    return values.tolist() if hasattr(values, "tolist") else list(values)


def as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String)
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Duration, pl.Binary):
        return pl.Series(column.name, [None if cell is None else text_of(cell) for cell in column.to_list()])
    return column.cast(pl.String)


def as_numbers(column: pl.Series) -> pl.Series | None:
    """The column as floats, or None if it holds anything else."""
    if column.dtype == pl.String:
        if starts_with_words(column):
            return None
        floats = column.cast(pl.Float64, strict=False)
        if floats.null_count() == column.null_count() and all(
            abs(number or 0) < 2**53 for number in floats.head(1)
        ):
            return floats
        if column.head(200).str.contains(",", literal=True).any():
            return None  # `cells.respelled` has left these, so they are lists
    column = typed(column)
    return (
        column.cast(pl.Float64) if column.dtype.is_numeric() or column.null_count() == len(column) else None
    )


def is_text(column: pl.Series) -> bool:
    return column.dtype in (pl.String, pl.Categorical, pl.Enum)


def is_words(column: pl.Series) -> bool:
    return is_text(column) and as_numbers(as_text(column)) is None


def numeric(frame: pl.DataFrame) -> list[str]:
    """The columns that hold numbers."""
    return [column.name for column in frame if column.count() and as_numbers(column) is not None]


def recurring(frame: pl.DataFrame) -> list[str]:
    """The columns whose values occur twice or more, on average."""
    return [column.name for column in frame.head(10_000) if 2 * column.n_unique() <= len(column)]


def joined(parts: Sequence[pl.Series]) -> pl.Series:
    cells = pl.select(pl.concat_str(map(as_text, parts), separator=" / ")).to_series()
    return cells.alias(", ".join(part.name for part in parts))


def stray_word(column: pl.Series) -> PipequantError:
    """The error for the first cell that is no number. Rows count from 1 below the header."""
    text = as_text(column)
    stray = text.cast(pl.Float64, strict=False).is_null() & ~text.str.to_lowercase().is_in(MISSING)
    row = stray.fill_null(False).arg_max() or 0
    return PipequantError(
        f"{column.name!r} must be numbers, but row {row + 1} holds {text[row]!r}. Correct or empty that cell."
    )


def find(frame: pl.DataFrame, *keys: str) -> pl.Series | None:
    """The column with the first of these names (see `key`) that is present and not empty."""
    present = {key(name): name for name in reversed(frame.columns)}
    found = (frame[present[wanted]] for wanted in keys if wanted in present)
    return next((column for column in found if column.null_count() < len(column)), None)


def under(frame: pl.DataFrame, *prefixes: str) -> dict[str, str]:
    """The columns that start with one of the prefixes, in any letter case, each with its name after that."""
    return {
        name: name[len(prefix) :]
        for name in frame.columns
        for prefix in prefixes
        if name.lower().startswith(prefix) and name.lower() != prefix
    }


def _states(column: pl.Series) -> pl.Series:
    return (
        as_text(column).str.to_lowercase().str.replace(r"^(trialstate|statustype)\.", "").str.strip_chars(".")
    )


def find_states(frame: pl.DataFrame, named: Sequence[str] = ()) -> pl.Series | None:
    """The column that tells how trials ended, by its name and its cells. A `named` one is a factor."""
    found = find(frame, "status", "state", "trial_status")
    if found is None or found.name in named:
        return None
    known = _states(found).drop_nulls().is_in(list(_REASONS))
    return found if 2 * known.sum() >= len(known) else None  # OK is also Oklahoma, and new a car's state


def unfinished(column: pl.Series) -> pl.Series:
    """Why each trial did not finish, from a column of states; NULL where it did."""
    states = _states(column).str.normalize("NFKC")
    reasons = {
        state: _REASONS.get(state, f"in the state {state!r}") for state in states.drop_nulls().unique()
    }
    return states.replace_strict(reasons, default=None, return_dtype=pl.String)
