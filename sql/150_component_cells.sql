-- One row per dataset and cell: a combination of choices, with its least error. Without `on_path`, the components
-- are the steps and a cell is a regular path with its hyperparameters tuned. With it, they are that path's
-- hyperparameters (by column name) and a cell is a configuration. `choices` goes with `components`, and
-- `configurations` counts those in the cell that have an error.
-- Input: config_errors, or anything of its shape.
-- NULLs: `error` is NULL for a cell without one. The choice None is NULL.
CREATE OR REPLACE MACRO component_cells(errors_table, on_path := NULL) AS TABLE
WITH _errors AS NOT MATERIALIZED (
    FROM query_table(errors_table)
    UNION ALL BY NAME
    -- COLUMNS must match something, even in a table without hyperparameters.
    SELECT NULL::BOOLEAN AS "__" WHERE false
),
_paths AS (
    SELECT dataset, COLUMNS(layout_steps()), min(error) AS error, count(error) AS _scored
    FROM _errors
    WHERE on_path IS NULL
        AND COLUMNS(layout_steps())::VARCHAR IS DISTINCT FROM layout_naive()[alias(COLUMNS(layout_steps()))]
    GROUP BY ALL
),
_configurations AS (
    SELECT
        dataset,
        list_value(unpack(COLUMNS(layout_steps())::VARCHAR)) AS _algorithms,
        list_value(unpack(alias(COLUMNS('__')))) AS _names,
        list_value(unpack(COLUMNS('__')::VARCHAR)) AS _texts,
        error
    FROM _errors
    WHERE concat_ws('/', *COLUMNS(layout_steps())) = on_path
),
_owned AS (
    SELECT *, list_transform(_names, lambda _name: coalesce(starts_with(
        _name, owning_step(_name) || '__' || _algorithms[list_position(layout_steps(), owning_step(_name))] || '__'
    ), false)) AS _own
    FROM (SELECT DISTINCT _algorithms, _names FROM _configurations)
)
SELECT
    dataset, layout_steps() AS components, list_value(unpack(COLUMNS(layout_steps())::VARCHAR)) AS choices,
    error, _scored AS configurations
FROM _paths
UNION ALL
SELECT dataset, list_where(_owned._names, _own), list_where(_texts, _own), error, (error IS NOT NULL)::BIGINT
FROM _configurations
JOIN _owned USING (_algorithms);
