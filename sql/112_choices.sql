-- One row per dataset, component and choice: choices_of_errors, straight from a table of results.
-- `given` names a step, within each of whose choices the figures are then computed.
CREATE OR REPLACE MACRO choices(results_table, metric := NULL, maximize := NULL, up_to := NULL, given := NULL) AS TABLE
WITH _config_errors AS MATERIALIZED (
    FROM config_errors(results_table, metric := metric, maximize := maximize, up_to := up_to)
)
FROM choices_of_errors('_config_errors', given_column := given, maximize := coalesce(
    maximize, lower(coalesce(metric, layout_metric())) IN list_transform(layout_maximized(), lambda _name: lower(_name))
))
WHERE level <> 'step' OR step IS DISTINCT FROM given;
