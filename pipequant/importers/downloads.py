"""A tracker's download, which marks no column, but has its settings in one block and its results in another."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import dropwhile

import polars as pl

from pipequant.importers import columns, factors, hints
from pipequant.importers.doubts import Doubt
from pipequant.importers.evidence import Column
from pipequant.importers.log import ImportOptions, Log, listed, named_columns
from pipequant.table.direction import higher_is_better


def from_frame(
    frame: pl.DataFrame, form: str, options: ImportOptions, reasons: pl.Series, settings_stand: str | None
) -> Log:
    """The block of settings stands `first` or `last`. With None, the cells must show which columns they are."""
    if not (wanted := options.get("metric")):
        raise factors.ask_for_metric(frame)
    metric = columns.named(frame.columns, wanted, "metric")
    named = options.get("steps") or options.get("hyperparameters")
    if named or not settings_stand:
        return factors.with_roles(form, frame, metric, [], {**options, "repeats": "mean"}, reasons)
    place, cells = frame.get_column_index(metric), frame.get_columns()
    every = [
        Column(each)
        for each in (cells[place + 1 :] if settings_stand == "last" else cells[:place])
        if each.count()
    ]
    if settings_stand == "last":
        failed = Column(frame[metric]).cells.is_null()
        settings = list(dropwhile(lambda each: failed.any() and each.cells.is_null().equals(failed), every))
        doubtful = [each for each in settings[:1] if each.numeric and not each.round and len(settings) > 1]
    else:
        settings, doubtful = _leading_settings(every)
    taken = {*named_columns(options), *listed(options.get("ignore"))}
    if doubtful := [each for each in doubtful if each.name not in taken]:
        likely = [
            each.name
            for each in every
            if each.choices > 1
            and each.name not in taken
            and (_is_likely_setting(each) if each in doubtful else each in settings)
            and hints.role(each.name) not in ("dataset", "fold")
        ]
        datasets = [each.name for each in settings if hints.role(each.name) == "dataset" and not each.numeric]
        raise Doubt(
            f"The export does not mark its settings, and {', '.join(repr(each.name) for each in doubtful)} "
            "may be a setting or a result. Naming the settings settles it.",
            {"hyperparameters": likely, "dataset": options.get("dataset") or datasets},
        )
    return factors.with_roles(form, frame, metric, [each.name for each in settings], options, reasons)


def _is_likely_setting(column: Column) -> bool:
    measured = column.scattered and higher_is_better(column.name) is not None
    return (
        not measured
        and hints.role(column.name) not in ("fidelity", "summary")
        and (column.round or hints.may_be_setting(column.name))
    )


def _leading_settings(before: Sequence[Column]) -> tuple[list[Column], list[Column]]:
    """The settings among the columns before the metric, and those that may lie on either side of their end.

    Both blocks are sorted by name, so the results start where the alphabet does, or with a known metric.
    """
    words = [index for index, each in enumerate(before) if not each.numeric]
    start = max(words, default=0)
    restarts = [
        index
        for index in range(start + 1, len(before))
        if before[index].name.lower() < before[index - 1].name.lower()
    ]
    known = [
        index
        for index in range(start, len(before))
        if before[index].numeric
        and not before[index].round
        and higher_is_better(before[index].name) is not None
    ]
    end = min([*restarts, *known], default=len(before))
    settings, results = list(before[:end]), before[end:]
    doubtful = [
        each
        for each in results
        if each.round and each.choices > 1 and not each.scattered and "/" not in each.name
    ]
    names = [each.name.lower() for each in settings]
    if end in restarts and end > 2 and names == sorted(names):
        return settings, doubtful
    doubtful += [
        each
        for each in results
        if hints.may_be_setting(each.name)
        and each.choices > 1
        and "/" not in each.name
        and each not in doubtful
    ]
    for column in reversed(settings):
        if not column.numeric or (
            column.round and column.choices > 1 and hints.role(column.name) not in ("fidelity", "summary")
        ):
            break
        if column.choices > 1:
            doubtful.append(column)
    return settings, doubtful
