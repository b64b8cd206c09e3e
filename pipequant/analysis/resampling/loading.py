"""Reads the scores that resampling needs. Their number is bounded, however many configurations and folds there are."""

from __future__ import annotations

import math
from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from pipequant.analysis.resampling.scores import Scores, Settings
from pipequant.table.database import quoted
from pipequant.table.metadata import Evaluated, Imported
from pipequant.table.table import Table

_BLOCKS = 64  # more folds than this are merged at random into as many blocks
_LEADERS_PER_SETTING = 8
_MOST_READ = 40_000  # configurations of one dataset; of more, the leaders are read, and a sample for the rest
_SAMPLED = 5_000

_FOLDS = """
CREATE OR REPLACE TEMP TABLE _blocks AS
SELECT
    dataset AS _dataset, _fold, _mean - avg(_mean) OVER (PARTITION BY dataset) AS _difficulty,
    (row_number() OVER (PARTITION BY dataset ORDER BY hash(_fold)) - 1) % $blocks AS _block
FROM (SELECT dataset, coalesce(fold, 0)::BIGINT AS _fold, avg({score}) AS _mean FROM {scores} GROUP BY ALL)
WHERE _mean IS NOT NULL
"""
# The key breaks ties between errors, so that the order of the rows does not.
_PICKED = """
WITH _marked AS MATERIALIZED (
    SELECT * REPLACE (_error + (abs(_error) + 1e-9) * (_key % 1000) * 1e-12 AS _error)
    FROM (SELECT rowid AS _at, {key} AS _key, error AS _error, {cells} FROM {scored} WHERE error IS NOT NULL)
)
SELECT _at, min(_stands_for) AS _stands_for
FROM ({leaders} UNION ALL SELECT _at, {every} FROM _marked WHERE _key % {every} = 0)
GROUP BY _at
"""
_LEADERS = (
    "SELECT unnest(min_by(_at, _error, {count})) AS _at, 1 AS _stands_for FROM _marked GROUP BY _cell{at}"
)
_CHOSEN = """
CREATE OR REPLACE TEMP TABLE _chosen AS
SELECT *, {key} AS _key, row_number() OVER (ORDER BY dataset) - 1 AS _row FROM ({rows}) WHERE error IS NOT NULL
"""
_RESIDUALS = """
SELECT _row, _block, count(*) AS _seen, sum(_score - error) AS _residual, sum(_difficulty) AS _seen_difficulty
FROM (SELECT {key} AS _key, coalesce(fold, 0) AS _fold, {score} AS _score FROM {scores})
JOIN (SELECT _key, _row, dataset, error * $sign AS error FROM _chosen) USING (_key)
JOIN _blocks USING (_fold)
WHERE _dataset IS NOT DISTINCT FROM dataset AND _score IS NOT NULL
GROUP BY _row, _block
"""
_SIZES = """
SELECT _dataset, list(_size ORDER BY _block), list(_difficulty ORDER BY _block)
FROM (SELECT _dataset, _block, count(*) AS _size, sum(_difficulty) AS _difficulty FROM _blocks GROUP BY ALL)
GROUP BY _dataset
HAVING count(*) > 1
"""
_loaded: WeakKeyDictionary[Table, dict[str | None, Scores]] = WeakKeyDictionary()


def fold_scores(table: Table) -> dict[str | None, Scores]:
    """The scores of each dataset that has several folds. Lower is better."""
    if table not in _loaded:
        # All folds score the same test rows, and much the same training rows, so their scatter is no guide.
        shared = isinstance(table.metadata.origin, Evaluated) and table.metric.startswith(("test_", "train_"))
        shared = shared and any(each.splits for each in table.metadata.datasets.values())
        _loaded[table] = (
            dict(_load(table)) if table.has_folds and not (table.metadata.is_runs or shared) else {}
        )
    return _loaded[table]


