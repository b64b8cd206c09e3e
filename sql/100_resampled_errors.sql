-- One row per comparison (the choices of one component, in one pool) and resample: what noise does to its figures.
--   inert  the EC if all choices are equally good
--   lost   how far the EC falls short of the truth if the best choice leads clearly
--   slip   how far the EC exceeds the truth if the choices stand as estimated
--   gap    the noise in the least error of choice 1 less that of choice 0, which is how ΔE3 compares two pools
-- Input: one row per comparison, replicate and choice. `least_error` is the choice's in a resample in which every
-- choice's true least error is 0. `standing` is how far the choice is estimated to lie behind the best, and `calm` the
-- share of its noise that it would keep if it did not.
-- Ties: of several best choices, `lost` takes the least lucky. NULLs: none.
CREATE OR REPLACE MACRO resampled_errors(resamples_table) AS TABLE
SELECT
    comparison,
    replicate,
    excess_error(least_error * calm) AS inert,
    max(if(standing = 0, least_error, NULL)) - agnostic_error(least_error) AS lost,
    excess_error(standing + least_error) - excess_error(standing) AS slip,
    sum(CASE choice WHEN 1 THEN least_error WHEN 0 THEN -least_error END) AS gap
FROM query_table(resamples_table)
GROUP BY comparison, replicate;
