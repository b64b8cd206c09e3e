"""Puts EC and propagation into plain sentences, for the command line and the report."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from pipequant.analysis.frames import COMPONENT
from pipequant.analysis.verdicts import MATTERS, MOST_FAILED, NEGLIGIBLE, NO_EFFECT, WITHIN_NOISE
from pipequant.table.database import quoted
from pipequant.table.metadata import Imported
from pipequant.table.table import Table

_NAMED = 4
_ALIKE = 10
"""Datasets whose median errors are within this factor count as being on one scale."""
_LESSER = {WITHIN_NOISE: "can't be told from noise", NEGLIGIBLE: "is too small to be of use"}
_VERDICT = pl.coalesce("^verdict$", pl.lit(None, pl.String))  # also where intervals were skipped
_NO_COST = "No single choice costs anything once all else is tuned."
_TOO_FEW = "Too few choices have an error to say what matters. Complete the grid first."
_IN_METRIC_UNITS = r"^(ec(_.*)?|noise_floor|delta_e.*|e_(direct|propagation).*)$"
_SCALES = """
SELECT dataset, abs(median(error)) AS size, nullif(avg(error) - min(error), 0) AS spread
FROM query_table($errors) WHERE error IS NOT NULL GROUP BY dataset
"""


def component_name(row: Mapping[str, Any]) -> str:
    """`learner`, `svm` or `svm.C`, by the row's level."""
    if row["level"] == "hyperparameter":
        return f"{row['algorithm']}.{row['hyperparameter']}"
    return str(row[row["level"]])


def labelled(table: Table, figures: pl.DataFrame) -> pl.DataFrame:
    """With each component's `label`, which names the step too where two steps have an algorithm of one name."""
    uses = Counter(algorithm.name for step in table.space.regular().steps for algorithm in step.algorithms)
    components = figures.select(COMPONENT).unique()
    labels = [
        (f"{row['step']}: " if uses[row["algorithm"]] > 1 else "") + component_name(row)
        for row in components.iter_rows(named=True)
    ]
    named = components.with_columns(label=pl.Series(labels, dtype=pl.String))
    return figures.join(named, on=COMPONENT, nulls_equal=True, maintain_order="left")


def terms(table: Table) -> tuple[str, str]:
    """The words for a step and an algorithm. An imported experiment has factors and levels."""
    if isinstance(table.metadata.origin, Imported) and table.configuration_columns == table.steps:
        return "factor", "level"
    return "step", "algorithm"


def listed(names: Sequence[str], most: int = _NAMED) -> str:
    """`a, b and c`, cut short if there are many."""
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def spanned(value: float, low: float | None, high: float | None, form: str = "({:.3g} to {:.3g})") -> str:
    """`0.04 (0.03 to 0.06)`, or the value alone if it has no interval."""
    return f"{value:.3g}" + ("" if None in (low, high) or low == high else f" {form.format(low, high)}")


def command(table: Table, name: str, *arguments: str) -> str:
    """A command on this table, with the same dataset and metric."""
    words = ["pipequant", name, table.stored.name if table.files else "TABLE", *arguments]
    if len(table.datasets) == 1 and (table.options.get("dataset") or len(table.metadata.datasets) > 1):
        words += ["--dataset", table.datasets[0]]
    if table.metric != table.metadata.metric:
        words += ["--metric", table.metric]
    return shlex.join(words)


def common_unit(table: Table) -> tuple[pl.Expr, str]:
    """For rows with a `dataset`, what to divide a figure by before taking a mean; and a sentence, unless that is 1."""
    scales = table.query(_SCALES, errors=table.scored)
    if max(scales["size"], default=0) <= _ALIKE * min(scales["size"], default=0):
        return pl.lit(1.0), ""
    return pl.col("dataset").replace_strict(scales["dataset"], scales["spread"], default=None), (
        f"The datasets' {table.metric} differs in scale, so each counts in units of the distance from its best "
        "configuration to its average one."
    )


def on_one_scale(
    table: Table, figures: pl.DataFrame, columns: str = _IN_METRIC_UNITS
) -> tuple[pl.DataFrame, list[str]]:
    """Figures that may be averaged over the datasets, and what a reader must know about their mean."""
    if len(table.datasets) == 1:
        return figures, []
    unit, unlike = common_unit(table)
    means = f"Figures are means over {len(table.datasets):,} datasets. {unlike}".strip()
    return figures.with_columns(pl.col(columns) / unit), [means]


