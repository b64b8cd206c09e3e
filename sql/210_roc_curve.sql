-- The points of one class's ROC curve, from (0, 0) to (1, 1), each with its `threshold` and the curve's `roc_auc`.
-- Input: labelled_predictions of one configuration and one fold, or with the folds given one number.
-- NULLs: no rows unless there are positive and negative examples. The first threshold is infinite.
CREATE OR REPLACE MACRO roc_curve(labelled_table, of_position) AS TABLE
WITH _points AS (
    SELECT DISTINCT score AS threshold, true_positives, false_positives
    FROM threshold_counts(labelled_table, only_position := of_position)
    UNION ALL
    SELECT 'Infinity'::DOUBLE, 0, 0
)
SELECT
    threshold,
    false_positives / max(false_positives) OVER () AS false_positive_rate,
    true_positives / max(true_positives) OVER () AS true_positive_rate,
    roc_auc
FROM _points, ranking_metrics(labelled_table, only_position := of_position)
WHERE roc_auc IS NOT NULL
ORDER BY threshold DESC;
