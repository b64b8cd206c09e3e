-- One value: a pipeline's steps, stored as JSON, as a list of structs. NULLs: NULL stays NULL.
CREATE OR REPLACE MACRO parsed_space(stored_steps) AS json_transform(
    stored_steps,
    '[{"name": "VARCHAR", "algorithms": [{"name": "VARCHAR", "naive": "BOOLEAN",
       "hyperparameters": [{"name": "VARCHAR", "values": ["JSON"]}]}]}]'
);
