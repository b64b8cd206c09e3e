-- One row per comparison: its `noise_floor`, which one no-effect resample in twenty passes, and how far `below` and
-- `above` its EC the 95% interval reaches.
-- Input: resampled_errors. Ties and NULLs: none.
CREATE OR REPLACE MACRO noise_bounds(resampled_table) AS TABLE
SELECT
    comparison,
    quantile_disc(null_ec, 0.95) AS noise_floor,
    greatest(quantile_disc(overshoot, 0.975), 0) AS below,
    -- Where noise usually raises the EC, the upper end does not count on it.
    greatest(quantile_disc(shortfall, 0.975) - least(quantile_disc(shortfall, 0.5), 0), 0) AS above
FROM query_table(resampled_table)
GROUP BY comparison;
