-- One value: how a table is laid out. Store it in the variable `layout`, where the other macros look for it.
--   steps      the step columns
--   naive      step -> its naive algorithm
--   metric     the column to analyse
--   maximized  the columns in which higher is better
--   space      the stored pipeline (JSON), which says how many choices are possible; NULL means those seen
CREATE OR REPLACE MACRO layout(steps, naive := MAP {}, metric := 'loss', maximized := [], space := NULL) AS {
    'steps': steps::VARCHAR[],
    'naive': if(
        list_has_all(steps::VARCHAR[], map_keys(naive::MAP(VARCHAR, VARCHAR))),
        naive::MAP(VARCHAR, VARCHAR),
        error('Each key of `naive` must be one of the steps ' || steps::VARCHAR || '.')
    ),
    'metric': metric::VARCHAR,
    'maximized': maximized::VARCHAR[],
    'space': json_transform(
        space::JSON,
        '[{"name": "VARCHAR", "algorithms": [{"name": "VARCHAR", "naive": "BOOLEAN",
           "hyperparameters": [{"name": "VARCHAR", "values": ["JSON"]}]}]}]'
    )
};
