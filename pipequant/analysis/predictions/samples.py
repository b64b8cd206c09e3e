"""Samples from the best evidence that a table has: its predictions if they give its metric, or else its folds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from pipequant.analysis.predictions.selection import matching
from pipequant.analysis.predictions.slices import (
    block_slices,
    in_blocks,
    scores_in_slices,
    sliceable_metric,
    validation_examples,
)
from pipequant.analysis.resampling.folds import Folds
from pipequant.analysis.resampling.samples import Sample, of_folds
from pipequant.analysis.slice_labels import fold_slices
from pipequant.errors import PipequantError
from pipequant.notes import note
from pipequant.table.database import quoted
from pipequant.table.predictions.metrics import Formula, Scoring
from pipequant.table.predictions.outputs import Classes
from pipequant.table.predictions.scoring import labelled, own_metric, required, score
from pipequant.table.table import Table

FEWEST_EXAMPLES = 10  # in a slice with an interval: fewer may all agree by chance, and show no variance
_BLOCKS = 40
_PER_BLOCK = 5  # of the rarest class, for a metric that is no mean
_JACKKNIFE_ROWS, _JACKKNIFE_CALLS = 600_000, 1000
_MOST_READ = 40_000  # configurations of one dataset; of more, the leaders are read, and a sample of the rest
_LEADERS, _SAMPLED = 8, 5_000
_whole: WeakKeyDictionary[Table, dict[str, Sample]] = WeakKeyDictionary()


def whole_samples(table: Table) -> dict[str, Sample]:
    """By dataset, read once: all configurations or, of very many, each setting's best on each path and a sample."""
    if table not in _whole:
        counts = dict(table.query(f"SELECT dataset, count(error) FROM {table.scored} GROUP BY ALL").rows())
        found = {}
        if most := max(counts.values()):
            rows = matching(table, among=_leaders(table, most) if most > _MOST_READ else None)
            for sample in samples(table, rows):
                dataset = sample.rows["dataset"][0]
                found[dataset] = replace(sample, thinning=counts[dataset] / len(sample.rows))
        _whole[table] = found
    return _whole[table]


def samples(table: Table, rows: pl.DataFrame, by: str | None = None) -> list[Sample]:
    """For each dataset among these configurations, and each slice."""
    if by is not None and by not in table.columns:
        return [sample for own in rows.partition_by("dataset") for sample in _of_slices(table, own, by)]
    if by is not None:
        found = list(_of_fold_slices(table, rows, by))
    else:
        by_dataset = {own["dataset"][0]: of_predictions(table, own) for own in rows.partition_by("dataset")}
        rest = rows.filter(pl.col("dataset").is_in([name for name in by_dataset if not by_dataset[name]]))
        from_folds = of_folds(table, rest, merged=True) if len(rest) else iter(())
        found = [sample or next(from_folds) for sample in by_dataset.values()]
    if any(sample.basis and not Folds.of(table, sample.rows["dataset"][0]).kind for sample in found):
        note(
            "The table does not say what its folds are, so the intervals are those of cross-validation. "
            "If they are independent, --fold-kind examples or --fold-kind repeats gives narrower ones."
        )
    return found


def of_predictions(table: Table, rows: pl.DataFrame) -> Sample | None:
    """None unless all these configurations have predictions that give the table's metric.

    None for a time series too: its examples are not independent, so its folds are the better blocks.
    """
    dataset = rows["dataset"][0]
    if table.predictions is None or Folds.of(table, dataset).kind == "time_series":
        return None
    if len(with_predictions(table, rows)) < len(rows) or (metric := own_metric(table, dataset)) is None:
        return None
    examples, classes = validation_examples(table, dataset), table.predictions.classes(dataset)
    is_batched = not (metric.is_mean or _is_jackknifed(len(rows), metric, examples, classes))
    if is_batched and _batches(metric, examples, classes) <= examples["fold"].n_unique():
        return None  # the folds are as many, and scored already
    ((sample, _),) = _of_examples(table, rows, metric, examples)
    return replace(sample, slice=None) if sample.values.shape[1] > 2 else None


