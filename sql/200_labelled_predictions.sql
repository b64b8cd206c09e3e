-- One row per prediction of one part, with its example's `label` (for that row's target) and `weight`, the label's
-- `position` among the probabilities, and as `slice` the examples' column `by_column`. The macros of metrics read
-- this, and score each slice on its own.
-- Input: a store's predictions and examples.
-- NULLs: `position` is NULL in regression.
CREATE OR REPLACE MACRO labelled_predictions(
    predictions_table, examples_table, of_part := 'validation', by_column := 'dataset'
) AS TABLE
WITH _labels AS (
    SELECT
        dataset, example, weight, COLUMNS([by_column]) AS slice,
        generate_subscripts(labels, 1) - 1 AS target, unnest(labels) AS label, unnest(positions) AS position
    FROM query_table(examples_table)
)
SELECT * EXCLUDE (part)
FROM query_table(predictions_table) JOIN _labels USING (dataset, example, target)
WHERE part = of_part;
