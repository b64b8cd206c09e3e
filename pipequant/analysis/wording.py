"""Puts figures into plain sentences, for the command line and the report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

import polars as pl

from pipequant.analysis.contribution import COMPONENT
from pipequant.analysis.overview import best_configurations, paths_of
from pipequant.space import describe
from pipequant.table.table import Table

_DATASETS_NAMED = 6
_RANKS_NAMED = 8
_ROUNDING = 1e-9  # an EC must pass its floor by this share, or a tie could be won in the last digit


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
        pl.col("^(configurations|failed|tested|passed)$").sum(),
        pl.col("^outside_model$").any(),
        pl.when(pl.col("reason").is_not_null().all()).then(pl.col("reason").first()).alias("reason"),
    )


def _ec_and_floor(figures: pl.DataFrame) -> tuple[pl.Expr, pl.Expr]:
    floor = pl.col("noise_floor") if "noise_floor" in figures.columns else pl.lit(None, pl.Float64)
    return pl.col("ec" if "ec" in figures.columns else "delta_e1"), floor


def passes_floor(figures: pl.DataFrame) -> pl.Expr:
    """Whether each row's EC is more than noise; NULL where the noise is unknown."""
    ec, floor = _ec_and_floor(figures)
    return ec > floor * (1 + _ROUNDING)


def judged(figures: pl.DataFrame) -> pl.DataFrame:
    """`averaged`, with a `verdict` and in how many datasets a component was `tested` and `passed` its floor."""
    (ec, floor), passes = _ec_and_floor(figures), passes_floor(figures)
    counted = figures.with_columns(
        tested=passes.is_not_null().cast(pl.Int64), passed=passes.cast(pl.Int64).fill_null(0)
    )
    return averaged(counted).with_columns(
        verdict=pl.when(pl.col("tested") == 0)
        .then(None)
        .when(ec == floor)
        .then(pl.lit("no effect"))
        .when(pl.col("tested") > 1)
        .then(pl.format("matters in {} of {}", "passed", "tested"))
        .when(pl.col("passed") == 1)
        .then(pl.lit("matters"))
        .otherwise(pl.lit("within noise"))
    )


def best_sentences(table: Table, path: str | None = None) -> list[str]:
    """The best configuration (of `path`) in each dataset or, of many datasets, the path that wins most often."""
    if table.metadata.is_runs:
        return []
    best = best_configurations(table, path)
    if len(best) > _DATASETS_NAMED:
        winner, wins = Counter(sorted(paths_of(table, best))).most_common(1)[0]
        return [] if path else [f"Best path most often: {winner}, on {wins} of {len(best)} datasets."]
    sign, scope = -1 if table.maximize else 1, " of the path" if path else ""
    return [
        f"Best configuration{scope}{' on ' + str(row['dataset']) if len(best) > 1 else ''}: "
        f"{describe(table.steps, row)}, with {table.metric} {sign * row['error']:.4g}."
        for row in best.iter_rows(named=True)
    ]


def ranking_sentences(figures: pl.DataFrame) -> list[str]:
    """The components in order of EC, which of them matter, and whether the order is settled.

    They are the steps, or else those of the one path that `figures` (of `ec` or `propagation`) covers.
    """
    figures = figures.rename({f"delta_e1{end}": f"ec{end}" for end in ("", "_low", "_high")}, strict=False)
    sentences = []
    for searcher, rows in _by_searcher(judged(figures)):
        for level, ranked in _headline_levels(rows, "ec"):
            named = [
                f"{component_name(row)} ({row['ec']:.3g})" for row in ranked.head(_RANKS_NAMED).to_dicts()
            ]
            more = f" and {len(ranked) - _RANKS_NAMED} more" if len(ranked) > _RANKS_NAMED else ""
            sentences.append(
                f"{level.capitalize()}s by error contribution{searcher}: {', '.join(named)}{more}."
            )
            tested = ranked.filter(pl.col("verdict") != "no effect").to_dicts()
            sentences += [*_noise_sentences(tested), *_order_sentences(tested)]
    return sentences


