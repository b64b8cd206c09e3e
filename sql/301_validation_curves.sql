-- One row per dataset, ordered hyperparameter and value: curves_around the best configuration.
-- Ties and NULLs: as in best_configs and curves_around.
CREATE OR REPLACE MACRO validation_curves(results_table) AS TABLE
WITH _curve_errors AS MATERIALIZED (
    FROM config_errors(results_table)
),
_curve_anchors AS (
    FROM best_configs('_curve_errors')
)
FROM curves_around(results_table, '_curve_errors', '_curve_anchors');
