"""Puts figures into plain sentences, for the command line and the report."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import polars as pl

from pipequant.analysis.frames import COMPONENT
from pipequant.analysis.verdicts import MATTERS, MOST_FAILED, NEGLIGIBLE, NO_EFFECT, WITHIN_NOISE, main_figure
from pipequant.table.database import quoted
from pipequant.table.metadata import Imported
from pipequant.table.table import Table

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


def terms(table: Table) -> tuple[str, str]:
    """The words for a step and an algorithm. An imported experiment has factors and levels."""
    imported = isinstance(table.metadata.origin, Imported)
    return (
        ("factor", "level")
        if imported and table.configuration_columns == table.steps
        else ("step", "algorithm")
    )


def averaged(figures: pl.DataFrame) -> pl.DataFrame:
    """One row per component (and searcher, slice or fidelity), with the means over datasets and runs."""
    keys = [name for name in ("searcher", "slice", "fidelity", *COMPONENT) if name in figures.columns]
    if not figures.select(keys).is_duplicated().any():
        return figures
    verdicts = pl.col("^verdict$").drop_nulls()
    return figures.group_by(keys, maintain_order=True).agg(
        pl.col(pl.Float64).exclude(keys).mean(),
        pl.col("^(configurations|failed|tested|passed|examples)$").sum(),
        pl.col("^(outside_model|differs)$").any(),
        pl.when(verdicts.n_unique() == 1).then(verdicts.first()),
        pl.when(pl.col("reason").is_not_null().all()).then(pl.col("reason").first()).alias("reason"),
    )


def passes_floor(figures: pl.DataFrame) -> pl.Expr:
    """Whether each row's EC is more than noise, and of use; NULL where there is no verdict."""
    return pl.col("verdict") == MATTERS if "verdict" in figures.columns else pl.lit(None, pl.Boolean)


def judged(figures: pl.DataFrame) -> pl.DataFrame:
    """`averaged`, with a `verdict` and in how many datasets a component was `tested` and `passed`."""
    if "verdict" not in figures.columns:
        figures = figures.with_columns(verdict=pl.lit(None, pl.String))
    passes = passes_floor(figures)
    counted = figures.with_columns(
        tested=passes.is_not_null().cast(pl.Int64), passed=passes.cast(pl.Int64).fill_null(0)
    )
    counts = (pl.col("tested") > 1) & ~pl.col("verdict").fill_null("").is_in([NO_EFFECT, NEGLIGIBLE])
    return averaged(counted).with_columns(
        verdict=pl.when(counts)
        .then(pl.format("matters in {} of {}", "passed", "tested"))
        .otherwise("verdict")
    )


def ranking_sentences(figures: pl.DataFrame) -> list[str]:
    """The components in order of EC, which of them matter, and whether the order is settled.

    They are the steps, or else those of the one path that `figures` (of `ec` or `propagation`) covers.
    """
    figures = figures.rename({f"delta_e1{end}": f"ec{end}" for end in ("", "_low", "_high")}, strict=False)
    if failed := failed_sentences(figures):
        return failed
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
            tested = ranked.filter(pl.col("verdict") != NO_EFFECT).to_dicts()
            sentences += [*_noise_sentences(tested), *_order_sentences(tested)]
    return sentences


def _noise_sentences(ranked: list[dict[str, Any]]) -> list[str]:
    if any(row["tested"] > 1 for row in ranked):
        counts = [f"{component_name(row)} in {row['passed']} of {row['tested']}" for row in ranked]
        return [f"Above the noise floor: {listed(counts)} datasets. Noise alone passes it in one of twenty."]
    real, small, unclear = (
        [component_name(row) for row in ranked if row["verdict"] == verdict]
        for verdict in (MATTERS, NEGLIGIBLE, WITHIN_NOISE)
    )
    parts = [f"{listed(real)} {'matter' if len(real) > 1 else 'matters'}"] if real else []
    parts += [f"the effect of {listed(small)} is too small to be of use"] if small else []
    parts += [f"{listed(unclear)} can't be told from noise"] if unclear else []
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
    after = f" after {listed(names[:settled])}" if settled else ""
    return [f"The ranking is not settled{after}: the intervals of {listed(rivals[settled:])} overlap."]


