-- One row per component: intervals for its ΔE3, gamma, direct and propagated error, each as [low, high]. They span the
-- middle 97% of the resamples, because on planted tables the middle 95% held the truth only about 93 times in 100.
-- Input: resampled_errors; and one row per `component` with delta_e1 to delta_e3 and the comparison behind each, as
-- comparison1 to comparison3.
-- NULLs: a ΔE without a comparison has no noise. A component without comparison3 has no row. Resamples with a zero
-- denominator take no part.
CREATE OR REPLACE MACRO split_bounds(resampled_table, components_table) AS TABLE
-- The bias of a minimum is itself an estimate. Half of the resamples correct for it, and half do not.
WITH _errors AS (
    SELECT
        comparison,
        replicate,
        if(replicate % 2 = 0, overshoot, -shortfall) AS overshoot,
        gap - if(replicate % 2 = 0, 0, avg(gap) OVER (PARTITION BY comparison)) AS gap
    FROM query_table(resampled_table)
),
_deltas AS (
    SELECT
        component,
        greatest(delta_e1 - coalesce(_first.overshoot, 0), 0) AS _d1,
        greatest(delta_e2 - coalesce(_second.overshoot, 0), 0) AS _d2,
        delta_e3 - _third.gap AS _d3
    FROM query_table(components_table)
    JOIN _errors AS _third ON _third.comparison = comparison3
    LEFT JOIN _errors AS _first ON _first.comparison = comparison1 AND _first.replicate = _third.replicate
    LEFT JOIN _errors AS _second ON _second.comparison = comparison2 AND _second.replicate = _third.replicate
)
SELECT
    component,
    quantile_disc(_d3, [0.015, 0.985]) AS delta_e3,
    quantile_disc(direct_of(_d1, _d2, _d3), [0.015, 0.985]) AS e_direct,
    quantile_disc(_d1 - direct_of(_d1, _d2, _d3), [0.015, 0.985]) AS e_propagation,
    quantile_disc(gamma_of(_d1, _d2, _d3), [0.015, 0.985]) AS gamma
FROM _deltas
GROUP BY component;
