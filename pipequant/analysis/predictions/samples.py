"""Each configuration's error on independent blocks of the data, from which paired intervals are computed.

With predictions a block is a set of whole groups of examples. From the table alone it is a fold or an example.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from pipequant.analysis.predictions.selection import key_of
from pipequant.analysis.predictions.slices import (
    block_slices,
    in_blocks,
    scores_in_slices,
    sliceable_metric,
    validation_examples,
)
from pipequant.analysis.slice_labels import slice_labels
from pipequant.errors import PipequantError
from pipequant.notes import note
from pipequant.table.database import quoted
from pipequant.table.metadata import Evaluated
from pipequant.table.predictions.metrics import Formula, Metric, formula_named
from pipequant.table.predictions.outputs import Classes
from pipequant.table.predictions.scoring import labelled, own_metric, required, score
from pipequant.table.table import Table

_BLOCKS = 40
_PER_BLOCK = 5  # of the rarest class, for a metric that is no mean
_JACKKNIFE_ROWS, _JACKKNIFE_CALLS = 600_000, 1000
_MANY_FOLDS, _MANY_CONFIGURATIONS = 20, 1000
FEWEST_EXAMPLES = 10  # in a slice with an interval: fewer may all agree by chance, and show no variance
_LARGEST_LOSS = -np.log(np.finfo(float).eps)


@dataclass(frozen=True)
class Sample:
    """One dataset, or one slice of it."""

    rows: pl.DataFrame
    """Configurations as `matching` gives them, the best first."""
    values: np.ndarray
    """Configurations by blocks; lower is better, and NaN is missing."""
    blocks: pl.Series
    basis: str | None
    """What is taken to be independent: examples, groups, folds or datasets."""
    inflation: float = 1.0
    """The factor by which shared training rows raise the variance (Nadeau and Bengio, 2003)."""
    slice: str | None = None

    @property
    def errors(self) -> np.ndarray:
        return self.rows["error"].to_numpy()

    @property
    def tails(self) -> np.ndarray:
        """By how much each error may be too low because a rare, huge loss did not occur in the sample."""
        return self.rows["__tail"].to_numpy() if "__tail" in self.rows.columns else np.zeros(len(self.rows))

    def by_mean(self) -> Sample:
        """With each configuration's mean over the blocks as its error."""
        errors = pl.DataFrame(self.values).fill_nan(None).mean_horizontal().fill_null(np.nan)
        return replace(self, rows=self.rows.with_columns(error=errors)).best_first()

    def without_intervals(self) -> Sample:
        return replace(self, values=self.errors[:, None], blocks=self.blocks.head(1), basis=None)

    def best_first(self) -> Sample:
        order = np.argsort(self.errors, kind="stable")[: np.isfinite(self.errors).sum()]
        return replace(self, rows=self.rows[order], values=self.values[order])


def samples(table: Table, rows: pl.DataFrame, by: str | None = None) -> Iterator[Sample]:
    """For each dataset among these configurations, and each slice."""
    for own in rows.partition_by("dataset"):
        if by is not None and by not in table.columns:
            yield from _of_slices(table, own, by)
        elif by is None and (whole := of_predictions(table, own)):
            yield whole
        else:
            yield from of_folds(table, own, by)


