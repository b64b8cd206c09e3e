"""The text format of `estimate`."""

from __future__ import annotations

import polars as pl

from pipequant.analysis import wording
from pipequant.cli.output import as_text

_SHOWN = ("ec", "ec_low", "ec_high", "ec_seen")
_SPLIT = ("e_direct", "e_propagation", "e_propagation_low", "e_propagation_high", "gamma")


def estimate_text(figures: pl.DataFrame) -> str:
    means, split = wording.averaged(figures), "gamma" in figures.columns
    if means["level"][0] == "step":
        means = means.sort("ec", descending=True, nulls_last=True, maintain_order=True)
    remark = pl.col("reason")
    if split:
        remark = remark.fill_null(pl.when("outside_model").then(pl.lit("outside the model")))
    names = [
        "  " * (row["level"] == "hyperparameter") + wording.component_name(row) for row in means.to_dicts()
    ]
    shown = means.select(pl.Series("component", names), *_SHOWN, *(_SPLIT if split else ()), note=remark)
    shown = shown.select(column for column in shown if column.name == "ec" or column.count())
    datasets = figures.unique("dataset")
    scope = f"{datasets['evaluations'].sum():,} evaluations"
    if (tried := datasets["configurations"].sum()) > datasets["evaluations"].sum():
        scope = f"{tried:,} configurations, for the cost of {scope}"
    if siblings := datasets["siblings"].sum():
        scope += f" and {siblings:,} more configurations that their fits served"
    if len(datasets) > 1:
        scope += f" on {len(datasets):,} datasets, with figures and bounds averaged over them"
    if failed := figures.group_by("dataset").agg(pl.col("failed").max())["failed"].sum():
        scope += f"; {failed:,} regular configurations gave no error"
    return "\n".join(
        [
            f"Estimated from {scope}.",
            *_leader(means),
            "",
            as_text(shown, 3),
            "",
            "ec is what the full grid would give, with a 95% interval; ec_seen uses the evaluations alone.",
            "The interval allows for what was not evaluated, not for the noise between folds (see `pipequant ec`).",
        ]
    )


def _leader(means: pl.DataFrame) -> list[str]:
    """Which component of the top level has the largest EC, and whether the intervals settle that."""
    top = means.filter(level=means["level"][0])
    if len(top) == 1:
        top = means.filter(level="hyperparameter")
    ranked = top.drop_nulls(["ec", "ec_low"]).sort("ec", descending=True, maintain_order=True).to_dicts()
    if len(ranked) < 2 or ranked[0]["ec"] == ranked[-1]["ec"]:
        return []
    first, *others = ranked
    rivals = [wording.component_name(row) for row in others if row["ec_high"] > first["ec_low"]]
    doubt = f"; more evaluations might put {' or '.join(rivals)} ahead" if rivals else ""
    return [f"The {first['level']} that contributes most is {wording.component_name(first)}{doubt}."]
