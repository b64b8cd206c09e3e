"""What every reader makes of its format, and the options that settle what a log leaves open."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypedDict

import polars as pl

from pipequant.errors import as_list
from pipequant.importers import columns
from pipequant.table.metadata import FoldKind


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


def budget_option(options: ImportOptions) -> tuple[str, str]:
    """The column and the value in `[COLUMN=]VALUE` or `COLUMN`, each empty if not given."""
    given = options.get("budget")
    column, _, value = ("" if given is None else str(given)).rpartition("=")
    return (column, value) if column or re.fullmatch(r"all|[\d.e+-]*", value) else (value, "")


def given_roles(options: ImportOptions) -> list[tuple[str, str]]:
    """Each column that the options declare to be no result, with its role."""
    fidelity = options.get("fidelity")
    named = {
        "step": options.get("steps"),
        "hyperparameter": options.get("hyperparameters"),
        "fold": options.get("fold"),
        "dataset": options.get("dataset"),
        "budget": fidelity if isinstance(fidelity, str) else budget_option(options)[0] or None,
        "ignored": options.get("ignore"),
    }
    return [(name, role) for role, names in named.items() for name in as_list(names)]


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
    parents: set[str] = field(default_factory=set)  # the settings on which others are declared to depend
    estimators: dict[str, str] = field(default_factory=dict)  # a live pipeline's steps, with their classes
    steps: list[str] = field(default_factory=list)  # the settings declared to choose an algorithm
    unmarked: list[str] = field(default_factory=list)  # the columns whose role is not declared
    is_sheet: bool = False  # whether a person laid out the columns, so that their order means something
    fold_kind: FoldKind | None = None
    validation_to_training: float | None = None
    repeats: str | None = "mean"  # what counts if a configuration was run again; None to ask
    left_out: Counter[str] = field(default_factory=Counter)  # how many trials, by reason
    notes: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)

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