def with_predictions(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """Those of the configurations that have predictions on all folds."""
    assert table.predictions
    folds = table.query("SELECT dataset, count(DISTINCT fold)::UINTEGER AS len FROM results GROUP BY dataset")
    whole = (
        table.predictions.rows.group_by("dataset", "configuration").len().join(folds, on=["dataset", "len"])
    )
    return rows.join(whole, on=["dataset", "configuration"], how="semi", maintain_order="left")


def predicted(table: Table, rows: pl.DataFrame, purpose: str) -> pl.DataFrame:
    """As `with_predictions`, for what can't do without any."""
    required(table, purpose)
    if (found := with_predictions(table, rows)).is_empty():
        raise PipequantError(
            f"{purpose} needs predictions on every fold, and none of these configurations has them. "
            "Run the grid again to add them."
        )
    return found


def _leaders(table: Table, most: int) -> str:
    """The name of a relation with a part of `table.scored`."""
    picked = [f"SELECT rowid FROM {table.scored} WHERE hash(error) % {most // _SAMPLED} = 0"]
    for step in table.steps:
        cell = ", ".join(map(quoted, ["dataset", *table.steps, *table.columns_of(step)]))
        picked.append(
            f"SELECT unnest(min_by(rowid, error, {_LEADERS})) FROM {table.scored} GROUP BY hash({cell})"
        )
    return f"(FROM {table.scored} WHERE rowid IN ({' UNION ALL '.join(picked)}))"


def _of_fold_slices(table: Table, rows: pl.DataFrame, by: str) -> Iterator[Sample]:
    """For a table whose folds are examples, by a column of facts about them."""
    facts = fold_slices(table, by)
    for whole in of_folds(table, rows):
        own = facts.filter(dataset=whole.rows["dataset"][0]).sort("slice")
        for (name,), inside in own.group_by("slice", maintain_order=True):
            sample = whole.on_blocks(whole.blocks.is_in(inside["name"].implode()).to_numpy())
            is_tiny = len(sample.blocks) < (FEWEST_EXAMPLES if len(own) >= 2 * FEWEST_EXAMPLES else 2)
            if len(sample.rows):
                yield replace(sample, slice=name, basis=None if is_tiny else sample.basis)


def _of_slices(table: Table, rows: pl.DataFrame, by: str) -> Iterator[Sample]:
    dataset = rows["dataset"][0]
    rows, metric = predicted(table, rows, f"--by {by}"), sliceable_metric(table, dataset)
    examples = validation_examples(table, dataset, by)
    is_one_group = pl.col("unit").n_unique().over("slice") == 1
    examples = examples.with_columns(unit=pl.when(is_one_group).then("example").otherwise("unit"))
    if not metric.is_mean:
        scores = scores_in_slices(table, dataset, metric, examples, rows["configuration"])
        means = scores.group_by("slice", "configuration").agg(pl.col("score").fill_null(np.nan).mean())
    for sample, errors in _of_examples(table, rows, metric, examples):
        if not metric.is_mean:
            inside = means.filter(slice=sample.slice)
            own = rows.select("configuration").join(inside, "configuration", "left", maintain_order="left")
            errors = own["score"].to_numpy() * table.sign
        if np.isfinite(errors).any():
            is_tiny = (sample.examples or 0) < FEWEST_EXAMPLES or len(sample.blocks) < 2
            yield replace(sample.with_errors(errors), basis=None if is_tiny else sample.basis)


def _of_examples(
    table: Table, rows: pl.DataFrame, metric: Scoring, examples: pl.DataFrame
) -> Iterator[tuple[Sample, np.ndarray]]:
    """Per slice, its sample and each configuration's mean over the blocks."""
    dataset, has_groups = rows["dataset"][0], examples["unit"].n_unique() < examples["example"].n_unique()
    inflation = Folds.of(table, dataset).inflation_over_examples
    ungrouped = (
        _block_scores(table, rows, metric, examples.with_columns(unit="example")) if has_groups else {}
    )
    for name, (values, blocks, means) in _block_scores(table, rows, metric, examples).items():
        count = examples.filter(slice=name)["example"].n_unique()
        alone = ungrouped[name][0] if has_groups and len(ungrouped[name][1]) > 1 else None
        basis = "groups" if has_groups else "examples"
        yield Sample(rows, values, blocks, basis, inflation, name, count, alone), means


def _block_scores(
    table: Table, rows: pl.DataFrame, metric: Scoring, examples: pl.DataFrame
) -> dict[str, tuple[np.ndarray, pl.Series, np.ndarray]]:
    """Per slice: each configuration's deviation in each block, the blocks' names, and its mean over them.

    A mean is taken in each block. Any other metric is taken without each block in turn (the jackknife) or, if
    that would take long, in a few large blocks (batch means).
    """
    assert table.predictions
    dataset = rows["dataset"][0]
    classes = table.predictions.classes(dataset)
    jackknife = _is_jackknifed(len(rows), metric, examples, classes)
    parts: dict[str, pl.DataFrame] = {}
    for (name,), own in examples.sort("slice").group_by("slice", maintain_order=True):
        count = _BLOCKS if metric.is_mean or jackknife else _batches(metric, own, classes)
        parts[name] = in_blocks(own, count, stratified=bool(classes), first=len(parts) * _BLOCKS)
    cells = pl.concat(block_slices(own, jackknife) for own in parts.values())
    view = labelled(table, dataset, rows["configuration"], slices=cells, pooled=not jackknife)
    scores = (
        score(table, view, metric, classes).group_by("configuration", block="slice").agg(pl.mean("score"))
    )
    scores = scores.drop_nulls("score").join(
        rows.select("configuration").with_row_index("row"), "configuration"
    )
    matrix = np.full((len(rows), len(parts) * _BLOCKS), np.nan)
    matrix[scores["row"].to_numpy(), scores["block"].to_numpy()] = scores["score"].to_numpy() * table.sign
    found = {}
    for name, own in parts.items():
        blocks = own.group_by("block").agg(pl.sum("weight")).sort("block")
        blocks = blocks.filter(pl.col("block").is_in(scores["block"].unique().implode()))
        values, shares = (
            matrix[:, blocks["block"].to_numpy()],
            (blocks["weight"] / blocks["weight"].sum()).to_numpy(),
        )
        centred = values - np.nan_to_num(values) @ shares[:, None]
        names = blocks["block"].cast(pl.String) + (" left out" if jackknife else f" of {len(blocks)}")
        means = values @ shares if len(blocks) else np.full(len(rows), np.nan)
        found[name] = centred * (1 - len(shares) if jackknife else shares * len(shares)), names, means
    return found


def _is_jackknifed(configurations: int, metric: Scoring, examples: pl.DataFrame, classes: Classes) -> bool:
    work = configurations * _BLOCKS
    is_small = work * len(examples) * (len(classes[0]) - 1 if classes else 1) <= _JACKKNIFE_ROWS
    has_few_calls = (
        isinstance(metric, Formula) or work * examples.n_unique(["fold", "slice"]) <= _JACKKNIFE_CALLS
    )
    return is_small and has_few_calls and not metric.is_mean


def _batches(metric: Scoring, examples: pl.DataFrame, classes: Classes) -> int:
    rarest = examples["label"].unique_counts().to_numpy().min() if classes else len(examples) // 4
    return int(np.clip(rarest // _PER_BLOCK, 5, _BLOCKS if isinstance(metric, Formula) else 5))
