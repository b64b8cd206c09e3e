-- One row per labelled prediction and class, with the model's `score` for that class: the weight of the
-- `true_positives` and `false_positives` if that score is the threshold. The example's own `signed_weight` is negative
-- if it is of another class. `curve` is a hash of the dataset, configuration, fold, slice, target and the class's
-- position, by which rows sort twice as fast as by those columns.
-- Input: labelled_predictions, for a classifier. `only_position` picks one class. The scores are the decision values
-- if `decisions_first` or if there are no probabilities, and else the probabilities.
-- Ties: examples with equal scores all count as positive at that threshold.
CREATE OR REPLACE MACRO threshold_counts(labelled_table, only_position := NULL, decisions_first := false) AS TABLE
WITH _listed AS (
    SELECT
        hash(dataset, configuration, fold, slice, target) AS _group, weight, position,
        CASE
            WHEN decisions IS NULL OR (probabilities IS NOT NULL AND NOT decisions_first) THEN probabilities
            WHEN len(decisions) = 1 THEN [-decisions[1], decisions[1]]
            ELSE decisions
        END AS _scores
    FROM query_table(labelled_table)
    WHERE weight > 0
),
_scored AS (
    SELECT hash(_group, _at) AS curve, score, if(position = _at, weight, -weight) AS signed_weight
    FROM (SELECT *, generate_subscripts(_scores, 1) AS _at, unnest(_scores) AS score FROM _listed)
    WHERE _at = coalesce(only_position, _at)
)
SELECT
    *,
    sum(greatest(signed_weight, 0)) OVER _down AS true_positives,
    sum(greatest(-signed_weight, 0)) OVER _down AS false_positives
FROM _scored
WINDOW _down AS (PARTITION BY curve ORDER BY score DESC);
