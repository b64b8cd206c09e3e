-- The rows of a table that lie on one path, such as 'haralick/isomap/svm'. NULLs: a NULL path keeps every row.
CREATE OR REPLACE MACRO rows_on_path(any_table, wanted_path) AS TABLE
SELECT * EXCLUDE (_path)
FROM (SELECT *, concat_ws('/', *COLUMNS(layout_steps())) AS _path FROM query_table(any_table))
WHERE wanted_path IS NULL OR _path = wanted_path;
