-- One row per dataset, configuration, fold, slice and target: the metrics of predicted labels, under scikit-learn's
-- names. Macro averages run over the classes that occur as a label or a prediction.
-- Input: labelled_predictions, for a classifier.
-- NULLs: Matthews' coefficient is 0 where labels or predictions are all alike, as in scikit-learn. Cohen's kappa is
-- NULL where both are.
CREATE OR REPLACE MACRO label_metrics(labelled_table) AS TABLE
SELECT
    dataset, configuration, fold, slice, target,
    sum(hits) / sum(actual) AS accuracy,
    avg(recall) AS balanced_accuracy,
    avg("precision") AS precision_macro,
    avg(coalesce(recall, 0)) AS recall_macro,
    avg(f1) AS f1_macro,
    avg(jaccard) AS jaccard_macro,
    sum(actual * "precision") / sum(actual) AS precision_weighted,
    sum(actual * f1) / sum(actual) AS f1_weighted,
    sum(actual * jaccard) / sum(actual) AS jaccard_weighted,
    sum(hits) / (2 * sum(actual) - sum(hits)) AS jaccard_micro,
    if(
        count(*) FILTER (actual > 0) > 1 AND count(*) FILTER (predicted > 0) > 1,
        (sum(hits) * sum(actual) - sum(actual * predicted))
            / sqrt(abs((sum(actual) ** 2 - sum(actual ** 2)) * (sum(actual) ** 2 - sum(predicted ** 2)))),
        0
    ) AS matthews_corrcoef,
    (sum(hits) * sum(actual) - sum(actual * predicted))
        / nullif(sum(actual) ** 2 - sum(actual * predicted), 0) AS cohen_kappa
FROM class_metrics(labelled_table)
GROUP BY dataset, configuration, fold, slice, target;
