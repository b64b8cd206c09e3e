"""Lays a log's trials out as a table's rows, and builds its space."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from pipequant.errors import PipequantError
from pipequant.importers import columns, values
from pipequant.importers.log import Log
from pipequant.importers.structure import Part
from pipequant.space import (
    RESERVED,
    Algorithm,
    Hyperparameter,
    Range,
    Space,
    Step,
    column_name,
    configuration_id,
)
from pipequant.table.cells import typed
from pipequant.table.metadata import Metadata

MAX_COLUMNS = 5000
_OWN = ("trial", "trials", "budget", "fold_name")


@dataclass
class Layout:
    """Configurations, one row per kept trial."""

    space: Space
    frame: pl.DataFrame
    used: set[str] = field(default_factory=set)
    """The log's settings that have a column."""
    partial: list[str] = field(default_factory=list)
    """Hyperparameters that do not apply to some trials of their own algorithm."""


class Names:
    """Hands out names that differ even where letter case is ignored, as it is in SQL."""

    def __init__(self, *taken: str) -> None:
        self.taken = {name.casefold() for name in taken}

    def __call__(self, wanted: str) -> str:
        name, count = wanted, 1
        while name.casefold() in self.taken:
            count += 1
            name = f"{wanted}_{count}"
        self.taken.add(name.casefold())
        return name


def _plain(name: str) -> str:
    """Without the double underscores that separate names in a column's."""
    return re.sub("__+", ".", name).strip("_") or "unnamed"


def lay_out(log: Log, parts: Sequence[Part], usable: pl.Series, kept: pl.Series, *, binned: bool) -> Layout:
    """Values are judged on the `usable` trials, at whatever budget; rows are made of the `kept` ones."""
    settings, kept = log.settings.filter(usable), kept.filter(usable)
    # Values that differ between datasets were not drawn from a range, so one dataset shows which were.
    datasets = log.marks.get("dataset", usable).filter(usable)
    largest = datasets.eq_missing(datasets.mode().sort()[0])
    firsts = settings.filter(largest).to_struct().is_first_distinct()
    distinct = largest.clone().scatter(largest.arg_true(), firsts)
    layout = Layout(Space(()), pl.DataFrame())
    step_names, steps, made = Names(*RESERVED, *_OWN), [], []
    for part in parts:
        step, choice, algorithms = step_names(_plain(part.name)), part.choice.filter(usable), []
        algorithm_names = Names(*(() if part.owned else choice.unique()))
        renamed = {
            name: name if name == _plain(name) and not part.owned else algorithm_names(_plain(name))
            for name in _in_order(choice.unique())
        }
        made.append(choice.replace_strict(renamed).alias(step))
        layout.used.add(part.name)
        for original, algorithm in renamed.items():
            if not part.owned:
                algorithms.append(Algorithm(algorithm))
                continue
            chosen = choice == original
            own = _own_values(log, part, original, settings, chosen)
            hyperparameter_names, hyperparameters = Names(), []
            rows = chosen.arg_true()
            for source, cells in own.items():
                name = hyperparameter_names(_short(source, part, original))
                continuous = (
                    binned
                    and source not in log.listed
                    and values.is_continuous(
                        cells.filter(distinct.gather(rows)), ranged=source in log.ranged, alone=len(own) == 1
                    )
                )
                hyperparameters.append(
                    _hyperparameter(name, cells.filter(kept.gather(rows)), continuous, log.ranged.get(source))
                )
                column = pl.repeat(None, len(choice), dtype=cells.dtype, eager=True).scatter(rows, cells)
                made.append(column.alias(column_name(step, algorithm, name)))
                layout.used.add(source)
                if log.exact and settings[source].filter(chosen & kept).has_nulls():
                    layout.partial.append(f"{name} of {algorithm}")
            algorithms.append(Algorithm(algorithm, tuple(hyperparameters)))
            if len(made) > MAX_COLUMNS:
                raise PipequantError(
                    f"The table would need over {MAX_COLUMNS:,} columns, as {part.name!r} has {len(renamed):,} "
                    "algorithms. Name the steps with --step, or leave that column out with --ignore."
                )
        present = set(choice.filter(kept).unique())
        steps.append(
            Step(
                step,
                tuple(
                    algorithm for algorithm, old in zip(algorithms, renamed, strict=True) if old in present
                ),
            )
        )
    layout.space = Space(tuple(steps))
    layout.frame = pl.DataFrame(made).filter(kept)[layout.space.columns]
    return layout


