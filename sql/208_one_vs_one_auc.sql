-- One row per dataset, configuration, fold, slice and target: the mean ROC AUC over all pairs of classes (Hand and
-- Till, 2001), plain and `weighted` by each pair's size. A class's mean AUC against each other class is its AUC
-- against the rest when all classes weigh the same.
-- Input: labelled_predictions, for a classifier.
-- NULLs: both are NULL where there is only one class.
CREATE OR REPLACE MACRO one_vs_one_auc(labelled_table) AS TABLE
WITH _balanced AS (
    SELECT * REPLACE (
        weight / sum(weight) OVER (PARTITION BY dataset, configuration, fold, slice, target, position) AS weight
    )
    FROM query_table(labelled_table)
    WHERE weight > 0
)
SELECT
    dataset, configuration, fold, slice, target,
    avg(_each.roc_auc) AS roc_auc,
    (
        sum(_rest.actual * _each.roc_auc)
        + (sum(_rest.actual) * sum(_rest.roc_auc) - sum(_rest.actual * _rest.roc_auc)) / (count(*) - 1)
    ) / (2 * sum(_rest.actual)) AS weighted
FROM ranking_metrics('_balanced') AS _each
JOIN ranking_metrics(labelled_table) AS _rest USING (dataset, configuration, fold, slice, target, class)
GROUP BY dataset, configuration, fold, slice, target;
