"""The text format of `importance`."""

import polars as pl

from pipequant.analysis import wording
from pipequant.analysis.importance import SEPARATOR
from pipequant.cli.output import page, titled, wrapped
from pipequant.space import short_name
from pipequant.table.table import Table

_PAIRS_SHOWN = 8
_HIGHER = "(interactions of three or more)"
_LEGEND = {
    "variance": "variance: the part of the spread in {metric!r} due to a component alone, or to an interaction.",
    "ec": "ec: how much worse {metric!r} gets if you choose a component, or a set, at random and tune the rest.",
    "shapley": "shapley: a fair part of what choosing everything at random costs. The parts add up to it.",
}


def importance_text(table: Table, rows: pl.DataFrame) -> str:
    rows, footer = wording.on_one_scale(table, rows, "value")
    names = {
        name: SEPARATOR.join(map(short_name, name.split(SEPARATOR))) for name in rows["component"] if name
    }
    if len(set(names.values())) == len(names):
        rows = rows.with_columns(pl.col("component").replace(names))
    sets = _side_by_side(rows.filter(pl.col("measure") != "ablation"))
    single, pairs = sets.filter(size=1), sets.filter(size=2)
    whole = pl.when(pl.col("size") == len(single)).then(pl.lit("(all)")).otherwise("component")
    larger = sets.filter(pl.col("size").fill_null(3) > 2).with_columns(component=whole.fill_null(_HIGHER))
    blocks = [
        "\n".join(
            f"The largest part of {whole} is that of {row['component']}: {row[column]:.0%}."
            for column, whole in (("share", "what tuning gains"), ("variance", "the variance"))
            for row in single.drop_nulls(column).top_k(1, by=column).to_dicts()
        ),
        _listing(
            "Hyperparameters" if rows["path"][0] else f"{wording.terms(table)[0].capitalize()}s", single
        ),
        _listing("Pairs", pairs, _PAIRS_SHOWN),
        _listing("Larger sets", larger),
        _ablation(rows.filter(measure="ablation"), table.metric),
    ]
    if len(incomplete := rows.filter(pl.col("coverage") < 1)):
        footer.append(
            "The table is incomplete, so the figures are approximate: they rest on what has an error."
        )
        footer += [
            f"Variance shares need 95% of the cells, and in {row['dataset']}, {row['reason']}. "
            "Complete the grid, or keep a complete part with --where."
            for row in incomplete.drop_nulls("reason").head(1).to_dicts()
        ]
    footer += [line.format(metric=table.metric) for name, line in _LEGEND.items() if sets[name].count()]
    return page(*blocks, wrapped(*footer))


def _side_by_side(shares: pl.DataFrame) -> pl.DataFrame:
    """One row per set of components, with each measure's mean over datasets, the weightiest first."""
    sets = shares.group_by("component", "size", maintain_order=True).agg(
        variance=pl.col("share").filter(measure="variance").mean(),
        ec=pl.col("value").filter(measure="joint_ec").mean(),
        shapley=pl.col("value").filter(measure="shapley").mean(),
        share=pl.col("share").filter(measure="shapley").mean(),
    )
    sets = sets.filter(pl.any_horizontal(pl.col(_LEGEND).is_not_null()))
    return sets.sort("shapley", "variance", "ec", descending=True, nulls_last=True, maintain_order=True)


def _listing(title: str, rows: pl.DataFrame, most: int | None = None) -> str:
    percents = pl.col("^(variance|share)$").map_elements("{:.1%}".format, pl.String)
    return titled(title, rows.drop("size", strict=False).with_columns(percents), most=most)


def _ablation(moves: pl.DataFrame, metric: str) -> str:
    made, datasets = moves.filter(pl.col("size") > 0), moves["dataset"].n_unique()
    if datasets != 1:
        gains = made.group_by("component", maintain_order=True).agg(gain=pl.sum("value") / datasets)
        return titled(
            "From the baseline to the best", gains.sort("gain", descending=True, maintain_order=True)
        )
    title = f"{moves['after'][0]}, with {metric} {moves['score'][0]:.4g}"
    listed = made.select("component", "before", "after", "score", gain="value", share="share")
    return _listing(f"From the baseline {title}", listed) or f"The baseline is the best already: {title}."
