-- One row per dataset, replicate, pool, component and choice: the least error that the choice reaches.
-- A pool lists one entry per step. At the algorithm and hyperparameter levels it is a path, naive or not. At the
-- step level each entry is the step's naive algorithm, or '' for all of its regular ones.
-- `rank` is a hyperparameter's place among its algorithm's, and 0 at the other levels.
-- NULLs: `error` is NULL for a choice with no error at all. The choice None is NULL.
CREATE OR REPLACE MACRO choice_minima(errors_table, steps_only := false) AS TABLE
WITH _settings AS (
    FROM setting_minima(errors_table, steps_only := steps_only)
),
_choices AS (
    SELECT
        dataset, replicate, 'step' AS level,
        list_transform(
            algorithms, lambda _chosen, _at: if(_chosen = layout_naive()[layout_steps()[_at]], _chosen, '')
        ) AS pool,
        position, NULL AS algorithm, NULL AS hyperparameter, 0 AS rank, algorithms[position] AS choice,
        error, configurations, failed
    FROM _settings
    UNION ALL
    SELECT
        dataset, replicate, 'algorithm', algorithms,
        position, algorithms[position], NULL, 0, setting::VARCHAR,
        error, configurations, failed
    FROM _settings
    WHERE NOT steps_only
    UNION ALL
    SELECT
        dataset, replicate, 'hyperparameter', algorithms,
        position, algorithms[position], unnest(hyperparameters), generate_subscripts(setting, 1), unnest(setting),
        error, configurations, failed
    FROM _settings
    WHERE NOT steps_only
)
SELECT
    dataset, replicate, level, pool, position, algorithm, hyperparameter, rank, choice,
    min(error) AS error, sum(configurations)::BIGINT AS configurations, sum(failed)::BIGINT AS failed
FROM _choices
GROUP BY ALL;
