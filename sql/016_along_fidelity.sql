-- What at_fidelity gives at each of several fidelities, in one pass: one row per dataset, `_point`, configuration and
-- fold. A row stands for its curve from its own fidelity until the next.
-- Input: results with a fidelity; and one row per `dataset` and `point`.
-- NULLs: a row whose fidelity is NULL stands until the first that has one.
CREATE OR REPLACE MACRO along_fidelity(results_table, points_table) AS TABLE
WITH _curves AS (
    SELECT
        *,
        coalesce(*COLUMNS([layout_fidelity()]), '-inf'::DOUBLE) AS _from,
        row(*COLUMNS(lambda _name: owning_step(_name) IS NOT NULL)) AS _configuration
    FROM (FROM query_table(results_table) UNION ALL BY NAME SELECT NULL::INTEGER AS fold WHERE false)
),
_spans AS (
    SELECT *, lead(_from, 1, 'inf') OVER (PARTITION BY dataset, _configuration, fold ORDER BY _from) AS _until
    FROM _curves
)
SELECT _spans.* EXCLUDE (_from, _until, _configuration), _point
FROM _spans
JOIN (SELECT dataset AS _dataset, point AS _point FROM query_table(points_table))
    ON _dataset IS NOT DISTINCT FROM dataset AND _point >= _from AND _point < _until;
