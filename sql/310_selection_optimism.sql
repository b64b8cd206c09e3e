-- One row per dataset: how much the best validation error owes to having been picked as the best, by bootstrap
-- bias correction (Tsamardinos, Greasidou and Borboudakis, 2018). In each of 200 resamples of the folds, the
-- configuration that is best on the folds drawn is scored on those left out; `optimism` is how much worse it does
-- there, on average, than the table's best. It is never negative. Past 20, folds are resampled in 20 blocks.
-- Input: results with a column `fold`, and config_errors of them.
-- Ties: broken at random in each resample.
-- NULLs: configurations with no error take no part; where one lacks a block, its mean over the others stands in.
-- A dataset with one fold has no row.
CREATE OR REPLACE MACRO selection_optimism(results_table, errors_table) AS TABLE
WITH _scored AS (
    SELECT
        dataset AS _dataset,
        hash(list_value(unpack(COLUMNS(lambda _name: owning_step(_name) IS NOT NULL)::VARCHAR))) AS _key,
        error AS _error
    FROM query_table(errors_table)
    WHERE error IS NOT NULL
),
_rows AS NOT MATERIALIZED (
    SELECT
        dataset,
        fold,
        hash(list_value(unpack(COLUMNS(lambda _name: owning_step(_name) IS NOT NULL)::VARCHAR))) AS _key,
        COLUMNS([layout_metric()])::DOUBLE * if(layout_metric() IN layout_maximized(), -1, 1) AS _score
    FROM at_fidelity(results_table)
),
_folds AS (
    SELECT
        dataset AS _dataset, fold, avg(_score) AS _fold_mean,
        (row_number() OVER (PARTITION BY dataset ORDER BY fold) - 1) % 20 AS _block,
        least(count(*) OVER (PARTITION BY dataset), 20) AS _blocks
    FROM _rows
    WHERE isfinite(_score)
    GROUP BY dataset, fold
),
_block_means AS (
    SELECT dataset, _key, _blocks, _block, avg(_score - _fold_mean) AS _mean
    FROM _rows
    JOIN _folds ON dataset IS NOT DISTINCT FROM _dataset AND _rows.fold = _folds.fold
    WHERE isfinite(_score) AND _blocks > 1
    GROUP BY ALL
),
_configurations AS MATERIALIZED (
    SELECT dataset, _own._key, _error, _blocks, list_transform(range(_blocks), lambda _at: coalesce(_means[_at], _overall)) AS _scores
    FROM (
        SELECT dataset, _key, _blocks, map(list(_block), list(_mean)) AS _means, avg(_mean) AS _overall
        FROM _block_means
        GROUP BY ALL
    ) AS _own
    JOIN _scored ON dataset IS NOT DISTINCT FROM _dataset AND _own._key = _scored._key
),
_best AS (
    SELECT dataset AS _dataset, _blocks, arg_min(_scores, (_error, _key)) AS _best_scores, count(*) AS configurations
    FROM _configurations
    GROUP BY ALL
),
_resamples AS MATERIALIZED (
    SELECT
        * EXCLUDE (_picks),
        list_transform(range(_blocks), lambda _at: len(list_filter(_picks, lambda _pick: _pick = _at))::DOUBLE) AS _drawn,
        list_transform(range(_blocks), lambda _at: (_at NOT IN _picks)::DOUBLE) AS _left_out
    FROM (
        SELECT *, list_transform(range(_blocks), lambda _at: (hash(_draw * 20 + _at) >> 20)::BIGINT % _blocks) AS _picks
        FROM _best, range(200) AS _draws(_draw)
    )
),
_winners AS (
    SELECT dataset, _draw, arg_min(_key, (list_dot_product(_scores, _drawn)::FLOAT, hash(xor(_key, hash(_draw))))) AS _key
    FROM _configurations
    JOIN _resamples ON dataset IS NOT DISTINCT FROM _dataset
    GROUP BY ALL
)
SELECT
    _winners.dataset,
    greatest(avg(
        (list_dot_product(_scores, _left_out) - list_dot_product(_best_scores, _left_out)) / list_sum(_left_out)
    ), 0) AS optimism,
    min(configurations)::BIGINT AS configurations
FROM _winners
JOIN _configurations ON _winners.dataset IS NOT DISTINCT FROM _configurations.dataset AND _winners._key = _configurations._key
JOIN _resamples ON _winners.dataset IS NOT DISTINCT FROM _dataset AND _winners._draw = _resamples._draw
WHERE list_sum(_left_out) > 0
GROUP BY ALL
ORDER BY ALL;
