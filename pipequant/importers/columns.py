"""Turns records and frames from any origin into columns of text and of numbers, and finds columns by name."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from pipequant.errors import PipequantError, unknown
from pipequant.importers.reprs import entries, text_of
from pipequant.table.cells import MISSING, starts_with_words, typed

_STATES = {
    None: "complete,completed,done,finished,ok,succeeded,success,terminated",
    "failed": "crashed,error,errored,invalid,fail,failed,failure,killed,memout,memoryout",
    "pruned": "pruned,stopped,early_stopped,abandoned,preempted",
    "still running": "candidate,staged,new,paused,pending,queued,running,scheduled,waiting",
    "infeasible": "infeasible",
    "timed out": "timeout,timed out",
}
_REASONS = {state: reason for reason, states in _STATES.items() for state in states.split(",")}


def key(name: str) -> str:
    """A name whatever its letter case and punctuation: `Run ID` and `runId` give run_id."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name)
    return "_".join(re.findall(r"[^\W_]+", spaced.casefold())) or name.strip("()")


def named(valid: Sequence[str], wanted: str, kind: str = "column", aliases: Mapping[str, str] = {}) -> str:
    """A column by its name or an alias; failing that, in any letter case and punctuation."""
    known = {name: name for name in valid} | {alias: name for alias, name in aliases.items() if name in valid}
    for spelling in (str, str.casefold, key):
        if found := [name for alias, name in known.items() if spelling(alias) == spelling(wanted)]:
            return found[0]
    raise unknown(kind, wanted, valid)


def find(frame: pl.DataFrame, *keys: str) -> pl.Series | None:
    """The column with the first of these names (see `key`) that is present and not empty."""
    present = {key(name): name for name in reversed(frame.columns)}
    found = (frame[present[wanted]] for wanted in keys if wanted in present)
    return next((column for column in found if column.count()), None)


def under(frame: pl.DataFrame, *prefixes: str) -> dict[str, str]:
    """The columns that start with one of the prefixes, in any letter case, each with its name after that."""
    return {
        name: name[len(prefix) :]
        for name in frame.columns
        for prefix in prefixes
        if name.lower().startswith(prefix) and name.lower() != prefix
    }


def flat(nested: Mapping[str, Any], joint: str = ".", prefix: str = "") -> dict[str, Any]:
    """Nested dictionaries as one, with their keys joined."""
    found: dict[str, Any] = {}
    for name, value in nested.items():
        inner = isinstance(value, dict) and value
        found |= flat(value, joint, f"{prefix}{name}{joint}") if inner else {f"{prefix}{name}": value}
    return found


def without_none(record: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in record.items() if value is not None}


def text_frame(records: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    """A column of text per key, NULL where a record lacks it. Beside the number 1, the word "1" keeps its quotes."""
    made = []
    for name in dict.fromkeys(name for record in records for name in record):
        texts = pl.Series([text_of(record[name]) if name in record else None for record in records])
        is_word = pl.Series([isinstance(record.get(name), str) for record in records])
        is_ambiguous = is_word & texts.is_in(texts.filter(~is_word).implode())
        made.append(("'" + texts + "'").zip_with(is_ambiguous, texts).alias(str(name)))
    return pl.DataFrame(made)


def live_frame(source: Any) -> pl.DataFrame:
    """A pandas frame or a dict of columns, whose cells may be any objects, as floats and text."""
    made = []
    for name, values in source.items():
        name = "_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)
        cells = values.tolist() if hasattr(values, "tolist") else values
        if not isinstance(cells, list | tuple | range | pl.Series):
            raise PipequantError(f"{name!r} holds no column of values. Pass a table such as `cv_results_`.")
        if getattr(getattr(values, "dtype", None), "kind", "") == "f":
            made.append(numbers(name, cells))
        else:
            made.append(_texts(name, cells).replace(["nan", "<NA>", "NaT"], None))
    if len(set(map(len, made))) != 1:
        raise PipequantError("The columns differ in length, or there are none. Pass one cell per trial.")
    return pl.DataFrame(made)


def spread(frame: pl.DataFrame) -> pl.DataFrame:
    """With a column `name.key` per key, in place of each column whose cells are dictionaries."""
    for column in map(as_text, frame.select(pl.selectors.string() | pl.selectors.struct())):
        if column.count() and column.str.starts_with("{").all():
            records = [entries(cell or "", f"{column.name}.") for cell in column]
            frame = frame.drop(column.name).hstack(text_frame(records).drop(frame.columns, strict=False))
    return frame


def _texts(name: str, cells: Iterable[object]) -> pl.Series:
    return pl.Series(name, [None if cell is None else text_of(cell) for cell in cells], pl.String)


def numbers(name: str, values: Iterable[Any]) -> pl.Series:
    return pl.Series(name, list(values), pl.Float64, strict=False)


def as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Duration, pl.Binary):
        return _texts(column.name, column.to_list())
    return (column.fill_nan(None) if column.dtype.is_float() else column).cast(pl.String)