def of_folds(table: Table, rows: pl.DataFrame, by: str | None = None) -> Iterator[Sample]:
    dataset, named = rows["dataset"][0], "fold_name" in table.columns
    block = "coalesce(fold_name, fold::VARCHAR)" if named else "fold" if table.has_folds else "0"
    table.register("_compared", rows.select("__key").with_row_index("__row"))
    cells = table.query(
        f"SELECT __row AS row, {block} AS block, {quoted(table.metric)}::DOUBLE AS score, "
        f"{quoted(by) if by else 'NULL'} AS slice FROM {table.scores} JOIN _compared ON {key_of(table)} = __key "
        "WHERE dataset IS NOT DISTINCT FROM $dataset",
        dataset=dataset,
    )
    folds = cells["block"].n_unique()
    training, is_ours = _training_rows(table, dataset), isinstance(table.metadata.origin, Evaluated)
    are_examples = not training and (named if is_ours else folds >= _MANY_FOLDS)
    basis = None if folds < 2 else "examples" if are_examples else "folds"
    if training:
        inflation = 1 + sum(table.metadata.facts(dataset).splits["sizes"][2::2]) / training  # type: ignore[index]
    elif is_ours or not 1 < folds < _MANY_FOLDS:
        inflation = 1.0
    else:
        inflation = 1 + folds / (folds - 1)  # another tool's folds are taken for those of cross-validation
    if by is None:
        whole = Sample(rows, *_matrix(table, len(rows), cells), basis, inflation)
        if training and is_ours and table.metric.startswith(("test_", "train_")):
            note(
                f"{table.metric} has no intervals, as the folds share its rows. Choose by the validation score, "
                "and get the winner's test score with: pipequant predict TABLE DATA"
            )
            whole = whole.without_intervals()
        yield whole
        return
    facts = cells.select("block", "slice").unique()
    if len(facts) > folds:
        raise PipequantError(
            f"{by} differs between configurations, so it does not divide the examples. To compare two of its "
            f"values, name them: pipequant compare TABLE {by}=A {by}=B"
        )
    cells = cells.drop("slice").join(
        facts.with_columns(slice=slice_labels(facts["slice"].alias(by))), on="block"
    )
    for (name,), own in cells.sort("slice").group_by("slice", maintain_order=True):
        sample = Sample(rows, *_matrix(table, len(rows), own), basis, inflation, name).by_mean()
        yield sample.without_intervals() if are_examples and len(sample.blocks) < FEWEST_EXAMPLES else sample


def of_predictions(table: Table, rows: pl.DataFrame) -> Sample | None:
    """None unless all these configurations have predictions that give the table's metric.

    None for a time series too: its examples are not independent, so its folds are the better blocks.
    """
    dataset = rows["dataset"][0]
    if "TimeSeriesSplit" in (table.metadata.facts(dataset).splits or {}).get("splitter", ""):
        return None
    if (metric := own_metric(table, dataset)) is None or len(with_predictions(table, rows)) < len(rows):
        return None
    assert table.predictions
    examples, classes = validation_examples(table, dataset), table.predictions.classes(dataset)
    is_batched = not (metric.is_mean or _is_jackknifed(len(rows), metric, examples, classes))
    worthwhile = examples["fold"].n_unique() * (3 if len(rows) >= _MANY_CONFIGURATIONS else 1)
    if is_batched and _batches(metric, examples, classes) <= worthwhile:
        return None  # the folds are about as many, and scored already
    (sample,) = _of_examples(table, rows, metric, examples)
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


def _of_slices(table: Table, rows: pl.DataFrame, by: str) -> Iterator[Sample]:
    dataset = rows["dataset"][0]
    rows, metric = predicted(table, rows, f"--by {by}"), sliceable_metric(table, dataset)
    examples = validation_examples(table, dataset, by)
    is_one_group = pl.col("unit").n_unique().over("slice") == 1
    examples = examples.with_columns(unit=pl.when(is_one_group).then("example").otherwise("unit"))
    sizes = dict(examples.group_by("slice").agg(pl.col("example").n_unique()).iter_rows())
    if not metric.is_mean:
        scores = scores_in_slices(table, dataset, metric, examples, rows["configuration"])
        errors = scores.group_by("slice", "configuration").agg(
            error=pl.col("score").fill_null(np.nan).mean() * table.sign
        )
    for sample in _of_examples(table, rows, metric, examples):
        if metric.is_mean:
            own = sample.rows.with_columns(error="__pooled")
        else:
            inside = errors.filter(slice=sample.slice).drop("slice")
            own = sample.rows.drop("error").join(
                inside, on="configuration", how="left", maintain_order="left"
            )
        if own["error"].is_finite().any():
            ranked = replace(sample, rows=own).best_first()
            yield ranked if sizes[sample.slice] >= FEWEST_EXAMPLES else ranked.without_intervals()


