-- One row: the layout that pipequant stored in a Parquet file. Of a glob, that of the first file.
-- NULLs: a file that pipequant did not write raises an error; describe it with layout(...) instead.
CREATE OR REPLACE MACRO stored_layout(file) AS TABLE
WITH _stored AS (
    SELECT arg_min(decode(value)::JSON, file_name) AS stored
    FROM parquet_kv_metadata(file)
    WHERE key = 'pipequant'
),
_naive AS (
    SELECT list({'key': step ->> 'name', 'value': algorithm ->> 'name'}) AS entries
    FROM _stored, unnest(stored -> '$.space[*]') AS _steps(step), unnest(step -> '$.algorithms[*]') AS _all(algorithm)
    WHERE (algorithm ->> 'naive')::BOOLEAN
)
SELECT layout(
    coalesce(stored ->> '$.space[*].name', error('This file stores no layout. Describe it with layout([steps]).')),
    naive := map_from_entries(coalesce(entries, [])),
    metric := stored ->> 'metric',
    maximized := stored ->> '$.maximized[*]',
    space := CASE WHEN (stored ->> 'kind') NOT IN ('import', 'saved') THEN stored -> 'space' END,
    spaces := CASE WHEN (stored ->> 'kind') NOT IN ('import', 'saved') THEN stored -> 'datasets' END,
    fidelity := stored ->> 'fidelity'
) AS layout
FROM _stored, _naive;
