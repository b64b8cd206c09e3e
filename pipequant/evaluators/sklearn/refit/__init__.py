"""Takes a configuration out of a table, as a fitted model."""
