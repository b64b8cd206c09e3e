-- One value: how many of a path's algorithms, given as a list in pipeline order, are naive. 0 means regular.
-- NULLs: a NULL algorithm is not naive.
CREATE OR REPLACE MACRO naive_count(path_algorithms) AS len(
    list_filter(path_algorithms, lambda _chosen, _at: _chosen = layout_naive()[layout_steps()[_at]])
);