def listed(names: list[str], most: int = _RANKS_NAMED) -> str:
    """`a, b and c`, cut short if there are many."""
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most} more"]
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


def _failures(figures: pl.DataFrame) -> tuple[int, int]:
    """The configurations without an error, and all, in the widest pools of `figures`; of slices, in the worst."""
    pools = figures.filter(pl.col("level") == ("step" if "step" in figures["level"] else pl.first("level")))
    keys = [name for name in ("dataset", "searcher", "run", "path") if name in figures.columns]
    pools = pools.sort("failed").unique(keys, keep="last")
    return int(pools["failed"].sum()), int(pools["failed"].sum()) + int(pools["configurations"].sum())


def failed_sentences(figures: pl.DataFrame) -> list[str]:
    """That many configurations have no error, if so."""
    failed, total = _failures(figures)
    if failed <= MOST_FAILED * total:
        return []
    return [
        f"{failed:,} of {total:,} configurations have no error: they failed, or lack too many scores. "
        "The figures rest on the others, which may not be typical, so there is no verdict."
    ]


def scope_sentences(figures: pl.DataFrame) -> list[str]:
    """What was averaged, and what the figures leave out."""
    sentences = []
    counts = [
        (figures[name].n_unique(), f"{name}s") for name in ("dataset", "run") if name in figures.columns
    ]
    if over := [f"{count:,} {noun}" for count, noun in counts if count > 1]:
        sentences.append(f"Figures are means over {' and '.join(over)}.")
    failed, total = _failures(figures)
    if failed:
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
            "Without scores that vary over folds the noise is unknown, so any of these figures may be chance."
        )
    return sentences


def fidelity_sentences(table: Table) -> list[str]:
    """At which fidelity the configurations count, if the table has one."""
    if not (name := table.fidelity):
        return []
    low, high = table.query(f"SELECT min({quoted(name)}), max({quoted(name)}) FROM {table.scores}").row(0)
    span = "none" if low is None else f"{low:g}" if low == high else f"{low:g} to {high:g}"
    if table.at is None:
        return [
            f"Each configuration counts at its last {name} ({span}). --at picks another, and --curve shows all."
        ]
    return [f"Each configuration counts at its last {name} up to {table.at:g} ({span})."]


def has_one_path(figures: pl.DataFrame) -> bool:
    """Whether no step has several algorithms to choose from."""
    steps = figures.filter(level="step")
    return bool(
        (steps["choices"] <= 1 if "choices" in steps.columns else steps[main_figure(steps)] == 0).all()
    )


def _by_searcher(figures: pl.DataFrame) -> list[tuple[str, pl.DataFrame]]:
    if "searcher" not in figures.columns:
        return [("", figures)]
    return [(f" ({name})", rows) for (name,), rows in figures.group_by("searcher", maintain_order=True)]


def _headline_levels(figures: pl.DataFrame, figure: str) -> list[tuple[str, pl.DataFrame]]:
    """The levels worth a sentence, each sorted by `figure`. With one path there is no algorithm to choose."""
    known = figures.drop_nulls(figure).sort(figure, descending=True, maintain_order=True)
    levels = {level: known.filter(level=level) for level in ("step", "algorithm", "hyperparameter")}
    if figures["path"].drop_nulls().n_unique() != 1 or not has_one_path(figures):
        wanted = ["step"]
    else:
        wanted = (
            ["algorithm", "hyperparameter"]
            if len(levels["algorithm"]) > 1
            else ["hyperparameter", "algorithm"][: 1 + levels["hyperparameter"].is_empty()]
        )
    return [(level, levels[level]) for level in wanted if len(levels[level])]
