"""Puts figures into plain sentences, for the command line and the report."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import polars as pl

from pipequant.analysis.contribution import COMPONENT
from pipequant.analysis.overview import best_configurations
from pipequant.space import describe
from pipequant.table.table import Table

_DATASETS_NAMED = 6
_RANKS_NAMED = 8


def component_name(row: Mapping[str, Any]) -> str:
    """`learner`, `svm` or `svm.C`, by the row's level."""
    if row["level"] == "step":
        return str(row["step"])
    return (
        f"{row['algorithm']}.{row['hyperparameter']}"
        if row["level"] == "hyperparameter"
        else str(row["algorithm"])
    )


def averaged(figures: pl.DataFrame) -> pl.DataFrame:
    """One row per component (and searcher): each figure's mean over datasets and runs, as in the paper."""
    keys = [name for name in ("searcher", *COMPONENT) if name in figures.columns]
    if not figures.select(keys).is_duplicated().any():
        return figures
    return figures.group_by(keys, maintain_order=True).agg(
        pl.col(pl.Float64).mean(),
        pl.col("^(configurations|failed)$").sum(),
        pl.col("^outside_model$").any(),
        pl.when(pl.col("reason").is_not_null().all()).then(pl.col("reason").first()).alias("reason"),
    )


def best_sentences(table: Table) -> list[str]:
    """The best configuration of each dataset or, of many datasets, the path that wins most often."""
    if table.metadata.kind == "runs":
        return []
    best = best_configurations(table)
    if len(best) > _DATASETS_NAMED:
        path, wins = (
            best.select(path=pl.concat_str(table.steps, separator="/"))["path"]
            .sort()
            .value_counts(sort=True)
            .row(0)
        )
        return [f"Best path most often: {path}, on {wins} of {len(best)} datasets."]
    sign = -1 if table.maximize else 1
    return [
        f"Best configuration{' on ' + str(row['dataset']) if len(best) > 1 else ''}: "
        f"{describe(table.steps, row)}, with {table.metric} {sign * row['error']:.4g}."
        for row in best.iter_rows(named=True)
    ]


def ranking_sentences(figures: pl.DataFrame) -> list[str]:
    """The components in order of EC: the steps, or else those of the one path that `figures` covers."""
    sentences = []
    for searcher, rows in _by_searcher(averaged(figures)):
        for level, ranked in _headline_levels(rows, "ec"):
            named = [
                f"{component_name(row)} ({row['ec']:.3g})" for row in ranked.head(_RANKS_NAMED).to_dicts()
            ]
            more = f" and {len(ranked) - _RANKS_NAMED} more" if len(ranked) > _RANKS_NAMED else ""
            sentences.append(
                f"{level.capitalize()}s by error contribution{searcher}: {', '.join(named)}{more}."
            )
    return sentences


def propagation_sentences(figures: pl.DataFrame) -> list[str]:
    """How the EC of the largest component divides into direct and propagated error."""
    sentences = []
    for searcher, rows in _by_searcher(averaged(figures)):
        for level, ranked in _headline_levels(rows, "delta_e1")[:1]:
            row = ranked.row(0, named=True)
            start = f"The {level} that contributes most{searcher} is {component_name(row)} ({row['delta_e1']:.3g})"
            if row["gamma"] is None:
                sentences.append(f"{start}; it can't be split, as {row['reason']}.")
            else:
                sentences.append(
                    f"{start}: {row['e_direct']:.3g} is direct and {row['e_propagation']:.3g} is propagated "
                    f"(gamma {row['gamma']:.3g}{', outside the model' if row['outside_model'] else ''})."
                )
    return sentences


def scope_sentences(figures: pl.DataFrame) -> list[str]:
    """What was averaged, and what the figures leave out."""
    sentences = []
    counts = [
        (figures[name].n_unique(), f"{name}s") for name in ("dataset", "run") if name in figures.columns
    ]
    if over := [f"{count:,} {noun}" for count, noun in counts if count > 1]:
        sentences.append(f"Figures are means over {' and '.join(over)}.")
    pools = figures.filter(pl.col("level") == figures["level"][0])
    pools = pools.unique([name for name in ("dataset", "searcher", "run", "path") if name in figures.columns])
    if failed := int(pools["failed"].sum()):
        total = failed + int(pools["configurations"].sum())
        noun = "trials" if "run" in figures.columns else "regular configurations"
        sentences.append(f"{failed:,} of {total:,} {noun} failed or lack a fold, and take no part.")
    if (figures["coverage"] < 1).any():
        sentences.append("Where coverage is below 1, a figure rests only on the choices that were seen.")
    return sentences


def _by_searcher(figures: pl.DataFrame) -> list[tuple[str, pl.DataFrame]]:
    if "searcher" not in figures.columns:
        return [("", figures)]
    return [(f" ({name})", rows) for (name,), rows in figures.group_by("searcher", maintain_order=True)]


def _headline_levels(figures: pl.DataFrame, figure: str) -> list[tuple[str, pl.DataFrame]]:
    """The levels worth a sentence, each sorted by `figure`. With one path there is no algorithm to choose."""
    known = figures.drop_nulls(figure).sort(figure, descending=True, maintain_order=True)
    levels = {level: known.filter(level=level) for level in ("step", "algorithm", "hyperparameter")}
    if figures["path"].drop_nulls().n_unique() != 1:
        wanted = ["step"]
    else:
        wanted = (
            ["algorithm", "hyperparameter"]
            if len(levels["algorithm"]) > 1
            else ["hyperparameter", "algorithm"][: 1 + levels["hyperparameter"].is_empty()]
        )
    return [(level, levels[level]) for level in wanted if len(levels[level])]
