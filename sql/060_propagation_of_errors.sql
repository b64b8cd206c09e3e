-- Eq. 6 to 9. One row per dataset, replicate and component: the six errors, ΔE1 to ΔE3, and the split of ΔE1 into
-- direct and propagated error. `e_a_b` is the error with this step `a` and the later steps `b`.
-- Input: as for ec_of_errors.
-- NULLs: gamma, e_direct and e_propagation are NULL, with a `reason`, if a pool is empty or a denominator is within
-- 1e-12 of zero. Nothing follows the last step, so all of its error is direct.
-- `outside_model` marks a negative gamma or ΔE3, which the model does not foresee. Neither is clipped.
CREATE OR REPLACE MACRO propagation_of_errors(errors_table, steps_only := false) AS TABLE
WITH _errors_by_pool AS (
    FROM pool_errors(errors_table, steps_only := steps_only)
),
_components AS (
    SELECT *, list_transform(layout_steps(), lambda _step: layout_naive()[_step]) AS benchmarks
    FROM _errors_by_pool
    WHERE regular
),
-- The three other pools of each component. Where this step is naive, only the pool's least error counts.
_wanted AS (
    SELECT
        *,
        unnest(['opt_naive', 'naive_opt', 'naive_naive']) AS role,
        unnest([
            pool[:position] || benchmarks[position + 1:],
            pool[:position - 1] || [benchmarks[position]] || pool[position + 1:],
            pool[:position - 1] || benchmarks[position:]
        ]) AS other_pool,
        unnest([rank, 0, 0]) AS other_rank
    FROM _components
),
_six AS (
    SELECT
        _here.dataset, _here.replicate, _here.level, _here.path, _here.step, _here.algorithm, _here.hyperparameter,
        _here.position, _here.rank,
        any_value(_here.coverage) AS coverage,
        any_value(_here.configurations) AS configurations,
        any_value(_here.failed) AS failed,
        any_value(_here.opt) AS e_opt_opt,
        any_value(_here.agnostic) AS e_agnostic_opt,
        any_value(_there.opt) FILTER (role = 'naive_opt') AS e_naive_opt,
        any_value(_there.opt) FILTER (role = 'opt_naive') AS e_opt_naive,
        any_value(_there.agnostic) FILTER (role = 'opt_naive') AS e_agnostic_naive,
        any_value(_there.opt) FILTER (role = 'naive_naive') AS e_naive_naive,
        any_value(_here.excess) AS delta_e1,
        any_value(_there.excess) FILTER (role = 'opt_naive') AS delta_e2,
        any_value(list_filter(
            layout_steps(), lambda _step, _at: _at >= _here.position AND benchmarks[_at] IS NULL
        )[1]) AS lacking
    FROM _wanted AS _here
    LEFT JOIN _errors_by_pool AS _there
        ON _there.dataset IS NOT DISTINCT FROM _here.dataset
        AND _there.replicate IS NOT DISTINCT FROM _here.replicate
        AND (_there.level = 'step') = (_here.level = 'step')
        AND _there.pool = _here.other_pool
        AND _there.position = _here.position
        AND _there.rank = _here.other_rank
    GROUP BY
        _here.dataset, _here.replicate, _here.level, _here.pool, _here.path, _here.step, _here.algorithm,
        _here.hyperparameter, _here.position, _here.rank
),
_deltas AS (
    SELECT *, e_naive_naive - e_naive_opt AS delta_e3, position = len(layout_steps()) AS is_last
    FROM _six
),
_judged AS (
    SELECT
        *,
        CASE
            WHEN delta_e1 IS NULL THEN 'no configuration has an error'
            WHEN is_last THEN NULL
            WHEN lacking IS NOT NULL THEN 'step ' || lacking || ' has no naive algorithm'
            WHEN delta_e2 IS NULL OR delta_e3 IS NULL THEN 'a pool with naive algorithms has no error'
            ELSE why_no_split(delta_e1, delta_e2, delta_e3)
        END AS reason
    FROM _deltas
),
_split AS (
    SELECT
        *,
        CASE WHEN reason IS NULL THEN if(is_last, 0, gamma_of(delta_e1, delta_e2, delta_e3)) END AS gamma,
        CASE WHEN reason IS NULL THEN if(is_last, delta_e1, direct_of(delta_e1, delta_e2, delta_e3)) END AS e_direct
    FROM _judged
)
SELECT
    dataset, replicate, level, path, step, algorithm, hyperparameter,
    delta_e1, delta_e2, delta_e3, e_direct, delta_e1 - e_direct AS e_propagation, gamma,
    e_opt_opt, e_agnostic_opt, e_naive_opt, e_opt_naive, e_agnostic_naive, e_naive_naive,
    coverage, configurations, failed,
    coalesce(gamma < -1e-12 OR delta_e3 < -1e-12, false) AS outside_model,
    reason
FROM _split
ORDER BY dataset, replicate, path NULLS FIRST, position, rank;
