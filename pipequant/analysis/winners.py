"""Sentences on the best configuration: its ties, how it stands to a trivial model, and naive algorithms that win."""

from __future__ import annotations

from collections import Counter
from statistics import fmean
from typing import Any

import polars as pl

from pipequant.analysis import wording
from pipequant.analysis.overview import best_configurations, paths_of, tuned_columns
from pipequant.space import describe, short_name
from pipequant.table.database import quoted
from pipequant.table.table import Table

_DATASETS_NAMED = 4
_TIES_NAMED = 3
_SCOPE = "FROM rows_on_path($errors, $path) WHERE dataset IS NOT DISTINCT FROM $dataset"
# Equal scores summed in another order differ in their last digits.
_TIES = f"SELECT * EXCLUDE (error) {_SCOPE} AND error <= $least + abs($least) * 1e-12 ORDER BY ALL"
_NAIVE_WINS = """
WITH _minima AS (
    SELECT dataset, position, layout_steps()[position] AS step, pool[position] <> '' AS naive, error
    FROM choice_minima($errors, steps_only := true)
)
SELECT dataset, step, min(error) FILTER (NOT naive) - min(error) FILTER (naive) AS margin
FROM _minima
GROUP BY dataset, position, step
HAVING margin > abs(min(error)) * 1e-12
ORDER BY dataset, position
"""


def best_sentences(table: Table, path: str | None = None) -> list[str]:
    """The best configuration (of `path`) in each dataset or, of many datasets, the path that wins most often."""
    if table.metadata.is_runs:
        return []
    best = best_configurations(table, path)
    if len(best) > _DATASETS_NAMED:
        winner, wins = Counter(sorted(paths_of(table, best))).most_common(1)[0]
        return [] if path else [f"The best path is most often {winner}: on {wins} of {len(best)} datasets."]
    sentences = []
    for row in best.iter_rows(named=True):
        scope = (" of the path" if path else "") + (f" on {row['dataset']}" if len(best) > 1 else "")
        sentences.append(
            f"The best{scope} is {_described(table, row)}, with {table.metric} {_score(table, row['error'])}; "
            f"{_yardstick(table, row['dataset'], path)}."
        )
        sentences += [*(_mistakes(table, row) if len(best) == 1 else []), *_ties(table, row, path)]
    return sentences


def _described(table: Table, row: dict[str, Any]) -> str:
    if wording.terms(table)[0] == "factor":
        return ", ".join(f"{step}={row[step]}" for step in table.steps)
    return describe(table.steps, row)


def _score(table: Table, error: float) -> str:
    return f"{(-error if table.maximize else error) + 0.0:.4g}"


def _yardstick(table: Table, dataset: str, path: str | None) -> str:
    if (trivial := table.metadata.facts(dataset).constant.get(table.metric)) is not None:
        return f"a trivial model that ignores its input has {trivial:.4g}"
    median = table.query(f"SELECT median(error) {_SCOPE}", errors=table.scored, dataset=dataset, path=path)
    return f"the median of all that were tried is {_score(table, median.item())}"


def _mistakes(table: Table, row: dict[str, Any]) -> list[str]:
    """A loss means little to most readers, and a share of wrong answers a lot."""
    trivial = table.metadata.facts(row["dataset"]).constant.get("misclassification")
    if trivial is None or table.metric == "misclassification" or "misclassification" not in table.columns:
        return []
    keys = ["dataset", *table.configuration_columns]
    same = " AND ".join(f"{quoted(name)} IS NOT DISTINCT FROM $_{at}" for at, name in enumerate(keys))
    values = {f"_{at}": row[name] for at, name in enumerate(keys)}
    share = table.query(f"SELECT avg(misclassification) FROM {table.scores} WHERE {same}", **values).item()
    return (
        []
        if share is None
        else [f"It mislabels {share:.1%} of the examples, the trivial model {trivial:.1%}."]
    )


def _ties(table: Table, row: dict[str, Any], path: str | None) -> list[str]:
    tied = table.query(_TIES, errors=table.scored, dataset=row["dataset"], path=path, least=row["error"])
    if len(tied) < 2:
        return []
    changes = [
        ", ".join(
            f"{short_name(name)}={value}"
            for name, value in each.items()
            if value != row[name]
            and (value is not None or name in tuned_columns(table, [each[step] for step in table.steps]))
        )
        for each in tied.head(_TIES_NAMED + 1).to_dicts()
    ]
    changes = list(filter(None, changes))[:_TIES_NAMED]
    more = f"; and {len(tied) - 1 - len(changes):,} more" if len(tied) - 1 > len(changes) else ""
    return [f"Tied for best: the same with {'; with '.join(changes)}{more}."]


def no_better_than_trivial(table: Table) -> bool:
    """Whether a model that ignores its input does as well as the best, in every dataset."""
    sign = table.sign
    least = table.query(
        f"SELECT dataset, min(error) FROM {table.scored} WHERE error IS NOT NULL GROUP BY ALL"
    )
    return len(least) > 0 and all(
        sign * table.metadata.facts(dataset).constant.get(table.metric, float("nan")) <= error
        for dataset, error in least.rows()
    )


def naive_wins(table: Table, *, judged: bool = True) -> pl.DataFrame:
    """Per dataset, each `step` whose naive algorithm beats all its others, and by what `margin`.

    If `judged`, `chance` says whether that is within the noise, for a table of one dataset.
    """
    if not table.naive or table.metadata.is_runs:
        return pl.DataFrame()
    wins = table.query(_NAIVE_WINS, errors=table.scored)
    chance = [False] * len(wins)
    if judged and len(table.datasets) == 1:
        from pipequant.analysis.resampling.uncertainty import naive_floor

        chance = [margin <= naive_floor(table, dataset, step) for dataset, step, margin in wins.rows()]
    return wins.with_columns(chance=pl.Series(chance, dtype=pl.Boolean))


def _skips(table: Table, step: str) -> bool:
    """Whether the stored pipeline says that the step's naive algorithm does nothing."""
    steps = table.metadata.pipeline.get("steps") or table.metadata.pipeline.get("functions", ())
    stored = (each["algorithms"] for each in steps if each["name"] == step)
    return any(
        each["name"] == table.naive[step] and "passthrough" in each.values() for each in next(stored, ())
    )


def naive_sentences(table: Table, wins: pl.DataFrame) -> list[str]:
    sentences = []
    for (step,), rows in wins.group_by("step", maintain_order=True) if len(wins) else ():
        count = len(table.datasets)
        where = f" on {len(rows)} of {count} datasets" if count > 1 else ""
        doubt = ", though that may be chance" if rows["chance"].all() else ""
        by = f"by {fmean(rows['margin']):.3g} in {table.metric}{doubt}"
        naive = table.naive[step]
        sentences.append(
            f"Skipping {step} ({naive}) beats every algorithm for it{where}, {by}."
            if _skips(table, step)
            else f"A naive {wording.terms(table)[1]} wins{where}: for {step}, {naive} beats every other, {by}."
        )
    return sentences
