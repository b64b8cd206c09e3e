-- One row per example and target that at least `least_wrong` of the predictions get wrong: its `label`, the class
-- most often `suggested` instead, the share that is `wrong`, and the `suspicion`, which is the mean lead in
-- probability of the likeliest class over the label. Those below `least_suspicion` are left out.
-- A rare class is unlikely everywhere, which says nothing against a label. So each probability is first divided by
-- the configuration's mean for that class, and they are scaled to sum to 1 again (Saerens and others, 2002). A class
-- that even then trails in over half of its predictions is one that the models don't know, and has no suspects.
-- Input: labelled_predictions of some good configurations, for a classifier.
-- Ties: the first class by name is suggested. NULLs: a model without probabilities has a lead of 1 when it is wrong.
CREATE OR REPLACE MACRO suspect_classes(labelled_table, least_wrong := 0.8, least_suspicion := 0.4) AS TABLE
WITH _priors AS (
    SELECT dataset, configuration, target, list(greatest(_mean, 2 ** -52) ORDER BY _at) AS _prior
    FROM (
        SELECT dataset, configuration, target, _at, avg(_probability) AS _mean
        FROM (
            SELECT
                dataset, configuration, target,
                generate_subscripts(probabilities, 1) AS _at, unnest(probabilities) AS _probability
            FROM query_table(labelled_table)
        )
        GROUP BY ALL
    )
    GROUP BY ALL
),
_leads AS (
    SELECT
        dataset, example, target, label, prediction,
        coalesce((list_max(_ratios) - _ratios[position]) / list_sum(_ratios), (prediction <> label)::DOUBLE) AS _lead
    FROM (
        SELECT *, list_transform(probabilities, lambda _probability, _at: _probability / _prior[_at]) AS _ratios
        FROM query_table(labelled_table) LEFT JOIN _priors USING (dataset, configuration, target)
    )
)
SELECT
    dataset, example, target, label,
    mode(prediction ORDER BY prediction) FILTER (prediction <> label) AS suggested,
    avg((prediction <> label)::DOUBLE) AS wrong,
    avg(_lead) AS suspicion
FROM (FROM _leads QUALIFY avg((_lead > 0)::DOUBLE) OVER (PARTITION BY dataset, target, label) <= 0.5)
GROUP BY dataset, example, target, label
HAVING wrong >= least_wrong AND suspicion >= least_suspicion;
