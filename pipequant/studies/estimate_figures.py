"""Sends the estimator's draws through the SQL macros, and sums them up as figures with intervals."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from pipequant.analysis.contribution import COMPONENT, figures_of
from pipequant.searching.estimating.draws import DRAWS, Minima, draw_minima
from pipequant.searching.estimating.estimator import EstimateSearcher
from pipequant.space import Space
from pipequant.table.metadata import Metadata
from pipequant.table.reading import open_frame
from pipequant.table.writing import configuration_frame

_SEEN = -1
"""The replicate that holds what was evaluated, and nothing drawn."""
_TAIL, _MARGIN = 0.025, 0.1
_NEVER_NEGATIVE = ("ec", "delta_e1", "delta_e2")
_SPLIT = ("delta_e1", "delta_e2", "delta_e3", "e_direct", "e_propagation", "gamma")
_OPTIMA = ("e_opt_opt", "e_naive_opt", "e_opt_naive")
_NO_MODEL = "too few different errors for a model: the figure rests on the evaluations alone"

# Medians do not add up, so all else follows from those of the three ΔEs and the three optima.
_DERIVED = """
SELECT
    * REPLACE (
        if(step = $last, delta_e1, direct_of(delta_e1, delta_e2, delta_e3)) AS e_direct,
        if(step = $last, delta_e1 * 0, gamma_of(delta_e1, delta_e2, delta_e3)) AS gamma
    ),
    if(step = $last, NULL, why_no_split(delta_e1, delta_e2, delta_e3)) AS unsplit,
    e_opt_opt + delta_e1 AS e_agnostic_opt,
    e_opt_naive + delta_e2 AS e_agnostic_naive,
    e_naive_opt + delta_e3 AS e_naive_naive
