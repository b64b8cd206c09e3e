"""Each configuration's error on independent blocks of the data: folds, examples, or whole groups of examples."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from pipequant.analysis.predictions.selection import key_of
from pipequant.analysis.resampling.folds import Folds
from pipequant.analysis.resampling.noise import Noise, deviations_of
from pipequant.analysis.resampling.pooling import pooled_prior
from pipequant.notes import note
from pipequant.table.database import quoted
from pipequant.table.metadata import Evaluated
from pipequant.table.table import Table

_MOST_BLOCKS = 256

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
    blocks: pl.Series
    basis: str | None
    """What is taken to be independent: examples, groups, folds, repeats or datasets. None gives no intervals."""
    inflation: float = 1.0
    """The factor by which shared training rows raise the variance."""
    slice: str | None = None
    examples: int | None = None
    """How many there are, if that is known."""
    ungrouped: np.ndarray | None = None
    """Where the blocks are of groups, `values` for blocks that ignore them."""
    thinning: float = 1.0
    """How many of the dataset's configurations one row stands for."""

    @property
    def errors(self) -> np.ndarray:
        return self.rows["error"].to_numpy()

    @cached_property
    def noise(self) -> Noise:
        deviations, prior = deviations_of(self.values, self.inflation), None
        if self.ungrouped is not None:
            return Noise(self.errors, deviations, deviations_of(self.ungrouped, self.inflation))
        if self.basis in ("folds", "repeats"):
            prior = pooled_prior(deviations, self.rows["__key"].to_numpy(), self._groupings())
        return Noise(self.errors, deviations, prior=prior, thinning=self.thinning)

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

    def with_errors(self, errors: np.ndarray | pl.Series) -> Sample:
        """The best first again, and without the rows that have none."""
        errors = np.asarray(errors, float)
        order = np.argsort(errors, kind="stable")[: np.isfinite(errors).sum()]
        ungrouped = None if self.ungrouped is None else self.ungrouped[order]
        rows = self.rows.with_columns(error=errors)[order]
        return replace(self, rows=rows, values=self.values[order], ungrouped=ungrouped)

    def on_blocks(self, kept: np.ndarray) -> Sample:
        """Some of the blocks alone, with each configuration's mean over them as its error."""
        part = replace(
            self, values=self.values[:, kept], blocks=self.blocks.filter(kept), examples=kept.sum()
        )
        return part.with_errors(np.ma.masked_invalid(part.values).mean(1).filled(np.nan))

    def _groupings(self) -> Iterator[np.ndarray]:
        """The ways in which configurations are related: by one column, or by one step's whole setting."""
        for name in self.rows.drop("dataset", "error", "__key").columns:
            yield self.labels(name)
            if own := [column for column in self.rows.columns if column.startswith(f"{name}__")]:
                yield self.labels(name, *own)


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
    folds = table.query(_FOLDS.format(**names))
    block = pl.int_range(pl.len())
    if merged:
        block = (pl.col("_shuffled").rank("ordinal") - 1) // ((pl.len() - 1) // _MOST_BLOCKS + 1)
    folds = folds.with_columns(_block=block.over("_dataset"))
    folds = folds.with_columns(_block_mean=pl.mean("_mean").over("_dataset", "_block"))
    table.register("_blocks", folds.rename({"_dataset": "_owner", "_fold": "_number"}))
    rows = rows.with_row_index("__row")
    table.register("_compared", rows.select("dataset", "__row", __configuration="__key"))
    cells = table.query(_CELLS.format(**names))
    values = np.full((len(rows), folds["_block"].to_numpy().max() + 1), np.nan)
    values[cells["row"].to_numpy(), cells["block"].to_numpy()] = cells["score"].to_numpy() * table.sign
    by_dataset = folds.sort("_block").partition_by("_dataset", as_dict=True)
    for (dataset,), own in rows.partition_by("dataset", as_dict=True).items():
        blocks, count = by_dataset[dataset,].unique("_block", maintain_order=True), len(by_dataset[dataset,])
        scores, kind = values[own["__row"].to_numpy(), : len(blocks)], Folds.of(table, dataset)
        basis = _basis(table, dataset, scores)
        examples = count if basis == "examples" else table.metadata.facts(dataset).rows
        yield Sample(
            own.drop("__row"), scores, blocks["name"], basis, kind.inflation(count), examples=examples
        )


def _basis(table: Table, dataset: str, scores: np.ndarray) -> str | None:
    kind = Folds.of(table, dataset).kind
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
