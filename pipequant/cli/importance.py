"""`importance`."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

import pipequant as pq
from pipequant.cli.options import Commands, add_options, add_table, assignment, command, keywords, opened
from pipequant.cli.output import as_text, emit

if TYPE_CHECKING:
    import polars as pl

    from pipequant.table.table import Table

_SETS_SHOWN = 8
_LEGEND = {
    "variance": "variance: the part of the spread in {metric!r} due to a component alone, or to an interaction.",
    "ec": "ec: how much worse {metric!r} gets if you choose a component, or a set, at random and tune the rest.",
    "shapley": "shapley: a fair part of what choosing everything at random costs. The parts add up to it.",
}


def register(commands: Commands) -> None:
    summary = "divide the gain from tuning among the components (Shapley values, fANOVA, ablation)"
    parser = command(commands, "importance", summary, _run)
    add_table(parser)
    add, measures = parser.add_argument, ("variance", "joint_ec", "shapley", "ablation")
    add("--measure", action="append", choices=measures, help="only this measure (repeatable)")
    text = "show what it costs to leave these steps or hyperparameters untuned together (repeatable)"
    add("--joint", action="append", metavar="COMPONENT", help=text)
    text = (
        "where the ablation starts, as in learner=svm or svm.C=1 (repeatable; default: the naive algorithms)"
    )
    add("--baseline", action="append", type=assignment, default=[], metavar="NAME=VALUE", help=text)
    add_options(parser, "where", "format", path="compare this path's hyperparameters (default: the steps)")


def _run(args: argparse.Namespace) -> None:
    table = opened(args)
    rows = pq.importance(table, baseline=dict(args.baseline), **keywords(args, "path", "measure", "joint"))
    emit(rows, args.format, lambda: _text(table, rows))


def _text(table: Table, rows: pl.DataFrame) -> str:
    import polars as pl

    from pipequant.analysis.attribution.names import SEPARATOR
    from pipequant.analysis.wording import terms
    from pipequant.space import short_name

    def short(names: str) -> str:
        return SEPARATOR.join(map(short_name, names.split(SEPARATOR)))

    names = {each: short(each) for each in rows["component"].drop_nulls().unique()}
    if len(set(names.values())) == len(names):
        rows = rows.with_columns(pl.col("component").replace(names))
    shares, datasets = rows.filter(pl.col("measure") != "ablation"), rows["dataset"].n_unique()
    sets = _side_by_side(shares)
    single, several = sets.filter(size=1), sets.filter(pl.col("size").ne_missing(1))
    pairs = several.filter(size=2)
    several = pl.concat([pairs.head(_SETS_SHOWN), several.filter(pl.col("size").ne_missing(2))])
    whole = (pl.col("size") == len(single)) & (pl.col("size") > 2)
    several = several.with_columns(component=pl.when(whole).then(pl.lit("(all)")).otherwise("component"))
    cut = f" ({_SETS_SHOWN} of {len(pairs)} pairs)" if len(pairs) > _SETS_SHOWN else ""
    blocks = [
        "\n".join(_headline(single)),
        _listing("Hyperparameters" if rows["path"][0] else f"{terms(table)[0].capitalize()}s", single),
        _listing(f"Together{cut}", several),
        _ablation(rows.filter(measure="ablation"), table.metric, datasets),
    ]
    footer = [f"Figures are means over {datasets:,} datasets."] if datasets > 1 else []
    footer += _gaps(shares, datasets)
    if not rows["path"][0] and len(table.configuration_columns) > len(table.steps):
        footer.append("Add --path to compare the hyperparameters of one path.")
    footer += [line.format(metric=table.metric) for name, line in _LEGEND.items() if sets[name].count()]
    return "\n\n".join(filter(None, [*blocks, "\n".join(footer)]))


def _side_by_side(shares: pl.DataFrame) -> pl.DataFrame:
    """One row per set of components, with each measure's mean over datasets, the weightiest first."""
    import polars as pl

    def mean(measure: str, column: str) -> pl.Expr:
        return pl.col(column).filter(pl.col("measure") == measure).mean()

    sets = shares.group_by("component", "size", maintain_order=True).agg(
        variance=mean("variance", "share"),
        ec=mean("joint_ec", "value"),
        shapley=mean("shapley", "value"),
        share=mean("shapley", "share"),
    )
    return sets.filter(pl.any_horizontal(pl.col(_LEGEND).is_not_null())).sort(
        "shapley", "variance", "ec", descending=True, nulls_last=True, maintain_order=True
    )


def _headline(single: pl.DataFrame) -> list[str]:
    sentences = []
    for column, whole in (("share", "of what tuning gains"), ("variance", "of the variance")):
        for row in (
            single.drop_nulls(column).sort(column, descending=True, maintain_order=True).head(1).to_dicts()
        ):
            sentences.append(f"The largest part {whole} is that of {row['component']}: {row[column]:.0%}.")
    return sentences


def _listing(title: str, rows: pl.DataFrame) -> str:
    import polars as pl

    if rows.is_empty():
        return ""
    shown = rows.drop("size", strict=False).with_columns(
        pl.col("component").fill_null("(interactions of three or more)")
    )
    for name in {"variance", "share"}.intersection(shown.columns):
        shown = shown.with_columns(
            pl.Series(name, [None if each is None else f"{each:.1%}" for each in rows[name]])
        )
    return f"{title}\n{as_text(shown.select(each for each in shown if each.count()), 3)}"


def _ablation(moves: pl.DataFrame, metric: str, datasets: int) -> str:
    import polars as pl

    if moves.is_empty():
        return ""
    start, made = moves.row(0, named=True), moves.filter(pl.col("size") > 0)
    if datasets > 1:
        gains = made.group_by("component", maintain_order=True).agg(
            gain=pl.col("value").sum() / moves["dataset"].n_unique()
        )
        return _listing(
            "From the baseline to the best", gains.sort("gain", descending=True, maintain_order=True)
        )
    title = f"{start['after']}, with {metric} {start['score']:.4g}"
    listed = made.select("component", "before", "after", "score", gain="value", share="share")
    return _listing(f"From the baseline {title}", listed) or f"The baseline is the best already: {title}."


def _gaps(shares: pl.DataFrame, datasets: int) -> list[str]:
    """What an incomplete table lacks, and what that means for each measure."""
    lacking = shares.filter(shares["coverage"] < 1)
    if lacking.is_empty():
        return []
    where = f" in {lacking['dataset'].n_unique():,} of {datasets:,} datasets" if datasets > 1 else ""
    sentences = [
        f"The table is incomplete{where}, so ec and shapley rest on the combinations that have an error."
    ]
    for row in lacking.drop_nulls("reason").head(1).to_dicts():
        example = f"in {row['dataset']}, " if datasets > 1 else ""
        sentences.append(
            f"Variance shares need them all, and {example}{row['reason']}. "
            "Complete the grid, or keep a complete part with --where."
        )
    return sentences
