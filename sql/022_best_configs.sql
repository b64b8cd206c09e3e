-- One row per dataset: the regular configuration with the least error.
-- Input: config_errors, or anything of its shape.
-- Ties: the first by its columns, from left to right, with None last.
-- NULLs: a dataset in which no regular configuration has an error has no row.
CREATE OR REPLACE MACRO best_configs(errors_table) AS TABLE
WITH _regular AS NOT MATERIALIZED (
    FROM query_table(errors_table)
    WHERE COLUMNS(layout_steps())::VARCHAR IS DISTINCT FROM layout_naive()[alias(COLUMNS(layout_steps()))]
)
SELECT DISTINCT ON (dataset) _regular.*
FROM _regular
SEMI JOIN (SELECT dataset AS _dataset, min(error) AS _least FROM _regular GROUP BY dataset)
    ON dataset IS NOT DISTINCT FROM _dataset AND error = _least
ORDER BY ALL;
