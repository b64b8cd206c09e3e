"""Paired intervals for the gaps of `choices`."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import polars as pl

from pipequant.analysis.frames import COMPONENT
from pipequant.analysis.resampling.noise import Noise
from pipequant.analysis.resampling.samples import noisy_samples
from pipequant.table.table import Table

_KEY = ["dataset", "given", *COMPONENT]
_MARGINS = ["below", "above", "typical_below", "typical_above"]
_SETTINGS_FOR_LUCK = 8
_MEMBERS = """
SELECT
    dataset, given, level, path, layout_steps()[position] AS step, algorithm, hyperparameter,
    choice, rest, configuration AS __key
FROM choice_members('_sampled', levels := $levels, given_column := $given)
"""


def with_intervals(table: Table, figures: pl.DataFrame, given: str | None) -> pl.DataFrame:
    """The rows of `choices_of_errors`, with each gap's `_low` and `_high`. NULL where the noise is unknown."""
    figures = figures.with_row_index("number")
    margins = np.full((len(figures), len(_MARGINS)), np.nan)
    noisy = noisy_samples(table)
    scored = figures.drop_nulls("gap").filter(pl.col("dataset").is_in(list(noisy)))
    margins[scored["number"].to_numpy()] = 0
    if len(contested := scored.filter(pl.len().over(_KEY) > 1)):
        rows = pl.concat(sample.rows.with_row_index("__row") for sample in noisy.values())
        table.register("_sampled", rows)
        members = table.query(_MEMBERS, levels=contested["level"].unique().to_list(), given=given)
        members = members.join(
            contested.select(*_KEY, "choice", "number"), on=[*_KEY, "choice"], nulls_equal=True
        )
        members = members.join(rows.select("dataset", "__key", "__row"), on=["dataset", "__key"]).sort(
            "__row"
        )
        typical_gaps = figures["typical_gap"].to_numpy()
        margins[contested["number"].to_numpy()] = np.nan
        for dataset, *columns in (
            members.group_by(_KEY).agg("__row", "number", "rest").drop(_KEY[1:]).iter_rows()
        ):
            places, numbers = np.array(columns[0]), np.array(columns[1])
            noise, present = noisy[dataset].noise, np.unique(numbers)
            margins[present, :2] = np.transpose(noise.gap_margins(places, numbers))
            if np.isfinite(typical_gaps[present]).all():
                rests = np.array(columns[2], np.uint64)
                margins[present, 2:] = _typical_margins(noise, places, numbers, rests, typical_gaps[present])
    below, above, typical_below, typical_above = pl.DataFrame(margins, _MARGINS, orient="row").fill_nan(None)
    gap, typical = pl.col("gap"), pl.col("typical_gap")
    return figures.select(
        *_KEY,
        *("choice", "best", "gap"),
        (gap - below).alias("gap_low"),
        (gap + above).alias("gap_high"),
        typical,
        (typical - typical_below).alias("typical_gap_low"),
        (typical + typical_above).alias("typical_gap_high"),
        *("settings", "configurations", "failed"),
    )


def _typical_margins(
    noise: Noise, rows: np.ndarray, choices: np.ndarray, rests: np.ndarray, gaps: np.ndarray
) -> np.ndarray:
    """Each choice's mean over the settings is taken as one configuration, whose noise is the mean of theirs."""
    choices, settings = (np.unique(labels, return_inverse=True)[1] for labels in (choices, rests))
    cells, firsts = np.unique(settings * len(gaps) + choices, return_index=True)
    is_shared = np.bincount(settings[firsts]) == len(gaps)
    if is_shared.any():  # of a very large table, no setting may have been read whole
        firsts = firsts[is_shared[cells // len(gaps)]]
    firsts = firsts[choices[firsts].argsort(kind="stable")]
    _, starts, counts = np.unique(choices[firsts], return_index=True, return_counts=True)

    def means(deviations: np.ndarray) -> np.ndarray:
        return np.add.reduceat(deviations[rows[firsts]], starts) / counts[:, None]

    prior = noise.prior and replace(
        noise.prior,
        variance=noise.prior.variance / counts.min(),
        identities=noise.prior.identities[rows[firsts[starts]]],
    )
    ungrouped = None if noise.ungrouped is None else means(noise.ungrouped)
    order = gaps.argsort(kind="stable")
    below, above = Noise(gaps, means(noise.deviations), ungrouped, prior).gap_margins(order, order)
    # An algorithm is tuned at each setting, and the luck of that does not average out.
    examined = np.isin(settings, np.unique(settings[firsts])[:_SETTINGS_FOR_LUCK])
    cells, codes = np.unique(settings[examined] * len(gaps) + choices[examined], return_inverse=True)
    owners = cells % len(gaps)
    total = np.bincount(owners, noise.luck(rows[examined], codes), len(gaps))
    luck = total / np.bincount(owners, minlength=len(gaps)).clip(1)
    return np.column_stack([below + luck[order[0]] * (below > 0), above + luck * (above > 0)])
