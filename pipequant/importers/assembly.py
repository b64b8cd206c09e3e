"""Lays a log's trials out as a table's rows, and builds its space."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import polars as pl

from pipequant.errors import PipequantError
from pipequant.importers import columns, values
from pipequant.importers.log import Log
from pipequant.importers.structure import Part
from pipequant.space import RESERVED, Algorithm, Space, Step, column_name, configuration_id, split_column
from pipequant.table.cells import typed
from pipequant.table.metadata import DatasetFacts

MAX_COLUMNS = 5000
_OWN = ("trial", "trials", "budget", "fold_name")


def _distinct(
    wanted: Iterable[str], taken: Iterable[str] = (), fold: Callable[[str], str] = str.casefold
) -> list[str]:
    """These names, numbered where they would clash. SQL ignores the letter case of a column's."""
    seen, names = set(map(fold, taken)), []
    for stem in wanted:
        name, count = stem, 1
        while fold(name) in seen:
            name = f"{stem}_{(count := count + 1)}"
        seen.add(fold(name))
        names.append(name)
    return names


def _plain(name: str) -> str:
    """Without the double underscores that separate names in a column's."""
    return re.sub("__+", ".", name).strip("_") or "unnamed"


def lay_out(log: Log, parts: Sequence[Part], *, binned: bool) -> tuple[pl.DataFrame, Space]:
    """Each trial's configuration, in a table's columns."""
    # Values that differ between datasets were not drawn from a range, so one dataset shows which were.
    datasets = log.marks.get("dataset", pl.zeros(log.settings.height, eager=True))
    is_first = log.settings.hstack([datasets.alias("\0")]).to_struct().is_first_distinct()
    is_telling = is_first & datasets.eq_missing(datasets.mode().sort()[0]) & binned
    steps, made = [], []
    step_names = _distinct([_plain(part.name) for part in parts], [*RESERVED, *_OWN])
    for part, step in zip(parts, step_names, strict=True):
        written = part.choice.unique()
        written = written.gather(typed(written).arg_sort(nulls_last=True))
        names, algorithms = _distinct(map(_plain, written), fold=str.casefold if part.owned else str), []
        made.append(part.choice.replace_strict(written, names).alias(step))
        for original, algorithm in zip(written, names, strict=True):
            own, hyperparameters = _own_values(log, part, original), []
            shorts = _distinct(_short(cells.name, part, original) for cells in own)
            for cells, name in zip(own, shorts, strict=True):
                rows, scale = (part.choice == original).arg_true(), log.scales.get(cells.name)
                is_range = values.is_continuous(cells.filter(is_telling[rows]), scale, alone=len(own) == 1)
                hyperparameters.append(values.hyperparameter(name, cells, scale, is_range=is_range))
                made.append(
                    cells.clear(len(datasets)).scatter(rows, cells).alias(column_name(step, algorithm, name))
                )
            algorithms.append(Algorithm(algorithm, tuple(hyperparameters)))
            if len(made) > MAX_COLUMNS:
                raise PipequantError(
                    f"The table would need over {MAX_COLUMNS:,} columns, as {part.name!r} has {len(names):,} "
                    "algorithms. Name the steps with --step, or leave that column out with --ignore."
                )
        steps.append(Step(step, tuple(algorithms)))
    return pl.DataFrame(made), Space(tuple(steps))


def _own_values(log: Log, part: Part, algorithm: str) -> list[pl.Series]:
    """The settings that vary for one algorithm. Of a single trial, those that vary anywhere or have a range."""
    own = []
    for whole in log.settings.select(part.owned):
        prefix, nested, _ = whole.name.removeprefix(f"{part.name}__").partition("__")
        cells = whole.filter(part.choice == algorithm)
        if cells.count() and not (nested and prefix != algorithm and prefix in part.choice):
            cells = values.typed_values(cells, padded=whole.has_nulls(), exact=log.exact)
            is_searched = whole.drop_nulls().n_unique() > 1 or log.scales.get(whole.name, "list") != "list"
            if cells.n_unique() > 1 or (len(cells) == 1 and is_searched):
                own.append(cells)
    return own


def _short(source: str, part: Part, algorithm: str) -> str:
    """A hyperparameter's name without its step's, and without its algorithm's where that follows."""
    prefixes = (f"{part.name}__{algorithm}__", f"{part.name}__", f"{part.name.rpartition('__')[0]}__")
    return source.removeprefix(next(filter(source.startswith, prefixes), "")).lstrip("_") or source


