-- One row per dataset and component: ec_of_errors, straight from a table of results.
CREATE OR REPLACE MACRO ec(results_table, metric := NULL, maximize := NULL, up_to := NULL) AS TABLE
WITH _config_errors AS (
    FROM config_errors(results_table, metric := metric, maximize := maximize, up_to := up_to)
)
SELECT * EXCLUDE (replicate) FROM ec_of_errors('_config_errors');
