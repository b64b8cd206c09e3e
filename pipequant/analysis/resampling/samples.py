"""Each configuration's error on independent blocks of the data: of examples if predictions allow, or else folds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from pipequant.analysis.predictions.examples import (
    block_count,
    block_errors,
    validation_examples,
    with_predictions,
)
from pipequant.analysis.predictions.selection import key_of, matching
from pipequant.analysis.resampling.noise import Noise, deviations_of
from pipequant.analysis.resampling.pooling import pooled_prior
from pipequant.notes import note
from pipequant.table.database import quoted
from pipequant.table.metadata import Evaluated, FoldKind
from pipequant.table.predictions.metrics import Scoring
from pipequant.table.predictions.scoring import own_metric
from pipequant.table.table import Table

_MOST_BLOCKS = 256
_REPEATED = range(11, 101)  # so many folds of cross-validation may be repeats of five
_MOST_READ = 40_000  # configurations of one dataset; of more, the leaders are read, and a sample of the rest
_LEADERS, _SAMPLED = 8, 5_000

_FOLDS = """
SELECT dataset AS _dataset, {fold} AS _fold, {name} AS name, avg({score}) AS _mean, hash(_fold) AS _shuffled
FROM {scores} GROUP BY ALL HAVING _mean IS NOT NULL ORDER BY _dataset, name
"""
# A block's score is its folds' mean difficulty plus the configuration's mean lead on those that it has.
_CELLS = """
SELECT __row AS row, _block AS block, avg(_score - _mean) + any_value(_block_mean) AS score
FROM (SELECT dataset AS _dataset, {key} AS __key, {fold} AS _fold, {score} AS _score FROM {scores})
JOIN _compared ON _compared.dataset IS NOT DISTINCT FROM _dataset AND _compared.__configuration = __key
JOIN _blocks ON _blocks._owner IS NOT DISTINCT FROM _dataset AND _blocks._number = _fold
GROUP BY ALL
"""


@dataclass(frozen=True, eq=False)
class Sample:
    """One dataset, or one slice of it."""

    rows: pl.DataFrame
    """Configurations as `matching` gives them, the best first."""
    values: np.ndarray
    """Configurations by blocks; lower is better, and NaN is missing."""
    basis: str | None
    """What is taken to be independent: examples, groups, folds, repeats or datasets. None gives no intervals."""
    inflation: float = 1.0
    """The factor by which shared training rows raise the variance."""
    examples: int | None = None
    """How many there are, if that is known."""
    names: tuple[int | str, ...] = ()
    """Those of the blocks, where they are folds."""
    slice: str | None = None
    ungrouped: np.ndarray | None = None
    """Where the blocks are of groups, `values` for blocks that ignore them."""
    thinning: float = 1.0
    """How many of the dataset's configurations one row stands for."""

    @property
    def dataset(self) -> str:
        return self.rows["dataset"][0]

    @property
    def errors(self) -> np.ndarray:
        return self.rows["error"].to_numpy()

    @cached_property
    def noise(self) -> Noise:
        deviations, prior = deviations_of(self.values, self.inflation), None
        ungrouped = None if self.ungrouped is None else deviations_of(self.ungrouped, self.inflation)
        if self.basis in ("folds", "repeats"):
            prior = pooled_prior(deviations, self.rows["__key"].to_numpy(), self._groupings())
        return Noise(self.errors, deviations, ungrouped, prior, self.thinning)

    def gap_margins(self, labels: np.ndarray, comparisons: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """As `Noise.gap_margins`, for the rows whose label is not negative. NaN without a basis."""
        rows = (labels >= 0).nonzero()[0]
        if self.basis is None:
            unknown = np.full(len(np.unique(labels[rows])), np.nan)
            return unknown, unknown
        return self.noise.gap_margins(rows, labels[rows], comparisons)

    def labels(self, *columns: str) -> np.ndarray:
        """A number per row, equal where these columns are."""
        return self.rows.select(columns).hash_rows().to_numpy()

    def with_errors(self, errors: np.ndarray | None = None) -> Sample:
        """The best first again, and without the rows that have none. By default they are the means of `values`."""
        if errors is None:
            errors = np.ma.masked_invalid(self.values).mean(1).filled(np.nan)
        order = np.argsort(errors, kind="stable")[: np.isfinite(errors).sum()]
        ungrouped = None if self.ungrouped is None else self.ungrouped[order]
        rows = self.rows.with_columns(error=errors)[order]
        return replace(self, rows=rows, values=self.values[order], ungrouped=ungrouped)

    def _groupings(self) -> Iterator[np.ndarray]:
        """The ways in which configurations are related: by one column, or by one step's whole setting."""
        for name in self.rows.drop("dataset", "error", "__key").columns:
            yield self.labels(name)
            if own := [column for column in self.rows.columns if column.startswith(f"{name}__")]:
                yield self.labels(name, *own)


NOISY: WeakKeyDictionary[Table, dict[str, Sample]] = WeakKeyDictionary()
"""What `noisy_samples` gives for a table, once it is known."""


def noisy_samples(table: Table) -> dict[str, Sample]:
    """The samples of the `leading` configurations, for the datasets whose noise can be measured."""
    if table not in NOISY and table.has_folds and not table.metadata.is_runs:
        counts = dict(table.query(f"SELECT dataset, count(error) FROM {table.scored} GROUP BY ALL").rows())
        found = samples(table, leading(table)) if any(counts.values()) else []
        NOISY[table] = {
            sample.dataset: replace(sample, thinning=counts[sample.dataset] / len(sample.rows))
            for sample in found
            if sample.basis
        }
    return NOISY.get(table, {})


def leading(table: Table) -> pl.DataFrame:
    """All configurations with an error or, of very many, each setting's best on each path and a sample."""
    most = max(table.query(f"SELECT count(error) FROM {table.scored} GROUP BY dataset").to_series())
    if most <= _MOST_READ:
        return matching(table)
    picked = [f"SELECT rowid FROM {table.scored} WHERE hash(error) % {most // _SAMPLED} = 0"]
    for step in table.steps:
        cell = ", ".join(map(quoted, ["dataset", *table.steps, *table.columns_of(step)]))
        picked.append(
            f"SELECT unnest(min_by(rowid, error, {_LEADERS})) FROM {table.scored} GROUP BY hash({cell})"
        )
    return matching(table, among=f"(FROM {table.scored} WHERE rowid IN ({' UNION ALL '.join(picked)}))")


def samples(table: Table, rows: pl.DataFrame) -> list[Sample]:
    """One for each dataset among these configurations."""
    by_dataset = {own["dataset"][0]: of_predictions(table, own) for own in rows.partition_by("dataset")}
    rest = rows.filter(pl.col("dataset").is_in([name for name in by_dataset if not by_dataset[name]]))
    from_folds = of_folds(table, rest, merged=True)
    found = [sample or next(from_folds) for sample in by_dataset.values()]
    if any(sample.basis == "folds" and not fold_kind(table, sample.dataset) for sample in found):
        note(
            "The table does not say what its folds are, so the intervals are those of cross-validation. "
            "If they are independent, --fold-kind examples or --fold-kind repeats gives narrower ones."
        )
    return found


def fold_kind(table: Table, dataset: str) -> FoldKind | None:
    """None if neither the user nor the table says."""
    return table.options.get("fold_kind") or table.metadata.facts(dataset).fold_kind


def of_predictions(table: Table, rows: pl.DataFrame) -> Sample | None:
    """None unless all these configurations have predictions that give the metric, in more blocks than folds.

    None for a time series too: its examples are not independent, so its folds are the better blocks.
    """
    dataset = rows["dataset"][0]
    if len(with_predictions(table, rows)) < len(rows) or fold_kind(table, dataset) == "time_series":
        return None
    if not (table.predictions and (metric := own_metric(table, dataset))):
        return None
    examples = validation_examples(table, dataset)
    blocks = block_count(metric, examples, bool(table.predictions.classes(dataset)))
    if not metric.is_mean and blocks <= examples["fold"].n_unique():
        return None
    (sample,) = of_examples(table, rows, metric, examples)
    return replace(sample, slice=None) if sample.basis else None


def of_examples(
    table: Table, rows: pl.DataFrame, metric: Scoring, examples: pl.DataFrame
) -> Iterator[Sample]:
    """For each slice of one dataset's validation examples. The rows keep their errors."""
    has_groups = examples["unit"].n_unique() < examples["example"].n_unique()
    ungrouped = block_errors(table, rows, metric, examples.with_columns(unit="example")) if has_groups else {}
    # The validation examples carry most of the noise. Training on them adds a fold's share again.
    inflation = 1 + (table.metadata.facts(rows["dataset"][0]).validation_to_training or 0)
    for name, values in block_errors(table, rows, metric, examples).items():
        blocks = min(values.shape[1], ungrouped.get(name, values).shape[1])
        basis = None if blocks < 2 else "groups" if has_groups else "examples"
        count = examples.filter(slice=name)["example"].n_unique()
        yield Sample(rows, values, basis, inflation, count, slice=name, ungrouped=ungrouped.get(name))


def of_folds(table: Table, rows: pl.DataFrame, *, merged: bool = False) -> Iterator[Sample]:
    """From the table alone, for each dataset of these configurations.

    A block is a fold or, if they are `merged`, as many folds taken at random as keeps the blocks few.
    """
    fold, metric = "coalesce(fold, 0)" if table.has_folds else "0", f"{quoted(table.metric)}::DOUBLE"
    names = {
        "fold": fold,
        "name": "coalesce(fold_name, fold::VARCHAR)" if "fold_name" in table.columns else fold,
        "score": f"if(isfinite({metric}), {metric}, NULL)",
        "scores": table.scores,
        "key": key_of(table),
    }
    block = pl.int_range(pl.len())
    if merged:
        block = (pl.col("_shuffled").rank("ordinal") - 1) // ((pl.len() - 1) // _MOST_BLOCKS + 1)
    folds = table.query(_FOLDS.format(**names)).with_columns(_block=block.over("_dataset"))
    folds = folds.with_columns(_block_mean=pl.mean("_mean").over("_dataset", "_block"))
    table.register("_blocks", folds.rename({"_dataset": "_owner", "_fold": "_number"}))
    rows = rows.with_row_index("__row")
    table.register("_compared", rows.select("dataset", "__row", __configuration="__key"))
    cells = table.query(_CELLS.format(**names))
    values = np.full((len(rows), max(folds["_block"]) + 1), np.nan)
    values[cells["row"].to_numpy(), cells["block"].to_numpy()] = cells["score"].to_numpy() * table.sign
    by_dataset = folds.sort("_block").partition_by("_dataset", as_dict=True)
    for (dataset,), own in rows.partition_by("dataset", as_dict=True).items():
        blocks, count = by_dataset[dataset,].unique("_block", maintain_order=True), len(by_dataset[dataset,])
        scores = values[own["__row"].to_numpy(), : len(blocks)]
        basis, inflation = _basis(table, dataset, scores), _inflation(table, dataset, count)
        examples = count if basis == "examples" else table.metadata.facts(dataset).rows
        yield Sample(own.drop("__row"), scores, basis, inflation, examples, tuple(blocks["name"]))


def _inflation(table: Table, dataset: str, folds: int) -> float:
    """Nadeau and Bengio's (2003) factor for folds that share training rows, as those of an unknown kind may."""
    kind = fold_kind(table, dataset)
    if kind in ("examples", "repeats") or folds < 2:
        return 1.0
    parts = 5 if kind == "cross_validation" and folds in _REPEATED else folds
    return 1 + folds * (table.metadata.facts(dataset).validation_to_training or 1 / (parts - 1))


def _basis(table: Table, dataset: str, scores: np.ndarray) -> str | None:
    kind = fold_kind(table, dataset)
    if scores.shape[1] < 2:
        return None
    if isinstance(table.metadata.origin, Evaluated):
        if table.metadata.facts(dataset).splits and table.metric.startswith(("test_", "train_")):
            note(
                f"{table.metric} has no intervals, as the folds share its rows. Choose by the validation score, "
                "and get the winner's test score with: pipequant predict TABLE DATA"
            )
            return None
        if kind != "examples" and np.allclose(scores, scores[:, :1], 1e-13, 0):
            return None  # one score that stands for all folds says nothing about its noise
    return kind if kind in ("examples", "repeats") else "folds"
