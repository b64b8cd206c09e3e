-- One row per example and target that at least `least_wrong` of the predictions miss by over `least_suspicion` robust
-- standard deviations (1.4826 times the median absolute residual): its `label`, the median prediction as `suggested`,
-- the share that is `wrong`, and the `suspicion`, which is the median miss in those units.
-- Input: labelled_predictions of some good configurations, for a regressor.
-- NULLs: where most predictions are exact, the mean absolute residual stands in for the median.
CREATE OR REPLACE MACRO suspect_values(labelled_table, least_wrong := 0.8, least_suspicion := 4) AS TABLE
WITH _missed AS (
    SELECT
        *,
        abs(prediction - label) AS _miss,
        _miss / nullif(1.4826 * coalesce(nullif(median(_miss) OVER _all, 0), avg(_miss) OVER _all), 0) AS _deviations
    FROM query_table(labelled_table)
    WINDOW _all AS (PARTITION BY dataset, target)
)
SELECT
    dataset, example, target, label,
    median(prediction) AS suggested,
    avg((_deviations > least_suspicion)::DOUBLE) AS wrong,
    median(_deviations) AS suspicion
FROM _missed
GROUP BY dataset, example, target, label
HAVING wrong >= least_wrong;
