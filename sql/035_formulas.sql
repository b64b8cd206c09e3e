-- The arithmetic of Eq. 3 to 9, one value each. Grids, runs and resamples all come through here.
-- NULLs: a NULL minimum takes no part. gamma_of and direct_of are NULL if a ΔE is, or if either one's denominator is
-- within 1e-12 of zero.

-- Aggregates over one row per choice. Rounding must not move a mean past the least or the greatest of its terms.
CREATE OR REPLACE MACRO agnostic_error(least_of_choice) AS
    least(greatest(favg(least_of_choice), min(least_of_choice)), max(least_of_choice));
CREATE OR REPLACE MACRO excess_error(least_of_choice) AS agnostic_error(least_of_choice) - min(least_of_choice);

CREATE OR REPLACE MACRO why_no_split(d1, d2, d3) AS CASE
    WHEN abs(d3) <= 1e-12 THEN 'delta_e3 is zero'
    WHEN abs(d2 + d3 - d1) <= 1e-12 THEN 'delta_e2 + delta_e3 - delta_e1 is zero'
END;
-- Adding 0.0 turns -0.0 into 0.0.
CREATE OR REPLACE MACRO gamma_of(d1, d2, d3) AS if(why_no_split(d1, d2, d3) IS NULL, (d2 - d1) / d3 + 0.0, NULL);
CREATE OR REPLACE MACRO direct_of(d1, d2, d3) AS
    if(why_no_split(d1, d2, d3) IS NULL, d1 * d3 / (d2 + d3 - d1) + 0.0, NULL);
