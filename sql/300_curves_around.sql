-- Validation curves through a given configuration. One row per dataset, ordered hyperparameter and value: the
-- training and validation scores (with their own sign) of the configuration that has this value and is otherwise
-- nearest to the given one, first by algorithms and then by values. On a full grid all else is thus `held_fixed`
-- for the given configuration's own hyperparameters; other algorithms show their best at each value.
-- A hyperparameter is ordered if it has two or more values, and all but None are numbers.
-- Input: results; config_errors of them; and one of those rows per dataset.
-- Ties: the least error, then the first by its values as text.
-- NULLs: `value` is NULL for None. `train` is NULL without a column train_<metric>, and `validation_se` with one
-- fold. Configurations with no error, or with a naive algorithm that the given one lacks, take no part.
CREATE OR REPLACE MACRO curves_around(results_table, errors_table, anchors_table) AS TABLE
WITH _anchors AS (
    SELECT
        dataset,
        list_value(unpack(COLUMNS(lambda _name: owning_step(_name) IS NOT NULL)::VARCHAR)) AS anchor_cells,
        list_value(unpack(COLUMNS(layout_steps())::VARCHAR)) AS anchor_path,
        list_value(unpack(alias(COLUMNS(lambda _name: owning_step(_name) IS NOT NULL)))) AS names
    FROM query_table(anchors_table)
),
_owned AS (
    SELECT *, list_transform(names, lambda _name: starts_with(
        _name, owning_step(_name) || '__' || anchor_path[list_position(layout_steps(), owning_step(_name))] || '__'
    )) AS own
    FROM _anchors
),
_configurations AS (
    SELECT
        dataset,
        list_value(unpack(COLUMNS(lambda _name: owning_step(_name) IS NOT NULL)::VARCHAR)) AS cells,
        list_value(unpack(COLUMNS(layout_steps())::VARCHAR)) AS algorithms,
        error
    FROM query_table(errors_table)
    WHERE error IS NOT NULL
),
_compared AS (
    SELECT
        _configurations.*,
        len(list_filter(algorithms, lambda _each, _at: _each <> anchor_path[_at])) AS other_algorithms,
        len(list_filter(cells, lambda _each, _at: own[_at] AND _each IS DISTINCT FROM anchor_cells[_at])) AS other_cells
    FROM _configurations
    JOIN _owned ON _configurations.dataset IS NOT DISTINCT FROM _owned.dataset
    WHERE len(list_filter(
        algorithms, lambda _each, _at: _each <> anchor_path[_at] AND _each = layout_naive()[layout_steps()[_at]]
    )) = 0
),
_hyperparameters AS (
    SELECT
        *,
        list_position(layout_steps(), step) AS step_position,
        split_part(name[length(step) + 3:], '__', 1) AS algorithm
    FROM (
        SELECT *, owning_step(name) AS step
        FROM (
            SELECT dataset, unnest(names) AS name, generate_subscripts(names, 1) AS place, unnest(anchor_cells) AS anchor_cell
            FROM _anchors
        )
    )
    WHERE name <> step
),
_nearest AS (
    SELECT
        _compared.dataset, step, algorithm, name, place, cells[place] AS cell, anchor_cell,
        min(struct_pack(other_algorithms, other_cells, error, cells)) AS found
    FROM _compared
    JOIN _hyperparameters ON _compared.dataset IS NOT DISTINCT FROM _hyperparameters.dataset
    WHERE algorithms[step_position] = algorithm
    GROUP BY ALL
),
_ordered AS (
    SELECT *, try_cast(cell AS DOUBLE) AS value
    FROM _nearest
    WINDOW _curve AS (PARTITION BY dataset, name)
    QUALIFY count(*) OVER _curve > 1 AND bool_and(cell IS NULL OR coalesce(NOT isnan(value), false)) OVER _curve
),
_rows AS (
    SELECT
        dataset AS _dataset,
        list_value(unpack(COLUMNS(lambda _name: owning_step(_name) IS NOT NULL)::VARCHAR)) AS cells,
        COLUMNS([layout_metric()])::DOUBLE AS _validation,
        coalesce(*COLUMNS(lambda _name: _name IN ('train_' || layout_metric(), '_absent')))::DOUBLE AS _train
    FROM (FROM at_fidelity(results_table) UNION ALL BY NAME SELECT NULL::DOUBLE AS _absent WHERE false)
)
SELECT
    dataset, step, algorithm,
    name[length(step) + length(algorithm) + 5:] AS hyperparameter,
    value,
    coalesce(cell, 'None') AS label,
    avg(_train) AS train,
    avg(_validation) AS validation,
    stddev_samp(_validation) / sqrt(count(*)) AS validation_se,
    found.other_algorithms = 0 AND found.other_cells = (cell IS DISTINCT FROM anchor_cell)::INTEGER AS held_fixed,
    found.other_algorithms = 0 AND found.other_cells = 0 AS chosen
FROM _ordered
JOIN _rows ON dataset IS NOT DISTINCT FROM _dataset AND found.cells = _rows.cells
GROUP BY dataset, step, algorithm, name, place, value, cell, anchor_cell, found
ORDER BY dataset, place, value NULLS LAST, label;
