-- One row per comparison (the choices of one component, in one pool) and resample: what noise does to its figures.
--   null_ec    the EC if all choices are equally good
--   shortfall  how far the EC falls short of the truth if the best choice leads clearly
--   overshoot  how far the EC exceeds the truth if the choices stand as estimated
--   gap        the noise in the least error of choice 1 less that of choice 0, which is how ΔE3 compares two pools
-- Input: one row per comparison, replicate and choice. `least_error` is the choice's in a resample in which every
-- choice's true least error is 0. `deficit` is how far the choice is estimated to lie behind the best, and
-- `noise_share` the share of its noise that it would keep if it did not.
-- Ties: of several best choices, `shortfall` takes the one with the greatest error. NULLs: none.
CREATE OR REPLACE MACRO resampled_errors(resamples_table) AS TABLE
SELECT
    comparison,
    replicate,
    excess_error(least_error * noise_share) AS null_ec,
    max(if(deficit = 0, least_error, NULL)) - agnostic_error(least_error) AS shortfall,
    excess_error(deficit + least_error) - excess_error(deficit) AS overshoot,
    sum(CASE choice WHEN 1 THEN least_error WHEN 0 THEN -least_error END) AS gap
FROM query_table(resamples_table)
GROUP BY comparison, replicate;