def _of_examples(
    table: Table, rows: pl.DataFrame, metric: Metric, examples: pl.DataFrame
) -> Iterator[Sample]:
    """A mean is taken in each block. Any other metric is taken without each block in turn (the jackknife) or, if
    that would take long, in a few large blocks (batch means)."""
    assert table.predictions
    dataset = rows["dataset"][0]
    classes = table.predictions.classes(dataset)
    jackknife = _is_jackknifed(len(rows), metric, examples, classes)
    parts: dict[str, pl.DataFrame] = {}
    cells = []
    for (name,), own in examples.sort("slice").group_by("slice", maintain_order=True):
        count = _BLOCKS if metric.is_mean or jackknife else _batches(metric, own, classes)
        parts[name] = own = in_blocks(own, count, stratified=bool(classes), first=len(parts) * _BLOCKS)
        cells.append(block_slices(own, jackknife))
    view = labelled(table, dataset, rows["configuration"], slices=pl.concat(cells), pooled=not jackknife)
    scores = (
        score(table, view, metric, classes).group_by("configuration", block="slice").agg(pl.mean("score"))
    )
    scores = scores.join(rows.select("configuration").with_row_index("row"), on="configuration")
    is_certain = pl.repeat(False, len(rows), eager=True)
    if classes and metric in [formula_named(name, classes[:1]) for name in ("loss", "neg_log_loss")]:
        is_certain = _rules_out_classes(table, view, rows)
    inflation = 1 + examples["example"].n_unique() / (_training_rows(table, dataset) or np.inf)
    for name, own in parts.items():
        basis = "groups" if own["unit"].n_unique() < own["example"].n_unique() else "examples"
        inside = scores.filter(pl.col("block").is_in(own["block"].implode()), pl.col("score").is_not_null())
        values, blocks = _matrix(table, len(rows), inside)
        weights = (
            own.group_by("block").agg(pl.sum("weight")).join(blocks.to_frame(), on="block").sort("block")
        )
        pooled = np.full(len(rows), np.nan)
        if len(blocks):
            shares = weights["weight"].to_numpy() / weights["weight"].to_numpy().mean()
            pooled = values @ shares / len(shares)
            centred = values - np.nan_to_num(values) @ shares[:, None] / len(shares)
            values = centred * (1 - len(shares) if jackknife else shares)
        blocks = blocks.cast(pl.String) + (" left out" if jackknife else f" of {len(blocks)}")
        tails = is_certain * _LARGEST_LOSS / 2 / own["unit"].n_unique()  # half an occurrence: Jeffreys' prior
        yield Sample(rows.with_columns(__tail=tails, __pooled=pooled), values, blocks, basis, inflation, name)


def _rules_out_classes(table: Table, view: str, rows: pl.DataFrame) -> pl.Series:
    """Whether each configuration ever gives a class no probability, at which one mistake costs the most there is."""
    found = table.query(f"SELECT DISTINCT configuration FROM {view} WHERE list_min(probabilities) < 1e-12")
    return rows["configuration"].is_in(found.to_series().implode())


def _is_jackknifed(configurations: int, metric: Metric, examples: pl.DataFrame, classes: Classes) -> bool:
    work = configurations * _BLOCKS
    is_small = work * len(examples) * (len(classes[0]) - 1 if classes else 1) <= _JACKKNIFE_ROWS
    has_few_calls = (
        isinstance(metric, Formula) or work * examples.n_unique(["fold", "slice"]) <= _JACKKNIFE_CALLS
    )
    return is_small and has_few_calls and not metric.is_mean


def _batches(metric: Metric, examples: pl.DataFrame, classes: Classes) -> int:
    rarest = examples["label"].unique_counts().to_numpy().min() if classes else len(examples) // 4
    return int(np.clip(rarest // _PER_BLOCK, 5, _BLOCKS if isinstance(metric, Formula) else 5))


def _training_rows(table: Table, dataset: str) -> float | None:
    splits = table.metadata.facts(dataset).splits
    return float(np.mean(splits["sizes"][1::2])) if splits else None


def _matrix(table: Table, count: int, cells: pl.DataFrame) -> tuple[np.ndarray, pl.Series]:
    blocks = cells["block"].unique().sort()
    values = np.full((count, len(blocks)), np.nan)
    columns = cells["block"].rank("dense").to_numpy() - 1
    values[cells["row"].to_numpy(), columns] = cells["score"].to_numpy() * table.sign
    return np.where(np.isfinite(values), values, np.nan), blocks
