"""Puts into words what an import understood."""

from collections.abc import Iterator, Sequence

import polars as pl

from pipequant.importers.log import Log
from pipequant.importers.repeats import FEWEST_EXAMPLES
from pipequant.space import Space, Step
from pipequant.table.metrics import sign_of

_SHOWN, _WIDEST = 24, 60


def _listing(items: Sequence[object], shown: int = _SHOWN) -> str:
    texts = [text if len(text) <= _WIDEST else f"{text[:_WIDEST]}..." for text in map(str, items[:shown])]
    return ", ".join(texts) + (f" and {len(items) - shown:,} more" if len(items) > shown else "")


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing if count == 1 else f'{thing}s'}"


def trial_line(log: Log) -> str:
    kept, dropped = log.results.height, log.left_out.total()
    why = ", ".join(f"{count:,} {reason}" for reason, count in log.left_out.most_common())
    outcome = f"{dropped:,} left out ({why})" if dropped else "none left out"
    return f"Trials: {kept + dropped:,} read, {kept:,} kept, {outcome}."


def lines(log: Log, frame: pl.DataFrame, space: Space, metric: str) -> Iterator[str]:
    yield from (*log.notes, trial_line(log), *_row_lines(frame, space))
    if log.is_sheet and "fold" not in frame:
        yield "No column is read as repeats, so the noise is unknown. If one below labels them, import with --fold."
    for step in space.steps:
        yield from _step_lines(step, frame.columns)
    others = log.results.drop(
        metric, *(name for name in log.aliases if log.aliases[name] != name), strict=False
    )
    fates = {
        "Columns of datasets and folds": [
            log.marks[mark].name for mark in ("dataset", "fold") if mark in log.marks
        ],
        "Other results": others.select(pl.col(pl.Float64)).columns,
        "Also kept": others.select(pl.col(pl.String)).columns,
        "Ignored": log.ignored,
    }
    yield from (f"{heading}: {_listing(names)}." for heading, names in fates.items() if names)


def _row_lines(frame: pl.DataFrame, space: Space) -> Iterator[str]:
    last = pl.col("fold").max() if "fold" in frame else pl.lit(0)  # folds count from 0 in each dataset
    counts = frame.group_by("dataset", *space.columns).agg(_scored=pl.col("failure").null_count(), _last=last)
    count, datasets = counts.height, frame["dataset"].unique(maintain_order=True).to_list()
    folds = f" × {frame['fold'].n_unique():,} folds" if "fold" in frame else ""
    where = f", on the datasets {_listing(datasets, 12)}" if len(datasets) > 1 else ""
    yield f"Rows: {frame.height:,} ({_counted(count, 'configuration')}{folds}{where})."
    if lacking := counts.filter(pl.col("_scored") <= pl.col("_last").max().over("dataset")).height:
        yield f"Lacking some or all scores: {_counted(lacking, 'configuration')}."


def _step_lines(step: Step, columns: Sequence[str]) -> Iterator[str]:
    heading = f"Step {step.name}, {_counted(len(step.algorithms), 'choice')}:"
    names = [f"{algorithm.name}{' (naive)' if algorithm.naive else ''}" for algorithm in step.algorithms]
    is_tuned = any(algorithm.hyperparameters for algorithm in step.algorithms)
    yield heading if is_tuned else f"{heading} {_listing(names)}"
    for algorithm, name in zip(step.algorithms, names, strict=True) if is_tuned else ():
        yield f"  {name}"
        for column, parameter in step.columns(algorithm).items():
            shown = _listing(
                [f"{value:.6g}" if isinstance(value, float) else value for value in parameter.values]
            )
            if parameter.range:
                shown = f"continuous from {parameter.range.low:g} to {parameter.range.high:g}, not in bins"
            yield f"    {parameter.name}: {'continuous, in the bins ' if f'raw_{column}' in columns else ''}{shown}"


def ranking_lines(log: Log, frame: pl.DataFrame, space: Space, metric: str, maximize: bool) -> Iterator[str]:
    """How far missing examples could change the ranking, if each scored the least or the most (Manski's bounds)."""
    folds = frame["fold"].n_unique() if "fold" in frame else 0
    if not folds or not (log.fold_kind == "examples" or (log.fold_kind is None and folds >= FEWEST_EXAMPLES)):
        return
    sign, score = sign_of(maximize), pl.when(pl.col(metric).is_finite()).then(metric)
    for (dataset,), rows in frame.group_by("dataset", maintain_order=True):
        count = rows["fold"].n_unique()
        errors = rows.group_by(space.columns).agg(
            _total=sign * score.sum(), _gaps=count - score.count().cast(int)
        )
        least, most = rows.select(_least=score.min(), _most=score.max()).row(0)
        if not errors["_gaps"].sum() or len(errors) == 1 or least is None:
            continue
        least, most = (0, 1) if 0 <= least <= most <= 1 else (least, most)
        best, worst = (
            errors["_total"] + errors["_gaps"] * end for end in sorted([sign * least, sign * most])
        )
        surely_ahead = worst.sort().search_sorted(best, "left").cast(pl.Int64)
        maybe_ahead = best.sort().search_sorted(worst, "left").cast(pl.Int64) - (best < worst)
        rivals = errors.filter(surely_ahead == 0).sort(space.columns)
        names = _listing([space.describe(row) for row in rivals.iter_rows(named=True)], 3)
        outcome = f"{names} comes first" if len(rivals) == 1 else f"any of these could come first: {names}"
        yield (
            f"Missing in {dataset}: {errors['_gaps'].sum():,} of {count * len(errors):,} scores. Whatever they "
            f"would be from {least:g} to {most:g}, no configuration moves by more than "
            f"{_counted((maybe_ahead - surely_ahead).sort()[-1], 'place')}, and {outcome}."
        )
