"""A benchmark's findings in a few sentences."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Sequence

import polars as pl

from pipequant.studies.benchmarking.statistics import ALPHA
from pipequant.table.metadata import Runs

_QUESTIONS = {
    "hypervolume_regret": ("Finding the Pareto front", "hypervolume regret"),
    "regret": ("Finding the best configuration", "regret"),
    "ec_error": ("Estimating EC", "error"),
    "e_propagation_error": ("Estimating propagation", "error"),
}


def verdict(
    origins: Sequence[Runs], summary: pl.DataFrame, outcomes: pl.DataFrame, ranks: pl.DataFrame
) -> str:
    datasets = outcomes["dataset"].unique()
    where = f"each of {len(datasets):,} datasets" if len(datasets) > 1 else datasets[0]
    origin, one_path = origins[0], len({other.path for other in origins}) == 1
    what = f"HPO on {origin.path if one_path else 'one path per table'}" if origin.path else "CASH"
    lines = [f"{what}: {origin.runs:,} run{'s' * (origin.runs > 1)} per searcher on {where}."]
    for measure, (question, unit) in _QUESTIONS.items():
        if measure not in summary.columns or not summary[measure].count():
            continue
        ranked = ranks.filter(measure=measure).sort("mean_rank", maintain_order=True)
        answer = _across_datasets(ranked) if len(ranked) else _across_runs(summary, outcomes, measure, unit)
        lines.append(f"{question}: {answer}.")
    costs = ", ".join(map(_cost, summary.iter_rows(named=True)))
    lines.append(f"Cost, as a share of the grid's trials: {costs}.")
    return "\n".join(lines)


def _cost(row: Mapping[str, float | None]) -> str:
    shares = [f"{row[f'{name}_cost']:.1%} of its {name}" for name in ("time", "money") if row[f"{name}_cost"]]
    return f"{row['searcher']} {row['cost']:.1%}" + (f" ({', '.join(shares)})" if shares else "")


def _across_datasets(ranked: pl.DataFrame) -> str:
    first, *others = ranked.iter_rows(named=True)
    close = [
        row["searcher"]
        for row in others
        if first["p_value"] >= ALPHA or row["mean_rank"] - first["mean_rank"] <= first["critical_difference"]
    ]
    figures = ", ".join(f"{row['searcher']} {row['mean_rank']:.2f}" for row in (first, *others))
    return (
        f"{_lead(first['searcher'], close)} (mean ranks: {figures}; {first['test']} test p = "
        f"{first['p_value']:.2g}; critical difference {first['critical_difference']:.2f})"
    )


def _across_runs(summary: pl.DataFrame, outcomes: pl.DataFrame, measure: str, unit: str) -> str:
    means = summary.select("searcher", measure).drop_nulls().sort(measure, maintain_order=True).rows()
    figures = f"mean {unit}: " + ", ".join(f"{name} {mean:.3g}" for name, mean in means)
    if len(means) == 1:
        return figures
    if math.isclose(means[0][1], means[-1][1]):
        return f"a tie ({figures})"
    from scipy.stats import ttest_ind

    # Welch's test, with Bonferroni's correction. A single run has no spread, and so differs from nothing.
    runs = {name: outcomes.filter(searcher=name)[measure].drop_nulls().to_numpy() for name, _ in means}
    first = runs.pop(means[0][0])
    with warnings.catch_warnings(action="ignore"):  # of runs that all agree
        tests = {name: ttest_ind(first, own, equal_var=False) for name, own in runs.items()}
    close = [name for name, test in tests.items() if not test.pvalue * len(tests) < ALPHA]
    return f"{_lead(means[0][0], close)} ({figures})"


def _lead(first: str, close: list[str]) -> str:
    return (
        f"{first} leads, but these runs can't tell it from {', '.join(close)}"
        if close
        else f"{first} is best"
    )
