-- One row per dataset: the configuration with the least error of all, naive algorithms included.
-- Input: config_errors, or anything of its shape.
-- Ties: the one with the fewest naive algorithms, then the first by its columns, from left to right, with None last.
-- NULLs: a dataset in which no configuration has an error has no row.
CREATE OR REPLACE MACRO best_configs(errors_table) AS TABLE
WITH _tied AS (
    SELECT *, naive_count(list_value(unpack(COLUMNS(layout_steps())::VARCHAR))) AS _naive
    FROM query_table(errors_table)
    SEMI JOIN (SELECT dataset AS _dataset, min(error) AS _least FROM query_table(errors_table) GROUP BY dataset)
        ON dataset IS NOT DISTINCT FROM _dataset AND error = _least
    QUALIFY _naive = min(_naive) OVER (PARTITION BY dataset)
)
SELECT DISTINCT ON (dataset) * EXCLUDE (_naive) FROM _tied ORDER BY ALL;