def _in_order(algorithms: pl.Series) -> pl.Series:
    """By value if they are numbers, else by name."""
    return algorithms.gather(typed(algorithms).arg_sort(nulls_last=True))


def _own_values(
    log: Log, part: Part, algorithm: str, settings: pl.DataFrame, chosen: pl.Series
) -> dict[str, pl.Series]:
    """The settings that vary for one algorithm. Of a single trial, those that vary anywhere."""
    own = {}
    for source, tied in part.owned.items():
        if tied is not None and algorithm not in tied:
            continue
        whole = settings[source]
        cells = whole.filter(chosen)
        if cells.count():
            padded = whole.has_nulls() and not log.exact
            cells = values.typed_values(cells, padded=padded, inapplicable=log.exact)
            lone = len(cells) == 1 and (source in log.ranged or whole.drop_nulls().n_unique() > 1)
            if lone or cells.n_unique() > 1:
                own[source] = cells
    return own


def _short(source: str, part: Part, algorithm: str) -> str:
    """A hyperparameter's name without its step's, and without its algorithm's where that follows."""
    nest = part.name.rpartition("__")[0]
    for prefix in (f"{part.name}__{algorithm}__", f"{part.name}:{algorithm}:", f"{part.name}__", f"{nest}__"):
        if source.startswith(prefix):
            return source.removeprefix(prefix).lstrip("_") or source
    return source.lstrip("_") or source


