"""Sends the estimator's tables through the SQL macros, and sums them up as figures with intervals."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from pipequant.analysis.contribution import COMPONENT, figures_of
from pipequant.searching.estimating.candidates import Candidates
from pipequant.searching.estimating.estimator import EstimateSearcher
from pipequant.space import Space
from pipequant.table.metadata import Metadata
from pipequant.table.reading import open_frame
from pipequant.table.writing import configuration_frame

_SEEN, _PREDICTED, _DRAWS = 0, 1, 192
"""The replicates that hold what has finished and what the model expects. The draws follow them."""
_TAIL, _MARGIN = 0.025, 0.1
_PANEL = 1_000  # the most tuples of one algorithm in a draw
_NEVER_NEGATIVE = ("ec", "delta_e1", "delta_e2")
_SPLIT = ("delta_e1", "delta_e2", "delta_e3", "e_direct", "e_propagation", "gamma")
_ERRORS = [f"e_{here}_{after}" for after in ("opt", "naive") for here in ("opt", "agnostic", "naive")]
_NO_MODEL = "too few different errors for a model: the figure rests on the evaluations alone"


def estimated_figures(
    dataset: str, space: Space, searchers: Sequence[EstimateSearcher], propagation: bool
) -> pl.DataFrame:
    """One dataset's figures, from the searchers of its pools."""
    errors = pl.concat(_errors(searcher, space) for searcher in searchers).with_columns(
        dataset=pl.lit(dataset)
    )
    # The macros take the layout from a table. Its own rows are never read.
    row = configuration_frame(space, [{step.name: step.algorithms[0].name for step in space.steps}])
    layout, path = open_frame(row.with_columns(loss=0.0), Metadata(space=space)), searchers[0].task.path
    figures = figures_of(layout, errors, propagation=propagation, level=None if path else "step", path=path)
    names = ["ec", *(_SPLIT if propagation else ())]
    if propagation:
        figures = figures.with_columns(ec="delta_e1")
    bounds = (
        figures.filter(pl.col("replicate") > _PREDICTED)
        .group_by(COMPONENT)
        .agg(
            pl.col(names).quantile(_TAIL, "lower").name.suffix("_low"),
            pl.col(names).quantile(1 - _TAIL, "higher").name.suffix("_high"),
        )
    )
    rows = figures.filter(replicate=_SEEN).select("dataset", *COMPONENT, "coverage", "failed", ec_seen="ec")
    for further in (figures.filter(replicate=_PREDICTED), bounds):
        rows = rows.join(further, on=COMPONENT, how="left", nulls_equal=True, maintain_order="left")
    is_blind = any(not searcher.has_model and _has_open_questions(searcher) for searcher in searchers)
    chosen = sum(len(searcher.chosen) for searcher in searchers)
    counts = {
        "evaluations": sum(searcher.evaluations for searcher in searchers),
        "configurations": chosen,
        "siblings": sum(len(searcher.entrants) for searcher in searchers) - chosen,
    }
    return rows.select(
        "dataset",
        *COMPONENT,
        *_with_interval("ec", is_blind),
        "ec_seen",
        *(column for name in names[1:] for column in _with_interval(name, is_blind)),
        *([*_ERRORS, "outside_model"] if propagation else ()),
        "coverage",
        *(pl.lit(count, pl.Int64).alias(name) for name, count in counts.items()),
        "failed",
        pl.col("reason").fill_null(_NO_MODEL) if is_blind else "reason",
    )


def _has_open_questions(searcher: EstimateSearcher) -> bool:
    """Whether something has an error, and something is still unknown."""
    return bool(np.isfinite(searcher.means).any() and searcher.settled.sum() < searcher.space.size)


def _errors(searcher: EstimateSearcher, space: Space) -> pl.DataFrame:
    """In the shape of `config_errors`. Without a model, every table is what was seen."""
    candidates, rng = searcher.candidates, np.random.default_rng(searcher.task.seed)
    parts = [(candidates.rows(searcher.entrants)[searcher.settled], searcher.means[searcher.settled])]
    if searcher.has_model:
        for number, table in enumerate(searcher.plausible_tables(_DRAWS)):
            leaders = _leaders(candidates, table, _PANEL if number else candidates.blind, rng)
            parts.append((leaders, table[leaders]))
    else:
        parts *= 2 + _DRAWS
    rows, errors = map(np.concatenate, zip(*parts, strict=True))
    distinct, places = np.unique(rows, return_inverse=True)
    return configuration_frame(space, list(map(candidates.configuration, distinct)))[places].with_columns(
        replicate=np.repeat(np.arange(len(parts)), [len(own) for own, _ in parts]),
        error=pl.Series(np.where(np.isfinite(errors), errors, np.nan), nan_to_null=True),
    )


def _leaders(candidates: Candidates, table: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """The candidates that attain some choice's minimum, as no others bear on a figure.

    Of an algorithm's many tuples, those that were sampled blindly stand for all.
    """
    parts = [choices.leaders(table) for choices in candidates.values]
    for choices in candidates.settings if candidates.on_path else ():
        parts.append(
            choices.leaders(table)[rng.permutation(np.unique(choices.made[: candidates.blind]))[:most]]
        )
    return np.unique(np.concatenate(parts))


def _with_interval(name: str, is_blind: bool) -> list[pl.Expr]:
    """Draws pile up on the value seen, and an interval that ended there would miss the least improvement."""
    low, high = pl.min_horizontal(name, f"{name}_low"), pl.max_horizontal(name, f"{name}_high")
    low, high = low - _MARGIN * (high - low), high + _MARGIN * (high - low)
    known = pl.when(pl.col(name).is_not_null(), not is_blind)
    low = low.clip(0) if name in _NEVER_NEGATIVE else low
    return [pl.col(name), known.then(low).alias(f"{name}_low"), known.then(high).alias(f"{name}_high")]


def half_width(figures: pl.DataFrame) -> float:
    """Half the widest interval of an EC or of its direct or propagated part; infinite if one is lacking."""
    widths = [
        width
        for name in {"ec", "e_direct", "e_propagation"}.intersection(figures.columns)
        for width in (figures[f"{name}_high"] - figures[f"{name}_low"]).filter(figures[name].is_not_null())
    ]
    return math.inf if None in widths else max(widths, default=math.inf) / 2
