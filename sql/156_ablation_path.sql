-- One row per dataset and `move` on the way from a start (move 0) to a goal. Each move gives the goal's choice to
-- the component that lowers the error most: a whole step where the two differ in their algorithm, or else one
-- hyperparameter. `gain` is the fall in error; `choices` is the configuration reached, as text, by `names`.
-- Input: three relations shaped like config_errors, the last two with one row per dataset.
-- Ties: the leftmost component moves first.
-- NULLs: where no single move leads to a configuration with an error, as few as possible are made at once.
CREATE OR REPLACE MACRO ablation_path(errors_table, starts_table, goals_table) AS TABLE
WITH RECURSIVE _both AS (
    SELECT
        dataset AS _dataset,
        list_value(unpack(alias(COLUMNS(lambda _name: owning_step(_name) IS NOT NULL)))) AS _names,
        list_value(unpack(COLUMNS(lambda _name: owning_step(_name) IS NOT NULL)::VARCHAR)) AS _texts,
        _is_goal
    FROM (
        SELECT *, false AS _is_goal FROM query_table(starts_table)
        UNION ALL BY NAME
        SELECT *, true AS _is_goal FROM query_table(goals_table)
    )
),
-- Per column, the place of the column that it moves with: its step's, its own, or NULL if start and goal agree.
_ends AS MATERIALIZED (
    SELECT *, list_transform(_names, lambda _name, _at: CASE
        WHEN _start[_at] IS NOT DISTINCT FROM _goal[_at] THEN NULL
        WHEN _start[list_position(_names, owning_step(_name))] = _goal[list_position(_names, owning_step(_name))] THEN _at
        ELSE list_position(_names, owning_step(_name))
    END) AS _movers
    FROM (
        SELECT
            _dataset, _names,
            any_value(_texts) FILTER (NOT _is_goal) AS _start, any_value(_texts) FILTER (_is_goal) AS _goal
        FROM _both
        GROUP BY _dataset, _names
        HAVING count(*) = 2
    )
),
-- A first cut by algorithms, which spares large tables a list of texts for every row.
_near AS (
    FROM query_table(errors_table)
    WHERE error IS NOT NULL AND hash(alias(COLUMNS(layout_steps())), COLUMNS(layout_steps())::VARCHAR)
        IN (SELECT hash(unnest(_names), unnest(_texts)) FROM _both)
),
_between AS (
    SELECT
        dataset, error, _names, _movers,
        list_value(unpack(COLUMNS(lambda _name: owning_step(_name) IS NOT NULL)::VARCHAR)) AS _choices,
        _start, _goal
    FROM _near
    JOIN _ends ON _dataset IS NOT DISTINCT FROM dataset
),
_reached AS MATERIALIZED (
    SELECT dataset, error, _names, _choices, _moved
    FROM (
        SELECT *, list_sort(list_distinct(
            list_filter(_movers, lambda _mover, _at: _choices[_at] IS DISTINCT FROM _start[_at])
        )) AS _moved
        FROM _between
    )
    WHERE _choices IS NOT DISTINCT FROM list_transform(
        _movers, lambda _mover, _at: if(list_contains(_moved, _mover), _goal[_at], _start[_at])
    )
),
_walk AS (
    SELECT *, 0 AS move, []::VARCHAR[] AS components, NULL::DOUBLE AS gain FROM _reached WHERE len(_moved) = 0
    UNION ALL
    (
        SELECT DISTINCT ON (_next.dataset)
            _next.*,
            move + 1,
            list_select(_next._names, list_filter(_next._moved, lambda _at: NOT list_contains(_walk._moved, _at))),
            _walk.error - _next.error
        FROM _walk
        JOIN _reached AS _next
            ON _next.dataset IS NOT DISTINCT FROM _walk.dataset
            AND len(_next._moved) > len(_walk._moved) AND list_has_all(_next._moved, _walk._moved)
        ORDER BY _next.dataset, len(_next._moved), _next.error, _next._moved
    )
)
SELECT dataset, move, components, gain, error, _names AS names, _choices AS choices
FROM _walk
ORDER BY dataset, move;