def averaged(figures: pl.DataFrame, *kept: str) -> pl.DataFrame:
    """One row per component (and searcher, slice, fidelity or `kept` column), with the means over the rest."""
    keys = [name for name in (*kept, "searcher", "slice", "fidelity", *COMPONENT) if name in figures.columns]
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


def judged(figures: pl.DataFrame) -> pl.DataFrame:
    """`averaged`, with a `verdict` and in how many datasets a component was `tested` and `passed`."""
    passes = (_VERDICT == MATTERS).cast(pl.Int64)
    figures = figures.with_columns(
        verdict=_VERDICT, tested=passes.is_not_null().cast(pl.Int64), passed=passes.fill_null(0)
    )
    counts = (pl.col("tested") > 1) & ~pl.col("verdict").fill_null("").is_in([NO_EFFECT, NEGLIGIBLE])
    tally = pl.format("matters in {} of {}", "passed", "tested")
    return averaged(figures).with_columns(verdict=pl.when(counts).then(tally).otherwise("verdict"))


def headline(figures: pl.DataFrame) -> pl.DataFrame:
    """The rows to speak of: the steps or, where there is just one path, its finest level."""
    steps = figures.filter(level="step")
    has_choice = steps.select(pl.col("^choices$") > 1, pl.col("^delta_e1$") > 0)
    if (len(steps) and all(column.any() for column in has_choice)) or figures[
        "path"
    ].drop_nulls().n_unique() != 1:
        return steps
    return figures.filter(level="hyperparameter" if "hyperparameter" in figures["level"] else "algorithm")


def ranking_sentences(figures: pl.DataFrame) -> list[str]:
    """Which of the `headline` components matter, from rows of `ec` or `propagation`."""
    as_ec = {"delta_e1": "ec", "delta_e1_low": "ec_low", "delta_e1_high": "ec_high"}
    figures = headline(figures).rename(as_ec, strict=False)
    sentences = []
    for searcher, rows in _by_searcher(figures.drop_nulls("ec")):
        found = _ranking_by_counts(rows) if rows["dataset"].n_unique() > 1 else _ranking(judged(rows))
        sentences += [searcher + sentence for sentence in found[:1]] + found[1:]
    return sentences


def _ranking(means: pl.DataFrame) -> list[str]:
    ranked = means.sort("ec", descending=True, maintain_order=True).to_dicts()
    sentences = _leading(ranked)
    for verdict, words in _LESSER.items():
        if names := [component_name(row) for row in ranked if row["verdict"] == verdict]:
            sentences.append(f"With all else tuned, the effect of {listed(names)} {words}.")
    return sentences or [_NO_COST if (means["coverage"] == 1).all() else _TOO_FEW]


def _leading(ranked: list[dict[str, Any]]) -> list[str]:
    """On the components whose EC is more than noise, as far as is known."""
    leading = [row for row in ranked if row["verdict"] in (MATTERS, None) and row["ec"] > 0]
    if not leading:
        return []
    first, *others = leading
    is_settled = first["verdict"] and all(first["ec_low"] > row["ec_high"] for row in others)
    claim = "matters most" if is_settled else "has the largest effect"
    sentences = [
        f"{component_name(first)} {claim if first is ranked[0] else 'matters'}: picking it at random, with all "
        f"else tuned, costs {first['ec']:.3g}."
    ]
    if names := [f"{component_name(row)} ({row['ec']:.3g})" for row in others]:
        doubt = "; the order may be chance" if first["verdict"] and not is_settled else ""
        sentences.append(f"Then {'come' if len(names) > 1 else 'comes'} {listed(names)}{doubt}.")
    return sentences


def _ranking_by_counts(figures: pl.DataFrame) -> list[str]:
    """Counts need no common scale."""
    rows, total = averaged(figures, "dataset"), figures["dataset"].n_unique()
    is_largest = (pl.col("ec") == pl.max("ec").over("dataset")) & (pl.col("ec") > 0)
    sentences = []
    starts = {"The largest effect is that of": is_largest, "Clear of the noise:": _VERDICT == MATTERS}
    for start, condition in starts.items():
        counts = rows.filter(condition).group_by(COMPONENT, maintain_order=True).len()
        counts = counts.sort("len", descending=True, maintain_order=True)
        if names := [f"{component_name(row)} on {row['len']:,}" for row in counts.to_dicts()]:
            sentences.append(f"{start} {listed([f'{names[0]} of {total:,} datasets', *names[1:]])}.")
    return sentences


