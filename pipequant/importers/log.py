"""What every reader makes of its format."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from pipequant.importers import columns
from pipequant.table.metadata import FoldKind


class Trial(NamedTuple):
    """A record of a tool that declares its settings. One that lacks a setting did not use it."""

    id: int | str | None
    settings: Mapping[str, Any]
    results: Mapping[str, Any]
    state: str | None = None
    seconds: float | None = None
    budget: float | None = None
    dataset: str | None = None
    example: str | None = None
    answer: str | None = None


@dataclass
class Log:
    """Trials, one per row of each frame and series here."""

    format: str
    settings: pl.DataFrame  # as text: NULL is a blank, and `None` the value None
    results: pl.DataFrame
    objectives: list[str]  # the results that may be the metric; a single one needs no `--metric`
    maximize: dict[str, bool] = field(default_factory=dict)  # where the format records a direction
    exact: bool = False  # whether a blank setting is sure to mean "does not apply", and never None
    unfinished: pl.Series | None = None  # why a trial does not count; None if the format records no state
    # Any of dataset, fold, budget, seconds, trial, parent and answer, each under its name in the log.
    marks: dict[str, pl.Series] = field(default_factory=dict)
    splits: dict[str, pl.Series] = field(default_factory=dict)  # for a result that is a mean, a list by fold
    aliases: dict[str, str] = field(default_factory=dict)  # other names of settings and results
    scales: dict[str, str] = field(default_factory=dict)  # settings declared as "list", "linear" or "log"
    parents: dict[str, str] = field(default_factory=dict)  # settings declared to depend on another
    estimators: dict[str, str] = field(default_factory=dict)  # a live pipeline's steps, with their classes
    steps: list[str] = field(default_factory=list)  # the settings declared to choose an algorithm
    unmarked: list[str] = field(default_factory=list)  # the columns whose role is not declared
    is_sheet: bool = False  # whether a person laid out the columns, so that their order means something
    fold_kind: FoldKind | None = None
    validation_to_training: float | None = None
    repeats: str | None = "mean"  # what counts if a configuration was run again; None to ask
    left_out: Counter[str] = field(default_factory=Counter)  # how many trials, by reason
    notes: list[str] = field(default_factory=list)
    # What became of the columns that the steps do not show, by the heading that the summary gives them.
    fates: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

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

    def reject(self, trials: pl.Series, reason: str) -> None:
        """Give this reason to those of these trials that have none yet."""
        reasons = columns.unfinished([None] * len(trials)) if self.unfinished is None else self.unfinished
        self.unfinished = reasons.set(reasons.is_null() & trials.fill_null(False), reason)

    def drop_rejected(self) -> None:
        if self.unfinished is not None and self.unfinished.count():
            self.left_out.update(self.unfinished.drop_nulls())
            kept, self.unfinished = self.unfinished.is_null(), None
            self.settings, self.results = self.settings.filter(kept), self.results.filter(kept)
            self.marks = {mark: column.filter(kept) for mark, column in self.marks.items()}
            self.splits = {name: column.filter(kept) for name, column in self.splits.items()}


def from_trials(form: str, trials: Sequence[Trial], maximize: dict[str, bool], budget: str = "budget") -> Log:
    """`maximize` has the declared objectives, and `budget` is the tool's word for that."""
    results = columns.text_frame([columns.without_none(trial.results) for trial in trials])
    marks = {
        "trial": pl.Series("trial", [trial.id for trial in trials]),
        "seconds": columns.numbers("seconds", (trial.seconds for trial in trials)),
        "budget": columns.numbers(budget, (trial.budget for trial in trials)),
        "dataset": pl.Series("task", [trial.dataset for trial in trials], pl.String),
        "fold": pl.Series("example", [trial.example for trial in trials], pl.String),
        "answer": pl.Series("answer", [trial.answer for trial in trials], pl.String),
    }
    return Log(
        form,
        columns.text_frame([trial.settings for trial in trials]),
        results,
        [name for name in maximize if name in results] or results.columns,
        maximize,
        exact=True,
        unfinished=columns.unfinished([trial.state for trial in trials]),
        marks={mark: column for mark, column in marks.items() if column.count()},
    )
