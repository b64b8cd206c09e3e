-- One row per dataset, configuration, fold, slice and target: the metrics of predicted values, as scikit-learn
-- defines them.
-- Input: labelled_predictions, for a regressor.
-- NULLs: a metric is NULL where a value lies outside its domain, and `r2` where there is only one example.
CREATE OR REPLACE MACRO regression_metrics(labelled_table) AS TABLE
WITH _centred AS (
    SELECT
        *,
        label - prediction AS _error,
        label - sum(weight * label) OVER _group / sum(weight) OVER _group AS _deviation,
        _error - sum(weight * _error) OVER _group / sum(weight) OVER _group AS _unbiased,
        CASE WHEN least(label, prediction) > -1 THEN (ln(1 + label) - ln(1 + prediction)) ** 2 END AS _log,
        CASE WHEN label >= 0 AND prediction > 0
            THEN 2 * (if(label > 0, label * ln(label / prediction), 0) - _error)
        END AS _poisson,
        CASE WHEN least(label, prediction) > 0 THEN 2 * (ln(prediction / label) + label / prediction - 1) END AS _gamma
    FROM query_table(labelled_table)
    WINDOW _group AS (PARTITION BY dataset, configuration, fold, slice, target)
)
SELECT
    dataset, configuration, fold, slice, target,
    weighted_avg(_error ** 2, weight) AS mean_squared_error,
    weighted_avg(abs(_error), weight) AS mean_absolute_error,
    weighted_avg(abs(_error) / greatest(abs(label), 2 ** -52), weight) AS mean_absolute_percentage_error,
    max(abs(_error)) AS max_error,
    CASE WHEN count(_log) = count(*) THEN weighted_avg(_log, weight) END AS mean_squared_log_error,
    CASE WHEN count(_poisson) = count(*) THEN weighted_avg(_poisson, weight) END AS mean_poisson_deviance,
    CASE WHEN count(_gamma) = count(*) THEN weighted_avg(_gamma, weight) END AS mean_gamma_deviance,
    CASE
        WHEN min(label) < max(label) THEN 1 - sum(weight * _error ** 2) / sum(weight * _deviation ** 2)
        WHEN count(*) > 1 THEN (max(abs(_error)) = 0)::DOUBLE
    END AS r2,
    if(
        min(label) < max(label),
        1 - sum(weight * _unbiased ** 2) / sum(weight * _deviation ** 2),
        (min(_error) = max(_error))::DOUBLE
    ) AS explained_variance
FROM _centred
GROUP BY dataset, configuration, fold, slice, target;
