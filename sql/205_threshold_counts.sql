-- One row per labelled prediction and class (`class_position`), with the model's `score` for that class: the weight
-- of the `true_positives` and `false_positives` if that score is the threshold.
-- Input: labelled_predictions, for a classifier. `only_position` picks one class. The scores are the decision values
-- if `decisions_first` or if there are no probabilities, and else the probabilities.
-- Ties: examples with equal scores all count as positive at that threshold.
CREATE OR REPLACE MACRO threshold_counts(labelled_table, only_position := NULL, decisions_first := false) AS TABLE
WITH _listed AS (
    SELECT
        *,
        CASE
            WHEN decisions IS NULL OR (probabilities IS NOT NULL AND NOT decisions_first) THEN probabilities
            WHEN len(decisions) = 1 THEN [-decisions[1], decisions[1]]
            ELSE decisions
        END AS _scores
    FROM query_table(labelled_table)
),
_scored AS (
    SELECT
        dataset, configuration, fold, slice, target, weight, position,
        generate_subscripts(_scores, 1) AS class_position, unnest(_scores) AS score
    FROM _listed
)
SELECT
    * EXCLUDE (position),
    position = class_position AS is_positive,
    sum(if(position = class_position, weight, 0)) OVER _down AS true_positives,
    sum(if(position = class_position, 0, weight)) OVER _down AS false_positives
FROM _scored
WHERE class_position = coalesce(only_position, class_position) AND weight > 0
WINDOW _down AS (PARTITION BY dataset, configuration, fold, slice, target, class_position ORDER BY score DESC);