def _load(table: Table) -> Iterator[tuple[str | None, Scores]]:
    metric = f"{quoted(table.metric)}::DOUBLE"
    names = {
        "scores": table.scores,
        "scored": table.scored,
        "score": f"if(isfinite({metric}), {metric}, NULL)",
        "key": _hashed("dataset", *table.configuration_columns),
    }
    table.query(_FOLDS.format(**names), blocks=_BLOCKS)
    blocks = {name: (np.array(sizes), np.array(sums)) for name, sizes, sums in table.query(_SIZES).rows()}
    if not blocks:
        return
    _choose(table, names)
    marks = ", ".join(f"{_hashed(*table.columns_of(step))} AS _{at}" for at, step in enumerate(table.steps))
    chosen = table.query(f"SELECT dataset, _row, error, _stands_for, {marks} FROM _chosen ORDER BY _row")
    steps, numbers = zip(
        *(_settings(table, step, chosen[f"_{at}"].to_numpy()) for at, step in enumerate(table.steps)),
        strict=True,
    )

    sign = table.sign
    cells = table.query(_RESIDUALS.format(**names), sign=sign)
    sums = np.zeros((3, len(chosen), max(len(sizes) for sizes, _ in blocks.values())))
    sums[:, cells["_row"].to_numpy(), cells["_block"].to_numpy()] = cells[:, 2:].to_numpy().T
    errors, stands_for = chosen["error"].to_numpy(), chosen["_stands_for"].to_numpy()
    spans = chosen.group_by("dataset", maintain_order=True).agg(start=pl.first("_row"), count=pl.len())
    for dataset, start, count in spans.iter_rows():
        if dataset in blocks:
            (sizes, difficulties), own = blocks[dataset], slice(start, start + count)
            seen, residuals, seen_difficulties = sums[:, own, : len(sizes)]
            # A missing score is taken as the error plus its fold's difficulty, which leaves the mean as it is.
            residuals = residuals + np.where(seen < sizes, difficulties - seen_difficulties, 0)
            scores = errors[own, None] + sign * residuals * len(sizes) / seen.sum(1, keepdims=True)
            if isinstance(table.metadata.origin, Evaluated) and np.allclose(
                scores, errors[own, None], 1e-13, 0
            ):
                continue  # one score that stands for all folds says nothing about its noise
            inflation = _inflation(table, dataset, int(sizes.sum()))
            settings = np.array([each[own] for each in numbers])
            order = np.lexsort((*settings[::-1], errors[own].astype(np.float32)))
            yield dataset, Scores(steps, settings[:, order], scores[order], stands_for[own][order], inflation)


def _inflation(table: Table, dataset: str, folds: int) -> float:
    """Nadeau and Bengio's (2003) correction, where the folds are known to come from cross-validation."""
    origin, splits = table.metadata.origin, table.metadata.facts(dataset).splits or {}
    if sizes := splits.get("sizes"):  # of the test set, and then of each fold's training and validation rows
        return math.sqrt(1 + splits["folds"] * sum(sizes[2::2]) / sum(sizes[1::2]))
    if isinstance(origin, Imported) and (
        "cv_results_" in origin.format or origin.format.startswith("a fitted")
    ):
        return math.sqrt(1 + folds / (folds - 1))
    return 1.0


def _hashed(*columns: str) -> str:
    return f"hash({', '.join(map(quoted, columns))})"


def _choose(table: Table, names: dict[str, str]) -> None:
    """Fill `_chosen` with the configurations to read: all, or each setting's best on each path and a sample."""
    most = table.query(
        f"SELECT count(error) FROM {table.scored} GROUP BY dataset ORDER BY ALL DESC LIMIT 1"
    ).item()
    rows = f"SELECT *, 1 AS _stands_for FROM {table.scored}"
    if most > _MOST_READ:
        cells = [_hashed("dataset", *table.steps, *table.columns_of(step)) for step in table.steps]
        picked = _PICKED.format(
            cells=", ".join(f"{each} AS _cell{at}" for at, each in enumerate(cells)),
            leaders=" UNION ALL ".join(
                _LEADERS.format(count=_LEADERS_PER_SETTING, at=at) for at in range(len(cells))
            ),
            every=most // _SAMPLED,
            **names,
        )
        rows = f"FROM {table.scored} JOIN ({picked}) ON {table.scored}.rowid = _at"
    table.query(_CHOSEN.format(rows=rows, **names))


def _settings(table: Table, step: str, marks: np.ndarray) -> tuple[Settings, np.ndarray]:
    """One step's settings, and the number of each configuration's, which is known by its hash in `marks`."""
    columns = table.columns_of(step)
    listed = ", ".join(map(quoted, [step, *(name for name in columns if name != step)]))
    seen = table.query(f"SELECT DISTINCT {listed}, {_hashed(*columns)} AS __mark FROM _chosen ORDER BY ALL")
    known = seen["__mark"].to_numpy()
    order = known.argsort()
    algorithms = seen[step].cast(pl.String)
    values = {each.name: each.rank("dense").fill_null(0).to_numpy() for each in seen.drop(step, "__mark")}
    settings = Settings(
        step, algorithms.unique(maintain_order=True).to_list(), algorithms.rle_id().to_numpy(), values
    )
    return settings, order[known[order].searchsorted(marks)]
