-- Eq. 3 to 5. One row per dataset, replicate, pool (see choice_minima) and component:
--   opt       the pool's least error
--   agnostic  the mean, with equal weights, of each choice's least error
--   excess    agnostic − opt: the EC if the pool is `regular`, and ΔE2 if naive algorithms follow
--   coverage  the choices with an error, as a share of the possible ones: those of the stored pipeline, or else
--             those seen anywhere in the dataset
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
    CASE WHEN level <> 'step' THEN array_to_string(pool, '/') END AS path,
    naive_count(pool) = 0 AS regular,
    choices / greatest(possible, seen) AS coverage
FROM _pools
LEFT JOIN _seen
    ON _seen.dataset IS NOT DISTINCT FROM _pools.dataset
    AND _seen.position = _pools.position
    AND _seen.algorithm IS NOT DISTINCT FROM _pools.algorithm
    AND _seen.hyperparameter IS NOT DISTINCT FROM _pools.hyperparameter
LEFT JOIN possible_choices() AS _stored
    ON _stored.step = _pools.step
    AND _stored.algorithm IS NOT DISTINCT FROM _pools.algorithm
    AND _stored.hyperparameter IS NOT DISTINCT FROM _pools.hyperparameter;
