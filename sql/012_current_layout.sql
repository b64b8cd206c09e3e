-- One value each: the layout that the other macros go by, and its parts.
-- NULLs: NULL until the variable `layout` is set, and then config_errors raises an error.
CREATE OR REPLACE MACRO current_layout() AS getvariable('layout');
CREATE OR REPLACE MACRO layout_steps() AS struct_extract(current_layout(), 'steps');
CREATE OR REPLACE MACRO layout_naive() AS struct_extract(current_layout(), 'naive');
CREATE OR REPLACE MACRO layout_metric() AS struct_extract(current_layout(), 'metric');
CREATE OR REPLACE MACRO layout_maximized() AS struct_extract(current_layout(), 'maximized');
CREATE OR REPLACE MACRO layout_space() AS struct_extract(current_layout(), 'space');
CREATE OR REPLACE MACRO layout_spaces() AS struct_extract(current_layout(), 'spaces');
CREATE OR REPLACE MACRO layout_fidelity() AS struct_extract(current_layout(), 'fidelity');
CREATE OR REPLACE MACRO layout_up_to() AS struct_extract(current_layout(), 'up_to');