def _hyperparameter(name: str, cells: pl.Series, continuous: bool, log: bool | None) -> Hyperparameter:
    """`log` is the declared scale; without one, it is whichever has the median nearer to its middle."""
    numbers = cells.cast(pl.Float64, strict=False).drop_nulls().sort() if continuous else pl.Series()
    if numbers.n_unique() < 2:
        return Hyperparameter(name, tuple(cells.unique().sort(nulls_last=True)))
    low, median, high = numbers.gather([0, len(numbers) // 2, -1])
    if log is None:
        log = 0 < 10 * low < high and 2 * median < (low * high) ** 0.5 + (low + high) / 2
    return Hyperparameter(name, range=Range(low, high, log, cells.dtype == pl.Int64))


def with_places(
    log: Log, layout: Layout, kept: pl.Series, dataset: str, fidelity: str | None
) -> pl.DataFrame:
    """The configurations with the dataset, fold and fidelity at which each ran."""
    marks = {mark: column.filter(kept) for mark, column in log.marks.items()}
    named = pl.lit(columns.as_text(marks["dataset"]) if "dataset" in marks else None, pl.String)
    frame = layout.frame.select(named.fill_null(dataset).alias("dataset"), pl.all())
    if "fold" in marks and marks["fold"].n_unique() > 1 and not marks["fold"].has_nulls():
        names = columns.as_text(marks["fold"])
        frame = frame.with_columns(fold=typed(names), fold_name=names)
        frame = frame.with_columns(pl.col("fold").rank("dense").over("dataset").cast(pl.Int64) - 1)
    if fidelity:
        spent = log.marks.pop("budget").filter(kept).alias(fidelity)
        frame = frame.with_columns(spent.cast(pl.Int64) if (spent % 1 == 0).all() else spent)
    return frame


def with_results(
    log: Log, frame: pl.DataFrame, space: Space, kept: pl.Series, metric: str
) -> tuple[pl.DataFrame, dict[str, str]]:
    """The rows with their results, one per fold; and each result's column."""
    taken = Names(*frame.columns, *_OWN, "fold", "configuration", "replicate", "failure")
    names = {name: taken(re.sub("__+", "_", name)) for name in dict.fromkeys([metric, *log.results.columns])}
    frame = frame.hstack([log.results[old].filter(kept).alias(new) for old, new in names.items()])
    for mark in ("seconds", "budget"):
        spent = columns.as_numbers(log.marks[mark]) if mark in log.marks else None
        if spent is not None and mark not in frame.columns:
            frame = frame.with_columns(spent.filter(kept).alias(mark))
    trial = typed(log.marks["trial"].filter(kept)) if "trial" in log.marks else kept.arg_true().cast(pl.Int64)
    frame = frame.with_columns(trial=trial)
    if metric in log.splits and "fold" not in frame.columns:
        count = len(log.splits[metric])
        splits = {
            names[name]: folds for name, folds in log.splits.items() if len(folds) == count and name in names
        }
        frame = _by_fold(frame, splits, kept, count)
    first = ["dataset", *space.columns, *(["fold"] if "fold" in frame.columns else [])]
    return frame[[*first, *frame.drop(first).columns]], names


def _by_fold(
    frame: pl.DataFrame, splits: dict[str, list[pl.Series]], kept: pl.Series, count: int
) -> pl.DataFrame:
    folds = [
        frame.with_row_index("_row").with_columns(
            pl.lit(fold, pl.Int64).alias("fold"),
            *(scores[fold].filter(kept).alias(name) for name, scores in splits.items()),
        )
        for fold in range(count)
    ]
    return pl.concat(folds).sort("_row", "fold").drop("_row")


def with_loss(frame: pl.DataFrame, metric: str, maximize: bool) -> pl.DataFrame:
    """With `failure`, and with the metric as a `loss` unless the log has its own."""
    score = pl.col(metric)
    if "loss" not in map(str.lower, frame.columns):
        frame = frame.insert_column(
            frame.get_column_index(metric), (0 - score if maximize else score).alias("loss")
        )
    return frame.with_columns(
        failure=pl.when(~score.is_finite().fill_null(False)).then(pl.lit("no score in the log"))
    )


def with_answers(
    log: Log, frame: pl.DataFrame, metadata: Metadata
) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """The rows, and the answers that go beside them because they are private. `configuration` joins the two."""
    if log.answers is None or metadata.space is None:
        return frame, None
    space = metadata.space
    distinct = frame[space.columns].unique()
    ids = pl.Series([configuration_id(space.configuration(row)) for row in distinct.iter_rows(named=True)])
    frame = frame.join(
        distinct.with_columns(configuration=ids), space.columns, nulls_equal=True, maintain_order="left"
    )
    if "fold" not in frame.columns:
        return frame, None
    answers = frame.with_columns(step=pl.lit("answer"), output=log.answers.gather(frame["trial"]))
    return frame, answers.explode("output").drop_nulls("output")


def own_spaces(frame: pl.DataFrame, space: Space) -> dict[str, tuple[Step, ...]]:
    """Each dataset's part of the space: the algorithms and values that its rows hold. Empty if that is all."""
    spaces = {}
    for (dataset,), rows in frame[["dataset", *space.columns]].group_by("dataset", maintain_order=True):
        steps = tuple(_narrowed(step, rows) for step in space.steps)
        spaces[str(dataset)] = () if steps == space.steps else steps
    return spaces


def _narrowed(step: Step, rows: pl.DataFrame) -> Step:
    present, algorithms = set(rows[step.name].unique()), []
    for algorithm in step.algorithms:
        own = []
        for column, hyperparameter in step.columns(algorithm).items():
            seen = set(rows[column].filter(rows[step.name] == algorithm.name).unique())
            own.append(
                replace(hyperparameter, values=tuple(filter(seen.__contains__, hyperparameter.values)))
            )
        if algorithm.name in present:
            algorithms.append(replace(algorithm, hyperparameters=tuple(own)))
    return Step(step.name, tuple(algorithms))
