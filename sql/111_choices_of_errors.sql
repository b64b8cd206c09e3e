-- One row per dataset, component and choice, the best choice first; with `given_column`, within each of its values.
--   best         the metric of the best configuration that makes the choice
--   gap          how far that lies behind the best choice's
--   typical_gap  the same without tuning the rest: the choice's least error at each setting of the rest, averaged over
--                the `settings` at which every choice has an error, less the least such average
-- `configurations` counts those that took part, `failed` those without an error.
-- Input: config_errors, or anything of its shape; `maximize` says that its errors are a negated metric.
-- Ties: in the order of the choices' names.
-- NULLs: a choice with no error at all has no figures, and does not rule out a setting. `typical_gap` is NULL if no
-- setting is left.
CREATE OR REPLACE MACRO choices_of_errors(errors_table, levels := NULL, given_column := NULL, maximize := false) AS TABLE
WITH _cells AS MATERIALIZED (
    SELECT
        dataset, given, level, path, position, algorithm, hyperparameter, rank, choice, rest,
        hash(dataset, given, level, path, position, rank) AS _component,
        min(error) AS error, count(error) AS _scored, count(*) AS _tried
    FROM choice_members(errors_table, levels := levels, given_column := given_column)
    GROUP BY ALL
),
_tuned AS MATERIALIZED (
    SELECT
        dataset, given, level, path, position, algorithm, hyperparameter, rank, choice, _component,
        min(error) AS _least, sum(_scored)::BIGINT AS configurations, sum(_tried - _scored)::BIGINT AS failed
    FROM _cells
    GROUP BY ALL
),
_shared AS (
    SELECT _component, rest
    FROM (SELECT _component, rest, count(error) AS _choices FROM _cells GROUP BY ALL)
    SEMI JOIN (SELECT _component, count(_least) AS _choices FROM _tuned GROUP BY ALL) USING (_component, _choices)
),
_typical AS (
    SELECT _component, choice, favg(error) AS _mean, count(error) AS _settings
    FROM _cells
    SEMI JOIN _shared USING (_component, rest)
    GROUP BY ALL
)
SELECT
    dataset, given, level, path, layout_steps()[position] AS step, algorithm, hyperparameter, choice,
    if(maximize, -_least, _least) + 0.0 AS best,
    _least - min(_least) OVER (PARTITION BY _component) AS gap,
    _mean - min(_mean) OVER (PARTITION BY _component) AS typical_gap,
    coalesce(_settings, 0) AS settings, configurations, failed
FROM _tuned
LEFT JOIN _typical USING (_component, choice)
ORDER BY dataset, path NULLS FIRST, position, rank, given, gap, choice;
