-- One row per dataset, configuration, fold, slice, target and `class` that has examples: its `roc_auc` and
-- `average_precision` against the rest, and the weight of its examples (`actual`).
-- Input: as for threshold_counts.
-- Ties: a positive and a negative example with equal scores count as half a correct pair.
-- NULLs: both are NULL for any other class than `only_position`, and unless there are examples of other classes.
CREATE OR REPLACE MACRO ranking_metrics(labelled_table, only_position := NULL, decisions_first := false) AS TABLE
WITH _sums AS (
    SELECT
        curve,
        max(true_positives) AS actual,
        nullif(max(true_positives) * max(false_positives), 0) AS _pairs,
        -- Correct pairs less wrong ones: tied pairs are counted on both sides, and cancel.
        -sum(signed_weight * if(signed_weight > 0, false_positives, true_positives)) AS _lead,
        sum(greatest(signed_weight, 0) * true_positives / (true_positives + false_positives)) AS _precisions
    FROM threshold_counts(labelled_table, only_position := only_position, decisions_first := decisions_first)
    GROUP BY curve
),
_classes AS (
    SELECT DISTINCT dataset, configuration, fold, slice, target, label AS class, position FROM query_table(labelled_table)
)
SELECT
    _classes.* EXCLUDE (position),
    actual,
    (1 + _lead / _pairs) / 2 AS roc_auc,
    CASE WHEN _pairs > 0 THEN _precisions / actual END AS average_precision
FROM _classes LEFT JOIN _sums ON curve = hash(hash(dataset, configuration, fold, slice, target), position::BIGINT);