def narrowed(space: Space, rows: pl.DataFrame) -> Space:
    """The algorithms and values that these rows hold."""
    present, held = {step: set(rows[step].unique()) for step in space.step_names}, {}
    space = space.keeping(
        [[one for one in step.algorithms if one.name in present[step.name]] for step in space.steps]
    )
    for column, parameter in space.hyperparameters.items():
        step, algorithm, _ = split_column(column)
        seen = set(rows[column].filter(rows[step] == algorithm).unique())
        held[column] = replace(parameter, values=tuple(filter(seen.__contains__, parameter.values)))
    return space.with_hyperparameters(held)


def dataset_facts(log: Log, frame: pl.DataFrame, space: Space) -> dict[str, DatasetFacts]:
    """A dataset has steps of its own if its rows hold only a part of the space."""
    return {
        name: DatasetFacts(
            steps=own.steps if (own := narrowed(space, rows)) != space else (),
            fold_kind=log.fold_kind,
            validation_to_training=log.validation_to_training,
        )
        for (name,), rows in frame[["dataset", *space.columns]].group_by("dataset", maintain_order=True)
    }


def with_places(log: Log, space: Space, dataset: str, fidelity: str | None) -> pl.DataFrame:
    """The configurations with the dataset, fold and fidelity at which each ran."""
    named = pl.lit(columns.as_text(log.marks["dataset"]) if "dataset" in log.marks else None, pl.String)
    frame = log.settings.select(named.fill_null(dataset).alias("dataset"), *space.columns)
    if "fold" in log.marks and log.marks["fold"].n_unique() > 1:
        names = columns.as_text(log.marks["fold"])
        frame = frame.with_columns(fold=typed(names), fold_name=names)
        frame = frame.with_columns(pl.col("fold").rank("dense").over("dataset").cast(pl.Int64) - 1)
    if fidelity:
        spent = log.marks.pop("budget").alias(fidelity)
        frame = frame.with_columns(spent.cast(pl.Int64) if (spent % 1 == 0).all() else spent)
    return frame


def with_results(log: Log, frame: pl.DataFrame, metric: str) -> tuple[pl.DataFrame, dict[str, str]]:
    """The rows with their results, one per fold; and each result's column."""
    sources = list(dict.fromkeys([metric, *log.results.columns]))
    taken = [*frame.columns, *_OWN, "fold", "configuration", "replicate", "failure"]
    names = dict(zip(sources, _distinct((re.sub("__+", "_", name) for name in sources), taken), strict=True))
    splits = [lists.alias(names[name]) for name, lists in log.splits.items() if name in names]
    if is_split := metric in log.splits and "fold" not in frame:
        frame = frame.with_columns(fold=pl.int_ranges(log.splits[metric].list.len()))
    frame = frame.hstack([log.results[old].alias(new) for old, new in names.items()])
    for mark in (mark for mark in ("seconds", "budget") if mark in log.marks and mark not in frame):
        if (spent := columns.as_numbers(log.marks[mark])) is not None:
            frame = frame.with_columns(spent.alias(mark))
    frame = frame.with_columns(trial=typed(log.marks["trial"]) if "trial" in log.marks else None)
    if is_split:
        frame = frame.with_columns(splits).explode("fold", *(lists.name for lists in splits))
    return frame, names


def with_answers(log: Log, frame: pl.DataFrame, space: Space) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """The rows, and the answers that go beside them because they are private. `configuration` joins the two."""
    if "answer" not in log.marks or "fold" not in frame:
        return frame, None
    distinct = frame[space.columns].unique()
    ids = pl.Series([configuration_id(space.configuration(row)) for row in distinct.iter_rows(named=True)])
    distinct = distinct.with_columns(configuration=ids)
    frame = frame.join(distinct, space.columns, nulls_equal=True, maintain_order="left")
    return frame, frame.with_columns(step=pl.lit("answer"), output=log.marks["answer"]).drop_nulls("output")


def with_loss(frame: pl.DataFrame, metric: str, maximize: bool) -> pl.DataFrame:
    """With `failure`, and with the metric as a `loss` unless the log has its own."""
    score = pl.col(metric)
    if "loss" not in map(str.lower, frame.columns):
        frame.insert_column(frame.get_column_index(metric), (0 - score if maximize else score).alias("loss"))
    return frame.with_columns(
        failure=pl.when(~score.is_finite().fill_null(False)).then(pl.lit("no score in the log"))
    )
