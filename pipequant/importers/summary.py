"""Puts into words what an import understood."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import polars as pl

from pipequant.importers.assembly import Layout
from pipequant.importers.log import Log
from pipequant.space import Hyperparameter, Space
from pipequant.table.metrics import sign_of

_SHOWN, _WIDEST = 12, 60
_FOLDS_FOR_GAPS = 20


def listing(items: Sequence[object], shown: int = _SHOWN) -> str:
    texts = [
        text if len(text) <= _WIDEST else f"{text[: _WIDEST - 3]}..." for text in map(str, items[:shown])
    ]
    return ", ".join(texts) + (f" and {len(items) - shown:,} more" if len(items) > shown else "")


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing if count == 1 else f'{thing}s'}"


def trial_line(reasons: pl.Series) -> str:
    kept, counts = reasons.null_count(), reasons.drop_nulls().rename("reason").value_counts(sort=True)
    why = ", ".join(f"{count:,} {reason}" for reason, count in counts.rows())
    return f"Trials: {len(reasons):,} read, {kept:,} kept, " + (
        f"{len(reasons) - kept:,} left out ({why})." if why else "none left out."
    )


def space_lines(space: Space, columns: Sequence[str], *, is_sheet: bool) -> Iterator[str]:
    kind, choice = ("Factor", "level") if is_sheet and not space.hyperparameters else ("Step", "algorithm")
    if is_sheet and "fold" not in columns:
        yield "No column is read as repeats, so the noise is unknown. If one below labels them, import with --fold."
    for step in space.steps:
        heading = f"{kind} {step.name}, {_counted(len(step.algorithms), choice)}:"
        names = [
            f"{algorithm.name} (naive)" if algorithm.naive else algorithm.name
            for algorithm in step.algorithms
        ]
        if not any(algorithm.hyperparameters for algorithm in step.algorithms):
            yield f"{heading} {listing(names, 2 * _SHOWN)}"
            continue
        yield heading
        for algorithm, name in zip(step.algorithms, names, strict=True):
            yield f"  {name}"
            for column, hyperparameter in step.columns(algorithm).items():
                yield f"    {hyperparameter.name}: {_values(hyperparameter, f'raw_{column}' in columns)}"


def _values(hyperparameter: Hyperparameter, binned: bool) -> str:
    values, bounds = hyperparameter.values, hyperparameter.range
    if bounds:
        return f"continuous from {bounds.low:g} to {bounds.high:g}, not in bins"
    if binned:
        return f"continuous, in the bins {listing(values, len(values))}"
    return listing([f"{value:.6g}" if isinstance(value, float) else value for value in values])


def fidelity_line(spent: pl.Series) -> str:
    return f"Fidelity: {spent.name}, from {spent.min()!s} to {spent.max()!s}; every row is kept."


def bin_lines(unbinned: pl.DataFrame, frame: pl.DataFrame, space: Space) -> Iterator[str]:
    if frame.height < unbinned.height:
        before, after = (rows[["dataset", *space.columns]].n_unique() for rows in (unbinned, frame))
        yield (
            f"Bins: {before:,} configurations fall into {after:,} combinations of bins. Each keeps its best, "
            "which is all that a minimum needs; --bins 0 keeps them all."
        )


def row_lines(frame: pl.DataFrame, space: Space) -> Iterator[str]:
    """How many rows there are, and what follows from those that lack a score."""
    fold = pl.col("fold") if "fold" in frame.columns else pl.lit(0)
    rows = frame.with_columns(_fold=fold).with_columns(_folds=pl.col("_fold").n_unique().over("dataset"))
    scored = pl.col("_fold").filter(pl.col("failure").is_null()).n_unique()
    counts = rows.group_by("dataset", *space.columns).agg(pl.col("_folds").first(), _scored=scored)
    total, gaps, count = counts["_folds"], counts["_folds"] - counts["_scored"], counts.height
    is_tolerated = (total >= _FOLDS_FOR_GAPS) & (10 * gaps <= total)
    if tolerated := int(((gaps > 0) & is_tolerated).sum()):
        yield f"Lacking up to a tenth of the scores: {_counted(tolerated, 'configuration')}, judged on the rest."
    if failed := int(((gaps > 0) & ~is_tolerated).sum()):
        yield f"Lacking scores: {_counted(failed, 'configuration')}, kept as failed and outside every minimum."
    folds = f" × {frame['fold'].n_unique():,} folds" if "fold" in frame.columns else ""
    datasets = frame["dataset"].unique(maintain_order=True).to_list()
    where = f", on the datasets {listing(datasets)}" if len(datasets) > 1 else ""
    yield f"Rows: {frame.height:,} ({_counted(count, 'configuration')}{folds}{where})."


def ranking_lines(
    frame: pl.DataFrame, space: Space, metric: str, maximize: bool, kind: str | None
) -> Iterator[str]:
    """How far missing examples could change the ranking, if each scored the least or the most (Manski's bounds)."""
    if kind != "examples" or "fold" not in frame.columns:
        return
    for (dataset,), rows in frame.group_by("dataset", maintain_order=True):
        scores = rows[metric].fill_nan(None)
        count, (least, most) = rows["fold"].n_unique(), pl.Series([scores.min(), scores.max()])
        if scores.is_between(0, 1).all():
            least, most = 0, 1
        gain = pl.col(metric).fill_nan(None) * -sign_of(maximize)
        gains = rows.group_by(space.columns).agg(_total=gain.sum(), _scored=gain.count().cast(pl.Int64))
        total, missing = gains["_total"], count - gains["_scored"]
        if not missing.sum() or len(gains) == 1:
            continue
        worst, best = (
            total + missing * bound for bound in sorted(-sign_of(maximize) * pl.Series([least, most]))
        )
        first = 1 + len(gains) - worst.sort().search_sorted(best, "right").cast(pl.Int64)
        last = len(gains) - best.sort().search_sorted(worst, "right").cast(pl.Int64) + (best == worst)
        rivals = gains.filter(first == 1).sort(space.columns)
        names = listing([space.describe(row) for row in rivals.iter_rows(named=True)], 3)
        places = _counted((last - first).sort()[-1], "place")
        outcome = f"{names} comes first" if len(rivals) == 1 else f"any of these could come first: {names}"
        yield (
            f"Missing examples in {dataset}: {missing.sum():,} of {count * len(gains):,} scores. Whatever they would "
            f"be from {least:g} to {most:g}, no configuration moves by more than {places}, and {outcome}."
        )


def column_lines(log: Log, layout: Layout, metric: str) -> Iterator[str]:
    """What became of the columns that the steps do not show."""
    places = [log.marks[mark].name for mark in ("dataset", "fold") if mark in log.marks]
    others = [
        column for column in log.results if log.aliases.get(column.name, column.name) == column.name != metric
    ]
    for heading, items in {
        "Not always in use, which counts as the choice None (or n/a, beside a real None)": layout.partial,
        "Not varied": [
            cells.name for cells in log.settings if cells.name not in layout.used and cells.count()
        ],
        "Columns of datasets and folds": places,
        "Other results": [column.name for column in others if column.dtype.is_numeric()],
        "Also kept": [column.name for column in others if not column.dtype.is_numeric()],
        "Ignored": log.ignored,
    }.items():
        if items:
            yield f"{heading}: {listing(items, 2 * _SHOWN)}."
