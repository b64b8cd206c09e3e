-- One row per dataset: a configuration to start an ablation from. Of those that have the `fixed` values (a map from
-- column to text, NULL for None), it keeps the ones with the most naive algorithms and takes the median by error.
-- Input: config_errors, or anything of its shape.
-- Ties: the first by its columns. NULLs: a dataset in which no such configuration has an error has no row.
CREATE OR REPLACE MACRO baseline_configs(errors_table, fixed := MAP {}) AS TABLE
WITH _matching AS NOT MATERIALIZED (
    SELECT *, naive_count(list_value(unpack(COLUMNS(layout_steps())::VARCHAR))) AS _naive
    FROM query_table(errors_table)
    WHERE error IS NOT NULL AND (
        NOT map_contains(fixed::MAP(VARCHAR, VARCHAR), alias(COLUMNS(*)))
        OR COLUMNS(*)::VARCHAR IS NOT DISTINCT FROM (fixed::MAP(VARCHAR, VARCHAR))[alias(COLUMNS(*))]
    )
),
_medians AS (
    SELECT dataset AS _dataset, _naive AS _most, quantile_disc(error, 0.5) AS _median
    FROM _matching
    GROUP BY dataset, _naive
    QUALIFY _most = max(_most) OVER (PARTITION BY _dataset)
)
SELECT DISTINCT ON (dataset) _matching.* EXCLUDE (_naive)
FROM _matching
SEMI JOIN _medians ON _dataset IS NOT DISTINCT FROM dataset AND _most = _naive AND _median = error
ORDER BY ALL;
