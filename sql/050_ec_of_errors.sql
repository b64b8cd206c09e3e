-- One row per dataset, replicate and component: its error contribution, over regular configurations.
-- Input: config_errors, or anything of its shape. A column `replicate` (a run, a resample) is optional.
-- `ec_all` is a step's EC with every algorithm counted, the naive ones too, and NULL at the other levels.
-- `configurations` counts those that took part, `failed` those without an error.
-- NULLs: `ec` is NULL, with a `reason`, if nothing has an error. With `sampled`, for a log whose trials were not
-- laid out to compare choices, it is also NULL where the trials are too few to compare any, and for the
-- columns named in `ranges`, which hold continuous values that were too few to bin.
CREATE OR REPLACE MACRO ec_of_errors(errors_table, steps_only := false, sampled := false, ranges := []) AS TABLE
WITH _judged AS (
    SELECT
        *,
        CASE
            WHEN choices = 0 THEN 'no configuration has an error'
            WHEN NOT sampled THEN NULL
            WHEN unbinned THEN 'too few trials to bin a continuous hyperparameter'
            WHEN choices = 1 AND (coverage < 1 OR level = 'hyperparameter')
                THEN 'too few trials: only one of its choices has an error'
            WHEN configurations = 1 AND level <> 'algorithm' THEN 'too few trials: only one has an error'
            WHEN choices > 1 AND choices = configurations
                AND count(*) FILTER (choices > 1) OVER (PARTITION BY dataset, replicate, level, path) > 1
                THEN 'too few trials: each choice was tried once, while other things varied too'
        END AS reason
    FROM (
        SELECT *, list_bool_or(list_transform(ranges::VARCHAR[], lambda _name: if(
            hyperparameter IS NULL,
            starts_with(_name, step || '__' || algorithm || '__'),
            _name = step || '__' || algorithm || '__' || hyperparameter
        ))) AS unbinned
        FROM pool_errors(errors_table, steps_only := steps_only)
        WHERE regular
    )
)
SELECT
    dataset, replicate, level, path, step, algorithm, hyperparameter,
    CASE WHEN reason IS NULL THEN excess END AS ec,
    coverage,
    CASE WHEN reason IS NULL THEN excess_all END AS ec_all,
    choices, configurations, failed, reason
FROM _judged
ORDER BY dataset, replicate, path NULLS FIRST, position, rank;
