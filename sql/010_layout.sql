-- One value: how a table is laid out. Store it in the variable `layout`, where the other macros look for it.
--   steps      the step columns
--   naive      step -> its naive algorithm
--   metric     the column to analyse
--   maximized  the columns in which higher is better
--   space      the stored pipeline (JSON), which says how many choices are possible; NULL means those seen
--   spaces     the same for datasets that have their own (JSON): {"DATASET": {"steps": [...]}}
--   fidelity   the column of epochs, checkpoints or sample sizes, if rows were scored at several
--   up_to      the fidelity to analyse; NULL means each curve's last
CREATE OR REPLACE MACRO layout(
    steps, naive := MAP {}, metric := 'loss', maximized := [], space := NULL, spaces := NULL,
    fidelity := NULL, up_to := NULL
) AS {
    'steps': steps::VARCHAR[],
    'naive': if(
        list_has_all(steps::VARCHAR[], map_keys(naive::MAP(VARCHAR, VARCHAR))),
        naive::MAP(VARCHAR, VARCHAR),
        error('Each key of `naive` must be one of the steps ' || steps::VARCHAR || '.')
    ),
    'metric': metric::VARCHAR,
    'maximized': maximized::VARCHAR[],
    'space': parsed_space(space::JSON),
    'spaces': list_transform(
        map_entries(spaces::JSON::MAP(VARCHAR, JSON)),
        lambda _entry: {'dataset': _entry.key, 'space': parsed_space(json_extract(_entry.value, 'steps'))}
    ),
    'fidelity': fidelity::VARCHAR,
    'up_to': up_to::DOUBLE
};
