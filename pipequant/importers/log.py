"""What every reader makes of its format, and the options that settle what a log leaves open."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypedDict

import polars as pl

from pipequant.errors import PipequantError
from pipequant.importers.reprs import text_of
from pipequant.table.metadata import FoldKind
from pipequant.table.text import read_text

MAX_LOG_BYTES = 1 << 30


class ImportOptions(TypedDict, total=False):
    """The keywords of `import_results`, which documents them."""

    metric: str | None
    maximize: bool | None
    steps: Sequence[str] | None
    hyperparameters: Sequence[str] | None
    ignore: Sequence[str] | None
    naive: Mapping[str, str] | None
    fold: str | Sequence[str] | None
    fold_kind: FoldKind | None
    dataset: str | Sequence[str] | None
    wide: str | None
    long: str | None
    fidelity: str | bool | None
    budget: str | float | None
    repeats: Literal["mean", "best", "last", "folds"] | None
    bins: int | None
    study: str | None
    sheet: str | None
    name: str | None
    unpickle: bool | None


def listed(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def budget_option(options: ImportOptions) -> tuple[str, str]:
    """The column and the value in `[COLUMN=]VALUE` or `COLUMN`, each empty if not given."""
    given = options.get("budget")
    column, _, value = ("" if given is None else str(given)).rpartition("=")
    return (column, value) if column or re.fullmatch(r"all|[\d.e+-]*", value) else (value, "")


def named_columns(options: ImportOptions) -> list[str]:
    """The columns that the options declare to be something other than results."""
    roles = options.get("steps"), options.get("hyperparameters"), options.get("fold"), options.get("dataset")
    spent = options.get("fidelity"), budget_option(options)[0]
    return [name for names in roles for name in listed(names)] + [
        name for name in spent if name and isinstance(name, str)
    ]


@dataclass
class Log:
    """Trials, one per row of each frame and series here."""

    format: str
    settings: pl.DataFrame
    """What was chosen, as text. NULL is a blank, and `None` the value None."""
    results: pl.DataFrame
    """What was measured or noted. The metric is one of these columns."""
    objectives: list[str]
    """The results that the search may have optimised. A single one needs no `--metric`."""
    maximize: dict[str, bool] = field(default_factory=dict)
    """Each result's direction, where the format records it."""
    exact: bool = False
    """Whether a blank setting is sure to mean "does not apply", and never None."""
    unfinished: pl.Series | None = None
    """Why a trial's number does not count; NULL if it finished. None if the format records no state."""
    marks: dict[str, pl.Series] = field(default_factory=dict)
    """Any of dataset, fold, budget, seconds, trial and parent, each under its name in the log."""
    splits: dict[str, list[pl.Series]] = field(default_factory=dict)
    """For a result that is a mean, its value on each fold."""
    aliases: dict[str, str] = field(default_factory=dict)
    """Other names of settings and results, such as those with the log's own prefixes."""
    listed: set[str] = field(default_factory=set)
    """Settings declared as a list of values."""
    ranged: dict[str, bool] = field(default_factory=dict)
    """Settings declared as a range, and whether its scale is logarithmic."""
    parents: dict[str, str] = field(default_factory=dict)
    """Declared conditions: a setting, and the one on which it depends."""
    estimators: dict[str, str] = field(default_factory=dict)
    """A live pipeline's steps in order, each with its class."""
    steps: list[str] = field(default_factory=list)
    """The settings that the format declares to choose an algorithm."""
    unmarked: list[str] = field(default_factory=list)
    """The columns whose role the format does not declare."""
    is_sheet: bool = False
    """Whether a person laid out the columns, so that their order means something."""
    fold_kind: FoldKind | None = None
    validation_to_training: float | None = None
    answers: pl.Series | None = None
    """What a model said, as a list over the repeats of the trial's example."""
    ignored: list[str] = field(default_factory=list)
    repeats: str | None = "mean"
    """What to do with a configuration that was run again; None to ask."""
    notes: list[str] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        return [*self.settings.columns, *self.results.columns]

    def column(self, name: str) -> pl.Series:
        return self.settings[name] if name in self.settings else self.results[name]

    def add_unmarked(self, added: Iterable[pl.Series]) -> None:
        """Columns that someone added to a tool's own, as when the results of several searches are stacked."""
        new = [column for column in added if column.name not in self.columns]
        self.results = self.results.hstack(new)
        self.unmarked += [column.name for column in new]

    def take(self, name: str) -> pl.Series:
        """Remove a column, wherever it is."""
        for frame in (self.settings, self.results):
            if name in frame:
                return frame.drop_in_place(name)
        return self.marks.pop(next(mark for mark, column in self.marks.items() if column.name == name))


def text_frame(records: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    """A column of text per key of the records; NULL where a record lacks it."""
    names = dict.fromkeys(name for record in records for name in record)
    return pl.DataFrame([_text_column(records, name) for name in names])


def _text_column(records: Sequence[Mapping[str, Any]], name: str) -> pl.Series:
    """A word that is spelled like another value, as "1" is like 1, keeps its quotes."""
    texts = pl.Series(str(name), [text_of(row[name]) if name in row else None for row in records], pl.String)
    is_word = pl.Series([isinstance(row.get(name), str) for row in records], dtype=pl.Boolean)
    return (
        ("'" + texts + "'")
        .zip_with(is_word & texts.is_in(texts.filter(~is_word).implode()), texts)
        .alias(str(name))
    )


def numbers(name: str, values: Iterable[Any]) -> pl.Series:
    return pl.Series(name, list(values), pl.Float64, strict=False)


def because(reasons: pl.Series, mask: pl.Series, reason: str) -> pl.Series:
    return reasons.set(reasons.is_null() & mask.fill_null(False), reason)


def flat(nested: Mapping[str, Any], joint: str = ".", prefix: str = "") -> dict[str, Any]:
    """Nested dictionaries as one, with their keys joined."""
    found: dict[str, Any] = {}
    for name, value in nested.items():
        inner = isinstance(value, dict) and value
        found |= flat(value, joint, f"{prefix}{name}{joint}") if inner else {f"{prefix}{name}": value}
    return found


def read_json(file: Path, *, lines: bool = False) -> Any:
    """A file's value or, if it has one per line, their list. A last line that is being written is skipped."""
    content = read_text(file, MAX_LOG_BYTES)
    if lines or re.match(rb"\s*\{[^\n]*\}\s*\n\s*\{", content):
        records = [line for line in content.splitlines() if line.strip()]
        if not content.endswith(b"\n") and not _is_json(records[-1]):
            records.pop()
        content = b"[%s]" % b",\n".join(records)
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as problem:
        raise PipequantError(
            f"{file} is damaged or cut off ({problem}). If the search is still writing it, try again."
        ) from problem


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True
