-- The rows of labelled_predictions for a classifier, each with its cross-entropy `loss`, its `brier` score and its
-- `misclassification` (0 or 1). As in scikit-learn, probabilities are clipped at machine epsilon, and the Brier
-- score of two classes is halved.
-- NULLs: `loss` and `brier` are NULL for a model without probabilities.
CREATE OR REPLACE MACRO example_scores(labelled_table) AS TABLE
SELECT
    *,
    CASE WHEN probabilities IS NOT NULL
        THEN -ln(least(greatest(probabilities[position], 2 ** -52), 1 - 2 ** -52))
    END AS loss,
    greatest(list_inner_product(probabilities, probabilities) - 2 * probabilities[position] + 1, 0 * probabilities[1])
        / if(len(probabilities) <= 2, 2, 1) AS brier,
    (prediction <> label)::DOUBLE AS misclassification
FROM query_table(labelled_table);
