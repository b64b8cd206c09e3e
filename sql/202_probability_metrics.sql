-- One row per dataset, configuration, fold, slice and target: the mean `loss` and `brier` score, and the share of
-- each that the model saves over always giving the classes' frequencies (D²).
-- Input: labelled_predictions, for a classifier.
-- NULLs: all are NULL for a model without probabilities, and D² where there is only one class.
CREATE OR REPLACE MACRO probability_metrics(labelled_table) AS TABLE
WITH _by_class AS (
    SELECT
        dataset, configuration, fold, slice, target, position, any_value(len(probabilities)) AS _classes,
        sum(weight) AS _weight, sum(weight * loss) AS _loss, sum(weight * brier) AS _brier
    FROM example_scores(labelled_table)
    WHERE weight > 0
    GROUP BY dataset, configuration, fold, slice, target, position
)
SELECT
    dataset, configuration, fold, slice, target,
    sum(_loss) / sum(_weight) AS loss,
    sum(_brier) / sum(_weight) AS brier,
    CASE WHEN count(*) > 1
        THEN 1 - sum(_loss) / (sum(_weight) * ln(sum(_weight)) - sum(_weight * ln(_weight)))
    END AS d2_log_loss,
    CASE WHEN count(*) > 1
        THEN 1 - sum(_brier) * if(max(_classes) <= 2, 2, 1) / (sum(_weight) - sum(_weight ** 2) / sum(_weight))
    END AS d2_brier
FROM _by_class
GROUP BY dataset, configuration, fold, slice, target;
