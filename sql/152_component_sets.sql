-- One row per dataset and set of up to `largest` components, the empty set too. `members` has a bit for each.
--   joint_ec   the EC of the set, with one choice for each combination of its members' choices
--   explained  the variance of those combinations' mean errors, each weighted by its cells
-- Beside them: total_ec and total_variance, those of all components, and the cells that have an error (`cells`) out
-- of those that the choices allow (`possible`).
-- Input: component_cells. Cells are merged along one component at a time, so the work is the product of
-- (choices + 1), and not the number of cells times the number of sets.
-- NULLs: a cell without an error takes no part. A dataset in which nothing varies has no rows.
CREATE OR REPLACE MACRO component_sets(cells_table, largest := 62) AS TABLE
WITH RECURSIVE _choices AS MATERIALIZED (
    FROM component_choices(cells_table)
),
_components AS (
    SELECT DISTINCT dataset AS _dataset, component, place, choices, stride::BIGINT AS stride FROM _choices
),
_numbered AS (
    SELECT _cell.dataset, sum(digit * stride::BIGINT)::BIGINT AS number, any_value(error) AS error
    FROM (
        SELECT dataset, _row, error, generate_subscripts(choices, 1) AS position, unnest(choices) AS choice
        FROM (SELECT *, row_number() OVER () AS _row FROM query_table(cells_table) WHERE error IS NOT NULL)
    ) AS _cell
    JOIN _choices
        ON _choices.dataset IS NOT DISTINCT FROM _cell.dataset
        AND _choices.position = _cell.position
        AND _choices.choice IS NOT DISTINCT FROM _cell.choice
    GROUP BY _cell.dataset, _row
),
_totals AS (
    SELECT
        dataset AS _dataset, min(error) AS _best,
        excess_error(error) AS total_ec, var_pop(error) AS total_variance, count(*) AS cells
    FROM _numbered
    GROUP BY dataset
),
_shapes AS (
    SELECT _dataset, list(component ORDER BY place) AS _names, product(choices) AS possible
    FROM _components
    GROUP BY _dataset
),
_merged AS (
    SELECT
        dataset, 0::BIGINT AS _done, 0::BIGINT AS members, number,
        error - _best AS _least, error - _best AS _sum, 1::BIGINT AS _count
    FROM _numbered
    JOIN _totals ON _dataset IS NOT DISTINCT FROM dataset
    UNION ALL
    SELECT
        dataset, place, members + if(_kept, 1::BIGINT << (place - 1), 0),
        number - if(_kept, 0, number // stride % (choices + 1) * stride),
        min(_least), sum(_sum), sum(_count)::BIGINT
    FROM _merged
    JOIN _components ON _dataset IS NOT DISTINCT FROM dataset AND place = _done + 1
    CROSS JOIN (VALUES (true), (false)) AS _either(_kept)
    WHERE NOT _kept OR bit_count(members) < largest
    GROUP BY ALL
),
_sets AS (
    SELECT
        dataset, members, excess_error(_least) AS joint_ec,
        weighted_avg((_sum / _count) ** 2, _count) - weighted_avg(_sum / _count, _count) ** 2 AS explained
    FROM _merged
    JOIN (SELECT _dataset, len(_names) AS _places FROM _shapes) ON _dataset IS NOT DISTINCT FROM dataset AND _done = _places
    GROUP BY dataset, members
)
SELECT
    dataset, members,
    list_filter(_names, lambda _name, _place: (members >> (_place - 1)) & 1 = 1) AS components,
    joint_ec, explained, total_ec, total_variance, cells, possible
FROM _sets
JOIN _shapes ON _shapes._dataset IS NOT DISTINCT FROM dataset
JOIN _totals ON _totals._dataset IS NOT DISTINCT FROM dataset
ORDER BY dataset, bit_count(members), members;
