-- One row per component of the stored pipeline: how many choices it has. No rows without one.
-- NULLs: `possible` is NULL where a continuous range is involved.
CREATE OR REPLACE MACRO possible_choices() AS TABLE
WITH _algorithms AS (
    SELECT step, _algorithm.name, _algorithm.hyperparameters
    FROM (
        SELECT _step.name AS step, unnest(_step.algorithms) AS _algorithm
        FROM (SELECT unnest(layout_space()) AS _step)
    )
),
_hyperparameters AS (
    SELECT step, name AS algorithm, unnest(hyperparameters) AS _each
    FROM _algorithms
)
SELECT step, NULL::VARCHAR AS algorithm, NULL::VARCHAR AS hyperparameter, count(*)::DOUBLE AS possible
FROM _algorithms
WHERE name IS DISTINCT FROM layout_naive()[step]
GROUP BY step
UNION ALL
SELECT step, algorithm, NULL, nullif(product(len(_each.values)), 0) FROM _hyperparameters GROUP BY ALL
UNION ALL
SELECT step, algorithm, _each.name, nullif(len(_each.values), 0) FROM _hyperparameters;