def as_numbers(column: pl.Series) -> pl.Series | None:
    """The column as floats, or None if it holds anything else."""
    if column.dtype == pl.String and (
        starts_with_words(column) or column.head(200).str.contains(",", literal=True).any()
    ):
        return None  # `cells.respelled` has left the commas, so the cells are lists
    column = typed(column)
    return column.cast(pl.Float64) if column.dtype.is_numeric() or not column.count() else None


def is_text(column: pl.Series) -> bool:
    return column.dtype in (pl.String, pl.Categorical, pl.Enum)


def is_words(column: pl.Series) -> bool:
    return is_text(column) and as_numbers(as_text(column)) is None


def numeric(frame: pl.DataFrame) -> list[str]:
    return [column.name for column in frame if column.count() and as_numbers(column) is not None]


def recurring(frame: pl.DataFrame) -> list[str]:
    """The columns whose values occur twice or more, on average."""
    return [column.name for column in frame.head(10_000) if 2 * column.n_unique() <= len(column)]


def joined(parts: Sequence[pl.Series]) -> pl.Series:
    cells = pl.select(pl.concat_str(map(as_text, parts), separator=" / ")).to_series()
    return cells.alias(", ".join(part.name for part in parts))


def required_numbers(column: pl.Series) -> pl.Series:
    """The column as floats, or an error that names its first other cell. Rows count from 1 below the header."""
    if (floats := as_numbers(column)) is not None:
        return floats
    if (truths := typed(column)).dtype == pl.Boolean:
        return truths.cast(pl.Float64)
    text = as_text(column)
    stray = text.cast(pl.Float64, strict=False).is_null() & ~text.str.to_lowercase().is_in(MISSING)
    row = stray.fill_null(False).arg_max() or 0
    raise PipequantError(
        f"{column.name!r} must be numbers, but row {row + 1} holds {text[row]!r}. Correct or empty that cell."
    )


def _states(cells: pl.Series) -> pl.Series:
    spelled = as_text(cells).str.normalize("NFKC").str.to_lowercase()
    return spelled.str.replace(r"^(trialstate|statustype)\.", "").str.strip_chars(".")


def find_states(frame: pl.DataFrame, named: Collection[str] = ()) -> pl.Series | None:
    """The column that tells how trials ended, by its name and its cells. A `named` one has another role."""
    found = find(frame, "status", "state", "trial_status")
    if found is None or found.name in named:
        return None
    known = _states(found).drop_nulls().is_in(list(_REASONS))
    return found if 2 * known.sum() >= len(known) else None  # OK is also Oklahoma, and new a car's state


def unfinished(cells: pl.Series | Sequence[str | None]) -> pl.Series:
    """Why each trial did not finish, from its state; NULL where it did."""
    states = _states(pl.Series(cells))
    reasons = {
        state: _REASONS.get(state, f"in the state {state!r}") for state in states.drop_nulls().unique()
    }
    return states.replace_strict(reasons, default=None, return_dtype=pl.String)