def propagation_sentences(figures: pl.DataFrame) -> list[str]:
    """How the EC of the largest component divides into direct and propagated error."""
    sentences = []
    for searcher, rows in _by_searcher(headline(averaged(figures)).drop_nulls("delta_e1")):
        largest = rows.sort("delta_e1", descending=True, maintain_order=True).row(0, named=True)
        start = f"{searcher}The EC of {component_name(largest)} ({largest['delta_e1']:.3g})"
        if largest["gamma"] != 0 or largest["delta_e3"]:
            sentences.append(f"{start} {_split(largest)}.")
            continue
        sentences.append(f"{start} is all direct, as nothing follows it.")
        sentences += [
            f"The most is propagated from {component_name(row)}. Its EC ({row['delta_e1']:.3g}) {_split(row)}."
            for row in rows.filter(pl.col("e_propagation") > 0, outside_model=False)
            .top_k(1, by="e_propagation")
            .to_dicts()
        ]
    return sentences


def _split(row: Mapping[str, Any]) -> str:
    if row["gamma"] is None:
        return f"can't be split, as {row['reason']}"
    split = f"is {row['e_direct']:.3g} direct and {row['e_propagation']:.3g} propagated (gamma {row['gamma']:.3g})"
    if row["outside_model"]:
        return f"{split}, but that lies outside the model"
    if row.get("gamma_low") is None or row["gamma_low"] == row["gamma_high"]:
        return split
    if row["delta_e3_low"] <= 0 <= row["delta_e3_high"]:
        return f"{split}. The split is not settled: delta_e3, which it divides by, can't be told from 0"
    low, high = row["e_propagation_low"], row["e_propagation_high"]
    return f"{split}. The propagated part lies between {low:.3g} and {high:.3g} (95% interval)"


def _by_searcher(figures: pl.DataFrame) -> list[tuple[str, pl.DataFrame]]:
    if "searcher" not in figures.columns:
        return [("", figures)] if len(figures) else []
    return [(f"By {name}: ", rows) for (name,), rows in figures.group_by("searcher", maintain_order=True)]


def failed_sentences(figures: pl.DataFrame, *, many: bool = True) -> list[str]:
    """How many configurations have no error, if they are `many`, or else if they are few.

    They are counted in the widest pools of `figures`; of slices, in the worst.
    """
    pools = figures.filter(pl.col("level") == ("step" if "step" in figures["level"] else pl.first("level")))
    keys = [name for name in ("dataset", "searcher", "run", "path") if name in figures.columns]
    failed, scored = (
        pools.sort("failed").unique(keys, keep="last").select("failed", "configurations").sum().row(0)
    )
    if not failed or many != (failed > MOST_FAILED * (failed + scored)):
        return []
    noun = "trials" if "run" in keys else "configurations" if many else "regular configurations"
    return [
        f"{failed:,} of {failed + scored:,} {noun} have no error: they "
        "failed, or lack too many scores. The figures rest on the others"
        f"{', which may not be typical' if many else ''}. `pipequant info` lists the failures."
    ]


def scope_sentences(figures: pl.DataFrame) -> list[str]:
    """What the figures rest on, and what they leave out."""
    sentences = failed_sentences(figures, many=False)
    if "run" in figures.columns:
        sentences.append(f"Each searcher's figures are means over {figures['run'].n_unique():,} runs.")
    if (figures["coverage"] < 1).any():
        sentences.append("Where coverage is below 1, a figure rests only on the choices that were seen.")
    return sentences


def fidelity_sentences(table: Table) -> list[str]:
    """At which fidelity the configurations count, if the table has one."""
    if not (name := table.fidelity):
        return []
    low, high = table.query(f"SELECT min({quoted(name)}), max({quoted(name)}) FROM {table.scores}").row(0)
    span = "none" if low is None else f"{low:g}" if low == high else f"{low:g} to {high:g}"
    limit = "" if table.at is None else f" up to {table.at:g}"
    return [f"Each configuration counts at its last {name}{limit} ({span}). --at picks another."]