def _noise_sentences(ranked: list[dict[str, Any]]) -> list[str]:
    if any(row["tested"] > 1 for row in ranked):
        counts = [f"{component_name(row)} in {row['passed']} of {row['tested']}" for row in ranked]
        return [f"Above the noise floor: {_listed(counts)} datasets. Noise alone passes it in one of twenty."]
    real, unclear = ([component_name(row) for row in ranked if row["passed"] == passed] for passed in (1, 0))
    parts = [f"{_listed(real)} {'matter' if len(real) > 1 else 'matters'}"] if real else []
    parts += [f"{_listed(unclear)} can't be told from noise"] if unclear else []
    return [f"Against the noise between folds, {'; '.join(parts)}."] if parts else []


def _order_sentences(ranked: list[dict[str, Any]]) -> list[str]:
    """A place is settled if its interval lies wholly above those of all that follow."""
    if len(ranked) < 2:
        return []
    settled = next(
        at
        for at, row in enumerate(ranked)
        if at == len(ranked) - 1 or any(row["ec_low"] <= later["ec_high"] for later in ranked[at + 1 :])
    )
    if settled == len(ranked) - 1:
        return ["The ranking is settled: no two intervals overlap."]
    names = [component_name(row) for row in ranked]
    rivals = [
        name for name, row in zip(names, ranked, strict=True) if row["ec_high"] >= ranked[settled]["ec_low"]
    ]
    after = f" after {_listed(names[:settled])}" if settled else ""
    return [f"The ranking is not settled{after}: the intervals of {_listed(rivals[settled:])} overlap."]


def _listed(names: list[str]) -> str:
    if len(names) > _RANKS_NAMED:
        names = [*names[:_RANKS_NAMED], f"{len(names) - _RANKS_NAMED} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def propagation_sentences(figures: pl.DataFrame) -> list[str]:
    """How the EC of the largest component divides into direct and propagated error."""
    sentences = []
    for searcher, rows in _by_searcher(averaged(figures)):
        for level, ranked in _headline_levels(rows, "delta_e1")[:1]:
            row = ranked.row(0, named=True)
            start = f"The {level} that contributes most{searcher} is {component_name(row)} ({row['delta_e1']:.3g})"
            if row["gamma"] is None:
                sentences.append(f"{start}; it can't be split, as {row['reason']}.")
            elif row["gamma"] == 0 and row["delta_e3"] in (0, None):  # only the last step can have both
                sentences.append(f"{start}; nothing follows it, so all of that is direct.")
                sentences += [
                    f"The most is propagated from {component_name(other)}: {other['e_propagation']:.3g} of its "
                    f"{other['delta_e1']:.3g} (gamma {other['gamma']:.3g})."
                    for other in ranked.filter(pl.col("e_propagation") > 0, ~pl.col("outside_model"))
                    .top_k(1, by="e_propagation")
                    .to_dicts()
                ]
            else:
                sentences.append(
                    f"{start}: {row['e_direct']:.3g} is direct and {row['e_propagation']:.3g} is propagated "
                    f"(gamma {row['gamma']:.3g}{', outside the model' if row['outside_model'] else ''})."
                )
                sentences += _split_sentences(row)
    return sentences


def _split_sentences(row: Mapping[str, Any]) -> list[str]:
    if row.get("gamma_low") is None or row["gamma_low"] == row["gamma_high"]:
        return []
    if row["delta_e3_low"] <= 0 <= row["delta_e3_high"]:
        return ["The split is not settled: delta_e3, which it divides by, can't be told from 0."]
    low, high = row["e_propagation_low"], row["e_propagation_high"]
    doubt = ", so it can't be told from 0" if low <= 0 <= high else ""
    return [f"The propagated part lies between {low:.3g} and {high:.3g} (95% interval){doubt}."]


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
    if (
        "noise_floor" in figures.columns
        and "run" not in figures.columns
        and figures["noise_floor"].is_null().all()
    ):
        sentences.append(
            "Without two or more folds the noise is unknown, so any of these figures may be chance."
        )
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
