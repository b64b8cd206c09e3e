-- Eq. 3 to 5. One row per dataset, replicate, pool (see choice_minima) and component:
--   opt       the pool's least error
--   agnostic  the mean, with equal weights, of each choice's least error
--   excess    agnostic − opt: the EC if the pool is `regular`, and ΔE2 if naive algorithms follow
--   excess_all  at the step level, the excess over all pools together: the EC with naive algorithms counted
--   coverage  the choices with an error, as a share of the possible ones: those of the dataset's stored pipeline,
--             or else those seen anywhere in the dataset
-- NULLs: a choice with no error takes no part; a pool with none has NULL for opt, agnostic and excess.
CREATE OR REPLACE MACRO pool_errors(errors_table, steps_only := false) AS TABLE
WITH _minima AS (
    FROM choice_minima(errors_table, steps_only := steps_only)
),
_seen AS (
    SELECT dataset, position, algorithm, hyperparameter, count(*) AS seen
    FROM (
        SELECT DISTINCT dataset, position, algorithm, hyperparameter, choice
        FROM _minima
        WHERE level <> 'step' OR pool[position] = ''
    )
    GROUP BY ALL
),
_possible AS (
    FROM possible_choices()
),
_all_counted AS (
    SELECT dataset, replicate, position, excess_error(error) AS excess_all
    FROM (SELECT dataset, replicate, position, choice, min(error) AS error FROM _minima WHERE level = 'step' GROUP BY ALL)
    GROUP BY ALL
),
_pools AS (
    SELECT
        dataset, replicate, level, pool, position, algorithm, hyperparameter, rank,
        layout_steps()[position] AS step,
        min(error) AS opt,
        agnostic_error(error) AS agnostic,
        excess_error(error) AS excess,
        count(error) AS choices,
        sum(configurations)::BIGINT AS configurations,
        sum(failed)::BIGINT AS failed
    FROM _minima
    GROUP BY ALL
)
SELECT
    _pools.*,
    CASE WHEN level = 'step' THEN excess_all END AS excess_all,
    CASE WHEN level <> 'step' THEN array_to_string(pool, '/') END AS path,
    naive_count(pool) = 0 AS regular,
    choices / greatest(possible, seen) AS coverage
FROM _pools
LEFT JOIN _seen
    ON _seen.dataset IS NOT DISTINCT FROM _pools.dataset
    AND _seen.position = _pools.position
    AND _seen.algorithm IS NOT DISTINCT FROM _pools.algorithm
    AND _seen.hyperparameter IS NOT DISTINCT FROM _pools.hyperparameter
LEFT JOIN _all_counted
    ON _all_counted.dataset IS NOT DISTINCT FROM _pools.dataset
    AND _all_counted.replicate IS NOT DISTINCT FROM _pools.replicate
    AND _all_counted.position = _pools.position
LEFT JOIN (SELECT DISTINCT dataset FROM _possible) AS _own ON _own.dataset = _pools.dataset
LEFT JOIN _possible AS _stored
    ON _stored.dataset IS NOT DISTINCT FROM _own.dataset
    AND _stored.step = _pools.step
    AND _stored.algorithm IS NOT DISTINCT FROM _pools.algorithm
    AND _stored.hyperparameter IS NOT DISTINCT FROM _pools.hyperparameter;
