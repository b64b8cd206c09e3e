"""Sentences on the best configuration: how good it is, and what to know before trusting its score."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from pipequant.analysis import wording
from pipequant.analysis.columns import carrier_sentences
from pipequant.analysis.overview import best_configurations, best_paths
from pipequant.analysis.predictions.selection import having
from pipequant.space import describe
from pipequant.table.database import quoted
from pipequant.table.table import Table

_DATASETS_NAMED = 3
_FAR, _FAR_SHARE = 3, 0.1
"""A test score is far off if by this many of the folds' standard deviations, and by this share of the score."""
_FEWEST_WITH_GAPS = 18
"""With fewer scores, a configuration that lacks any has no error."""
_UNEVEN = 0.2
"""Accuracy exceeds balanced accuracy by this much only if rare classes fare far worse than common ones."""
# Equal scores summed in another order differ in their last digits.
_PEERS = """
SELECT median(error), count(*) FILTER (error <= $least + abs($least) * 1e-12) - 1
FROM rows_on_path($errors, $path) WHERE dataset IS NOT DISTINCT FROM $dataset
"""
_MISSED_CLASSES = """
WITH _own AS (FROM predictions WHERE dataset = $dataset AND configuration = $configuration)
SELECT label, count(*) / sum(count(*)) OVER () AS share, avg((prediction = label)::INTEGER) AS recall
FROM labelled_predictions('_own', 'examples')
WHERE position IS NOT NULL AND target = 0
GROUP BY label
QUALIFY count(*) < max(count(*)) OVER () / 2 AND recall < 0.5
ORDER BY recall, label
"""


def rows_of(table: Table, configuration: Mapping[str, Any], relation: str | None = None) -> pl.DataFrame:
    """One configuration's rows, by default those of its folds."""
    same, values = having(
        {quoted(name): configuration[name] for name in ("dataset", *table.configuration_columns)}
    )
    return table.query(f"FROM {relation or table.scores} WHERE {same}", **values)


def finite_scores(folds: pl.DataFrame, column: str) -> np.ndarray:
    """Empty if the column is absent."""
    scores = folds.get_column(column, default=pl.Series(column)).cast(pl.Float64, strict=False)
    return scores.filter(scores.is_finite()).to_numpy()


def described(table: Table, folds: pl.DataFrame) -> str:
    """The configuration of these rows, with the values that a search tried in place of their bins."""
    row = folds.row(0, named=True)
    if wording.terms(table)[0] == "factor":
        return ", ".join(f"{step}={row[step]}" for step in table.steps)
    tried = {name: row.get(f"raw_{name}", row[name]) for name in table.configuration_columns}
    return describe(table.steps, tried)


def best_sentences(table: Table, path: str | None = None) -> list[str]:
    """The best configuration (of `path`) in each dataset or, of many datasets, whether they share a best path."""
    best = best_configurations(table, path)
    if len(best) > _DATASETS_NAMED:
        return [] if path else [_common_path(table, len(best))]
    sentences = []
    for row in best.to_dicts():
        folds, dataset, least = rows_of(table, row), row["dataset"], row["error"]
        scope = (" of the path" if path else "") + (f" on {dataset}" if len(best) > 1 else "")
        peers = table.query(_PEERS, errors=table.scored, dataset=dataset, path=path, least=least)
        (median, twins), constant = peers.row(0), table.metadata.facts(dataset).constant
        score = f"{table.metric} {table.sign * least + 0:.4g}"
        if twins:
            score += f" (tied with {twins:,} more)"
        if table.metric in constant:
            score += f"; a trivial model that ignores its input has {constant[table.metric]:.4g}"
            score += ", which is no worse" if table.sign * constant[table.metric] <= least else ""
        elif not any(f"raw_{name}" in table.columns for name in row):  # a bin keeps only its best trial
            score += f"; the median of all that were tried is {table.sign * median + 0:.4g}"
        sentences.append(f"The best{scope} is {described(table, folds)}, with {score}.")
        sentences += [*_familiar_scores(table, folds, constant), *cautions(table, folds)]
        sentences += carrier_sentences(table.metadata.facts(dataset))
    return sentences


def _common_path(table: Table, datasets: int) -> str:
    [(algorithms, wins)] = best_paths(table).most_common(1)
    path = "/".join(algorithms)
    if wins == datasets:
        return f"The best path is {path} on all {wins:,} datasets."
    if wins == 1:
        return f"There is no common winner: each of the {datasets:,} datasets has a best path of its own."
    return f"No path is best throughout. The commonest winner is {path}, on {wins} of {datasets} datasets."


def _familiar_scores(table: Table, folds: pl.DataFrame, constant: Mapping[str, float]) -> list[str]:
    """A loss means little to most readers; a share of wrong labels, or RMSE and R², a lot."""
    wrong, rmse, r2 = (finite_scores(folds, name) for name in ("misclassification", "rmse", "r2"))
    trivial = constant.get("misclassification")
    if len(wrong) and trivial is not None and table.metric != "misclassification":
        return [f"It mislabels {wrong.mean():.1%} of the examples, the trivial model {trivial:.1%}."]
    return [f"Its RMSE is {rmse.mean():.4g}, and its R² {r2.mean():.3g}."] if len(rmse) and len(r2) else []


def cautions(table: Table, folds: pl.DataFrame) -> list[str]:
    """What the score of one configuration hides. `ec`, `diagnose` and the report all say this."""
    validation, test = finite_scores(folds, table.metric), finite_scores(folds, f"test_{table.metric}")
    sentences = []
    if len(validation) >= _FEWEST_WITH_GAPS:
        query = f"SELECT count(DISTINCT fold) FROM {table.scores} WHERE dataset IS NOT DISTINCT FROM $dataset"
        total = table.query(query, dataset=folds["dataset"][0]).item()
        if lacking := total - len(validation):
            sentences.append(
                f"It lacks {lacking:,} of {total:,} scores. Its mean is adjusted for how hard the others found those "
                "examples, and would be worse if they counted as failures."
            )
    if len(test) and len(validation) > 1:
        shift = test.mean() - validation.mean()
        if abs(shift) > max(_FAR * validation.std(ddof=1), _FAR_SHARE * abs(validation.mean())):
            sentences.append(
                f"On the test rows its fold models do far {'worse' if table.sign * shift > 0 else 'better'}, with "
                f"{table.metric} {test.mean():.4g}, so don't rely on the validation score."
            )
    return sentences + _missed_classes(table, folds)


def _missed_classes(table: Table, folds: pl.DataFrame) -> list[str]:
    wrong, balanced = finite_scores(folds, "misclassification"), finite_scores(folds, "balanced_accuracy")
    if not (len(wrong) and len(balanced)):
        return []
    key = folds.select("^(dataset|configuration)$").row(0, named=True)
    if missed := table.query(_MISSED_CLASSES, **key).rows() if table.predictions else []:
        names = [f"{recall:.0%} of class {label} ({share:.0%} of all)" for label, share, recall in missed]
        return [f"It mostly misses what is rare: it finds {wording.listed(names, 2)}."]
    if 1 - wrong.mean() - balanced.mean() > _UNEVEN:
        return [f"It does far worse on rare classes: its balanced accuracy is only {balanced.mean():.2f}."]
    return []
