-- One row per dataset, configuration and fold: the last point of its curve at or below the fidelity `up_to`, which
-- defaults to the layout's. A curve that ended earlier counts where it ended. Without a fidelity, every row as it is.
-- Input: results; `dataset` and `fold` are added where they are absent.
-- NULLs: a row whose fidelity is NULL, as that of a failed run may be, comes last on its curve; under `up_to` it
-- counts only if there is no other.
CREATE OR REPLACE MACRO at_fidelity(results_table, up_to := NULL) AS TABLE
WITH _given AS NOT MATERIALIZED (
    FROM query_table(results_table)
    UNION ALL BY NAME
    SELECT NULL::VARCHAR AS dataset, NULL::INTEGER AS fold, NULL::DOUBLE AS _fidelity
    -- A table function's argument is evaluated before COLUMNS is, whose own complaint would be unreadable.
    FROM range(if(current_layout() IS NOT NULL, 0, error(
        'No layout is set. Run SET VARIABLE layout = (FROM stored_layout(''FILE.parquet'')), '
        || 'or SET VARIABLE layout = layout([''STEP'', ...]).'
    )))
    WHERE false
),
_curves AS NOT MATERIALIZED (
    SELECT
        * EXCLUDE (_fidelity),
        coalesce(
            *COLUMNS(lambda _name: _name IN (layout_fidelity(), '_fidelity')),
            if(isinf(coalesce(up_to, layout_up_to(), 'inf'::DOUBLE)), 'inf', '-inf')::DOUBLE
        ) AS _fidelity,
        row(*COLUMNS(lambda _name: owning_step(_name) IS NOT NULL)) AS _configuration
    FROM _given
)
SELECT * EXCLUDE (_fidelity) FROM _given WHERE layout_fidelity() IS NULL
UNION ALL
SELECT * EXCLUDE (_fidelity, _configuration)
FROM _curves
WHERE layout_fidelity() IS NOT NULL AND _fidelity <= coalesce(up_to, layout_up_to(), 'inf'::DOUBLE)
QUALIFY _fidelity = max(_fidelity) OVER (PARTITION BY dataset, _configuration, fold);