FROM _medians
"""


class Figures:
    """One dataset's figures, from the searchers of its pools."""

    def __init__(self, dataset: str, space: Space, path: str | None, propagation: bool) -> None:
        self.dataset, self.space, self.path, self.propagation = dataset, space, path, propagation
        # The macros take the layout from a table. Its own rows are never read.
        row = configuration_frame(space, [{step.name: step.algorithms[0].name for step in space.steps}])
        self.table = open_frame(row.with_columns(loss=0.0), Metadata(space=space))

    def of(self, searchers: Sequence[EstimateSearcher], evaluations: int) -> pl.DataFrame:
        drawn = list(map(draw_minima, searchers))
        errors = pl.concat(self._errors(*pair) for pair in zip(searchers, drawn, strict=True))
        level = None if self.path else "step"
        figures = figures_of(self.table, errors, propagation=self.propagation, level=level, path=self.path)
        name = "delta_e1" if self.propagation else "ec"
        shown = _SPLIT if self.propagation else ("ec",)
        draws = figures.filter(pl.col("replicate") != _SEEN).group_by(COMPONENT)
        summary = draws.agg(
            pl.col(*shown, *(_OPTIMA if self.propagation else ())).median(),
            *(bound for figure in shown for bound in _interval(figure)),
            drawn_reason=pl.when(pl.col("reason").is_not_null().mean() > 0.5).then(pl.col("reason").max()),
        )
        seen = figures.filter(replicate=_SEEN).select(
            "dataset", *COMPONENT, "coverage", "failed", "reason", ec_seen=name
        )
        rows = seen.join(summary, on=COMPONENT, how="left", nulls_equal=True, maintain_order="left")
        rows = rows.with_columns(
            reason=pl.when(pl.col(name).is_null()).then("reason").otherwise("drawn_reason")
        )
        if self.propagation:
            rows = self._split(rows)
        if any(
            minima is None and np.isfinite(searcher.seen()[1]).any()
            for minima, searcher in zip(drawn, searchers, strict=True)
        ):
            rows = rows.with_columns(
                *(pl.lit(None, pl.Float64).alias(end) for end in rows.select("^.*_(low|high)$").columns),
                reason=pl.col("reason").fill_null(_NO_MODEL),
            )
        asks = sum(searcher.asks for searcher in searchers)
        siblings = sum(len(searcher.rows) for searcher in searchers) - asks
        given = {"evaluations": evaluations, "configurations": asks, "siblings": siblings}
        counts = {name: pl.lit(count, pl.Int64) for name, count in given.items()}
        return self._ordered(rows.with_columns(**counts))

    def _errors(self, searcher: EstimateSearcher, drawn: Minima | None) -> pl.DataFrame:
        """In the shape of `config_errors`. Without a model, every draw is what was seen."""
        finished = [column[searcher.standard_errors() == 0] for column in searcher.seen()]
        seen = Minima.repeated(finished[0], finished[1], [_SEEN])
        drawn = drawn or Minima.repeated(finished[0], finished[1], range(DRAWS))
        replicate, rows, errors = map(np.concatenate, zip(seen, drawn, strict=True))
        distinct, places = np.unique(rows, return_inverse=True)
        listed = configuration_frame(self.space, [searcher.candidates.configuration(row) for row in distinct])
        return listed[places].with_columns(
            dataset=pl.lit(self.dataset),
            replicate=pl.Series(replicate),
            error=pl.Series(np.where(np.isfinite(errors), errors, np.nan)).fill_nan(None),
        )

    def _split(self, rows: pl.DataFrame) -> pl.DataFrame:
        self.table.register("_medians", rows)
        rows = self.table.query(_DERIVED, last=self.space.step_names[-1])
        rows = rows.with_columns(e_propagation=pl.col("delta_e1") - pl.col("e_direct"))
        split = ("e_direct", "e_propagation", "gamma")
        return rows.with_columns(
            *(
                pl.when(pl.col(name).is_not_null()).then(widest(name, name + end)).alias(name + end)
                for name in split
                for end, widest in (("_low", pl.min_horizontal), ("_high", pl.max_horizontal))
            ),
            reason=pl.when(pl.col("gamma").is_null()).then(pl.coalesce("unsplit", "reason")),
            outside_model=(pl.min_horizontal("gamma", "delta_e3") < -1e-12).fill_null(False),
            ec="delta_e1",
            ec_low="delta_e1_low",
            ec_high="delta_e1_high",
        )

    def _ordered(self, rows: pl.DataFrame) -> pl.DataFrame:
        names = ["dataset", *COMPONENT, "ec", "ec_low", "ec_high", "ec_seen"]
        if self.propagation:
            names += [name + end for name in _SPLIT for end in ("", "_low", "_high")]
            names += [
                f"e_{here}_{after}" for after in ("opt", "naive") for here in ("opt", "agnostic", "naive")
            ]
            names.append("outside_model")
        return rows.select(
            *names, "coverage", "evaluations", "configurations", "siblings", "failed", "reason"
        )


def _interval(name: str) -> tuple[pl.Expr, pl.Expr]:
    """Draws pile up on the value seen, and an interval that ended there would miss the least improvement."""
    low, high = pl.col(name).quantile(_TAIL, "lower"), pl.col(name).quantile(1 - _TAIL, "higher")
    low, high = low - _MARGIN * (high - low), high + _MARGIN * (high - low)
    return (low.clip(0) if name in _NEVER_NEGATIVE else low).alias(f"{name}_low"), high.alias(f"{name}_high")


def half_width(figures: pl.DataFrame) -> float:
    """Half the widest interval of an EC or of its direct or propagated part; infinite if one is lacking."""
    widths = [
        (pl.col(f"{name}_high") - pl.col(f"{name}_low"))
        .fill_null(math.inf)
        .filter(pl.col(name).is_not_null())
        for name in ("ec", "e_direct", "e_propagation")
        if name in figures.columns
    ]
    widest = figures.select(pl.max_horizontal(width.max() for width in widths)).item()
    return math.inf if widest is None else widest / 2
