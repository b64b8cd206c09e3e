-- One row per dataset, replicate, path, step and setting (a tuple of the hyperparameter values of that step's
-- algorithm): the least error among its configurations. Every EC and ΔE follows from this small table.
-- Input: config_errors, or anything of its shape. A column `replicate` (a run, a resample) is optional.
-- With `steps_only`, hyperparameters are ignored, which is all that the step level needs.
-- NULLs: `error` is NULL if no configuration has one; `failed` counts those without. A NULL hyperparameter of
-- the chosen algorithm is the value None; one that is filled for another algorithm raises an error.
CREATE OR REPLACE MACRO setting_minima(errors_table, steps_only := false) AS TABLE
WITH _errors AS (
    FROM query_table(errors_table)
    UNION ALL BY NAME
    -- COLUMNS must match something, even in a table without hyperparameters.
    SELECT NULL AS replicate, NULL::BOOLEAN AS "__" WHERE false
),
_owners AS (
    SELECT _owner, layout_steps()[_owner] || '__' AS _prefix
    FROM range(1, if(steps_only, 1, len(layout_steps())) + 1) AS _positions(_owner)
),
-- Each configuration once per step, with the other steps' hyperparameters blanked.
_grouped AS (
    SELECT
        dataset,
        replicate,
        _owner,
        COLUMNS(layout_steps()),
        CASE WHEN NOT steps_only AND starts_with(alias(COLUMNS('__')), _prefix) THEN COLUMNS('__') END AS '\0',
        min(error) AS error,
        count(error) AS _scored,
        count(*) AS _tried
    FROM _errors, _owners
    GROUP BY ALL
),
_packed AS (
    SELECT
        dataset,
        replicate,
        list_value(unpack(COLUMNS(layout_steps())::VARCHAR)) AS algorithms,
        if(steps_only, range(1, len(layout_steps()) + 1), [_owner]) AS positions,
        if(steps_only, [], list_value(unpack(alias(COLUMNS('__'))))) AS names,
        if(steps_only, [], list_value(unpack(COLUMNS('__')::VARCHAR))) AS texts,
        error,
        _scored,
        _tried
    FROM _grouped
),
_placed AS (
    SELECT *, layout_steps()[position] || '__' || algorithms[position] || '__' AS prefix
    FROM (SELECT * EXCLUDE (positions), unnest(positions) AS position FROM _packed)
),
_owned AS (
    SELECT *, list_transform(names, lambda _name: starts_with(_name, prefix) IS TRUE) AS own
    FROM _placed
)
SELECT
    dataset,
    replicate,
    algorithms,
    position,
    list_transform(list_where(names, own), lambda _name: _name[length(prefix) + 1:]) AS hyperparameters,
    list_where(texts, own) AS setting,
    CASE
        WHEN coalesce(algorithms[position], '') = ''
            THEN error(printf('Some rows name no algorithm in the column "%s". Fill it in, or remove those rows.',
                layout_steps()[position]))
        WHEN list_count(texts) > list_count(list_where(texts, own))
            THEN error(printf(
                'The column "%s" has a value where "%s" is "%s". Name it step__algorithm__hyperparameter, '
                || 'and leave it NULL where another algorithm was chosen.',
                list_filter(names, lambda _name, _at: texts[_at] IS NOT NULL AND NOT own[_at])[1],
                layout_steps()[position], algorithms[position]
            ))
        ELSE error
    END AS error,
    _scored AS configurations,
    _tried - _scored AS failed
FROM _owned;
