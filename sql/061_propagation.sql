-- One row per dataset and component: propagation_of_errors, straight from a table of results.
CREATE OR REPLACE MACRO propagation(results_table, metric := NULL, maximize := NULL, up_to := NULL) AS TABLE
WITH _config_errors AS (
    FROM config_errors(results_table, metric := metric, maximize := maximize, up_to := up_to)
)
SELECT * EXCLUDE (replicate) FROM propagation_of_errors('_config_errors');
