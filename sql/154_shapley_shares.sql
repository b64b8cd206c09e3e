-- One row per dataset and component: `shapley`, what it adds to the joint EC on average over all orders in which the
-- components could be left to chance, and that as a `share` of the total, which the values add up to.
-- Input: component_sets, with sets of every size.
-- NULLs: `share` is NULL if the total is 0.
CREATE OR REPLACE MACRO shapley_shares(sets_table) AS TABLE
WITH _sets AS (
    FROM query_table(sets_table)
),
_players AS (
    SELECT dataset AS _dataset, members AS _player, components AS _name, count(*) OVER (PARTITION BY dataset) AS _players
    FROM _sets
    WHERE bit_count(members) = 1
),
-- Each size of the company that a component joins is as likely as any other.
_gains AS (
    SELECT
        dataset, _player, _name, total_ec, _players,
        favg(joint_ec) FILTER (members & _player <> 0) - favg(joint_ec) FILTER (members & _player = 0) AS _gain
    FROM _sets
    JOIN _players ON _dataset IS NOT DISTINCT FROM dataset
    GROUP BY dataset, _player, _name, total_ec, _players, bit_count(members & ~_player)
)
SELECT
    dataset, _name AS components,
    if(abs(fsum(_gain)) > 1e-12 * total_ec, fsum(_gain) / _players, 0) AS shapley,
    shapley / nullif(total_ec, 0) AS share
FROM _gains
GROUP BY dataset, _player, _name, total_ec, _players
ORDER BY dataset, _player;
