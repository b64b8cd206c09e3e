-- One row per example and target that at least `least_wrong` of the predictions get wrong: its `label`, the class
-- most often `suggested` instead, the share that is `wrong`, and the `suspicion`, which is the mean lead in
-- probability of the predicted class over the label. Those below `least_suspicion` are left out.
-- Input: labelled_predictions of some good configurations, for a classifier.
-- Ties: the first class by name is suggested. NULLs: a model without probabilities has a lead of 1 when it is wrong.
CREATE OR REPLACE MACRO suspect_classes(labelled_table, least_wrong := 0.8, least_suspicion := 0.4) AS TABLE
SELECT
    dataset, example, target, label,
    mode(prediction ORDER BY prediction) FILTER (prediction <> label) AS suggested,
    avg((prediction <> label)::DOUBLE) AS wrong,
    avg(coalesce(list_max(probabilities) - probabilities[position], (prediction <> label)::DOUBLE)) AS suspicion
FROM query_table(labelled_table)
GROUP BY dataset, example, target, label
HAVING wrong >= least_wrong AND suspicion >= least_suspicion;
