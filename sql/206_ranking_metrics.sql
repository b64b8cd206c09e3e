-- One row per dataset, configuration, fold, slice, target and class: its `roc_auc` and `average_precision` against
-- the rest, and the weight of its examples (`actual`). The arguments are those of threshold_counts.
-- Ties: a positive and a negative example with equal scores count as half a correct pair.
-- NULLs: both are NULL unless there are positive and negative examples.
CREATE OR REPLACE MACRO ranking_metrics(labelled_table, only_position := NULL, decisions_first := false) AS TABLE
WITH _sums AS (
    SELECT
        dataset, configuration, fold, slice, target, class_position,
        max(true_positives) AS actual,
        nullif(max(true_positives) * max(false_positives), 0) AS _pairs,
        -- Correct pairs less wrong ones: tied pairs are counted on both sides, and cancel.
        sum(weight * if(is_positive, -false_positives, true_positives)) AS _lead,
        sum(if(is_positive, weight * true_positives / (true_positives + false_positives), 0)) AS _precisions
    FROM threshold_counts(labelled_table, only_position := only_position, decisions_first := decisions_first)
    GROUP BY ALL
)
SELECT
    * EXCLUDE (_pairs, _lead, _precisions),
    (1 + _lead / _pairs) / 2 AS roc_auc,
    CASE WHEN _pairs > 0 THEN _precisions / actual END AS average_precision
FROM _sums;
