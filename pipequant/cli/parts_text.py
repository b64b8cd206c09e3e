"""The text format of `--by` and `--curve`."""

from __future__ import annotations

import numpy as np
import polars as pl

from pipequant.analysis import wording
from pipequant.analysis.verdicts import main_figure
from pipequant.cli.figures_text import (
    NO_HYPERPARAMETERS,
    ec_legend,
    has_intervals,
    propagation_legend,
)
from pipequant.cli.output import as_text, with_interval
from pipequant.table.table import Table

_BLOCKS_SHOWN = 12
_POINTS_SHOWN = 12
_FINDINGS_SHOWN = 6


def slices_text(table: Table, figures: pl.DataFrame, by: str) -> str:
    if figures.is_empty():
        return NO_HYPERPARAMETERS
    figure, means = main_figure(figures), _named(wording.judged(figures))
    shown = [figure, *(name for name in ("e_direct", "e_propagation", "gamma") if name in means.columns)]
    blocks = []
    for title, rows in _rankings(table, means):
        rows = rows.sort("slice", figure, descending=[False, True], nulls_last=True, maintain_order=True)
        listing = rows.select(
            pl.col("slice").alias(f"by {by}"),
            "examples",
            "component",
            *(with_interval(rows, name) for name in shown),
            "verdict",
            pl.when(pl.col("^differs$")).then(pl.lit("differs")).alias("from the others")
            if "differs" in rows.columns
            else "reason",
        )
        blocks.append(f"{title}\n{as_text(listing.select(each for each in listing if each.count()), 3)}")
    legend = propagation_legend(figures) if figure != "ec" else [ec_legend(table)]
    if figure == "ec" and has_intervals(figures):
        legend.append("In brackets: 95% intervals.")
    if figures["dataset"].n_unique() > 1:
        legend.insert(0, "Figures are means over the datasets; a slice differs if it does in any.")
    return _page(wording.failed_sentences(figures) or _slice_findings(means, by), blocks, legend)


def _slice_findings(means: pl.DataFrame, by: str) -> list[str]:
    figure = main_figure(means)
    if means["slice"].n_unique() < 2:
        return [f"All examples have the same {by}, so there is nothing to compare."]
    if "differs" not in means.columns or not means["differs"].count():
        return ["Without intervals for two slices, any difference between them may be chance."]
    component = ["path", "component"]
    others = (pl.sum(figure).over(component) - pl.col(figure)) / (pl.count(figure).over(component) - 1)
    found = means.with_columns(others=others).filter("differs").sort(pl.col("others") - pl.col(figure))
    return [
        f"Where {by} is {row['slice']}, {row['component']}{f' (on {path})' if (path := row['path']) else ''} "
        f"differs: its EC is {row[figure]:.3g}, against a mean of {row['others']:.3g} in the other slices."
        for row in found.head(_FINDINGS_SHOWN).to_dicts()
    ] or [f"No {by} differs from the others by more than chance, allowing for the number of slices."]


def curve_text(table: Table, figures: pl.DataFrame) -> str:
    if figures.is_empty():
        return NO_HYPERPARAMETERS
    name, means = str(table.fidelity), _named(wording.averaged(figures))
    findings, blocks = [], []
    for title, rows in _rankings(table, means):
        scope = figures.filter(
            pl.col("level") == rows["level"][0], pl.col("path").eq_missing(rows["path"][0])
        )
        last = rows.filter(pl.col("fidelity") == pl.max("fidelity")).sort(
            "ec", descending=True, nulls_last=True
        )
        start = scope.filter("settled").group_by("dataset").agg(pl.min("fidelity"))["fidelity"].max()
        points = rows["fidelity"].unique().sort()
        if start is None:
            findings.append(f"{title}: no two end far enough apart to be ranked.")
        else:
            when = (
                f"still changes at the last {name}, {points[-1]:g}"
                if start == points[-1]
                else f"has settled by {name} {start:g} of {points[-1]:g}"  # type: ignore[str-bytes-safe]
            )
            findings.append(f"{title}: the ranking {when}. At the end it is {', '.join(last['component'])}.")
        # Early epochs change most, so they are shown more densely.
        picked = points.gather(np.geomspace(1, len(points), _POINTS_SHOWN).round().astype(int) - 1)
        rows = rows.filter(pl.col("fidelity").is_in([*picked, start]))
        wide = rows.pivot("component", index="fidelity", values="ec").sort("fidelity")
        blocks.append(
            f"{title}\n{as_text(wide.select(pl.col('fidelity').alias(f'at {name}'), *last['component']), 3)}"
        )
    legend = [
        ec_legend(table),
        f"A run that ended earlier counts at its last {name}. --format csv has every {name}.",
    ]
    if figures["dataset"].n_unique() > 1:
        legend.insert(
            0, "Figures are means over the datasets; a ranking has settled once it has in all of them."
        )
    final = figures.filter(pl.col("fidelity") == pl.max("fidelity").over("dataset"))
    return _page(wording.failed_sentences(final) or findings[:_FINDINGS_SHOWN], blocks, legend)


def _named(means: pl.DataFrame) -> pl.DataFrame:
    """With each row's `component`, which names the step too where the short name would stand for two."""
    names = pl.Series([wording.component_name(row) for row in means.to_dicts()], dtype=pl.String)
    component = pl.col("component")
    return means.with_columns(component=names).with_columns(
        component=pl.when(pl.col("step").n_unique().over("level", "path", "component") > 1)
        .then(pl.format("{}: {}", "step", component))
        .otherwise(component)
    )


def _rankings(table: Table, means: pl.DataFrame) -> list[tuple[str, pl.DataFrame]]:
    """The rows of the steps, and of each path's hyperparameters (or algorithms, if only they were asked for)."""
    levels = ["step", "hyperparameter" if "hyperparameter" in means["level"] else "algorithm"]
    groups = means.filter(pl.col("level").is_in(levels)).group_by("level", "path", maintain_order=True)
    return [
        (
            f"{str(level).capitalize()}s on {path}" if path else f"{wording.terms(table)[0].capitalize()}s",
            rows,
        )
        for (level, path), rows in groups
    ]


def _page(findings: list[str], blocks: list[str], legend: list[str]) -> str:
    if len(blocks) > _BLOCKS_SHOWN:
        legend = [f"{_BLOCKS_SHOWN} of {len(blocks):,} lists are shown. Narrow them with --path.", *legend]
    return "\n\n".join(["\n".join(findings), *blocks[:_BLOCKS_SHOWN], "\n".join(legend)])
