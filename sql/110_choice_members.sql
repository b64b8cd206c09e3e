-- One row per dataset, component and configuration: the `choice` that the configuration makes there. A step takes all
-- configurations, naive ones too; an algorithm or a hyperparameter takes its path's.
--   configuration  a hash of the configuration's columns
--   rest           a hash of its setting of the other steps or, for a hyperparameter, of all else
--   position, rank the step's place in the pipeline, and a hyperparameter's in its algorithm (0 at the other levels)
--   given          the configuration's value in the column `given_column`, if that is named
-- Input: config_errors, or anything of its shape. `levels` keeps some levels only.
-- NULLs: the choice None is 'None'. An algorithm without hyperparameters has no rows of its own.
CREATE OR REPLACE MACRO choice_members(errors_table, levels := NULL, given_column := NULL) AS TABLE
WITH _configurations AS NOT MATERIALIZED (
    SELECT
        dataset, error, COLUMNS(lambda _name: owning_step(_name) IS NOT NULL),
        if(given_column IS NULL, NULL, coalesce(COLUMNS([coalesce(given_column, 'dataset')])::VARCHAR, 'None')) AS _given,
        hash(*COLUMNS(lambda _name: owning_step(_name) IS NOT NULL)) AS _configuration
    FROM query_table(errors_table)
),
_steps AS (
    SELECT _position, layout_steps()[_position] AS _step, _step || '__' AS _prefix
    FROM range(1, len(layout_steps()) + 1) AS _positions(_position)
),
-- These tests run for each row and column, where owning_step() would cost more than all the rest.
_hashed AS NOT MATERIALIZED (
    SELECT
        dataset, error, _given, _configuration, _position,
        concat_ws('/', *COLUMNS(layout_steps())) AS _path,
        coalesce(unpack(if(alias(COLUMNS(layout_steps())) = _step, COLUMNS(layout_steps())::VARCHAR, NULL))) AS _chosen,
        hash(unpack(if(alias(COLUMNS(layout_steps())) = _step, NULL, COLUMNS(layout_steps())))) AS _other_algorithms,
        hash(unpack(if(starts_with(alias(COLUMNS('__')), _prefix), COLUMNS('__'), NULL))) AS _own_values,
        hash(unpack(if(starts_with(alias(COLUMNS('__')), _prefix), NULL, COLUMNS('__')))) AS _other_values
    -- COLUMNS must match something, even in a table without hyperparameters.
    FROM (SELECT *, NULL::BOOLEAN AS "__" FROM _configurations), _steps
),
_placed AS MATERIALIZED (
    SELECT
        dataset, error, _given, _configuration, _position, _path,
        hash(_position, _chosen, _own_values) AS _setting,
        hash(_other_algorithms, _other_values) AS _others
    FROM _hashed
    WHERE levels::VARCHAR[] IS DISTINCT FROM ['step']
),
-- Each setting of a step is spelt out once, from any configuration that has it.
_spelt AS (
    SELECT
        _position, _setting,
        list_value(unpack(COLUMNS(layout_steps())::VARCHAR)) AS _algorithms,
        _algorithms[_position] AS _algorithm,
        list_value(unpack(alias(COLUMNS(lambda _name: owning_step(_name) IS NOT NULL)))) AS _columns,
        list_value(unpack(coalesce(COLUMNS(lambda _name: owning_step(_name) IS NOT NULL)::VARCHAR, 'None'))) AS _texts
    FROM _configurations
    JOIN (SELECT _position, _setting, min(_configuration) AS _configuration FROM _placed GROUP BY ALL)
        USING (_configuration)
),
_settings AS (
    SELECT DISTINCT
        _position, _setting, _algorithm,
        list_transform(list_where(_columns, _own), lambda _name: _name[length(_prefix) + 1:]) AS _names,
        list_where(_texts, _own) AS _values
    FROM (
        SELECT
            *,
            layout_steps()[_position] || '__' || _algorithm || '__' AS _prefix,
            list_transform(_columns, lambda _name: starts_with(_name, _prefix) IS TRUE) AS _own
        FROM _spelt
    )
),
_choices AS (
    SELECT
        _position, _setting, 'algorithm' AS level, _algorithm AS algorithm, NULL AS hyperparameter, 0 AS rank,
        array_to_string(list_transform(_names, lambda _name, _at: _name || '=' || _values[_at]), ', ') AS choice,
        0::UBIGINT AS _siblings
    FROM _settings
    WHERE len(_names) > 0
    UNION ALL
    SELECT
        _position, _setting, 'hyperparameter', _algorithm, _names[_rank], _rank,
        _values[_rank], hash(_values[:_rank - 1] || _values[_rank + 1:])
    FROM _settings, unnest(range(1, len(_names) + 1)) AS _ranks(_rank)
)
SELECT
    dataset, _given AS given, 'step' AS level, NULL::VARCHAR AS path, _position AS position,
    NULL::VARCHAR AS algorithm, NULL::VARCHAR AS hyperparameter, 0 AS rank, _chosen AS choice,
    hash(_other_algorithms, _other_values) AS rest, _configuration AS configuration, error
FROM _hashed
WHERE levels IS NULL OR list_contains(levels::VARCHAR[], 'step')
UNION ALL
SELECT
    dataset, _given, level, _path, _position, algorithm, hyperparameter, rank, choice,
    hash(_others, _siblings), _configuration, error
FROM _placed
JOIN _choices USING (_position, _setting)
WHERE levels IS NULL OR list_contains(levels::VARCHAR[], level);
