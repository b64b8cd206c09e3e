-- One row per trial of a table of replayed runs, in the shape of config_errors. Each run is a `replicate`.
-- NULLs: `error` is NULL for a trial that failed or was evaluated on some folds only.
CREATE OR REPLACE MACRO run_errors(runs_table) AS TABLE
SELECT
    dataset,
    {'searcher': searcher, 'run': run} AS replicate,
    COLUMNS(lambda _name: owning_step(_name) IS NOT NULL),
    CASE WHEN isfinite(loss) THEN loss END AS error
FROM query_table(runs_table);
