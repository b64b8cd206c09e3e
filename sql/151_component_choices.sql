-- One row per dataset, component that has several choices, and choice. A cell's number is the sum of its choices'
-- `digit * stride`. Digits run from 1 to `choices`, which leaves 0 to stand for "any choice".
-- Input: component_cells. NULLs: a choice counts even if none of its cells has an error.
CREATE OR REPLACE MACRO component_choices(cells_table) AS TABLE
WITH _seen AS (
    SELECT DISTINCT
        dataset, generate_subscripts(choices, 1) AS position, unnest(components) AS component, unnest(choices) AS choice
    FROM query_table(cells_table)
),
_varied AS (
    SELECT
        dataset,
        position AS _position,
        count(*) AS choices,
        row_number() OVER _earlier AS place,
        coalesce(product(count(*) + 1) OVER _earlier, 1) AS stride
    FROM _seen
    GROUP BY dataset, position
    HAVING count(*) > 1
    WINDOW _earlier AS (PARTITION BY dataset ORDER BY position ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
)
SELECT
    _seen.*, place, choices, stride,
    row_number() OVER (PARTITION BY _seen.dataset, position ORDER BY choice) AS digit
FROM _seen
JOIN _varied ON _varied.dataset IS NOT DISTINCT FROM _seen.dataset AND _position = position;
