-- Eq. 1 and 2. One row per dataset and configuration, with its columns and `error`: the mean of the metric
-- over the folds, negated if the metric is maximised.
-- Input: results, which are taken at_fidelity; `dataset` and `fold` may be absent.
-- NULLs: `error` is NULL if the metric is missing, NULL, NaN or infinite on any fold seen in the dataset. With 20
-- folds or more, up to a tenth may be: the error is then the mean, over the folds that it has, of its score less that
-- fold's mean, plus the mean of all the folds' means. A fold's mean is that of all its finite scores.
-- Repeats: two rows for one dataset, configuration and fold raise an error.
CREATE OR REPLACE MACRO config_errors(results_table, metric := NULL, maximize := NULL, up_to := NULL) AS TABLE
WITH _rows AS NOT MATERIALIZED (
    SELECT
        dataset,
        COLUMNS(lambda _name: owning_step(_name) IS NOT NULL),
        coalesce(fold, 0)::BIGINT AS _fold,
        if(
            isfinite(COLUMNS([coalesce(metric, layout_metric())])::DOUBLE),
            COLUMNS([coalesce(metric, layout_metric())])::DOUBLE,
            NULL
        ) AS _score
    FROM at_fidelity(results_table, up_to := up_to)
),
_each_fold AS MATERIALIZED (
    SELECT dataset AS _dataset, _fold, count(*) AS _size, avg(_score) AS _fold_mean FROM _rows GROUP BY ALL
),
_folds AS (
    SELECT
        _dataset,
        count(*) AS _all_rows,
        bit_xor(hash(_fold)) AS _all_checksum,
        count(*) = bit_count(bit_or(1::UBIGINT << (_fold & 63)::UBIGINT)) AS _one_bit_each
    FROM _each_fold
    GROUP BY _dataset
),
_many_folds AS (
    SELECT
        _dataset, _fold,
        _fold_mean - avg(_fold_mean) OVER _same AS _difficulty,
        min(_size) OVER _same < max(_size) OVER _same AS _ragged
    FROM _each_fold
    WINDOW _same AS (PARTITION BY _dataset)
    QUALIFY count(*) OVER _same >= 20
),
-- A bit per fold finds repeats without a second GROUP BY. Past 64 folds, the count and a checksum do, and where
-- rows are absent, the list of folds.
_means AS (
    SELECT
        dataset,
        COLUMNS(lambda _name: owning_step(_name) IS NOT NULL),
        count(*) AS _seen_rows,
        bit_or(1::UBIGINT << (_rows._fold & 63)::UBIGINT) AS _seen_bits,
        bit_xor(hash(_rows._fold)) AS _seen_checksum,
        list(_rows._fold) FILTER (_ragged) AS _seen_folds,
        count(_score) AS _scored,
        sum(_score) AS _total,
        sum(if(_score IS NULL, NULL, _difficulty)) AS _total_difficulty
    FROM _rows
    LEFT JOIN _many_folds ON dataset IS NOT DISTINCT FROM _dataset AND _rows._fold = _many_folds._fold
    GROUP BY ALL
)
SELECT
    _means.* EXCLUDE (_seen_rows, _seen_bits, _seen_checksum, _seen_folds, _scored, _total, _total_difficulty),
    CASE
        WHEN _seen_rows > _all_rows
            OR (_seen_rows = _all_rows AND _seen_checksum <> _all_checksum)
            OR (_one_bit_each AND _seen_rows > bit_count(_seen_bits))
            OR len(_seen_folds) > list_unique(_seen_folds)
            THEN error(
                'Two rows share one dataset, configuration and fold: '
                || json_merge_patch('{}', to_json(struct_pack(
                    *COLUMNS(lambda _name: _name = 'dataset' OR owning_step(_name) IS NOT NULL)
                )))
                || '. This usually means a factor that was overlooked. Give it a column (text for a step, or named '
                || 'step__algorithm__hyperparameter), remove the repeats, or convert the file with `pipequant import`.'
            )
        WHEN _scored = _all_rows THEN _total / _scored
        WHEN _all_rows >= 20 AND 10 * _scored >= 9 * _all_rows THEN (_total - _total_difficulty) / _scored
    END * if(coalesce(
        maximize,
        lower(coalesce(metric, layout_metric())) IN list_transform(layout_maximized(), lambda _name: lower(_name))
    ), -1, 1) AS error
FROM _means
JOIN _folds ON dataset IS NOT DISTINCT FROM _dataset;
