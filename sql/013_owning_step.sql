-- One value: the step that a column belongs to, as the step's own column or one of its hyperparameters.
-- NULLs: NULL for any other column.
CREATE OR REPLACE MACRO owning_step(column_name) AS list_filter(
    layout_steps(), lambda _step: column_name = _step OR starts_with(column_name, _step || '__')
)[-1];
