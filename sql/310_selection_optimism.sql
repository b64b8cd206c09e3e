-- One row per dataset: how much the best validation error owes to having been picked as the best. Each fold in
-- turn scores the regular configuration that the other folds pick; `optimism` is the mean of those scores, less
-- the best error. It is never negative.
-- Input: results with a column `fold`, and config_errors of them.
-- Ties: the configurations that the other folds can't tell apart count equally.
-- NULLs: configurations with no error take no part. A dataset with one fold has no row.
CREATE OR REPLACE MACRO selection_optimism(results_table, errors_table) AS TABLE
WITH _regular AS (
    SELECT
        dataset AS _dataset,
        list_value(unpack(COLUMNS(lambda _name: owning_step(_name) IS NOT NULL)::VARCHAR)) AS cells,
        error
    FROM query_table(errors_table)
    WHERE error IS NOT NULL
        AND COLUMNS(layout_steps())::VARCHAR IS DISTINCT FROM layout_naive()[alias(COLUMNS(layout_steps()))]
),
_rows AS (
    SELECT
        dataset,
        fold,
        list_value(unpack(COLUMNS(lambda _name: owning_step(_name) IS NOT NULL)::VARCHAR)) AS cells,
        COLUMNS([layout_metric()])::DOUBLE * if(layout_metric() IN layout_maximized(), -1, 1) AS held_out
    FROM (FROM query_table(results_table) UNION ALL BY NAME SELECT NULL::VARCHAR AS dataset WHERE false)
),
_folds AS (
    SELECT dataset AS _dataset, count(DISTINCT fold) AS folds FROM _rows GROUP BY dataset
),
_candidates AS (
    SELECT dataset, fold, held_out, error, (error * folds - held_out)::FLOAT AS elsewhere
    FROM _rows
    JOIN _regular ON dataset IS NOT DISTINCT FROM _regular._dataset AND _rows.cells = _regular.cells
    JOIN _folds ON dataset IS NOT DISTINCT FROM _folds._dataset
    WHERE folds > 1
),
_picked AS (
    SELECT dataset, fold, elsewhere, avg(held_out) AS held_out, min(min(error)) OVER (PARTITION BY dataset) AS least,
        sum(count(*)) OVER (PARTITION BY dataset, fold) AS configurations
    FROM _candidates
    GROUP BY dataset, fold, elsewhere
    QUALIFY elsewhere = min(elsewhere) OVER (PARTITION BY dataset, fold)
)
SELECT dataset, greatest(avg(held_out) - min(least), 0) AS optimism, min(configurations)::BIGINT AS configurations
FROM _picked
GROUP BY dataset
ORDER BY dataset;
