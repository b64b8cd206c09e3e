-- One row per dataset and component, per pair of them (their interaction alone), and for all higher interactions
-- together, which has no `components`: the `variance` of the cells' errors that it accounts for, and its `share`.
-- Input: component_sets.
-- NULLs: if up to a twentieth of the possible cells have no error, the means run over the others and the parts are
-- approximate; if more, both are NULL. `share` is NULL too if all errors are equal.
CREATE OR REPLACE MACRO variance_shares(sets_table) AS TABLE
WITH _sets AS (
    FROM query_table(sets_table) WHERE bit_count(members) IN (1, 2)
),
_parts AS (
    SELECT
        _whole.dataset, _whole.members, _whole.components, _whole.total_variance,
        20 * _whole.cells >= 19 * _whole.possible AS _complete,
        _whole.explained - coalesce(sum(_part.explained), 0) AS _variance
    FROM _sets AS _whole
    LEFT JOIN _sets AS _part
        ON _part.dataset IS NOT DISTINCT FROM _whole.dataset
        AND _part.members < _whole.members AND _part.members & _whole.members = _part.members
    GROUP BY _whole.dataset, _whole.members, _whole.components, _whole.total_variance, _complete, _whole.explained
),
_all AS (
    FROM _parts
    UNION ALL
    SELECT dataset, NULL, NULL, total_variance, _complete, total_variance - sum(_variance)
    FROM _parts
    GROUP BY dataset, total_variance, _complete
    HAVING count(*) > 3
)
SELECT
    dataset, components,
    -- What is left after subtracting equal variances is rounding.
    CASE WHEN _complete THEN if(_variance > 1e-12 * total_variance, _variance, 0) END AS variance,
    variance / nullif(total_variance, 0) AS share
FROM _all
ORDER BY dataset, bit_count(members) NULLS LAST, members;
