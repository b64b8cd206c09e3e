"""Sentences on how the EC differs between slices, and how it changes over the epochs."""

from __future__ import annotations

import polars as pl

from pipequant.analysis import wording
from pipequant.analysis.verdicts import main_figure
from pipequant.table.table import Table

_FINDINGS = 6


def slice_sentences(figures: pl.DataFrame, by: str) -> list[str]:
    """From rows of `ec` or `propagation` with `by`."""
    figure, means = main_figure(figures), wording.averaged(figures)
    if means["slice"].n_unique() < 2:
        return [f"All examples have the same {by}, so there is nothing to compare."]
    if "differs" not in means.columns or not means["differs"].count():
        return ["Without intervals for two slices, any difference between them may be chance."]
    others = (pl.sum(figure) - pl.col(figure)) / (pl.count(figure) - 1)
    found = means.with_columns(others=others.over(wording.COMPONENT)).filter("differs")
    return [
        f"Where {by} is {row['slice']}, {wording.component_name(row)} differs: its EC is {row[figure]:.3g}, "
        f"against a mean of {row['others']:.3g} in the other slices."
        for row in found.sort(pl.col("others") - pl.col(figure)).head(_FINDINGS).to_dicts()
    ] or [f"No EC changes with {by} by more than chance, allowing for the number of slices."]


def curve_sentences(table: Table, figures: pl.DataFrame) -> list[str]:
    """From rows of `ec` with `curve`: when the order of the `headline` components settles, in every dataset."""
    rows, name = wording.headline(figures), table.fidelity
    starts = rows.filter("settled").group_by("dataset").agg(pl.min("fidelity"))
    start, end = max(starts["fidelity"], default=None), max(rows["fidelity"])
    if start is None:
        return ["No two components end far enough apart to be ranked."]
    last = wording.averaged(rows).filter(fidelity=end).sort("ec", descending=True, nulls_last=True)
    when = f"still changes at the last {name}," if start == end else f"has settled by {name} {start:g} of"
    return [
        f"The ranking {when} {end:g}. At the end it is {', '.join(map(wording.component_name, last.to_dicts()))}."
    ]
