-- Eq. 1 and 2. One row per dataset and configuration, with its columns and `error`: the mean of the metric
-- over the folds, negated if the metric is maximised.
-- Input: one row per dataset, configuration and fold; `dataset` and `fold` may be absent.
-- NULLs: `error` is NULL if the metric is missing, NULL, NaN or infinite on any fold seen in the dataset.
-- Repeats: two rows for one dataset, configuration and fold raise an error.
CREATE OR REPLACE MACRO config_errors(results_table, metric := NULL, maximize := NULL) AS TABLE
WITH _rows AS NOT MATERIALIZED (
    FROM query_table(results_table)
    UNION ALL BY NAME
    SELECT NULL::VARCHAR AS dataset, NULL::INTEGER AS fold
    -- A table function's argument is evaluated before COLUMNS is, whose own complaint would be unreadable.
    FROM range(if(current_layout() IS NOT NULL, 0, error(
        'No layout is set. Run SET VARIABLE layout = (FROM stored_layout(''FILE.parquet'')), '
        || 'or SET VARIABLE layout = layout([''STEP'', ...]).'
    )))
    WHERE false
),
_folds AS (
    SELECT
        dataset AS _dataset,
        count(*) AS _all_rows,
        bit_xor(hash(_fold)) AS _all_checksum,
        count(*) = bit_count(bit_or(1::UBIGINT << (_fold & 63)::UBIGINT)) AS _one_bit_each
    FROM (SELECT dataset, coalesce(fold, 0)::BIGINT AS _fold FROM (SELECT DISTINCT dataset, fold FROM _rows))
    GROUP BY dataset
),
-- A bit per fold finds repeats without a second GROUP BY. Past 64 folds, the count and a checksum do.
_means AS (
    SELECT
        dataset,
        COLUMNS(lambda _name: owning_step(_name) IS NOT NULL),
        count(*) AS _seen_rows,
        bit_or(1::UBIGINT << (coalesce(fold, 0) & 63)::UBIGINT) AS _seen_bits,
        bit_xor(hash(coalesce(fold, 0)::BIGINT)) AS _seen_checksum,
        sum(coalesce(
            COLUMNS([coalesce(metric, layout_metric())])::DOUBLE, 'NaN'::DOUBLE
        )) AS _total
    FROM _rows
    GROUP BY ALL
)
SELECT
    _means.* EXCLUDE (_seen_rows, _seen_bits, _seen_checksum, _total),
    CASE
        WHEN _seen_rows > _all_rows
            OR (_seen_rows = _all_rows AND _seen_checksum <> _all_checksum)
            OR (_one_bit_each AND _seen_rows > bit_count(_seen_bits))
            THEN error(
                'Two rows share one dataset, configuration and fold: '
                || json_merge_patch('{}', to_json(struct_pack(
                    *COLUMNS(lambda _name: _name = 'dataset' OR owning_step(_name) IS NOT NULL)
                )))
                || '. This usually means a factor that was overlooked. Give it a column (text for a step, or named '
                || 'step__algorithm__hyperparameter), remove the repeats, or convert the file with `pipequant import`.'
            )
        WHEN _seen_rows = _all_rows AND isfinite(_total)
            THEN _total / _seen_rows * if(coalesce(
                maximize,
                lower(coalesce(metric, layout_metric())) IN list_transform(layout_maximized(), lambda _name: lower(_name))
            ), -1, 1)
    END AS error
FROM _means
JOIN _folds ON dataset IS NOT DISTINCT FROM _dataset;
