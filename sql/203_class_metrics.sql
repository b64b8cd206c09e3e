-- One row per dataset, configuration, fold, slice, target and class that occurs as a label or a prediction: the
-- weight of its examples (`actual`), of those `predicted` to be it, of the `hits` and of all (`total`), and its
-- recall, specificity, precision, F1 and Jaccard index against the rest.
-- Input: labelled_predictions, for a classifier.
-- NULLs: `recall` is NULL for a class without examples, and `specificity` if there is no other. The precision of a
-- class that is never predicted is 0, as in scikit-learn.
CREATE OR REPLACE MACRO class_metrics(labelled_table) AS TABLE
WITH _confusion AS MATERIALIZED (
    SELECT dataset, configuration, fold, slice, target, label, prediction, sum(weight) AS _weight
    FROM query_table(labelled_table)
    GROUP BY ALL
),
_counts AS (
    SELECT
        dataset, configuration, fold, slice, target, if(_as_label, label, prediction) AS class,
        sum(if(_as_label, _weight, 0)) AS actual,
        sum(if(_as_label, 0, _weight)) AS predicted,
        sum(if(_as_label AND label = prediction, _weight, 0)) AS hits
    FROM _confusion, (VALUES (true), (false)) AS _sides(_as_label)
    GROUP BY ALL
),
_totals AS (
    SELECT *, sum(actual) OVER (PARTITION BY dataset, configuration, fold, slice, target) AS total FROM _counts
)
SELECT
    *,
    hits / nullif(actual, 0) AS recall,
    1 - (predicted - hits) / nullif(total - actual, 0) AS specificity,
    if(predicted > 0, hits / predicted, 0) AS "precision",
    if(hits > 0, 2 * hits / (actual + predicted), 0) AS f1,
    if(hits > 0, hits / (actual + predicted - hits), 0) AS jaccard
FROM _totals;
