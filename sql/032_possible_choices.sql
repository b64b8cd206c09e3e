-- One row per component of the stored pipeline: how many choices it has. No rows without one. `dataset` names a
-- dataset that has a space of its own, and is NULL for the table's.
-- NULLs: `possible` is NULL where a continuous range is involved.
CREATE OR REPLACE MACRO possible_choices() AS TABLE
WITH _steps AS (
    SELECT NULL::VARCHAR AS dataset, unnest(layout_space()) AS _step
    UNION ALL
    SELECT _own.dataset, unnest(_own.space) FROM (SELECT unnest(layout_spaces()) AS _own)
),
_algorithms AS (
    SELECT dataset, step, _algorithm.name, _algorithm.hyperparameters
    FROM (SELECT dataset, _step.name AS step, unnest(_step.algorithms) AS _algorithm FROM _steps)
),
_hyperparameters AS (
    SELECT dataset, step, name AS algorithm, unnest(hyperparameters) AS _each
    FROM _algorithms
)
SELECT dataset, step, NULL::VARCHAR AS algorithm, NULL::VARCHAR AS hyperparameter, count(*)::DOUBLE AS possible
FROM _algorithms
WHERE name IS DISTINCT FROM layout_naive()[step]
GROUP BY dataset, step
UNION ALL
SELECT dataset, step, algorithm, NULL, nullif(product(len(_each.values)), 0) FROM _hyperparameters GROUP BY ALL
UNION ALL
SELECT dataset, step, algorithm, _each.name, nullif(len(_each.values), 0) FROM _hyperparameters;
