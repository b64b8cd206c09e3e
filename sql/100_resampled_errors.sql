-- One row per comparison (the choices of one component, in one pool) and resample: what noise does to its figures.
--   null_ec    the EC if all choices are equally good
--   shortfall  how far the EC falls short of the truth if the best choice leads clearly
--   overshoot  how far the EC exceeds the truth if the choices stand as estimated
--   gap        the noise in the least error of choice 1 less that of choice 0, which is how ΔE3 compares two pools
-- Input: one row per comparison, replicate and choice. `deficit` is how far the choice lies behind the best,
-- `shift` how far the resample moves its least error, and `null_shift` the same if all choices are equally good.
-- Ties: of several best choices, `shortfall` takes the one with the greatest error. NULLs: none.
CREATE OR REPLACE MACRO resampled_errors(resamples_table) AS TABLE
SELECT
    comparison,
    replicate,
    excess_error(null_shift) AS null_ec,
    max(if(deficit = 0, shift, NULL)) - agnostic_error(shift) AS shortfall,
    excess_error(deficit + shift) - excess_error(deficit) AS overshoot,
    sum(CASE choice WHEN 1 THEN shift WHEN 0 THEN -shift END) AS gap
FROM query_table(resamples_table)
GROUP BY comparison, replicate;
